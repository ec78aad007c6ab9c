/* The usual chain, assembled from options:
 *
 *     source -> split -> read -> filter -> shuffle -> decode, map -> epoch-size -> limit -> batch
 *
 * A spec with weights has a chain up to the map for each dataset, and then a mix. With a manifest:
 *
 *     plan -> read -> filter -> decode, map -> pad -> limit -> batch
 *
 * A loader is used by one thread at a time, except for shf_loader_cancel() and the counters. */
#ifndef SHARDFEED_LOADER_H
#define SHARDFEED_LOADER_H

#include <shardfeed/plan.h>
#include <shardfeed/stages.h>

typedef struct shf_loader shf_loader;

/* `source` is as for shf_source_open(). `options` may be NULL. Reading starts with the first call
 * for an item. */
SHF_API shf_status shf_loader_open(shf_loader **out, const char *source, const shf_options *options,
                                   shf_error *err);

/* Uses the options of the source's context. The caller still frees `source`. */
SHF_API shf_status shf_loader_new(shf_loader **out, shf_source *source, shf_error *err);

SHF_API void shf_loader_free(shf_loader *loader);

/* Set these before the first item, and before restoring. NULL removes the callback. */
SHF_API shf_status shf_loader_set_filter(shf_loader *loader, shf_filter_fn keep, void *user,
                                         shf_error *err);
SHF_API shf_status shf_loader_set_map(shf_loader *loader, shf_map_fn map, void *user,
                                      shf_error *err);

/* A filter that sees samples after decoding and the map. */
SHF_API shf_status shf_loader_set_late_filter(shf_loader *loader, shf_filter_fn keep, void *user,
                                              shf_error *err);

/* A map that sees samples before the shuffle and decoding, right after the filter, and on the
 * caller's thread. Unlike a filter it can fail, which follows `on-error`. Like a filter, it must
 * give the same result for a sample after a restore. */
SHF_API shf_status shf_loader_set_early_map(shf_loader *loader, shf_map_fn map, void *user,
                                            shf_error *err);

/* A map whose work is done by workers of your own, such as processes. Both functions run on the
 * caller's thread, in the samples' order, on a lent sample. A sample that was started may never be
 * finished, so keep what belongs to it with shf_sample_attach(). */
typedef struct shf_async_map {
    size_t size;  /* sizeof(shf_async_map) */
    size_t ahead; /* how many later samples are started before one is finished; at most 2^24 */

    /* Hands the sample to a worker. An error ends the chain. May be NULL. */
    shf_map_fn start;

    /* Waits for the worker, and returns what a map does. */
    shf_map_fn finish;
    void *user;
} shf_async_map;

/* It comes after the late filter. The struct is copied. A state says nothing of the samples that
 * were only started, so `ahead` changes neither the order nor what a restore gives. */
SHF_API shf_status shf_loader_set_async_map(shf_loader *loader, const shf_async_map *map,
                                            shf_error *err);

/* 63 random bits, to seed a callback's choices for a sample of the present epoch. They come from
 * the seed, the epoch and the sample's place, so they are the same after a restore and, by plan, on
 * any topology. Callbacks may call this, on any thread. */
SHF_API uint64_t shf_loader_sample_seed(const shf_loader *loader, const shf_sample *sample);

/* Stages of your own, after all those and any mix. By plan they follow shf_plan_read()'s rules. */
SHF_API shf_status shf_loader_set_stages(shf_loader *loader, shf_stages_fn add_stages, void *user,
                                         shf_error *err);

/* The next batch, which the caller frees; SHF_END at the epoch's end. Without `batch-size`, each
 * batch has one sample. */
SHF_API shf_status shf_loader_next(shf_batch **out, shf_loader *loader, shf_error *err);

/* The next sample, from a loader without `batch-size`. */
SHF_API shf_status shf_loader_next_sample(shf_sample **out, shf_loader *loader, shf_error *err);

/* Begins the next epoch. An endless stream (`epoch-size`, `repeat`, a watched directory) carries on
 * where it stopped; any other starts again in that epoch's order. */
SHF_API shf_status shf_loader_next_epoch(shf_loader *loader, shf_error *err);

/* Starts this epoch's own stream, which depends on nothing that was read before. Right after a
 * restore, naming the state's epoch changes nothing, so a loop may begin each epoch with this. */
SHF_API shf_status shf_loader_set_epoch(shf_loader *loader, uint64_t epoch, shf_error *err);

SHF_API uint64_t shf_loader_epoch(const shf_loader *loader);

/* How many batches it has given in this epoch, those before a restore included. */
SHF_API uint64_t shf_loader_batch_count(const shf_loader *loader);

/* This reader's whole epoch. False if that is not known: it takes a manifest or `epoch-size`, or an
 * endless stream with a `limit`. Under `uneven=exact`, filters and skips can make it shorter. */
SHF_API bool shf_loader_length(shf_length *out, const shf_loader *loader);

/* Ends this epoch after so many more samples, or SHF_ENDLESS, in place of `limit`. Call it before
 * the epoch has ended. */
SHF_API void shf_loader_set_limit(shf_loader *loader, uint64_t samples);

/* As shf_iter_save(), with the epoch. */
SHF_API shf_status shf_loader_save(char **out, shf_loader *loader, shf_error *err);

/* A loader's position, from which a state can be written later. It is cheap enough to take before
 * every item, for a caller that reads ahead or may fail to pass an item on. It is valid until the
 * loader's epoch is set or a state is restored, and is used on the loader's thread. */
typedef struct shf_bookmark shf_bookmark;

/* Moves `*bookmark` to the loader's present position, or makes one if it is NULL. */
SHF_API shf_status shf_loader_bookmark(shf_bookmark **bookmark, shf_loader *loader, shf_error *err);
SHF_API void shf_bookmark_free(shf_bookmark *bookmark);

/* The state that shf_loader_save() would have written at `bookmark`; or now, if that is NULL. */
SHF_API shf_status shf_loader_save_at(char **out, shf_loader *loader, const shf_bookmark *bookmark,
                                      shf_error *err);

/* Goes on from a saved state, at any time. On failure the loader is as it was, and the error names
 * what differs from the run that saved. docs/resume.md says what may. */
SHF_API shf_status shf_loader_restore(shf_loader *loader, const char *text, shf_error *err);

/* The same at any URL. The state replaces what is there, whole or not at all. */
SHF_API shf_status shf_loader_save_to(shf_loader *loader, const char *url, shf_error *err);
SHF_API shf_status shf_loader_restore_from(shf_loader *loader, const char *url, shf_error *err);

/* Lent: for counters and the topology. */
SHF_API shf_context *shf_loader_context(const shf_loader *loader);

/* shf_context_cancel() on that context. */
SHF_API void shf_loader_cancel(shf_loader *loader);

#endif
