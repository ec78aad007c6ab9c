/* The resize's first step in vector code. Include this after util/avx2.h or util/avx512.h. */
#pragma once

/* (byte << 7) × weight, rounded and shifted by 15, is the portable code's product. */
INLINE vector weighted(const uint8_t *bytes, vector weight) {
    return V(mulhrs_epi16)(V(slli_epi16)(load_widened(bytes), 7), weight);
}

enum { ROWS_AT_ONCE = 4 };

INLINE void blend(int16_t *row, size_t count, const uint8_t *source, size_t stride,
                  const shf_taps *down, size_t y, size_t first, size_t rows) {
    vector weights[ROWS_AT_ONCE];
    UNROLLED (size_t k = 0; k < rows; k++)
        weights[k] = V(set1_epi16)(down->weights[shf_weight_at(down, y, first + k)]);
    source += first * stride;
    for (size_t i = 0; i < count; i += sizeof(vector) / sizeof *row) {
        vector sum = weighted(source + i, weights[0]);
        UNROLLED (size_t k = 1; k < rows; k++)
            sum = V(add_epi16)(sum, weighted(source + k * stride + i, weights[k]));
        store_vector(row + i, first ? V(add_epi16)(sum, load_vector(row + i)) : sum);
    }
}

TARGET void FORM(shf_blend_rows)(int16_t *row, size_t count, const uint8_t *source, size_t stride,
                                 const shf_taps *down, size_t y) {
    for (size_t first = 0, rows = down->counts[y]; first < rows; first += ROWS_AT_ONCE) {
        if (rows - first == 1)
            blend(row, count, source, stride, down, y, first, 1);
        else if (rows - first == 2)
            blend(row, count, source, stride, down, y, first, 2);
        else if (rows - first == 3)
            blend(row, count, source, stride, down, y, first, 3);
        else
            blend(row, count, source, stride, down, y, first, ROWS_AT_ONCE);
    }
}
