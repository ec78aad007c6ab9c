/* Key sets, and writing views. */
#include "python/core.h"

static void free_key_set(void *object) {
    shf_key_set_free(object);
}

static const py_kind key_set_kind = {.name = "key set", .free = free_key_set};

static PyObject *key_set(PyObject *Py_UNUSED(module), PyObject *source) {
    py_call call;
    if (!py_begin_making(&call, source, &py_source_kind, &key_set_kind))
        return NULL;
    return py_end_making(&call, shf_key_set_new((shf_key_set **)&call.made->object, &call.error));
}

static PyObject *key_set_add(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *handle;
    PY_CLEANUP(py_free_strings) const char **keys = NULL;
    int are_numbers;
    py_call call;
    if (!PyArg_ParseTuple(args, "OO&p", &handle, py_to_strings, &keys, &are_numbers) ||
        !py_begin(&call, handle, &key_set_kind))
        return NULL;
    shf_status status = SHF_OK;
    for (size_t i = 0; keys[i] && !status; i++)
        status = are_numbers ? shf_key_set_add_number(call.handle->object, keys[i], &call.error)
                             : shf_key_set_add(call.handle->object, keys[i], &call.error);
    return py_end_none(&call, status);
}

static PyObject *key_set_read(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *handle;
    const char *url;
    py_call call;
    if (!PyArg_ParseTuple(args, "Oy", &handle, &url) || !py_begin(&call, handle, &key_set_kind))
        return NULL;
    return py_end_none(
        &call, shf_key_set_read(call.handle->object, call.handle->root->object, url, &call.error));
}

typedef struct callbacks {
    py_handle *source;
    PyObject *keep, *progress; /* borrowed */
} callbacks;

/* An exception cancels the context, which the library sees before it goes on. */
static bool keep_sample(const shf_sample *sample, void *user) {
    const callbacks *self = user;
    py_call *call = py_enter_callback();
    PyObject *converted = call->exception[0] ? NULL : py_sample(self->source, sample);
    PyObject *answer = converted ? PyObject_CallFunctionObjArgs(self->keep, converted, NULL) : NULL;
    bool keeps = answer && PyObject_IsTrue(answer) > 0;
    Py_XDECREF(answer);
    Py_XDECREF(converted);
    py_leave_callback(call);
    return keeps;
}

static void show_progress(const shf_view_progress *now, void *user) {
    typedef unsigned long long count;
    py_call *call = py_enter_callback();
    if (!call->exception[0])
        Py_XDECREF(PyObject_CallFunction(
            ((callbacks *)user)->progress, "KKKKKKO", (count)now->shards, (count)now->done,
            (count)now->kept, (count)now->samples, (count)now->picked, (count)now->unmatched_keys,
            now->is_written ? Py_True : Py_False));
    py_leave_callback(call);
}

static const char *unless_empty(const char *text) {
    return *text ? text : NULL;
}

static PyObject *select_samples(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *source, *keys, *convert, *names;
    const char *url, *fraction, *key, *version;
    callbacks user;
    py_call call;
    if (!PyArg_ParseTuple(args, "OyOyyOyOOO!", &source, &url, &keys, &fraction, &key, &user.keep,
                          &version, &user.progress, &convert, &PyTuple_Type, &names))
        return NULL;
    user.source = py_handle_of(source, &py_source_kind);
    const py_handle *set =
        user.source && keys != Py_None ? py_handle_of(keys, &key_set_kind) : NULL;
    if (PyErr_Occurred() || !user.source)
        return NULL;
    if (!user.source->convert) {
        user.source->convert = Py_NewRef(convert);
        user.source->names = Py_NewRef(names);
    }
    shf_selection selection = {.size = sizeof selection,
                               .keys = set ? set->object : NULL,
                               .fraction = unless_empty(fraction),
                               .key = unless_empty(key),
                               .keep = user.keep == Py_None ? NULL : keep_sample,
                               .keep_version = unless_empty(version),
                               .progress = show_progress,
                               .user = &user};
    if (!py_begin(&call, source, &py_source_kind))
        return NULL;
    return py_end_none(&call, shf_view_write(call.handle->object, url, &selection, &call.error));
}

PyMethodDef py_view_methods[] = {
    {"key_set", key_set, METH_O, NULL},
    {"key_set_add", key_set_add, METH_VARARGS, NULL},
    {"key_set_read", key_set_read, METH_VARARGS, NULL},
    {"select", select_samples, METH_VARARGS, NULL},
    {0},
};
