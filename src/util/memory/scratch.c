/* Grows working memory. */
#include "util/memory/scratch.h"

#include "util/util.h"

#include <stdlib.h>

void *shf_scratch_reserve(shf_scratch *scratch, size_t size) {
    if (size > scratch->size || !scratch->data) {
        free(scratch->data);
        scratch->size = size + size / 8;
        scratch->data = aligned_alloc(64, shf_round_up(scratch->size + SHF_SCRATCH_SLACK, 64));
    }
    return scratch->data;
}
