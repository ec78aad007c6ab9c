/* Copies pieces of documents' arrays into a row's. */
#include "pipeline/batching/row_builder.h"

#include "data/value.h"
#include "pipeline/batching/row_loops.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdlib.h>

#define SEGMENTS "__segments__"
#define POSITIONS "__positions__"

/* What shf_padding_find() returns for a field that `separator` does not name. */
static const shf_pad_value no_value = {.magnitude = 0, .negative = true};

static bool is_given(shf_pad_value value) {
    return value.magnitude || !value.negative;
}

shf_status shf_row_builder_init(shf_row_builder *builder, shf_context *context, shf_error *err) {
    const shf_config *config = context->config;
    *builder = (shf_row_builder){.context = context, .packing = shf_packing_of(config)};
    SHF_TRY(shf_padding_parse(&builder->padding, config, err));
    builder->separators.value = no_value;
    return shf_padding_add_settings(&builder->separators, config->separator, "separator", err);
}

void shf_row_builder_clear(shf_row_builder *builder) {
    shf_padding_clear(&builder->padding);
    shf_padding_clear(&builder->separators);
    shf_batch_buffer_free(builder->buffer);
    free(builder->parts);
}

static bool is_integer(shf_dtype dtype) {
    return dtype >= SHF_DTYPE_UINT8 && dtype <= SHF_DTYPE_INT64;
}

/* A shuffled document has long left the processor's cache, and can come back while the row is
 * allocated. */
static void prefetch_tokens(shf_row_part part) {
    enum { CACHE_LINE = 64, MAX_BYTES = 2048 };
    const shf_array *tokens = &part.document->arrays[part.document->tokens];
    uint64_t size = shf_min(part.count, tokens->length - part.start) * tokens->stride;
    for (uint64_t at = 0; at < shf_min(size, MAX_BYTES); at += CACHE_LINE)
        __builtin_prefetch(tokens->data + part.start * tokens->stride + at);
}

shf_status shf_row_builder_add(shf_row_builder *builder, shf_row_part part, shf_error *err) {
    if (builder->part_count == builder->part_capacity &&
        !shf_array_reserve(&builder->parts, &builder->part_capacity, builder->part_count + 1,
                           sizeof part))
        return shf_error_nomem(err);
    prefetch_tokens(part);
    builder->documents += part.start == 0;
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
    const shf_document *model; /* the first */
    column columns[SHF_MAX_PACKED_ARRAYS];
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
    return (shf_batch_row){.batch_buffer = self->buffer, .row = row};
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
    shf_array_name space;
    shf_quote quote;
    const char *name = shf_array_name_of(&space, &job->model->arrays[index]);
    shf_dtype dtype = output_dtype(self->context->config, job->model->arrays[index].dtype);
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

/* A misspelt name would leave a field with the wrong padding, which a loss then trains on. */
static shf_status warn_of_unused_names(const row_job *job, shf_error *err) {
    const shf_row_builder *self = job->builder;
    SHF_AUTO_BUF names = {0};
    for (size_t i = 0; i < job->model->count; i++)
        shf_buf_printf(&names, "%s%s", i ? ";" : "", job->row->fields[i].view.name);
    SHF_TRY(shf_buf_check(&names, err));
    const char *pad = shf_padding_unused_name(&self->padding, names.data);
    const char *unused = pad ? pad : shf_padding_unused_name(&self->separators, names.data);
    shf_quote quotes[2];
    if (unused)
        shf_warn(self->context, SHF_ERR_USAGE,
                 "`%s` names '%s', but the arrays that are packed are '%s'; check the name",
                 pad ? "pad-value" : "separator", shf_quoted(&quotes[0], unused),
                 shf_quoted(&quotes[1], names.data));
    return SHF_OK;
}

static bool has_same_name(const shf_array *a, const shf_array *b) {
    if (strcmp(a->field, b->field) != 0 || !a->member != !b->member)
        return false;
    return !a->member || strcmp(a->member, b->member) == 0;
}

/* Returns the array of `document` that belongs in the row's column `index`, or NULL. */
static const shf_array *find_match(const row_job *job, const shf_document *document, size_t index) {
    for (size_t i = 0; document->count == job->model->count && i < document->count; i++) {
        const shf_array *each = &document->arrays[(index + i) % document->count];
        if (has_same_name(each, &job->model->arrays[index]))
            return output_dtype(job->builder->context->config, each->dtype) ==
                           job->columns[index].tensor->dtype
                       ? each
                       : NULL;
    }
    return NULL;
}

static shf_status copy_array(const row_job *job, size_t index, const shf_array *from,
                             shf_row_part part, uint64_t at, shf_error *err) {
    const column *to = &job->columns[index];
    size_t size = shf_dtype_size(to->tensor->dtype);
    char *out = (char *)to->tensor->data + at * size;
    uint64_t count = shf_min(part.count, from->length - part.start);
    shf_array_name name;
    shf_quote quote;
    if (!shf_copy_items(out, to->tensor->dtype, from, part.start, count))
        return shf_fail(err, SHF_ERR_FIELD,
                        "'%s' has a number that %s cannot represent; choose another `token-dtype`",
                        shf_quoted(&quote, shf_array_name_of(&name, from)),
                        shf_dtype_name(to->tensor->dtype));
    if (count < part.count)
        memcpy(out + count * size, to->separator, size);
    return SHF_OK;
}

static shf_status copy_part(const row_job *job, shf_row_part part, uint64_t at, shf_error *err) {
    shf_quote key;
    for (size_t i = 0; i < job->model->count; i++) {
        const shf_array *from = find_match(job, part.document, i);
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
    for (const column *each = job->columns; each < job->columns + job->model->count; each++) {
        size_t size = shf_dtype_size(each->tensor->dtype);
        for (uint64_t i = 0; i < count; i++)
            memcpy((char *)each->tensor->data + (at + i) * size, each->pad, size);
    }
    memset((int32_t *)job->segments->data + at, 0, count * sizeof(int32_t));
    memset((int32_t *)job->positions->data + at, 0, count * sizeof(int32_t));
}

static shf_status fill_row(row_job *job, shf_error *err) {
    const shf_row_builder *self = job->builder;
    job->model = self->parts[0].document;
    for (size_t i = 0; i < job->model->count; i++)
        SHF_TRY(add_column(job, i, i == job->model->tokens, err));
    if (!self->rows)
        SHF_TRY(warn_of_unused_names(job, err));
    SHF_TRY(add_field(&job->segments, job, SEGMENTS, SHF_DTYPE_INT32, err));
    SHF_TRY(add_field(&job->positions, job, POSITIONS, SHF_DTYPE_INT32, err));
    uint64_t at = 0;
    for (size_t i = 0; i < self->part_count; i++) {
        shf_row_part part = self->parts[i];
        if (copy_part(job, part, at, err)) {
            shf_error_locate_sample(err, part.document->sample);
            return SHF_ERR_FIELD;
        }
        shf_number_segment((int32_t *)job->segments->data + at,
                           (int32_t *)job->positions->data + at, (int32_t)i + 1,
                           (int32_t)part.count);
        at += part.count;
        SHF_TRY(shf_sample_keep_claim(job->row, part.document->sample->shard, err));
        if (!part.start) {
            job->row->bytes += part.document->sample->bytes;
            job->row->opens_shard |= part.document->sample->opens_shard;
        }
    }
    pad_from(job, at);
    return SHF_OK;
}

shf_status shf_row_builder_finish(shf_sample **out, shf_row_builder *builder, uint32_t sequence,
                                  shf_error *err) {
    const shf_sample *first = builder->parts[0].document->sample;
    row_job job;
    job.builder = builder;
    job.target = place_in_batch(builder, sequence);
    shf_status status = shf_sample_new(&job.row, first->key, err);
    if (!status && first->shard) {
        shf_shard_ref(first->shard, 1);
        job.row->shard = first->shard;
    }
    if (!status)
        status = fill_row(&job, err);
    builder->part_count = 0;
    if (status) {
        shf_sample_free(job.row);
        return status;
    }
    job.row->ordinal = first->ordinal;
    job.row->position = builder->parts[0].start;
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
