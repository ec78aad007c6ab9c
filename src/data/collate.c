/* Collates by the values' kind, and containers item by item. */
#include "data/collate.h"

#include "data/sample.h"

#include <stdlib.h>

static void describe(shf_buf *out, const shf_value *value) {
    static const char *const kinds[] = {
        "None", "a bool", "an integer", "a real number", "text", "bytes", "a very long integer",
        "",     "a list", "a tuple",    "a dict"};
    shf_buf_add_text(out, value ? kinds[value->kind] : "no such field");
    if (value && value->tensor) {
        shf_shape shape = shf_shape_of(value->tensor);
        shf_shape_describe(out, &shape);
    } else if (value && shf_value_is_container(value)) {
        shf_buf_printf(out, " of %zu", value->count);
    }
    for (size_t i = 0; value && value->keys && i < shf_min(value->count, 8); i++) {
        shf_buf_add_text(out, i ? ", " : ": ");
        shf_value_print_key(out, value->keys[i]);
    }
}

/* The value at index `odd` cannot share a column with the value at `model`. */
static shf_status mismatch_error(const shf_collation *collation, const shf_value *const *values,
                                 size_t model, size_t odd, shf_error *err) {
    SHF_AUTO_BUF expected = {0}, found = {0};
    shf_quote names[6];
    describe(&expected, values[model]);
    describe(&found, values[odd]);
    const char *remedy = "make them alike, or take the samples one by one";
    if (!values[model] || !values[odd])
        remedy = "name the fields that every sample has in `fields`";
    else if (values[model]->tensor && shf_tensor_impl_of(values[model]->tensor)->is_image)
        remedy = "set `image` to give all images one size, or call shf_batch_ragged_column()";
    const shf_sample *first = collation->samples[model], *second = collation->samples[odd];
    shf_error_set(err, SHF_ERR_FIELD,
                  "cannot batch '%s': the sample '%s' has %s, but '%s' of %s has %s; %s",
                  shf_quoted(&names[0], collation->name), shf_quoted(&names[1], second->key),
                  shf_quoted(&names[2], shf_buf_text(&found)), shf_quoted(&names[3], first->key),
                  shf_quoted_url(&names[4], shf_sample_url(first)),
                  shf_quoted(&names[5], shf_buf_text(&expected)), remedy);
    shf_error_locate_sample(err, second);
    return SHF_ERR_FIELD;
}

shf_status shf_column_alloc_vector(const shf_tensor **out, const shf_collation *collation,
                                   shf_dtype dtype, size_t extra, shf_error *err) {
    return shf_tensor_alloc((shf_tensor **)out, collation->tensor_pool,
                            &(shf_shape){dtype, 1, {(int64_t)(collation->count + extra)}}, err);
}

static shf_status collate_numbers(shf_column *out, const shf_collation *collation,
                                  const shf_value *const *values, shf_error *err) {
    shf_dtype dtype = out->kind == SHF_VALUE_REAL ? SHF_DTYPE_FLOAT64 : SHF_DTYPE_INT64;
    if (out->kind == SHF_VALUE_BOOL)
        dtype = SHF_DTYPE_BOOL;
    SHF_TRY(shf_column_alloc_vector(&out->values, collation, dtype, 0, err));
    for (size_t i = 0; i < collation->count; i++)
        if (dtype == SHF_DTYPE_BOOL)
            ((uint8_t *)out->values->data)[i] = values[i]->integer != 0;
        else if (dtype == SHF_DTYPE_INT64)
            ((int64_t *)out->values->data)[i] = values[i]->integer;
        else
            ((double *)out->values->data)[i] =
                values[i]->kind == SHF_VALUE_REAL ? values[i]->real : (double)values[i]->integer;
    return SHF_OK;
}

static shf_status collate_bytes(shf_column *out, const shf_collation *collation,
                                const shf_value *const *values, shf_error *err) {
    SHF_TRY(shf_column_alloc_vector(&out->offsets, collation, SHF_DTYPE_INT64, 1, err));
    int64_t *offsets = out->offsets->data;
    offsets[0] = 0;
    for (size_t i = 0; i < collation->count; i++)
        offsets[i + 1] = offsets[i] + (int64_t)values[i]->size;
    SHF_TRY(shf_tensor_alloc((shf_tensor **)&out->values, collation->tensor_pool,
                             &(shf_shape){SHF_DTYPE_UINT8, 1, {offsets[collation->count]}}, err));
    for (size_t i = 0; i < collation->count; i++)
        memcpy((char *)out->values->data + offsets[i], values[i]->data, values[i]->size);
    return SHF_OK;
}

static bool same_key(const shf_value *a, const shf_value *b) {
    bool same = a->kind == b->kind && a->integer == b->integer && a->real == b->real &&
                a->size == b->size && a->count == b->count &&
                (!a->size || memcmp(a->data, b->data, a->size) == 0);
    for (size_t i = 0; same && i < a->count; i++)
        same = same_key(a->items[i], b->items[i]);
    return same;
}

/* Dicts may have their keys in any order. */
static const shf_value *matching_item(const shf_value *container, const shf_value *model,
                                      size_t index) {
    for (size_t i = 0; i < container->count; i++) {
        size_t at = (index + i) % container->count;
        if (!model->keys || same_key(container->keys[at], model->keys[index]))
            return container->items[at];
    }
    return NULL;
}

static shf_status collate(shf_column *out, const shf_collation *collation,
                          const shf_value *const *values, shf_error *err);

/* Collates the item at `index` of containers like `model`. An item that has no `pad-value` of its
 * own takes its container's. */
static shf_status collate_item(shf_column *out, const shf_collation *collation,
                               const shf_value *model, size_t index, const shf_value *const *items,
                               shf_error *err) {
    if (!collation->padding->fields)
        return collate(out, collation, items, err);
    const shf_value number = {.kind = SHF_VALUE_INTEGER, .integer = (int64_t)index};
    SHF_AUTO_BUF path = {0};
    shf_buf_printf(&path, "%s.", collation->path);
    shf_value_print_key(&path, model->keys ? model->keys[index] : &number);
    SHF_TRY(shf_buf_check(&path, err));
    shf_collation inner = *collation;
    inner.path = shf_buf_text(&path);
    inner.pad_value = shf_padding_find(inner.padding, inner.name, inner.path, inner.pad_value);
    return collate(out, &inner, items, err);
}

static shf_status collate_items(shf_column *out, const shf_collation *collation,
                                const shf_value *const *values, shf_error *err) {
    shf_column **parts = (shf_column **)calloc(values[0]->count + 1, sizeof(shf_column *));
    const shf_value **items = (const shf_value **)calloc(collation->count, sizeof(shf_value *));
    shf_status status = parts && items ? SHF_OK : shf_error_nomem(err);
    out->parts = (const shf_column *const *)parts;
    out->keys = values[0]->keys;
    while (!status && out->count < values[0]->count) {
        for (size_t i = 0; i < collation->count && !status; i++)
            if (!(items[i] = matching_item(values[i], values[0], out->count)))
                status = mismatch_error(collation, values, 0, i, err);
        if (!status && !(parts[out->count] = calloc(1, sizeof(shf_column))))
            status = shf_error_nomem(err);
        if (!status) {
            size_t index = out->count++;
            status = collate_item(parts[index], collation, values[0], index, items, err);
        }
    }
    free((void *)items);
    return status;
}

static bool are_images(const shf_value *const *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!shf_tensor_impl_of(values[i]->tensor)->is_image)
            return false;
    return true;
}

static shf_status collate_tensors(shf_column *out, const shf_collation *collation,
                                  const shf_value *const *values, shf_error *err) {
    size_t odd;
    shf_status status = shf_stack(out, collation, values, &odd, err);
    if (status != SHF_ERR_FIELD)
        return status;
    if (!collation->lists_images || !are_images(values, collation->count))
        return mismatch_error(collation, values, 0, odd, err);
    const shf_tensor **images =
        (const shf_tensor **)calloc(collation->count + 1, sizeof(shf_tensor *));
    if (!images)
        return shf_error_nomem(err);
    for (size_t i = 0; i < collation->count; i++)
        images[i] = values[i]->tensor;
    out->images = images;
    return SHF_OK;
}

static bool is_number(const shf_value *value) {
    return value->kind == SHF_VALUE_INTEGER || value->kind == SHF_VALUE_REAL;
}

static shf_status collate(shf_column *out, const shf_collation *collation,
                          const shf_value *const *values, shf_error *err) {
    out->kind = values[0]->kind;
    for (size_t i = 1; i < collation->count; i++) {
        const shf_value *other = values[i];
        if (!other || other->count != values[0]->count ||
            (other->kind != values[0]->kind && !(is_number(other) && is_number(values[0]))))
            return mismatch_error(collation, values, 0, i, err);
        if (other->kind == SHF_VALUE_REAL)
            out->kind = SHF_VALUE_REAL;
    }
    if (shf_value_is_container(values[0]))
        return collate_items(out, collation, values, err);
    if (out->kind == SHF_VALUE_TENSOR)
        return collate_tensors(out, collation, values, err);
    if (out->kind >= SHF_VALUE_TEXT)
        return collate_bytes(out, collation, values, err);
    return out->kind == SHF_VALUE_NONE ? SHF_OK : collate_numbers(out, collation, values, err);
}

/* Returns the value of the first of the alternatives "a;b" that the sample has, or NULL. For a
 * field that was not decoded, that is `plain`, filled in with its bytes. */
static const shf_value *find_value(shf_value *plain, const shf_sample *sample, const char *names) {
    for (size_t length; *names; names += length + (names[length] == ';')) {
        length = strcspn(names, ";");
        for (size_t i = 0; i < sample->count; i++) {
            const shf_field *field = &sample->fields[i].view;
            if (strncmp(field->name, names, length) != 0 || field->name[length])
                continue;
            *plain = (shf_value){.kind = SHF_VALUE_BYTES, .data = field->data, .size = field->size};
            return shf_sample_value(sample, i) ? shf_sample_value(sample, i) : plain;
        }
    }
    return NULL;
}

shf_status shf_collate(shf_column *out, const shf_collation *collation, shf_error *err) {
    shf_value *plain = calloc(collation->count, sizeof *plain);
    const shf_value **values = (const shf_value **)calloc(collation->count, sizeof(shf_value *));
    size_t present = 0; /* the last sample that has the field */
    shf_quote name;
    shf_collation whole = *collation;
    whole.path = "";
    whole.pad_value = shf_padding_find(whole.padding, whole.name, "", whole.padding->value);
    *out = (shf_column){0};
    for (size_t i = 0; plain && values && i < collation->count; i++)
        if ((values[i] = find_value(&plain[i], collation->samples[i], collation->name)))
            present = i;
    shf_status status;
    if (!plain || !values)
        status = shf_error_nomem(err);
    else if (values[0])
        status = collate(out, &whole, values, err);
    else if (values[present])
        status = mismatch_error(collation, values, present, 0, err);
    else
        status = shf_fail(
            err, SHF_ERR_FIELD,
            "no sample of the batch has the field '%s'; `shardfeed ls` shows those that they have",
            shf_quoted(&name, collation->name));
    free(plain);
    free((void *)values);
    return status;
}

void shf_column_clear(const shf_column *column) {
    for (size_t i = 0; i < column->count; i++) {
        shf_column_clear(column->parts[i]);
        free((void *)column->parts[i]);
    }
    free((void *)column->parts);
    free((void *)column->images);
    shf_tensor_free((shf_tensor *)column->values);
    shf_tensor_free((shf_tensor *)column->lengths);
    shf_tensor_free((shf_tensor *)column->offsets);
}
