/* Converts between float and the two 16-bit formats, rounding to the nearest and ties to even. */
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

static inline uint32_t shf_float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float shf_bfloat16_to_float(uint16_t value) {
    uint32_t bits = (uint32_t)value << 16;
    float result;
    memcpy(&result, &bits, sizeof result);
    return result;
}

static inline uint16_t shf_float_to_bfloat16(float value) {
    uint32_t bits = shf_float_bits(value);
    return isnan(value) ? 0x7FC0 : (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

static inline float shf_float16_to_float(uint16_t value) {
    int exponent = value >> 10 & 31, fraction = value & 1023;
    float size =
        exponent ? ldexpf((float)(1024 + fraction), exponent - 25) : ldexpf((float)fraction, -24);
    if (exponent == 31)
        size = fraction ? NAN : INFINITY;
    return value >> 15 ? -size : size;
}

static inline uint16_t shf_float_to_float16(float value) {
    uint32_t sign = shf_float_bits(value) >> 16 & 0x8000;
    float size = fabsf(value);
    if (isnan(value))
        return 0x7E00;
    if (size >= 65520)
        return (uint16_t)(sign | 0x7C00);
    if (size < 0x1p-14F) /* subnormal */
        return (uint16_t)(sign | (uint32_t)lrintf(size * 0x1p24F));
    uint32_t bits = shf_float_bits(size) - ((127U - 15) << 23);
    return (uint16_t)(sign | (bits + 0xFFF + (bits >> 13 & 1)) >> 13);
}
