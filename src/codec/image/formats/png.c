/* Decodes PNG through libpng. As in Pillow, gamma is ignored, and RGB just drops the alpha. */
#include "codec/image/image.h"

#include <png.h>

/* libpng allocates its rows before `max-pixels` can be checked. */
enum { MAX_WIDTH = 1 << 24 };

typedef struct reader {
    png_structp png;
    png_infop header;
    const uint8_t *data;
    size_t left;
    shf_status failure; /* what the next error counts as */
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
    (void)png;
    (void)reason;
}

static void read_bytes(png_structp png, png_bytep out, size_t size) {
    reader *self = png_get_io_ptr(png);
    if (size > self->left) {
        self->failure = SHF_ERR_TRUNCATED;
        png_error(png, "it is cut short");
    }
    memcpy(out, self->data, size);
    self->data += size;
    self->left -= size;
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

static shf_status read_image(reader *self, shf_image *image, shf_error *err) {
    png_structp png = self->png;
    png_infop header = self->header;
    png_bytep exif = NULL;
    png_uint_32 exif_size = 0;
    png_set_read_fn(png, self, read_bytes);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, (png_const_bytep) "zTXt\0iTXt\0iCCP",
                                3);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_read_info(png, header);
    if (png_get_image_width(png, header) > MAX_WIDTH)
        return shf_fail(err, SHF_ERR_LIMIT,
                        "its header claims rows of more than %d pixels" SHF_IMAGE_REMEDY,
                        MAX_WIDTH);
    png_get_eXIf_1(png, header, &exif_size, &exif);
    choose_transforms(png, png_get_color_type(png, header), image->settings->as_stored);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, header);
    image->info = (shf_image_info){.width = png_get_image_width(png, header),
                                   .height = png_get_image_height(png, header),
                                   .channels = png_get_channels(png, header),
                                   .depth = png_get_bit_depth(png, header) / 8U,
                                   .exif = exif,
                                   .exif_size = exif_size};
    SHF_TRY(shf_image_select_region(image, err));
    image->region = (shf_region){0, 0, image->info.width, image->info.height, 1};
    SHF_TRY(shf_image_alloc_pixels(image, err));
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

shf_status shf_png_decode(shf_image *image, const uint8_t *data, size_t size, shf_error *err) {
    reader self = {.data = data, .left = size, .failure = SHF_ERR_FORMAT, .err = err};
    self.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &self, on_error, on_warning);
    self.header = png_create_info_struct(self.png);
    shf_status status = self.header ? read_catching_errors(&self, image) : shf_error_nomem(err);
    png_destroy_read_struct(&self.png, &self.header, NULL);
    return status;
}
