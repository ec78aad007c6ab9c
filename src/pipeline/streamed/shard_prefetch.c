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
    shf_error *note; /* a warning or a lost sample, which comes after the samples */
    shf_loss loss;
    shf_sample *samples[CHUNK_SAMPLES];
} chunk;

struct shf_shard_prefetcher {
    shf_job job;
    const shf_shard_prefetcher_setup *setup;
    atomic_bool is_active;

    /* Guarded by the workers' lock. Once `finished`, so is the outcome. */
    chunk *first, *last, *spare;
    uint64_t queued;
    shf_read_stats stats;
    bool finished, saw_samples, borrows;
    shf_status outcome;

    /* The caller's. */
    char own_cache_line[64];
    chunk *current;

    /* The running job's. */
    char another_cache_line[64];
    chunk *filling;
    shf_io io;
    shf_block_cache cache;
    shf_grouper grouper;
    shf_error error;
};

static shf_thread_pool *workers_of(const shf_shard_prefetcher *lane) {
    return &lane->setup->context->thread_pool;
}

static void free_chunk(chunk *self) {
    if (!self)
        return;
    while (self->taken < self->count)
        shf_sample_abandon(self->samples[self->taken++]);
    free(self->note);
    free(self);
}

/* Needs the lock. */
static chunk *take_spare(shf_shard_prefetcher *lane) {
    chunk *self = lane->spare ? lane->spare : malloc(sizeof *self);
    lane->spare = NULL;
    if (self) {
        self->next = NULL;
        self->count = self->taken = self->cost = 0;
        self->note = NULL;
    }
    return self;
}

/* Needs the lock. */
static void publish(shf_shard_prefetcher *lane, chunk *full) {
    full->cost += sizeof *full + (full->note ? sizeof *full->note : 0);
    *(lane->first ? &lane->last->next : &lane->first) = full;
    lane->last = full;
    lane->queued += full->cost;
}

/* Borrowed payloads keep whole blocks alive, at both ends of the queue and between them. */
static bool has_room(const shf_shard_prefetcher *lane) {
    uint64_t held = lane->borrows ? 2 * lane->queued : lane->queued;
    return !lane->finished && held < lane->setup->budget;
}

/* A slow pipe must not keep finished samples from the caller. */
static void publish_early(shf_io *io) {
    shf_shard_prefetcher *lane =
        (shf_shard_prefetcher *)(void *)((char *)io - offsetof(shf_shard_prefetcher, io));
    if (!lane->filling || !lane->filling->count)
        return;
    shf_thread_pool_lock(workers_of(lane));
    chunk *fresh = take_spare(lane);
    if (fresh) {
        publish(lane, lane->filling);
        lane->filling = fresh;
        shf_thread_pool_notify(workers_of(lane), &lane->job);
    }
    shf_thread_pool_unlock(workers_of(lane));
}

/* Fills a chunk. Returns SHF_OK if the shard has more to give, or else its outcome. */
static shf_status fill(shf_shard_prefetcher *lane, bool on_caller) {
    shf_grouper *grouper = &lane->grouper;
    uint64_t most = !on_caller              ? shf_min(CHUNK_BYTES, lane->setup->budget / 4)
                    : grouper->has_borrowed ? OWN_BORROWED_BYTES
                                            : OWN_CHUNK_BYTES;
    for (uint64_t cost = 0, count = 0; count < CHUNK_SAMPLES && cost <= most; count++) {
        shf_sample *sample;
        shf_status status = shf_grouper_next(grouper, &sample, &lane->error);
        chunk *filling = lane->filling;
        if (status == SHF_END || (status && grouper->loss == SHF_LOSS_SHARD))
            return status;
        if (status) {
            if (grouper->loss == SHF_LOSS_SAMPLE && lane->io.config->sort &&
                shf_strings_add(&grouper->shard->lost_keys, grouper->builder.text.data,
                                grouper->builder.key_length, NULL))
                return shf_error_nomem(&lane->error);
            filling->note = malloc(sizeof *filling->note);
            if (!filling->note)
                return shf_error_nomem(&lane->error);
            *filling->note = lane->error;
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

static bool run(shf_job *job, bool on_caller) {
    shf_shard_prefetcher *lane = (shf_shard_prefetcher *)job;
    shf_io *io = &lane->io;
    lane->filling = take_spare(lane);
    shf_thread_pool_unlock(workers_of(lane));

    uint64_t start = shf_now();
    shf_status status = lane->filling ? fill(lane, on_caller) : shf_error_nomem(&lane->error);
    bool saw_samples = lane->grouper.ordinal > 0;
    shf_read_stats members = {0};
    shf_read_stats_members(&members, &lane->grouper);

    if (status) {
        shf_grouper_close(&lane->grouper);
        shf_block_cache_flush(&lane->cache);
    }
    uint64_t elapsed = shf_now() - start;

    shf_thread_pool_lock(workers_of(lane));
    if (lane->filling)
        publish(lane, lane->filling);
    lane->filling = NULL;
    lane->stats.hidden += members.hidden;
    lane->stats.other += members.other;
    shf_read_stats_io(&lane->stats, io, elapsed);
    lane->saw_samples = saw_samples;
    lane->borrows = lane->grouper.has_borrowed;
    lane->outcome = status;
    lane->finished = status != SHF_OK;
    /* A download reads ahead by itself. Until its turn, a lane that would only copy it waits. */
    return has_room(lane) &&
           (lane->is_active || !lane->borrows || !lane->grouper.archive->may_wait);
}

shf_shard_prefetcher *shf_shard_prefetcher_new(const shf_shard_prefetcher_setup *setup,
                                               shf_shard *shard, shf_cursor after) {
    shf_shard_prefetcher *lane = calloc(1, sizeof *lane);
    if (!lane)
        return NULL;
    lane->job.run = run;
    lane->setup = setup;

    lane->io = shf_io_of(setup->context);
    lane->io.cancel = &setup->stop;
    lane->io.cache = &lane->cache;
    lane->io.small_buffers = setup->small_buffers;
    lane->io.cached = true;
    lane->io.concurrent_shards = setup->interleave - 1;
    lane->io.is_active = &lane->is_active;
    lane->io.before_wait = publish_early;
    lane->cache.pool = setup->context->pool;
    shf_grouper_init(&lane->grouper, shard, &lane->io, &setup->selector,
                     setup->may_share_blocks && !setup->small_buffers);
    lane->grouper.after = after;
    lane->grouper.warned = setup->context->config->sort; /* keys may come back */
    if (setup->budget) {
        shf_thread_pool_lock(workers_of(lane));
        shf_thread_pool_submit(workers_of(lane), &lane->job);
        shf_thread_pool_unlock(workers_of(lane));
    }
    return lane;
}

void shf_shard_prefetcher_free(shf_shard_prefetcher *lane) {
    if (!lane)
        return;
    shf_thread_pool_lock(workers_of(lane));
    shf_thread_pool_withdraw(workers_of(lane), &lane->job);
    shf_thread_pool_unlock(workers_of(lane));
    shf_grouper_close(&lane->grouper);
    shf_block_cache_flush(&lane->cache);
    free_chunk(lane->current);
    free(lane->spare);
    while (lane->first) {
        chunk *next = lane->first->next;
        free_chunk(lane->first);
        lane->first = next;
    }

    free(lane);
}

/* Replaces the caller's spent chunk with the next. SHF_END if there will be none. */
static shf_status next_chunk(shf_shard_prefetcher *lane, shf_wait wait) {
    shf_thread_pool *workers = workers_of(lane);
    shf_thread_pool_lock(workers);
    if (lane->current) {
        free(lane->spare);
        lane->spare = lane->current;
    }
    if (!lane->first && !lane->finished && wait != SHF_WAIT_NEVER) {
        uint64_t start = shf_now();
        do {
            shf_thread_pool_submit(workers, &lane->job);
            shf_thread_pool_await(workers, &lane->job);
        } while (!lane->first && !lane->finished);
        shf_count(lane->setup->context, SHF_TIME_WAITED, shf_now() - start);
    }
    lane->current = lane->first;
    if (lane->current) {
        lane->first = lane->current->next;
        lane->queued -= lane->current->cost;
    }
    if (has_room(lane))
        shf_thread_pool_submit(workers, &lane->job);
    shf_read_stats_report(&lane->stats, lane->setup->context);
    shf_status status = lane->current ? SHF_OK : lane->finished ? SHF_END : SHF_AGAIN;
    shf_thread_pool_unlock(workers);
    return status;
}

shf_status shf_shard_prefetcher_next(shf_shard_prefetcher *lane, shf_sample **out, shf_wait wait,
                                     shf_loss *loss, shf_error *err) {
    for (;;) {
        chunk *current = lane->current;
        if (current && current->taken < current->count) {
            if (current->taken + PREFETCH_DISTANCE < current->count) {
                const char *ahead = (char *)current->samples[current->taken + PREFETCH_DISTANCE];
                __builtin_prefetch(ahead);
                __builtin_prefetch(ahead + 64);
            }
            *out = current->samples[current->taken++];

            return SHF_OK;
        }
        if (current && current->note) {
            *err = *current->note;
            *loss = current->loss;
            free(current->note);
            current->note = NULL;
            return err->status;
        }
        shf_status status = next_chunk(lane, wait);
        *loss = SHF_LOSS_SHARD;
        if (status == SHF_END && shf_failed(lane->outcome))
            return shf_error_copy(err, &lane->error);
        if (status)
            return status;
    }
}

void shf_shard_prefetcher_activate(shf_shard_prefetcher *lane) {
    lane->is_active = true;
}

bool shf_shard_prefetcher_is_spent(shf_shard_prefetcher *lane) {
    shf_status status = SHF_OK;
    while (!status && (!lane->current ||
                       (lane->current->taken == lane->current->count && !lane->current->note)))
        status = next_chunk(lane, SHF_WAIT_ALWAYS);
    return status == SHF_END && !shf_failed(lane->outcome);
}

bool shf_shard_prefetcher_saw_samples(const shf_shard_prefetcher *lane) {
    return lane->saw_samples;
}
