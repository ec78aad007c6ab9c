/* Reads JSON lists of numbers straight into an array. */
#include "transform/json/json_value.h"

#include "transform/numbers.h"
#include "util/util.h"

enum { UNKNOWN = -1 };

typedef struct builder {
    shf_json_reader reader;
    shf_shape *shape;
    char *next; /* where the next number goes */
    size_t element_size;
} builder;

static void read_number(builder *self) {
    shf_json_reader *reader = &self->reader;
    shf_json_reader_peek(reader);
    const char *start = reader->at;
    shf_dtype dtype = self->shape->dtype;
    shf_value number = shf_json_read_number(reader);
    if (reader->status)
        return;
    if (shf_store_json_number(self->next, dtype, &number))
        self->next += self->element_size;
    else
        shf_json_reader_fail(reader, "%s cannot hold %.*s, so choose another dtype",
                             shf_dtype_name(dtype), (int)shf_min((size_t)(reader->at - start), 40),
                             start);
}

/* The fast path for token ids: takes up to 256 plain integers that each have a comma after them,
 * and returns how many. It leaves anything else, and any number that does not fit, to
 * read_number(). */
static size_t read_plain_integers(builder *self) {
    enum { MAX_DIGITS = 18, BLOCK = 256 };
    int64_t numbers[BLOCK];
    const char *at = self->reader.at, *ends[BLOCK + 1] = {at};
    size_t count = 0;
    for (; count < BLOCK; count++) {
        at += *at == ' ';
        const char *start = at;
        uint64_t number = 0;
        for (; shf_is_digit(*at); at++)
            number = 10 * number + (uint64_t)(*at - '0');
        if (*at != ',' || at == start || at - start > MAX_DIGITS ||
            (*start == '0' && at - start > 1))
            break;
        numbers[count] = (int64_t)number;
        ends[count + 1] = ++at;
    }
    count = shf_convert_numbers(self->next, self->shape->dtype, numbers, SHF_DTYPE_INT64, count);
    self->next += count * self->element_size;
    self->reader.at = ends[count];
    return count;
}

/* The first list at each depth sets that axis's length, and the first number the number of axes. */
static void read_list(builder *self, size_t axis) {
    shf_json_reader *reader = &self->reader;
    shf_shape *shape = self->shape;
    int64_t length = 0;
    shf_json_reader_enter(reader, '[', "this item, like the first,");
    bool has_item = shf_json_reader_item(reader);
    if (axis + 1 == shape->ndim && shape->dims[axis] == UNKNOWN && has_item &&
        shf_json_reader_peek(reader) == '[' && shape->ndim < SHF_MAX_DIMS)
        shape->dims[shape->ndim++] = UNKNOWN;
    for (; has_item; has_item = shf_json_reader_item(reader), length++) {
        if (axis + 1 < shape->ndim) {
            read_list(self, axis + 1);
            continue;
        }
        for (size_t count; (count = read_plain_integers(self));)
            length += (int64_t)count;
        read_number(self);
    }
    if (shape->dims[axis] != UNKNOWN && shape->dims[axis] != length)
        shf_json_reader_fail(reader, "the lists of an array must all have one length");
    shape->dims[axis] = length;
}

shf_status shf_json_to_numbers(void *out, shf_shape *shape, const char *text, size_t size,
                               shf_error *err) {
    builder self = {.shape = shape, .next = out, .element_size = shf_dtype_size(shape->dtype)};
    shf_json_reader_init(&self.reader, text, size, SHF_JSON_STRICT, err);
    shape->ndim = shf_json_reader_peek(&self.reader) == '[';
    shape->dims[0] = UNKNOWN;
    if (shape->ndim)
        read_list(&self, 0);
    else
        read_number(&self);
    return shf_json_finish(&self.reader);
}
