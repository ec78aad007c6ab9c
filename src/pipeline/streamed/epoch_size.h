/* The stage behind the `epoch-size` option, when streaming. */
#ifndef SHF_PIPELINE_STREAMED_EPOCH_SIZE_H
#define SHF_PIPELINE_STREAMED_EPOCH_SIZE_H

#include "core/iter.h"

/* Adds the stage that ends an endless stream of samples at this reader's share of the epoch. */
shf_status shf_epoch_size_stage(shf_iter **iter, shf_error *err);

#endif
