/* Makes tensors, copies them, and hands them over through DLPack. */
#include "data/tensor.h"

#include "util/util.h"

#include <dlpack/dlpack.h>
#include <inttypes.h>
#include <stdlib.h>

/* Codes that DLPack gained after the oldest header that we build with. */
enum { DL_BOOL = 6, DL_FLOAT8_E4M3FN = 10, DL_FLOAT8_E5M2 = 12 };

static const struct {
    const char *name;
    uint8_t size, code; /* the code is DLPack's */
    const char *numpy_code;
} dtypes[] = {
    {"bool", 1, DL_BOOL, "b1"},
    {"uint8", 1, kDLUInt, "u1"},
    {"uint16", 2, kDLUInt, "u2"},
    {"uint32", 4, kDLUInt, "u4"},
    {"uint64", 8, kDLUInt, "u8"},
    {"int8", 1, kDLInt, "i1"},
    {"int16", 2, kDLInt, "i2"},
    {"int32", 4, kDLInt, "i4"},
    {"int64", 8, kDLInt, "i8"},
    {"float16", 2, kDLFloat, "f2"},
    {"float32", 4, kDLFloat, "f4"},
    {"float64", 8, kDLFloat, "f8"},
    {"bfloat16", 2, kDLBfloat, ""},
    {"complex64", 8, kDLComplex, "c8"},
    {"complex128", 16, kDLComplex, "c16"},
    {"float8_e4m3fn", 1, DL_FLOAT8_E4M3FN, ""},
    {"float8_e5m2", 1, DL_FLOAT8_E5M2, ""},
};

const char *shf_dtype_name(shf_dtype dtype) {
    return (size_t)dtype < SHF_COUNT_OF(dtypes) ? dtypes[dtype].name : NULL;
}

size_t shf_dtype_size(shf_dtype dtype) {
    return (size_t)dtype < SHF_COUNT_OF(dtypes) ? dtypes[dtype].size : 0;
}

const char *shf_dtype_numpy_code(shf_dtype dtype) {
    return dtypes[dtype].numpy_code;
}

uint64_t shf_shape_bytes(const shf_shape *shape) {
    uint64_t bytes = shf_dtype_size(shape->dtype);
    bool empty = false;
    for (size_t i = 0; i < shape->ndim; i++) {
        empty |= !shape->dims[i];
        bytes = shf_mul_capped(bytes, shf_max((uint64_t)shape->dims[i], 1));
    }
    if (bytes >> 56)
        return UINT64_MAX;
    return empty ? 0 : bytes;
}

shf_shape shf_shape_of(const shf_tensor *tensor) {
    shf_shape shape = {tensor->dtype, tensor->ndim, {0}};
    memcpy(shape.dims, tensor->shape, tensor->ndim * sizeof(int64_t));
    return shape;
}

bool shf_shape_equals(const shf_shape *a, const shf_shape *b) {
    return a->dtype == b->dtype && a->ndim == b->ndim &&
           memcmp(a->dims, b->dims, a->ndim * sizeof(int64_t)) == 0;
}

void shf_shape_describe(shf_buf *out, const shf_shape *shape) {
    shf_buf_printf(out, "%s[", shf_dtype_name(shape->dtype));
    for (size_t i = 0; i < shape->ndim; i++)
        shf_buf_printf(out, "%s%" PRId64, i ? ", " : "", shape->dims[i]);
    shf_buf_add_char(out, ']');
}

static void dense_strides(int64_t *out, size_t ndim, const int64_t *dims) {
    for (int64_t stride = 1; ndim--; stride *= dims[ndim] ? dims[ndim] : 1)
        out[ndim] = stride;
}

shf_status shf_tensor_view(shf_tensor **out, shf_storage *storage, size_t offset,
                           const shf_shape *shape, const int64_t *strides, shf_error *err) {
    size_t ndim = shape->ndim;
    shf_tensor_impl *self = malloc(sizeof *self + 2 * ndim * sizeof(int64_t));
    *out = (shf_tensor *)self;
    if (!self)
        return shf_error_nomem(err);
    *self = (shf_tensor_impl){.refcount = 1, .storage = storage};
    self->view = (shf_tensor){.dtype = shape->dtype,
                              .device.type = SHF_DEVICE_CPU,
                              .ndim = ndim,
                              .shape = self->numbers,
                              .strides = self->numbers + ndim};
    if (storage) {
        self->view.data = shf_storage_ref(storage)->data + offset;
        self->view.device = storage->device;
    }
    memcpy(self->numbers, shape->dims, ndim * sizeof(int64_t));
    if (strides)
        memcpy(self->numbers + ndim, strides, ndim * sizeof(int64_t));
    else
        dense_strides(self->numbers + ndim, ndim, shape->dims);
    return SHF_OK;
}

shf_status shf_tensor_alloc(shf_tensor **out, shf_tensor_pool *tensor_pool, const shf_shape *shape,
                            shf_error *err) {
    shf_storage *storage = shf_storage_new(tensor_pool, shf_shape_bytes(shape));
    *out = NULL;
    shf_status status =
        storage ? shf_tensor_view(out, storage, 0, shape, NULL, err) : shf_error_nomem(err);
    shf_storage_free(storage);
    return status;
}

shf_status shf_shape_init(shf_shape *out, shf_dtype dtype, size_t ndim, const int64_t *dims,
                          shf_error *err) {
    *out = (shf_shape){.dtype = dtype, .ndim = shf_min(ndim, SHF_MAX_DIMS)};
    for (size_t i = 0; i < out->ndim; i++)
        out->dims[i] = dims[i];
    if (!shf_dtype_name(dtype) || ndim > SHF_MAX_DIMS || shf_shape_bytes(out) == UINT64_MAX)
        return shf_fail(
            err, SHF_ERR_USAGE,
            "a tensor needs a known dtype, and at most %d dimensions, none negative or huge",
            SHF_MAX_DIMS);
    return SHF_OK;
}

shf_status shf_tensor_new(shf_tensor **out, shf_dtype dtype, size_t ndim, const int64_t *shape,
                          shf_error *err) {
    shf_shape checked;
    *out = NULL;
    SHF_TRY(shf_shape_init(&checked, dtype, ndim, shape, err));
    return shf_tensor_alloc(out, NULL, &checked, err);
}

shf_tensor *shf_tensor_hold(const shf_tensor *tensor) {
    shf_tensor_impl_of(tensor)->refcount++;
    return (shf_tensor *)tensor;
}

void shf_tensor_free(shf_tensor *tensor) {
    if (tensor && !--shf_tensor_impl_of(tensor)->refcount) {
        shf_storage_free(shf_tensor_impl_of(tensor)->storage);
        free(tensor);
    }
}

size_t shf_tensor_element_count(const shf_tensor *tensor) {
    size_t count = 1;
    for (size_t i = 0; i < tensor->ndim; i++)
        count *= (size_t)tensor->shape[i];
    return count;
}

/* Sets `*run` to the bytes in the trailing axes that are contiguous both in `tensor` and under
 * `strides`. Returns the number of axes before those. */
static size_t outer_axes(size_t *run, const shf_tensor *tensor, const int64_t *strides) {
    size_t axes = tensor->ndim;
    int64_t dense = 1;
    for (; axes && (tensor->shape[axes - 1] == 1 ||
                    (tensor->strides[axes - 1] == dense && strides[axes - 1] == dense));
         axes--)
        dense *= tensor->shape[axes - 1];
    *run = (size_t)dense * shf_dtype_size(tensor->dtype);
    return axes;
}

bool shf_tensor_is_dense(const shf_tensor *tensor) {
    size_t run;
    return !shf_tensor_element_count(tensor) || !outer_axes(&run, tensor, tensor->strides);
}

void shf_tensor_copy_strided(void *out, const int64_t *strides, const shf_tensor *tensor) {
    int64_t index[SHF_MAX_DIMS + 1] = {0}, from = 0, to = 0;
    int64_t size = (int64_t)shf_dtype_size(tensor->dtype);
    size_t run, axes = outer_axes(&run, tensor, strides);
    for (bool more = shf_tensor_element_count(tensor) > 0; more;) {
        memcpy((char *)out + to * size, (const char *)tensor->data + from * size, run);
        /* Count up the last outer axis; an axis that wraps to 0 carries into the one before. */
        more = false;
        for (size_t axis = axes; !more && axis--;) {
            more = ++index[axis] < tensor->shape[axis];
            int64_t step = more ? 1 : 1 - index[axis];
            index[axis] = more ? index[axis] : 0;
            from += step * tensor->strides[axis];
            to += step * strides[axis];
        }
    }
}

void shf_tensor_copy_to(void *out, const shf_tensor *tensor) {
    int64_t strides[SHF_MAX_DIMS + 1];
    dense_strides(strides, tensor->ndim, tensor->shape);
    shf_tensor_copy_strided(out, strides, tensor);
}

static void delete_managed(DLManagedTensor *managed) {
    shf_tensor_free(managed->manager_ctx);
    free(managed);
}

shf_status shf_tensor_to_dlpack(struct DLManagedTensor **out, const shf_tensor *tensor,
                                shf_error *err) {
    if (!(*out = malloc(sizeof **out)))
        return shf_error_nomem(err);
    DLTensor view = {
        .data = tensor->data,
        .device = {(DLDeviceType)tensor->device.type, tensor->device.id},
        .ndim = (int)tensor->ndim,
        .dtype = {dtypes[tensor->dtype].code, (uint8_t)(8 * dtypes[tensor->dtype].size), 1},
        .shape = (int64_t *)tensor->shape,
        .strides = (int64_t *)tensor->strides,
    };
    **out = (DLManagedTensor){view, shf_tensor_hold(tensor), delete_managed};
    return SHF_OK;
}
