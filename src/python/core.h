/* What the extension's files share. It uses the stable ABI, and the library's public API only.
 *
 * The module is a set of functions on opaque handles; the package's classes are built on those.
 * shardfeed/_core.pyi describes them. */
#ifndef SHF_PYTHON_CORE_H
#define SHF_PYTHON_CORE_H

#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <shardfeed/shardfeed.h>

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct py_kind {
    const char *name;
    void (*free)(void *object); /* runs without the GIL */
} py_kind;

/* Strings that the samples of one reader keep needing. */
enum { PY_CACHED_NAMES = 16 };
typedef struct py_cached_text {
    char *text;
    PyObject *object;
} py_cached_text;

typedef struct py_handle {
    PyObject ob_base;
    const py_kind *kind;
    void *object;
    bool closed;
    bool dropped;           /* the library gave an item that an exception kept from the caller */
    struct py_handle *root; /* the context that it was made from, held; or itself */

    /* In a root: all that is made from it is used by one thread at a time. */
    pthread_mutex_t lock;
    unsigned long callback_thread; /* that thread, while it may run Python code */
    unsigned fork_generation;
    void (*cancel)(void *object);

    PyObject *convert; /* turns a Tensor into the framework's */
    PyObject *names;   /* the entries of `fields`, as (name, alternatives); or NULL */
    PyObject *keep;    /* a filter, or NULL */
    py_cached_text texts[PY_CACHED_NAMES + 1];
} py_handle;

extern const py_kind py_context_kind, py_source_kind;

/* handle.c */
int py_handles_init(PyObject *module);

/* How many forks lie between the first process and this one. */
extern unsigned py_fork_generation;

/* An empty one. `from` is NULL for a root. */
py_handle *py_handle_new(const py_kind *kind, py_handle *from);

/* NULL, with an exception, unless it is a handle of this kind, or of any if that is NULL. */
py_handle *py_handle_of(PyObject *object, const py_kind *kind);

/* A NULL-terminated array that borrows from a tuple of bytes. Free it with PyMem_Free(). */
const char **py_strings(PyObject *tuple);

/* From a tuple of b"name=value". */
shf_options *py_options(PyObject *settings);

/* call.c */

/* A call into the library. Between these two the GIL is released and the root is locked. Signal
 * handlers run during waits, and an exception from one, or from a filter, cancels the call. */
typedef struct py_call {
    py_handle *handle;
    PyThreadState *thread;
    struct py_call *outer;
    bool locked;
    PyObject *exception[3];
    shf_error error;
} py_call;

/* False, with an exception, if the handle is NULL, closed or in use by this thread. */
bool py_begin(py_call *call, py_handle *handle);

/* False, with an exception, if the call failed. Warnings are issued here. */
bool py_end(py_call *call, shf_status status);

/* The same, giving None or NULL. */
PyObject *py_end_none(py_call *call, shf_status status);

/* For a call that makes a handle from another. The first gives it, empty, or NULL; the second
 * returns it, or drops it. */
py_handle *py_begin_making(py_call *call, PyObject *from, const py_kind *from_kind,
                           const py_kind *kind);
PyObject *py_end_making(py_call *call, shf_status status, py_handle *made);

/* For a callback: takes the GIL back; and gives it up again, keeping any exception for py_end(). */
py_call *py_enter_callback(void);
void py_leave_callback(py_call *call);

void py_handle_close(py_handle *handle, bool warns);
void py_queue_warning(const shf_error *warning, void *user);
PyObject *py_raise(const shf_error *error);

/* tensor.c */
int py_tensors_init(PyObject *module);
PyObject *py_tensor(const shf_tensor *tensor, PyObject *convert);

/* pinned.c */
PyObject *py_pin(PyObject *module, PyObject *args);

/* convert.c */
int py_convert_init(void);
PyObject *py_text(const char *text);
PyObject *py_value(const shf_value *value, PyObject *convert);
PyObject *py_sample(py_handle *handle, const shf_sample *sample);
PyObject *py_samples(py_handle *handle, const shf_batch *batch);
PyObject *py_batch(py_handle *handle, shf_batch *batch);

/* Appends `item`, which it takes over. On failure it drops the list too, and returns NULL. */
PyObject *py_append(PyObject *list, PyObject *item);

extern PyMethodDef py_handle_methods[], py_source_methods[], py_loader_methods[], py_file_methods[];

#endif
