/* Decodes BMP: palettes of 1 to 8 bits, plain or in runs, and colours of 16, 24 or 32 bits. */
#include "codec/image/formats/formats.h"

/* The file's header is followed by one that starts with its own size. OS/2's has 16-bit sides. */
enum { FILE_HEADER = 14, OS2_HEADER = 12, WINDOWS_HEADER = 40, HEADER_WITH_ALPHA = 56 };

enum { PLAIN, RUNS_OF_8_BITS, RUNS_OF_4_BITS, BIT_MASKS };

/* In runs, a count of 0 is followed by one of these, or by the length of a literal. */
enum { END_OF_ROW, END_OF_IMAGE, MOVE };

typedef struct bitmap {
    const uint8_t *data;
    size_t size;
    uint32_t width, height, bits, compression;
    bool is_top_down;
    uint64_t palette_at, pixels_at;
    uint32_t color_count, color_size;
    uint32_t masks[4]; /* of red, green, blue and alpha */
} bitmap;

/* Returns 0 beyond the end of the file. */
static uint32_t number_at(const bitmap *self, uint64_t offset, size_t size) {
    return offset + size <= self->size ? (uint32_t)shf_little_endian(self->data + offset, size) : 0;
}

/* Masks follow the first 40 bytes of the header, whether or not they are part of it. */
static void read_masks(bitmap *self, uint32_t header_size) {
    static const uint32_t of_16_bits[4] = {0x7C00, 0x3E0, 0x1F, 0};
    static const uint32_t of_bytes[4] = {0xFF0000, 0xFF00, 0xFF, 0};
    bool has_masks = self->compression == BIT_MASKS;
    for (size_t i = 0; has_masks && i < (header_size >= HEADER_WITH_ALPHA ? 4 : 3); i++)
        self->masks[i] = number_at(self, FILE_HEADER + WINDOWS_HEADER + 4 * i, 4);
    if (self->masks[0] || self->masks[1] || self->masks[2])
        return;
    memcpy(self->masks, self->bits == 16 ? of_16_bits : of_bytes, sizeof self->masks);
    if (has_masks && self->bits == 32)
        self->masks[3] = 0xFF000000;
}

static bool is_supported(const bitmap *self) {
    bool has_palette = self->bits == 1 || self->bits == 2 || self->bits == 4 || self->bits == 8;
    bool has_colors = self->bits == 16 || self->bits == 24 || self->bits == 32;
    if (self->compression == RUNS_OF_8_BITS || self->compression == RUNS_OF_4_BITS)
        return has_palette;
    return self->compression == BIT_MASKS
               ? has_colors
               : self->compression == PLAIN && (has_palette || has_colors);
}

static shf_status read_header(bitmap *self, shf_error *err) {
    uint32_t header_size = number_at(self, FILE_HEADER, 4);
    if (self->size < FILE_HEADER + (header_size == OS2_HEADER ? OS2_HEADER : WINDOWS_HEADER))
        return shf_image_cut_short(err, "BMP");
    if (header_size == OS2_HEADER) {
        self->width = number_at(self, 18, 2);
        self->height = number_at(self, 20, 2);
        self->bits = number_at(self, 24, 2);
        self->color_size = 3;
    } else {
        uint32_t signed_height = number_at(self, 22, 4);
        self->width = number_at(self, 18, 4);
        self->is_top_down = signed_height > INT32_MAX;
        self->height = self->is_top_down ? 0 - signed_height : signed_height;
        self->bits = number_at(self, 28, 2);
        self->compression = number_at(self, 30, 4);
        self->color_count = number_at(self, 46, 4);
        self->color_size = 4;
    }
    if (header_size != OS2_HEADER && (header_size < WINDOWS_HEADER || header_size > 124))
        return shf_fail(err, SHF_ERR_FORMAT, "its BMP header is damaged" SHF_IMAGE_REMEDY);
    if (!is_supported(self))
        return shf_fail(
            err, SHF_ERR_UNSUPPORTED,
            "it is a BMP of %u bits with compression %u, which is not read" SHF_IMAGE_REMEDY,
            self->bits, self->compression);
    read_masks(self, header_size);
    if (self->bits > 8)
        self->color_count = 0;
    else if (!self->color_count)
        self->color_count = 1U << self->bits;
    self->palette_at = FILE_HEADER + header_size;
    if (self->compression == BIT_MASKS && header_size == WINDOWS_HEADER)
        self->palette_at += 3 * sizeof(uint32_t);
    /* Some writers give no offset for the pixels, or leave the palette out of it. */
    self->pixels_at = number_at(self, 10, 4);
    if (!self->pixels_at || self->pixels_at == self->palette_at)
        self->pixels_at = self->palette_at + (uint64_t)self->color_count * self->color_size;
    return SHF_OK;
}

static shf_palette palette_of(const bitmap *self) {
    shf_palette palette = {0};
    for (size_t i = 0; i < shf_min(self->color_count, 256); i++)
        for (size_t c = 0; c < 3; c++)
            palette.colors[i][c] =
                (uint8_t)number_at(self, self->palette_at + i * self->color_size + 2 - c, 1);
    return palette;
}

/* Returns where the file's row `y` goes, for pixels of `pixel_size` bytes. */
static uint8_t *row_of(const bitmap *self, const shf_image *image, size_t y, size_t pixel_size) {
    return image->pixels +
           (self->is_top_down ? y : self->height - 1 - y) * self->width * pixel_size;
}

/* Scales the bits under each mask to a byte. */
static void convert_colors(uint8_t *to, const uint8_t *from, const bitmap *self, size_t channels) {
    size_t step = self->bits / 8;
    for (size_t c = 0; c < channels; c++) {
        uint32_t mask = self->masks[c];
        int shift = mask ? __builtin_ctz(mask) : 0;
        uint64_t largest = shf_max(mask >> shift, 1);
        bool is_byte = largest == 255 && shift % 8 == 0 && (size_t)shift / 8 < step;
        for (size_t x = 0; x < self->width && is_byte; x++)
            to[x * channels + c] = from[x * step + (size_t)shift / 8];
        for (size_t x = 0; x < self->width && !is_byte; x++) {
            uint64_t value = (shf_little_endian(from + x * step, step) & mask) >> shift;
            to[x * channels + c] = (uint8_t)(value * 255 / largest);
        }
    }
}

/* Rows are padded to four bytes, but the last need not be. Returns false if the data runs out. */
static bool read_rows(const bitmap *self, const shf_image *image) {
    uint64_t row_size = ((uint64_t)self->width * self->bits + 7) / 8;
    for (size_t y = 0; y < self->height; y++) {
        uint64_t at = self->pixels_at + y * shf_round_up(row_size, 4);
        if (at + row_size > self->size)
            return false;
        if (self->bits > 8) {
            size_t channels = image->info.channels;
            convert_colors(row_of(self, image, y, channels), self->data + at, self, channels);
            continue;
        }
        uint8_t *row = row_of(self, image, y, 1);
        for (size_t x = 0; x < self->width; x++)
            row[x] = shf_packed_item(self->data + at, x, self->bits);
    }
    return true;
}

/* Pixels that no run covers have index 0. Returns false if the data runs out. */
static bool read_runs(const bitmap *self, const shf_image *image) {
    unsigned bits = self->compression == RUNS_OF_4_BITS ? 4 : 8;
    uint64_t x = 0, y = 0;
    memset(image->pixels, 0, (size_t)self->width * self->height);
    for (uint64_t at = self->pixels_at; at + 2 <= self->size && y < self->height;) {
        const uint8_t *code = self->data + at;
        at += 2;
        if (!code[0] && code[1] == END_OF_IMAGE)
            return true;
        if (!code[0] && code[1] == END_OF_ROW) {
            x = 0;
            y++;
        } else if (!code[0] && code[1] == MOVE) {
            x += number_at(self, at++, 1);
            y += number_at(self, at++, 1);
        } else {
            /* A run repeats the items in its second byte. A literal is padded to two bytes. */
            size_t count = code[0] ? code[0] : code[1];
            size_t literal_size = code[0] ? 0 : (count * bits + 7) / 8;
            if (at + literal_size > self->size)
                return false;
            uint8_t *row = row_of(self, image, y, 1);
            for (size_t i = 0; i < count && x < self->width; i++)
                row[x++] = code[0] ? shf_packed_item(code + 1, i % (8 / bits), bits)
                                   : shf_packed_item(code + 2, i, bits);
            at += shf_round_up(literal_size, 2);
        }
    }
    return y >= self->height || (y + 1 == self->height && x >= self->width);
}

shf_status shf_bmp_decode(shf_image *image, const uint8_t *data, size_t size, shf_error *err) {
    bitmap self = {.data = data, .size = size};
    SHF_TRY(read_header(&self, err));
    bool has_palette = self.bits <= 8;
    unsigned channels = 3;
    if (image->settings->as_stored && (has_palette || self.masks[3]))
        channels = has_palette ? 1 : 4;
    image->info = (shf_image_info){
        .width = self.width, .height = self.height, .channels = channels, .depth = 1};
    SHF_TRY(shf_image_alloc_whole(image, err));
    bool has_runs = self.compression == RUNS_OF_8_BITS || self.compression == RUNS_OF_4_BITS;
    bool is_whole = has_runs ? read_runs(&self, image) : read_rows(&self, image);
    if (!is_whole && !image->settings->keeps_damaged)
        return shf_image_cut_short(err, "BMP");
    if (has_palette) {
        shf_palette palette = palette_of(&self);
        shf_image_apply_palette(image, &palette);
    }
    return is_whole ? SHF_OK : shf_image_keep_if_damaged(image, SHF_ERR_TRUNCATED);
}
