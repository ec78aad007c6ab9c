/* Undoes a row's filter a pixel at a time, with a 16-bit number for each channel. Each pixel needs
 * the one before it, so wider vectors would not help. */
#include "codec/image/png/unfilter.h"

#if defined(__x86_64__)
#include "util/avx2.h"

INLINE __m128i load_pixel(const uint8_t *from) {
    return _mm_cvtepu8_epi16(_mm_loadu_si32(from));
}

INLINE __m128i choose(__m128i mask, __m128i if_set, __m128i otherwise) {
    return (mask & if_set) | (~mask & otherwise);
}

INLINE __m128i paeth(__m128i left, __m128i above, __m128i corner) {
    __m128i rise = _mm_sub_epi16(above, corner);
    __m128i from_left = _mm_abs_epi16(rise),
            from_above = _mm_abs_epi16(_mm_sub_epi16(left, corner)),
            from_corner = _mm_abs_epi16(_mm_add_epi16(left, _mm_sub_epi16(rise, corner)));
    return choose(_mm_cmpgt_epi16(from_left, _mm_min_epi16(from_above, from_corner)),
                  choose(_mm_cmpgt_epi16(from_above, from_corner), corner, above), left);
}

INLINE void unfilter(shf_png_row row, shf_png_filter filter) {
    __m128i left = _mm_setzero_si128(), corner = left;
    for (size_t i = 0; i < row.size; i += row.pixel_size) {
        __m128i above = load_pixel(row.above + i), prediction = left;
        if (filter == SHF_FILTER_AVERAGE)
            prediction = _mm_srli_epi16(_mm_add_epi16(left, above), 1);
        if (filter == SHF_FILTER_PAETH)
            prediction = paeth(left, above, corner);
        left = _mm_add_epi8(load_pixel(row.filtered + i), prediction);
        corner = above;
        _mm_storeu_si32(row.out + i, _mm_packus_epi16(left, left));
    }
}

TARGET void shf_png_unfilter_avx2(const shf_png_row *row) {
    if (row->filter == SHF_FILTER_SUB)
        unfilter(*row, SHF_FILTER_SUB);
    else if (row->filter == SHF_FILTER_AVERAGE)
        unfilter(*row, SHF_FILTER_AVERAGE);
    else
        unfilter(*row, SHF_FILTER_PAETH);
}

#endif
