/* What a field decodes to. docs/decoding.md lists the value for each extension. */
#ifndef SHARDFEED_VALUE_H
#define SHARDFEED_VALUE_H

#include <shardfeed/sample.h>
#include <shardfeed/tensor.h>

/* The numbers never change. */
typedef enum shf_value_kind {
    SHF_VALUE_NONE,
    SHF_VALUE_BOOL,    /* integer */
    SHF_VALUE_INTEGER, /* integer */
    SHF_VALUE_REAL,    /* real */
    SHF_VALUE_TEXT,    /* data and size: UTF-8, with a zero byte after it */
    SHF_VALUE_BYTES,   /* data and size */
    SHF_VALUE_LONG,    /* data and size: an integer beyond 64 bits, signed and little-endian */
    SHF_VALUE_TENSOR,  /* tensor */
    SHF_VALUE_LIST,    /* count and items */
    SHF_VALUE_TUPLE,   /* count and items */
    SHF_VALUE_DICT     /* count, keys and items, in order */
} shf_value_kind;

/* A value owns its parts. Fill in this struct yourself only as the model for shf_value_new(). */
typedef struct shf_value {
    shf_value_kind kind;
    int64_t integer;
    double real;
    const char *data;
    size_t size;
    const shf_tensor *tensor;
    size_t count;
    const struct shf_value *const *keys, *const *items;
} shf_value;

/* Copies the kind of `model`, and its number or data. A tensor is shared, not copied. A list, a
 * tuple or a dict starts empty. */
SHF_API shf_status shf_value_new(shf_value **out, const shf_value *model, shf_error *err);
SHF_API void shf_value_free(shf_value *value);

/* Appends `item`, with `key` for a dict and NULL otherwise. Takes over both, even on failure. */
SHF_API shf_status shf_value_add(shf_value *container, shf_value *key, shf_value *item,
                                 shf_error *err);

/* Returns the item of a dict that has this text as its key, borrowed; or NULL. */
SHF_API const shf_value *shf_value_find(const shf_value *dict, const char *key);

/* Whether a transform parsed the value from JSON, so that its form may differ from sample to
 * sample. Its parts do not say so. */
SHF_API bool shf_value_is_json(const shf_value *value);

/* Calls `visit` for each leaf, an empty container included, with a path such as
 * "model.layers.0.weight". A status other than SHF_OK stops the walk, and is returned. */
typedef shf_status (*shf_leaf_fn)(const char *path, const shf_value *leaf, void *user,
                                  shf_error *err);
SHF_API shf_status shf_value_walk(const shf_value *value, shf_leaf_fn visit, void *user,
                                  shf_error *err);

/* Returns the field's value, borrowed; or NULL if it has none. The field keeps its bytes. */
SHF_API const shf_value *shf_sample_value(const shf_sample *sample, size_t index);

/* Sets a field's value, and takes over `value` even on failure. A new field has no bytes, and an
 * existing field keeps its old ones, but a writer encodes the value instead. */
SHF_API shf_status shf_sample_set_value(shf_sample *sample, const char *name, shf_value *value,
                                        shf_error *err);

#endif
