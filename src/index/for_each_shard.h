/* Goes over all of a source's shards, several at a time on the context's threads, and takes the
 * results in order. */
#pragma once

#include "core/task.h"
#include "shards/source.h"

/* One shard's work. The user's struct starts with this, and is zeroed. */
typedef struct shf_shard_task {
    shf_task base;
    const struct shf_shard_loop *loop;
    shf_shard *shard;
    shf_status status;
    shf_error error;
} shf_shard_task;

typedef struct shf_shard_loop {
    shf_source *source;
    void *user;
    size_t task_size;

    /* All but `work` run on the caller's thread. `begin` may be NULL. `finish` finds the outcome of
     * `work` in the task, and `clear` is called for every task, however far it got. */
    shf_status (*begin)(shf_shard_task *task, shf_error *err);
    shf_status (*work)(shf_shard_task *task, shf_io *io, shf_error *err);
    shf_status (*finish)(shf_shard_task *task, shf_error *err);
    void (*clear)(shf_shard_task *task);

    shf_cancel stop;
} shf_shard_loop;

shf_status shf_for_each_shard(shf_shard_loop *loop, shf_error *err);
