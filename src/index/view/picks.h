/* A view's picks of one shard: a side file with a row for each picked entry, in the shard's order.
 * A row has the entry's number, and a hash of its key, by which a changed shard is noticed. */
#pragma once

#include "data/sample.h"
#include "index/view/side_file.h"

enum { SHF_PICK_ENTRY, SHF_PICK_CHECK, SHF_PICK_COLUMNS };

/* The caller frees `out` even on failure. */
shf_status shf_picks_load(shf_side_file *out, const shf_shard_view *view, shf_io *io,
                          shf_error *err);

static inline uint32_t shf_pick_entry(const shf_side_file *picks, uint64_t index) {
    return picks->values[index * SHF_PICK_COLUMNS + SHF_PICK_ENTRY];
}

static inline uint32_t shf_pick_check(const shf_side_file *picks, uint64_t index) {
    return picks->values[index * SHF_PICK_COLUMNS + SHF_PICK_CHECK];
}

/* The error for a sample that stands where the view picked one with another key. */
shf_status shf_error_not_picked(shf_error *err, const shf_sample *sample);

#define SHF_VIEW_IS_STALE                                                                          \
    "; the shard has changed since the view was made: index it again, and run `shardfeed select` " \
    "again"
