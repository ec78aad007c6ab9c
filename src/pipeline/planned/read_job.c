/* Reads a parcel in the order of storage, whatever the order in which it is wanted. */
#include "pipeline/planned/read_job.h"

#include "index/readahead.h"
#include "util/util.h"

#include <stdlib.h>

shf_status shf_depot_init(shf_depot *depot, shf_shelf *shelf, shf_error *err) {
    shf_context *context = shelf->source->context;
    *depot = (shf_depot){.context = context, .shelf = shelf};
    shf_workers_init(&depot->couriers, context->threads > 1 ? context->config->connections : 0);
    pthread_mutex_init(&depot->lock, NULL);
    return shf_cancel_init(&depot->stop, &context->cancel, err);
}

void shf_depot_destroy(shf_depot *depot) {
    shf_workers_destroy(&depot->couriers);
    for (size_t i = 0; i < SHF_COUNT_OF(depot->idle); i++)
        for (shf_picker *next, *each = depot->idle[i]; each; each = next) {
            next = each->next;
            shf_picker_free(each);
        }
    pthread_mutex_destroy(&depot->lock);
    shf_cancel_destroy(&depot->stop);
}

static shf_picker *borrow_picker(shf_depot *depot, bool remote) {
    pthread_mutex_lock(&depot->lock);
    shf_picker *picker = depot->idle[remote];
    if (picker)
        depot->idle[remote] = picker->next;
    pthread_mutex_unlock(&depot->lock);
    if (!picker && (picker = shf_picker_new(depot->shelf, &depot->stop, remote)))
        picker->may_share = depot->may_share && !remote && !depot->context->scatters;
    return picker;
}

static void return_picker(shf_depot *depot, shf_picker *picker, bool remote) {
    pthread_mutex_lock(&depot->lock);
    picker->next = depot->idle[remote];
    depot->idle[remote] = picker;
    pthread_mutex_unlock(&depot->lock);
}

static int by_place(const void *a, const void *b) {
    const shf_pick *first = *(shf_pick *const *)a, *second = *(shf_pick *const *)b;
    bool same = first->volume == second->volume;
    uint64_t x = same ? first->ordinal : first->volume->shard->ordinal;
    uint64_t y = same ? second->ordinal : second->volume->shard->ordinal;
    if (!same && x == y) /* the shelf let go of the shard, and took it again */
        return (uintptr_t)first->volume > (uintptr_t)second->volume ? 1 : -1;
    return (x > y) - (x < y);
}

/* How many of the first picks have one volume. */
static size_t run_length(shf_pick *const *picks, size_t count) {
    size_t end = 1;
    while (end < count && picks[end]->volume == picks[0]->volume)
        end++;
    return end;
}

void shf_pick_all(shf_picker *picker, shf_pick **picks, size_t count, shf_tally *tally) {
    uint64_t start = shf_now();
    size_t end = 1;
    while (end < count && by_place(&picks[end - 1], &picks[end]) <= 0)
        end++;
    if (end < count)
        qsort((void *)picks, count, sizeof(shf_pick *), by_place);
    for (size_t i = 0; picker->forewarns && i < count; i += end)
        shf_forewarn(&picker->io, picks + i, end = run_length(picks + i, count - i));
    for (; count; picks += end, count -= end) {
        end = run_length(picks, count);
        shf_picker_read(picker, picks, end);
        shf_tally_members(tally, &picker->spans);
        shf_tally_members(tally, &picker->cursor);
    }
    shf_tally_io(tally, &picker->io, shf_now() - start);
}

static shf_workers *workers_of(const shf_parcel *parcel) {
    return parcel->remote && !parcel->picker ? &parcel->depot->couriers
                                             : &parcel->depot->context->workers;
}

/* Advice costs a system call for each sample, so it is given only while reads reach the disk. */
static void read_picks(shf_parcel *self, shf_picker *picker, shf_pick **order) {
    bool scattered = self->depot->scattered && !self->remote;
    uint64_t before = scattered ? shf_disk_reads() : 0;
    shf_pick_all(picker, order, self->count, &self->tally);
    picker->forewarns = scattered && shf_disk_reads() > before;
}

static bool run(shf_job *job, bool on_caller) {
    shf_parcel *self = (shf_parcel *)job;
    (void)on_caller;
    shf_workers_unlock(workers_of(self));
    shf_picker *picker = self->picker ? self->picker : borrow_picker(self->depot, self->remote);
    shf_pick **order = (shf_pick **)calloc(self->count, sizeof(shf_pick *));
    for (size_t i = 0; i < self->count; i++) {
        if (picker && order)
            order[i] = &self->picks[i];
        else
            self->picks[i].starved = true;
    }
    if (picker && order)
        read_picks(self, picker, order);
    free((void *)order);
    if (picker && !self->picker)
        return_picker(self->depot, picker, self->remote);
    shf_workers_lock(workers_of(self));
    self->done = true;
    return false;
}

void shf_parcel_start(shf_parcel *parcel) {
    parcel->job.run = run;
    parcel->started = true;
    shf_workers_lock(workers_of(parcel));
    shf_workers_submit(workers_of(parcel), &parcel->job);
    shf_workers_unlock(workers_of(parcel));
}

bool shf_parcel_receive(shf_parcel *parcel, bool waits) {
    shf_workers *workers = workers_of(parcel);
    shf_workers_lock(workers);
    if (waits && !parcel->done) {
        uint64_t start = shf_now();
        while (!parcel->done)
            shf_workers_await(workers, &parcel->job);
        shf_count(parcel->depot->context, SHF_TIME_WAITED, shf_now() - start);
    }
    bool done = parcel->done;
    shf_workers_unlock(workers);
    if (done)
        shf_tally_report(&parcel->tally, parcel->depot->context);
    return done;
}

void shf_parcel_free(shf_parcel *parcel) {
    if (parcel->started && !parcel->received) {
        shf_workers_lock(workers_of(parcel));
        shf_workers_withdraw(workers_of(parcel), &parcel->job);
        shf_workers_unlock(workers_of(parcel));
    }
    for (size_t i = parcel->taken; i < parcel->count; i++) {
        shf_pick_clear(&parcel->picks[i]);
        shf_shelf_give(parcel->picks[i].volume);
    }
    free(parcel->picks);
    free(parcel);
}
