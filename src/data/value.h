/* What the library does with values besides the public calls. */
#ifndef SHF_DATA_VALUE_H
#define SHF_DATA_VALUE_H

#include "data/tensor.h"

#include <shardfeed/value.h>

/* Makes a value of text or bytes, with a copy of `data`. */
static inline shf_status shf_value_of_data(shf_value **out, shf_value_kind kind, const void *data,
                                           size_t size, shf_error *err) {
    return shf_value_new(out, &(shf_value){.kind = kind, .data = data, .size = size}, err);
}

/* Takes over `tensor`, whose making gave `status`. */
shf_status shf_value_of_tensor(shf_value **out, shf_tensor *tensor, shf_status status,
                               shf_error *err);

/* Adds `item`, whose making gave `status`, under a text key. */
shf_status shf_value_put(shf_value *dict, const char *key, shf_value *item, shf_status status,
                         shf_error *err);

/* The copy has tensors of its own. */
shf_status shf_value_copy(shf_value **out, const shf_value *value, shf_error *err);

/* About the memory of its data. Accepts NULL. */
uint64_t shf_value_size(const shf_value *value);

bool shf_value_is_container(const shf_value *value);

/* Adds a key as it reads in a path. */
void shf_value_name(shf_buf *out, const shf_value *key);

#endif
