/* JPEG, through libjpeg-turbo. Only the wanted columns go through the inverse DCT, and the rows
 * below the wanted ones are not read at all. */
#include "codec/image/image.h"

#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#include <jerror.h>

/* Each scan of a progressive JPEG goes over the whole image. Encoders write about ten. An image of
 * `max-pixels` may have SCANS_AT_LIMIT, and a smaller image more. */
enum { MAX_SCANS = 500, SCANS_AT_LIMIT = 20, ROWS_AT_ONCE = 16 };

typedef struct reader {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    int max_scans;
    shf_error *err;
} reader;

static void on_error(j_common_ptr jpeg) {
    reader *self = (reader *)jpeg;
    char reason[JMSG_LENGTH_MAX];
    int code = jpeg->err->msg_code;
    jpeg->err->format_message(jpeg, reason);
    if (code == JERR_OUT_OF_MEMORY)
        shf_error_set(self->err, SHF_ERR_NOMEM, "out of memory");
    else
        shf_error_set(self->err, code == JWRN_JPEG_EOF ? SHF_ERR_TRUNCATED : SHF_ERR_FORMAT,
                      "its JPEG data cannot be read: %s" SHF_IMAGE_REMEDY, reason);
    longjmp(self->escape, 1);
}

/* After most warnings libjpeg invents pixels, so they are errors. Valid files cause these few. */
static void on_message(j_common_ptr jpeg, int level) {
    int code = jpeg->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR &&
        code != JWRN_ADOBE_XFORM && code != JWRN_NOT_SEQUENTIAL)
        on_error(jpeg);
}

static void count_scans(j_common_ptr jpeg) {
    reader *self = (reader *)jpeg;
    if (self->jpeg.input_scan_number <= self->max_scans)
        return;
    shf_error_set(self->err, SHF_ERR_LIMIT, "it is a JPEG of more than %d scans" SHF_IMAGE_REMEDY,
                  self->max_scans);
    longjmp(self->escape, 1);
}

/* A truncated file must fail wherever the crop falls. Other data may follow the end marker. */
static bool has_end(const uint8_t *data, size_t size) {
    return (size >= 2 && memcmp(data + size - 2, "\xFF\xD9", 2) == 0) ||
           memmem(data, size, "\xFF\xD9", 2);
}

/* The inks are stored inverted. The rounding is Pillow's. */
static void cmyk_to_rgb(uint8_t *to, const uint8_t *from, size_t count) {
    for (; count--; from += 4)
        for (size_t c = 0; c < 3; c++) {
            unsigned product = (255U - from[c]) * from[3] + 128;
            *to++ = (uint8_t)(from[3] - (((product >> 8) + product) >> 8));
        }
}

static void read_rows(j_decompress_ptr jpeg, const shf_image *image) {
    shf_region region = image->region;
    size_t stride = (size_t)region.width * image->info.channels;
    JSAMPARRAY cmyk =
        jpeg->output_components == 4
            ? jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, 4 * region.width, 1)
            : NULL;
    if (region.top)
        jpeg_skip_scanlines(jpeg, region.top);
    for (uint32_t done = 0; done < region.height;) {
        JSAMPROW rows[ROWS_AT_ONCE];
        uint32_t count = cmyk ? 1 : (uint32_t)shf_min(ROWS_AT_ONCE, region.height - done);
        for (size_t i = 0; i < count; i++)
            rows[i] = image->pixels + (done + i) * stride;
        done += jpeg_read_scanlines(jpeg, cmyk ? cmyk : rows, count);
        if (cmyk)
            cmyk_to_rgb(rows[0], cmyk[0], region.width);
    }
}

static void read_header(j_decompress_ptr jpeg, shf_image *image) {
    if (image->settings->exif)
        jpeg_save_markers(jpeg, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(jpeg, TRUE);
    bool grey = image->settings->as_stored && jpeg->num_components == 1;
    /* Colour that is halved in one direction only is not restored by the scaled DCT. */
    unsigned penalty =
        jpeg->max_h_samp_factor == jpeg->max_v_samp_factor && jpeg->max_h_samp_factor <= 2 ? 1 : 4;
    image->info = (shf_image_info){.width = jpeg->image_width,
                                   .height = jpeg->image_height,
                                   .channels = grey ? 1 : 3,
                                   .depth = 1,
                                   .shrink_penalty = penalty};
    for (jpeg_saved_marker_ptr each = jpeg->marker_list; each && !image->info.exif;
         each = each->next)
        if (each->data_length > 6 && memcmp(each->data, "Exif", 4) == 0) {
            image->info.exif = each->data;
            image->info.exif_size = each->data_length;
        }
    jpeg->out_color_space = grey ? JCS_GRAYSCALE : JCS_RGB;
    if (jpeg->num_components == 4)
        jpeg->out_color_space = JCS_CMYK;
}

static shf_status read_image(reader *self, shf_image *image, shf_error *err) {
    j_decompress_ptr jpeg = &self->jpeg;
    shf_region *region = &image->region;
    read_header(jpeg, image);
    SHF_TRY(shf_image_select_region(image, err));
    if (!has_end(jpeg->src->next_input_byte, jpeg->src->bytes_in_buffer))
        return shf_fail(err, SHF_ERR_TRUNCATED, "its JPEG data is cut short" SHF_IMAGE_REMEDY);
    uint64_t max_scanned_pixels = shf_mul_capped(image->settings->max_pixels, SCANS_AT_LIMIT);
    self->max_scans =
        (int)shf_min(max_scanned_pixels / jpeg->image_width / jpeg->image_height, MAX_SCANS);
    jpeg->scale_denom = region->shrink;
    jpeg->dct_method = image->settings->coarse ? JDCT_IFAST : JDCT_ISLOW;
    jpeg_start_decompress(jpeg);

    /* Colours at the edge of what is decoded are smoothed without their neighbours. */
    uint32_t margin = jpeg->max_h_samp_factor > 1 && !image->settings->coarse ? 2 : 0;
    uint32_t end = (uint32_t)shf_min(region->left + region->width + margin, jpeg->output_width);
    region->left -= (uint32_t)shf_min(region->left, margin);
    region->width = end - region->left;
    /* libjpeg-turbo 2 leaves columns unset if it both crops and scales 4x2 or 2x4 sampling. */
    if (region->width < 16 || jpeg->max_h_samp_factor * jpeg->max_v_samp_factor == 8) {
        region->left = 0;
        region->width = jpeg->output_width;
    }
    jpeg_crop_scanline(jpeg, &region->left, &region->width);
    SHF_TRY(shf_image_alloc_pixels(image, err));
    read_rows(jpeg, image);
    return SHF_OK;
}

static shf_status read_catching_errors(reader *self, shf_image *image, const uint8_t *data,
                                       size_t size) {
    if (setjmp(self->escape))
        return self->err->status;
    jpeg_create_decompress(&self->jpeg);
    jpeg_mem_src(&self->jpeg, data, size);
    self->jpeg.progress = &self->progress;
    return read_image(self, image, self->err);
}

shf_status shf_jpeg_decode(shf_image *image, const uint8_t *data, size_t size, shf_error *err) {
    reader self = {.progress.progress_monitor = count_scans, .err = err};
    self.jpeg.err = jpeg_std_error(&self.errors);
    self.errors.error_exit = on_error;
    self.errors.emit_message = on_message;
    shf_status status = read_catching_errors(&self, image, data, size);
    jpeg_destroy_decompress(&self.jpeg);
    return status;
}
