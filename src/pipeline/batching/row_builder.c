/* Finds a document's arrays, and copies pieces of them into a row's. */
#include "pipeline/batching/row_builder.h"

#include "data/value.h"
#include "index/lengths.h"
#include "pipeline/batching/row_loops.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define SEGMENTS "__segments__"
#define POSITIONS "__positions__"

enum { MAX_ARRAYS = 32, MAX_NAME = 256 };

/* What shf_padding_find() returns for a field that `separator` does not name. */
static const shf_pad_value no_value = {.magnitude = 0, .negative = true};

static bool is_given(shf_pad_value value) {
    return value.magnitude || !value.negative;
}

/* Takes NAME from an expression that is just `len(NAME)`. */
static void add_measured_field(shf_buf *out, const char *expression) {
    static const char *const around = " \t'\"`";
    expression += strspn(expression, around);
    if (!shf_starts_with(expression, "len"))
        return;
    expression += strlen("len");
    expression += strspn(expression, " \t(");
    expression += strspn(expression, around);
    shf_buf_add(out, expression, strcspn(expression, ") \t'\"`"));
}

shf_status shf_row_builder_init(shf_row_builder *builder, const shf_source *source,
                                shf_error *err) {
    const shf_config *config = source->context->config;
    *builder = (shf_row_builder){.context = source->context, .packing = shf_packing_of(config)};
    if (config->token_field[0])
        shf_buf_set(&builder->token_field, config->token_field);
    else
        add_measured_field(&builder->token_field, config->length[0]
                                                      ? config->length
                                                      : shf_source_length_expression(source));
    SHF_TRY(shf_buf_check(&builder->token_field, err));
    SHF_TRY(shf_padding_parse(&builder->padding, config, err));
    builder->separators.value = no_value;
    return shf_padding_add_settings(&builder->separators, config->separator, "separator", err);
}

void shf_row_builder_clear(shf_row_builder *builder) {
    shf_padding_clear(&builder->padding);
    shf_padding_clear(&builder->separators);
    shf_buf_free(&builder->token_field);
    shf_batch_buffer_free(builder->buffer);
    free(builder->parts);
}

/* A field that is an array, or such a member of a field, as in an `npz`. */
typedef struct array {
    const char *field, *member; /* `member` may be NULL */
    const shf_tensor *tensor;
} array;

typedef struct arrays {
    array items[MAX_ARRAYS];
    size_t count; /* may exceed MAX_ARRAYS in a document that has not been measured */
} arrays;

static void add_if_array(arrays *list, const char *field, const char *member,
                         const shf_value *value) {
    if (!value->tensor || !value->tensor->ndim)
        return;
    if (list->count < MAX_ARRAYS)
        list->items[list->count] = (array){field, member, value->tensor};
    list->count++;
}

static void list_arrays(arrays *out, const shf_sample *document) {
    out->count = 0;
    for (size_t i = 0; i < document->count; i++) {
        const shf_value *value = shf_sample_value(document, i);
        const char *field = document->fields[i].view.name;
        if (value)
            add_if_array(out, field, NULL, value);
        for (size_t j = 0; value && value->kind == SHF_VALUE_DICT && j < value->count; j++)
            if (value->keys[j]->kind == SHF_VALUE_TEXT)
                add_if_array(out, field, value->keys[j]->data, value->items[j]);
    }
}

typedef struct array_name {
    char text[MAX_NAME];
} array_name;

/* FIELD, or FIELD.MEMBER. */
static const char *name_of(array_name *space, const array *of) {
    if (!of->member)
        return of->field;
    snprintf(space->text, sizeof space->text, "%s.%s", of->field, of->member);
    return space->text;
}

static const char *quoted_name(shf_quote *quote, const array *of) {
    array_name name;
    return shf_quoted(quote, name_of(&name, of));
}

/* Without an array of the very name, `len(json.ids)` stands for one named "ids", and a document's
 * only array needs no name. Returns NULL if none is found. */
static const array *find_tokens(const shf_row_builder *self, const arrays *list) {
    const char *wanted = shf_buf_text(&self->token_field), *dot = strrchr(wanted, '.');
    bool may_guess = !self->context->config->token_field[0];
    const array *guess = may_guess && list->count == 1 ? list->items : NULL;
    for (const array *each = list->items; each < list->items + list->count; each++) {
        array_name name;
        if (strcasecmp(name_of(&name, each), wanted) == 0)
            return each;
        if (may_guess && dot && strcasecmp(each->field, dot + 1) == 0)
            guess = each;
    }
    return guess;
}

static shf_status has_no_tokens(const arrays *list, shf_error *err) {
    shf_quote name;
    if (!list->count)
        return shf_fail(
            err, SHF_ERR_FIELD,
            "`sequence-length` packs arrays, and this sample has none; for a JSON "
            "list, add a `transform` such as 'tokens = json | get(ids) | array(int32)'");
    shf_error_set(err, SHF_ERR_FIELD,
                  "cannot tell which array has the tokens; set `token-field` to one of");
    for (size_t i = 0; i < shf_min(list->count, 8); i++)
        shf_error_append(err, "%s '%.40s'", i ? "," : "", quoted_name(&name, &list->items[i]));
    return SHF_ERR_FIELD;
}

static bool is_integer(shf_dtype dtype) {
    return dtype >= SHF_DTYPE_UINT8 && dtype <= SHF_DTYPE_INT64;
}

static shf_status check_arrays(uint64_t *length, const shf_row_builder *self, const arrays *list,
                               shf_error *err) {
    shf_quote names[2];
    if (list->count > MAX_ARRAYS)
        return shf_fail(err, SHF_ERR_LIMIT,
                        "at most %d arrays can be packed; leave some out with `fields`",
                        MAX_ARRAYS);
    const array *tokens = find_tokens(self, list);
    if (!tokens)
        return has_no_tokens(list, err);
    *length = (uint64_t)tokens->tensor->shape[0];
    for (const array *each = list->items; each < list->items + list->count; each++) {
        if (each->tensor->ndim != 1)
            return shf_fail(err, SHF_ERR_FIELD,
                            "'%s' has %zu axes, and only arrays with one can be packed; store it "
                            "flat, or leave it out with `fields`",
                            quoted_name(&names[0], each), each->tensor->ndim);
        if ((uint64_t)each->tensor->shape[0] != *length)
            return shf_fail(err, SHF_ERR_FIELD,
                            "'%s' has %" PRId64 " items and '%s' has %" PRIu64
                            ", so they cannot be packed alike; leave one out with `fields`",
                            quoted_name(&names[0], each), each->tensor->shape[0],
                            quoted_name(&names[1], tokens), *length);
    }
    return SHF_OK;
}

shf_status shf_row_builder_measure(uint64_t *out, shf_row_builder *builder,
                                   const shf_sample *document, shf_error *err) {
    arrays list;
    list_arrays(&list, document);
    builder->documents++;
    shf_status status = check_arrays(out, builder, &list, err);
    if (status)
        shf_error_locate_sample(err, document);
    return status;
}

shf_status shf_row_builder_add(shf_row_builder *builder, shf_row_part part, shf_error *err) {
    if (builder->part_count == builder->part_capacity &&
        !shf_array_reserve(&builder->parts, &builder->part_capacity, builder->part_count + 1,
                           sizeof part))
        return shf_error_nomem(err);
    builder->parts[builder->part_count++] = part;
    return SHF_OK;
}

/* One array of the row that is being made. The two elements are little-endian. */
typedef struct column {
    const shf_tensor *tensor;
    uint64_t pad[2], separator[2];
} column;

typedef struct row_job {
    shf_row_builder *builder;
    shf_sample *row;
    shf_batch_row target;
    arrays model; /* those of the first document */
    column columns[MAX_ARRAYS];
    const shf_tensor *segments, *positions;
} row_job;

/* Finds the row's place in its batch. A wrong guess only costs a copy when the batch is collated.
 */
static shf_batch_row place_in_batch(shf_row_builder *self, uint32_t sequence) {
    const shf_consumer *consumer = &self->consumer;
    if (!consumer->batch_size)
        return (shf_batch_row){0};
    uint32_t known_start = consumer->batch_start ? *consumer->batch_start : self->buffer_start;
    size_t row = (uint32_t)(sequence - known_start) % consumer->batch_size;
    uint32_t start = sequence - (uint32_t)row;
    if (!self->buffer || self->buffer_start != start) {
        shf_batch_buffer_free(self->buffer);
        self->buffer = shf_batch_buffer_new(self->context->tensor_pool, consumer->batch_size,
                                            &self->irregular);
        self->buffer_start = start;
    }
    return (shf_batch_row){self->buffer, row, 0};
}

static shf_status add_field(const shf_tensor **out, row_job *job, const char *name, shf_dtype dtype,
                            shf_error *err) {
    shf_shape shape = {dtype, 1, {(int64_t)job->builder->packing.row_length}};
    shf_tensor *tensor = NULL;
    shf_value *value;
    job->target.column = job->row->count;
    shf_status status = shf_batch_row_tensor(&tensor, job->target, &shape, err);
    SHF_TRY(shf_value_of_tensor(&value, tensor, status, err));
    *out = value->tensor;
    return shf_sample_set_value(job->row, name, value, err);
}

static shf_status encode(uint64_t *out, shf_pad_value value, shf_dtype dtype, const char *option,
                         const char *name, shf_error *err) {
    shf_quote quote;
    out[1] = 0;
    if (shf_pad_value_encode(out, value, dtype))
        return SHF_OK;
    return shf_fail(err, SHF_ERR_USAGE,
                    "the `%s` %s%" PRIu64 " does not fit '%s', which is %s; choose another value, "
                    "or another `token-dtype`",
                    option, value.negative ? "-" : "", value.magnitude, shf_quoted(&quote, name),
                    shf_dtype_name(dtype));
}

static shf_dtype output_dtype(const shf_config *config, shf_dtype stored) {
    if (!is_integer(stored) || config->token_dtype == SHF_TOKENS_STORED)
        return stored;
    return config->token_dtype == SHF_TOKENS_INT32 ? SHF_DTYPE_INT32 : SHF_DTYPE_INT64;
}

/* Where the tokens have a separator, an array with no `separator` of its own has padding. */
static shf_status add_column(row_job *job, size_t index, bool has_tokens, shf_error *err) {
    const shf_row_builder *self = job->builder;
    column *made = &job->columns[index];
    array_name space;
    shf_quote quote;
    const char *name = name_of(&space, &job->model.items[index]);
    shf_dtype dtype = output_dtype(self->context->config, job->model.items[index].tensor->dtype);
    shf_pad_value pad = shf_padding_find(&self->padding, name, "", self->padding.value);
    shf_pad_value separator =
        shf_padding_find(&self->separators, name, "", has_tokens ? self->separators.value : pad);
    SHF_TRY(encode(made->pad, pad, dtype, "pad-value", name, err));
    if (self->packing.separator && !is_given(separator))
        return shf_fail(err, SHF_ERR_USAGE,
                        "`separator` has no value for the tokens in '%s'; add one",
                        shf_quoted(&quote, name));
    if (self->packing.separator)
        SHF_TRY(encode(made->separator, separator, dtype, "separator", name, err));
    return add_field(&made->tensor, job, name, dtype, err);
}

static bool has_same_name(const array *a, const array *b) {
    if (strcmp(a->field, b->field) != 0 || !a->member != !b->member)
        return false;
    return !a->member || strcmp(a->member, b->member) == 0;
}

/* Returns the array of `list` that belongs in the row's column `index`, or NULL. */
static const array *find_match(const row_job *job, const arrays *list, size_t index) {
    for (size_t i = 0; list->count == job->model.count && i < list->count; i++) {
        const array *each = &list->items[(index + i) % list->count];
        if (has_same_name(each, &job->model.items[index]))
            return output_dtype(job->builder->context->config, each->tensor->dtype) ==
                           job->columns[index].tensor->dtype
                       ? each
                       : NULL;
    }
    return NULL;
}

static shf_status copy_array(const row_job *job, size_t index, const array *from, shf_row_part part,
                             uint64_t at, shf_error *err) {
    const column *to = &job->columns[index];
    size_t size = shf_dtype_size(to->tensor->dtype);
    char *out = (char *)to->tensor->data + at * size;
    uint64_t count = shf_min(part.count, (uint64_t)from->tensor->shape[0] - part.start);
    shf_quote name;
    if (!shf_copy_items(out, to->tensor->dtype, from->tensor, part.start, count))
        return shf_fail(err, SHF_ERR_FIELD,
                        "'%s' has a number that %s cannot represent; choose another `token-dtype`",
                        quoted_name(&name, from), shf_dtype_name(to->tensor->dtype));
    if (count < part.count)
        memcpy(out + count * size, to->separator, size);
    return SHF_OK;
}

static shf_status copy_part(const row_job *job, shf_row_part part, uint64_t at, shf_error *err) {
    arrays list;
    shf_quote key;
    list_arrays(&list, part.document);
    for (size_t i = 0; i < job->model.count; i++) {
        const array *from = find_match(job, &list, i);
        if (!from)
            return shf_fail(err, SHF_ERR_FIELD,
                            "this sample shares a row with '%s', but has other arrays or types; "
                            "name those that every sample has in `fields`",
                            shf_quoted(&key, job->row->key));
        SHF_TRY(copy_array(job, i, from, part, at, err));
    }
    return SHF_OK;
}

static void pad_from(const row_job *job, uint64_t at) {
    uint64_t count = job->builder->packing.row_length - at;
    for (const column *each = job->columns; each < job->columns + job->model.count; each++) {
        size_t size = shf_dtype_size(each->tensor->dtype);
        for (uint64_t i = 0; i < count; i++)
            memcpy((char *)each->tensor->data + (at + i) * size, each->pad, size);
    }
    memset((int32_t *)job->segments->data + at, 0, count * sizeof(int32_t));
    memset((int32_t *)job->positions->data + at, 0, count * sizeof(int32_t));
}

static shf_status fill_row(row_job *job, shf_error *err) {
    const shf_row_builder *self = job->builder;
    list_arrays(&job->model, self->parts[0].document);
    const array *tokens = find_tokens(self, &job->model);
    for (size_t i = 0; i < job->model.count; i++)
        SHF_TRY(add_column(job, i, &job->model.items[i] == tokens, err));
    SHF_TRY(add_field(&job->segments, job, SEGMENTS, SHF_DTYPE_INT32, err));
    SHF_TRY(add_field(&job->positions, job, POSITIONS, SHF_DTYPE_INT32, err));
    uint64_t at = 0;
    for (size_t i = 0; i < self->part_count; i++) {
        shf_row_part part = self->parts[i];
        if (copy_part(job, part, at, err)) {
            shf_error_locate_sample(err, part.document);
            return SHF_ERR_FIELD;
        }
        shf_number_segment((int32_t *)job->segments->data + at,
                           (int32_t *)job->positions->data + at, (int32_t)i + 1,
                           (int32_t)part.count);
        at += part.count;
        if (!part.start)
            job->row->bytes += part.document->bytes;
    }
    pad_from(job, at);
    return SHF_OK;
}

shf_status shf_row_builder_finish(shf_sample **out, shf_row_builder *builder, uint32_t sequence,
                                  shf_error *err) {
    const shf_sample *first = builder->parts[0].document;
    row_job job;
    job.builder = builder;
    job.target = place_in_batch(builder, sequence);
    shf_status status = shf_sample_new(&job.row, first->key, err);
    if (!status)
        status = fill_row(&job, err);
    builder->part_count = 0;
    if (status) {
        shf_sample_free(job.row);
        return status;
    }
    if (first->shard)
        shf_shard_ref(first->shard, 1);
    job.row->shard = first->shard;
    job.row->ordinal = first->ordinal;
    job.row->offset = first->offset;
    job.row->pass = first->pass;
    job.row->check = first->check;
    job.row->sequence = sequence;
    builder->rows++;
    *out = job.row;
    return SHF_OK;
}

void shf_row_builder_connect(shf_row_builder *builder, shf_iter *upstream, shf_consumer consumer) {
    builder->consumer = consumer;
    shf_iter_connect(upstream, (shf_consumer){.share = consumer.share});
}

shf_status shf_row_builder_look_ahead(const shf_row_builder *builder, shf_iter *upstream,
                                      shf_ahead *ahead, uint64_t waiting) {
    double documents_per_row =
        (double)(builder->documents + 1) / (double)(builder->rows + waiting + 1);
    uint64_t rows = ahead->samples - shf_min(waiting, ahead->samples);
    shf_ahead inner = *ahead;
    inner.samples = (uint64_t)((double)rows * documents_per_row) + 1;
    shf_status status = shf_iter_look_ahead(upstream, &inner);
    ahead->left = waiting + (uint64_t)((double)inner.left / documents_per_row) + 1;
    return status;
}

void shf_row_clear_segments(shf_sample *sample) {
    for (size_t i = 0; i < sample->count; i++) {
        const shf_value *value = shf_sample_value(sample, i);
        if (value && value->tensor && shf_tensor_is_dense(value->tensor) &&
            strcmp(sample->fields[i].view.name, SEGMENTS) == 0)
            memset(value->tensor->data, 0,
                   shf_tensor_element_count(value->tensor) * shf_dtype_size(value->tensor->dtype));
    }
}
