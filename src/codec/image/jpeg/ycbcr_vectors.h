/* The conversion to RGB in vector code, 16 pixels to a lane. The even pixels and the odd ones are
 * kept in separate vectors, which suits the upsampling. Include this after util/avx2.h or
 * util/avx512.h. */
#pragma once

#include <string.h>

/* An upsampled colour is 3 parts of the nearest sample to 1 of the next, in each direction. This is
 * added to the sum of the 16 parts; it alternates, so that the rounding has no bias. */
static inline int16_t upsampling_bias(bool is_halved_down, bool is_odd_pixel) {
    if (is_halved_down)
        return is_odd_pixel ? 7 : 8;
    return is_odd_pixel ? 8 : 4;
}

/* JFIF's factors for green, in 65,536ths. */
enum { GREEN_CB = -22554, GREEN_CR = -46802 };

/* What those for red and blue, 1.402 and 1.772, have beyond 1, in 32,768ths. For all 256 colours,
 * these round as libjpeg's do. */
enum { RED_CR_FRACTION = 13173, BLUE_CB_FRACTION = 25297 };

enum { PIXELS = 16 * LANES };

/* Numbers of 16 bits. */
typedef struct samples {
    vector even, odd;
} samples;

typedef struct rgb {
    vector red, green, blue;
} rgb;

INLINE samples load_samples(const uint8_t *from) {
    vector bytes = load_vector(from);
    return (samples){bytes & V(set1_epi16)(0xFF), V(srli_epi16)(bytes, 8)};
}

INLINE vector triple(vector numbers) {
    return V(add_epi16)(numbers, V(add_epi16)(numbers, numbers));
}

INLINE vector blend_down(const uint8_t *near, const uint8_t *far) {
    return V(add_epi16)(triple(load_widened(near)), load_widened(far));
}

INLINE vector blend_across(vector tripled, vector neighbour, int16_t bias) {
    return V(srli_epi16)(V(add_epi16)(V(add_epi16)(tripled, neighbour), V(set1_epi16)(bias)), 4);
}

INLINE samples load_color(const shf_ycbcr_row *row, size_t color, size_t x, bool is_halved) {
    if (!is_halved)
        return load_samples(row->near[color] + x);
    const uint8_t *near = row->near[color] + x / 2, *far = row->far[color] + x / 2;
    vector middle = triple(blend_down(near, far));
    return (samples){blend_across(middle, blend_down(near - 1, far - 1),
                                  upsampling_bias(row->is_halved_down, false)),
                     blend_across(middle, blend_down(near + 1, far + 1),
                                  upsampling_bias(row->is_halved_down, true))};
}

/* Cr's factor does not fit 16 bits, so this has one Cr too many, for the caller to subtract. */
INLINE vector green_part(vector cb_and_cr) {
    const vector factors = V(set1_epi32)((GREEN_CR + 65536) * 65536 + (uint16_t)GREEN_CB);
    return V(srai_epi32)(V(add_epi32)(V(madd_epi16)(cb_and_cr, factors), V(set1_epi32)(1 << 15)),
                         16);
}

INLINE rgb convert(vector luma, vector cb, vector cr) {
    cb = V(sub_epi16)(cb, V(set1_epi16)(128));
    cr = V(sub_epi16)(cr, V(set1_epi16)(128));
    vector red = V(mulhrs_epi16)(cr, V(set1_epi16)(RED_CR_FRACTION));
    vector blue = V(mulhrs_epi16)(cb, V(set1_epi16)(BLUE_CB_FRACTION));
    vector green = V(packs_epi32)(green_part(V(unpacklo_epi16)(cb, cr)),
                                  green_part(V(unpackhi_epi16)(cb, cr)));
    return (rgb){V(add_epi16)(V(add_epi16)(luma, cr), red),
                 V(add_epi16)(V(sub_epi16)(luma, cr), green),
                 V(add_epi16)(V(add_epi16)(luma, cb), blue)};
}

/* Where a channel has the level for one of the 48 bytes of 16 pixels; or -1 for another channel's.
 * Its even pixels come first. */
#define PICK(channel, byte) ((byte) % 3 == (channel) ? (byte) / 3 % 2 * 8 + (byte) / 6 : -1)
#define PICK_4(channel, byte)                                                                      \
    PICK(channel, byte), PICK(channel, (byte) + 1), PICK(channel, (byte) + 2),                     \
        PICK(channel, (byte) + 3)
#define PICK_16(levels, channel, byte)                                                             \
    V(shuffle_epi8)                                                                                \
    (levels,                                                                                       \
     in_each_lane(_mm_setr_epi8(PICK_4(channel, byte), PICK_4(channel, (byte) + 4),                \
                                PICK_4(channel, (byte) + 8), PICK_4(channel, (byte) + 12))))
#define INTERLEAVE(levels, byte)                                                                   \
    (PICK_16((levels).red, 0, byte) | PICK_16((levels).green, 1, byte) |                           \
     PICK_16((levels).blue, 2, byte))

INLINE void convert_pixels(uint8_t *out, const shf_ycbcr_row *row, size_t x, bool is_halved) {
    samples luma = load_samples(row->luma + x), cb = load_color(row, 0, x, is_halved),
            cr = load_color(row, 1, x, is_halved);
    rgb even = convert(luma.even, cb.even, cr.even), odd = convert(luma.odd, cb.odd, cr.odd);
    rgb levels = {V(packus_epi16)(even.red, odd.red), V(packus_epi16)(even.green, odd.green),
                  V(packus_epi16)(even.blue, odd.blue)};
    store_lanes(out, 48, INTERLEAVE(levels, 0));
    store_lanes(out + 16, 48, INTERLEAVE(levels, 16));
    store_lanes(out + 32, 48, INTERLEAVE(levels, 32));
}

INLINE void convert_row(uint8_t *out, shf_ycbcr_row row, bool is_halved) {
    size_t x = 0;
    for (; x + PIXELS <= row.width; x += PIXELS)
        convert_pixels(out + 3 * x, &row, x, is_halved);
    if (x < row.width) {
        uint8_t last[3 * PIXELS];
        convert_pixels(last, &row, x, is_halved);
        memcpy(out + 3 * x, last, 3 * (row.width - x));
    }
}

TARGET void FORM(shf_ycbcr_to_rgb)(uint8_t *out, const shf_ycbcr_row *row) {
    if (row->is_halved_across)
        convert_row(out, *row, true);
    else
        convert_row(out, *row, false);
}
