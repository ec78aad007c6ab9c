/* The read stage: interleaves the samples of several shards, and applies `on-error` to their
 * errors.
 *
 * Shards sit in an array of slots. The first `active` slots form a ring and take turns, a sample at
 * a time. The others are only reading ahead, and join the ring as active shards end.
 *
 * A restore pulls the active shards from the upstream again, and resumes each at its cursor. A
 * shard that the state lists as fully delivered is not opened. It still takes its turns, without
 * yielding, since the turns decide when the next shards join. */
#include "pipeline/streamed/interleave.h"

#include "io/url.h"
#include "pipeline/stages/empty_guard.h"
#include "pipeline/stages/where.h"
#include "pipeline/streamed/shard_prefetch.h"
#include "pipeline/streamed/shard_progress.h"
#include "util/util.h"

#include <shardfeed/stages.h>

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define SET_ASIDE_NOTICE "; the shard will be set aside as ._bad_, and renaming it back retries it"

/* With more read stages than this, they do not each take a descriptor to be stopped with. */
enum { FEW_STAGES = 16 };

typedef struct shard_slot {
    shf_shard *shard;
    shf_shard_progress *progress;     /* referenced */
    shf_shard_prefetcher *prefetcher; /* NULL if fully delivered, or restored and not yet read */
    shf_cursor cursor;
    uint64_t samples_read; /* the stage's count, just after this shard's latest sample */
    bool at_end_marker;    /* the archive's end marker follows that sample */
} shard_slot;

typedef struct interleaver {
    shf_iter base;
    shf_shard_prefetcher_setup setup;
    shard_slot *slots;
    size_t count, capacity; /* of all slots */
    size_t active;          /* at most setup.interleave */
    size_t turn;            /* the active slot that yields next */
    uint64_t samples_read;
    shf_read_share part;
    uint64_t large_cost; /* a sample that costs more is large; see shard_prefetch.h */
    uint64_t held_bytes; /* see shf_read_budget_hold(); 0 until the first sample */
    bool has_budget;
    shf_shard_progress *next_progress; /* the record for the upstream's next shard; referenced */
    bool needs_shards, any_sample, any_empty_shard, warned_of_empty_shard;
    shf_buf pipes; /* the device and inode of each pipe that has been opened */
    shf_empty_shard_streak empty_shards;
} interleaver;

static bool is_pipe(struct stat *info, const char *url) {
    SHF_AUTO_BUF path = {0};
    bool found = strcmp(url, "-") == 0
                     ? fstat(STDIN_FILENO, info) == 0
                     : shf_url_is_local(url) && !shf_url_to_path(&path, url, NULL) &&
                           stat(shf_buf_text(&path), info) == 0;
    return found && (S_ISFIFO(info->st_mode) || S_ISSOCK(info->st_mode));
}

/* Two prefetchers on one pipe would each take some of its bytes, and a second reading finds
 * nothing. This runs in the shards' order, so it is always the later shard that fails. */
static shf_status check_pipe_is_new(interleaver *self, const shf_shard *shard, shf_error *err) {
    shf_context *context = self->base.context;
    const char *url = shf_shard_url(shard);
    struct stat info;
    bool is_stdin = strcmp(url, "-") == 0;
    bool again = is_stdin && context->stdin_taken;
    if (is_stdin)
        context->stdin_taken = context->has_read_pipe = true;
    if (!shard->claimed && is_pipe(&info, url)) {
        char id[48];
        context->has_read_pipe = true;
        snprintf(id, sizeof id, "<%jx %jx>", (uintmax_t)info.st_dev, (uintmax_t)info.st_ino);
        again |= strstr(shf_buf_text(&self->pipes), id) != NULL;
        shf_buf_add_text(&self->pipes, id);
    }
    if (!again)
        return shf_buf_check(&self->pipes, err);
    return shf_fail_at(err, url, SHF_ERR_USAGE,
                       "a pipe can be read only once; to repeat it, save it to a file, or name its "
                       "command as pipe:COMMAND");
}

static void mark_upstream(interleaver *self) {
    if (!self->next_progress->before)
        self->next_progress->before = shf_iter_mark(self->base.upstream);
}

static void clear_slot(shard_slot *slot) {
    shf_shard_prefetcher_free(slot->prefetcher);
    if (slot->shard)
        shf_shard_closed(slot->shard);
    shf_shard_free(slot->shard);
    shf_shard_progress_free(slot->progress);
}

static shf_status pull_shard(interleaver *self, shard_slot *out, shf_wait wait, shf_error *err) {
    void *shard;
    mark_upstream(self);
    if (!shf_shard_progress_next(self->next_progress))
        return shf_error_nomem(err);
    SHF_TRY(shf_iter_pull(self->base.upstream, &shard, wait, err));
    out->shard = shard;
    out->progress = self->next_progress;
    out->shard->sequence = out->progress->sequence;
    self->next_progress = shf_shard_progress_ref(out->progress->next);
    return SHF_OK;
}

/* Other threads read the budget, so it is fixed before the first prefetcher starts. */
static void set_budget(interleaver *self, const char *url) {
    shf_shard_prefetcher_setup *setup = &self->setup;
    setup->budget = shf_read_budget_of(self->base.context, self->part, setup->interleave, url);
    setup->small_buffers = setup->interleave > 2 || setup->budget.buffer_size;
    self->capacity = setup->interleave + setup->budget.ahead;
    self->large_cost = setup->budget.queue_bytes
                           ? shf_max(setup->budget.queue_bytes, SHF_LARGE_PAYLOAD)
                           : UINT64_MAX;
}

static shf_status start_prefetch(interleaver *self, shard_slot *slot, shf_error *err) {
    if (slot->prefetcher || slot->progress->fully_delivered)
        return SHF_OK;
    if (!self->has_budget)
        set_budget(self, shf_shard_url(slot->shard));
    self->has_budget = true;
    SHF_TRY(check_pipe_is_new(self, slot->shard, err));
    slot->prefetcher = shf_shard_prefetcher_new(&self->setup, slot->shard, slot->cursor);
    return slot->prefetcher ? SHF_OK : shf_error_nomem(err);
}

/* Shards of a later pass cannot take turns yet, so only a few of them are opened. */
static bool wants_shard(const interleaver *self) {
    size_t ahead = self->setup.budget.ahead;
    if (self->count >= self->capacity)
        return false;
    size_t of_later_pass = 0;
    while (of_later_pass < self->count &&
           self->slots[self->count - 1 - of_later_pass].shard->pass != self->slots[0].shard->pass)
        of_later_pass++;
    return of_later_pass < shf_max(ahead, 1);
}

/* Pulls shards until the slots are full. The upstream repeats its end or error on every later pull,
 * so that status is returned only once no shard is left. */
static shf_status fill_slots(interleaver *self, shf_wait wait, shf_error *err) {
    shf_status status = SHF_OK;
    for (size_t i = 0; i < self->active; i++) { /* restored shards have yet to start */
        SHF_TRY(start_prefetch(self, &self->slots[i], err));
        shf_shard_prefetcher_activate(self->slots[i].prefetcher);
    }
    while (!status && wants_shard(self)) {
        shard_slot fresh = {0};
        bool may_block = !self->count && wait == SHF_WAIT_ALWAYS;
        status = pull_shard(self, &fresh, may_block ? SHF_WAIT_ALWAYS : SHF_WAIT_FOR_READS, err);
        if (status)
            break;
        status = start_prefetch(self, &fresh, err);
        if (status) { /* act as if the upstream had failed just before this shard */
            shf_shard_progress_free(self->next_progress);
            self->next_progress = shf_shard_progress_ref(fresh.progress);
            clear_slot(&fresh);
            shf_iter_set_final_status(self->base.upstream, status, err);
        } else {
            self->slots[self->count++] = fresh;
        }
    }
    return self->count && status != SHF_ERR_NOMEM ? SHF_OK : status;
}

static void end_turn(interleaver *self) {
    self->turn = self->turn + 1 < self->active ? self->turn + 1 : 0;
}

/* A new shard joins the ring just before `turn`, so it goes last. A pass starts only once the one
 * before has ended. */
static void activate_slots(interleaver *self) {
    shard_slot *slots = self->slots;
    while (self->active < shf_min(self->setup.interleave, self->count) &&
           slots[self->active].shard->pass == slots[0].shard->pass) {
        shard_slot fresh = slots[self->active];
        memmove(&slots[self->turn + 1], &slots[self->turn],
                (self->active - self->turn) * sizeof(shard_slot));
        slots[self->turn] = fresh;
        shf_shard_prefetcher_activate(fresh.prefetcher);
        self->active++;
        end_turn(self);
    }
}

static void record_end(shard_slot *slot) {
    if (slot->progress->ended)
        return;
    slot->progress->ended = true;
    slot->progress->samples = slot->cursor.given;
    slot->progress->samples_read = slot->samples_read;
}

/* Removes the shard whose turn it is. Fails if an endless stream has turned out to be empty. */
static shf_status retire_shard(interleaver *self, shf_error *err) {
    shard_slot *slot = &self->slots[self->turn];
    shf_shard *shard = slot->shard;
    shf_status status = SHF_OK;
    if (slot->cursor.given) {
        self->any_sample = true;
        shf_empty_shard_streak_reset(&self->empty_shards);
    } else if (!slot->progress->end_from_state) {
        bool empty = shard->stride == 1 || !shf_shard_prefetcher_saw_samples(slot->prefetcher);
        self->any_empty_shard |= shard->distinct_shards > 0;
        status = shf_empty_shard_streak_add(&self->empty_shards, shard, empty, err);
    }
    record_end(slot);
    shf_shard_add_event(shard, SHF_SHARD_READ);
    clear_slot(slot);
    self->count--;
    memmove(slot, slot + 1, (self->count - self->turn) * sizeof(shard_slot));
    self->active--;
    if (self->turn >= self->active)
        self->turn = 0;
    self->needs_shards = true;
    return status;
}

static void report_warning(interleaver *self, shf_shard *shard, shf_error *warning) {
    bool is_empty = warning->status == SHF_ERR_EMPTY;
    if (is_empty || warning->status == SHF_ERR_TRUNCATED)
        shf_shard_add_event(shard, SHF_SHARD_LOSSY);
    if (shf_shard_sets_aside(shard, shard->events & SHF_SHARD_LOSSY))
        shf_error_append(warning, SET_ASIDE_NOTICE);
    if (!is_empty || !self->warned_of_empty_shard || shard->claimed)
        shf_warn_about(self->base.context, warning);
    self->warned_of_empty_shard |= is_empty;
}

/* Returns SHF_OK to go on reading. An error that stops the run marks the shard as damaged only if
 * the shard is to blame. */
static shf_status handle_error(interleaver *self, shf_loss loss, shf_error *err) {
    shf_context *context = self->base.context;
    shard_slot *slot = &self->slots[self->turn];
    if (loss == SHF_LOSS_NONE) {
        report_warning(self, slot->shard, err);
        return SHF_OK;
    }
    bool to_blame = shf_is_damage(err->status) || err->status == SHF_ERR_LIMIT ||
                    err->status == SHF_ERR_UNSUPPORTED;
    bool skips = shf_error_policy_skips(context, loss, err);
    if (!skips && !to_blame)
        return err->status;
    unsigned event = skips && loss == SHF_LOSS_SAMPLE ? SHF_SHARD_LOSSY : SHF_SHARD_DAMAGED;
    shf_shard_add_event(slot->shard, event);
    if (shf_shard_sets_aside(slot->shard, event))
        shf_error_append(err, SET_ASIDE_NOTICE);
    if (!skips)
        return err->status;
    shf_record_skip(context, loss, err);
    if (loss == SHF_LOSS_SAMPLE)
        return SHF_OK;
    slot->progress->ended_by_error = true;
    slot->samples_read = self->samples_read;
    return retire_shard(self, err);
}

/* Lets the shards that have the next `turns` turns each read ahead a sample of up to `bytes`. */
static void allow_large(interleaver *self, uint64_t turns, uint64_t bytes) {
    size_t ring = self->active ? self->active : shf_min(self->count, self->setup.interleave);
    for (size_t i = 0; i < shf_min(turns, ring); i++)
        shf_shard_prefetcher_allow(self->slots[(self->turn + i) % ring].prefetcher, bytes);
}

/* After a large sample, more are likely: as many as fit in `prefetch` are read ahead. One always
 * is, unless a mix follows, which says itself which samples it needs next. */
static void read_large_ahead(interleaver *self, uint64_t cost) {
    allow_large(self, self->setup.budget.prefetch / cost, 2 * cost);
    if (self->part.stages == 1)
        allow_large(self, 1, UINT64_MAX);
}

/* Assumes that the stage's other shards are like its first. A single dataset's few open shards are
 * not counted, since they do not grow with anything. */
static void count_held_bytes(interleaver *self, const shard_slot *slot) {
    const shf_read_budget *budget = &self->setup.budget;
    if (self->held_bytes || (self->part.stages == 1 && !budget->reopens))
        return;
    self->held_bytes = shf_shard_prefetcher_held_bytes(slot->prefetcher) * (budget->active + 1);
    shf_read_budget_hold(self->base.context, self->held_bytes);
}

static void count_sample(interleaver *self, shard_slot *slot, shf_sample *sample) {
    if (!slot->cursor.given) {
        sample->opens_shard = true;
        count_held_bytes(self, slot);
    }
    slot->cursor =
        (shf_cursor){slot->cursor.given + 1, sample->ordinal, sample->offset, sample->check};
    slot->at_end_marker = sample->ends_archive;
    slot->samples_read = ++self->samples_read;
    end_turn(self);
    if (SHF_UNLIKELY(sample->cost > self->large_cost))
        read_large_ahead(self, sample->cost);
}

static shf_status interleaver_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    interleaver *self = (interleaver *)base;
    shf_status status = SHF_OK;
    while (!status && !(status = shf_cancel_check(&base->context->cancel, err))) {
        if (SHF_UNLIKELY(self->needs_shards)) {
            status = fill_slots(self, wait, err);
            if (status)
                break;
            activate_slots(self);
            self->needs_shards = false;
        }
        shard_slot *slot = &self->slots[self->turn];
        if (SHF_UNLIKELY(slot->progress->end_from_state) &&
            slot->cursor.given >= slot->progress->samples) {
            status = retire_shard(self, err);
            continue;
        }
        if (SHF_UNLIKELY(!slot->prefetcher)) { /* fully delivered, so its turn yields nothing */
            slot->cursor.given++;
            end_turn(self);
            continue;
        }
        shf_loss loss;
        shf_sample *sample;
        status = shf_shard_prefetcher_next(slot->prefetcher, &sample, wait, &loss, err);
        if (!status) {
            count_sample(self, slot, sample);
            *item = sample;
            return SHF_OK;
        }
        if (status == SHF_END) {
            shf_count(base->context, SHF_COUNT_SHARDS, 1);
            status = retire_shard(self, err);
        } else if (shf_failed(status)) {
            status = handle_error(self, loss, err);
        }
    }
    if (status == SHF_END && self->any_empty_shard && !self->any_sample &&
        shf_has_skipped_errors(base->context))
        return shf_empty_shard_streak_error(err);
    return status;
}

/* Opening a shard early would claim a watched directory's file early. An error comes again. */
static shf_status interleaver_look_ahead(shf_iter *base, shf_ahead *ahead) {
    interleaver *self = (interleaver *)base;
    shf_error ignored;
    if (base->final_status)
        return SHF_OK;
    if (!self->has_budget && !base->from_watched_dir)
        (void)fill_slots(self, SHF_WAIT_NEVER, &ignored);
    allow_large(self, ahead->samples, UINT64_MAX);
    return SHF_OK;
}

static void interleaver_connect(shf_iter *base, shf_consumer consumer) {
    ((interleaver *)base)->setup.may_share_blocks = consumer.frees_in_order;
}

/* Finds the shards whose last sample has been yielded, so that a restore need not open them. Only a
 * shard at its end marker is asked, since any other could make the save wait for long. */
static void interleaver_before_save(shf_iter *base) {
    interleaver *self = (interleaver *)base;
    for (shard_slot *slot = self->slots; slot < self->slots + self->active; slot++)
        if (slot->at_end_marker && strcmp(shf_shard_url(slot->shard), "-") != 0 &&
            shf_shard_prefetcher_at_end(slot->prefetcher))
            record_end(slot);
}

/* The record of the first shard whose turn has not come. */
static shf_shard_progress *first_waiting(const interleaver *self) {
    return self->active < self->count ? self->slots[self->active].progress : self->next_progress;
}

static shf_shard_progress *oldest_unfinished(const interleaver *self) {
    shf_shard_progress *oldest = first_waiting(self);
    for (size_t i = 0; i < self->active; i++)
        if (self->slots[i].progress->sequence < oldest->sequence)
            oldest = self->slots[i].progress;
    return oldest;
}

static shf_mark *interleaver_mark(shf_iter *base) {
    interleaver *self = (interleaver *)base;
    mark_upstream(self);
    shf_read_mark *mark = shf_read_mark_new(oldest_unfinished(self), self->active);
    if (!mark)
        return NULL;
    mark->first_waiting = first_waiting(self)->sequence;
    mark->samples_read = self->samples_read;
    for (size_t i = 0, at = self->turn; i < self->active; i++) {
        mark->open[i] = (shf_open_shard){self->slots[at].progress, self->slots[at].cursor};
        at = at + 1 < self->active ? at + 1 : 0;
    }
    return &mark->base;
}

/* Pulls the next shard. If a row of `open` names it, it gets that row's slot and cursor. Otherwise
 * it was finished before the save, and is dropped. */
static shf_status pull_shard_again(interleaver *self, const json_t *open, shf_error *err) {
    SHF_CLEANUP(clear_slot) shard_slot fresh = {0};
    SHF_TRY(shf_cancel_check(&self->base.context->cancel, err));
    shf_status status = pull_shard(self, &fresh, SHF_WAIT_ALWAYS, err);
    if (status)
        return status == SHF_END ? shf_state_damaged("tickets", err) : status;
    for (size_t i = 0; i < self->count; i++) {
        uint64_t row[SHF_OPEN_COLUMNS];
        SHF_TRY(shf_state_numbers(row, SHF_OPEN_COLUMNS, json_array_get(open, i), "open", err));
        if (row[SHF_OPEN_SEQUENCE] == fresh.progress->sequence) {
            fresh.cursor = (shf_cursor){row[SHF_OPEN_SAMPLES], row[SHF_OPEN_ORDINAL],
                                        row[SHF_OPEN_OFFSET], row[SHF_OPEN_CHECK]};
            self->slots[i] = fresh;
            fresh = (shard_slot){0};
            break;
        }
    }
    return SHF_OK;
}

static shf_status interleaver_end_shards(shf_iter *base, const json_t *rows, shf_error *err) {
    return shf_shard_progress_set_ends(oldest_unfinished((interleaver *)base), rows, err);
}

static shf_status interleaver_restore(shf_iter *base, const json_t *state, shf_error *err) {
    interleaver *self = (interleaver *)base;
    const json_t *open = json_object_get(state, "open");
    uint64_t range[SHF_TICKETS_COLUMNS];
    SHF_TRY(shf_iter_restore_upstream(base, state, "read", err));
    SHF_TRY(shf_state_row(range, SHF_TICKETS_COLUMNS, state, "tickets", err));
    if (!json_is_array(open) || json_array_size(open) > self->setup.interleave ||
        range[SHF_TICKETS_END] - range[SHF_TICKETS_FIRST] > base->context->config->max_shards)
        return shf_state_damaged("open", err);
    shf_mark_replace(&self->next_progress->before, NULL); /* the upstream has moved */
    self->next_progress->sequence = range[SHF_TICKETS_FIRST];
    self->count = json_array_size(open);
    self->any_sample = range[SHF_TICKETS_END] > 0;
    SHF_TRY(shf_shard_progress_set_ends(self->next_progress, json_object_get(state, "ended"), err));
    while (self->next_progress->sequence != range[SHF_TICKETS_END])
        SHF_TRY(pull_shard_again(self, open, err));
    for (size_t i = 0; i < self->count; i++)
        if (!self->slots[i].shard)
            return shf_state_damaged("open", err);
    self->active = self->count;
    return SHF_OK;
}

static void interleaver_clear(shf_iter *base) {
    interleaver *self = (interleaver *)base;
    /* A claimed shard whose last sample has gone is finished, though nobody has asked for more. */
    for (size_t i = 0; i < self->active && !base->final_status; i++) {
        const shard_slot *slot = &self->slots[i];
        if (slot->shard->claimed && slot->cursor.given &&
            shf_shard_prefetcher_at_end(slot->prefetcher))
            shf_shard_add_event(slot->shard, SHF_SHARD_READ);
    }
    shf_buf_free(&self->pipes);
    shf_read_budget_release(base->context, self->held_bytes);
    if (self->count)
        shf_cancel_fire(&self->setup.stop);
    for (size_t i = 0; i < self->count; i++)
        clear_slot(&self->slots[i]);
    free(self->slots);
    shf_shard_progress_free(self->next_progress);
    shf_empty_shard_streak_reset(&self->empty_shards);
    shf_selector_destroy(&self->setup.selector);
    shf_cancel_destroy(&self->setup.stop);
}

static shf_status set_up(interleaver *self, shf_read_share part, shf_error *err) {
    shf_context *context = self->base.context;
    shf_config config = *context->config;
    if (config.sort)
        config.fields = ""; /* the sort stage selects them, once it has regrouped the members */
    size_t interleave = config.sort ? 1 : shf_interleave_of(&config);
    self->part = part;
    self->needs_shards = true;
    self->setup.context = context;
    self->setup.interleave = interleave;
    self->capacity = interleave;
    self->setup.feeds_sort = config.sort;
    if (part.stages > FEW_STAGES)
        shf_cancel_init_polled(&self->setup.stop, &context->cancel);
    else
        SHF_TRY(shf_cancel_init(&self->setup.stop, &context->cancel, err));
    SHF_TRY(shf_selector_init(&self->setup.selector, &config, err));
    SHF_TRY(shf_where_prepare_selector(&self->setup.selector, &config, err));
    self->slots = calloc(interleave + SHF_MAX_SHARDS_AHEAD, sizeof(shard_slot));
    self->next_progress = shf_shard_progress_new(0);
    return self->slots && self->next_progress ? SHF_OK : shf_error_nomem(err);
}

shf_status shf_read_stage(shf_iter **iter, shf_read_share part, shf_error *err) {
    static const shf_iter_ops ops = {.next = interleaver_next,
                                     .clear = interleaver_clear,
                                     .connect = interleaver_connect,
                                     .look_ahead = interleaver_look_ahead,
                                     .mark = interleaver_mark,
                                     .restore = interleaver_restore,
                                     .end_shards = interleaver_end_shards,
                                     .before_save = interleaver_before_save,
                                     .stateless_if_watched = true};
    SHF_TRY(shf_iter_expect(*iter, SHF_KIND_SHARDS, "shf_iter_read", err));
    interleaver *self = shf_iter_wrap(iter, sizeof *self, &ops, &shf_sample_type);
    if (!self)
        return shf_error_nomem(err);
    shf_iter *shards = self->base.upstream;
    shf_status status = set_up(self, part, err);
    if (!status && shards->context->config->sort)
        status = shf_sort_stage(iter, err);
    if (!status)
        status = shf_where_stage(iter, err);
    if (status) {
        self->base.upstream = NULL;
        shf_iter_free(*iter);
        *iter = shards;
    }
    return status;
}

shf_status shf_iter_read(shf_iter **iter, shf_error *err) {
    return shf_read_stage(iter, SHF_WHOLE_SHARE, err);
}
