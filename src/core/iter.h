/* The inside of an iterator. Each of the library's stages is a struct that starts with one. */
#pragma once

#include "core/context.h"
#include "core/mark.h"

#include <shardfeed/iter.h>

/* How long a stage may take over an item. Rather than wait longer, it returns SHF_AGAIN and keeps
 * its state. That lets a stage look ahead without sitting on results. */
typedef enum shf_wait {
    SHF_WAIT_NEVER,
    SHF_WAIT_FOR_STORAGE, /* for files and servers, but not for pipes */
    SHF_WAIT_FOR_READS,   /* but not for shards to arrive in a watched directory */
    SHF_WAIT_ALWAYS
} shf_wait;

/* What the stages after an iterator will do with its samples. Each stage passes this upstream,
 * changed as it sees fit, before the first item. It only saves memory and copies, and never changes
 * a result. Zeroed, it promises nothing. */
typedef struct shf_consumer {
    /* Samples are freed at about the same time as their neighbours, so they may share memory. */
    bool frees_in_order;

    /* If not 0, samples go into batches of this size in the order in which they come, so a decoder
     * can write straight into their rows. */
    size_t batch_size;

    /* The `sequence` of the first sample of the batch that is being filled. It is NULL by plan,
     * where a sample that is left out leaves its row empty and so moves no other. */
    const uint32_t *batch_start;

    /* If not 0, a mix follows, and this is the part of its samples that come from here. The mix
     * then says how far to look ahead. */
    double share;
} shf_consumer;

/* Asks a stage to start on the samples that it will yield next. That never changes a result. */
typedef struct shf_ahead {
    uint64_t samples;
    shf_wait wait;  /* for the upstream's samples; never for the results */
    bool holds_map; /* their epoch has not begun, so decode them, but call no map callback yet */
    uint64_t left;  /* with SHF_END: how many samples the stage has yet to yield */
} shf_ahead;

/* How many samples are decoded ahead of the caller, however large: two batches of at least 2. */
static inline uint64_t shf_samples_ahead(uint64_t batch_size) {
    return batch_size > 2 ? 2 * batch_size : 4;
}

typedef struct shf_iter_ops {
    /* `err` is never NULL. */
    shf_status (*next)(shf_iter *self, void **item, shf_wait wait, shf_error *err);

    /* Frees what the stage holds, but not the stage or its upstream. May be NULL. */
    void (*clear)(shf_iter *self);

    /* Learns about the stages that follow. With NULL, nothing is passed upstream. */
    void (*connect)(shf_iter *self, shf_consumer consumer);

    /* Returns SHF_AGAIN if a later call could start more; SHF_END if the upstream has ended; or
     * an error, which `next` will return in its turn. NULL leaves it all to the upstream. */
    shf_status (*look_ahead)(shf_iter *self, shf_ahead *ahead);

    /* For the stages that measure out an epoch: start counting again. May be NULL. */
    void (*reset_epoch)(shf_iter *self);

    /* The position after the last item yielded. NULL in a stage that neither buffers items nor
     * counts them, and so has its upstream's position. */
    shf_mark *(*mark)(shf_iter *self);

    /* Moves a stage that has yielded nothing, and its upstream, to a saved position. It reads no
     * shard. NULL leaves it all to the upstream. */
    shf_status (*restore)(shf_iter *self, const json_t *state, shf_error *err);

    /* In a restored read stage that has yielded nothing: makes the shards in a state's "ended" rows
     * end as those rows say. See streamed/interleave.h. NULL in every other stage. */
    shf_status (*end_shards)(shf_iter *self, const json_t *rows, shf_error *err);

    /* Finds out what makes its marks cheaper to restore, and may wait to do so. May be NULL. */
    void (*before_save)(shf_iter *self);

    /* It only changes samples or leaves them out, so it can come between a planned reader and the
     * filling of batches. */
    bool per_sample;

    /* Its state only says how to get back the samples that it holds. A watched directory delivers
     * those again by itself, so over one, the stage has its upstream's position. */
    bool stateless_if_watched;
} shf_iter_ops;

/* What an iterator yields, and how to dispose of and count one. */
typedef struct shf_item_type {
    shf_kind kind;
    void (*free)(void *item);
    void (*count)(shf_context *context, const void *item); /* may be NULL */
} shf_item_type;

struct shf_iter {
    const shf_iter_ops *ops;
    const shf_item_type *type;
    shf_context *context;
    shf_iter *upstream;    /* owned; may be NULL */
    void *held;            /* pulled already, for the next public call */
    bool from_watched_dir; /* a watched directory feeds it */
    bool only_watched;     /* and no mix comes in between */
    bool planned;          /* it yields what a planned reader feeds it, in that order */
    bool decodes_ahead;    /* it is, or follows, a stage that decodes or maps on threads */
    bool searches;  /* it only looks for a sample to pad with, so it skips errors in silence */
    bool started;   /* the caller has asked it for an item, or restored it */
    bool connected; /* shf_iter_connect() has reached it */
    shf_status final_status; /* SHF_OK, or the end or error that every later call repeats */
    shf_error failure;
};

/* Allocates a zeroed first stage of `size` bytes. NULL when out of memory. */
void *shf_iter_create(size_t size, const shf_iter_ops *ops, const shf_item_type *type,
                      shf_context *context);

/* The same for a stage that takes over and replaces `*iter`. A NULL `type` keeps its type. */
void *shf_iter_wrap(shf_iter **iter, size_t size, const shf_iter_ops *ops,
                    const shf_item_type *type);

/* Tells `iter`, which may be NULL, about the stages that follow it. */
void shf_iter_connect(shf_iter *iter, shf_consumer consumer);

/* The `connect` of a stage that passes every item straight on, and of one that leaves some out. */
void shf_connect_unchanged(shf_iter *self, shf_consumer consumer);
void shf_connect_filtering(shf_iter *self, shf_consumer consumer);

/* A usage error unless `iter` yields `kind`. */
shf_status shf_iter_expect(const shf_iter *iter, shf_kind kind, const char *user, shf_error *err);

/* Records an end or an error as final. If an error is final already, copies that into `err`. */
void shf_iter_set_final_status(shf_iter *iter, shf_status status, shf_error *err);

/* How a stage asks its upstream for an item. */
static inline shf_status shf_iter_pull(shf_iter *iter, void **item, shf_wait wait, shf_error *err) {
    shf_status status =
        iter->final_status ? iter->final_status : iter->ops->next(iter, item, wait, err);
    if (status != SHF_OK && status != SHF_AGAIN)
        shf_iter_set_final_status(iter, status, err);
    return status;
}

/* For a stage that runs out of memory while it holds items. The error is filed with its upstream,
 * and so comes again once those items have been given. */
static inline shf_status shf_iter_nomem_upstream(shf_iter *iter, shf_error *err) {
    shf_iter_set_final_status(iter->upstream, shf_error_nomem(err), err);
    return SHF_ERR_NOMEM;
}

/* Whether a stage should hand over what it holds before it passes on this status. */
static inline bool shf_should_flush(shf_status status) {
    return status != SHF_AGAIN && status != SHF_ERR_CANCELLED && status != SHF_ERR_NOMEM;
}

shf_status shf_iter_look_ahead(shf_iter *iter, shf_ahead *ahead);

/* Lets the stages at the end of a chain begin another epoch of the stream below them. */
void shf_iter_reset_epoch(shf_iter *iter);

shf_mark *shf_iter_mark(shf_iter *iter);
shf_status shf_iter_restore_state(shf_iter *iter, const json_t *state, shf_error *err);
void shf_iter_before_save(shf_iter *iter);

/* Calls `end_shards` on the read stage whose marks `iter` passes on. There must be one. */
shf_status shf_iter_end_shards(shf_iter *iter, const json_t *rows, shf_error *err);

/* Checks that `state` is that of `stage`, and moves the upstream to its "from". */
shf_status shf_iter_restore_upstream(shf_iter *iter, const json_t *state, const char *stage,
                                     shf_error *err);

/* The same, and the other half of shf_mark_count(). */
shf_status shf_iter_restore_count(uint64_t *count, uint64_t most, shf_iter *iter,
                                  const json_t *state, const char *stage, shf_error *err);

/* The `restore` of a stage whose marks come from shf_mark_unsupported(). */
shf_status shf_iter_cannot_restore(shf_iter *iter, const json_t *state, shf_error *err);

/* True while this thread is inside shf_iter_free(). */
bool shf_iter_tearing_down(void);
