/* Reads and writes single numbers of any real dtype. */
#pragma once

#include <shardfeed/tensor.h>
#include <shardfeed/value.h>

/* Whether the functions below know the dtype. They know all but the complex and 8-bit floats. */
bool shf_dtype_is_real(shf_dtype dtype);
bool shf_dtype_is_float(shf_dtype dtype);

/* Both return false if the dtype cannot hold the number: an integer type holds only whole numbers
 * in its range, and a float type rounds. */
bool shf_store_integer(void *out, shf_dtype dtype, int64_t number);
bool shf_store_real(void *out, shf_dtype dtype, double number);

/* The same for a result of shf_json_read_number(). */
bool shf_store_json_number(void *out, shf_dtype dtype, const shf_value *number);

/* Converts `count` numbers in the same way, and returns the index of the first that does not fit,
 * or `count`. */
size_t shf_convert_numbers(void *out, shf_dtype to, const void *numbers, shf_dtype from,
                           size_t count);

double shf_load_real(const void *at, shf_dtype dtype);
