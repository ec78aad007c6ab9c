/* The stage that makes batches. */
#ifndef SHF_PIPELINE_STAGES_BATCHER_H
#define SHF_PIPELINE_STAGES_BATCHER_H

#include "core/iter.h"

/* shf_iter_batch(). If `planned`, a batch also ends where the plan says. */
shf_status shf_batch_stage(shf_iter **iter, size_t size, bool drop_last, bool planned,
                           shf_error *err);

#endif
