/* The `transform` and `masks` of one dataset of a spec, as text. Each of the dataset's shards has a
 * reference, so that any decoder can find them from a sample. */
#pragma once

#include "util/buf.h"

#include <stdatomic.h>

typedef struct shf_dataset_transforms {
    atomic_size_t refcount;
    shf_strings chains;
    char *masks; /* or NULL */

    /* Where they are in the spec, for messages. */
    char *url;
    struct shf_text_position {
        size_t line, column;
    } * positions; /* one for each chain */
} shf_dataset_transforms;

/* Has room for `count` positions. NULL when out of memory. */
shf_dataset_transforms *shf_dataset_transforms_new(const char *url, size_t count);

/* Both accept NULL. */
shf_dataset_transforms *shf_dataset_transforms_ref(shf_dataset_transforms *self);
void shf_dataset_transforms_free(shf_dataset_transforms *self);
