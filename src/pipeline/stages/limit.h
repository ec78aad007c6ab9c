/* The stage that ends a stream after a number of items. */
#pragma once

#include "core/iter.h"

/* Makes a stage from shf_iter_limit() end after `count` more items. */
void shf_limit_renew(shf_iter *stage, uint64_t count);
