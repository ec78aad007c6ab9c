/* The option `where`, and that of a spec's datasets. It may look at fields that `fields` leaves
 * out, so readers keep those too, and this stage then applies `fields`. These functions do nothing
 * if there is no `where`. */
#pragma once

#include "core/iter.h"
#include "tar/select.h"

/* For the selector of the reader that the stage will follow. */
shf_status shf_where_prepare_selector(shf_selector *selector, const shf_config *config,
                                      shf_error *err);

/* Reports a mistake in a dataset's `where`. */
shf_status shf_where_check_datasets(const shf_context *context, shf_error *err);

/* On failure `*iter` is as it was. */
shf_status shf_where_stage(shf_iter **iter, shf_error *err);
