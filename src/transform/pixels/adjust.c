/* Changes each pixel's colour by itself. */
#include "util/vectorize.h"

#include "transform/pixels/pixels.h"

#include <math.h>

/* ITU-R 601, in 16 bits. */
static SHF_ALWAYS_INLINE int grey_of(int red, int green, int blue) {
    return (red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16;
}

SHF_VECTORIZED(blend_with_level, (uint8_t * levels, size_t count, int base, float factor),
               (levels, count, base, factor)) {
    for (size_t i = 0; i < count; i++)
        levels[i] = shf_blend_levels(base, levels[i], factor);
}

SHF_VECTORIZED(blend_with_grey, (uint8_t * rgb, size_t count, float factor), (rgb, count, factor)) {
    for (size_t i = 0; i < count; i++) {
        int red = rgb[3 * i], green = rgb[3 * i + 1], blue = rgb[3 * i + 2];
        int grey = grey_of(red, green, blue);
        rgb[3 * i] = shf_blend_levels(grey, red, factor);
        rgb[3 * i + 1] = shf_blend_levels(grey, green, factor);
        rgb[3 * i + 2] = shf_blend_levels(grey, blue, factor);
    }
}

SHF_VECTORIZED(sum_greys, (uint64_t * out, const uint8_t *rgb, size_t count), (out, rgb, count)) {
    enum { BLOCK = 1 << 20 }; /* whose sum fits in 32 bits */
    *out = 0;
    for (size_t start = 0; start < count; start += BLOCK) {
        int sum = 0;
        for (size_t i = start, end = shf_min(start + BLOCK, count); i < end; i++)
            sum += grey_of(rgb[3 * i], rgb[3 * i + 1], rgb[3 * i + 2]);
        *out += (uint64_t)sum;
    }
}

static SHF_ALWAYS_INLINE float smaller(float a, float b) {
    return a < b ? a : b;
}

static SHF_ALWAYS_INLINE float larger(float a, float b) {
    return a > b ? a : b;
}

/* One channel of a colour whose hue is in sixths of the circle. `phase` is 5, 3 or 1 for red, green
 * or blue. */
static SHF_ALWAYS_INLINE uint8_t channel_of(float hue, float value, float chroma, float phase) {
    float angle = hue + phase;
    angle = angle >= 6 ? angle - 6 : angle;
    return (uint8_t)(int)(value - chroma * larger(0, smaller(smaller(angle, 4 - angle), 1)) + 0.5F);
}

/* Hue and saturation are rounded down to 8 bits on the way, as in Pillow's HSV images. */
SHF_VECTORIZED(turn_hue, (uint8_t * rgb, size_t count, int shift), (rgb, count, shift)) {
    for (size_t i = 0; i < count; i++) {
        float red = rgb[3 * i], green = rgb[3 * i + 1], blue = rgb[3 * i + 2];
        float value = larger(larger(red, green), blue),
              range = value - smaller(smaller(red, green), blue);
        float sixths = green == value ? 2 * range + blue - red : 4 * range + red - green;
        sixths = red == value ? green - blue : sixths;
        sixths = sixths < 0 ? sixths + 6 * range : sixths;
        int hue = ((int)(sixths * 42.5F / larger(range, 1)) + shift) & 255;
        float saturation = (float)(int)(range * 255 / larger(value, 1));
        float turned = (float)hue * (6.0F / 255), chroma = value * saturation * (1.0F / 255);
        rgb[3 * i] = channel_of(turned, value, chroma, 5);
        rgb[3 * i + 1] = channel_of(turned, value, chroma, 3);
        rgb[3 * i + 2] = channel_of(turned, value, chroma, 1);
    }
}

SHF_VECTORIZED(invert_from, (uint8_t * levels, size_t count, uint8_t lowest),
               (levels, count, lowest)) {
    for (size_t i = 0; i < count; i++)
        levels[i] = levels[i] >= lowest ? (uint8_t)~levels[i] : levels[i];
}

SHF_VECTORIZED(add_to_dark, (uint8_t * levels, size_t count, uint8_t amount),
               (levels, count, amount)) {
    for (size_t i = 0; i < count; i++)
        levels[i] = levels[i] < 128 ? (uint8_t)(levels[i] + amount) : levels[i];
}

SHF_VECTORIZED(keep_bits, (uint8_t * levels, size_t count, uint8_t kept), (levels, count, kept)) {
    for (size_t i = 0; i < count; i++)
        levels[i] &= kept;
}

/* Stretches the levels that are in use to the whole range. */
static void stretching_table(uint8_t *table, const uint64_t *histogram) {
    int low = 0, high = 255;
    while (!histogram[low])
        low++;
    while (!histogram[high])
        high--;
    double scale = high > low ? 255.0 / (high - low) : 1, offset = high > low ? -low * scale : 0;
    for (int level = 0; level < 256; level++)
        table[level] = (uint8_t)fmin(fmax(level * scale + offset, 0), 255);
}

/* Spreads the levels evenly. The brightest level in use takes no room. */
static void equalizing_table(uint8_t *table, const uint64_t *histogram, size_t count) {
    int high = 255;
    while (!histogram[high])
        high--;
    uint64_t step = (count - histogram[high]) / 255, below = step / 2;
    for (size_t level = 0; level < 256; level++) {
        table[level] = (uint8_t)(step ? shf_min(below / step, 255) : level);
        below += histogram[level];
    }
}

static void adjust_by_histogram(uint8_t *rgb, size_t count, shf_adjustment adjustment) {
    uint64_t histograms[3][256] = {{0}};
    uint8_t tables[3][256];
    for (size_t i = 0; i < 3 * count; i += 3)
        for (size_t c = 0; c < 3; c++)
            histograms[c][rgb[i + c]]++;
    for (size_t c = 0; c < 3; c++)
        if (adjustment == SHF_ADJUST_EQUALIZE)
            equalizing_table(tables[c], histograms[c], count);
        else
            stretching_table(tables[c], histograms[c]);
    for (size_t i = 0; i < 3 * count; i += 3)
        for (size_t c = 0; c < 3; c++)
            rgb[i + c] = tables[c][rgb[i + c]];
}

static void adjust_pixels(uint8_t *rgb, size_t count, shf_adjustment adjustment, double amount) {
    uint64_t greys;
    switch (adjustment) {
    case SHF_ADJUST_BRIGHTNESS:
        blend_with_level(rgb, 3 * count, 0, (float)amount);
        break;
    case SHF_ADJUST_CONTRAST:
        sum_greys(&greys, rgb, count);
        blend_with_level(rgb, 3 * count, (int)((greys + count / 2) / count), (float)amount);
        break;
    case SHF_ADJUST_SATURATION:
        blend_with_grey(rgb, count, (float)amount);
        break;
    case SHF_ADJUST_HUE:
        turn_hue(rgb, count, (int)(amount * 255));
        break;
    case SHF_ADJUST_SOLARIZE:
    case SHF_ADJUST_INVERT:
        amount = adjustment == SHF_ADJUST_INVERT ? 0 : ceil(amount);
        if (amount <= 255)
            invert_from(rgb, 3 * count, (uint8_t)fmax(amount, 0));
        break;
    case SHF_ADJUST_SOLARIZE_ADD:
        add_to_dark(rgb, 3 * count, (uint8_t)fmin(amount, 128));
        break;
    case SHF_ADJUST_POSTERIZE:
        keep_bits(rgb, 3 * count, (uint8_t)(0xFF00 >> (int)fmin(fmax(amount, 0), 8)));
        break;
    default:
        adjust_by_histogram(rgb, count, adjustment);
    }
}

shf_status shf_adjust(shf_operand *operand, shf_adjustment adjustment, double amount,
                      shf_error *err) {
    shf_pixels pixels;
    if (shf_operand_is_mask(operand))
        return SHF_OK;
    if (adjustment == SHF_ADJUST_SHARPNESS)
        return shf_sharpen(operand, amount, err);
    SHF_TRY(shf_operand_pixels(&pixels, operand, err));
    adjust_pixels(pixels.data, pixels.width * pixels.height, adjustment, amount);
    return SHF_OK;
}
