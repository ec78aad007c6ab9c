/* Sums header blocks, with AVX2 where available, and parses numbers in all their forms. */
#include "tar/formats/header.h"

uint32_t shf_block_sum_portable(const char *block) {
    /* Four 16-bit sums, of 128 bytes each, cannot overflow. */
    const uint64_t even = 0x00FF00FF00FF00FFU;
    uint64_t sums = 0;
    for (size_t at = 0; at < SHF_BLOCK; at += 8) {
        uint64_t word = shf_load8(block + at);
        sums += (word & even) + (word >> 8 & even);
    }
    return (uint32_t)((sums & 0xFFFF) + (sums >> 16 & 0xFFFF) + (sums >> 32 & 0xFFFF) +
                      (sums >> 48));
}

#if defined(__x86_64__)
#include <immintrin.h>

__attribute__((target("avx2"))) static uint32_t block_sum_avx2(const char *block) {
    const __m256i zero = _mm256_setzero_si256();
    __m256i sums = zero;
#pragma GCC unroll 16
    for (size_t at = 0; at < SHF_BLOCK; at += 32) {
        __m256i bytes = _mm256_loadu_si256((const __m256i *)(const void *)(block + at));
        sums = _mm256_add_epi64(sums, _mm256_sad_epu8(bytes, zero));
    }
    __m128i half = _mm_add_epi64(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1));
    return (uint32_t)_mm_cvtsi128_si32(_mm_add_epi64(half, _mm_srli_si128(half, 8)));
}
#endif

shf_block_sum_fn shf_block_sum_best(void) {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2"))
        return block_sum_avx2;
#endif
    return shf_block_sum_portable;
}

bool shf_tar_number(uint64_t *out, const char *field, size_t width) {
    const uint8_t *at = (const uint8_t *)field, *end = at + width;
    *out = 0;
    if (*at == 0x80) {
        /* A value that does not fit is still a number, and a very large one. */
        const uint64_t largest = (uint64_t)1 << 62;
        while (++at < end)
            *out = *out >= largest >> 8 ? largest : *out << 8 | *at;
        return true;
    }
    while (at < end && *at == ' ')
        at++;
    for (; at < end && *at >= '0' && *at <= '7'; at++)
        *out = *out << 3 | (uint64_t)(*at - '0');
    return at == end || *at == ' ' || *at == '\0';
}

/* Some old writers summed signed bytes. */
bool shf_tar_checksum_any(const shf_tar_header *header, uint32_t sum) {
    uint64_t stored;
    if (!shf_tar_number(&stored, header->checksum, sizeof header->checksum))
        return false;
    for (size_t i = 0; i < sizeof header->checksum; i++)
        sum += ' ' - (uint32_t)(uint8_t)header->checksum[i];
    if (stored == sum)
        return true;
    for (size_t i = 0; i < SHF_BLOCK; i++)
        sum -= ((const uint8_t *)header)[i] >= 0x80 ? 256 : 0;
    return stored == sum;
}
