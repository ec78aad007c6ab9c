/* Iterators: the one interface behind every stage, and how to write a stage of your own. */
#ifndef SHARDFEED_ITER_H
#define SHARDFEED_ITER_H

#include <shardfeed/context.h>
#include <shardfeed/sample.h>

typedef struct shf_iter shf_iter;

typedef enum shf_kind { SHF_KIND_SHARDS, SHF_KIND_SAMPLES, SHF_KIND_BATCHES } shf_kind;

/* Each gives SHF_OK and an item that the caller frees, SHF_END, or an error. After SHF_END or an
 * error, every later call gives the same. Use the one that fits the iterator's kind. */
SHF_API shf_status shf_iter_next_shard(shf_shard **out, shf_iter *iter, shf_error *err);
SHF_API shf_status shf_iter_next_sample(shf_sample **out, shf_iter *iter, shf_error *err);
SHF_API shf_status shf_iter_next_batch(shf_batch **out, shf_iter *iter, shf_error *err);

/* Frees the iterator and all that feeds it, stopping its reads and commands. Samples that stages
 * still hold count as abandoned, whichever way the stages free them. */
SHF_API void shf_iter_free(shf_iter *iter);

/* Where a chain stands after the last item that it gave, as JSON text to pass to free(). It holds
 * no payload, and says nothing of what was only read ahead. It works after an error or a cancel
 * too. */
SHF_API shf_status shf_iter_save(char **out, shf_iter *iter, shf_error *err);

/* Moves a new chain, made in the same way, to that place. After a failure, free the chain. */
SHF_API shf_status shf_iter_restore(shf_iter *iter, const char *text, shf_error *err);

SHF_API shf_kind shf_iter_kind(const shf_iter *iter);

/* Lent. */
SHF_API shf_context *shf_iter_context(const shf_iter *iter);

/* A stage of your own. Its functions run on the thread that asks for an item. */
typedef struct shf_stage {
    size_t size;   /* sizeof(shf_stage), so that the struct can grow */
    shf_kind kind; /* what it yields */

    /* Stores a new item in `*item` and returns SHF_OK, or returns SHF_END or an error. `upstream`
     * is lent, and is NULL in a first stage. `err` is never NULL. An error ends the chain, whatever
     * `on-error` says; for errors that can be skipped, use a map. */
    shf_status (*next)(void **item, shf_iter *upstream, void *user, shf_error *err);

    /* Frees `user` and any items it holds. May be NULL. */
    void (*free)(void *user);

    /* Without these two, a chain with this stage in it cannot be saved.
     *
     * `save` is called often. It lends the stage's own state, as UTF-8 text, until the stage's next
     * call; "" will do for a stage that has none. While the stage holds items that it has yet to
     * give, it returns NULL: it is then restored to the last moment at which it held none, and is
     * run forward from there. */
    const char *(*save)(void *user);
    shf_status (*restore)(const char *state, void *user, shf_error *err);
} shf_stage;

/* Makes a first stage. On failure `user` is still the caller's. */
SHF_API shf_status shf_iter_new(shf_iter **out, shf_context *context, const shf_stage *stage,
                                void *user, shf_error *err);

/* Adds a stage to the end of a chain. This and every other function that takes `shf_iter **iter`
 * replaces `*iter` with the new stage, which owns the old one. On failure `*iter` is unchanged. */
SHF_API shf_status shf_iter_add(shf_iter **iter, const shf_stage *stage, void *user,
                                shf_error *err);

#endif
