/* Samples and batches.
 *
 * Both belong to whoever received them, stay valid after their loader is freed, and may be moved to
 * and freed on any thread. Getters lend, until the sample is changed or freed.
 *
 * In a chain that neither shuffles, filters nor maps, neighbouring samples' large fields may share
 * a block of 2 MiB. To keep a few samples out of many, keep copies from shf_sample_copy(). */
#ifndef SHARDFEED_SAMPLE_H
#define SHARDFEED_SAMPLE_H

#include <shardfeed/shard.h>

typedef struct shf_sample shf_sample;
typedef struct shf_batch shf_batch;

/* A view. A zero byte follows the data, so text can be used as a C string. */
typedef struct shf_field {
    const char *name;
    const void *data;
    size_t size;
} shf_field;

/* An empty sample, for a writer or a stage of your own. */
SHF_API shf_status shf_sample_new(shf_sample **out, const char *key, shf_error *err);
SHF_API shf_status shf_sample_copy(shf_sample **out, const shf_sample *sample, shf_error *err);

/* For a watched directory, this is the receipt: a shard is deleted or marked done once all of its
 * samples have been freed. */
SHF_API void shf_sample_free(shf_sample *sample);

/* Frees a sample that you could not use. If it came from a watched directory, its shard goes back
 * in the queue. */
SHF_API void shf_sample_abandon(shf_sample *sample);

SHF_API const char *shf_sample_key(const shf_sample *sample);

/* Its shard, lent; NULL for a sample made with shf_sample_new(). */
SHF_API const shf_shard *shf_sample_shard(const shf_sample *sample);

/* Its shard's URL and dataset name, or "". */
SHF_API const char *shf_sample_url(const shf_sample *sample);
SHF_API const char *shf_sample_dataset(const shf_sample *sample);

/* Its place in the shard. With the shard's ordinal, this identifies it in the whole source. */
SHF_API uint64_t shf_sample_ordinal(const shf_sample *sample);

/* Both in one number: the shard's ordinal times 2^32, plus its own. It is the same on every rank,
 * in every epoch, streamed and by plan. */
SHF_API uint64_t shf_sample_identifier(const shf_sample *sample);

/* Has the sample carry `data`, in place of any other, until it is freed. `release` is then called
 * on the thread that frees it. Copies, such as padding, carry nothing. On failure `data` is still
 * the caller's. */
SHF_API shf_status shf_sample_attach(shf_sample *sample, void *data, void (*release)(void *data),
                                     shf_error *err);

/* That data, or NULL. */
SHF_API void *shf_sample_attachment(const shf_sample *sample);

/* True for a copy that `uneven=pad` added. Leave it out of losses and metrics. */
SHF_API bool shf_sample_is_padding(const shf_sample *sample);

/* Fields are in the order of the `fields` option, or else of the shard. */
SHF_API size_t shf_sample_field_count(const shf_sample *sample);

/* NULL if there is no such field. */
SHF_API const shf_field *shf_sample_field(const shf_sample *sample, size_t index);
SHF_API const shf_field *shf_sample_find(const shf_sample *sample, const char *name);

/* Adds or replaces a field, with a copy of `data`. Any decoded value of it goes. */
SHF_API shf_status shf_sample_set(shf_sample *sample, const char *name, const void *data,
                                  size_t size, shf_error *err);

/* Returns whether the field was there. */
SHF_API bool shf_sample_remove(shf_sample *sample, const char *name);

SHF_API size_t shf_batch_sample_count(const shf_batch *batch);

/* Lent. NULL past the end. */
SHF_API const shf_sample *shf_batch_sample(const shf_batch *batch, size_t index);

/* These free or abandon each of its samples. */
SHF_API void shf_batch_free(shf_batch *batch);
SHF_API void shf_batch_abandon(shf_batch *batch);

#endif
