/* Takes a sample's length with the expression in `length`. */
#pragma once

#include "transform/expression/expression.h"

/* A mistake is SHF_ERR_USAGE. The result is for one thread, as any expression is. */
static inline shf_status shf_length_compile(shf_expression **out, const char *text,
                                            const shf_config *config, shf_error *err) {
    return shf_expression_compile(out, text, "length", config, err);
}

/* Anything but a number from 0 up is an error that is located at the sample, and costs only that.
 * If it failed because the sample lacks what the expression looks at, `*out` is NaN. */
shf_status shf_measure(double *out, shf_expression *expression, const shf_sample *sample,
                       shf_error *err);

/* Compiles and frees the expression, only to report a mistake in it. It accepts "". */
shf_status shf_length_check(const char *text, const shf_config *config, shf_error *err);
