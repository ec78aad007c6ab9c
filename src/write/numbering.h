/* Finds the next free number for `first-shard=auto`.
 *
 * A consumed shard leaves no trace, so the next number is also kept in a hidden file beside the
 * shards. Writers take numbers from it under a lock, so several can share one pattern. */
#pragma once

#include "core/context.h"
#include "write/output_pattern.h"

/* The number after the highest that a shard has, in any state, or that a writer has taken. */
shf_status shf_numbering_find_next(uint64_t *out, shf_context *context,
                                   const shf_output_pattern *pattern, shf_error *err);

/* Takes `*number`, or raises it to the next that no writer has taken. Does nothing unless the
 * pattern is local. */
shf_status shf_numbering_take(uint64_t *number, const shf_output_pattern *pattern, shf_error *err);
