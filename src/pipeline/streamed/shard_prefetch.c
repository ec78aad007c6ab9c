/* Reads a shard in chunks of samples, and hands them from a thread to the caller. */
#include "pipeline/streamed/shard_prefetch.h"

#include "index/view/view_reader.h"
#include "io/url.h"
#include "tar/dataset_selector.h"
#include "tar/read_stats.h"
#include "util/util.h"

#include <stdlib.h>

enum {
    CHUNK_SAMPLES = 512,
    MIN_CHUNK_SAMPLES = 8,

    /* Large enough that waking another thread for each chunk costs little. */
    CHUNK_BYTES = 2 << 20,

    /* The caller's own chunks are small, so that they are still in its cache when it uses them. */
    OWN_CHUNK_BYTES = 32 << 10,
    OWN_BORROWED_BYTES = 768 << 10,

    /* A prefetcher, its grouper and its archive, with the least of buffers. */
    OPEN_SHARD_BYTES = 8 << 10,

    PREFETCH_DISTANCE = 4
};

typedef struct chunk {
    struct chunk *next;
    size_t count, taken;
    uint64_t cost;
    shf_error *error; /* a warning or a skipped sample, which comes after the samples */
    shf_loss loss;
    shf_sample *samples[];
} chunk;

struct shf_shard_prefetcher {
    shf_job job;
    const shf_shard_prefetcher_setup *setup;
    shf_thread_pool *pool;
    size_t chunk_samples;
    bool is_command;
    atomic_bool is_active;

    /* Guarded by the thread pool's lock. Once `finished`, `outcome` and `error` are final. */
    chunk *first, *last, *spare;
    uint64_t queued_bytes, held_bytes;
    uint64_t allowed;   /* the size up to which the next sample may be large; or 0 */
    uint64_t paused_at; /* as in the grouper */
    shf_read_stats stats;
    bool finished, saw_samples, borrows;
    shf_status outcome;
    shf_error *error; /* for a failed `outcome`; NULL if there was no memory for it */

    /* Used only by the caller's thread. */
    char own_cache_line[64];
    chunk *current;

    /* Used only by the running job. */
    char another_cache_line[64];
    chunk *filling;
    shf_io io;
    shf_grouper grouper;
    shf_view_reader view_reader;
    shf_block_cache cache[]; /* one; or none if the shard reopens, and so must stay small */
};

static size_t chunk_size(const shf_shard_prefetcher *self) {
    return sizeof(chunk) + self->chunk_samples * sizeof(shf_sample *);
}

static void free_chunk(chunk *self) {
    if (!self)
        return;
    while (self->taken < self->count)
        shf_sample_abandon(self->samples[self->taken++]);
    free(self->error);
    free(self);
}

/* Needs the lock. */
static chunk *new_chunk(shf_shard_prefetcher *self) {
    chunk *fresh = self->spare ? self->spare : malloc(chunk_size(self));
    self->spare = NULL;
    if (fresh) {
        fresh->next = NULL;
        fresh->count = fresh->taken = fresh->cost = 0;
        fresh->error = NULL;
    }
    return fresh;
}

/* Needs the lock. */
static void publish(shf_shard_prefetcher *self, chunk *full) {
    full->cost += chunk_size(self) + (full->error ? sizeof *full->error : 0);
    if (self->first)
        self->last->next = full;
    else
        self->first = full;
    self->last = full;
    self->queued_bytes += full->cost;
}

/* Borrowed payloads keep whole blocks alive, at both ends of the queue and between them. */
static bool may_read_more(const shf_shard_prefetcher *self) {
    uint64_t bytes = self->borrows ? 2 * self->queued_bytes : self->queued_bytes;
    return !self->finished && bytes < self->setup->budget.queue_bytes &&
           self->paused_at <= self->allowed;
}

/* A slow pipe must not keep finished samples from the caller. */
static void publish_early(shf_io *io) {
    shf_shard_prefetcher *self =
        (shf_shard_prefetcher *)(void *)((char *)io - offsetof(shf_shard_prefetcher, io));
    if (!self->filling || !self->filling->count)
        return;
    shf_thread_pool_lock(self->pool);
    self->held_bytes = self->grouper.archive->held_bytes;
    chunk *fresh = new_chunk(self);
    if (fresh) {
        publish(self, self->filling);
        self->filling = fresh;
        shf_thread_pool_notify(self->pool, &self->job);
    }
    shf_thread_pool_unlock(self->pool);
}

/* Ends the chunk with an error that reading can go on after. */
static shf_status add_error(shf_shard_prefetcher *self, shf_error *err) {
    shf_grouper *grouper = &self->grouper;
    if (grouper->loss == SHF_LOSS_SAMPLE && self->setup->feeds_sort &&
        shf_strings_add(&grouper->shard->skipped_keys, grouper->builder.text.data,
                        grouper->builder.key_length, NULL))
        return shf_error_nomem(err);
    self->filling->error = malloc(sizeof *err);
    if (!self->filling->error)
        return shf_error_nomem(err);
    *self->filling->error = *err;
    self->filling->loss = grouper->loss;
    return SHF_OK;
}

/* Returns SHF_OK if the shard has more to read, or else its end or the error that ended it. Only
 * the first sample may be large, up to `allowed` bytes. */
static shf_status fill_chunk(shf_shard_prefetcher *self, bool on_caller, uint64_t allowed,
                             shf_error *err) {
    shf_grouper *grouper = &self->grouper;
    uint64_t queue_bytes = self->setup->budget.queue_bytes;
    uint64_t max_bytes = shf_min(CHUNK_BYTES, queue_bytes / 4);
    uint64_t not_large = shf_max(queue_bytes, SHF_LARGE_PAYLOAD);
    if (on_caller && !self->io.reopens) {
        max_bytes = grouper->has_borrowed ? OWN_BORROWED_BYTES : OWN_CHUNK_BYTES;
        not_large = shf_max(not_large, max_bytes);
    }
    grouper->pause_above = shf_max(allowed, not_large);
    for (uint64_t cost = 0, left = self->chunk_samples; left && cost <= max_bytes; left--) {
        shf_sample *sample;
        shf_status status = shf_view_reader_next(&self->view_reader, grouper, &sample, err);
        chunk *filling = self->filling; /* publish_early() may have replaced it */
        if (status == SHF_AGAIN)
            break;
        if (status == SHF_END || (status && grouper->loss == SHF_LOSS_SHARD))
            return status;
        if (status)
            return add_error(self, err);
        filling->samples[filling->count++] = sample;
        filling->cost += sample->cost;
        cost += sample->cost;
        grouper->pause_above = not_large;
        if (on_caller && grouper->archive->may_wait)
            break; /* the next may be long in coming, and the caller has what it came for */
    }
    return SHF_OK;
}

/* Reads a chunk, without the lock. */
static shf_status read_chunk(shf_shard_prefetcher *self, bool on_caller, uint64_t allowed,
                             shf_read_stats *members) {
    shf_error error;
    shf_block_cache brief_cache;
    shf_block_cache *cache = self->cache;
    if (self->io.reopens) {
        brief_cache = (shf_block_cache){.pool = self->setup->context->pool};
        cache = &brief_cache;
    }
    self->io.cache = self->grouper.builder.cache = cache;
    shf_status status =
        self->filling ? fill_chunk(self, on_caller, allowed, &error) : shf_error_nomem(&error);
    if (shf_failed(status) && (self->error = malloc(sizeof error)))
        *self->error = error;
    shf_read_stats_members(members, &self->grouper);
    if (status || self->io.reopens)
        shf_block_cache_flush(cache);
    self->io.cache = self->grouper.builder.cache = NULL;
    return status;
}

static bool run_job(shf_job *job, bool on_caller) {
    shf_shard_prefetcher *self = (shf_shard_prefetcher *)job;
    uint64_t allowed = self->allowed;
    self->filling = new_chunk(self);
    shf_thread_pool_unlock(self->pool);

    uint64_t start = shf_now();
    shf_read_stats members = {0};
    shf_status status = read_chunk(self, on_caller, allowed, &members);
    bool saw_samples = self->grouper.ordinal > 0;
    uint64_t held_bytes = self->grouper.archive ? self->grouper.archive->held_bytes : 0;
    if (status) {
        shf_view_reader_close(&self->view_reader);
        shf_grouper_close(&self->grouper);
    }
    uint64_t elapsed = shf_now() - start;

    shf_thread_pool_lock(self->pool);
    if (self->filling && (self->filling->count || self->filling->error))
        publish(self, self->filling);
    else
        free(self->filling);
    self->filling = NULL;
    self->stats.hidden += members.hidden;
    self->stats.other += members.other;
    shf_read_stats_io(&self->stats, &self->io, elapsed);
    self->saw_samples = saw_samples;
    self->borrows = self->grouper.has_borrowed;
    self->paused_at = self->grouper.paused_at;
    self->held_bytes = shf_max(self->held_bytes, held_bytes);
    self->outcome = status;
    self->finished = status != SHF_OK;
    /* A download reads ahead by itself, so until its turn, a job that would only copy it stops. */
    return may_read_more(self) &&
           (self->is_active || !self->borrows || !self->grouper.archive->may_wait);
}

static void set_up_io(shf_shard_prefetcher *self) {
    const shf_shard_prefetcher_setup *setup = self->setup;
    self->io = shf_io_of(setup->context);
    self->io.cancel = &setup->stop;
    self->io.small_buffers = setup->small_buffers;
    self->io.buffer_size = setup->budget.buffer_size;
    self->io.reopens = setup->budget.reopens;
    self->io.cached = true;
    self->io.concurrent_shards = setup->budget.concurrent_shards;
    self->io.in_order = setup->budget.in_order;
    self->io.is_active = &self->is_active;
    self->io.queued_at = shf_now();
    self->io.before_wait = publish_early;
}

shf_shard_prefetcher *shf_shard_prefetcher_new(const shf_shard_prefetcher_setup *setup,
                                               shf_shard *shard, shf_cursor after) {
    shf_context *context = setup->context;
    const char *url = shf_shard_url(shard);
    const shf_read_budget *budget = &setup->budget;
    shf_shard_prefetcher *self =
        calloc(1, sizeof *self + (budget->reopens ? 0 : sizeof(shf_block_cache)));
    if (!self)
        return NULL;
    self->job.run = run_job;
    self->setup = setup;
    self->pool = shf_url_is_local(url) ? &context->file_threads : &context->network_threads;
    self->is_command = !shf_url_is_local(url) && !shf_url_is_remote(url);
    self->chunk_samples = CHUNK_SAMPLES;
    if (budget->reopens)
        self->chunk_samples =
            shf_min(MIN_CHUNK_SAMPLES + budget->queue_bytes / 4 / SHF_SAMPLE_COST, CHUNK_SAMPLES);
    else
        self->cache->pool = context->pool;
    set_up_io(self);
    shf_grouper_init(&self->grouper, shard, &self->io, shf_selector_for(shard, &setup->selector),
                     setup->may_share_blocks && !setup->small_buffers);
    self->grouper.after = after;
    self->grouper.warned = setup->feeds_sort;
    self->grouper.max_keys = budget->keys;
    if (budget->queue_bytes) {
        shf_thread_pool_lock(self->pool);
        shf_thread_pool_submit(self->pool, &self->job);
        shf_thread_pool_unlock(self->pool);
    }
    return self;
}

void shf_shard_prefetcher_free(shf_shard_prefetcher *self) {
    if (!self)
        return;
    shf_thread_pool_lock(self->pool);
    shf_thread_pool_withdraw(self->pool, &self->job);
    shf_thread_pool_unlock(self->pool);
    shf_view_reader_close(&self->view_reader);
    shf_grouper_close(&self->grouper);
    if (!self->io.reopens)
        shf_block_cache_flush(self->cache);
    free_chunk(self->current);
    free(self->spare);
    while (self->first) {
        chunk *next = self->first->next;
        free_chunk(self->first);
        self->first = next;
    }
    free(self->error);
    free(self);
}

/* The read stage has looked at a path before its prefetcher is made. */
static bool may_be_pipe(const shf_shard_prefetcher *self) {
    return self->is_command || self->setup->context->has_read_pipe;
}

/* Replaces the caller's used chunk with the next. Returns SHF_END if there will be none. */
static shf_status next_chunk(shf_shard_prefetcher *self, shf_wait wait) {
    shf_thread_pool *pool = self->pool;
    if (wait == SHF_WAIT_FOR_STORAGE && may_be_pipe(self))
        wait = SHF_WAIT_NEVER;
    shf_thread_pool_lock(pool);
    if (self->current) {
        free(self->spare);
        self->spare = self->current;
    }
    if (!self->first)
        self->allowed = UINT64_MAX;
    if (!self->first && !self->finished && wait != SHF_WAIT_NEVER) {
        uint64_t start = shf_now();
        do {
            shf_thread_pool_submit(pool, &self->job);
            shf_thread_pool_await(pool, &self->job);
        } while (!self->first && !self->finished);
        shf_count(self->setup->context, SHF_TIME_WAITED, shf_now() - start);
    }
    self->current = self->first;
    if (self->current) {
        self->first = self->current->next;
        self->queued_bytes -= self->current->cost;
        self->allowed = 0;
    }
    if (may_read_more(self))
        shf_thread_pool_submit(pool, &self->job);
    shf_read_stats_report(&self->stats, self->setup->context);
    shf_status if_no_chunk = self->finished ? SHF_END : SHF_AGAIN;
    shf_thread_pool_unlock(pool);
    return self->current ? SHF_OK : if_no_chunk;
}

shf_status shf_shard_prefetcher_next(shf_shard_prefetcher *self, shf_sample **out, shf_wait wait,
                                     shf_loss *loss, shf_error *err) {
    for (;;) {
        chunk *current = self->current;
        if (current && current->taken < current->count) {
            if (current->taken + PREFETCH_DISTANCE < current->count) {
                const char *ahead = (char *)current->samples[current->taken + PREFETCH_DISTANCE];
                __builtin_prefetch(ahead);
                __builtin_prefetch(ahead + 64);
            }
            *out = current->samples[current->taken++];
            return SHF_OK;
        }
        if (current && current->error) {
            *err = *current->error;
            *loss = current->loss;
            free(current->error);
            current->error = NULL;
            return err->status;
        }
        shf_status status = next_chunk(self, wait);
        *loss = SHF_LOSS_SHARD;
        if (status == SHF_END && shf_failed(self->outcome))
            return self->error ? shf_error_copy(err, self->error) : shf_error_nomem(err);
        if (status)
            return status;
    }
}

void shf_shard_prefetcher_activate(shf_shard_prefetcher *self) {
    if (self)
        self->is_active = true;
}

void shf_shard_prefetcher_allow(shf_shard_prefetcher *self, uint64_t bytes) {
    if (!self)
        return;
    shf_thread_pool_lock(self->pool);
    self->allowed = shf_max(self->allowed, bytes);
    if (may_read_more(self))
        shf_thread_pool_submit(self->pool, &self->job);
    shf_thread_pool_unlock(self->pool);
}

uint64_t shf_shard_prefetcher_held_bytes(shf_shard_prefetcher *self) {
    shf_thread_pool_lock(self->pool);
    uint64_t bytes = self->held_bytes;
    shf_thread_pool_unlock(self->pool);
    return OPEN_SHARD_BYTES + bytes;
}

bool shf_shard_prefetcher_at_end(shf_shard_prefetcher *self) {
    shf_status status = SHF_OK;
    while (!status && (!self->current ||
                       (self->current->taken == self->current->count && !self->current->error)))
        status = next_chunk(self, SHF_WAIT_ALWAYS);
    return status == SHF_END && !shf_failed(self->outcome);
}

bool shf_shard_prefetcher_saw_samples(const shf_shard_prefetcher *self) {
    return self->saw_samples;
}
