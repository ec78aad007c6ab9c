/* Widens or narrows tokens, and numbers them, in loops that the compiler vectorises. */
#include "util/vectorize.h"

#include "pipeline/batching/row_loops.h"

/* `*changed` gets a bit if the conversion changes some number, or its sign. */
#define CONVERT(From, To)                                                                          \
    do {                                                                                           \
        const char *restrict source = from;                                                        \
        To *restrict target = out; /* NOLINT(bugprone-macro-parentheses) */                        \
        int any = 0;                                                                               \
        for (size_t i = 0; i < count; i++) {                                                       \
            From stored;                                                                           \
            memcpy(&stored, source + i * sizeof stored, sizeof stored);                            \
            To item = (To)stored;                                                                  \
            target[i] = item;                                                                      \
            any |= ((From)item != stored) | ((item > 0) != (stored > 0));                          \
        }                                                                                          \
        *changed |= any;                                                                           \
    } while (0)

#define CASE(dtype, From)                                                                          \
    case dtype:                                                                                    \
        if (is_wide)                                                                               \
            CONVERT(From, int64_t);                                                                \
        else                                                                                       \
            CONVERT(From, int32_t);                                                                \
        break

SHF_VECTORIZED(convert,
               (void *out, bool is_wide, const void *from, shf_dtype dtype, size_t count,
                int *changed),
               (out, is_wide, from, dtype, count, changed)) {
    switch (dtype) {
        CASE(SHF_DTYPE_UINT8, uint8_t);
        CASE(SHF_DTYPE_UINT16, uint16_t);
        CASE(SHF_DTYPE_UINT32, uint32_t);
        CASE(SHF_DTYPE_UINT64, uint64_t);
        CASE(SHF_DTYPE_INT8, int8_t); /* NOLINT(bugprone-signed-char-misuse,cert-str34-c) */
        CASE(SHF_DTYPE_INT16, int16_t);
        CASE(SHF_DTYPE_INT32, int32_t);
        CASE(SHF_DTYPE_INT64, int64_t);
    default:
        break;
    }
}

bool shf_copy_items(void *out, shf_dtype dtype, const shf_array *vector, uint64_t start,
                    uint64_t count) {
    size_t size = shf_dtype_size(vector->dtype), stride = vector->stride;
    uint64_t run = stride == size ? count : 1; /* so many items are adjacent */
    int changed = 0;
    for (uint64_t done = 0; done < count; done += run) {
        const char *from = vector->data + (start + done) * stride;
        char *to = (char *)out + done * shf_dtype_size(dtype);
        if (dtype == vector->dtype)
            memcpy(to, from, run * size);
        else
            convert(to, dtype == SHF_DTYPE_INT64, from, vector->dtype, run, &changed);
    }
    return !changed;
}

SHF_VECTORIZED(number_segment,
               (int32_t *restrict segments, int32_t *restrict positions, int32_t number,
                int32_t count),
               (segments, positions, number, count)) {
    for (int32_t i = 0; i < count; i++) {
        segments[i] = number;
        positions[i] = i;
    }
}

void shf_number_segment(int32_t *segments, int32_t *positions, int32_t number, int32_t count) {
    number_segment(segments, positions, number, count);
}
