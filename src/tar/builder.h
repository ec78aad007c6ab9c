/* Collects one sample's fields, and then makes the sample in one piece. */
#pragma once

#include "data/sample.h"
#include "tar/select.h"
#include "util/hash_table.h"

/* A smaller payload is copied into the sample itself. */
enum { SHF_LARGE_PAYLOAD = 4096 };

/* A field that has been seen, whether or not its payload is wanted. */
typedef struct shf_pending_field {
    size_t name_at, name_length, data_at; /* in the builder's text */
    uint64_t size, name_hash;
    void *block;      /* owned; has the payload if that is large, and is else NULL */
    const char *data; /* in that block */
} shf_pending_field;

/* To start, zero it and set `selector` and `cache`. */
typedef struct shf_builder {
    const shf_selector *selector;
    shf_block_cache *cache;

    /* Not NULL for one side of a join, to which `fields` is applied later: what will come before
     * the names of its fields, or "". */
    const char *prefix;

    shf_buf text; /* the key, then names and small payloads, laid out as in the sample */
    size_t key_length;
    shf_pending_field *fields;
    size_t count, capacity;
    uint64_t bytes;       /* of all the payloads */
    shf_hash_table names; /* indexes of `fields`, once there are many */
} shf_builder;

void shf_builder_free(shf_builder *builder);

/* Drops any unfinished sample, and starts a sample. */
shf_status shf_builder_begin(shf_builder *builder, const char *key, size_t length, shf_error *err);

/* Adds a field, named `name` in lower case, and points `*out` at that name until the next call. A
 * name that the sample already has is SHF_ERR_FORMAT. */
shf_status shf_builder_add(shf_builder *builder, const char **out, const char *name, size_t length,
                           shf_error *err);

/* Whether the payload of a field is wanted. */
static inline bool shf_builder_keeps(const shf_builder *builder, const char *field) {
    const shf_selector *selector = builder->selector;
    return (!selector->field_count && !selector->keeps_only_more) ||
           shf_selector_keeps(selector, builder->prefix ? builder->prefix : "", field);
}

/* Returns space for the payload of the field that was just added, or NULL when out of memory. */
void *shf_builder_payload(shf_builder *builder, size_t size);

/* The alternative without a copy: takes over a block in which `data` is the payload. */
void shf_builder_adopt(shf_builder *builder, void *block, const char *data, size_t size);

/* Makes the sample, with the fields that `fields` chooses; a missing one is SHF_ERR_FIELD. The
 * caller fills in the sample's origin. */
shf_status shf_builder_finish(shf_builder *builder, shf_sample **out, shf_error *err);
