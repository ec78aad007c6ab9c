/* The conversion to RGB in AVX2, 32 pixels at a time. The even pixels and the odd ones are kept in
 * separate vectors, which suits the upsampling. */
#include "codec/image/jpeg/ycbcr.h"

#if defined(__x86_64__)
#include "util/avx2.h"

#include <string.h>

/* What the factors have beyond 1, in 32,768ths. For all 256 colours, these round to the same. */
enum { RED_CR_FRACTION = 13173, BLUE_CB_FRACTION = 25297 };

/* Numbers of 16 bits. */
typedef struct samples {
    __m256i even, odd;
} samples;

typedef struct rgb {
    __m256i red, green, blue;
} rgb;

INLINE samples load_samples(const uint8_t *from) {
    __m256i bytes = _mm256_loadu_si256((const void *)from);
    return (samples){_mm256_and_si256(bytes, _mm256_set1_epi16(0xFF)), _mm256_srli_epi16(bytes, 8)};
}

INLINE __m256i triple(__m256i numbers) {
    return _mm256_add_epi16(numbers, _mm256_add_epi16(numbers, numbers));
}

INLINE __m256i blend_down(const uint8_t *near, const uint8_t *far) {
    return _mm256_add_epi16(triple(_mm256_cvtepu8_epi16(load(near))),
                            _mm256_cvtepu8_epi16(load(far)));
}

INLINE __m256i blend_across(__m256i tripled, __m256i neighbour, int16_t bias) {
    return _mm256_srli_epi16(
        _mm256_add_epi16(_mm256_add_epi16(tripled, neighbour), _mm256_set1_epi16(bias)), 4);
}

INLINE samples load_color(const shf_ycbcr_row *row, size_t color, size_t x, bool is_halved) {
    if (!is_halved)
        return load_samples(row->near[color] + x);
    const uint8_t *near = row->near[color] + x / 2, *far = row->far[color] + x / 2;
    __m256i middle = triple(blend_down(near, far));
    return (samples){blend_across(middle, blend_down(near - 1, far - 1),
                                  shf_upsampling_bias(row->is_halved_down, false)),
                     blend_across(middle, blend_down(near + 1, far + 1),
                                  shf_upsampling_bias(row->is_halved_down, true))};
}

/* Cr's factor does not fit 16 bits, so this has one Cr too many, for the caller to subtract. */
INLINE __m256i green_part(__m256i cb_and_cr) {
    const __m256i factors =
        _mm256_set1_epi32((SHF_GREEN_CR + 65536) * 65536 + (uint16_t)SHF_GREEN_CB);
    return _mm256_srai_epi32(
        _mm256_add_epi32(_mm256_madd_epi16(cb_and_cr, factors), _mm256_set1_epi32(1 << 15)), 16);
}

INLINE rgb convert(__m256i luma, __m256i cb, __m256i cr) {
    cb = _mm256_sub_epi16(cb, _mm256_set1_epi16(128));
    cr = _mm256_sub_epi16(cr, _mm256_set1_epi16(128));
    __m256i red = _mm256_mulhrs_epi16(cr, _mm256_set1_epi16(RED_CR_FRACTION));
    __m256i blue = _mm256_mulhrs_epi16(cb, _mm256_set1_epi16(BLUE_CB_FRACTION));
    __m256i green = _mm256_packs_epi32(green_part(_mm256_unpacklo_epi16(cb, cr)),
                                       green_part(_mm256_unpackhi_epi16(cb, cr)));
    return (rgb){_mm256_add_epi16(_mm256_add_epi16(luma, cr), red),
                 _mm256_add_epi16(_mm256_sub_epi16(luma, cr), green),
                 _mm256_add_epi16(_mm256_add_epi16(luma, cb), blue)};
}

/* Where a channel has the level for one of the 48 bytes of 16 pixels; or -1 for another channel's.
 * Its even pixels come first. */
#define PICK(channel, byte) ((byte) % 3 == (channel) ? (byte) / 3 % 2 * 8 + (byte) / 6 : -1)
#define PICK_4(channel, byte)                                                                      \
    PICK(channel, byte), PICK(channel, (byte) + 1), PICK(channel, (byte) + 2),                     \
        PICK(channel, (byte) + 3)
#define PICK_16(levels, channel, byte)                                                             \
    _mm256_shuffle_epi8(levels, _mm256_broadcastsi128_si256(_mm_setr_epi8(                         \
                                    PICK_4(channel, byte), PICK_4(channel, (byte) + 4),            \
                                    PICK_4(channel, (byte) + 8), PICK_4(channel, (byte) + 12))))
#define INTERLEAVE(levels, byte)                                                                   \
    _mm256_or_si256(                                                                               \
        _mm256_or_si256(PICK_16((levels).red, 0, byte), PICK_16((levels).green, 1, byte)),         \
        PICK_16((levels).blue, 2, byte))

INLINE void convert_32(uint8_t *out, const shf_ycbcr_row *row, size_t x, bool is_halved) {
    samples luma = load_samples(row->luma + x), cb = load_color(row, 0, x, is_halved),
            cr = load_color(row, 1, x, is_halved);
    rgb even = convert(luma.even, cb.even, cr.even), odd = convert(luma.odd, cb.odd, cr.odd);
    rgb levels = {_mm256_packus_epi16(even.red, odd.red),
                  _mm256_packus_epi16(even.green, odd.green),
                  _mm256_packus_epi16(even.blue, odd.blue)};
    _mm256_storeu2_m128i((void *)(out + 48), (void *)out, INTERLEAVE(levels, 0));
    _mm256_storeu2_m128i((void *)(out + 64), (void *)(out + 16), INTERLEAVE(levels, 16));
    _mm256_storeu2_m128i((void *)(out + 80), (void *)(out + 32), INTERLEAVE(levels, 32));
}

INLINE void convert_row(uint8_t *out, shf_ycbcr_row row, bool is_halved) {
    size_t x = 0;
    for (; x + 32 <= row.width; x += 32)
        convert_32(out + 3 * x, &row, x, is_halved);
    if (x < row.width) {
        uint8_t last[3 * 32];
        convert_32(last, &row, x, is_halved);
        memcpy(out + 3 * x, last, 3 * (row.width - x));
    }
}

AVX2 void shf_ycbcr_to_rgb_avx2(uint8_t *out, const shf_ycbcr_row *row) {
    if (row->is_halved_across)
        convert_row(out, *row, true);
    else
        convert_row(out, *row, false);
}

#endif
