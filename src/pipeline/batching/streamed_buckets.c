/* Sorts a stream into batches, a *window* of `batch-window` bytes at a time.
 *
 * Each sample joins its bucket's open batch, and batches go out in the order in which they fill.
 * An open batch is *carried* into the next window, but only once; after that it goes out short. So
 * two windows decide all: a restore reads the earlier one again to find the carried samples, which
 * are the last few of each bucket, and then the later one. */
#include "pipeline/batching/sample_lengths.h"
#include "pipeline/batching/stages.h"
#include "pipeline/stages/empty_guard.h"
#include "util/util.h"

#include <stdlib.h>

enum { BUCKETS = SHF_MAX_BUCKETS + 1 };

typedef struct entry {
    shf_sample *sample;
    size_t next; /* the index of the next sample of its batch */
} entry;

typedef struct entries {
    entry *items;
    size_t count, capacity;
} entries;

/* What a restore needs in order to make a window again. Its `from` is the upstream's mark from
 * before the earlier window; or, if nothing was carried, from before this one. */
typedef struct window_mark {
    shf_mark base;
    size_t count; /* 0 if nothing was carried */
    uint64_t carried[];
} window_mark;

typedef struct bucketer {
    shf_iter base;
    shf_sample_lengths lengths;
    double budget; /* this rank's */
    shf_filtered_streak left_out;

    entries window;       /* that is being filled; its carried samples come first */
    size_t carried_count; /* of those */
    uint64_t bytes;       /* of the others */
    shf_mark *start;      /* the upstream's, from before the others */
    shf_mark *next_mark;  /* the window's mark, if it has carried samples */
    bool is_filling;

    entries ready;  /* the last window's batches */
    size_t taken;   /* of `ready` */
    shf_mark *mark; /* the last window's */
    uint64_t to_skip;
    uint32_t next_batch;
    bool has_marks, has_ended;

    uint64_t to_carry[BUCKETS]; /* after a restore, of the window that is read first */
    bool replays;
} bucketer;

static shf_status add_entry(entries *list, shf_sample *sample, shf_error *err) {
    if (!shf_array_reserve(&list->items, &list->capacity, list->count + 1, sizeof(entry)))
        return shf_error_nomem(err);
    list->items[list->count++] = (entry){sample, 0};
    return SHF_OK;
}

static shf_status describe_window(shf_mark *base, json_t *state, shf_error *err) {
    const window_mark *mark = (window_mark *)base;
    return shf_state_put(state, "carried", shf_json_numbers(mark->carried, mark->count), err);
}

/* Takes over `from`. */
static shf_mark *new_window_mark(shf_mark *from, const uint64_t *carried, size_t count) {
    static const shf_mark_kind kind = {"bucket-window", describe_window, NULL};
    window_mark *mark = shf_mark_after(sizeof *mark + count * sizeof *carried, &kind, from);
    if (mark)
        mark->count = count;
    if (mark && count)
        memcpy(mark->carried, carried, count * sizeof *carried);
    return (shf_mark *)mark;
}

static shf_status measure(bucketer *self, shf_sample *sample, shf_error *err) {
    SHF_TRY(shf_sample_lengths_measure(&sample->length, &self->lengths, sample, err));
    if (!shf_buckets_exceed_budget(&self->lengths.buckets, sample->length))
        return SHF_OK;
    shf_error_set(err, SHF_ERR_LIMIT,
                  "it has the length %g, which is above `batch-budget`; raise that, or leave such "
                  "samples out with `where` or `on-error`",
                  sample->length);
    shf_error_locate_sample(err, sample);
    return SHF_ERR_LIMIT;
}

/* Takes over `sample`. */
static shf_status add_sample(bucketer *self, shf_sample *sample, shf_error *err) {
    shf_status status = measure(self, sample, err);
    if (status && !(status = shf_apply_error_policy(self->base.context, SHF_LOSS_SAMPLE, err))) {
        shf_sample_add_event(sample, SHF_SHARD_LOSSY);
        return shf_filtered_streak_drop(&self->left_out, sample, err);
    }
    if (!status)
        status = add_entry(&self->window, sample, err);
    if (status) {
        shf_sample_abandon(sample);
        return status;
    }
    shf_filtered_streak_keep(&self->left_out, sample);
    self->bytes += sample->cost;
    return SHF_OK;
}

/* Returns SHF_END if the upstream ends first. */
static shf_status fill_window(bucketer *self, shf_wait wait, shf_error *err) {
    if (!self->is_filling)
        shf_mark_replace(&self->start, shf_iter_mark(self->base.upstream));
    self->is_filling = true;
    while (self->bytes < self->base.context->config->batch_window) {
        void *sample;
        SHF_TRY(shf_iter_pull(self->base.upstream, &sample, wait, err));
        SHF_TRY(add_sample(self, sample, err));
    }
    return SHF_OK;
}

/* The carried samples have no say, since a restore does not know those of the earlier window. */
static shf_status choose_boundaries(bucketer *self, shf_error *err) {
    if (self->lengths.buckets.kind != SHF_BUCKETS_CHOSEN ||
        self->window.count == self->carried_count)
        return SHF_OK;
    shf_length_histogram *histogram = calloc(1, sizeof *histogram);
    if (!histogram)
        return shf_error_nomem(err);
    for (size_t i = self->carried_count; i < self->window.count; i++)
        shf_length_histogram_add(histogram, self->window.items[i].sample->length);
    shf_status status = shf_buckets_choose(&self->lengths.buckets, histogram, err);
    free(histogram);
    return status;
}

typedef struct open_batch {
    size_t first, last, count; /* the first two are indexes in the window */
    double padded;
} open_batch;

/* Moves the batch's samples from the window to `ready`, which has room for them. */
static void close_batch(bucketer *self, open_batch *batch) {
    for (size_t at = batch->first; batch->count; batch->count--) {
        entry *moved = &self->window.items[at];
        shf_sample_lengths_set_shape(&self->lengths, moved->sample);
        moved->sample->sequence = self->next_batch;
        moved->sample->ends_batch = batch->count == 1;
        self->ready.items[self->ready.count++] = *moved;
        moved->sample = NULL;
        at = moved->next;
    }
    self->next_batch++;
}

static void deal_sample(bucketer *self, open_batch *batches, size_t index) {
    const shf_buckets *buckets = &self->lengths.buckets;
    uint64_t most = self->base.context->config->batch_size;
    double length = self->window.items[index].sample->length;
    size_t bucket = shf_buckets_find(buckets, length);
    open_batch *batch = &batches[bucket];
    double padded = buckets->items[bucket].padded;
    if (buckets->kind != SHF_BUCKETS_SHAPES && length > padded)
        padded = length; /* in the last bucket */
    if (batch->count && batch->count >= shf_bucket_batch_size(self->budget, padded, most))
        close_batch(self, batch);
    if (batch->count)
        self->window.items[batch->last].next = index;
    else
        *batch = (open_batch){.first = index};
    batch->last = index;
    batch->padded = padded > batch->padded ? padded : batch->padded;
    if (++batch->count >= shf_bucket_batch_size(self->budget, batch->padded, most))
        close_batch(self, batch);
}

/* Begins the next window with the samples that are left in this one. `carried` counts those. */
static void carry_over(bucketer *self, const uint64_t *carried) {
    size_t kept = 0;
    for (size_t i = 0; i < self->window.count; i++)
        if (self->window.items[i].sample)
            self->window.items[kept++] = self->window.items[i];
    self->window.count = self->carried_count = kept;
    self->bytes = 0;
    self->is_filling = false;
    shf_mark_replace(&self->next_mark, kept ? new_window_mark(shf_mark_ref(self->start), carried,
                                                              self->lengths.buckets.count)
                                            : NULL);
}

static void keep_only_carried(bucketer *self) {
    uint64_t carried[BUCKETS] = {0};
    for (size_t i = self->window.count; i--;) {
        entry *each = &self->window.items[i];
        size_t bucket = shf_buckets_find(&self->lengths.buckets, each->sample->length);
        if (carried[bucket] < self->to_carry[bucket]) {
            carried[bucket]++;
        } else {
            shf_sample_free(each->sample);
            each->sample = NULL;
        }
    }
    carry_over(self, carried);
    self->replays = false;
}

static void drop_the_rest(bucketer *self) {
    for (size_t i = 0; i < self->window.count; i++) {
        shf_count(self->base.context, SHF_COUNT_DROPPED, self->window.items[i].sample != NULL);
        shf_sample_abandon(self->window.items[i].sample);
    }
    self->window.count = 0;
}

static shf_status cut_window(bucketer *self, bool is_last, shf_error *err) {
    open_batch batches[BUCKETS] = {0};
    uint64_t carried[BUCKETS] = {0};
    bool drops = is_last && self->base.context->config->uneven == SHF_UNEVEN_DROP;
    if (!shf_array_reserve(&self->ready.items, &self->ready.capacity, self->window.count + 1,
                           sizeof(entry)))
        return shf_error_nomem(err);
    self->ready.count = self->taken = 0;
    shf_mark_replace(&self->mark, self->carried_count
                                      ? shf_mark_ref(self->next_mark)
                                      : new_window_mark(shf_mark_ref(self->start), NULL, 0));
    self->has_marks = true;
    for (size_t i = 0; i < self->window.count; i++)
        deal_sample(self, batches, i);
    for (size_t i = 0; i < self->lengths.buckets.count && !drops; i++) {
        if (batches[i].count && (is_last || batches[i].first < self->carried_count))
            close_batch(self, &batches[i]);
        carried[i] = batches[i].count;
    }
    if (drops)
        drop_the_rest(self);
    carry_over(self, carried);
    self->has_ended = is_last;
    return SHF_OK;
}

static shf_status next_window(bucketer *self, shf_wait wait, shf_error *err) {
    shf_status status = fill_window(self, wait, err);
    if (status && status != SHF_END)
        return status;
    SHF_TRY(choose_boundaries(self, err));
    if (self->replays) {
        keep_only_carried(self);
        return SHF_OK;
    }
    SHF_TRY(cut_window(self, status == SHF_END, err));
    if (self->to_skip > self->ready.count)
        return shf_state_damaged("count", err);
    for (; self->to_skip; self->to_skip--)
        shf_sample_free(self->ready.items[self->taken++].sample);
    return SHF_OK;
}

static shf_status bucketer_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    bucketer *self = (bucketer *)base;
    while (self->taken == self->ready.count) {
        if (self->has_ended)
            return SHF_END;
        SHF_TRY(next_window(self, wait, err));
    }
    *item = self->ready.items[self->taken++].sample;
    return SHF_OK;
}

static shf_mark *bucketer_mark(shf_iter *base) {
    const bucketer *self = (bucketer *)base;
    if (self->has_marks)
        return shf_mark_count("buckets", self->taken + self->to_skip, shf_mark_ref(self->mark));
    shf_mark *from = self->is_filling ? shf_mark_ref(self->start) : shf_iter_mark(base->upstream);
    return shf_mark_count("buckets", 0, new_window_mark(from, NULL, 0));
}

static shf_status bucketer_restore(shf_iter *base, const json_t *state, shf_error *err) {
    bucketer *self = (bucketer *)base;
    const json_t *window = json_object_get(state, "from");
    size_t count = json_array_size(json_object_get(window, "carried"));
    SHF_TRY(shf_state_expect(state, "buckets", err));
    SHF_TRY(shf_state_number(&self->to_skip, state, "count", UINT64_MAX, err));
    SHF_TRY(shf_iter_restore_upstream(base, window, "bucket-window", err));
    if (count > BUCKETS)
        return shf_state_damaged("carried", err);
    SHF_TRY(shf_state_row(self->to_carry, count, window, "carried", err));
    if (base->from_watched_dir && (count || self->to_skip)) {
        /* The windows will hold other samples this time, so none may be skipped. */
        shf_warn(
            base->context, SHF_ERR_USAGE,
            "with `buckets`, a mix that has a watched directory cannot resume exactly, so "
            "samples of its fixed datasets will repeat; a smaller `batch-window` repeats fewer");
        count = self->to_skip = 0;
    }
    self->replays = count > 0;
    self->mark = new_window_mark(shf_iter_mark(base->upstream), self->to_carry, count);
    self->has_marks = true;
    return SHF_OK;
}

static void bucketer_connect(shf_iter *base, shf_consumer consumer) {
    (void)consumer;
    shf_iter_connect(base->upstream, (shf_consumer){0});
}

static void bucketer_clear(shf_iter *base) {
    bucketer *self = (bucketer *)base;
    for (size_t i = 0; i < self->window.count; i++)
        shf_sample_abandon(self->window.items[i].sample);
    for (size_t i = self->taken; i < self->ready.count; i++)
        shf_sample_abandon(self->ready.items[i].sample);
    free(self->window.items);
    free(self->ready.items);
    shf_mark_free(self->start);
    shf_mark_free(self->next_mark);
    shf_mark_free(self->mark);
    shf_sample_lengths_clear(&self->lengths);
}

shf_status shf_streamed_bucket_stage(shf_iter **iter, shf_source *source, shf_error *err) {
    static const shf_iter_ops ops = {.next = bucketer_next,
                                     .clear = bucketer_clear,
                                     .connect = bucketer_connect,
                                     .mark = bucketer_mark,
                                     .restore = bucketer_restore,
                                     .stateless_if_watched = true};
    bucketer *self = shf_iter_wrap(iter, sizeof *self, &ops, NULL);
    if (!self)
        return shf_error_nomem(err);
    SHF_TRY(shf_sample_lengths_init(&self->lengths, source, err));
    self->budget = self->lengths.buckets.budget / source->context->topology.world_size;
    return SHF_OK;
}
