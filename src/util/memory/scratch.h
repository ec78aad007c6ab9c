/* Working memory that only grows, for reuse from one image to the next. */
#pragma once

#include <stddef.h>

/* Zeroed, it is empty and ready. To dispose of it, free() its `data`. */
typedef struct shf_scratch {
    void *data;
    size_t size;
} shf_scratch;

/* Vector loads may read this many bytes past the end. */
enum { SHF_SCRATCH_SLACK = 64 };

/* Discards the contents, and returns memory that is aligned to 64. NULL when out of memory. */
void *shf_scratch_reserve(shf_scratch *scratch, size_t size);
