/* Builds, copies and walks trees of values. */
#include "data/value.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct value_impl {
    shf_value view;
    bool assigned, is_json;
    size_t key_capacity, item_capacity;
    char text[];
} value_impl;

bool shf_value_is_container(const shf_value *value) {
    return value->kind >= SHF_VALUE_LIST;
}

void shf_value_mark_assigned(shf_value *value) {
    if (value)
        ((value_impl *)value)->assigned = true;
}

bool shf_value_is_assigned(const shf_value *value) {
    return value && ((const value_impl *)value)->assigned;
}

void shf_value_mark_json(shf_value *value) {
    ((value_impl *)value)->is_json = true;
}

bool shf_value_is_json(const shf_value *value) {
    return ((const value_impl *)value)->is_json;
}

shf_status shf_value_new(shf_value **out, const shf_value *model, shf_error *err) {
    shf_value_kind kind = model->kind;
    bool has_data = kind >= SHF_VALUE_TEXT && kind <= SHF_VALUE_LONG;
    size_t size = has_data ? model->size : 0;
    *out = NULL;
    if ((unsigned)kind > SHF_VALUE_DICT || (kind == SHF_VALUE_TENSOR && !model->tensor) ||
        (size && !model->data))
        return shf_fail(err, SHF_ERR_USAGE,
                        "a value needs a known kind, and the members that go with it");
    value_impl *self = size >> 56 ? NULL : malloc(sizeof *self + size + 1);
    if (!self)
        return shf_error_nomem(err);
    *self = (value_impl){.view = {kind, model->integer, model->real,
                                  .data = has_data ? self->text : NULL, .size = size}};
    if (size)
        memcpy(self->text, model->data, size);
    self->text[size] = '\0';
    if (kind == SHF_VALUE_TENSOR)
        self->view.tensor = shf_tensor_hold(model->tensor);
    *out = &self->view;
    return SHF_OK;
}

shf_status shf_value_of_tensor(shf_value **out, shf_tensor *tensor, shf_status status,
                               shf_error *err) {
    *out = NULL;
    if (!status)
        status = shf_value_new(out, &(shf_value){.kind = SHF_VALUE_TENSOR, .tensor = tensor}, err);
    shf_tensor_free(tensor);
    return status;
}

void shf_value_free(shf_value *value) {
    if (!value)
        return;
    for (size_t i = 0; i < value->count; i++) {
        shf_value_free(value->keys ? (shf_value *)value->keys[i] : NULL);
        shf_value_free((shf_value *)value->items[i]);
    }
    shf_tensor_free((shf_tensor *)value->tensor);
    free((void *)value->keys);
    free((void *)value->items);
    free(value);
}

shf_status shf_value_add(shf_value *container, shf_value *key, shf_value *item, shf_error *err) {
    value_impl *self = (value_impl *)container;
    size_t count = container->count;
    shf_status status = SHF_OK;
    if (!item || !shf_value_is_container(container) ||
        (container->kind == SHF_VALUE_DICT) != (key != NULL))
        status = shf_fail(err, SHF_ERR_USAGE,
                          "an item goes in a list or a tuple, or with a key in a dict");
    else if (!shf_array_reserve((void *)&container->items, &self->item_capacity, count + 1,
                                sizeof(shf_value *)) ||
             (key && !shf_array_reserve((void *)&container->keys, &self->key_capacity, count + 1,
                                        sizeof(shf_value *))))
        status = shf_error_nomem(err);
    if (status) {
        shf_value_free(key);
        shf_value_free(item);
        return status;
    }
    if (key)
        ((const shf_value **)container->keys)[count] = key;
    ((const shf_value **)container->items)[container->count++] = item;
    return SHF_OK;
}

shf_status shf_value_put(shf_value *dict, const char *key, shf_value *item, shf_status status,
                         shf_error *err) {
    shf_value *name = NULL;
    if (!status)
        status = shf_value_of_data(&name, SHF_VALUE_TEXT, key, strlen(key), err);
    if (!status)
        return shf_value_add(dict, name, item, err);
    shf_value_free(item);
    return status;
}

static shf_status copy_tensor(shf_value **out, const shf_tensor *from, shf_error *err) {
    shf_shape shape = shf_shape_of(from);
    shf_tensor *tensor;
    shf_status status = shf_tensor_alloc(&tensor, NULL, &shape, err);
    if (!status) {
        shf_tensor_copy_to(tensor->data, from);
        shf_tensor_impl_of(tensor)->is_image = shf_tensor_impl_of(from)->is_image;
        shf_tensor_impl_of(tensor)->encoding = shf_tensor_impl_of(from)->encoding;
    }
    return shf_value_of_tensor(out, tensor, status, err);
}

shf_status shf_value_copy(shf_value **out, const shf_value *value, shf_error *err) {
    shf_status status =
        value->tensor ? copy_tensor(out, value->tensor, err) : shf_value_new(out, value, err);
    for (size_t i = 0; i < value->count && !status; i++) {
        shf_value *key = NULL, *item;
        status = value->keys ? shf_value_copy(&key, value->keys[i], err) : SHF_OK;
        if (!status && !(status = shf_value_copy(&item, value->items[i], err)))
            status = shf_value_add(*out, key, item, err);
        else
            shf_value_free(key);
    }
    if (status) {
        shf_value_free(*out);
        *out = NULL;
    }
    if (*out && shf_value_is_json(value))
        shf_value_mark_json(*out);
    if (shf_value_is_assigned(value))
        shf_value_mark_assigned(*out);
    return status;
}

uint64_t shf_value_size(const shf_value *value) {
    if (!value)
        return 0;
    uint64_t size = sizeof(value_impl) + value->size;
    if (value->tensor)
        size += shf_tensor_element_count(value->tensor) * shf_dtype_size(value->tensor->dtype);
    for (size_t i = 0; i < value->count; i++)
        size += shf_value_size(value->items[i]);
    return size;
}

const shf_value *shf_value_find(const shf_value *dict, const char *key) {
    for (size_t i = dict && dict->keys ? dict->count : 0; i--;)
        if (dict->keys[i]->kind == SHF_VALUE_TEXT && strcmp(dict->keys[i]->data, key) == 0)
            return dict->items[i];
    return NULL;
}

void shf_value_print_key(shf_buf *out, const shf_value *key) {
    if (key->kind == SHF_VALUE_TEXT || key->kind == SHF_VALUE_BYTES)
        shf_buf_add_text(out, key->data);
    else if (key->kind == SHF_VALUE_INTEGER || key->kind == SHF_VALUE_BOOL)
        shf_buf_printf(out, "%" PRId64, key->integer);
    else if (key->kind == SHF_VALUE_REAL)
        shf_buf_printf(out, "%g", key->real);
    else if (!key->count)
        shf_buf_add_char(out, '?');
    for (size_t i = 0; i < key->count; i++) {
        shf_buf_add_text(out, i ? "," : "");
        shf_value_print_key(out, key->items[i]);
    }
}

static shf_status walk(const shf_value *value, shf_buf *path, shf_leaf_fn visit, void *user,
                       shf_error *err) {
    SHF_TRY(shf_buf_check(path, err));
    if (!value->count)
        return visit(shf_buf_text(path), value, user, err);
    for (size_t i = 0, size = path->size; i < value->count; i++) {
        const shf_value index = {.kind = SHF_VALUE_INTEGER, .integer = (int64_t)i};
        shf_buf_cut(path, size);
        shf_buf_add_text(path, size ? "." : "");
        shf_value_print_key(path, value->keys ? value->keys[i] : &index);
        SHF_TRY(walk(value->items[i], path, visit, user, err));
    }
    return SHF_OK;
}

shf_status shf_value_walk(const shf_value *value, shf_leaf_fn visit, void *user, shf_error *err) {
    SHF_AUTO_BUF path = {0};
    shf_error own;
    return walk(value, &path, visit, user, err ? err : &own);
}
