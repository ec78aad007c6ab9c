/* The outside of a saved state: its version, and the options that decided its order. */
#pragma once

#include "core/iter.h"

/* Starts a state with the options and, under "place", the chain's mark: `earlier`, or if that is
 * NULL its present one. */
shf_status shf_state_begin(json_t **out, shf_iter *chain, shf_mark *earlier, shf_error *err);

/* Turns a state whose making gave `status` into text, and frees it. */
shf_status shf_state_finish(char **out, json_t *state, shf_status status, shf_error *err);

/* Parses a state, and names any option that has changed since. With `seed=random`, the state's seed
 * is not compared, but is put in `*seed`. The caller frees `*out` even on failure. */
shf_status shf_state_open(json_t **out, uint64_t *seed, shf_context *context, const char *text,
                          bool planned, shf_error *err);

/* Restores a chain that has yielded nothing. */
shf_status shf_state_apply(shf_iter *chain, const json_t *state, shf_error *err);
