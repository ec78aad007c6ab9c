/* Grows working memory. */
#include "util/memory/scratch.h"

#include <stdlib.h>

void *shf_scratch_reserve(shf_scratch *scratch, size_t size) {
    if (size > scratch->size || !scratch->data) {
        free(scratch->data);
        scratch->size = size + size / 8;
        scratch->data = malloc(scratch->size + SHF_SCRATCH_SLACK);
    }
    return scratch->data;
}
