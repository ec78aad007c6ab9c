/* Numbers the rows of a packed source, so that they can be planned as samples are. A row never has
 * documents from two datasets of a mix, so weights are shares of rows. */
#pragma once

#include "plan/batching/length_blocks.h"
#include "plan/batching/packing.h"

typedef struct shf_row_plan shf_row_plan;

/* Makes `mix` count rows instead of documents, and borrows all three. It may read every length. */
shf_status shf_row_plan_new(shf_row_plan **out, shf_source *source, const shf_sample_counts *counts,
                            shf_mix_schedule *mix, shf_error *err);
void shf_row_plan_free(shf_row_plan *plan);

/* Lends a row's pieces, of which there is at least one, until the next call. It may read lengths.
 */
shf_status shf_row_plan_pieces(const shf_pieces **out, shf_row_plan *plan, uint64_t row,
                               shf_error *err);

/* A hash of where the rows lie, for saved states. */
uint64_t shf_row_plan_hash(const shf_row_plan *plan);
