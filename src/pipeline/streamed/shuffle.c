/* Shuffles samples in windows.
 *
 * The stream is cut into windows of `bytes`, and each is permuted as a whole. The next window fills
 * with the memory that the present one gives up, so reading never pauses and two windows cost no
 * more than one. No sample waits for longer than two windows, and the position in the output is
 * just a window's start and a count. */
#include "pipeline/streamed/shuffle_state.h"
#include "util/util.h"

#include <shardfeed/stages.h>

#include <stdlib.h>

enum { PREFETCH_DISTANCE = 8 };

typedef struct arrival {
    shf_sample *sample;
    size_t strand;
} arrival;

typedef struct shuffler {
    shf_iter base;
    uint64_t bytes, key;

    shf_shuffle_block *giving;
    shf_sample **order; /* NULL for a hole */
    size_t given, count, order_capacity;
    uint64_t giving_cost;

    shf_shuffle_block *filling; /* NULL until the first sample is asked for */
    arrival *arrivals;
    size_t arrived, arrival_capacity;
    uint64_t filling_cost, pass;
    bool full;
    shf_sample *next_pass; /* its first sample, which ended the filling window */
    shf_mark *anchor;      /* the upstream's, from inside that window */

    shf_mark *restored; /* until the window of a state has been filled again */
    shf_shuffle_block_replay replay;
} shuffler;

static shf_status add(shuffler *self, shf_sample *sample, shf_error *err) {
    shf_shuffle_block *to = self->filling;
    if (SHF_UNLIKELY(!self->arrived)) {
        if (sample->pass + 1 == to->old_pass) {
            shf_sample_free(sample);
            return SHF_OK;
        }
        self->pass = sample->pass;
        shf_mark_replace(&self->anchor, shf_iter_mark(self->base.upstream));
    }
    if (sample->pass != self->pass) {
        self->next_pass = sample;
        self->full = true;
        return SHF_OK;
    }
    size_t strand = shf_shuffle_block_strand_of(to, sample);
    if ((self->arrived == self->arrival_capacity &&
         !shf_array_reserve(&self->arrivals, &self->arrival_capacity, self->arrived + 1,
                            sizeof(arrival))) ||
        !shf_shuffle_block_add(to, strand, 1, sample->check)) {
        shf_sample_abandon(sample);
        return shf_error_nomem(err);
    }
    self->arrivals[self->arrived++] = (arrival){sample, strand};
    self->filling_cost += sample->cost;
    self->full =
        self->filling_cost >= self->bytes || (self->restored && to->count == self->replay.count);
    return SHF_OK;
}

/* Takes samples while there is memory for them. SHF_OK means that one can be given. */
static shf_status fill(shuffler *self, shf_wait wait, shf_error *err) {
    shf_iter *upstream = self->base.upstream;
    shf_status status = SHF_OK;
    while (!status && !self->full &&
           (!self->giving_cost || self->giving_cost + self->filling_cost < self->bytes)) {
        bool holding = self->giving_cost || self->filling_cost;
        void *sample;
        status = shf_iter_pull(upstream, &sample,
                               holding ? (shf_wait)shf_min(wait, SHF_WAIT_FOR_READS) : wait, err);
        if (!status) {
            status = add(self, sample, err);
        } else if (self->restored) {
            self->full = status == SHF_END;
            return self->full ? SHF_OK : status;
        } else if (holding &&
                   (shf_should_flush(status) || (status == SHF_AGAIN && wait != SHF_WAIT_NEVER))) {
            /* The end, an error, or a watched directory that has nothing more for now. */
            self->full = self->arrived && (status != SHF_AGAIN || !self->giving_cost);
            return SHF_OK;
        }
    }
    return status;
}

static void lay_out(shuffler *self, shf_shuffle_block *window) {
    shf_sample **order = self->order;
    uint64_t at = 0;
    for (size_t i = 0; i < window->strand_count; i++) {
        window->strands[i].end = at;
        at += window->strands[i].count;
    }
    if (self->arrived < window->count)
        memset((void *)order, 0, window->count * sizeof(shf_sample *));
    for (size_t i = 0; i < self->arrived; i++)
        order[window->strands[self->arrivals[i].strand].end++] = self->arrivals[i].sample;
    for (size_t i = 1; i < window->count; i++) {
        size_t other = shf_shuffle_block_partner(window, i);
        shf_sample *moved = order[other];
        order[other] = order[i];
        order[i] = moved;
    }
    self->count = window->count;
    self->given = 0;
    self->giving_cost = self->filling_cost;
    self->arrived = self->filling_cost = 0;
}

/* Drops what the caller had before the state was saved. */
static shf_status end_replay(shuffler *self, shf_error *err) {
    if (shf_shuffle_block_matches(self->giving, &self->replay)) {
        for (; self->given < self->replay.given; self->given++) {
            self->giving_cost -= self->order[self->given] ? self->order[self->given]->cost : 0;
            shf_sample_free(self->order[self->given]);
        }
        shf_mark_replace(&self->restored, NULL);
        return SHF_OK;
    }
    shf_error_set(err, SHF_ERR_FORMAT,
                  "the samples in the shuffle buffer are not those of the saved state, so a shard "
                  "or a filter has changed");
    if (self->base.context->config->on_error == SHF_ON_ERROR_FAIL) {
        shf_error_append(err,
                         "; undo that, or set `on-error=warn` to repeat this buffer's samples");
        return SHF_ERR_FORMAT;
    }
    shf_warn(self->base.context, SHF_ERR_FORMAT, "%s; some of them will come a second time",
             err->message);
    shf_mark_replace(&self->restored, NULL);
    return SHF_OK;
}

/* The sample that opens a pass has been pulled already, so its window starts from an earlier mark,
 * and passes over the rest of the old pass. */
static shf_status turn_window(shuffler *self, shf_error *err) {
    shf_shuffle_block *closed = self->filling;
    shf_sample *waiting = self->next_pass;
    shf_mark *now = shf_iter_mark(self->base.upstream);
    const shf_read_mark *reader = shf_read_mark_of(now);
    closed->horizon = reader ? reader->given : 0;
    if (reader && waiting)
        closed->beyond = waiting->shard->sequence;
    if (waiting)
        shf_mark_replace(&now, shf_mark_ref(self->anchor));
    shf_shuffle_block *fresh =
        shf_shuffle_block_new(closed->number + 1, self->key, now, waiting ? self->pass + 1 : 0);
    if (!fresh || !shf_array_reserve(&self->order, &self->order_capacity, closed->count + 1,
                                     sizeof(shf_sample *))) {
        shf_mark_free((shf_mark *)fresh);
        return shf_error_nomem(err);
    }
    lay_out(self, closed);
    shf_mark_free((shf_mark *)self->giving);
    self->giving = closed;
    self->filling = fresh;
    self->full = false;
    self->next_pass = NULL;
    shf_status status = self->restored ? end_replay(self, err) : SHF_OK;
    if (status)
        shf_sample_abandon(waiting);
    return waiting && !status ? add(self, waiting, err) : status;
}

static bool begin(shuffler *self) {
    if (!self->filling)
        self->filling = shf_shuffle_block_new(0, self->key, shf_iter_mark(self->base.upstream), 0);
    return self->filling != NULL;
}

static shf_status shuffler_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    shuffler *self = (shuffler *)base;
    shf_status status = begin(self) ? SHF_OK : shf_error_nomem(err);
    do {
        if (status || (status = fill(self, wait, err)))
            return status;
    } while (!self->giving_cost && ((status = turn_window(self, err)) || !self->giving_cost));
    if (self->given + PREFETCH_DISTANCE < self->count) {
        const char *ahead = (const char *)self->order[self->given + PREFETCH_DISTANCE];
        for (size_t line = 0; ahead && line < 4; line++)
            __builtin_prefetch(ahead + 64 * line - 16);
    }
    while (SHF_UNLIKELY(!self->order[self->given]))
        self->given++;
    shf_sample *sample = self->order[self->given++];
    self->giving_cost -= sample->cost;
    *item = sample;
    return SHF_OK;
}

/* Before the first window has closed, the mark is that of an empty one. */
static shf_mark *shuffler_mark(shf_iter *base) {
    shuffler *self = (shuffler *)base;
    if (self->restored)
        return shf_mark_ref(self->restored);
    if (self->giving)
        return shf_shuffle_block_mark(self->giving, self->given);
    shf_shuffle_block *empty =
        begin(self) ? shf_shuffle_block_new(0, 0, shf_mark_ref(self->filling->base.from), 0) : NULL;
    shf_mark *mark = empty ? shf_shuffle_block_mark(empty, 0) : NULL;
    shf_mark_free((shf_mark *)empty);
    return mark;
}

static shf_status shuffler_restore(shf_iter *base, const json_t *state, shf_error *err) {
    shuffler *self = (shuffler *)base;
    shf_mark_free((shf_mark *)self->filling);
    self->filling = NULL;
    shf_status status = shf_iter_restore_upstream(base, state, "shuffle", err);
    if (!status)
        status = shf_shuffle_block_restore(&self->filling, &self->replay, self->key,
                                           shf_iter_mark(base->upstream), state, err);
    if (status || !self->replay.count)
        return status;
    self->full = self->filling->count == self->replay.count;
    self->restored = shf_mark_from_json(state);
    return self->restored ? SHF_OK : shf_error_nomem(err);
}

static void shuffler_clear(shf_iter *base) {
    shuffler *self = (shuffler *)base;
    for (size_t i = self->given; i < self->count; i++)
        shf_sample_abandon(self->order[i]);
    for (size_t i = 0; i < self->arrived; i++)
        shf_sample_abandon(self->arrivals[i].sample);
    shf_sample_abandon(self->next_pass);
    free((void *)self->order);
    free(self->arrivals);
    shf_mark_free((shf_mark *)self->giving);
    shf_mark_free((shf_mark *)self->filling);
    shf_mark_free(self->anchor);
    shf_mark_free(self->restored);
}

shf_status shf_iter_shuffle(shf_iter **iter, uint64_t bytes, uint64_t epoch, shf_error *err) {
    static const shf_iter_ops ops = {.next = shuffler_next,
                                     .clear = shuffler_clear,
                                     .mark = shuffler_mark,
                                     .restore = shuffler_restore};
    shf_status status = shf_iter_expect(*iter, SHF_KIND_SAMPLES, "shf_iter_shuffle", err);
    if (status)
        return status;
    shuffler *self = shf_iter_wrap(iter, sizeof *self, &ops, NULL);
    if (!self)
        return shf_error_nomem(err);
    self->base.planned = false;
    self->bytes = bytes;
    self->key = shf_reader_random_key(self->base.context, SHF_FOR_SHUFFLE, epoch);
    return SHF_OK;
}
