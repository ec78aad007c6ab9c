/* Works out this reader's rank and worker. */
#pragma once

#include "core/options/config.h"

#include <shardfeed/context.h>

/* Explicit options win; the rest comes from the first launcher that has set both its variables. */
shf_status shf_topology_detect(shf_topology *out, const shf_config *config, shf_error *err);

/* Whether WORLD_SIZE says that there are several ranks, though this process found no rank. */
bool shf_topology_is_suspect(shf_topology topology, const shf_config *config);

/* How many ranks the launcher has started on this node; 1 if it does not say. */
uint64_t shf_local_ranks(const shf_config *config);

/* Ranks stride over a list, and workers over their rank's share. So each reader takes every
 * shf_reader_count()th item, starting at shf_reader_index(). */
static inline uint64_t shf_reader_index(shf_topology topology) {
    return topology.rank + (uint64_t)topology.world_size * topology.worker;
}

static inline uint64_t shf_reader_count(shf_topology topology) {
    return (uint64_t)topology.world_size * topology.workers;
}
