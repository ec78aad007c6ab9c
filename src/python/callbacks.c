/* Connects the package's callbacks to a loader. _callbacks/scheduler.py is the other side.
 *
 * A Task is the Python object for one sample on its way through the callbacks. It is attached to
 * the sample, so that it comes out with the sample's batch, or goes when the sample is dropped. */
#include "python/core.h"

/* The items of the tuple `hooks`. */
enum { TASK_TYPE, FINISH_RAW, START, FINISH, SAMPLES_AHEAD, ITEMS_AHEAD, HOOK_COUNT };

static bool has_hook(PyObject *hooks, int index) {
    return PyTuple_GetItem(hooks, index) != Py_None;
}

static PyObject *call_hook(const py_handle *handle, int index, PyObject *first, PyObject *second) {
    if (!handle->hooks)
        return PyErr_Format(PyExc_ValueError, "this loader has been garbage-collected");
    return PyObject_CallFunctionObjArgs(PyTuple_GetItem(handle->hooks, index), first, second, NULL);
}

PyObject *py_task(const py_handle *handle, PyObject *value, uint64_t seed) {
    PY_OWNED PyObject *number = value ? PyLong_FromUnsignedLongLong(seed) : NULL;
    PyObject *task = number ? call_hook(handle, TASK_TYPE, value, number) : NULL;
    Py_XDECREF(value);
    return task;
}

static PyObject *new_task(py_handle *handle, const shf_sample *sample) {
    uint64_t seed = shf_loader_sample_seed(py_loader_of(handle), sample);
    return py_task(handle, py_sample(handle, sample), seed);
}

/* Samples are freed with or without the GIL. This runs no Python code of ours, so Ctrl-C cannot
 * land in it. */
static void release_task(void *task) {
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *pending[3];
    PyErr_Fetch(&pending[0], &pending[1], &pending[2]);
    PyObject_SetAttrString(task, "is_wanted", Py_False);
    Py_DECREF(task);
    PyErr_Restore(pending[0], pending[1], pending[2]);
    PyGILState_Release(gil);
}

static void attach_task(shf_sample *sample, PyObject *task) {
    if (shf_sample_attach(sample, task, release_task, NULL))
        PyErr_NoMemory();
    else
        Py_INCREF(task);
}

/* An exception cancels the context, which the stage sees before it goes on. */
static shf_status start(shf_sample *sample, void *user, shf_error *Py_UNUSED(err)) {
    py_call *call = py_enter_callback();
    PyObject *task = call->exception[0] ? NULL : new_task(user, sample);
    if (task)
        attach_task(sample, task);
    if (task && !PyErr_Occurred())
        Py_XDECREF(call_hook(user, START, task, NULL));
    Py_XDECREF(task);
    py_leave_callback(call);
    return SHF_OK;
}

/* A hook answers True to keep the sample, False to leave it out, or with an error's message. */
static shf_status status_of(PyObject *answer, shf_error *err) {
    if (answer && PyBytes_Check(answer))
        return shf_error_set(err, SHF_ERR_CALLBACK, "%s", PyBytes_AsString(answer));
    return answer == Py_True ? SHF_OK : SHF_SKIP;
}

static shf_status finish_with(int hook, py_handle *handle, shf_sample *sample, shf_error *err) {
    py_call *call = py_enter_callback();
    PyObject *attached = shf_sample_attachment(sample), *task = NULL;
    if (!call->exception[0])
        task = attached ? Py_NewRef(attached) : new_task(handle, sample);
    PyObject *answer = task ? call_hook(handle, hook, task, NULL) : NULL;
    if (answer == Py_True && !attached && hook == FINISH && handle->yields_tasks)
        attach_task(sample, task);
    shf_status status = PyErr_Occurred() ? SHF_SKIP : status_of(answer, err);
    Py_XDECREF(answer);
    Py_XDECREF(task);
    py_leave_callback(call);
    return status;
}

static shf_status finish_raw(shf_sample *sample, void *user, shf_error *err) {
    return finish_with(FINISH_RAW, user, sample, err);
}

static shf_status finish(shf_sample *sample, void *user, shf_error *err) {
    return finish_with(FINISH, user, sample, err);
}

int py_to_hooks(PyObject *hooks, py_hooks *out) {
    *out = (py_hooks){.map.size = sizeof out->map};
    if (hooks == Py_None)
        return true;
    if (!PyTuple_Check(hooks) || PyTuple_Size(hooks) != HOOK_COUNT) {
        PyErr_SetString(PyExc_TypeError, "expected a tuple of hooks, or None");
        return false;
    }
    out->tuple = hooks;
    out->early_map = has_hook(hooks, FINISH_RAW) ? finish_raw : NULL;
    out->map.start = has_hook(hooks, START) ? start : NULL;
    out->map.finish = has_hook(hooks, FINISH) ? finish : NULL;
    out->map.ahead = PyLong_AsSize_t(PyTuple_GetItem(hooks, SAMPLES_AHEAD));
    out->items_ahead = PyLong_AsSize_t(PyTuple_GetItem(hooks, ITEMS_AHEAD));
    return !PyErr_Occurred();
}

PyObject *py_tasks(py_handle *handle, const shf_batch *batch, const uint64_t *seeds) {
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < shf_batch_sample_count(batch); i++) {
        const shf_sample *sample = shf_batch_sample(batch, i);
        PyObject *attached = shf_sample_attachment(sample);
        list = py_append(list, attached ? Py_NewRef(attached)
                                        : py_task(handle, py_sample(handle, sample), seeds[i]));
    }
    return list;
}
