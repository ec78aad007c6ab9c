/* Refuses options for packing and buckets that cannot work, on either path. */
#pragma once

#include "core/options/config.h"

shf_status shf_check_batching_options(const shf_config *config, shf_error *err);
