/* Calls into the library: the GIL, signals, warnings and errors. */
#include "python/core.h"

typedef struct queued_warning {
    struct queued_warning *next;
    shf_error warning;
} queued_warning;

static _Thread_local py_call *current;

/* Warnings come on the calling thread, which does not have the GIL then. */
static _Thread_local queued_warning *first_warning, *last_warning;

void py_queue_warning(const shf_error *warning, void *Py_UNUSED(user)) {
    queued_warning *added = malloc(sizeof *added);
    if (!added)
        return; /* the library has still counted it */
    *added = (queued_warning){.warning = *warning};
    if (first_warning)
        last_warning->next = added;
    else
        first_warning = added;
    last_warning = added;
}

static PyObject *call_errors_module(const char *function, const shf_error *error) {
    PY_OWNED PyObject *module = PyImport_ImportModule("shardfeed.errors");
    if (!module)
        return NULL;
    return PyObject_CallMethod(module, function, "syiyLy", shf_status_name(error->status),
                               error->message, error->os_error, error->url,
                               (long long)error->offset, error->member);
}

PyObject *py_exception(const shf_error *error) {
    return call_errors_module("exception_for", error);
}

PyObject *py_raise(const shf_error *error) {
    PY_OWNED PyObject *exception = py_exception(error);
    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    return NULL;
}

static void issue_warnings(void) {
    while (first_warning) {
        queued_warning *each = first_warning;
        first_warning = each->next;
        if (!PyErr_Occurred())
            Py_XDECREF(call_errors_module("warn", &each->warning));
        free(each);
    }
}

bool py_is_in_call(void) {
    return current != NULL;
}

py_call *py_enter_callback(void) {
    PyEval_RestoreThread(current->thread);
    current->handle->root->callback_thread = PyThread_get_thread_ident();
    return current;
}

void py_leave_callback(py_call *call) {
    py_handle *root = call->handle->root;
    if (PyErr_Occurred() && !call->exception[0])
        PyErr_Fetch(&call->exception[0], &call->exception[1], &call->exception[2]);
    PyErr_Clear();
    if (call->exception[0] && root->object) {
        root->kind->cancel(root->object);
        root->cancelled = true;
    }
    if (call->locked)
        root->callback_thread = 0;
    call->thread = PyEval_SaveThread();
}

static void run_signal_handlers(void *Py_UNUSED(user)) {
    py_call *call = py_enter_callback();
    if (!call->exception[0] && !PyErr_CheckSignals())
        issue_warnings();
    py_leave_callback(call);
}

/* After fork(), the lock may belong to a thread that is gone; the library then refuses the call. */
static void enter(py_call *call, py_handle *handle) {
    py_handle *root = handle->root;
    call->handle = handle;
    call->outer = current;
    call->exception[0] = call->exception[1] = call->exception[2] = NULL;
    call->locked = root->fork_generation == py_fork_generation &&
                   root->callback_thread != PyThread_get_thread_ident();
    call->thread = PyEval_SaveThread();
    if (call->locked)
        pthread_mutex_lock(&root->lock);
    current = call;
}

static void leave(py_call *call) {
    current = call->outer;
    shf_thread_on_wait(current ? run_signal_handlers : NULL, NULL);
    if (call->locked)
        pthread_mutex_unlock(&call->handle->root->lock);
    PyEval_RestoreThread(call->thread);
}

bool py_begin(py_call *call, PyObject *object, const py_kind *kind) {
    py_handle *handle = py_handle_of(object, kind);
    if (!handle)
        return false;
    unsigned long callback_thread = handle->root->callback_thread;
    if (callback_thread && callback_thread == PyThread_get_thread_ident()) {
        PyErr_SetString(PyExc_RuntimeError,
                        "a signal handler or a filter cannot use the loader that it interrupted; "
                        "set a flag, and act on it in the loop");
        return false;
    }
    enter(call, handle);
    if (!handle->closed) {
        shf_thread_on_wait(run_signal_handlers, NULL);
        return true;
    }
    leave(call);
    PyErr_Format(PyExc_ValueError, "this %s is closed", handle->kind->name);
    return false;
}

bool py_end(py_call *call, shf_status status) {
    leave(call);
    if (call->exception[0]) {
        PyErr_Restore(call->exception[0], call->exception[1], call->exception[2]);
        return false;
    }
    if (!first_warning && !shf_failed(status))
        return true;
    issue_warnings();
    if (shf_failed(status) && !PyErr_Occurred())
        py_raise(&call->error);
    return !PyErr_Occurred();
}

PyObject *py_end_none(py_call *call, shf_status status) {
    return py_end(call, status) ? Py_NewRef(Py_None) : NULL;
}

bool py_begin_making(py_call *call, PyObject *parent, const py_kind *parent_kind,
                     const py_kind *kind) {
    if (parent && !py_handle_of(parent, parent_kind))
        return false;
    call->made = py_handle_new(kind, (py_handle *)parent);
    if (call->made && !py_begin(call, parent ? parent : (PyObject *)call->made, NULL))
        Py_CLEAR(call->made);
    return call->made != NULL;
}

PyObject *py_end_making(py_call *call, shf_status status) {
    if (!py_end(call, status))
        Py_CLEAR(call->made);
    return (PyObject *)call->made;
}

void py_handle_close(py_handle *handle, bool issues_warnings) {
    py_call call;
    enter(&call, handle);
    shf_thread_on_wait(NULL, NULL);
    if (handle->object)
        handle->kind->free(handle->object);
    handle->object = NULL;
    handle->closed = true;
    leave(&call);
    if (issues_warnings)
        issue_warnings();
}
