/* JPEG, through libjpeg-turbo. Only the wanted columns go through the inverse DCT, and the rows
 * below the wanted ones are not read at all. */
#include "codec/image/jpeg/header.h"
#include "codec/image/jpeg/jpeg.h"

#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#include <jerror.h>

/* Each scan of a progressive JPEG goes over the whole image. Encoders write about ten. An image of
 * `max-pixels` may have SCANS_AT_LIMIT, and a smaller image more. */
enum { MAX_SCANS = 500, SCANS_AT_LIMIT = 20, ROWS_AT_ONCE = 16 };

/* libjpeg-turbo's fast path takes an invalid Huffman code for a zero, with no warning. It runs only
 * while 512 bytes of input are at hand for each block, so a thorough decode offers fewer. */
enum { THOROUGH_PIECE = 511 };

typedef struct reader {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    struct jpeg_source_mgr source;
    const uint8_t *rest, *end; /* the data that libjpeg has not been offered yet */
    size_t piece_size;
    jmp_buf escape;
    int max_scans;
    bool keeps_damaged, is_damaged, ran_out;
    uint32_t rows_done;
    shf_error *err;
} reader;

static shf_status unreadable(const char *reason, shf_error *err) {
    return shf_fail(err, SHF_ERR_FORMAT, "its JPEG data cannot be read: %s" SHF_IMAGE_REMEDY,
                    reason);
}

static void on_error(j_common_ptr jpeg) {
    reader *self = (reader *)jpeg;
    char reason[JMSG_LENGTH_MAX];
    int code = jpeg->err->msg_code;
    jpeg->err->format_message(jpeg, reason);
    if (code == JERR_OUT_OF_MEMORY)
        (void)shf_error_nomem(self->err);
    else if (self->ran_out)
        shf_error_set(self->err, SHF_ERR_TRUNCATED, "its JPEG data is cut short" SHF_IMAGE_REMEDY);
    else
        unreadable(reason, self->err);
    longjmp(self->escape, 1);
}

/* After most warnings libjpeg invents pixels, so they are damage. Valid files cause these few. */
static void on_message(j_common_ptr jpeg, int level) {
    reader *self = (reader *)jpeg;
    int code = jpeg->err->msg_code;
    if (level >= 0 || code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
        code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL)
        return;
    if (!self->keeps_damaged)
        on_error(jpeg);
    self->is_damaged = true;
}

/* When the data runs out, an end marker lets libjpeg finish the image. */
static boolean offer_piece(j_decompress_ptr jpeg) {
    static const uint8_t end_marker[] = {0xFF, JPEG_EOI};
    reader *self = (reader *)jpeg;
    size_t size = shf_min(self->piece_size, (size_t)(self->end - self->rest));
    self->ran_out = !size;
    if (self->ran_out)
        WARNMS(jpeg, JWRN_JPEG_EOF);
    self->source.next_input_byte = size ? self->rest : end_marker;
    self->source.bytes_in_buffer = size ? size : sizeof end_marker;
    self->rest += size;
    return TRUE;
}

static void skip_bytes(j_decompress_ptr jpeg, long count) {
    reader *self = (reader *)jpeg;
    size_t wanted = count > 0 ? (size_t)count : 0;
    size_t at_hand = shf_min(wanted, self->source.bytes_in_buffer);
    self->source.next_input_byte += at_hand;
    self->source.bytes_in_buffer -= at_hand;
    self->rest += shf_min(wanted - at_hand, (size_t)(self->end - self->rest));
}

static void do_nothing(j_decompress_ptr jpeg) {
    (void)jpeg;
}

static void count_scans(j_common_ptr jpeg) {
    reader *self = (reader *)jpeg;
    if (self->jpeg.input_scan_number <= self->max_scans)
        return;
    shf_error_set(self->err, SHF_ERR_LIMIT, "it is a JPEG of more than %d scans" SHF_IMAGE_REMEDY,
                  self->max_scans);
    longjmp(self->escape, 1);
}

/* Whether an end marker follows the header. Other data may follow that marker. */
static bool has_end(const reader *self) {
    const uint8_t *data = self->source.next_input_byte;
    if (self->ran_out)
        return false; /* `data` points to a made-up marker */
    size_t size = (size_t)(self->end - data);
    return (size >= 2 && memcmp(self->end - 2, "\xFF\xD9", 2) == 0) ||
           memmem(data, size, "\xFF\xD9", 2);
}

/* The inks are stored inverted. */
static void cmyk_to_rgb(uint8_t *to, const uint8_t *from, size_t count) {
    for (; count--; from += 4)
        for (size_t c = 0; c < 3; c++)
            *to++ = shf_light_of_inks((uint8_t)~from[c], (uint8_t)~from[3]);
}

static void read_rows(reader *self, const shf_image *image) {
    j_decompress_ptr jpeg = &self->jpeg;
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
        self->rows_done = done;
    }
}

/* EXIF may be split over several segments. Of several XMP segments, the last counts. */
static shf_status find_orientation(unsigned *out, j_decompress_ptr jpeg, shf_error *err) {
    SHF_AUTO_BUF exif = {0};
    shf_metadata found = {0};
    for (jpeg_saved_marker_ptr each = jpeg->marker_list; each; each = each->next) {
        shf_metadata segment = shf_jpeg_segment_metadata(each->data, each->data_length);
        if (segment.exif)
            shf_buf_add(&exif, segment.exif, segment.exif_size);
        else if (segment.xmp)
            found = segment;
    }
    found.exif = (const uint8_t *)exif.data;
    found.exif_size = exif.size;
    *out = shf_metadata_orientation(found);
    return shf_buf_check(&exif, err);
}

static void read_header(j_decompress_ptr jpeg, shf_image *image) {
    if (image->settings->exif)
        jpeg_save_markers(jpeg, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(jpeg, TRUE);
    const shf_jpeg_header header = {.width = jpeg->image_width,
                                    .height = jpeg->image_height,
                                    .component_count = (unsigned)jpeg->num_components,
                                    .sampling_across = (unsigned)jpeg->max_h_samp_factor,
                                    .sampling_down = (unsigned)jpeg->max_v_samp_factor};
    image->info = shf_jpeg_info(&header, image->settings);
    jpeg->out_color_space = image->info.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    if (jpeg->num_components == 4)
        jpeg->out_color_space = JCS_CMYK;
}

static shf_status read_image(reader *self, shf_image *image, shf_error *err) {
    j_decompress_ptr jpeg = &self->jpeg;
    shf_region *region = &image->region;
    read_header(jpeg, image);
    SHF_TRY(find_orientation(&image->info.orientation, jpeg, err));
    SHF_TRY(shf_image_select_region(image, err));
    /* With no end marker, only the last row shows whether the data is whole, wherever the crop is.
     */
    if (!has_end(self))
        region->height = (jpeg->image_height + region->shrink - 1) / region->shrink - region->top;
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
    read_rows(self, image);
    return SHF_OK;
}

static shf_status read_catching_errors(reader *self, shf_image *image) {
    if (setjmp(self->escape))
        return self->err->status;
    jpeg_create_decompress(&self->jpeg);
    self->jpeg.src = &self->source;
    self->jpeg.progress = &self->progress;
    return read_image(self, image, self->err);
}

/* Keeps an image whose header was read, but at which libjpeg gave up. The remaining rows have no
 * light, or no ink. */
static shf_status keep_partial(const reader *self, shf_image *image, shf_error *err) {
    if (!image->pixels)
        SHF_TRY(shf_image_alloc_pixels(image, err));
    size_t row_size = shf_image_row_size(image);
    memset(image->pixels + self->rows_done * row_size, self->jpeg.num_components == 4 ? 255 : 0,
           (image->region.height - self->rows_done) * row_size);
    return shf_image_keep_if_damaged(image, SHF_ERR_FORMAT);
}

shf_status shf_libjpeg_decode(shf_image *image, const char *damage, const uint8_t *data,
                              size_t size, shf_error *err) {
    reader self = {.progress.progress_monitor = count_scans,
                   .source = {.init_source = do_nothing,
                              .fill_input_buffer = offer_piece,
                              .skip_input_data = skip_bytes,
                              .resync_to_restart = jpeg_resync_to_restart,
                              .term_source = do_nothing},
                   .rest = data,
                   .end = data + size,
                   .piece_size = image->job->is_thorough ? THOROUGH_PIECE : size,
                   .keeps_damaged = image->settings->keeps_damaged,
                   .err = err};
    self.jpeg.err = jpeg_std_error(&self.errors);
    self.errors.error_exit = on_error;
    self.errors.emit_message = on_message;
    shf_status status = read_catching_errors(&self, image);
    if (shf_is_damage(status) && self.keeps_damaged && image->info.channels)
        status = keep_partial(&self, image, err);
    else if (!status && self.is_damaged)
        status = shf_image_keep_if_damaged(image, SHF_ERR_FORMAT);
    else if (!status && damage)
        status = shf_image_keep_if_damaged(image, unreadable(damage, err));
    jpeg_destroy_decompress(&self.jpeg);
    return status;
}
