/* The mixer, with a rule for each input. */
#pragma once

#include "core/iter.h"

#include <shardfeed/stages.h>

typedef struct shf_mix_rule {
    shf_exhausted exhausted;
    bool skips_when_dry; /* a watched directory loses its turns while it has no shard */
} shf_mix_rule;

/* Gives an input of a new shf_iter_mix() its own rule. At least one input must not skip. */
void shf_mix_set_rule(shf_iter *mix, size_t input_index, shf_mix_rule rule);

/* Moves the watched directories that are being read, with the samples that they hold, from a mix
 * that is about to be freed into a new one of the same datasets. They stay connected as they were.
 */
void shf_mix_take_watched_inputs(shf_iter *mix, shf_iter *old_mix);
