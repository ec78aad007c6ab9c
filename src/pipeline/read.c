/* Interleaves shards, and applies `on-error` to what their lanes report.
 *
 * The lanes form a queue. The first `active` of them take turns: the front one gives a sample and
 * goes to the back of the active ones. Those behind are only reading ahead. */
#include "pipeline/read.h"

#include "base/util.h"
#include "io/url.h"
#include "pipeline/drought.h"
#include "pipeline/lane.h"

#include <shardfeed/stages.h>

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define SET_ASIDE "; the shard will be set aside as ._bad_, and renaming it back retries it"

enum {
    SHUFFLED_INTERLEAVE = 8,

    /* A remote shard takes a round trip to open, and may have fewer parts than there are
     * connections, so more of them are begun ahead. */
    REMOTE_AHEAD = 2
};

typedef struct reader {
    shf_iter base;
    shf_lane_setup setup;
    shf_lane **lanes;
    size_t interleave, capacity; /* the most active lanes, and the most of all */
    size_t active, count;
    size_t turn; /* the front of the active lanes, which form a ring */
    bool remote, needs_shards, any_sample, any_barren, warned_of_nothing;
    shf_buf pipes; /* the device and inode of each that has been opened */
    shf_barren barren;
} reader;

/* Two lanes on one pipe would each take some of its bytes, and a second reading finds nothing. */
static shf_status check_once_only(reader *self, const shf_shard *shard, shf_error *err) {
    shf_context *context = self->base.context;
    const char *url = shf_shard_url(shard);
    struct stat info;
    bool is_stdin = strcmp(url, "-") == 0, again = is_stdin && context->stdin_taken;
    context->stdin_taken |= is_stdin;
    if (!shard->owner && !shf_url_scheme_length(url) &&
        (is_stdin ? fstat(STDIN_FILENO, &info) : stat(url, &info)) == 0 &&
        (S_ISFIFO(info.st_mode) || S_ISSOCK(info.st_mode))) {
        char id[48];
        snprintf(id, sizeof id, "<%jx %jx>", (uintmax_t)info.st_dev, (uintmax_t)info.st_ino);
        again |= strstr(shf_buf_text(&self->pipes), id) != NULL;
        shf_buf_add_text(&self->pipes, id);
    }
    if (!again)
        return shf_buf_check(&self->pipes, err);
    shf_error_set(err, SHF_ERR_USAGE,
                  "a pipe can be read only once; to repeat it, save it to a file, or name its "
                  "command as pipe:COMMAND");
    shf_error_place(err, url, -1, NULL);
    return SHF_ERR_USAGE;
}

/* An end or an error upstream is repeated by every later pull, so it can wait for its turn: until
 * there is no lane left. */
static shf_status open_lanes(reader *self, shf_wait wait, shf_error *err) {
    shf_iter *upstream = self->base.upstream;
    shf_status status = SHF_OK;
    while (!status && self->count < self->capacity + (self->remote ? REMOTE_AHEAD : 0)) {
        void *shard;
        status = shf_iter_pull(upstream, &shard,
                               self->count ? SHF_WAIT_FOR_READS : shf_max(wait, SHF_WAIT_FOR_READS),
                               err);
        if (!status && (status = check_once_only(self, shard, err))) {
            shf_shard_free(shard);
            shf_iter_settle(upstream, status, err);
        }
        if (!status && self->setup.budget)
            self->remote |= shf_url_is_remote(shf_shard_url(shard));
        if (!status && !(self->lanes[self->count] = shf_lane_new(&self->setup, shard)))
            return shf_error_nomem(err);
        self->count += !status;
    }
    return self->count ? SHF_OK : status;
}

/* A new lane joins at the back of the ring. A pass starts only once the last one has ended. */
static void activate_lanes(reader *self) {
    shf_lane **lanes = self->lanes;
    while (self->active < shf_min(self->interleave, self->count) &&
           shf_lane_shard(lanes[self->active])->pass == shf_lane_shard(lanes[0])->pass) {
        shf_lane *fresh = lanes[self->active];
        memmove(&lanes[self->turn + 1], &lanes[self->turn],
                (self->active - self->turn) * sizeof(shf_lane *));
        lanes[self->turn] = fresh;
        shf_lane_activate(fresh);
        self->active++;
        self->turn = (self->turn + 1) % self->active;
    }
}

static shf_status retire_lane(reader *self, shf_error *err) {
    shf_lane *lane = self->lanes[self->turn];
    shf_shard *shard = shf_lane_shard(lane);
    shf_status status = SHF_OK;
    if (shf_lane_fruitful(lane)) {
        self->any_sample = true;
        shf_barren_reset(&self->barren);
    } else {
        bool empty = shard->stride == 1 || !shf_lane_saw_samples(lane);
        self->any_barren |= shard->universe > 0;
        status = shf_barren_add(&self->barren, shard, empty, err);
    }
    shf_shard_note(shard, SHF_SHARD_READ);
    shf_lane_free(lane);
    self->count--;
    memmove(&self->lanes[self->turn], &self->lanes[self->turn + 1],
            (self->count - self->turn) * sizeof(shf_lane *));
    if (self->turn >= --self->active)
        self->turn = 0;
    self->needs_shards = true;
    return status;
}

static void take_warning(reader *self, shf_shard *shard, shf_error *warning) {
    bool gave_nothing = warning->status == SHF_ERR_EMPTY;
    if (gave_nothing || warning->status == SHF_ERR_TRUNCATED)
        shf_shard_note(shard, SHF_SHARD_LOSSY);
    if (shard->owner && !shard->release_early && (shard->events & SHF_SHARD_LOSSY))
        shf_error_append(warning, SET_ASIDE);
    if (!gave_nothing || !self->warned_of_nothing || shard->owner)
        shf_warn_about(self->base.context, warning);
    self->warned_of_nothing |= gave_nothing;
}

/* Returns SHF_OK to go on reading. An error that stops the run sets a watched shard aside only if
 * the shard is to blame. */
static shf_status take_fault(reader *self, shf_loss loss, shf_error *err) {
    shf_context *context = self->base.context;
    shf_shard *shard = shf_lane_shard(self->lanes[self->turn]);
    if (loss == SHF_LOSS_NONE) {
        take_warning(self, shard, err);
        return SHF_OK;
    }
    bool to_blame = shf_is_damage(err->status) || err->status == SHF_ERR_LIMIT ||
                    err->status == SHF_ERR_UNSUPPORTED;
    bool tolerant = context->config->on_error != SHF_ON_ERROR_FAIL && !err->os_error;
    if (shard->owner && (to_blame || tolerant) && (loss == SHF_LOSS_SHARD || !shard->release_early))
        shf_error_append(err, SET_ASIDE);
    shf_status status = shf_tolerate(
        context, loss == SHF_LOSS_SAMPLE ? SHF_COUNT_SKIPPED_SAMPLES : SHF_COUNT_SKIPPED_SHARDS,
        err);
    if (!status || to_blame)
        shf_shard_note(shard,
                       !status && loss == SHF_LOSS_SAMPLE ? SHF_SHARD_LOSSY : SHF_SHARD_DAMAGED);
    return !status && loss == SHF_LOSS_SHARD ? retire_lane(self, err) : status;
}

static shf_status reader_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    reader *self = (reader *)base;
    shf_status status = SHF_OK;
    while (!status && !(status = shf_cancel_check(&base->context->cancel, err))) {
        if (SHF_UNLIKELY(self->needs_shards)) {
            status = open_lanes(self, wait, err);
            if (status)
                break;
            activate_lanes(self);
            self->needs_shards = false;
        }
        shf_loss loss;
        shf_sample *sample;
        status = shf_lane_next(self->lanes[self->turn], &sample, wait, &loss, err);
        if (!status) {
            self->turn = self->turn + 1 < self->active ? self->turn + 1 : 0;
            *item = sample;
            return SHF_OK;
        }
        if (status == SHF_END) {
            shf_count(base->context, SHF_COUNT_SHARDS, 1);
            status = retire_lane(self, err);
        } else if (shf_failed(status)) {
            status = take_fault(self, loss, err);
        }
    }
    if (status == SHF_END && self->any_barren && !self->any_sample && base->context->errors)
        return shf_barren_error(err);
    return status;
}

/* A claimed shard whose last sample has gone is finished, though nobody has asked for the next. */
static void look_for_end(shf_lane *lane) {
    shf_sample *sample;
    shf_loss loss;
    shf_error ignored;
    if (!shf_lane_shard(lane)->owner || !shf_lane_fruitful(lane))
        return;
    shf_status status = shf_lane_next(lane, &sample, SHF_WAIT_ALWAYS, &loss, &ignored);
    if (status == SHF_END)
        shf_shard_note(shf_lane_shard(lane), SHF_SHARD_READ);
    else if (!status)
        shf_sample_abandon(sample);
}

static void reader_clear(shf_iter *base) {
    reader *self = (reader *)base;
    for (size_t i = 0; i < self->active && !base->last; i++)
        look_for_end(self->lanes[i]);
    shf_buf_free(&self->pipes);
    if (self->count)
        shf_cancel_fire(&self->setup.stop);
    for (size_t i = 0; i < self->count; i++)
        shf_lane_free(self->lanes[i]);
    free(self->lanes);
    shf_barren_reset(&self->barren);
    shf_selector_destroy(&self->setup.selector);
    shf_cancel_destroy(&self->setup.stop);
}

static shf_status set_up(reader *self, uint64_t prefetch, shf_error *err) {
    shf_context *context = self->base.context;
    const shf_config *config = context->config;
    self->interleave = config->interleave != SHF_WORD        ? config->interleave
                       : config->shuffle == SHF_SHUFFLE_NONE ? 1
                                                             : SHUFFLED_INTERLEAVE;
    bool ahead = context->threads > 1 && prefetch;
    self->capacity = ahead ? shf_max(self->interleave + 1, context->threads) : self->interleave;
    self->needs_shards = true;
    self->setup.context = context;
    self->setup.interleave = self->interleave;
    self->setup.crowded = self->interleave > 2 || self->capacity > 4;
    self->setup.budget = ahead ? shf_max(prefetch / self->capacity, 1) : 0;
    shf_status status = shf_cancel_init(&self->setup.stop, &context->cancel, err);
    if (!status)
        status = shf_selector_init(&self->setup.selector, config, err);
    if (!status && !(self->lanes = calloc(self->capacity + REMOTE_AHEAD, sizeof(shf_lane *))))
        status = shf_error_nomem(err);
    return status;
}

shf_status shf_read_stage(shf_iter **iter, uint64_t prefetch, shf_error *err) {
    static const shf_iter_ops ops = {reader_next, reader_clear, NULL};
    shf_status status = shf_iter_expect(*iter, SHF_SHARDS, "shf_iter_read", err);
    if (status)
        return status;
    reader *self = shf_iter_wrap(iter, sizeof *self, &ops, &shf_sample_type);
    if (!self)
        return shf_error_nomem(err);
    status = set_up(self, prefetch, err);
    if (status) {
        *iter = self->base.upstream;
        self->base.upstream = NULL;
        shf_iter_free(&self->base);
    }
    return status;
}

shf_status shf_iter_read(shf_iter **iter, shf_error *err) {
    return shf_read_stage(iter, *iter ? (*iter)->context->prefetch : 0, err);
}
