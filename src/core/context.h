/* The inside of a context. */
#pragma once

#include "core/cancel.h"
#include "core/matches.h"
#include "core/notice.h"
#include "core/options/config.h"
#include "core/thread_pool.h"
#include "core/topology.h"
#include "util/fork.h"
#include "util/memory/block_pool.h"
#include "util/memory/tensor_pool.h"
#include "util/random.h"

enum { SHF_COUNTERS = SHF_COUNT_DAMAGED_AUDIO + 1 };

struct shf_context {
    /* Fixed once the source is open, and read by every thread. */
    shf_options *options;
    const shf_config *config;
    shf_strings dataset_conditions; /* each `where` of a spec's datasets, added as it is opened */
    shf_strings spec_options;       /* those that a spec has added, as "name=value" */
    shf_topology topology;
    uint64_t seed;
    uint64_t made_at; /* by shf_wall_time() */
    uint64_t prefetch;
    uint64_t shuffle_buffer;  /* when streaming */
    _Atomic uint32_t threads; /* but see shf_context_use_cores() */
    unsigned fork_generation;
    shf_block_pool *pool;
    shf_tensor_pool *tensor_pool;        /* until reading begins, the caller may replace it */
    shf_tensor_pool *sample_tensor_pool; /* for tensors that are not decoded into their batch */
    shf_cancel cancel;
    char own_cache_line[64];

    /* Reading has threads of its own, so that waiting for storage never holds up decoding, and a
     * slow server never holds up a file. */
    shf_thread_pool thread_pool; /* decodes, maps and indexes */
    shf_thread_pool file_threads, network_threads;
    bool uses_cores; /* guarded by the lock of `thread_pool` */
    atomic_uint refcount;
    void *http_client; /* made on first use, under the thread pool's lock */
    void (*free_http_client)(void *http_client);
    void *cache_space; /* likewise */
    void (*free_cache_space)(void *cache_space);
    shf_notice notice;
    shf_matches joins, masks;
    atomic_bool has_warned_of_mask;
    atomic_int cache_trouble; /* an errno for the caller's thread to warn of; -1 once it has */

    /* For copies of side-cars: a descriptor plus one, or 0 until one is made. */
    atomic_int temporary_file;
    _Atomic uint64_t temporary_file_size;

    /* For the streamed read stages. */
    _Atomic uint64_t held_by_open_shards; /* see streamed/read_budget.h */
    atomic_bool warned_of_open_shards;
    atomic_bool stdin_taken, has_read_pipe;

    /* Written only by the caller's thread, but for shf_count_shared(). */
    _Atomic uint64_t counters[SHF_COUNTERS];
    _Atomic uint64_t errors;
    uint64_t errors_unreported;
    shf_error first_unreported;
    unsigned depth; /* of nested public calls for an item */
};

shf_context *shf_context_ref(shf_context *context);

/* Sets those of `options` that the caller has not. Only the caller and the spec's source may have
 * references, since threads and sizes are worked out anew. */
shf_status shf_context_add_spec_options(shf_context *context, const shf_options *options,
                                        shf_error *err);

static inline bool shf_context_is_from_parent(const shf_context *context) {
    return shf_is_from_parent(context->fork_generation);
}

/* Cancellation, or use after fork(). */
shf_status shf_context_check(const shf_context *context, shf_error *err);

/* For a stage that decodes or maps: raises `threads=auto` to this reader's share of the cores. */
void shf_context_use_cores(shf_context *context);

/* Whether threads read and decode ahead of the caller. */
static inline bool shf_context_works_ahead(const shf_context *context) {
    return context->threads > 1 && context->prefetch > 0;
}

/* For any stage. See core/deferred.h. */
void shf_count(shf_context *context, shf_counter counter, uint64_t amount);

/* The same, for code that only ever runs on the caller's thread. */
static inline void shf_count_on_caller(shf_context *context, shf_counter counter, uint64_t amount) {
    _Atomic uint64_t *at = &context->counters[counter];
    atomic_store_explicit(at, atomic_load_explicit(at, memory_order_relaxed) + amount,
                          memory_order_relaxed);
}

/* For the counters that any thread may add to. */
static inline void shf_count_shared(shf_context *context, shf_counter counter, uint64_t amount) {
    atomic_fetch_add_explicit(&context->counters[counter], amount, memory_order_relaxed);
}

/* A key that differs between readers. */
uint64_t shf_reader_random_key(const shf_context *context, shf_purpose purpose, uint64_t epoch);

void shf_warn(shf_context *context, shf_status status, const char *format, ...) SHF_PRINTF(3, 4);
void shf_warn_about(shf_context *context, const shf_error *warning);

/* Applies the error policy to the error in `err`, which cost what `loss` says. Returns SHF_OK to
 * skip that and go on, or else the error's status. */
shf_status shf_apply_error_policy(shf_context *context, shf_loss loss, shf_error *err);

/* The same in two steps, for a caller that adds to the message once it knows the decision. */
bool shf_error_policy_skips(shf_context *context, shf_loss loss, shf_error *err);
void shf_record_skip(shf_context *context, shf_loss loss, shf_error *err);

/* Sums up, in one warning, the errors that `on-error=skip` has skipped since the last call. Also
 * warns if the cache could not be used. */
void shf_report_skips(shf_context *context);

/* Whether `on-error` has skipped any error. */
bool shf_has_skipped_errors(const shf_context *context);

/* Says that a dataset of a mix has begun to repeat. */
void shf_warn_of_repeats(shf_context *context, const char *dataset);
