/* The inside of a batch. */
#ifndef SHF_PIPELINE_BATCH_H
#define SHF_PIPELINE_BATCH_H

#include "tar/sample.h"

struct shf_batch {
    shf_sample **samples;
    size_t count, capacity;
};

extern const shf_item_type shf_batch_type;

/* Takes over `sample`, even on failure. */
shf_status shf_batch_of_one(shf_batch **out, shf_sample *sample, shf_error *err);

#endif
