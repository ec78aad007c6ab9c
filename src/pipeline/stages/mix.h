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
