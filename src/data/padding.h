/* The options `pad-value` and `pad-axis`, in a form that batches can keep after their loader. */
#pragma once

#include "core/options/config.h"

/* A sign and a magnitude cover both int64 and uint64. */
typedef struct shf_pad_value {
    uint64_t magnitude;
    bool negative;
} shf_pad_value;

typedef struct shf_padding {
    uint64_t axis;                       /* or SHF_UNSET */
    shf_pad_value value;                 /* for the fields that have none of their own */
    struct shf_named_pad_values *fields; /* a reference; may be NULL */
} shf_padding;

/* On failure nothing is left to clear. */
shf_status shf_padding_parse(shf_padding *out, const shf_config *config, shf_error *err);

/* Both are safe from any thread. */
shf_padding shf_padding_share(const shf_padding *padding);
void shf_padding_clear(shf_padding *padding);

/* The value that was given for one of the alternatives "a;b" in `names` followed by `path`, which
 * is "" or names a member, as in ".labels". Returns `fallback` if there is none. */
shf_pad_value shf_padding_find(const shf_padding *padding, const char *names, const char *path,
                               shf_pad_value fallback);
