/* The stages that split any iterator among readers, or check for a lone or an empty reader. */
#include "shards/assign.h"

typedef struct splitter {
    shf_iter base;
    uint64_t index, count, seen; /* it keeps the items whose number % count is index */
} splitter;

static shf_status split_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    splitter *self = (splitter *)base;
    for (;;) {
        SHF_TRY(shf_iter_pull(base->upstream, item, wait, err));
        if (self->seen++ % self->count == self->index)
            return SHF_OK;
        base->type->free(*item);
    }
}

static shf_mark *split_mark(shf_iter *base) {
    return shf_mark_count("split", ((splitter *)base)->seen, shf_iter_mark(base->upstream));
}

static shf_status split_restore(shf_iter *base, const json_t *state, shf_error *err) {
    return shf_iter_restore_count(&((splitter *)base)->seen, UINT64_MAX, base, state, "split", err);
}

static shf_status split(shf_iter **iter, uint64_t index, uint64_t count, shf_error *err) {
    static const shf_iter_ops ops = {
        .next = split_next, .mark = split_mark, .restore = split_restore};
    splitter *self = shf_iter_wrap(iter, sizeof *self, &ops, NULL);
    if (!self)
        return shf_error_nomem(err);
    self->base.planned = false;
    self->index = index;
    self->count = count;
    return SHF_OK;
}

shf_status shf_iter_split_by_rank(shf_iter **iter, shf_error *err) {
    shf_topology topology = (*iter)->context->topology;
    return split(iter, topology.rank, topology.world_size, err);
}

shf_status shf_iter_split_by_worker(shf_iter **iter, shf_error *err) {
    shf_topology topology = (*iter)->context->topology;
    return split(iter, topology.worker, topology.workers, err);
}

shf_status shf_iter_single_node_only(shf_iter **iter, shf_error *err) {
    return shf_check_single_node((*iter)->context, err);
}

typedef struct guard {
    shf_iter base;
    uint64_t has_yielded;
} guard;

static shf_status guard_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    guard *self = (guard *)base;
    shf_status status = shf_iter_pull(base->upstream, item, wait, err);
    self->has_yielded |= status == SHF_OK;
    if (status == SHF_END && !self->has_yielded)
        return shf_fail(err, SHF_ERR_EMPTY,
                        "this reader was left with nothing; use more shards, or fewer ranks and "
                        "workers");
    return status;
}

static shf_mark *guard_mark(shf_iter *base) {
    return shf_mark_count("non-empty", ((guard *)base)->has_yielded, shf_iter_mark(base->upstream));
}

static shf_status guard_restore(shf_iter *base, const json_t *state, shf_error *err) {
    return shf_iter_restore_count(&((guard *)base)->has_yielded, 1, base, state, "non-empty", err);
}

shf_status shf_iter_non_empty(shf_iter **iter, shf_error *err) {
    static const shf_iter_ops ops = {
        .next = guard_next, .mark = guard_mark, .restore = guard_restore};
    return shf_iter_wrap(iter, sizeof(guard), &ops, NULL) ? SHF_OK : shf_error_nomem(err);
}
