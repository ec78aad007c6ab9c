/* Shuffles a stream of samples in blocks.
 *
 * The stream is cut into shuffle blocks of `bytes`, and each is permuted as a whole. The next block
 * fills with the memory that the draining one gives up, so reading never pauses and two blocks cost
 * no more than one. No sample waits for longer than two blocks, and the position in the output is
 * just a block's start and a count. shuffle_state.h explains how that is restored. */
#include "pipeline/streamed/shuffle_state.h"
#include "util/util.h"

#include <shardfeed/stages.h>

#include <stdlib.h>

enum { PREFETCH_DISTANCE = 8 };

typedef struct arrival {
    shf_sample *sample;
    size_t run;
} arrival;

typedef struct shuffler {
    shf_iter base;
    uint64_t bytes, key;

    shf_shuffle_block *draining; /* NULL until the first block has closed */
    shf_sample **order;          /* its permuted samples, with NULL for a hole */
    size_t position, count, order_capacity;
    uint64_t draining_cost; /* of the samples from `position` on; 0 when there are none */

    shf_shuffle_block *filling; /* NULL until the first sample or mark is asked for */
    arrival *arrivals;          /* its samples, in the upstream's order */
    size_t arrived, arrival_capacity;
    uint64_t filling_cost, pass;
    bool full;
    shf_sample *next_pass_sample; /* the first of the next pass, if that closed the block */
    shf_mark *after_first;        /* the upstream's, from after the block's first sample */

    shf_mark *restored;                /* set from a restore until the saved block is full again */
    uint64_t saved[SHF_BLOCK_COLUMNS]; /* the state's description of that block */
} shuffler;

/* Takes over `sample`. A block never mixes passes. */
static shf_status add_sample(shuffler *self, shf_sample *sample, shf_error *err) {
    shf_shuffle_block *block = self->filling;
    if (SHF_UNLIKELY(!self->arrived)) {
        if (sample->pass == block->skipped_pass) {
            shf_sample_free(sample);
            return SHF_OK;
        }
        self->pass = sample->pass;
        shf_mark_replace(&self->after_first, shf_iter_mark(self->base.upstream));
    }
    if (sample->pass != self->pass) {
        self->next_pass_sample = sample;
        self->full = true;
        return SHF_OK;
    }
    size_t run = shf_shuffle_block_run_of(block, sample);
    bool fits = self->arrived < self->arrival_capacity ||
                shf_array_reserve(&self->arrivals, &self->arrival_capacity, self->arrived + 1,
                                  sizeof(arrival));
    if (!fits || !shf_shuffle_block_add(block, run, 1, sample->check)) {
        shf_sample_abandon(sample);
        return shf_error_nomem(err);
    }
    self->arrivals[self->arrived++] = (arrival){sample, run};
    self->filling_cost += sample->cost;
    self->full = self->filling_cost >= self->bytes ||
                 (self->restored && block->count == self->saved[SHF_BLOCK_COUNT]);
    return SHF_OK;
}

/* Pulls samples while there is memory for them. After SHF_OK, either the draining block has a
 * sample left, or the filling block is ready to close. */
static shf_status fill_block(shuffler *self, shf_wait wait, shf_error *err) {
    shf_status status = SHF_OK;
    while (!status && !self->full &&
           (!self->draining_cost || self->draining_cost + self->filling_cost < self->bytes)) {
        bool has_samples = self->draining_cost || self->filling_cost;
        shf_wait pull_wait = has_samples && wait == SHF_WAIT_ALWAYS ? SHF_WAIT_FOR_READS : wait;
        void *sample;
        status = shf_iter_pull(self->base.upstream, &sample, pull_wait, err);
        bool no_shard_yet = status == SHF_AGAIN && wait >= SHF_WAIT_FOR_READS; /* when watching */
        if (!status) {
            status = add_sample(self, sample, err);
        } else if (self->restored) {
            /* An error must not close the saved block early, or the position would be lost. */
            self->full = status == SHF_END;
            return self->full ? SHF_OK : status;
        } else if (has_samples && (shf_should_flush(status) || no_shard_yet)) {
            /* Yield what is here first. More shards may arrive while the other block drains. */
            self->full = self->arrived && !(no_shard_yet && self->draining_cost);
            return SHF_OK;
        }
    }
    return status;
}

/* Writes the block's samples into `order` run by run, and permutes them. */
static void permute_block(shuffler *self, shf_shuffle_block *block) {
    shf_sample **order = self->order;
    for (size_t i = 0, slot = 0; i < block->run_count; i++) {
        block->runs[i].next_slot = slot;
        slot += block->runs[i].count;
    }
    if (self->arrived < block->count) /* there are holes */
        memset((void *)order, 0, block->count * sizeof(shf_sample *));
    for (size_t i = 0; i < self->arrived; i++)
        order[block->runs[self->arrivals[i].run].next_slot++] = self->arrivals[i].sample;
    for (size_t i = 1; i < block->count; i++) {
        size_t other = shf_shuffle_block_partner(block, i);
        shf_sample *moved = order[other];
        order[other] = order[i];
        order[i] = moved;
    }
}

/* Checks the refilled block against the state, and drops what the caller had before the save. */
static shf_status finish_restore(shuffler *self, shf_error *err) {
    if (self->count == self->saved[SHF_BLOCK_COUNT] &&
        shf_shuffle_block_check(self->draining) == self->saved[SHF_BLOCK_CHECK]) {
        while (self->position < self->saved[SHF_BLOCK_POSITION]) {
            shf_sample *sample = self->order[self->position++];
            self->draining_cost -= sample ? sample->cost : 0;
            shf_sample_free(sample);
        }
    } else {
        shf_error_set(err, SHF_ERR_FORMAT,
                      "the samples in the shuffle buffer are not those of the saved state, so a "
                      "shard or a filter has changed");
        if (self->base.context->config->on_error == SHF_ON_ERROR_FAIL) {
            shf_error_append(err,
                             "; undo that, or set `on-error=warn` to repeat this buffer's samples");
            return SHF_ERR_FORMAT;
        }
        shf_warn(self->base.context, SHF_ERR_FORMAT, "%s; some of them will come a second time",
                 err->message);
    }
    shf_mark_replace(&self->restored, NULL);
    return SHF_OK;
}

/* Makes the filling block the draining one, and starts the next. */
static shf_status close_block(shuffler *self, shf_error *err) {
    shf_shuffle_block *closed = self->filling;
    shf_sample *carried = self->next_pass_sample;
    shf_mark *start = shf_iter_mark(self->base.upstream);
    closed->samples_read_at_close = shf_mark_read_position(start).samples_read;
    if (carried) {
        /* The next block's first sample has been pulled already, and there is no mark from just
         * before it. So that block starts at an earlier mark, and skips the rest of this pass. */
        shf_mark_replace(&start, shf_mark_ref(self->after_first));
        if (closed->read.has_history)
            closed->next_pass_first_shard = carried->shard->sequence;
    }
    shf_shuffle_block *next = shf_shuffle_block_new(closed->number + 1, self->key, start,
                                                    carried ? self->pass : SHF_NO_PASS);
    if (!next || !shf_array_reserve(&self->order, &self->order_capacity, closed->count + 1,
                                    sizeof(shf_sample *))) {
        shf_shuffle_block_free(next);
        return shf_error_nomem(err);
    }
    permute_block(self, closed);
    shf_shuffle_block_free(self->draining);
    self->draining = closed;
    self->count = closed->count;
    self->draining_cost = self->filling_cost;
    self->filling = next;
    self->position = self->arrived = self->filling_cost = 0;
    self->full = false;
    self->next_pass_sample = NULL;
    shf_status status = self->restored ? finish_restore(self, err) : SHF_OK;
    if (status)
        shf_sample_abandon(carried);
    else if (carried)
        status = add_sample(self, carried, err);
    return status;
}

static shf_shuffle_block *first_block(const shuffler *self, shf_mark *start) {
    return shf_shuffle_block_new(0, self->key, start, SHF_NO_PASS);
}

/* Returns false when out of memory. */
static bool start_filling(shuffler *self) {
    if (!self->filling)
        self->filling = first_block(self, shf_iter_mark(self->base.upstream));
    return self->filling != NULL;
}

static shf_status shuffler_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    shuffler *self = (shuffler *)base;
    if (!start_filling(self))
        return shf_error_nomem(err);
    do {
        SHF_TRY(fill_block(self, wait, err));
        if (!self->draining_cost)
            SHF_TRY(close_block(self, err));
    } while (!self->draining_cost); /* a restored block may have had no sample left */
    if (self->position + PREFETCH_DISTANCE < self->count) {
        const char *ahead = (const char *)self->order[self->position + PREFETCH_DISTANCE];
        for (size_t line = 0; ahead && line < 4; line++)
            __builtin_prefetch(ahead + 64 * line - 16); /* from the allocator's header on */
    }
    while (SHF_UNLIKELY(!self->order[self->position]))
        self->position++;
    shf_sample *sample = self->order[self->position++];
    self->draining_cost -= sample->cost;
    *item = sample;
    return SHF_OK;
}

static shf_mark *shuffler_mark(shf_iter *base) {
    shuffler *self = (shuffler *)base;
    if (self->restored)
        return shf_mark_ref(self->restored);
    if (self->draining)
        return shf_shuffle_block_mark(self->draining, self->position);
    /* The filling block will still change, so describe an empty block with the same start. */
    shf_shuffle_block *empty =
        start_filling(self) ? first_block(self, shf_mark_ref(self->filling->start)) : NULL;
    shf_mark *mark = empty ? shf_shuffle_block_mark(empty, 0) : NULL;
    shf_shuffle_block_free(empty);
    return mark;
}

/* This reads nothing. The next call for a sample refills the block, and calls finish_restore(). */
static shf_status shuffler_restore(shf_iter *base, const json_t *state, shf_error *err) {
    shuffler *self = (shuffler *)base;
    uint64_t *saved = self->saved;
    SHF_TRY(shf_iter_restore_upstream(base, state, "shuffle", err));
    if (shf_state_row(saved, SHF_BLOCK_COLUMNS, state, "window", err) ||
        saved[SHF_BLOCK_POSITION] > saved[SHF_BLOCK_COUNT] || saved[SHF_BLOCK_COUNT] > UINT32_MAX)
        return shf_state_damaged("window", err);
    shf_shuffle_block_free(self->filling);
    self->filling =
        shf_shuffle_block_new(saved[SHF_BLOCK_NUMBER], self->key, shf_iter_mark(base->upstream),
                              saved[SHF_BLOCK_SKIPPED_PASS] - 1);
    if (!self->filling)
        return shf_error_nomem(err);
    SHF_TRY(shf_shuffle_block_restore_holes(self->filling, base->upstream,
                                            json_object_get(state, "ended"),
                                            saved[SHF_BLOCK_POSITION], err));
    if (!saved[SHF_BLOCK_COUNT])
        return SHF_OK;
    self->full = self->filling->count == saved[SHF_BLOCK_COUNT];
    self->restored = shf_mark_from_json(state);
    return self->restored ? SHF_OK : shf_error_nomem(err);
}

static void shuffler_clear(shf_iter *base) {
    shuffler *self = (shuffler *)base;
    for (size_t i = self->position; i < self->count; i++)
        shf_sample_abandon(self->order[i]);
    for (size_t i = 0; i < self->arrived; i++)
        shf_sample_abandon(self->arrivals[i].sample);
    shf_sample_abandon(self->next_pass_sample);
    free((void *)self->order);
    free(self->arrivals);
    shf_shuffle_block_free(self->draining);
    shf_shuffle_block_free(self->filling);
    shf_mark_free(self->after_first);
    shf_mark_free(self->restored);
}

shf_status shf_iter_shuffle(shf_iter **iter, uint64_t bytes, uint64_t epoch, shf_error *err) {
    static const shf_iter_ops ops = {.next = shuffler_next,
                                     .clear = shuffler_clear,
                                     .mark = shuffler_mark,
                                     .restore = shuffler_restore,
                                     .stateless_if_watched = true};
    SHF_TRY(shf_iter_expect(*iter, SHF_KIND_SAMPLES, "shf_iter_shuffle", err));
    shuffler *self = shf_iter_wrap(iter, sizeof *self, &ops, NULL);
    if (!self)
        return shf_error_nomem(err);
    self->base.planned = false;
    self->bytes = bytes;
    self->key = shf_reader_random_key(self->base.context, SHF_FOR_SHUFFLE, epoch);
    return SHF_OK;
}
