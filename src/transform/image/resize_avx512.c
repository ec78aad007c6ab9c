/* The two steps of the resize in AVX-512.
 *
 * The filter makes 16 levels at a time, a *group*. For each pair of taps, one permutation picks
 * their 32 numbers out of 32 or 64 neighbouring ones of the blended row. */
#include "transform/image/resize.h"

#if defined(__x86_64__)
#include "util/avx512.h"

#include "transform/image/blend_vectors.h"

enum { LEVELS = 16, NUMBERS = 32, GROUPS_AT_ONCE = 4 };

static size_t group_count(const shf_taps *across) {
    return shf_round_up((size_t)3 * across->size, (size_t)GROUPS_AT_ONCE * LEVELS) / LEVELS;
}

INLINE vector load_halves(const void *low, const void *high) {
    return _mm512_inserti64x4(_mm512_castsi256_si512(_mm256_loadu_si256(low)),
                              _mm256_loadu_si256(high), 1);
}

/* A group is a vector of indexes, counted from `*start`, and a vector of weights for each pair of
 * taps. Its first level is `channel` of `pixel`. Returns the highest index. */
INLINE int32_t fill_group(vector *group, uint32_t *start, const shf_taps *across, size_t pixel,
                          int channel) {
    const vector counted =
        _mm512_add_epi32(_mm512_set1_epi32(channel),
                         _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
    vector pixels = _mm512_mulhi_epu16(counted, _mm512_set1_epi32(65536 / 3 + 1));
    vector channels = _mm512_sub_epi32(counted, _mm512_mullo_epi16(pixels, _mm512_set1_epi32(3)));
    pixels = _mm512_min_epu32(_mm512_add_epi32(pixels, _mm512_set1_epi32((int)pixel)),
                              _mm512_set1_epi32((int)across->size - 1));
    /* The taps are stored for 8 pixels at a time, and a group's pixels lie in two such sets. */
    size_t set = shf_min(pixel, across->size - 1) / 8 * 8;
    size_t next_set = set + 8 < across->size ? set + 8 : set;
    pixels = _mm512_sub_epi32(pixels, _mm512_set1_epi32((int)set));
    vector starts = _mm512_permutexvar_epi32(
        pixels, load_halves(across->starts + set, across->starts + next_set));
    vector firsts = _mm512_add_epi32(_mm512_mullo_epi32(starts, _mm512_set1_epi32(3)), channels);
    *start = _mm512_reduce_min_epu32(firsts);
    firsts = _mm512_sub_epi32(firsts, _mm512_set1_epi32((int)*start));
    vector seconds = _mm512_add_epi32(firsts, _mm512_set1_epi32(3));
    group[0] = firsts | _mm512_slli_epi32(seconds, 16);
    for (size_t tap = 0; tap < across->width; tap += 2)
        group[1 + tap / 2] = _mm512_permutexvar_epi32(
            pixels, load_halves(across->weights + shf_weight_at(across, set, tap),
                                across->weights + shf_weight_at(across, next_set, tap)));
    return _mm512_reduce_max_epi32(seconds);
}

TARGET bool shf_wide_filter_make(shf_wide_filter *filter, const shf_taps *across) {
    size_t groups = group_count(across), vectors = 1 + across->width / 2;
    vector *aligned = shf_scratch_reserve(&filter->memory,
                                          groups * (vectors * sizeof(vector) + sizeof(uint32_t)));
    if (!aligned)
        return false;
    filter->groups = aligned;
    filter->starts = (uint32_t *)(aligned + groups * vectors);
    int32_t highest = 0;
    for (size_t i = 0; i < groups; i++) {
        int32_t own = fill_group(aligned + i * vectors, filter->starts + i, across, i * LEVELS / 3,
                                 (int)(i * LEVELS % 3));
        highest = own > highest ? own : highest;
    }
    filter->is_narrow = highest < NUMBERS;
    return highest < 2 * NUMBERS;
}

INLINE vector filter_group(const int16_t *row, const vector *group, size_t pairs, bool is_narrow) {
    vector sums = _mm512_set1_epi32(1 << (SHF_RESULT_SHIFT - 1));
    UNROLLED (size_t pair = 0; pair < pairs; pair++, row += 6) {
        vector numbers = is_narrow ? _mm512_permutexvar_epi16(group[0], load_vector(row))
                                   : _mm512_permutex2var_epi16(load_vector(row), group[0],
                                                               load_vector(row + NUMBERS));
        sums = multiply_add(sums, numbers, group[1 + pair]);
    }
    return _mm512_srai_epi32(sums, SHF_RESULT_SHIFT);
}

INLINE void filter_groups(uint8_t *out, const int16_t *row, shf_wide_filter filter, size_t count,
                          size_t pairs, bool is_narrow) {
    const vector in_order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    const vector *groups = filter.groups;
    for (size_t i = 0; i < count; i += GROUPS_AT_ONCE) {
        vector sums[GROUPS_AT_ONCE];
        UNROLLED (size_t k = 0; k < GROUPS_AT_ONCE; k++)
            sums[k] = filter_group(row + filter.starts[i + k], groups + (i + k) * (1 + pairs),
                                   pairs, is_narrow);
        vector levels = _mm512_packus_epi16(_mm512_packs_epi32(sums[0], sums[1]),
                                            _mm512_packs_epi32(sums[2], sums[3]));
        store_vector(out + i * LEVELS, _mm512_permutexvar_epi32(in_order, levels));
    }
}

/* The usual numbers of taps get loops of their own. */
INLINE void filter_row(uint8_t *out, const int16_t *row, const shf_wide_filter *filter,
                       const shf_taps *across, bool is_narrow) {
    size_t count = group_count(across);
    if (across->width == 2)
        filter_groups(out, row, *filter, count, 1, is_narrow);
    else if (across->width == 4)
        filter_groups(out, row, *filter, count, 2, is_narrow);
    else if (across->width == 6)
        filter_groups(out, row, *filter, count, 3, is_narrow);
    else
        filter_groups(out, row, *filter, count, across->width / 2, is_narrow);
}

TARGET void shf_filter_row_avx512(uint8_t *out, const int16_t *row, const shf_wide_filter *filter,
                                  const shf_taps *across) {
    if (filter->is_narrow)
        filter_row(out, row, filter, across, true);
    else
        filter_row(out, row, filter, across, false);
}

#endif
