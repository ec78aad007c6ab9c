/* Stacks tensors: without a copy if they were decoded into one batch buffer, else by copying and
 * padding. */
#include "data/collate.h"

#include <inttypes.h>

static shf_status fill_with_pad_value(const shf_tensor *tensor, const shf_collation *collation,
                                      shf_error *err) {
    shf_pad_value pad = collation->pad_value;
    uint64_t element[2] = {0, 0}; /* little-endian, and as wide as complex128 */
    shf_quote name, path;
    if (!shf_pad_value_encode(element, pad, tensor->dtype))
        return shf_fail(err, SHF_ERR_USAGE,
                        "cannot pad '%s%s' with the `pad-value` %s%" PRIu64 ", which %s cannot "
                        "represent; choose another value, or store the field in a wider type",
                        shf_quoted(&name, collation->name), shf_quoted(&path, collation->path),
                        pad.negative ? "-" : "", pad.magnitude, shf_dtype_name(tensor->dtype));
    char *data = tensor->data;
    size_t size = shf_dtype_size(tensor->dtype), total = size * shf_tensor_element_count(tensor);
    memcpy(data, element, size);
    for (size_t done = size; done < total; done *= 2)
        memcpy(data + done, data, shf_min(done, total - done));
    return SHF_OK;
}

/* Grows `shape` to fit every tensor. `*axis` is the axis along which they may differ; if it is
 * `ndim`, the first axis that differs is chosen. Returns the index of a tensor that does not fit
 * the first, or 0. */
static size_t find_padded_shape(shf_shape *shape, size_t *axis, const shf_value *const *values,
                                size_t count) {
    const shf_tensor *first = values[0]->tensor;
    for (size_t i = 1; i < count; i++) {
        const shf_tensor *other = values[i]->tensor;
        if (other->dtype != first->dtype || other->ndim != first->ndim)
            return i;
        for (size_t d = 0; d < first->ndim; d++) {
            if (other->shape[d] == first->shape[d])
                continue;
            if (shf_tensor_impl_of(first)->is_image || (*axis < first->ndim && *axis != d))
                return i;
            shape->dims[d] = other->shape[d] > shape->dims[d] ? other->shape[d] : shape->dims[d];
            *axis = d;
        }
    }
    return 0;
}

static bool are_adjacent_rows(const shf_value *const *values, size_t count, size_t row_bytes,
                              const shf_tensor_pool *batch_pool) {
    const shf_tensor_impl *first = shf_tensor_impl_of(values[0]->tensor);
    for (size_t i = 0; i < count; i++) {
        const shf_tensor *each = values[i]->tensor;
        if (shf_tensor_impl_of(each)->storage != first->storage || !shf_tensor_is_dense(each) ||
            (uintptr_t)each->data != (uintptr_t)first->view.data + i * row_bytes)
            return false;
    }
    return count > 1 || (batch_pool && first->storage->tensor_pool == batch_pool);
}

shf_status shf_stack(shf_column *out, const shf_collation *collation,
                     const shf_value *const *values, size_t *mismatch, shf_error *err) {
    const shf_tensor_impl *first = shf_tensor_impl_of(values[0]->tensor);
    shf_shape shape = shf_shape_of(&first->view);
    size_t axis = shape.ndim;
    if (shape.ndim == 1 || (shape.ndim && collation->padding->axis != SHF_UNSET))
        axis = shf_min(collation->padding->axis, shape.ndim - 1);
    *mismatch = find_padded_shape(&shape, &axis, values, collation->count);
    if (*mismatch || shape.ndim > SHF_MAX_DIMS)
        return SHF_ERR_FIELD;
    size_t row_bytes = shf_shape_bytes(&shape);
    bool padded = false;
    for (size_t i = 0; axis < shape.ndim && i < collation->count; i++)
        padded |= values[i]->tensor->shape[axis] < shape.dims[axis];
    if (axis < shape.ndim && !first->is_image)
        SHF_TRY(shf_column_alloc_vector(&out->lengths, collation, SHF_DTYPE_INT64, 0, err));
    for (size_t i = 0; out->lengths && i < collation->count; i++)
        ((int64_t *)out->lengths->data)[i] = values[i]->tensor->shape[axis];
    memmove(shape.dims + 1, shape.dims, shape.ndim * sizeof(int64_t));
    shape.ndim++;
    shape.dims[0] = (int64_t)collation->count;
    if (!padded && are_adjacent_rows(values, collation->count, row_bytes, collation->tensor_pool))
        return shf_tensor_view((shf_tensor **)&out->values, first->storage,
                               (size_t)((char *)first->view.data - first->storage->data), &shape,
                               NULL, err);
    SHF_TRY(shf_tensor_alloc((shf_tensor **)&out->values, collation->tensor_pool, &shape, err));
    /* Where the padding is zeros at each row's end, as for sound, no byte is written twice. */
    bool zeroes_ends =
        padded && axis == 0 && !collation->pad_value.magnitude && !collation->pad_value.negative;
    if (padded && row_bytes && !zeroes_ends)
        SHF_TRY(fill_with_pad_value(out->values, collation, err));
    for (size_t i = 0; i < collation->count; i++) {
        const shf_tensor *each = values[i]->tensor;
        char *row = (char *)out->values->data + i * row_bytes;
        shf_tensor_copy_strided(row, out->values->strides + 1, each);
        if (zeroes_ends) {
            size_t used = shf_tensor_element_count(each) * shf_dtype_size(each->dtype);
            memset(row + used, 0, row_bytes - used);
        }
    }
    return SHF_OK;
}
