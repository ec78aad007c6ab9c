/* The side-cars that `join` names: for each of its values, one file for each shard. */
#pragma once

#include "shards/patterns/urls.h"

typedef struct shf_join {
    char *name; /* or "" */
    shf_urls urls;
} shf_join;

/* Zeroed, it is empty and ready. */
typedef struct shf_joins {
    shf_join *items;
    size_t count, capacity;
} shf_joins;

/* Adds a join with no URL yet, and moves `*text` past its "NAME=", if it has one. */
shf_status shf_joins_add(shf_join **out, shf_joins *joins, const char **text, shf_error *err);

/* An error unless the join has a file for each of so many shards. */
shf_status shf_join_check_count(const shf_join *join, uint64_t shards, shf_error *err);

/* Adds the joins of the option. `shards` is counted before `max-urls`. */
shf_status shf_joins_add_option(shf_joins *joins, shf_context *context, uint64_t shards,
                                shf_error *err);

/* Gives a shard's view file number `index` of each join. */
shf_status shf_joins_attach(shf_shard_view **view, const shf_joins *joins, uint64_t index,
                            const shf_config *config, shf_error *err);

void shf_joins_free(shf_joins *joins);
