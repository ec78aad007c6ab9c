/* Decodes a TIFF's first page through libtiff. Like Pillow, it turns the page upright even without
 * `exif`, since the orientation is part of the format. */
#include "codec/image/formats/tiff_samples.h"

#ifdef HAVE_TIFF_4

#include <stdio.h>
#include <stdlib.h>
#include <tiffio.h>

/* Tiles may reach far beyond the image, so together they are held to a multiple of `max-pixels`. */
enum { MAX_TILE_EXCESS = 4, MIN_TILE_LIMIT = 1 << 20 };

typedef struct reader {
    TIFF *tiff;
    const uint8_t *data;
    uint64_t size, position;
    char problem[200]; /* the first that libtiff reported */
    bool ran_out;
    shf_tiff_layout layout;
    uint16_t compression;
    bool needs_rgba_interface;
    uint32_t block_width, block_height; /* a block is a tile, or a strip of whole rows */
} reader;

static tmsize_t read_bytes(thandle_t handle, void *out, tmsize_t wanted) {
    reader *self = handle;
    uint64_t start = shf_min(self->position, self->size);
    uint64_t size = shf_min((uint64_t)wanted, self->size - start);
    memcpy(out, self->data + start, size);
    self->position += size;
    return (tmsize_t)size;
}

static toff_t seek(thandle_t handle, toff_t offset, int whence) {
    reader *self = handle;
    if (whence != SEEK_SET)
        offset += whence == SEEK_CUR ? self->position : self->size;
    self->position = offset;
    return offset;
}

static toff_t get_size(thandle_t handle) {
    return ((reader *)handle)->size;
}

/* libtiff does not write to a file that it has mapped for reading. */
static int map(thandle_t handle, void **data, toff_t *size) {
    *data = (void *)((reader *)handle)->data;
    *size = get_size(handle);
    return 1;
}

static int close_nothing(thandle_t handle) {
    (void)handle;
    return 0;
}

/* Returning 1 keeps a message from libtiff's global handlers, which print it. */
SHF_PRINTF(4, 0)
static int on_error(TIFF *tiff, void *user, const char *module, const char *format, va_list args) {
    reader *self = user;
    (void)tiff;
    (void)module;
    if (!self->problem[0])
        vsnprintf(self->problem, sizeof self->problem, format, args);
    return 1;
}

/* After a warning of corrupt data, libjpeg invents pixels. */
SHF_PRINTF(4, 0)
static int on_warning(TIFF *tiff, void *user, const char *module, const char *format,
                      va_list args) {
    bool is_from_libjpeg = module && strcmp(module, "JPEGLib") == 0;
    return is_from_libjpeg ? on_error(tiff, user, module, format, args) : 1;
}

static shf_status tiff_error(const reader *self, shf_error *err) {
    shf_quote quote;
    if (errno == ENOMEM) /* libtiff has no code for it */
        return shf_error_nomem(err);
    if (self->ran_out)
        return shf_image_cut_short(err, "TIFF");
    return shf_fail(err, SHF_ERR_FORMAT, "its TIFF data cannot be read: %s" SHF_IMAGE_REMEDY,
                    self->problem[0] ? shf_quoted(&quote, self->problem) : "it is damaged");
}

static uint16_t short_field(TIFF *tiff, uint32_t tag) {
    uint16_t value = 0;
    TIFFGetFieldDefaulted(tiff, tag, &value);
    return value;
}

static uint32_t long_field(TIFF *tiff, uint32_t tag) {
    uint32_t value = 0;
    TIFFGetFieldDefaulted(tiff, tag, &value);
    return value;
}

static bool read_palette(shf_tiff_layout *layout, TIFF *tiff) {
    uint16_t *maps[3];
    if (layout->bits > 8 || !TIFFGetField(tiff, TIFFTAG_COLORMAP, &maps[0], &maps[1], &maps[2]))
        return false;
    for (size_t i = 0; i < (size_t)1 << layout->bits; i++)
        for (size_t c = 0; c < 3; c++)
            layout->palette.colors[i][c] = (uint8_t)(maps[c][i] >> 8);
    return true;
}

/* Returns false for a kind of colour that is not read. */
static bool read_color(reader *self) {
    shf_tiff_layout *layout = &self->layout;
    switch (short_field(self->tiff, TIFFTAG_PHOTOMETRIC)) {
    case PHOTOMETRIC_MINISWHITE:
        layout->color = SHF_TIFF_INVERTED_GREY;
        return true;
    case PHOTOMETRIC_MINISBLACK:
        layout->color = SHF_TIFF_GREY;
        return true;
    case PHOTOMETRIC_PALETTE:
        layout->color = SHF_TIFF_PALETTE;
        return read_palette(layout, self->tiff);
    case PHOTOMETRIC_SEPARATED:
        layout->color = SHF_TIFF_CMYK;
        return true;
    case PHOTOMETRIC_YCBCR:
        self->needs_rgba_interface = self->compression != COMPRESSION_JPEG || layout->is_planar;
        if (!self->needs_rgba_interface)
            TIFFSetField(self->tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
        layout->color = SHF_TIFF_RGB;
        return layout->samples == 3 && layout->bits == 8;
    case PHOTOMETRIC_RGB:
        layout->color = SHF_TIFF_RGB;
        return true;
    default:
        return false;
    }
}

static bool read_layout(reader *self) {
    TIFF *tiff = self->tiff;
    shf_tiff_layout *layout = &self->layout;
    uint16_t format = short_field(tiff, TIFFTAG_SAMPLEFORMAT), extra_count = 0, *extras = NULL;
    self->compression = short_field(tiff, TIFFTAG_COMPRESSION);
    layout->samples = short_field(tiff, TIFFTAG_SAMPLESPERPIXEL);
    layout->bits = short_field(tiff, TIFFTAG_BITSPERSAMPLE);
    layout->is_planar =
        layout->samples > 1 && short_field(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    if (format == SAMPLEFORMAT_INT || format == SAMPLEFORMAT_IEEEFP)
        layout->number = format == SAMPLEFORMAT_INT ? SHF_TIFF_SIGNED : SHF_TIFF_FLOAT;
    else if (format != SAMPLEFORMAT_UINT)
        return false;
    TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &extra_count, &extras);
    if (extra_count && extras[0] != EXTRASAMPLE_UNSPECIFIED)
        layout->alpha =
            extras[0] == EXTRASAMPLE_ASSOCALPHA ? SHF_TIFF_PREMULTIPLIED : SHF_TIFF_ALPHA;
    return read_color(self) && TIFFIsCODECConfigured(self->compression);
}

static unsigned read_orientation(TIFF *tiff) {
    uint16_t orientation;
    uint32_t xmp_size = 0;
    const uint8_t *xmp = NULL;
    if (TIFFGetField(tiff, TIFFTAG_ORIENTATION, &orientation) && orientation <= 8)
        return orientation;
    TIFFGetField(tiff, TIFFTAG_XMLPACKET, &xmp_size, &xmp);
    return shf_metadata_orientation((shf_metadata){.xmp = xmp, .xmp_size = xmp_size});
}

static shf_status read_block_size(reader *self, const shf_image *image, shf_error *err) {
    TIFF *tiff = self->tiff;
    bool is_tiled = TIFFIsTiled(tiff);
    self->block_width = is_tiled ? long_field(tiff, TIFFTAG_TILEWIDTH) : image->info.width;
    self->block_height =
        is_tiled ? long_field(tiff, TIFFTAG_TILELENGTH)
                 : (uint32_t)shf_min(long_field(tiff, TIFFTAG_ROWSPERSTRIP), image->info.height);
    if (!self->block_width || !self->block_height)
        return tiff_error(self, err);
    uint64_t covered = shf_mul_capped(shf_max(self->block_width, image->info.width),
                                      shf_max(self->block_height, image->info.height));
    if (is_tiled && covered > MAX_TILE_EXCESS * image->settings->max_pixels + MIN_TILE_LIMIT)
        return shf_fail(err, SHF_ERR_LIMIT,
                        "its tiles cover far more than `max-pixels`; raise that if the image is "
                        "sound");
    return SHF_OK;
}

static size_t plane_count(const shf_tiff_layout *layout) {
    return layout->is_planar ? layout->samples : 1;
}

static size_t block_row_size(const reader *self) {
    size_t bits = (size_t)self->layout.bits * self->layout.samples / plane_count(&self->layout);
    return (self->block_width * bits + 7) / 8;
}

/* Copies the whole rows that the file has of an uncompressed block, where libtiff refuses the
 * block. The rest gets the samples that Pillow starts with. */
static void copy_partial_block(const reader *self, uint32_t number, uint8_t *out, size_t size) {
    uint64_t start = shf_min(TIFFGetStrileOffset(self->tiff, number), self->size);
    size_t present = shf_min(size, self->size - start);
    present -= present % block_row_size(self);
    memcpy(out, self->data + start, present);
    memset(out + present, self->layout.color == SHF_TIFF_INVERTED_GREY ? 0xFF : 0, size - present);
    if (TIFFIsByteSwapped(self->tiff) && self->layout.bits >= 16)
        shf_swap_bytes(out, size, self->layout.bits == 16 ? SHF_DTYPE_UINT16 : SHF_DTYPE_UINT32);
    if (short_field(self->tiff, TIFFTAG_FILLORDER) == FILLORDER_LSB2MSB)
        TIFFReverseBits(out, (tmsize_t)size);
}

/* Decodes the block at this corner, through `buffer`, which has room for all of its planes. Returns
 * false after damage that is not kept. */
static bool read_block(reader *self, const shf_image *image, uint32_t left, uint32_t top,
                       uint8_t *buffer) {
    TIFF *tiff = self->tiff;
    size_t row_size = block_row_size(self), planes = plane_count(&self->layout);
    size_t height = shf_min(self->block_height, image->info.height - top);
    size_t size = row_size * (TIFFIsTiled(tiff) ? self->block_height : height);
    for (size_t plane = 0; plane < planes; plane++) {
        uint8_t *out = buffer + plane * size;
        uint32_t number = TIFFIsTiled(tiff) ? TIFFComputeTile(tiff, left, top, 0, (uint16_t)plane)
                                            : TIFFComputeStrip(tiff, top, (uint16_t)plane);
        tmsize_t got = TIFFIsTiled(tiff) ? TIFFReadEncodedTile(tiff, number, out, (tmsize_t)size)
                                         : TIFFReadEncodedStrip(tiff, number, out, (tmsize_t)size);
        if (got == (tmsize_t)size)
            continue;
        if (self->compression != COMPRESSION_NONE)
            return false;
        self->ran_out |= shf_add_capped(TIFFGetStrileOffset(tiff, number), size) > self->size;
        if (!image->settings->keeps_damaged)
            return false;
        copy_partial_block(self, number, out, size);
    }
    size_t width = shf_min(self->block_width, image->info.width - left);
    size_t pixel_size = (size_t)image->info.channels * image->info.depth;
    for (size_t y = 0; y < height; y++) {
        const uint8_t *rows[SHF_TIFF_MAX_SAMPLES];
        for (size_t plane = 0; plane < planes; plane++)
            rows[plane] = buffer + plane * size + y * row_size;
        uint8_t *to = image->pixels + (top + y) * shf_image_row_size(image) + left * pixel_size;
        shf_tiff_convert_row(to, rows, width, &self->layout, image);
    }
    return image->settings->keeps_damaged || !self->problem[0];
}

/* Damage is kept only where libtiff or copy_partial_block() has filled every block. */
static shf_status read_blocks(reader *self, const shf_image *image, shf_error *err) {
    uint8_t *buffer = calloc(self->block_height, block_row_size(self) * plane_count(&self->layout));
    if (!buffer)
        return shf_error_nomem(err);
    bool goes_on = true;
    for (uint64_t top = 0; top < image->info.height && goes_on; top += self->block_height)
        for (uint64_t left = 0; left < image->info.width && goes_on; left += self->block_width)
            goes_on = read_block(self, image, (uint32_t)left, (uint32_t)top, buffer);
    free(buffer);
    if (!goes_on)
        return tiff_error(self, err);
    bool is_damaged = self->problem[0] || self->ran_out;
    return is_damaged ? shf_image_keep_if_damaged(image, tiff_error(self, err)) : SHF_OK;
}

/* For YCbCr, which libtiff converts. Asking for the file's own orientation leaves it unturned. */
static shf_status read_through_rgba(const reader *self, const shf_image *image, shf_error *err) {
    size_t count = (size_t)image->info.width * image->info.height;
    uint32_t *raster = calloc(count, sizeof *raster);
    if (!raster)
        return shf_error_nomem(err);
    bool is_read =
        TIFFReadRGBAImageOriented(self->tiff, image->info.width, image->info.height, raster,
                                  short_field(self->tiff, TIFFTAG_ORIENTATION), 1);
    for (size_t i = 0; i < count; i++)
        for (size_t c = 0; c < 3; c++)
            image->pixels[3 * i + c] = (uint8_t)(raster[i] >> (8 * c));
    free(raster);
    return is_read && !self->problem[0] ? SHF_OK : tiff_error(self, err);
}

static shf_status read_image(reader *self, shf_image *image, shf_error *err) {
    TIFF *tiff = self->tiff;
    shf_image_info info = {.width = long_field(tiff, TIFFTAG_IMAGEWIDTH),
                           .height = long_field(tiff, TIFFTAG_IMAGELENGTH),
                           .orientation = read_orientation(tiff)};
    if (!read_layout(self) ||
        !shf_tiff_choose_pixels(&info, &self->layout, image->settings->as_stored))
        return shf_fail(
            err, SHF_ERR_UNSUPPORTED,
            "it is a kind of TIFF that is not read%s: %u samples of %u bits, in sample "
            "format %u, photometric interpretation %u and compression %u" SHF_IMAGE_REMEDY,
            image->settings->as_stored ? " as it is stored" : "", self->layout.samples,
            self->layout.bits, short_field(tiff, TIFFTAG_SAMPLEFORMAT),
            short_field(tiff, TIFFTAG_PHOTOMETRIC), self->compression);
    image->info = info;
    SHF_TRY(shf_image_alloc_whole(image, err));
    SHF_TRY(read_block_size(self, image, err));
    self->problem[0] = '\0'; /* a bad tag that libtiff could do without */
    return self->needs_rgba_interface ? read_through_rgba(self, image, err)
                                      : read_blocks(self, image, err);
}

shf_status shf_tiff_decode(shf_image *image, const uint8_t *data, size_t size, shf_error *err) {
    reader self = {.data = data, .size = size};
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    if (!options)
        return shf_error_nomem(err);
    /* A pixel has at most 16 bytes, and a table that libtiff widens is 8 times its size in the
     * file. */
    uint64_t largest = 16 * image->settings->max_pixels + 8 * size + 16 * SHF_MIB;
    TIFFOpenOptionsSetMaxSingleMemAlloc(options, (tmsize_t)largest);
    TIFFOpenOptionsSetErrorHandlerExtR(options, on_error, &self);
    TIFFOpenOptionsSetWarningHandlerExtR(options, on_warning, &self);
    errno = 0;
    /* The file is opened for reading, so the function for writing is never called. */
    self.tiff = TIFFClientOpenExt("image", "r", &self, read_bytes, read_bytes, seek, close_nothing,
                                  get_size, map, NULL, options);
    TIFFOpenOptionsFree(options);
    if (!self.tiff)
        return tiff_error(&self, err);
    shf_status status = read_image(&self, image, err);
    TIFFClose(self.tiff);
    return status;
}

#else

shf_status shf_tiff_decode(shf_image *image, const uint8_t *data, size_t size, shf_error *err) {
    (void)image;
    (void)data;
    (void)size;
    return shf_image_needs_library("a TIFF", "libtiff-dev 4.5 or later", "libtiff", err);
}

#endif
