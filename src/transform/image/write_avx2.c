/* Writes a row in AVX2. Eight pixels become three runs of eight numbers: their three planes, or
 * thirds of the interleaved pixels. */
#include "transform/image/write.h"

#if defined(__x86_64__)
#include "util/avx2.h"

/* One run of the eight pixels at `pixels`, as 32-bit numbers. */
INLINE __m256i load_run(const uint8_t *pixels, size_t run, bool planar) {
    if (!planar)
        return _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)(pixels + 8 * run)));
    /* An index with its high bit set gives a zero byte. */
    __m128i picks =
        _mm_add_epi32(_mm_setr_epi32(0, 3, 6, 9), _mm_set1_epi32((int)(0x80808000 + run)));
    return _mm256_shuffle_epi8(_mm256_set_m128i(load(pixels + 12), load(pixels)),
                               _mm256_broadcastsi128_si256(picks));
}

INLINE __m256 spread(const float *channels, size_t run, bool planar) {
    float values[8];
    for (size_t i = 0; i < 8; i++)
        values[i] = channels[planar ? run : (8 * run + i) % 3];
    return _mm256_loadu_ps(values);
}

INLINE __m128i narrow(__m256i numbers) {
    return _mm_packus_epi32(_mm256_castsi256_si128(numbers), _mm256_extracti128_si256(numbers, 1));
}

INLINE __m128i to_bfloat16(__m256 values) {
    __m256i bits = _mm256_castps_si256(values);
    __m256i is_odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
    bits = _mm256_add_epi32(bits, _mm256_add_epi32(is_odd, _mm256_set1_epi32(0x7FFF)));
    return narrow(_mm256_srli_epi32(bits, 16));
}

INLINE void store_run(void *data, size_t at, __m256i levels, __m256 scale, __m256 bias,
                      shf_dtype dtype) {
    __m256 values = _mm256_add_ps(_mm256_mul_ps(_mm256_cvtepi32_ps(levels), scale), bias);
    if (dtype == SHF_DTYPE_FLOAT32)
        _mm256_storeu_ps((float *)data + at, values);
    else if (dtype == SHF_DTYPE_FLOAT16)
        _mm_storeu_si128((void *)((uint16_t *)data + at),
                         _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
    else if (dtype == SHF_DTYPE_BFLOAT16)
        _mm_storeu_si128((void *)((uint16_t *)data + at), to_bfloat16(values));
    else
        _mm_storel_epi64((void *)((uint8_t *)data + at),
                         _mm_packus_epi16(narrow(levels), narrow(levels)));
}

INLINE void write_runs(const shf_image_writer *writer, size_t y, const uint8_t *row,
                       shf_dtype dtype, bool planar) {
    const size_t width = writer->width, gap = planar ? width * writer->height : 8;
    void *const data = writer->data;
    for (size_t run = 0; run < (writer->format->is_grey ? 1 : 3); run++) {
        __m256 scale = spread(writer->format->scale, run, planar),
               bias = spread(writer->format->bias, run, planar);
        for (size_t x = 0; x + 8 <= width; x += 8)
            store_run(data, (y * width + x) * (planar ? 1 : 3) + run * gap,
                      load_run(row + 3 * x, run, planar), scale, bias, dtype);
    }
}

INLINE void write_in_layout(const shf_image_writer *writer, size_t y, const uint8_t *row,
                            shf_dtype dtype) {
    if (writer->format->is_planar || writer->format->is_grey)
        write_runs(writer, y, row, dtype, true);
    else
        write_runs(writer, y, row, dtype, false);
}

TARGET size_t shf_write_row_avx2(const shf_image_writer *writer, size_t y, const uint8_t *row) {
    if (writer->format->dtype == SHF_DTYPE_FLOAT32)
        write_in_layout(writer, y, row, SHF_DTYPE_FLOAT32);
    else if (writer->format->dtype == SHF_DTYPE_FLOAT16)
        write_in_layout(writer, y, row, SHF_DTYPE_FLOAT16);
    else if (writer->format->dtype == SHF_DTYPE_BFLOAT16)
        write_in_layout(writer, y, row, SHF_DTYPE_BFLOAT16);
    else
        write_in_layout(writer, y, row, SHF_DTYPE_UINT8);
    return writer->width / 8 * 8;
}

#endif
