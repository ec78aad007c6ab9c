/* All that the options, and perhaps one dataset of a spec, ask to be done to a sample. */
#pragma once

#include "data/dataset_transforms.h"
#include "transform/transform.h"

enum { SHF_MAX_TRANSFORMS = 64 };

typedef struct shf_transform_set {
    shf_dataset_transforms *dataset; /* a reference; NULL for the options alone */
    shf_transform *transforms[SHF_MAX_TRANSFORMS];
    size_t count;
    shf_transform *preset; /* for the images that no transform replaces; may be NULL */
    shf_strings masks;     /* with all their alternatives */
    int64_t mask_fill;
    bool looks_for_masks;
    struct shf_transform_set *next; /* in a decoder's list */
} shf_transform_set;

/* A dataset's transform replaces the options' one of the same name, and its masks replace theirs.
 */
shf_status shf_transform_set_new(shf_transform_set **out, const shf_config *config,
                                 shf_dataset_transforms *dataset, shf_error *err);

/* Frees the sets that follow it too. */
void shf_transform_set_free(shf_transform_set *set);
