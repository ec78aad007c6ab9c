/* What the extension's files share. It uses the stable ABI, and the library's public API only.
 *
 * The module is a set of functions on opaque handles; the package's classes are built on those.
 * shardfeed/_core.pyi describes them. */
#pragma once

#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <shardfeed/shardfeed.h>

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* Has `function` called with a local variable's address, however its block is left. */
#define PY_CLEANUP(function) __attribute__((cleanup(function)))

static inline void py_release(PyObject **object) {
    Py_XDECREF(*object);
}

static inline void py_free_sample(shf_sample **sample) {
    shf_sample_free(*sample);
}

/* Marks a local reference, or NULL, that is released when its block is left. */
#define PY_OWNED PY_CLEANUP(py_release)

typedef struct py_handle py_handle;

/* The type of the object behind a handle. */
typedef struct py_kind {
    const char *name;
    void (*free)(void *object);            /* runs without the GIL */
    void (*cancel)(void *object);          /* roots only */
    PyObject *(*next)(PyObject *iterator); /* iterators only: as tp_iternext */
} py_kind;

/* A field name or URL, kept because the next sample is likely to have it too. */
enum { PY_CACHED_NAMES = 16 };
typedef struct py_cached_text {
    char *text;
    PyObject *object;
} py_cached_text;

struct py_handle {
    PyObject ob_base;
    const py_kind *kind;
    void *object;
    bool closed;
    py_handle *root; /* a reference to the context that it was made from; or else itself */

    /* In a root. All the handles of one root are used by one thread at a time. */
    pthread_mutex_t lock;
    unsigned long callback_thread; /* the lock's owner, while it runs Python code; or 0 */
    unsigned fork_generation;
    bool cancelled; /* by an exception from a callback */

    /* In a loader: the items taken from the library, and those that Python has yielded. */
    unsigned long long taken, delivered;

    /* For converting samples. */
    PyObject *convert; /* turns a Tensor into the framework's */
    PyObject *names;   /* the entries of `fields`, as (name, alternatives); or NULL */
    PyObject *hooks;   /* see callbacks.c; or NULL */
    bool yields_tasks; /* a loader's items are lists of Tasks */
    bool reports_ids;  /* samples and batches get __dataset__ and __id__ */
    py_cached_text field_names[PY_CACHED_NAMES], url;
};

extern const py_kind py_context_kind, py_source_kind;

/* handle.c */
int py_handles_init(PyObject *module);

/* How many forks lie between the first process and this one. */
extern unsigned py_fork_generation;

/* Returns a handle with no object yet. `parent` is NULL for a root. */
py_handle *py_handle_new(const py_kind *kind, py_handle *parent);

/* Returns NULL, with an exception, unless `object` is a handle of `kind` (of any, if NULL). */
py_handle *py_handle_of(PyObject *object, const py_kind *kind);

/* Converters for the format "O&". The first makes a NULL-terminated array that borrows from a tuple
 * of bytes. The second makes options of a tuple of b"name=value". Start each result as NULL, and
 * declare it with PY_CLEANUP() of its free function. */
int py_to_strings(PyObject *tuple, const char ***out);
int py_to_options(PyObject *settings, shf_options **out);
void py_free_strings(const char ***strings);
void py_free_options(shf_options **options);

/* call.c */

/* A call into the library. From py_begin() to py_end(), the GIL is released and the root is locked.
 * Signal handlers run during waits. An exception from any callback cancels the root. */
typedef struct py_call {
    py_handle *handle;
    py_handle *made; /* the result of a call that makes a handle */
    PyThreadState *thread;
    struct py_call *outer;
    bool locked;
    PyObject *exception[3]; /* from a callback: type, value and traceback */
    shf_error error;
} py_call;

/* Returns false, with an exception, if the handle is not of `kind`, is closed, or is in use by this
 * thread. */
bool py_begin(py_call *call, PyObject *handle, const py_kind *kind);

/* Issues the call's warnings. Returns false, with an exception, if the call failed. */
bool py_end(py_call *call, shf_status status);

/* The same, returning None or NULL. */
PyObject *py_end_none(py_call *call, shf_status status);

/* For a call that makes a handle of `kind`; `parent` is NULL for a root. The call stores the new
 * object in `call->made->object`, and py_end_making() returns the handle or NULL. */
bool py_begin_making(py_call *call, PyObject *parent, const py_kind *parent_kind,
                     const py_kind *kind);
PyObject *py_end_making(py_call *call, shf_status status);

/* Whether this thread is between py_begin() and py_end(). */
bool py_is_in_call(void);

/* A callback takes the GIL back with the first. The second keeps any exception for py_end(). */
py_call *py_enter_callback(void);
void py_leave_callback(py_call *call);

void py_handle_close(py_handle *handle, bool issues_warnings);
void py_queue_warning(const shf_error *warning, void *user);
PyObject *py_exception(const shf_error *error);
PyObject *py_raise(const shf_error *error); /* returns NULL */

/* loader.c */
shf_loader *py_loader_of(const py_handle *handle);

/* callbacks.c */

/* What a loader needs from the tuple `hooks`. The callbacks take its handle as `user`. */
typedef struct py_hooks {
    PyObject *tuple; /* borrowed; NULL if there are no callbacks */
    shf_map_fn early_map;
    shf_async_map map;
    size_t items_ahead; /* that Python's workers may hold */
} py_hooks;

/* A converter for the format "O&". */
int py_to_hooks(PyObject *hooks, py_hooks *out);

/* Returns a new Task. Steals `value`, which may be NULL. */
PyObject *py_task(const py_handle *handle, PyObject *value, uint64_t seed);

/* Returns a list with each sample's attached Task, or else a new one. */
PyObject *py_tasks(py_handle *handle, const shf_batch *batch, const uint64_t *seeds);

/* tensor.c */
int py_tensors_init(PyObject *module);
PyObject *py_tensor(const shf_tensor *tensor, PyObject *convert);

/* pillow.c */
int py_pillow_init(void);

/* pinned.c */
PyObject *py_pin(PyObject *module, PyObject *args);

/* reader.c */
PyObject *py_reader(PyObject *module, PyObject *args);
bool py_reader_on_error(const shf_error *error, shf_loss loss, void *user);

/* convert.c */
int py_convert_init(void);
PyObject *py_text(const char *text);
PyObject *py_value(const shf_value *value, PyObject *convert);
PyObject *py_sample(py_handle *handle, const shf_sample *sample);
PyObject *py_batch(py_handle *handle, shf_batch *batch);

/* Steals `item`, which may be NULL, and returns `list`. On failure it releases `list`, and returns
 * NULL. */
PyObject *py_append(PyObject *list, PyObject *item);

extern PyMethodDef py_handle_methods[], py_source_methods[], py_loader_methods[],
    py_sample_methods[], py_file_methods[], py_view_methods[];
