/* Decodes the usual PNGs: 8 bits, and not interlaced. It checks the CRCs of all pixels, but
 * inflates only down to the region's last row, and undoes the filters only up to its last column.
 */
#include "codec/image/png/png.h"

#include "codec/image/png/unfilter.h"
#include "io/compress/decompress.h"

enum { GREY = 0, RGB = 2, PALETTE = 3, GREY_ALPHA = 4, RGB_ALPHA = 6 };

/* So many bytes are inflated at a time, and stay in the cache. Rows have margins of zeros. */
enum { STRIP_SIZE = 256 << 10, ROW_MARGIN = 32 };

typedef struct png_file {
    uint32_t width, height;
    uint8_t type;
    size_t pixel_size;
    bool has_palette;
    shf_palette palette;
    uint8_t *compressed; /* the IDAT chunks, joined */
    size_t compressed_size;
} png_file;

/* After the size come the depth, the type, and three methods, of which the last is interlacing. */
static bool read_header(png_file *png, const uint8_t *data, size_t size) {
    static const uint8_t pixel_sizes[] = {
        [GREY] = 1, [RGB] = 3, [PALETTE] = 1, [GREY_ALPHA] = 2, [RGB_ALPHA] = 4};
    if (png->width || size != 13 || data[8] != 8 || data[9] >= sizeof pixel_sizes ||
        shf_big_endian(data + 10, 3))
        return false;
    png->width = (uint32_t)shf_big_endian(data, 4);
    png->height = (uint32_t)shf_big_endian(data + 4, 4);
    png->type = data[9];
    png->pixel_size = pixel_sizes[png->type];
    return png->pixel_size && png->width && png->width <= SHF_PNG_MAX_WIDTH && png->height &&
           png->height <= INT32_MAX;
}

static bool read_palette(png_file *png, const uint8_t *data, size_t size) {
    if (png->type != PALETTE || png->has_palette || !size || size % 3 || size > sizeof png->palette)
        return false;
    memcpy(png->palette.colors, data, size);
    png->has_palette = true;
    return true;
}

static bool add_compressed(png_file *png, const uint8_t *data, size_t size) {
    memcpy(png->compressed + png->compressed_size, data, size);
    png->compressed_size += size;
    return png->width && png->has_palette == (png->type == PALETTE);
}

/* `chunk` starts at its type. Chunks that do not affect the pixels are skipped. */
static bool read_chunk(png_file *png, const uint8_t *chunk, size_t size) {
    const uint8_t *data = chunk + 4;
    bool is_usual;
    if (memcmp(chunk, "IHDR", 4) == 0)
        is_usual = read_header(png, data, size);
    else if (memcmp(chunk, "PLTE", 4) == 0)
        is_usual = read_palette(png, data, size);
    else if (memcmp(chunk, "IDAT", 4) == 0)
        is_usual = add_compressed(png, data, size);
    else
        return true;
    return is_usual && shf_crc32(chunk, 4 + size) == shf_big_endian(data + size, 4);
}

static bool read_chunks(png_file *png, const uint8_t *data, size_t size) {
    if (size < SHF_PNG_SIGNATURE || memcmp(data, "\x89PNG\r\n\x1A\n", SHF_PNG_SIGNATURE) != 0)
        return false;
    for (uint64_t at = SHF_PNG_SIGNATURE; at + SHF_CHUNK_OVERHEAD <= size;) {
        uint64_t length = shf_big_endian(data + at, 4);
        if (memcmp(data + at + 4, "IEND", 4) == 0)
            return png->compressed_size > 0;
        if (at + SHF_CHUNK_OVERHEAD + length > size || !read_chunk(png, data + at + 4, length))
            return false;
        at += SHF_CHUNK_OVERHEAD + length;
    }
    return false;
}

/* As in Pillow, RGB just drops the alpha. */
static void write_row(const shf_image *image, const png_file *png, size_t y, const uint8_t *row) {
    uint8_t *out = image->pixels + (y - image->region.top) * shf_image_row_size(image);
    size_t width = image->region.width, pixel_size = png->pixel_size;
    row += image->region.left * pixel_size;
    if (image->info.channels == pixel_size)
        memcpy(out, row, width * pixel_size);
    else if (png->type == GREY)
        shf_grey_to_rgb(out, row, width);
    else if (png->type == GREY_ALPHA)
        for (size_t x = 0; x < width; x++)
            memset(out + 3 * x, row[2 * x], 3);
    else if (png->type == PALETTE)
        for (size_t x = 0; x < width; x++)
            memcpy(out + 3 * x, png->palette.colors[row[x]], 3);
    else
        for (size_t x = 0; x < width; x++)
            memcpy(out + 3 * x, row + 4 * x, 3);
}

/* A stored row starts with the number of its filter. */
static shf_status decode_rows(shf_image *image, const png_file *png, shf_error *err) {
    shf_region region = image->region;
    size_t stored_size = 1 + png->width * png->pixel_size,
           bottom = (size_t)region.top + region.height;
    size_t strip_rows = shf_max(STRIP_SIZE / stored_size, 1);
    size_t used_size = ((size_t)region.left + region.width) * png->pixel_size;
    size_t spacing = used_size + (size_t)2 * ROW_MARGIN;
    uint8_t *memory =
        shf_scratch_reserve(&image->scratch->rows, 2 * spacing + strip_rows * stored_size);
    if (!memory)
        return shf_error_nomem(err);
    memset(memory, 0, 2 * spacing);
    uint8_t *const rows[] = {memory + ROW_MARGIN, memory + spacing + ROW_MARGIN},
                   *strip = memory + 2 * spacing;
    for (size_t y = 0; y < bottom; y++) {
        size_t count = shf_min(strip_rows, bottom - y);
        if (y % strip_rows == 0 &&
            !shf_zlib_read(image->scratch->inflater, strip, (uint32_t)(count * stored_size),
                           y + count == png->height))
            return SHF_SKIP;
        const uint8_t *stored = strip + y % strip_rows * stored_size;
        if (stored[0] > SHF_FILTER_PAETH)
            return SHF_SKIP;
        shf_png_unfilter(&(shf_png_row){.out = rows[y % 2],
                                        .above = rows[1 - y % 2],
                                        .filtered = stored + 1,
                                        .size = used_size,
                                        .pixel_size = png->pixel_size,
                                        .filter = (shf_png_filter)stored[0]});
        if (y >= region.top)
            write_row(image, png, y, rows[y % 2]);
    }
    return SHF_OK;
}

shf_status shf_png_fast_path(shf_image *image, const uint8_t *data, size_t size, shf_error *err) {
    png_file png = {.compressed = shf_scratch_reserve(&image->scratch->input, size)};
    if (!png.compressed)
        return shf_error_nomem(err);
    if (!read_chunks(&png, data, size))
        return SHF_SKIP;
    image->info =
        (shf_image_info){.width = png.width,
                         .height = png.height,
                         .channels = image->settings->as_stored ? (unsigned)png.pixel_size : 3,
                         .depth = 1};
    if (image->settings->exif)
        SHF_TRY(shf_png_orientation(&image->info.orientation, data, size, err));
    SHF_TRY(shf_image_select_region(image, err));
    SHF_TRY(shf_image_alloc_pixels(image, err));
    SHF_TRY(shf_zlib_start(&image->scratch->inflater, png.compressed, png.compressed_size, err));
    return decode_rows(image, &png, err);
}
