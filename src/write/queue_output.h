/* What a writer does in a directory that consumers watch: waits for them, and retires shards. The
 * pattern must be local. */
#pragma once

#include "io/stream.h"
#include "write/output_pattern.h"

#include <shardfeed/queue.h>

/* A pattern as paths. Zeroed, the struct is ready. */
typedef struct shf_local_pattern {
    shf_buf folder;        /* ends with a slash */
    shf_buf before, after; /* a file's name, on each side of its number */
} shf_local_pattern;

shf_status shf_local_pattern_of(shf_local_pattern *out, const shf_output_pattern *pattern,
                                shf_error *err);
void shf_local_pattern_free(shf_local_pattern *pattern);

typedef struct shf_own_shard {
    uint64_t number;
    shf_queue_state state;
    const char *path;
} shf_own_shard;

/* The files that a numbered pattern has made, in any state, by rising number. Zeroed, the struct is
 * ready. */
typedef struct shf_own_shards {
    shf_own_shard *items;
    size_t count, capacity;
    shf_strings paths;
} shf_own_shards;

shf_status shf_own_shards_list(shf_own_shards *out, const shf_output_pattern *pattern,
                               shf_error *err);
void shf_own_shards_free(shf_own_shards *shards);

/* Waits until fewer than `max-waiting` shards are unclaimed. Warns after `*warn_after` nanoseconds,
 * and then raises that. */
shf_status shf_wait_for_consumers(const shf_io *io, const char *url, uint64_t *warn_after,
                                  shf_error *err);

/* Deletes all but the newest `retain` of the pattern's shards. Those set aside as bad stay. */
shf_status shf_retire_shards(const shf_output_pattern *pattern, uint64_t retain, shf_error *err);
