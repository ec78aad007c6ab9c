/* The loops over a row's tokens. */
#pragma once

#include "pipeline/batching/document.h"

/* Copies `count` items of a vector, from `start` on, to `out` as `dtype`. That is the vector's own;
 * or, for integers, int32 or int64. Returns false if some item does not fit. */
bool shf_copy_items(void *out, shf_dtype dtype, const shf_array *vector, uint64_t start,
                    uint64_t count);

/* Sets `count` segments to `number`, and their positions to 0, 1 and so on. */
void shf_number_segment(int32_t *segments, int32_t *positions, int32_t number, int32_t count);
