/* The options `pad-value` and `pad-axis`, in a form that batches can keep after their loader. */
#pragma once

#include "core/options/config.h"

#include <shardfeed/tensor.h>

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

/* Adds settings like those of `pad-value`, from the option `option`, to a struct that has none. */
shf_status shf_padding_add_settings(shf_padding *padding, const shf_strings *settings,
                                    const char *option, shf_error *err);

/* Encodes a value as an element, or as a complex element's real part. Returns false unless the
 * dtype can represent the value exactly. */
bool shf_pad_value_encode(uint64_t *bits, shf_pad_value pad, shf_dtype dtype);

/* Both are safe from any thread. */
shf_padding shf_padding_share(const shf_padding *padding);
void shf_padding_clear(shf_padding *padding);

/* The value that was given for one of the alternatives "a;b" in `names` followed by `path`, which
 * is "" or names a member, as in ".labels". Returns `fallback` if there is none. */
shf_pad_value shf_padding_find(const shf_padding *padding, const char *names, const char *path,
                               shf_pad_value fallback);

/* The first field that was given a value and is none of those in "a;b", or NULL. */
const char *shf_padding_unused_name(const shf_padding *padding, const char *names);
