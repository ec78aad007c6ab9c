/* The outside of a saved state: its version, and the options that decided its order. */
#pragma once

#include "core/iter.h"

/* Makes a state of the options and, under "place", of the mark `earlier` or else of the chain's
 * present one. The caller frees `*out` even on failure. */
shf_status shf_state_build(json_t **out, shf_iter *chain, shf_mark *earlier, shf_error *err);
shf_status shf_state_to_text(char **out, const json_t *state, shf_error *err);

/* Parses a state, and names any option that has changed since. With `seed=random`, the state's seed
 * is not compared, but is put in `*seed`. The caller frees `*out` even on failure. */
shf_status shf_state_open(json_t **out, uint64_t *seed, shf_context *context, const char *text,
                          bool planned, shf_error *err);

/* Restores a chain that has yielded nothing. */
shf_status shf_state_apply(shf_iter *chain, const json_t *state, shf_error *err);
