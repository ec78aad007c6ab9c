/* Restores a streaming loader onto a source that has changed: other weights or datasets, or at an
 * epoch's edge, more shards. */
#pragma once

#include "pipeline/loader/loader.h"

/* Where a streaming loader stands. SKIPPED is the end of an epoch that another source went through,
 * so the stages themselves stand at its start. */
typedef enum shf_edge { SHF_EDGE_NONE, SHF_EDGE_START, SHF_EDGE_END, SHF_EDGE_SKIPPED } shf_edge;

shf_edge shf_loader_edge(const shf_loader *loader);

/* Adds the edge, and a mix's datasets, to a loader's state. */
shf_status shf_stream_change_describe(json_t *state, const shf_loader *loader, shf_edge edge,
                                      shf_error *err);

/* Builds a chain that stands where the state says, and may rewrite the state on the way. The caller
 * frees the chain even on failure. */
shf_status shf_stream_change_restore(shf_chain *out, shf_loader *loader, json_t *state,
                                     uint64_t epoch, uint64_t stream_epoch, shf_error *err);
