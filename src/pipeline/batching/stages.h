/* The stages that pack documents into rows, and that sort samples into buckets. */
#pragma once

#include "shards/source.h"

/* By plan. It turns the documents of the planned reader upstream into that plan's rows. Set
 * `decodes` unless a stage before it decodes. */
shf_status shf_planned_packing_stage(shf_iter **iter, const shf_source *source, uint64_t epoch,
                                     bool decodes, shf_error *err);

/* Whether the chain has that stage. */
bool shf_has_planned_packing(const shf_iter *iter);

/* By plan, before decoding. It checks that each sample has the length that the manifest gave it. */
shf_status shf_length_check_stage(shf_iter **iter, shf_source *source, shf_error *err);

/* Streamed. `decodes` is as above, and `share` is its part of `batch-window`. */
shf_status shf_streamed_packing_stage(shf_iter **iter, const shf_source *source, uint64_t epoch,
                                      bool decodes, double share, shf_error *err);

/* Streamed, before decoding. It yields a batch's samples together. They have the batch's number as
 * their `sequence`, and the last has `ends_batch`. */
shf_status shf_streamed_bucket_stage(shf_iter **iter, shf_source *source, shf_error *err);

/* Follows that stage and whatever may leave samples out, and sets `ends_batch` again. */
shf_status shf_batch_end_stage(shf_iter **iter, shf_error *err);
