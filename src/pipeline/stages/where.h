/* The option `where`. It may look at fields that `fields` leaves out, so readers keep those too,
 * and this stage then applies `fields`. Both functions do nothing if the option is not set. */
#pragma once

#include "core/iter.h"
#include "tar/select.h"

/* For the selector of the reader that the stage will follow. */
shf_status shf_where_prepare_selector(shf_selector *selector, const shf_config *config,
                                      shf_error *err);

/* On failure `*iter` is as it was. */
shf_status shf_where_stage(shf_iter **iter, shf_error *err);
