/* Turns the text of one JSON value into a value, or into numbers. The text is as for
 * shf_json_reader_init(). */
#pragma once

#include "data/value.h"
#include "util/text/json_reader.h"

/* Gives what Python's json.loads() gives. The result may take up to `max_size` bytes. */
shf_status shf_json_to_value(shf_value **out, const char *text, size_t size, uint64_t max_size,
                             shf_error *err);

/* Reads a number, or nested lists of numbers in the shape of an array, whose dtype is set. `out`
 * has room for size / 2 + 1 numbers. */
shf_status shf_json_to_numbers(void *out, shf_shape *shape, const char *text, size_t size,
                               shf_error *err);

/* Reads a number, true or false, into the model of a value. An integer beyond 64 bits is read as a
 * SHF_VALUE_REAL whose `data` and `size` are its digits. */
shf_value shf_json_read_number(shf_json_reader *reader);

/* shf_json_reader_end(), with the place of any error and its remedy. */
shf_status shf_json_finish(shf_json_reader *reader);
