/* The inside of a sample.
 *
 * One block holds this struct, the slots, and then the key, the field names and the small payloads.
 * A large payload stays in the block that the system read it into, which is its own or is shared
 * with its neighbours. */
#pragma once

#include "data/shard.h"

#include <shardfeed/sample.h>

typedef struct shf_stored_field {
    shf_field view;
    void *block; /* what to free with the field, or NULL */
} shf_stored_field;

struct shf_sample {
    _Alignas(16) shf_shard *shard; /* a reference; may be NULL */
    const char *key;
    shf_stored_field *fields;         /* right after the struct, until they outgrow that */
    struct shf_value **values;        /* NULL, or one for each of `capacity` slots */
    struct shf_sample_extras *extras; /* what few samples have; may be NULL */
    uint32_t count, capacity;
    uint64_t ordinal, offset; /* in its shard */
    uint64_t pass;            /* how many times the stream had repeated before it */
    uint64_t position; /* in the epoch, if `planned`; of a streamed row, in its first document */
    uint64_t bytes;    /* of all payloads */
    uint64_t cost;     /* see shf_field_cost() */
    double length;     /* with `buckets` */
    uint32_t bucket_height, bucket_width; /* if the buckets are image shapes; else 0 */
    uint32_t check;                       /* a hash of its key, for saved states */

    /* Counts the samples that a planned reader or a decoding stage has passed on, and wraps round.
     * A later stage sees from a gap that samples were left out. */
    uint32_t sequence;

    bool planned, padding;
    bool ends_archive; /* an end marker follows it */
    bool ends_batch;   /* by plan or in buckets: it is the last of this rank's batch */
    bool opens_shard;  /* set on one sample of each shard, so that later stages can count shards */
    bool has_blocks;   /* some field may have a block to free */
};

extern const shf_item_type shf_sample_type;

/* About the memory that a sample takes. Shuffle blocks are measured in it, so it is part of the
 * order, and never changes: SHF_SAMPLE_COST, the key's length, and this for each field. */
enum { SHF_SAMPLE_COST = 160 };
static inline uint64_t shf_field_cost(size_t name_length, uint64_t size) {
    return 48 + name_length + size;
}

/* A sample with slots for `fields` fields, followed by `extra` bytes at `*tail`, or NULL. */
static inline shf_sample *shf_sample_create(shf_block_cache *cache, size_t fields, size_t extra,
                                            char **tail) {
    shf_sample *sample =
        shf_block_new(cache, sizeof *sample + fields * sizeof(shf_stored_field) + extra);
    if (sample) {
        *sample =
            (shf_sample){.fields = (shf_stored_field *)(sample + 1), .capacity = (uint32_t)fields};
        *tail = (char *)(sample->fields + fields);
    }
    return sample;
}

/* shf_sample_set(), for a caller who fills in the data. */
shf_status shf_sample_make_room(void **out, shf_sample *sample, const char *name, size_t size,
                                shf_error *err);

/* Takes over `value`, even on failure. */
shf_status shf_sample_adopt(shf_sample *sample, size_t index, struct shf_value *value,
                            shf_error *err);

/* For a sample that has data from more shards than its own: keeps `shard` claimed, if it is, for as
 * long as the sample lives, and passes the sample's events on to it. */
shf_status shf_sample_keep_claim(shf_sample *sample, shf_shard *shard, shf_error *err);

/* Adds the event to each shard that the sample has data from. */
void shf_sample_add_event(const shf_sample *sample, unsigned event);

/* About the memory of a sample's decoded values. */
uint64_t shf_sample_decoded_size(const shf_sample *sample);

/* The key of the sample's random choices. It differs each time that an epoch gives the sample. */
uint64_t shf_sample_random_key(const shf_sample *sample, uint64_t seed, uint64_t epoch);

/* Gives an error the sample's URL, offset and key. */
void shf_error_locate_sample(shf_error *err, const shf_sample *sample);
