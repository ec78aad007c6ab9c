/* The stage behind the `sort` option. */
#ifndef SHF_PIPELINE_STREAMED_SORT_H
#define SHF_PIPELINE_STREAMED_SORT_H

#include "core/iter.h"

/* Follows a read stage, which then takes one shard at a time and leaves `fields` to this stage. */
shf_status shf_sort_stage(shf_iter **iter, shf_error *err);

#endif
