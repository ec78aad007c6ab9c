/* The inside of a tensor. */
#pragma once

#include "util/buf.h"
#include "util/memory/tensor_pool.h"

typedef struct shf_shape {
    shf_dtype dtype;
    size_t ndim;
    int64_t dims[SHF_MAX_DIMS + 1]; /* a batch adds one */
} shf_shape;

/* What a preview needs to know to show an image. Zeroed, the loader's options say that. */
typedef struct shf_image_encoding {
    bool is_known, is_planar, is_mask;
    float scale[3], bias[3]; /* a float is pixel × scale + bias */
} shf_image_encoding;

typedef struct shf_tensor_impl {
    shf_tensor view;
    atomic_size_t refcount;
    shf_storage *storage; /* a reference; NULL if the tensor has no data */
    bool is_image;
    shf_image_encoding encoding;
    int64_t numbers[]; /* the shape, then the strides */
} shf_tensor_impl;

static inline shf_tensor_impl *shf_tensor_impl_of(const shf_tensor *tensor) {
    return (shf_tensor_impl *)tensor;
}

/* Returns a type code such as "f4", or "" if NumPy lacks the dtype. */
const char *shf_dtype_numpy_code(shf_dtype dtype);

/* Checks and copies a shape that comes from a caller. */
shf_status shf_shape_init(shf_shape *out, shf_dtype dtype, size_t ndim, const int64_t *dims,
                          shf_error *err);

/* Returns the size of a dense tensor; or UINT64_MAX if a dimension is negative or far too large. */
uint64_t shf_shape_bytes(const shf_shape *shape);
shf_shape shf_shape_of(const shf_tensor *tensor);
bool shf_shape_equals(const shf_shape *a, const shf_shape *b);

/* Appends text such as "uint8[3, 224, 224]". */
void shf_shape_describe(shf_buf *out, const shf_shape *shape);

/* Makes a view that references `storage`, from byte `offset`. With no `strides`, it is dense. */
shf_status shf_tensor_view(shf_tensor **out, shf_storage *storage, size_t offset,
                           const shf_shape *shape, const int64_t *strides, shf_error *err);

/* shf_tensor_new(), with memory from a pool, which may be NULL. */
shf_status shf_tensor_alloc(shf_tensor **out, shf_tensor_pool *tensor_pool, const shf_shape *shape,
                            shf_error *err);

/* Copies the elements to `out`, which has these strides. */
void shf_tensor_copy_strided(void *out, const int64_t *strides, const shf_tensor *tensor);
