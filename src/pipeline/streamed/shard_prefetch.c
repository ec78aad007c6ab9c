/* Reads a shard in chunks of samples, and hands them from a thread to the caller. */
#include "pipeline/streamed/shard_prefetch.h"

#include "tar/read_stats.h"
#include "util/util.h"

#include <stdlib.h>

enum {
    CHUNK_SAMPLES = 512,

    /* Large enough that waking another thread for each chunk costs little. */
    CHUNK_BYTES = 2 << 20,

    /* The caller's own chunks are small, so that they are still in its cache when it uses them. */
    OWN_CHUNK_BYTES = 32 << 10,
    OWN_BORROWED_BYTES = 768 << 10,

    PREFETCH_DISTANCE = 4
};

typedef struct chunk {
    struct chunk *next;
    size_t count, taken;
    uint64_t cost;
    shf_error *error; /* a warning or a skipped sample, which comes after the samples */
    shf_loss loss;
    shf_sample *samples[CHUNK_SAMPLES];
} chunk;

struct shf_shard_prefetcher {
    shf_job job;
    const shf_shard_prefetcher_setup *setup;
    atomic_bool is_active;

    /* Guarded by the thread pool's lock. Once `finished`, `outcome` and `error` are final. */
    chunk *first, *last, *spare;
    uint64_t queued_bytes;
    shf_read_stats stats;
    bool finished, saw_samples, borrows;
    shf_status outcome;

    /* Used only by the caller's thread. */
    char own_cache_line[64];
    chunk *current;

    /* Used only by the running job. */
    char another_cache_line[64];
    chunk *filling;
    shf_io io;
    shf_block_cache cache;
    shf_grouper grouper;
    shf_error error;
};

static shf_thread_pool *pool_of(const shf_shard_prefetcher *self) {
    return &self->setup->context->thread_pool;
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
    chunk *fresh = self->spare ? self->spare : malloc(sizeof *fresh);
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
    full->cost += sizeof *full + (full->error ? sizeof *full->error : 0);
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
    return !self->finished && bytes < self->setup->budget;
}

/* A slow pipe must not keep finished samples from the caller. */
static void publish_early(shf_io *io) {
    shf_shard_prefetcher *self =
        (shf_shard_prefetcher *)(void *)((char *)io - offsetof(shf_shard_prefetcher, io));
    if (!self->filling || !self->filling->count)
        return;
    shf_thread_pool_lock(pool_of(self));
    chunk *fresh = new_chunk(self);
    if (fresh) {
        publish(self, self->filling);
        self->filling = fresh;
        shf_thread_pool_notify(pool_of(self), &self->job);
    }
    shf_thread_pool_unlock(pool_of(self));
}

/* Returns SHF_OK if the shard has more to read, or else its end or the error that ended it. */
static shf_status fill_chunk(shf_shard_prefetcher *self, bool on_caller) {
    shf_grouper *grouper = &self->grouper;
    uint64_t max_bytes = shf_min(CHUNK_BYTES, self->setup->budget / 4);
    if (on_caller)
        max_bytes = grouper->has_borrowed ? OWN_BORROWED_BYTES : OWN_CHUNK_BYTES;
    for (uint64_t cost = 0, count = 0; count < CHUNK_SAMPLES && cost <= max_bytes; count++) {
        shf_sample *sample;
        shf_status status = shf_grouper_next(grouper, &sample, &self->error);
        chunk *filling = self->filling; /* publish_early() may have replaced it */
        if (status == SHF_END || (status && grouper->loss == SHF_LOSS_SHARD))
            return status;
        if (status) {
            if (grouper->loss == SHF_LOSS_SAMPLE && self->setup->feeds_sort &&
                shf_strings_add(&grouper->shard->skipped_keys, grouper->builder.text.data,
                                grouper->builder.key_length, NULL))
                return shf_error_nomem(&self->error);
            filling->error = malloc(sizeof *filling->error);
            if (!filling->error)
                return shf_error_nomem(&self->error);
            *filling->error = self->error;
            filling->loss = grouper->loss;
            break;
        }
        filling->samples[filling->count++] = sample;
        filling->cost += sample->cost;
        cost += sample->cost;
        if (on_caller && grouper->archive->may_wait)
            break; /* the next may be long in coming, and the caller has what it came for */
    }
    return SHF_OK;
}

static bool run_job(shf_job *job, bool on_caller) {
    shf_shard_prefetcher *self = (shf_shard_prefetcher *)job;
    self->filling = new_chunk(self);
    shf_thread_pool_unlock(pool_of(self));

    uint64_t start = shf_now();
    shf_status status = self->filling ? fill_chunk(self, on_caller) : shf_error_nomem(&self->error);
    bool saw_samples = self->grouper.ordinal > 0;
    shf_read_stats members = {0};
    shf_read_stats_members(&members, &self->grouper);
    if (status) {
        shf_grouper_close(&self->grouper);
        shf_block_cache_flush(&self->cache);
    }
    uint64_t elapsed = shf_now() - start;

    shf_thread_pool_lock(pool_of(self));
    if (self->filling)
        publish(self, self->filling);
    self->filling = NULL;
    self->stats.hidden += members.hidden;
    self->stats.other += members.other;
    shf_read_stats_io(&self->stats, &self->io, elapsed);
    self->saw_samples = saw_samples;
    self->borrows = self->grouper.has_borrowed;
    self->outcome = status;
    self->finished = status != SHF_OK;
    /* A download reads ahead by itself, so until its turn, a job that would only copy it stops. */
    return may_read_more(self) &&
           (self->is_active || !self->borrows || !self->grouper.archive->may_wait);
}

shf_shard_prefetcher *shf_shard_prefetcher_new(const shf_shard_prefetcher_setup *setup,
                                               shf_shard *shard, shf_cursor after) {
    shf_shard_prefetcher *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->job.run = run_job;
    self->setup = setup;

    self->io = shf_io_of(setup->context);
    self->io.cancel = &setup->stop;
    self->io.cache = &self->cache;
    self->io.small_buffers = setup->small_buffers;
    self->io.cached = true;
    self->io.concurrent_shards = setup->interleave - 1;
    self->io.is_active = &self->is_active;
    self->io.before_wait = publish_early;
    self->cache.pool = setup->context->pool;
    shf_grouper_init(&self->grouper, shard, &self->io, &setup->selector,
                     setup->may_share_blocks && !setup->small_buffers);
    self->grouper.after = after;
    self->grouper.warned = setup->feeds_sort;
    if (setup->budget) {
        shf_thread_pool_lock(pool_of(self));
        shf_thread_pool_submit(pool_of(self), &self->job);
        shf_thread_pool_unlock(pool_of(self));
    }
    return self;
}

void shf_shard_prefetcher_free(shf_shard_prefetcher *self) {
    if (!self)
        return;
    shf_thread_pool_lock(pool_of(self));
    shf_thread_pool_withdraw(pool_of(self), &self->job);
    shf_thread_pool_unlock(pool_of(self));
    shf_grouper_close(&self->grouper);
    shf_block_cache_flush(&self->cache);
    free_chunk(self->current);
    free(self->spare);
    while (self->first) {
        chunk *next = self->first->next;
        free_chunk(self->first);
        self->first = next;
    }
    free(self);
}

/* Replaces the caller's used chunk with the next. Returns SHF_END if there will be none. */
static shf_status next_chunk(shf_shard_prefetcher *self, shf_wait wait) {
    shf_thread_pool *pool = pool_of(self);
    shf_thread_pool_lock(pool);
    if (self->current) {
        free(self->spare);
        self->spare = self->current;
    }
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
            return shf_error_copy(err, &self->error);
        if (status)
            return status;
    }
}

void shf_shard_prefetcher_activate(shf_shard_prefetcher *self) {
    if (self)
        self->is_active = true;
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
