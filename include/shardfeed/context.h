/* What the stages of one pipeline share: options, topology, threads, counters and cancellation.
 *
 * A context and everything made from it is used by one thread at a time, except where a function
 * says otherwise. After fork(), the child makes its own. */
#ifndef SHARDFEED_CONTEXT_H
#define SHARDFEED_CONTEXT_H

#include <shardfeed/options.h>

typedef struct shf_context shf_context;

/* Copies `options` (NULL for the defaults) and reads the launcher's environment variables. No
 * thread starts until one is needed. */
SHF_API shf_status shf_context_new(shf_context **out, const shf_options *options, shf_error *err);

/* Sources and iterators keep their context alive, so they can be freed in any order. */
SHF_API void shf_context_free(shf_context *context);

/* Makes the current and every later call for an item return SHF_ERR_CANCELLED. Safe from any
 * thread and from a signal handler. */
SHF_API void shf_context_cancel(shf_context *context);

/* Has the calling thread run `callback` about ten times a second while it waits in the library, so
 * that it can look for a reason to cancel. It must not use what is being waited for. NULL ends
 * that. */
typedef void (*shf_wait_fn)(void *user);
SHF_API void shf_thread_on_wait(shf_wait_fn callback, void *user);

typedef struct shf_topology {
    uint32_t rank, world_size;
    uint32_t worker, workers;
} shf_topology;

SHF_API shf_topology shf_context_topology(const shf_context *context);

/* A setting that a spec's `options` added to the context, such as "batch-size=64"; lent. NULL past
 * the last. Such a spec must be the context's only source. */
SHF_API const char *shf_context_spec_option(const shf_context *context, size_t index);

/* The seed in use; with `seed=random`, the one that was drawn. */
SHF_API uint64_t shf_context_seed(const shf_context *context);

/* How many threads work, with `threads=auto` worked out. That may change when the first stage that
 * decodes or maps is made. */
SHF_API uint32_t shf_context_threads(const shf_context *context);

/* The numbers never change. Times are in nanoseconds. */
typedef enum shf_counter {
    SHF_COUNT_SAMPLES,         /* handed to the caller */
    SHF_COUNT_BYTES,           /* of those samples' fields */
    SHF_COUNT_BATCHES,         /* handed to the caller */
    SHF_COUNT_SHARDS,          /* read to their end */
    SHF_COUNT_BYTES_READ,      /* from storage, before inflating */
    SHF_COUNT_SKIPPED_SAMPLES, /* lost to an error under `on-error` */
    SHF_COUNT_SKIPPED_SHARDS,  /* given up, wholly or in part, under `on-error` */
    SHF_COUNT_FILTERED,        /* samples that a filter or a map left out */
    SHF_COUNT_DROPPED,         /* samples of a last, short batch under `uneven=drop` */
    SHF_COUNT_PADDING,         /* samples added under `uneven=pad` */
    SHF_COUNT_REPEATED,        /* samples given again to keep the shares of a mix */
    SHF_COUNT_HIDDEN_MEMBERS,  /* such as .DS_Store and ._a.jpg */
    SHF_COUNT_OTHER_MEMBERS,   /* files with no field name, such as README */
    SHF_COUNT_WARNINGS,
    SHF_COUNT_BYTES_FETCHED, /* of objects, over HTTP */
    SHF_COUNT_REQUESTS,
    SHF_COUNT_RETRIES,
    SHF_COUNT_CACHE_HITS, /* shards */
    SHF_TIME_WAITED,      /* the caller, for data that was not ready */
    SHF_TIME_READ,        /* all threads, in storage */
    SHF_TIME_INFLATE,     /* all threads, decompressing */
    SHF_TIME_WALK,        /* all threads, parsing headers and building samples */
    SHF_TIME_MAP,         /* all threads, decoding and in map callbacks */

    SHF_COUNT_DAMAGED_IMAGES, /* decoded under `image-damaged=keep` */
    SHF_COUNT_DECODED,      /* samples that were decoded or mapped, those ahead of the caller too */
    SHF_COUNT_DAMAGED_AUDIO /* decoded under `audio-damaged=keep` */
} shf_counter;

/* Safe from any thread. */
SHF_API uint64_t shf_context_counter(const shf_context *context, shf_counter counter);

/* A name such as "skipped_samples", or NULL past the last counter. */
SHF_API const char *shf_counter_name(shf_counter counter);

/* Only the library makes these. */
typedef struct shf_bottleneck {
    const char *limit;  /* "consumer", "decode", "inflate", "tar", "network" or "storage" */
    const char *advice; /* the options that would help, as the command spells them */
} shf_bottleneck;

/* What has limited the speed so far. `waited_share` is the part of its time, from 0 to 1, that the
 * caller spent waiting for data, as by SHF_TIME_WAITED. The result is static. Safe from any thread.
 */
SHF_API const shf_bottleneck *shf_context_bottleneck(const shf_context *context,
                                                     double waited_share);

#endif
