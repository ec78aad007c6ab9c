/* Interleaves shards, and applies `on-error` to what their lanes report.
 *
 * The shards sit in a queue. The first `active` of them take turns: the front one gives a sample
 * and goes to the back of the active ones. Those behind are only reading ahead. */
#include "pipeline/streamed/interleave.h"

#include "io/url.h"
#include "pipeline/stages/empty_guard.h"
#include "pipeline/streamed/shard_prefetch.h"
#include "pipeline/streamed/shard_progress.h"
#include "pipeline/streamed/sort.h"
#include "util/util.h"

#include <shardfeed/stages.h>

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define SET_ASIDE "; the shard will be set aside as ._bad_, and renaming it back retries it"

enum {
    /* A remote shard takes a round trip to open, and may have fewer parts than there are
     * connections, so more of them are begun ahead. */
    REMOTE_AHEAD = 2
};

typedef struct seat {
    shf_shard_prefetcher
        *lane; /* NULL for a spent shard, and for a restored one until reading begins */
    shf_cursor cursor;
    uint64_t last_at; /* how many samples the reader had given by this shard's last */
    bool at_marker;
    shf_shard *shard;
    shf_shard_progress *ticket; /* held */
} seat;

typedef struct reader {
    shf_iter base;
    shf_shard_prefetcher_setup setup;
    seat *seats;
    size_t interleave, capacity; /* the most active seats, and the most of all */
    size_t active, count;
    size_t turn; /* the front of the active seats, which form a ring */
    uint64_t given, prefetch;
    shf_shard_progress *upcoming; /* for the next shard from the upstream */
    bool needs_shards, any_sample, any_barren, warned_of_nothing;
    shf_buf pipes; /* the device and inode of each that has been opened */
    shf_empty_shard_streak barren;
} reader;

static bool is_pipe(struct stat *info, const char *url) {
    shf_buf path = {0};
    bool found = strcmp(url, "-") == 0
                     ? fstat(STDIN_FILENO, info) == 0
                     : shf_url_is_local(url) && !shf_url_to_path(&path, url, NULL) &&
                           stat(shf_buf_text(&path), info) == 0;
    shf_buf_free(&path);
    return found && (S_ISFIFO(info->st_mode) || S_ISSOCK(info->st_mode));
}

/* Two lanes on one pipe would each take some of its bytes, and a second reading finds nothing. This
 * runs in the shards' order, so that it is always the later one that fails. */
static shf_status check_once_only(reader *self, const shf_shard *shard, shf_error *err) {
    shf_context *context = self->base.context;
    const char *url = shf_shard_url(shard);
    struct stat info;
    bool is_stdin = strcmp(url, "-") == 0, again = is_stdin && context->stdin_taken;
    context->stdin_taken |= is_stdin;
    if (!shard->owner && is_pipe(&info, url)) {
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
    shf_error_locate(err, url, -1, NULL);
    return SHF_ERR_USAGE;
}

static void mark_upcoming(reader *self) {
    if (!self->upcoming->before)
        self->upcoming->before = shf_iter_mark(self->base.upstream);
}

static void clear_seat(seat *one) {
    shf_shard_prefetcher_free(one->lane);
    if (one->shard)
        shf_shard_closed(one->shard);
    shf_shard_free(one->shard);
    shf_shard_progress_free(one->ticket);
}

static shf_status take_shard(reader *self, seat *out, shf_wait wait, shf_error *err) {
    void *shard;
    mark_upcoming(self);
    if (!shf_shard_progress_next(self->upcoming))
        return shf_error_nomem(err);
    shf_status status = shf_iter_pull(self->base.upstream, &shard, wait, err);
    if (status)
        return status;
    out->shard = shard;
    out->ticket = self->upcoming;
    out->shard->sequence = out->ticket->number;
    self->upcoming = shf_shard_progress_ref(out->ticket->next);
    return SHF_OK;
}

static shf_status open_lane(reader *self, seat *one, shf_error *err) {
    if (one->lane || one->ticket->spent)
        return SHF_OK;
    /* The lanes read the budget, so it is settled before the first one. */
    if (self->prefetch && !self->setup.budget) {
        self->capacity += shf_url_is_remote(shf_shard_url(one->shard)) ? REMOTE_AHEAD : 0;
        self->setup.budget = shf_max(self->prefetch / shf_max(self->capacity, 1), 1);
    }
    shf_status status = check_once_only(self, one->shard, err);
    if (!status && !(one->lane = shf_shard_prefetcher_new(&self->setup, one->shard, one->cursor)))
        return shf_error_nomem(err);
    return status;
}

/* An end or an error upstream is repeated by every later pull, so it can wait for its turn: until
 * there is no shard left. */
static shf_status open_lanes(reader *self, shf_wait wait, shf_error *err) {
    shf_status status = SHF_OK;
    for (size_t i = 0; i < self->active; i++) {
        if ((status = open_lane(self, &self->seats[i], err)))
            return status;
        if (self->seats[i].lane)
            shf_shard_prefetcher_activate(self->seats[i].lane);
    }
    while (!status && self->count < self->capacity) {
        seat fresh = {0};
        status = take_shard(
            self, &fresh,
            self->count ? SHF_WAIT_FOR_READS : (shf_wait)shf_max(wait, SHF_WAIT_FOR_READS), err);
        if (!status && (status = open_lane(self, &fresh, err))) {
            shf_shard_progress_free(self->upcoming);
            self->upcoming = shf_shard_progress_ref(fresh.ticket);
            clear_seat(&fresh);
            shf_iter_set_final_status(self->base.upstream, status, err);
        }
        if (!status)
            self->seats[self->count++] = fresh;
    }
    return self->count && status != SHF_ERR_NOMEM ? SHF_OK : status;
}

/* A new shard joins at the back of the ring. A pass starts only once the last one has ended. */
static void activate_seats(reader *self) {
    seat *seats = self->seats;
    while (self->active < shf_min(self->interleave, self->count) &&
           seats[self->active].shard->pass == seats[0].shard->pass) {
        seat fresh = seats[self->active];
        memmove(&seats[self->turn + 1], &seats[self->turn],
                (self->active - self->turn) * sizeof(seat));
        seats[self->turn] = fresh;
        if (fresh.lane)
            shf_shard_prefetcher_activate(fresh.lane);
        self->active++;
        self->turn = (self->turn + 1) % self->active;
    }
}

static void note_end(seat *one) {
    if (one->ticket->ended)
        return;
    one->ticket->ended = true;
    one->ticket->samples = one->cursor.given;
    one->ticket->ended_at = one->last_at;
}

static shf_status retire_seat(reader *self, shf_error *err) {
    seat *one = &self->seats[self->turn];
    shf_shard *shard = one->shard;
    shf_status status = SHF_OK;
    if (one->cursor.given) {
        self->any_sample = true;
        shf_empty_shard_streak_reset(&self->barren);
    } else if (!one->ticket->end_from_state) {
        bool empty = shard->stride == 1 || !shf_shard_prefetcher_saw_samples(one->lane);
        self->any_barren |= shard->distinct_shards > 0;
        status = shf_empty_shard_streak_add(&self->barren, shard, empty, err);
    }
    note_end(one);
    shf_shard_add_event(shard, SHF_SHARD_READ);
    clear_seat(one);
    self->count--;
    memmove(one, one + 1, (self->count - self->turn) * sizeof(seat));
    if (self->turn >= --self->active)
        self->turn = 0;
    self->needs_shards = true;
    return status;
}

static void take_warning(reader *self, shf_shard *shard, shf_error *warning) {
    bool gave_nothing = warning->status == SHF_ERR_EMPTY;
    if (gave_nothing || warning->status == SHF_ERR_TRUNCATED)
        shf_shard_add_event(shard, SHF_SHARD_LOSSY);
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
    seat *one = &self->seats[self->turn];
    if (loss == SHF_LOSS_NONE) {
        take_warning(self, one->shard, err);
        return SHF_OK;
    }
    bool to_blame = shf_is_damage(err->status) || err->status == SHF_ERR_LIMIT ||
                    err->status == SHF_ERR_UNSUPPORTED;
    bool goes_on = shf_error_policy_skips(context, loss, err);
    unsigned fate = goes_on && loss == SHF_LOSS_SAMPLE ? SHF_SHARD_LOSSY
                    : goes_on || to_blame              ? SHF_SHARD_DAMAGED
                                                       : 0;
    shf_shard_add_event(one->shard, fate);
    if (one->shard->owner && fate && (fate == SHF_SHARD_DAMAGED || !one->shard->release_early))
        shf_error_append(err, SET_ASIDE);
    if (!goes_on)
        return err->status;
    shf_record_skip(context, loss, err);
    if (loss == SHF_LOSS_SAMPLE)
        return SHF_OK;
    one->ticket->cut = true;
    one->last_at = self->given;
    return retire_seat(self, err);
}

static void end_turn(reader *self) {
    self->turn = self->turn + 1 < self->active ? self->turn + 1 : 0;
}

static shf_sample *give(reader *self, seat *one, shf_sample *sample) {
    if (!one->cursor.given)
        sample->opens_shard = true;
    one->cursor =
        (shf_cursor){one->cursor.given + 1, sample->ordinal, sample->offset, sample->check};
    one->at_marker = sample->ends_archive;
    one->last_at = ++self->given;
    end_turn(self);
    return sample;
}

static shf_status reader_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    reader *self = (reader *)base;
    shf_status status = SHF_OK;
    while (!status && !(status = shf_cancel_check(&base->context->cancel, err))) {
        if (SHF_UNLIKELY(self->needs_shards)) {
            status = open_lanes(self, wait, err);
            if (status)
                break;
            activate_seats(self);
            self->needs_shards = false;
        }
        seat *one = &self->seats[self->turn];
        if (SHF_UNLIKELY(one->ticket->end_from_state) &&
            one->cursor.given >= one->ticket->samples) {
            status = retire_seat(self, err);
            continue;
        }
        if (SHF_UNLIKELY(!one->lane)) {
            one->cursor.given++;
            end_turn(self);
            continue;
        }
        shf_loss loss;
        shf_sample *sample;
        status = shf_shard_prefetcher_next(one->lane, &sample, wait, &loss, err);
        if (!status) {
            *item = give(self, one, sample);
            return SHF_OK;
        }
        if (status == SHF_END) {
            shf_count(base->context, SHF_COUNT_SHARDS, 1);
            status = retire_seat(self, err);
        } else if (shf_failed(status)) {
            status = take_fault(self, loss, err);
        }
    }
    if (status == SHF_END && self->any_barren && !self->any_sample && base->context->errors)
        return shf_empty_shard_streak_error(err);
    return status;
}

static void reader_connect(shf_iter *base, shf_consumer consumer) {
    ((reader *)base)->setup.may_share_blocks = consumer.frees_in_order;
}

static void reader_before_save(shf_iter *base) {
    reader *self = (reader *)base;
    for (seat *one = self->seats; one < self->seats + self->active; one++)
        if (one->at_marker && strcmp(shf_shard_url(one->shard), "-") != 0 &&
            shf_shard_prefetcher_at_end(one->lane))
            note_end(one);
}

static shf_mark *reader_mark(shf_iter *base) {
    reader *self = (reader *)base;
    mark_upcoming(self);
    shf_shard_progress *waiting =
        self->active < self->count ? self->seats[self->active].ticket : self->upcoming;
    shf_shard_progress *oldest = waiting;
    for (size_t i = 0; i < self->active; i++)
        if (self->seats[i].ticket->number < oldest->number)
            oldest = self->seats[i].ticket;
    shf_read_mark *mark = shf_read_mark_new(oldest, self->active);
    if (!mark)
        return NULL;
    mark->waiting = waiting;
    mark->given = self->given;
    for (size_t i = 0, at = self->turn; i < self->active;
         i++, at = at + 1 < self->active ? at + 1 : 0)
        mark->open[i] = (shf_open_shard){self->seats[at].ticket, self->seats[at].cursor};
    return &mark->base;
}

/* Takes the next shard again, and seats it if the state has it open. */
static shf_status retake_shard(reader *self, const json_t *open, shf_error *err) {
    seat fresh = {0};
    uint64_t row[5];
    shf_status status = shf_cancel_check(&self->base.context->cancel, err);
    if (status || (status = take_shard(self, &fresh, SHF_WAIT_ALWAYS, err)))
        return status == SHF_END ? shf_state_damaged("tickets", err) : status;
    for (size_t i = 0; i < self->count && !status; i++) {
        status = shf_state_numbers(row, 5, json_array_get(open, i), "open", err);
        if (!status && row[0] == fresh.ticket->number) {
            fresh.cursor = (shf_cursor){row[1], row[2], row[3], row[4]};
            self->seats[i] = fresh;
            return SHF_OK;
        }
    }
    clear_seat(&fresh);
    return status;
}

static shf_status reader_restore(shf_iter *base, const json_t *state, shf_error *err) {
    reader *self = (reader *)base;
    const json_t *open = json_object_get(state, "open");
    uint64_t tickets[2];
    shf_status status = shf_iter_restore_upstream(base, state, "read", err);
    if (status ||
        (status = shf_state_numbers(tickets, 2, json_object_get(state, "tickets"), "tickets", err)))
        return status;
    if (!json_is_array(open) || json_array_size(open) > self->interleave ||
        tickets[1] - tickets[0] > base->context->config->max_shards)
        return shf_state_damaged("open", err);
    shf_mark_replace(&self->upcoming->before, NULL);
    self->upcoming->number = tickets[0];
    self->count = json_array_size(open);
    self->any_sample = tickets[1] > 0;
    status = shf_ended_foretell(self->upcoming, state, err);
    while (!status && self->upcoming->number != tickets[1])
        status = retake_shard(self, open, err);
    for (size_t i = 0; i < self->count && !status; i++)
        status = self->seats[i].shard ? SHF_OK : shf_state_damaged("open", err);
    self->active = status ? 0 : self->count;
    return status;
}

static void reader_clear(shf_iter *base) {
    reader *self = (reader *)base;
    /* A claimed shard whose last sample has gone is finished, though nobody has asked for more. */
    for (seat *one = self->seats; !base->final_status && one < self->seats + self->active; one++)
        if (one->shard->owner && one->cursor.given && shf_shard_prefetcher_at_end(one->lane))
            shf_shard_add_event(one->shard, SHF_SHARD_READ);
    shf_buf_free(&self->pipes);
    if (self->count)
        shf_cancel_fire(&self->setup.stop);
    for (size_t i = 0; i < self->count; i++)
        clear_seat(&self->seats[i]);
    free(self->seats);
    shf_shard_progress_free(self->upcoming);
    shf_empty_shard_streak_reset(&self->barren);
    shf_selector_destroy(&self->setup.selector);
    shf_cancel_destroy(&self->setup.stop);
}

static shf_status set_up(reader *self, uint64_t prefetch, shf_error *err) {
    shf_context *context = self->base.context;
    shf_config config = *context->config;
    config.fields = config.sort ? "" : config.fields;
    self->interleave = config.sort ? 1 : shf_interleave_of(&config);
    self->prefetch = context->threads > 1 ? prefetch : 0;
    self->capacity =
        self->prefetch ? shf_max(self->interleave + 1, context->threads) : self->interleave;
    self->needs_shards = true;
    self->setup.context = context;
    self->setup.interleave = self->interleave;
    self->setup.small_buffers = self->interleave > 2 || self->capacity > 4;
    shf_status status = shf_cancel_init(&self->setup.stop, &context->cancel, err);
    if (!status)
        status = shf_selector_init(&self->setup.selector, &config, err);
    if (!status && (!(self->seats = calloc(self->capacity + REMOTE_AHEAD, sizeof(seat))) ||
                    !(self->upcoming = shf_shard_progress_new(0))))
        status = shf_error_nomem(err);
    return status;
}

shf_status shf_interleave_stage(shf_iter **iter, uint64_t prefetch, shf_error *err) {
    static const shf_iter_ops ops = {.next = reader_next,
                                     .clear = reader_clear,
                                     .connect = reader_connect,
                                     .mark = reader_mark,
                                     .restore = reader_restore,
                                     .before_save = reader_before_save};
    shf_status status = shf_iter_expect(*iter, SHF_KIND_SHARDS, "shf_iter_read", err);
    if (status)
        return status;
    reader *self = shf_iter_wrap(iter, sizeof *self, &ops, &shf_sample_type);
    if (!self)
        return shf_error_nomem(err);
    shf_iter *shards = self->base.upstream;
    status = set_up(self, prefetch, err);
    if (!status && shards->context->config->sort)
        status = shf_sort_stage(iter, err);
    if (status) {
        self->base.upstream = NULL;
        shf_iter_free(*iter);
        *iter = shards;
    }
    return status;
}

shf_status shf_iter_read(shf_iter **iter, shf_error *err) {
    return shf_interleave_stage(iter, *iter ? (*iter)->context->prefetch : 0, err);
}
