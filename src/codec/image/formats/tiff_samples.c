/* Turns a TIFF's samples into the pixels that Pillow gives. */
#include "codec/image/formats/tiff_samples.h"

static unsigned color_samples(const shf_tiff_layout *layout) {
    if (layout->color == SHF_TIFF_CMYK)
        return 4;
    return layout->color == SHF_TIFF_RGB ? 3 : 1;
}

static bool has_known_numbers(const shf_tiff_layout *layout, bool as_stored) {
    unsigned bits = layout->bits;
    bool is_plain_grey = layout->color == SHF_TIFF_GREY && layout->samples == 1;
    /* A stored image has 8 or 16 unsigned bits, so it cannot hold these. */
    if (layout->number == SHF_TIFF_FLOAT || bits == 32)
        return is_plain_grey && bits == 32 && !as_stored;
    if (layout->number == SHF_TIFF_SIGNED)
        return is_plain_grey && bits == 16 && !as_stored;
    if (bits == 16)
        return layout->color != SHF_TIFF_PALETTE && layout->color != SHF_TIFF_INVERTED_GREY;
    return bits == 8 || (layout->samples == 1 && (bits == 1 || bits == 2 || bits == 4));
}

bool shf_tiff_choose_pixels(shf_image_info *out, const shf_tiff_layout *layout, bool as_stored) {
    unsigned needed = color_samples(layout) + (layout->alpha != SHF_TIFF_OPAQUE);
    if (layout->samples < needed || layout->samples > SHF_TIFF_MAX_SAMPLES ||
        !has_known_numbers(layout, as_stored))
        return false;
    bool keeps_samples = as_stored && layout->color != SHF_TIFF_CMYK;
    out->channels = keeps_samples ? needed : 3;
    out->depth = keeps_samples && layout->bits == 16 ? 2 : 1;
    return true;
}

static unsigned clip_to_byte(double value) {
    if (value >= 255)
        return 255;
    return value > 0 ? (unsigned)value : 0;
}

/* Signed numbers, and those of 32 bits, are clipped to a byte. */
static unsigned sample_at(const shf_tiff_layout *layout, const uint8_t *row, size_t index) {
    union {
        uint16_t unsigned16;
        int16_t signed16;
        int32_t signed32;
        float real;
    } sample;
    if (layout->bits <= 8)
        return shf_packed_item(row, index, layout->bits);
    if (layout->bits == 16) {
        memcpy(&sample, row + 2 * index, 2);
        return layout->number == SHF_TIFF_SIGNED ? clip_to_byte(sample.signed16)
                                                 : sample.unsigned16;
    }
    memcpy(&sample, row + 4 * index, 4);
    return clip_to_byte(layout->number == SHF_TIFF_FLOAT ? sample.real : (double)sample.signed32);
}

/* Gives each sample the range of the result, with 0 for black. Stored bilevel pixels stay 0 and 1.
 */
static void scale_samples(unsigned *pixel, const shf_tiff_layout *layout, const shf_image *image) {
    unsigned largest = layout->bits < 8 ? (1U << layout->bits) - 1 : 255;
    if (layout->color == SHF_TIFF_INVERTED_GREY)
        pixel[0] = largest - pixel[0];
    if (layout->color != SHF_TIFF_PALETTE && !(layout->bits == 1 && image->settings->as_stored))
        pixel[0] *= 255 / largest;
    /* For 8 bits, Pillow clips grey, and takes the high byte of colours. */
    for (size_t i = 0; layout->bits == 16 && image->info.depth == 1 && i < layout->samples; i++)
        pixel[i] = layout->samples == 1 ? clip_to_byte(pixel[i]) : pixel[i] >> 8;
    if (layout->alpha != SHF_TIFF_PREMULTIPLIED)
        return;
    unsigned full = image->info.depth == 2 ? UINT16_MAX : UINT8_MAX;
    unsigned alpha = pixel[color_samples(layout)];
    for (size_t i = 0; i < color_samples(layout); i++)
        pixel[i] = alpha ? (unsigned)shf_min(pixel[i] * full / alpha, full) : 0;
}

static void convert_to_rgb(unsigned *pixel, const shf_tiff_layout *layout) {
    unsigned first = pixel[0];
    for (size_t c = 0; c < 3; c++)
        if (layout->color == SHF_TIFF_CMYK)
            pixel[c] = shf_light_of_inks((uint8_t)pixel[c], (uint8_t)pixel[3]);
        else if (layout->color == SHF_TIFF_PALETTE)
            pixel[c] = layout->palette.colors[first][c];
        else if (layout->color != SHF_TIFF_RGB)
            pixel[c] = first;
}

/* Whether the file's rows are the result's. */
static bool needs_no_change(const shf_tiff_layout *layout, const shf_image_info *info) {
    return !layout->is_planar && layout->samples == info->channels &&
           layout->bits == 8 * info->depth && layout->alpha != SHF_TIFF_PREMULTIPLIED &&
           layout->color != SHF_TIFF_INVERTED_GREY && color_samples(layout) + 1 >= info->channels;
}

void shf_tiff_convert_row(uint8_t *to, const uint8_t *const *rows, size_t count,
                          const shf_tiff_layout *layout, const shf_image *image) {
    const shf_image_info *info = &image->info;
    if (needs_no_change(layout, info)) {
        memcpy(to, rows[0], count * info->channels * info->depth);
        return;
    }
    for (size_t x = 0; x < count; x++) {
        unsigned pixel[SHF_TIFF_MAX_SAMPLES] = {0};
        for (size_t i = 0; i < layout->samples; i++)
            pixel[i] = layout->is_planar ? sample_at(layout, rows[i], x)
                                         : sample_at(layout, rows[0], x * layout->samples + i);
        scale_samples(pixel, layout, image);
        if (info->channels == 3)
            convert_to_rgb(pixel, layout);
        for (size_t c = 0; c < info->channels; c++, to += info->depth)
            if (info->depth == 1)
                *to = (uint8_t)pixel[c];
            else
                memcpy(to, &(uint16_t){(uint16_t)pixel[c]}, 2);
    }
}
