/* What a manifest makes possible besides a loader: the order of samples without reading them, and
 * any sample by its number. Each object is used by one thread at a time, and holds its source. */
#ifndef SHARDFEED_PLAN_H
#define SHARDFEED_PLAN_H

#include <shardfeed/source.h>

/* Whether a loader reads it by plan: manifests count all of it, and no option asks for streaming.
 */
SHF_API bool shf_source_is_planned(const shf_source *source);

typedef struct shf_plan shf_plan;

/* It follows the options of the source's context, and reads no shard. With `sequence-length` or
 * `buckets`, it reads the manifests' lengths.
 *
 * With `sequence-length`, a sample below is a row, whose id is that of its first document. */
SHF_API shf_status shf_plan_new(shf_plan **out, shf_source *source, shf_error *err);
SHF_API void shf_plan_free(shf_plan *plan);

/* The samples in an epoch, over all ranks and without padding; or SHF_ENDLESS. With `buckets`, the
 * global batches. */
SHF_API uint64_t shf_plan_length(const shf_plan *plan);

typedef struct shf_sample_id {
    uint64_t number;         /* in the whole source, shard after shard */
    uint64_t shard, ordinal; /* as from shf_shard_ordinal() and shf_sample_ordinal() */
} shf_sample_id;

/* The sample at a position of an epoch. The cost does not depend on the position. It fails with
 * `buckets`, where only batches have places. */
SHF_API shf_status shf_plan_sample(shf_sample_id *out, shf_plan *plan, uint64_t epoch,
                                   uint64_t position, shf_error *err);

/* The most samples in a rank's batch: `batch-size` unless there are buckets, and at least 1. */
SHF_API uint64_t shf_plan_largest_batch(const shf_plan *plan);

typedef struct shf_bucket_info {
    double padded_length;      /* what each of its samples counts for in `batch-budget` */
    uint32_t height, width;    /* if the buckets are image shapes; else 0 */
    uint64_t batch_size;       /* of a full global batch */
    uint64_t samples, batches; /* in a pass */
} shf_bucket_info;

/* Describes the buckets, from the shortest or narrowest. Returns false past the last. */
SHF_API bool shf_plan_bucket(shf_bucket_info *out, const shf_plan *plan, size_t index);

/* A rank's share of a global batch, without padding. `out` has room for shf_plan_largest_batch()
 * ids. SHF_END past the last batch. */
SHF_API shf_status shf_plan_batch(shf_sample_id *out, size_t *count, shf_plan *plan, uint64_t epoch,
                                  uint64_t batch, uint32_t rank, shf_error *err);

/* The planned reader, for a chain of your own: this reader's samples of an epoch, padded as
 * `uneven` says. shf_iter_batch() with `batch-size` cuts them where the plan does. The chain's
 * state restores on any topology, and it keeps the plan alive. Restoring it also gives the plan
 * the state's `order-version`; chains that were made before keep their own.
 *
 * `add_stages` may be NULL. Its stages come before the padding, so all ranks get equal batches
 * whatever they leave out. They may change or drop samples, but must keep their order, add none,
 * and have no state: a `save` gives "". Other stages go after this one. One that shuffles or
 * splits, or that holds items when the state is saved, ties that state to its reader.
 *
 * With `sequence-length`, those stages see documents, which are then decoded and packed. With
 * `buckets`, give shf_iter_batch() the size shf_plan_largest_batch(). */
SHF_API shf_status shf_plan_read(shf_iter **out, shf_plan *plan, uint64_t epoch,
                                 shf_stages_fn add_stages, void *user, shf_error *err);

/* Of an epoch. Without `batch-size`, each sample is a batch. */
typedef struct shf_length {
    uint64_t samples; /* padding included */
    uint64_t batches;
    uint64_t padding; /* if no sample is filtered out or damaged */
} shf_length;

/* What one rank will get, over all of its workers. Any number may be SHF_UNKNOWN. */
typedef struct shf_forecast {
    shf_length length;
    uint64_t shards; /* that it reads from */
    uint64_t bytes;  /* as stored, taking the samples of a shard to be equal */
    bool estimated;  /* the shards and bytes are, since the epoch is too long to go through */
} shf_forecast;

/* For any source, and `count` ranks from `first`. It ignores `limit`, and reads no shard. */
SHF_API shf_status shf_source_forecast(shf_forecast *out, shf_source *source, uint64_t epoch,
                                       uint32_t first, uint32_t count, shf_error *err);

/* What an epoch, over all ranks, takes from one dataset of a spec. NaN stands for unknown. */
typedef struct shf_dataset_forecast {
    double share;  /* of the samples */
    double passes; /* how many times the dataset is read */
} shf_dataset_forecast;

/* `out` has room for each of the source's datasets. It reads no shard. */
SHF_API shf_status shf_source_forecast_datasets(shf_dataset_forecast *out, shf_source *source,
                                                shf_error *err);

typedef struct shf_lookup shf_lookup;

SHF_API shf_status shf_lookup_new(shf_lookup **out, shf_source *source, shf_error *err);
SHF_API void shf_lookup_free(shf_lookup *lookup);
SHF_API uint64_t shf_lookup_sample_count(const shf_lookup *lookup);

/* Reads a sample, which the caller frees. It follows the options for fields, but not `on-error`: a
 * failure is always returned, and the next call starts afresh. In a compressed shard, going back
 * means reading from its start. */
SHF_API shf_status shf_lookup_read(shf_sample **out, shf_lookup *lookup, uint64_t number,
                                   shf_error *err);

#endif
