/* Decodes PNG through libpng. As in Pillow, gamma is ignored, and RGB just drops the alpha. */
#include "codec/image/png/png.h"

#include <png.h>

typedef struct reader {
    png_structp png;
    png_infop header;
    const uint8_t *data;
    size_t left;
    shf_status failure; /* what the next error counts as */
    bool has_wrong_crc; /* only if damaged images are kept */
    shf_error *err;
} reader;

static void on_error(png_structp png, const char *reason) {
    reader *self = png_get_error_ptr(png);
    if (strcasestr(reason, "memory"))
        shf_error_set(self->err, SHF_ERR_NOMEM, "out of memory");
    else
        shf_error_set(self->err, self->failure, "its PNG data cannot be read: %s" SHF_IMAGE_REMEDY,
                      reason);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, const char *reason) {
    reader *self = png_get_error_ptr(png);
    if (strstr(reason, "CRC error"))
        self->has_wrong_crc = true;
}

static bool affects_pixels(const uint8_t *type) {
    return !memcmp(type, "IHDR", 4) || !memcmp(type, "PLTE", 4) || !memcmp(type, "IDAT", 4) ||
           !memcmp(type, "IEND", 4);
}

/* libpng never sees the other chunks, so one that is unknown, misplaced or huge does no harm. */
static void skip_other_chunks(reader *self) {
    while (self->left >= SHF_CHUNK_HEADER && !affects_pixels(self->data + 4)) {
        size_t size = shf_min(shf_big_endian(self->data, 4) + SHF_CHUNK_OVERHEAD, self->left);
        self->data += size;
        self->left -= size;
    }
}

static void read_bytes(png_structp png, png_bytep out, size_t size) {
    reader *self = png_get_io_ptr(png);
    bool is_chunk_header = png_get_io_state(png) & PNG_IO_CHUNK_HDR;
    if (is_chunk_header)
        skip_other_chunks(self);
    if (size > self->left) {
        self->failure = SHF_ERR_TRUNCATED;
        png_error(png, "it is cut short");
    }
    memcpy(out, self->data, size);
    self->data += size;
    self->left -= size;
    /* libpng then decodes all that there is of a chunk that is cut short, and fails at its CRC. */
    if (is_chunk_header && shf_big_endian(out, 4) > self->left)
        png_save_uint_32(out, (png_uint_32)self->left);
}

static void choose_transforms(png_structp png, int type, bool as_stored) {
    if (type == PNG_COLOR_TYPE_GRAY)
        png_set_expand_gray_1_2_4_to_8(png);
    png_set_packing(png);
    if (as_stored) {
        png_set_swap(png);
        return;
    }
    if (type == PNG_COLOR_TYPE_PALETTE)
        png_set_palette_to_rgb(png);
    png_set_strip_16(png);
    png_set_strip_alpha(png);
    png_set_gray_to_rgb(png);
}

/* Pixels that are absent from a damaged image have the palette's first colour. */
static void fill_with_first_color(const reader *self, const shf_image *image) {
    png_colorp palette;
    int count;
    if (!png_get_PLTE(self->png, self->header, &palette, &count) || !count)
        return;
    const uint8_t color[] = {palette->red, palette->green, palette->blue};
    for (size_t i = 0; i < (size_t)image->info.width * image->info.height; i++)
        memcpy(image->pixels + 3 * i, color, 3);
}

static shf_status read_image(reader *self, shf_image *image, shf_error *err) {
    png_structp png = self->png;
    png_infop header = self->header;
    const shf_image_settings *settings = image->settings;
    unsigned orientation = 0;
    if (settings->exif)
        SHF_TRY(shf_png_orientation(&orientation, self->data, self->left, err));
    png_set_read_fn(png, self, read_bytes);
    /* Some encoders declare a smaller zlib window than they use. */
    png_set_option(png, PNG_MAXIMUM_INFLATE_WINDOW, PNG_OPTION_ON);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_read_info(png, header);
    if (png_get_image_width(png, header) > SHF_PNG_MAX_WIDTH)
        return shf_fail(err, SHF_ERR_LIMIT,
                        "its header claims rows of more than %d pixels" SHF_IMAGE_REMEDY,
                        SHF_PNG_MAX_WIDTH);
    int type = png_get_color_type(png, header);
    choose_transforms(png, type, settings->as_stored);
    if (settings->keeps_damaged)
        png_set_crc_action(png, PNG_CRC_WARN_USE, PNG_CRC_NO_CHANGE);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, header);
    image->info = (shf_image_info){.width = png_get_image_width(png, header),
                                   .height = png_get_image_height(png, header),
                                   .channels = png_get_channels(png, header),
                                   .depth = png_get_bit_depth(png, header) / 8U,
                                   .orientation = orientation};
    SHF_TRY(shf_image_alloc_whole(image, err));
    if (settings->keeps_damaged && type == PNG_COLOR_TYPE_PALETTE && !settings->as_stored)
        fill_with_first_color(self, image);
    size_t stride = png_get_rowbytes(png, header);
    while (passes--)
        for (size_t y = 0; y < image->info.height; y++)
            png_read_row(png, image->pixels + y * stride, NULL);
    return SHF_OK;
}

static shf_status read_catching_errors(reader *self, shf_image *image) {
    if (setjmp(png_jmpbuf(self->png)))
        return self->err->status;
    return read_image(self, image, self->err);
}

shf_status shf_libpng_decode(shf_image *image, const uint8_t *data, size_t size, shf_error *err) {
    reader self = {.data = data, .left = size, .failure = SHF_ERR_FORMAT, .err = err};
    self.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &self, on_error, on_warning);
    self.header = png_create_info_struct(self.png);
    shf_status status = self.header ? read_catching_errors(&self, image) : shf_error_nomem(err);
    png_destroy_read_struct(&self.png, &self.header, NULL);
    if (!status && self.has_wrong_crc)
        status = SHF_ERR_FORMAT;
    return shf_image_keep_if_damaged(image, status);
}
