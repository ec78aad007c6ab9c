/* The stage behind the `epoch-size` option, when streaming. */
#pragma once

#include "core/iter.h"

/* Adds the stage that ends an endless stream of samples at this reader's share of the epoch. */
shf_status shf_epoch_size_stage(shf_iter **iter, shf_error *err);
