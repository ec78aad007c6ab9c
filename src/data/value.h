/* What the library does with values besides the public calls. */
#pragma once

#include "data/tensor.h"

#include <shardfeed/value.h>

/* Makes a value of text or bytes, with a copy of `data`. */
static inline shf_status shf_value_of_data(shf_value **out, shf_value_kind kind, const void *data,
                                           size_t size, shf_error *err) {
    return shf_value_new(out, &(shf_value){.kind = kind, .data = data, .size = size}, err);
}

/* Makes a value, and takes over `tensor`. If `status`, from making the tensor, is an error, it is
 * returned. */
shf_status shf_value_of_tensor(shf_value **out, shf_tensor *tensor, shf_status status,
                               shf_error *err);

/* Adds `item` under a text key, and takes it over. `status` is as above. */
shf_status shf_value_put(shf_value *dict, const char *key, shf_value *item, shf_status status,
                         shf_error *err);

/* A deep copy: tensors' data is copied too. */
shf_status shf_value_copy(shf_value **out, const shf_value *value, shf_error *err);

/* Returns roughly the memory that a value takes. Accepts NULL. */
uint64_t shf_value_size(const shf_value *value);

/* An assigned value comes from shf_sample_set_value(), and so does not match its field's bytes as a
 * decoded value does. Both accept NULL. */
void shf_value_mark_assigned(shf_value *value);
bool shf_value_is_assigned(const shf_value *value);

void shf_value_mark_json(shf_value *value);

bool shf_value_is_container(const shf_value *value);

/* Appends a dict's key as it reads in a path. */
void shf_value_print_key(shf_buf *out, const shf_value *key);
