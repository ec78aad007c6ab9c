/* The stage that turns shards into samples. */
#ifndef SHF_PIPELINE_READ_H
#define SHF_PIPELINE_READ_H

#include "base/iter.h"

/* shf_iter_read(), with its own share of `prefetch`. */
shf_status shf_read_stage(shf_iter **iter, uint64_t prefetch, shf_error *err);

#endif
