/* The stage behind shf_loader_set_async_map() and shf_loader_set_early_map(). */
#pragma once

#include "core/iter.h"

#include <shardfeed/loader.h>

/* Adds nothing if `map->finish` is NULL. `share` is the part of `map->ahead` that this stage may
 * use, since each dataset of a streamed mix has a stage of its own. */
shf_status shf_async_map_stage(shf_iter **iter, const shf_async_map *map, double share,
                               shf_error *err);
