/* Shuffles samples in windows.
 *
 * The stream is cut into windows of `bytes`, and each is permuted as a whole. The next window fills
 * with the memory that the present one gives up, so reading never pauses and two windows cost no
 * more than one. No sample waits for longer than two windows, and the position in the output is
 * just a window's start and a count. */
#include "base/util.h"
#include "tar/sample.h"

#include <shardfeed/stages.h>

#include <stdlib.h>

enum { PREFETCH_DISTANCE = 8 };

typedef struct window {
    shf_sample **samples;
    size_t count, capacity;
    uint64_t cost;
} window;

typedef struct shuffler {
    shf_iter base;
    uint64_t bytes, key, windows;
    window giving, filling;
    size_t given;
    shf_sample *next_pass; /* its first sample, which ended the filling window */
    bool full;
} shuffler;

static shf_status add(shuffler *self, shf_sample *sample, shf_error *err) {
    window *to = &self->filling;
    if (to->count && sample->pass != to->samples[to->count - 1]->pass) {
        self->next_pass = sample;
        self->full = true;
        return SHF_OK;
    }
    if (!shf_array_reserve(&to->samples, &to->capacity, to->count + 1, sizeof(shf_sample *))) {
        shf_sample_abandon(sample);
        return shf_error_nomem(err);
    }
    to->samples[to->count++] = sample;
    to->cost += sample->cost;
    self->full = to->cost >= self->bytes;
    return SHF_OK;
}

/* Takes samples while there is memory for them. SHF_OK means that one can be given. */
static shf_status fill(shuffler *self, shf_wait wait, shf_error *err) {
    shf_iter *upstream = self->base.upstream;
    shf_status status = SHF_OK;
    while (!status && !self->full &&
           (!self->giving.cost || self->giving.cost + self->filling.cost < self->bytes)) {
        bool holding = self->giving.cost || self->filling.cost;
        void *sample;
        status = shf_iter_pull(upstream, &sample,
                               holding ? shf_min(wait, SHF_WAIT_FOR_READS) : wait, err);
        if (!status) {
            status = add(self, sample, err);
        } else if (holding &&
                   (shf_should_flush(status) || (status == SHF_AGAIN && wait != SHF_WAIT_NEVER))) {
            /* The end, an error, or a watched directory that has nothing more for now. */
            self->full = self->filling.count && (status != SHF_AGAIN || !self->giving.cost);
            return SHF_OK;
        }
    }
    return status;
}

static shf_status turn_window(shuffler *self, shf_error *err) {
    window spent = self->giving;
    self->giving = self->filling;
    self->filling = (window){spent.samples, 0, spent.capacity, 0};
    self->given = 0;
    self->full = false;

    shf_sample **samples = self->giving.samples;
    uint64_t key = shf_draw(self->key, self->windows++);
    for (size_t i = 1; i < self->giving.count; i++) {
        size_t other = shf_draw_below(key, i, i + 1);
        shf_sample *moved = samples[other];
        samples[other] = samples[i];
        samples[i] = moved;
    }
    shf_sample *waiting = self->next_pass;
    self->next_pass = NULL;
    return waiting ? add(self, waiting, err) : SHF_OK;
}

static shf_status shuffler_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    shuffler *self = (shuffler *)base;
    window *from = &self->giving;
    shf_status status = fill(self, wait, err);
    if (!status && !from->cost)
        status = turn_window(self, err);
    if (status)
        return status;
    if (self->given + PREFETCH_DISTANCE < from->count) {
        const char *ahead = (const char *)from->samples[self->given + PREFETCH_DISTANCE];
        for (size_t line = 0; line < 4; line++)
            __builtin_prefetch(ahead + 64 * line - 16);
    }
    shf_sample *sample = from->samples[self->given++];
    from->cost -= sample->cost;
    *item = sample;
    return SHF_OK;
}

static void shuffler_clear(shf_iter *base) {
    shuffler *self = (shuffler *)base;
    for (size_t i = self->given; i < self->giving.count; i++)
        shf_sample_abandon(self->giving.samples[i]);
    for (size_t i = 0; i < self->filling.count; i++)
        shf_sample_abandon(self->filling.samples[i]);
    shf_sample_abandon(self->next_pass);
    free(self->giving.samples);
    free(self->filling.samples);
}

shf_status shf_iter_shuffle(shf_iter **iter, uint64_t bytes, uint64_t epoch, shf_error *err) {
    static const shf_iter_ops ops = {shuffler_next, shuffler_clear, NULL};
    shf_status status = shf_iter_expect(*iter, SHF_SAMPLES, "shf_iter_shuffle", err);
    if (status)
        return status;
    shuffler *self = shf_iter_wrap(iter, sizeof *self, &ops, NULL);
    if (!self)
        return shf_error_nomem(err);
    self->base.context->scatters = true;
    self->bytes = bytes;
    self->key = shf_reader_key(self->base.context, SHF_FOR_SHUFFLE, epoch);
    return SHF_OK;
}
