/* Tensors, and where their memory comes from. */
#ifndef SHARDFEED_TENSOR_H
#define SHARDFEED_TENSOR_H

#include <shardfeed/context.h>

/* The numbers never change. */
typedef enum shf_dtype {
    SHF_DTYPE_BOOL,
    SHF_DTYPE_UINT8,
    SHF_DTYPE_UINT16,
    SHF_DTYPE_UINT32,
    SHF_DTYPE_UINT64,
    SHF_DTYPE_INT8,
    SHF_DTYPE_INT16,
    SHF_DTYPE_INT32,
    SHF_DTYPE_INT64,
    SHF_DTYPE_FLOAT16,
    SHF_DTYPE_FLOAT32,
    SHF_DTYPE_FLOAT64,
    SHF_DTYPE_BFLOAT16,
    SHF_DTYPE_COMPLEX64,
    SHF_DTYPE_COMPLEX128,
    SHF_DTYPE_FLOAT8_E4M3FN,
    SHF_DTYPE_FLOAT8_E5M2
} shf_dtype;

/* Returns the name in NumPy and PyTorch, such as "float32"; or NULL past the last dtype. */
SHF_API const char *shf_dtype_name(shf_dtype dtype);
SHF_API size_t shf_dtype_size(shf_dtype dtype);

/* The device types have DLPack's numbers. */
enum { SHF_DEVICE_CPU = 1, SHF_DEVICE_CUDA_HOST = 3 };
typedef struct shf_device {
    int32_t type, id;
} shf_device;

enum { SHF_MAX_DIMS = 32 };

/* Only the library makes tensors. You may write to their data, but not to the struct. They are
 * refcounted, on any thread, and can outlive their sample, batch and loader. */
typedef struct shf_tensor {
    void *data;
    shf_dtype dtype;
    shf_device device;
    size_t ndim;
    const int64_t *shape;
    const int64_t *strides; /* in elements, and never negative */
} shf_tensor;

/* Makes a dense tensor, whose data is uninitialised. */
SHF_API shf_status shf_tensor_new(shf_tensor **out, shf_dtype dtype, size_t ndim,
                                  const int64_t *shape, shf_error *err);

/* Adds a reference, which keeps a borrowed tensor and its memory valid until you free it. */
SHF_API shf_tensor *shf_tensor_hold(const shf_tensor *tensor);
SHF_API void shf_tensor_free(shf_tensor *tensor);

/* Returns the product of the shape. */
SHF_API size_t shf_tensor_element_count(const shf_tensor *tensor);

/* Whether the elements are contiguous, with the last index varying fastest. */
SHF_API bool shf_tensor_is_dense(const shf_tensor *tensor);

/* Copies the elements to `out`, in that order. */
SHF_API void shf_tensor_copy_to(void *out, const shf_tensor *tensor);

/* Shares the data, which stays valid until the deleter is called. The type is in <dlpack/dlpack.h>.
 */
struct DLManagedTensor;
SHF_API shf_status shf_tensor_to_dlpack(struct DLManagedTensor **out, const shf_tensor *tensor,
                                        shf_error *err);

/* Memory of your own for batches, such as pinned memory. The CPU must be able to write to it. Both
 * functions may run on any thread, for as long as a batch or a tensor lives. */
typedef struct shf_allocator {
    size_t size; /* sizeof(shf_allocator) */
    shf_device device;
    void *user;
    void *(*allocate)(size_t size, void *user); /* aligned to 64; NULL on failure */
    void (*release)(void *data, size_t size, void *user);
} shf_allocator;

/* Copies the allocator. Call this before reading. Blocks are reused, so allocations are rare. */
SHF_API shf_status shf_context_set_allocator(shf_context *context, const shf_allocator *allocator,
                                             shf_error *err);

#endif
