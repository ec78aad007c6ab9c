/* Gives a context batch memory that CUDA has pinned, so that the decoder's output goes to the GPU
 * with no copy on the host. The driver is looked up at run time, and is never linked. */
#include "python/core.h"

#include <dlfcn.h>
#include <sys/mman.h>

/* Copying a smaller block costs less than pinning it. */
enum { PINNED_FROM = 256 << 10, ALIGNMENT = 64, CU_MEMHOSTREGISTER_PORTABLE = 1 };

/* Each returns 0 on success. */
static struct {
    int (*get_device)(int *device, int ordinal);
    int (*retain)(void **context, int device);
    int (*release)(int device);
    int (*push)(void *context);
    int (*pop)(void **context);
    int (*pin)(void *data, size_t size, unsigned flags);
    int (*unpin)(void *data);
} driver;

static bool find_driver(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
#define FIND(member, name) (*(void **)&driver.member = dlsym(library, name))
    return library && FIND(get_device, "cuDeviceGet") && FIND(retain, "cuDevicePrimaryCtxRetain") &&
           FIND(release, "cuDevicePrimaryCtxRelease_v2") && FIND(push, "cuCtxPushCurrent_v2") &&
           FIND(pop, "cuCtxPopCurrent_v2") && FIND(pin, "cuMemHostRegister_v2") &&
           FIND(unpin, "cuMemHostUnregister");
}

/* A block that cannot be pinned is still good: PyTorch then stages it. */
static void set_pinned(void *data, size_t size, bool pinned, void *ordinal) {
    int device;
    void *context;
    if (driver.get_device(&device, (int)(intptr_t)ordinal) || driver.retain(&context, device))
        return;
    if (!driver.push(context)) {
        if (pinned)
            driver.pin(data, size, CU_MEMHOSTREGISTER_PORTABLE);
        else
            driver.unpin(data);
        driver.pop(&context);
    }
    driver.release(device);
}

static void *allocate(size_t size, void *ordinal) {
    void *data = NULL;
    if (size < PINNED_FROM)
        return posix_memalign(&data, ALIGNMENT, size) ? NULL : data;
    data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return NULL;
    madvise(data, size, MADV_HUGEPAGE);
    set_pinned(data, size, true, ordinal);
    return data;
}

static void release(void *data, size_t size, void *ordinal) {
    if (size < PINNED_FROM) {
        free(data);
        return;
    }
    set_pinned(data, size, false, ordinal);
    munmap(data, size);
}

PyObject *py_pin(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *source;
    int ordinal;
    py_call call;
    if (!PyArg_ParseTuple(args, "Oi", &source, &ordinal))
        return NULL;
    if (!driver.unpin && !find_driver())
        Py_RETURN_NONE;
    if (!py_begin(&call, source, &py_source_kind))
        return NULL;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): a block may outlive any owner of a pointer. */
    void *user = (void *)(intptr_t)ordinal;
    shf_allocator allocator = {sizeof allocator, {SHF_DEVICE_CPU, 0}, user, allocate, release};
    return py_end_none(&call, shf_context_set_allocator(shf_source_context(call.handle->object),
                                                        &allocator, &call.error));
}
