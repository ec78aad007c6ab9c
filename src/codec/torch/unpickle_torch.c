/* Turns a pickle's graph into values, knowing a fixed list of globals. */
#include "codec/torch/torch.h"
#include "util/text/text.h"

#include <stdio.h>

enum { MAX_DEPTH = 100, VALUE_COST = 128 };

#define damaged(what, err)                                                                         \
    shf_fail(err, SHF_ERR_FORMAT, "its pickle has a damaged " what "; save it again")

typedef struct name_text {
    char text[200];
} name_text;

static const shf_node no_node;

static const shf_node *item_of(const shf_node *node, size_t index) {
    return node && index < node->count ? node->items[index] : &no_node;
}

/* Returns "module.name", or "" if the node is not a global. */
static name_text name_of(const shf_node *node) {
    const shf_node *module = item_of(node, 0), *member = item_of(node, 1);
    name_text out = {""};
    if (node->kind == SHF_NODE_GLOBAL && module->kind == SHF_VALUE_TEXT &&
        member->kind == SHF_VALUE_TEXT)
        snprintf(out.text, sizeof out.text, "%.*s.%.*s", (int)shf_min(module->size, 99),
                 module->data, (int)shf_min(member->size, 99), member->data);
    return out;
}

/* `list` is names separated by spaces. */
static bool is_one_of(const name_text *global, const char *list) {
    size_t length = strlen(global->text);
    for (const char *at = list; length && (at = strstr(at, global->text)); at++)
        if ((at == list || at[-1] == ' ') && strcspn(at, " ") == length)
            return true;
    return false;
}

static shf_status unknown_global_error(const name_text *global, shf_error *err) {
    if (!global->text[0])
        return damaged("call", err);
    return shf_fail(err, SHF_ERR_UNSUPPORTED,
                    "it names the global '%s', which is not plain data and is never run; save only "
                    "tensors, numbers, text and containers, such as a state_dict()",
                    global->text);
}

/* Finds the dtype that a global names: either a storage class or a dtype. */
static bool find_dtype(shf_dtype *out, const name_text *global) {
    static const char *const storages[] = {
        "Bool",          "Byte", "",     "",      "",       "Char",     "Short",
        "Int",           "Long", "Half", "Float", "Double", "BFloat16", "ComplexFloat",
        "ComplexDouble", "",     ""};
    for (*out = 0; *out < SHF_COUNT_OF(storages); ++*out) {
        char both[64];
        snprintf(both, sizeof both, "torch.%s torch.%sStorage", shf_dtype_name(*out),
                 storages[*out]);
        if (is_one_of(global, both))
            return true;
    }
    *out = SHF_DTYPE_UINT8;
    return is_one_of(global, "torch.storage.UntypedStorage");
}

static bool read_sizes(int64_t *out, const shf_node *tuple) {
    bool valid = tuple->kind == SHF_VALUE_TUPLE && tuple->count <= SHF_MAX_DIMS;
    for (size_t i = 0; valid && i < tuple->count; i++) {
        out[i] = tuple->items[i]->integer;
        valid = tuple->items[i]->kind == SHF_VALUE_INTEGER && out[i] >= 0;
    }
    return valid;
}

/* The arguments are the storage, the offset, the shape, the strides, and in version 3 a dtype. */
static shf_status rebuild_tensor(shf_value **out, shf_rebuilder *self, const shf_node *arguments,
                                 bool has_dtype, shf_error *err) {
    const shf_node *stored = item_of(arguments, 0), *offset = item_of(arguments, 1);
    const shf_node *id = stored->kind == SHF_NODE_PERSISTENT ? stored->arguments : &no_node,
                   *key = item_of(id, 2);
    shf_shape shape = {.ndim = item_of(arguments, 2)->count};
    int64_t strides[SHF_MAX_DIMS];
    if (key->kind != SHF_VALUE_TEXT || offset->kind != SHF_VALUE_INTEGER ||
        !read_sizes(shape.dims, item_of(arguments, 2)) ||
        item_of(arguments, 3)->count != shape.ndim || !read_sizes(strides, item_of(arguments, 3)))
        return damaged("tensor", err);
    name_text type = name_of(has_dtype ? item_of(arguments, 6) : item_of(id, 1)), path;
    if (!find_dtype(&shape.dtype, &type))
        return unknown_global_error(&type, err);
    const shf_node *flags = item_of(arguments, has_dtype ? 7 : 6);
    if (flags->count)
        return shf_fail(err, SHF_ERR_UNSUPPORTED,
                        "a tensor is a conjugated or negated view; call resolve_conj() and "
                        "resolve_neg() before saving");
    snprintf(path.text, sizeof path.text, "%s/%.*s", self->folder, (int)shf_min(key->size, 180),
             key->data);
    shf_zip_record *record = shf_torch_record(self->zip, path.text);
    uint64_t width = shf_dtype_size(shape.dtype), bytes = shf_shape_bytes(&shape),
             last = (uint64_t)offset->integer;
    for (size_t i = 0; bytes && i < shape.ndim; i++)
        last =
            shf_add_capped(last, shf_mul_capped((uint64_t)shape.dims[i] - 1, (uint64_t)strides[i]));
    if (!record || bytes == UINT64_MAX || (bytes && last >= record->size / width))
        return shf_fail(err, SHF_ERR_FORMAT,
                        "a tensor reaches beyond its data, '%s'; save it again", path.text);
    if (bytes > record->size && bytes - record->size > self->budget)
        return shf_too_large(err);
    /* A huge stride is on an axis that is never stepped along, but could overflow later. */
    for (size_t i = 0; i < shape.ndim; i++)
        strides[i] = strides[i] >> 56 ? 1 : strides[i];
    if (self->big_endian && record->storage && !record->swapped)
        shf_swap_bytes(record->storage->data, record->size, shape.dtype);
    record->swapped = true;
    shf_tensor *tensor;
    SHF_TRY(shf_tensor_view(&tensor, record->storage, bytes ? (size_t)offset->integer * width : 0,
                            &shape, strides, err));
    return shf_value_of_tensor(out, tensor, SHF_OK, err);
}

static shf_status add_items(shf_value *to, shf_rebuilder *self, const shf_node *from,
                            shf_error *err) {
    size_t step = to->kind == SHF_VALUE_DICT ? 2 : 1;
    if (from->count % step)
        return damaged("dict", err);
    for (size_t i = 0; i < from->count; i += step) {
        shf_value *key = NULL, *item;
        if (to->kind == SHF_VALUE_DICT)
            SHF_TRY(shf_torch_rebuild(&key, self, from->items[i], err));
        if (key && key->kind == SHF_VALUE_LIST) /* a frozenset */
            key->kind = SHF_VALUE_TUPLE;
        shf_status status = shf_torch_rebuild(&item, self, from->items[i + step - 1], err);
        if (status) {
            shf_value_free(key);
            return status;
        }
        SHF_TRY(shf_value_add(to, key, item, err));
    }
    return SHF_OK;
}

/* The call's argument, if any, is a dict or a list of pairs. Attributes, such as _metadata, are
 * ignored. */
static shf_status rebuild_mapping(shf_value **out, shf_rebuilder *self, const shf_node *call,
                                  shf_error *err) {
    const shf_node *argument = item_of(call->arguments, 0);
    SHF_TRY(shf_value_new(out, &(shf_value){.kind = SHF_VALUE_DICT}, err));
    if (argument->kind == SHF_VALUE_DICT)
        SHF_TRY(add_items(*out, self, argument, err));
    for (size_t i = 0; argument->kind == SHF_VALUE_LIST && i < argument->count; i++)
        SHF_TRY(add_items(*out, self, argument->items[i], err));
    return add_items(*out, self, call, err);
}

/* Protocol 2 has no bytes, so they are stored as text whose characters are below 256. */
static shf_status rebuild_bytes(shf_value **out, shf_rebuilder *self, const shf_node *text,
                                shf_error *err) {
    if (text->kind == SHF_VALUE_NONE)
        return shf_value_new(out, &(shf_value){.kind = SHF_VALUE_BYTES}, err);
    SHF_TRY(shf_torch_rebuild(out, self, text, err));
    if ((*out)->kind != SHF_VALUE_TEXT)
        return (*out)->kind == SHF_VALUE_BYTES ? SHF_OK : damaged("string", err);
    uint8_t *data = (uint8_t *)(*out)->data, *to = data;
    for (const uint8_t *at = data; at < data + (*out)->size;) {
        bool wide = *at >= 0x80; /* two bytes of UTF-8 */
        *to++ = (uint8_t)(wide ? at[0] << 6 | (at[1] & 0x3F) : *at);
        at += wide ? 2 : 1;
    }
    *to = '\0';
    (*out)->kind = SHF_VALUE_BYTES;
    (*out)->size = (size_t)(to - data);
    return SHF_OK;
}

static shf_status rebuild_device(shf_value **out, const shf_node *arguments, shf_error *err) {
    const shf_node *type = item_of(arguments, 0);
    name_text device;
    if (type->kind != SHF_VALUE_TEXT)
        return damaged("device", err);
    snprintf(device.text, sizeof device.text,
             item_of(arguments, 1) != &no_node ? "%.*s:%d" : "%.*s", (int)shf_min(type->size, 99),
             type->data, (int)item_of(arguments, 1)->integer);
    return shf_value_of_data(out, SHF_VALUE_TEXT, device.text, strlen(device.text), err);
}

static shf_status rebuild_call(shf_value **out, shf_rebuilder *self, const shf_node *call,
                               shf_error *err) {
    name_text global = name_of(call->callee);
    const shf_node *first = item_of(call->arguments, 0);
    if (is_one_of(&global, "torch._utils._rebuild_tensor torch._utils._rebuild_tensor_v2 "
                           "torch._utils._rebuild_tensor_v3"))
        return rebuild_tensor(out, self, call->arguments, shf_ends_with(global.text, "3"), err);
    if (is_one_of(&global, "torch._tensor._rebuild_from_type_v2")) { /* a tensor with attributes */
        name_text type = name_of(item_of(call->arguments, 1));
        shf_node plain = {.kind = SHF_NODE_CALL,
                          .callee = (shf_node *)first,
                          .arguments = (shf_node *)item_of(call->arguments, 2)};
        return is_one_of(&type, "torch.Tensor") ? shf_torch_rebuild(out, self, &plain, err)
                                                : unknown_global_error(&type, err);
    }
    if (is_one_of(&global, "collections.OrderedDict collections.Counter"))
        return rebuild_mapping(out, self, call, err);
    if (is_one_of(
            &global,
            "torch._utils._rebuild_parameter torch._utils._rebuild_parameter_with_state torch.Size "
            "__builtin__.set builtins.set __builtin__.frozenset builtins.frozenset "
            "torch.jit._pickle.restore_type_tag torch.jit._pickle.build_intlist "
            "torch.jit._pickle.build_boollist "
            "torch.jit._pickle.build_doublelist torch.jit._pickle.build_tensorlist"))
        return shf_torch_rebuild(out, self, first, err);
    if (is_one_of(&global, "_codecs.encode __builtin__.bytes builtins.bytes __builtin__.bytearray "
                           "builtins.bytearray"))
        return rebuild_bytes(out, self, first, err);
    if (is_one_of(&global, "torch.device"))
        return rebuild_device(out, call->arguments, err);
    if (shf_starts_with(global.text, "__torch__."))
        return shf_torch_rebuild(out, self, call->state ? call->state : &no_node, err);
    return unknown_global_error(&global, err);
}

static shf_status rebuild(shf_value **out, shf_rebuilder *self, const shf_node *node,
                          shf_error *err) {
    shf_dtype dtype;
    if (node->kind == SHF_NODE_CALL)
        return rebuild_call(out, self, node, err);
    if (node->kind == SHF_NODE_PERSISTENT)
        return shf_fail(err, SHF_ERR_UNSUPPORTED, "it holds a bare storage; save a tensor instead");
    if (node->kind == SHF_NODE_GLOBAL) {
        name_text global = name_of(node);
        if (!find_dtype(&dtype, &global))
            return unknown_global_error(&global, err);
        return shf_value_of_data(out, SHF_VALUE_TEXT, global.text, strlen(global.text), err);
    }
    if (node->kind == SHF_VALUE_TEXT && shf_utf8_span(node->data, node->size) < node->size)
        return damaged("string", err);
    shf_value model = {.kind = (shf_value_kind)node->kind,
                       .integer = node->integer,
                       .real = node->real,
                       .data = node->data,
                       .size = node->size};
    SHF_TRY(shf_value_new(out, &model, err));
    return shf_value_is_container(*out) ? add_items(*out, self, node, err) : SHF_OK;
}

shf_status shf_torch_rebuild(shf_value **out, shf_rebuilder *self, const shf_node *node,
                             shf_error *err) {
    uint64_t cost = VALUE_COST + node->size + node->count + (node->arguments ? 8 * VALUE_COST : 0);
    *out = NULL;
    if (self->depth == MAX_DEPTH)
        return shf_fail(err, SHF_ERR_LIMIT,
                        "it contains itself, or nests more than %d deep; save flatter data",
                        MAX_DEPTH);
    if (cost > self->budget)
        return shf_too_large(err);
    self->budget -= cost;
    self->depth++;
    shf_status status = rebuild(out, self, node, err);
    self->depth--;
    if (status) {
        shf_value_free(*out);
        *out = NULL;
    }
    return status;
}
