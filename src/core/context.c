/* Makes contexts, and works out the settings that options leave to "auto". */
#include "core/context.h"

#include "core/cores.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum { MIN_AUTO_THREADS = 2, MAX_READING_THREADS = 4, MAX_THREADS = 1024 };

/* A few threads can read all that one caller takes. Only decoding needs more. */
static uint32_t choose_threads(const shf_config *config) {
    if (config->threads != SHF_UNSET)
        return (uint32_t)config->threads;
    return (uint32_t)shf_max(MIN_AUTO_THREADS, shf_min(shf_affinity_cores(), MAX_READING_THREADS));
}

void shf_context_use_cores(shf_context *context) {
    shf_thread_pool *pool = &context->thread_pool;
    shf_thread_pool_lock(pool);
    if (context->config->threads == SHF_UNSET && !context->uses_cores) {
        uint64_t share = shf_cores_share(shf_cores_detect(), shf_local_ranks(context->config),
                                         context->topology.workers);
        context->threads = (uint32_t)shf_max(MIN_AUTO_THREADS, shf_min(share, MAX_THREADS));
        pool->max_threads = context->threads;
    }
    context->uses_cores = true;
    shf_thread_pool_unlock(pool);
}

/* The next shuffle block is read ahead too, so this stays small beside the shuffle buffer. */
static uint64_t choose_prefetch(const shf_config *config, uint64_t shuffle_buffer) {
    if (config->prefetch != SHF_UNSET)
        return config->prefetch;
    uint64_t share = shf_max(shuffle_buffer / 8, 4 * SHF_MIB);
    return shf_min(config->shuffle == SHF_SHUFFLE_NONE ? UINT64_MAX : share, 32 * SHF_MIB);
}

static shf_status choose_seed(shf_context *context, shf_error *err) {
    if (context->config->seed == SHF_UNSET && !context->config->resample &&
        context->config->mode == SHF_MODE_NONE && shf_reader_count(context->topology) > 1)
        return shf_fail(err, SHF_ERR_USAGE,
                        "with `seed=random`, the readers would not agree on how to split the "
                        "shards; give them all one seed, or use `resample`");
    context->seed = context->config->seed;
    if (context->seed == SHF_UNSET) {
        context->seed = shf_fresh_seed() >> 11; /* fits a double, and so any JSON reader */
        shf_warn(context, SHF_OK, "drew the seed %" PRIu64 "; give it as `seed` to repeat this run",
                 context->seed);
    }
    return SHF_OK;
}

static void derive_settings(shf_context *context) {
    const shf_config *config = context->config;
    context->threads = choose_threads(config);
    context->shuffle_buffer =
        config->shuffle_buffer == SHF_UNSET ? 128 * SHF_MIB : config->shuffle_buffer;
    context->prefetch = choose_prefetch(config, context->shuffle_buffer);
}

static void init_threads(shf_context *context) {
    size_t threads = context->threads > 1 ? context->threads : 0;
    shf_thread_pool_init(&context->thread_pool, threads);
    shf_thread_pool_init(&context->file_threads, threads);
    shf_thread_pool_init(&context->network_threads,
                         threads ? shf_max(context->config->connections, MAX_READING_THREADS) : 0);
    shf_notice_deliver_during_waits(context, &context->thread_pool);
    shf_notice_deliver_during_waits(context, &context->file_threads);
    shf_notice_deliver_during_waits(context, &context->network_threads);
}

static void destroy_threads(shf_context *context) {
    shf_thread_pool_destroy(&context->thread_pool);
    shf_thread_pool_destroy(&context->file_threads);
    shf_thread_pool_destroy(&context->network_threads);
    if (context->http_client)
        context->free_http_client(context->http_client);
    context->http_client = NULL;
    if (context->cache_space)
        context->free_cache_space(context->cache_space);
    context->cache_space = NULL;
    context->uses_cores = false;
}

static shf_status init_context(shf_context *context, const shf_options *options, shf_error *err) {
    SHF_TRY(shf_cancel_init(&context->cancel, NULL, err));
    SHF_TRY(shf_options_copy(&context->options, options, err));
    SHF_TRY(shf_options_apply_environment(context->options, err));
    const shf_config *config = context->config = shf_options_config(context->options);
    context->made_at = shf_wall_time();
    derive_settings(context);
    context->pool = shf_block_pool_new();
    context->tensor_pool = shf_tensor_pool_new(NULL);
    context->sample_tensor_pool = shf_tensor_pool_new(NULL);
    if (!context->pool || !context->tensor_pool || !context->sample_tensor_pool)
        return shf_error_nomem(err);
    SHF_TRY(shf_topology_detect(&context->topology, config, err));
    if (shf_topology_is_suspect(context->topology, config))
        shf_warn(context, SHF_OK,
                 "WORLD_SIZE is set but RANK is not, so this process reads everything; give `rank` "
                 "and `world-size`, or in Python start torch.distributed before reading");
    return choose_seed(context, err);
}

shf_status shf_context_new(shf_context **out, const shf_options *options, shf_error *err) {
    shf_context *context = calloc(1, sizeof *context);
    *out = NULL;
    if (!context)
        return shf_error_nomem(err);
    atomic_init(&context->refcount, 1);
    context->fork_generation = shf_fork_generation();
    pthread_mutex_init(&context->notice.lock, NULL);
    shf_status status = init_context(context, options, err);
    init_threads(context);
    if (status)
        shf_context_free(context);
    else
        *out = context;
    return status;
}

static shf_status add_spec_option(shf_context *context, const char *name, const shf_strings *values,
                                  shf_error *err) {
    for (size_t i = 0; i < values->count; i++) {
        SHF_AUTO_BUF setting = {0};
        shf_buf_printf(&setting, "%s=%s", name, values->items[i]);
        SHF_TRY(shf_strings_add_buf(&context->spec_options, &setting, err));
        SHF_TRY(shf_options_set(context->options, name, values->items[i], err));
    }
    return SHF_OK;
}

shf_status shf_context_add_spec_options(shf_context *context, const shf_options *options,
                                        shf_error *err) {
    const shf_config *config = context->config;
    bool is_fresh = context->refcount <= 2 && !context->spec_options.count;
    bool had_seed = shf_options_get(context->options, "seed") != NULL;
    for (size_t row = 0; row < shf_option_count; row++) {
        const shf_option_info *option = shf_option_at(row);
        const shf_strings *values = shf_options_texts(options, row);
        bool is_callers = shf_options_texts(context->options, row)->count > 0;
        if (!values->count || (is_callers && (is_fresh || !context->spec_options.count)) ||
            (config->spec_filter && !config->spec_filter(option, config->spec_filter_user)))
            continue;
        if (!is_fresh)
            return shf_fail(err, SHF_ERR_USAGE,
                            "this spec has `options`, and its context is in use; open it with a "
                            "context of its own");
        SHF_TRY(add_spec_option(context, option->name, values, err));
    }
    if (!is_fresh || !context->spec_options.count)
        return SHF_OK;
    destroy_threads(context);
    derive_settings(context);
    init_threads(context);
    return had_seed ? SHF_OK : choose_seed(context, err);
}

const char *shf_context_spec_option(const shf_context *context, size_t index) {
    return index < context->spec_options.count ? context->spec_options.items[index] : NULL;
}

shf_context *shf_context_ref(shf_context *context) {
    atomic_fetch_add(&context->refcount, 1);
    return context;
}

void shf_context_free(shf_context *context) {
    if (!context || shf_context_is_from_parent(context) ||
        atomic_fetch_sub(&context->refcount, 1) > 1)
        return;
    destroy_threads(context);
    shf_strings_free(&context->dataset_conditions);
    shf_strings_free(&context->spec_options);
    pthread_mutex_destroy(&context->notice.lock);
    if (context->temporary_file)
        close(context->temporary_file - 1);
    shf_block_pool_close(context->pool);
    shf_tensor_pool_close(context->tensor_pool);
    shf_tensor_pool_close(context->sample_tensor_pool);
    shf_cancel_destroy(&context->cancel);
    shf_options_free(context->options);
    free(context);
}

shf_status shf_context_check(const shf_context *context, shf_error *err) {
    if (SHF_UNLIKELY(shf_context_is_from_parent(context)))
        return shf_fail(err, SHF_ERR_USAGE,
                        "this loader was made before fork(); open a new one in the child");
    return shf_cancel_check(&context->cancel, err);
}

void shf_context_cancel(shf_context *context) {
    /* A child shares the descriptor with its parent, which it must not wake. */
    if (context && !shf_context_is_from_parent(context))
        shf_cancel_fire(&context->cancel);
}

shf_status shf_context_set_allocator(shf_context *context, const shf_allocator *allocator,
                                     shf_error *err) {
    if (allocator->size < sizeof *allocator || !allocator->allocate || !allocator->release ||
        !allocator->device.type)
        return shf_fail(
            err, SHF_ERR_USAGE,
            "an allocator needs .size = sizeof(shf_allocator), .device, .allocate and .release");
    SHF_TRY(shf_context_check(context, err));
    shf_tensor_pool *tensor_pool = shf_tensor_pool_new(allocator);
    if (!tensor_pool)
        return shf_error_nomem(err);
    shf_tensor_pool_close(context->tensor_pool);
    context->tensor_pool = tensor_pool;
    return SHF_OK;
}

shf_topology shf_context_topology(const shf_context *context) {
    return context->topology;
}

uint64_t shf_context_seed(const shf_context *context) {
    return context->seed;
}

uint32_t shf_context_threads(const shf_context *context) {
    return context->threads;
}

uint64_t shf_context_counter(const shf_context *context, shf_counter counter) {
    if (!shf_counter_name(counter))
        return 0;
    return atomic_load_explicit(&context->counters[counter], memory_order_relaxed);
}

const char *shf_counter_name(shf_counter counter) {
    static const char *const names[SHF_COUNTERS] = {
        "samples",         "bytes",          "batches",       "shards",         "bytes_read",
        "skipped_samples", "skipped_shards", "filtered",      "dropped",        "padding",
        "repeated",        "hidden_members", "other_members", "warnings",       "bytes_fetched",
        "requests",        "retries",        "cache_hits",    "waited_ns",      "read_ns",
        "inflate_ns",      "walk_ns",        "map_ns",        "damaged_images", "decoded",
        "damaged_audio",
    };
    return (size_t)counter < SHF_COUNTERS ? names[counter] : NULL;
}

uint64_t shf_reader_random_key(const shf_context *context, shf_purpose purpose, uint64_t epoch) {
    uint64_t key = shf_random_key(context->seed, purpose, epoch);
    if (context->config->worker_seed != SHF_UNSET)
        return shf_random_at(key, context->config->worker_seed);
    return shf_random_at(shf_random_at(key, context->topology.rank), context->topology.worker);
}
