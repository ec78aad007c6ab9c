/* Encodes the values from shf_sample_set_value() as bytes that decode to the same values. */
#pragma once

#include "data/sample.h"

/* Makes a sample with the same fields, all as bytes; or sets `*out` to NULL if the sample's own
 * bytes are up to date. Returns SHF_ERR_USAGE for a value that has no encoding. */
shf_status shf_encode_sample(shf_sample **out, const shf_sample *sample, const shf_config *config,
                             shf_error *err);
