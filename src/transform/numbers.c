/* Converts numbers between dtypes, and never lets one wrap round or lose its fraction. */
#include "transform/numbers.h"

#include "util/floats.h"
#include "util/util.h"

#include <errno.h>
#include <stdlib.h>

bool shf_dtype_is_real(shf_dtype dtype) {
    return dtype <= SHF_DTYPE_BFLOAT16;
}

bool shf_dtype_is_float(shf_dtype dtype) {
    return dtype >= SHF_DTYPE_FLOAT16;
}

#define STORE(type, value) memcpy(out, &(type){(type)(value)}, sizeof(type))
#define LOAD(type) (*(type *)memcpy(&(type){0}, at, sizeof(type)))

/* Returns false if a finite number has become infinite. */
static bool store_float(void *out, shf_dtype dtype, double number) {
    if (dtype == SHF_DTYPE_FLOAT64)
        STORE(double, number);
    else if (dtype == SHF_DTYPE_FLOAT32)
        STORE(float, number);
    else if (dtype == SHF_DTYPE_FLOAT16)
        STORE(uint16_t, shf_float_to_float16((float)number));
    else
        STORE(uint16_t, shf_float_to_bfloat16((float)number));
    enum { LARGEST_FLOAT16 = 65504 };
    return fabs(number) <= LARGEST_FLOAT16 || !isfinite(number) ||
           isfinite(shf_load_real(out, dtype));
}

static SHF_ALWAYS_INLINE bool store_integer(void *out, shf_dtype dtype, int64_t number) {
    switch (dtype) {
    case SHF_DTYPE_BOOL:
    case SHF_DTYPE_UINT8:
        STORE(uint8_t, number);
        return number >= 0 && number <= (dtype == SHF_DTYPE_BOOL ? 1 : UINT8_MAX);
    case SHF_DTYPE_INT8:
        STORE(int8_t, number);
        return number >= INT8_MIN && number <= INT8_MAX;
    case SHF_DTYPE_UINT16:
        STORE(uint16_t, number);
        return number >= 0 && number <= UINT16_MAX;
    case SHF_DTYPE_INT16:
        STORE(int16_t, number);
        return number >= INT16_MIN && number <= INT16_MAX;
    case SHF_DTYPE_UINT32:
        STORE(uint32_t, number);
        return number >= 0 && number <= UINT32_MAX;
    case SHF_DTYPE_INT32:
        STORE(int32_t, number);
        return number >= INT32_MIN && number <= INT32_MAX;
    case SHF_DTYPE_UINT64:
    case SHF_DTYPE_INT64:
        STORE(int64_t, number);
        return number >= 0 || dtype == SHF_DTYPE_INT64;
    default:
        return shf_dtype_is_real(dtype) && store_float(out, dtype, (double)number);
    }
}

bool shf_store_integer(void *out, shf_dtype dtype, int64_t number) {
    return store_integer(out, dtype, number);
}

bool shf_store_json_number(void *out, shf_dtype dtype, const shf_value *number) {
    if (number->kind != SHF_VALUE_REAL)
        return store_integer(out, dtype, number->integer);
    if (dtype != SHF_DTYPE_UINT64 || !number->data || number->real < 0)
        return shf_store_real(out, dtype, number->real);
    errno = 0;
    STORE(uint64_t, strtoull(number->data, NULL, 10));
    return !errno;
}

bool shf_store_real(void *out, shf_dtype dtype, double number) {
    if (shf_dtype_is_float(dtype))
        return store_float(out, dtype, number);
    return number == floor(number) && number >= -0x1p63 && number < 0x1p63 &&
           store_integer(out, dtype, (int64_t)number);
}

/* A uint64 from 2^63 up comes out negative. */
static SHF_ALWAYS_INLINE int64_t load_integer(const void *at, shf_dtype dtype) {
    switch (dtype) {
    case SHF_DTYPE_BOOL:
    case SHF_DTYPE_UINT8:
        return LOAD(uint8_t);
    case SHF_DTYPE_INT8:
        return LOAD(int8_t);
    case SHF_DTYPE_UINT16:
        return LOAD(uint16_t);
    case SHF_DTYPE_INT16:
        return LOAD(int16_t);
    case SHF_DTYPE_UINT32:
        return LOAD(uint32_t);
    case SHF_DTYPE_INT32:
        return LOAD(int32_t);
    default:
        return LOAD(int64_t);
    }
}

double shf_load_real(const void *at, shf_dtype dtype) {
    switch (dtype) {
    case SHF_DTYPE_UINT64:
        return (double)LOAD(uint64_t);
    case SHF_DTYPE_FLOAT16:
        return shf_float16_to_float(LOAD(uint16_t));
    case SHF_DTYPE_BFLOAT16:
        return shf_bfloat16_to_float(LOAD(uint16_t));
    case SHF_DTYPE_FLOAT32:
        return LOAD(float);
    case SHF_DTYPE_FLOAT64:
        return LOAD(double);
    default:
        return (double)load_integer(at, dtype);
    }
}

/* With constant dtypes, this compiles to a plain loop. */
static SHF_ALWAYS_INLINE size_t convert_integers(char *out, shf_dtype to, size_t to_size,
                                                 const char *numbers, shf_dtype from,
                                                 size_t from_size, size_t count) {
    for (size_t i = 0; i < count; i++) {
        int64_t number = load_integer(numbers + i * from_size, from);
        bool fits = store_integer(out + i * to_size, to, number);
        if (from == SHF_DTYPE_UINT64 && number < 0)
            fits = to == SHF_DTYPE_UINT64;
        if (!fits)
            return i;
    }
    return count;
}

size_t shf_convert_numbers(void *out, shf_dtype to, const void *numbers, shf_dtype from,
                           size_t count) {
    size_t to_size = shf_dtype_size(to), from_size = shf_dtype_size(from);
    /* Labels and tokens, for torch. */
    if (to == SHF_DTYPE_INT64 && from == SHF_DTYPE_UINT8)
        return convert_integers(out, SHF_DTYPE_INT64, 8, numbers, SHF_DTYPE_UINT8, 1, count);
    if (to == SHF_DTYPE_INT64 && from == SHF_DTYPE_UINT16)
        return convert_integers(out, SHF_DTYPE_INT64, 8, numbers, SHF_DTYPE_UINT16, 2, count);
    if (to == SHF_DTYPE_INT32 && from == SHF_DTYPE_INT64)
        return convert_integers(out, SHF_DTYPE_INT32, 4, numbers, SHF_DTYPE_INT64, 8, count);
    if (!shf_dtype_is_float(from) && !shf_dtype_is_float(to))
        return convert_integers(out, to, to_size, numbers, from, from_size, count);
    size_t done = 0;
    while (done < count &&
           shf_store_real((char *)out + done * to_size, to,
                          shf_load_real((const char *)numbers + done * from_size, from)))
        done++;
    return done;
}
