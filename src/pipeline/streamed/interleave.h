/* The stage that turns shards into samples. */
#ifndef SHF_PIPELINE_STREAMED_INTERLEAVE_H
#define SHF_PIPELINE_STREAMED_INTERLEAVE_H

#include "core/iter.h"

static inline uint64_t shf_interleave_of(const shf_config *config) {
    return config->interleave != SHF_UNSET       ? config->interleave
           : config->shuffle == SHF_SHUFFLE_NONE ? 1
                                                 : 8;
}

/* shf_iter_read(), with its own share of `prefetch`. */
shf_status shf_interleave_stage(shf_iter **iter, uint64_t prefetch, shf_error *err);

#endif
