/* Stacks tensors: without a copy if they were decoded into one batch buffer, else by copying and
 * padding. */
#include "data/collate.h"

/* The bits of a float of 8 or 16 bits, for a whole number, rounded towards zero. */
static uint64_t small_float(int64_t number, unsigned exponent_bits, unsigned fraction_bits) {
    uint64_t size = number < 0 ? -(uint64_t)number : (uint64_t)number,
             bias = (1U << (exponent_bits - 1)) - 1;
    if (!size)
        return 0;
    unsigned top = 63 - (unsigned)__builtin_clzll(size);
    uint64_t fraction = (size << (63 - top) << 1) >> (64 - fraction_bits);
    return ((uint64_t)(number < 0) << exponent_bits | (bias + shf_min(top, bias)))
               << fraction_bits |
           fraction;
}

static void fill(char *data, size_t count, shf_dtype dtype, int64_t number) {
    union {
        uint64_t bits[2];
        float single;
        double twice;
    } one = {{(uint64_t)number, 0}};
    size_t size = shf_dtype_size(dtype);
    if (dtype == SHF_DTYPE_FLOAT32 || dtype == SHF_DTYPE_COMPLEX64) {
        one.bits[0] = 0;
        one.single = (float)number;
    } else if (dtype == SHF_DTYPE_FLOAT64 || dtype == SHF_DTYPE_COMPLEX128) {
        one.twice = (double)number;
    } else if (dtype >= SHF_DTYPE_FLOAT16) {
        unsigned exponent = dtype == SHF_DTYPE_BFLOAT16        ? 8
                            : dtype == SHF_DTYPE_FLOAT8_E4M3FN ? 4
                                                               : 5;
        one.bits[0] = small_float(number, exponent, 8 * (unsigned)size - 1 - exponent);
    } else if (dtype == SHF_DTYPE_BOOL) {
        one.bits[0] = number != 0;
    }
    if (count)
        memcpy(data, &one, size);
    for (size_t done = size, total = count * size; done < total; done *= 2)
        memcpy(data + done, data, shf_min(done, total - done));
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

static bool are_adjacent_rows(const shf_value *const *values, size_t count, size_t row_bytes) {
    const shf_tensor_impl *first = shf_tensor_impl_of(values[0]->tensor);
    for (size_t i = 0; i < count; i++) {
        const shf_tensor *each = values[i]->tensor;
        if (shf_tensor_impl_of(each)->storage != first->storage || !shf_tensor_is_dense(each) ||
            (uintptr_t)each->data != (uintptr_t)first->view.data + i * row_bytes)
            return false;
    }
    return count > 1 || first->storage->tensor_pool;
}

shf_status shf_stack(shf_column *out, const shf_collation *collation,
                     const shf_value *const *values, size_t *mismatch, shf_error *err) {
    const shf_tensor_impl *first = shf_tensor_impl_of(values[0]->tensor);
    shf_shape shape = shf_shape_of(&first->view);
    size_t axis = shape.ndim;
    if (shape.ndim == 1 || (shape.ndim && collation->padding.axis != SHF_UNSET))
        axis = shf_min(collation->padding.axis, shape.ndim - 1);
    mismatch[0] = 0;
    mismatch[1] = find_padded_shape(&shape, &axis, values, collation->count);
    if (mismatch[1] || shape.ndim > SHF_MAX_DIMS)
        return SHF_ERR_FIELD;
    size_t row_bytes = shf_shape_bytes(&shape);
    bool padded = false;
    for (size_t i = 0; axis < shape.ndim && i < collation->count; i++)
        padded |= values[i]->tensor->shape[axis] < shape.dims[axis];
    shf_status status = SHF_OK;
    if (axis < shape.ndim && !first->is_image)
        status = shf_column_alloc_vector(&out->lengths, collation, SHF_DTYPE_INT64, 0, err);
    if (status)
        return status;
    for (size_t i = 0; out->lengths && i < collation->count; i++)
        ((int64_t *)out->lengths->data)[i] = values[i]->tensor->shape[axis];
    memmove(shape.dims + 1, shape.dims, shape.ndim * sizeof(int64_t));
    shape.ndim++;
    shape.dims[0] = (int64_t)collation->count;
    if (!padded && are_adjacent_rows(values, collation->count, row_bytes))
        return shf_tensor_view((shf_tensor **)&out->values, first->storage,
                               (size_t)((char *)first->view.data - first->storage->data), &shape,
                               NULL, err);
    if ((status =
             shf_tensor_alloc((shf_tensor **)&out->values, collation->tensor_pool, &shape, err)))
        return status;
    if (padded)
        fill(out->values->data, shf_tensor_element_count(out->values), shape.dtype,
             collation->padding.value);
    for (size_t i = 0; i < collation->count; i++)
        shf_tensor_copy_strided((char *)out->values->data + i * row_bytes, out->values->strides + 1,
                                values[i]->tensor);
    return SHF_OK;
}
