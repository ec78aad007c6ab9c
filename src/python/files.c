/* Whole objects, the shard writer, and torch files. */
#include "python/core.h"

static void free_object(void *object) {
    shf_object_free(object);
}

static void free_upload(void *object) {
    shf_upload_free(object);
}

static void free_writer(void *object) {
    shf_writer_free(object);
}

static void cancel_writer(void *object) {
    shf_writer_cancel(object);
}

static const py_kind object_kind = {"file", free_object}, upload_kind = {"file", free_upload},
                     writer_kind = {"writer", free_writer};

static PyObject *object_open(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *context;
    const char *url;
    py_call call;
    py_handle *made = PyArg_ParseTuple(args, "Oy", &context, &url)
                          ? py_begin_making(&call, context, &py_context_kind, &object_kind)
                          : NULL;
    if (!made || !py_end_making(&call,
                                shf_object_open((shf_object **)&made->object, call.handle->object,
                                                url, &call.error),
                                made))
        return NULL;
    uint64_t size = shf_object_size(made->object);
    return Py_BuildValue(
        "NN", made, size == SHF_UNKNOWN ? Py_NewRef(Py_None) : PyLong_FromUnsignedLongLong(size));
}

static PyObject *object_read(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *handle;
    unsigned long long offset;
    Py_buffer buffer;
    size_t got = 0;
    py_call call;
    if (!PyArg_ParseTuple(args, "OKw*", &handle, &offset, &buffer))
        return NULL;
    bool succeeded = py_begin(&call, py_handle_of(handle, &object_kind)) &&
                     py_end(&call, shf_object_read(call.handle->object, offset, buffer.buf,
                                                   (size_t)buffer.len, &got, &call.error));
    PyBuffer_Release(&buffer);
    return succeeded ? PyLong_FromSize_t(got) : NULL;
}

static PyObject *upload_open(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *context, *attributes, *result = NULL;
    const char *url;
    const char **strings =
        PyArg_ParseTuple(args, "OyO", &context, &url, &attributes) ? py_strings(attributes) : NULL;
    py_call call;
    py_handle *made =
        strings ? py_begin_making(&call, context, &py_context_kind, &upload_kind) : NULL;
    if (made)
        result = py_end_making(&call,
                               shf_upload_open((shf_upload **)&made->object, call.handle->object,
                                               url, *strings ? strings : NULL, &call.error),
                               made);
    PyMem_Free((void *)strings);
    return result;
}

static PyObject *upload_write(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *handle, *result = NULL;
    Py_buffer data;
    py_call call;
    if (!PyArg_ParseTuple(args, "Oy*", &handle, &data))
        return NULL;
    if (py_begin(&call, py_handle_of(handle, &upload_kind)) &&
        py_end(&call,
               shf_upload_write(call.handle->object, data.buf, (size_t)data.len, &call.error)))
        result = PyLong_FromSsize_t(data.len);
    PyBuffer_Release(&data);
    return result;
}

static PyObject *upload_commit(PyObject *module, PyObject *handle) {
    (void)module;
    py_call call;
    return py_begin(&call, py_handle_of(handle, &upload_kind))
               ? py_end_none(&call, shf_upload_commit(call.handle->object, &call.error))
               : NULL;
}

static PyObject *writer_open(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *settings, *result = NULL;
    const char *pattern;
    shf_options *options =
        PyArg_ParseTuple(args, "yO", &pattern, &settings) ? py_options(settings) : NULL;
    py_handle *made = options ? py_handle_new(&writer_kind, NULL) : NULL;
    py_call call;
    if (made && py_begin(&call, made)) {
        made->cancel = cancel_writer;
        result = py_end_making(
            &call, shf_writer_open((shf_writer **)&made->object, pattern, options, &call.error),
            made);
    }
    shf_options_free(options);
    return result;
}

static shf_sample *sample_of(const char *key, PyObject *fields) {
    shf_sample *sample = NULL;
    shf_error error;
    shf_status status = shf_sample_new(&sample, key, &error);
    for (Py_ssize_t i = 0; !status && i < PyTuple_Size(fields); i++) {
        const char *name;
        Py_buffer data;
        if (!PyArg_Parse(PyTuple_GetItem(fields, i), "(yy*)", &name, &data))
            break;
        status = shf_sample_set(sample, name, data.buf, (size_t)data.len, &error);
        PyBuffer_Release(&data);
    }
    if (status)
        py_raise(&error);
    if (!PyErr_Occurred())
        return sample;
    shf_sample_free(sample);
    return NULL;
}

static PyObject *writer_write(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *handle, *fields, *result = NULL;
    const char *key;
    py_call call;
    shf_sample *sample = PyArg_ParseTuple(args, "OyO!", &handle, &key, &PyTuple_Type, &fields)
                             ? sample_of(key, fields)
                             : NULL;
    if (sample && py_begin(&call, py_handle_of(handle, &writer_kind)))
        result = py_end_none(&call, shf_writer_write(call.handle->object, sample, &call.error));
    shf_sample_free(sample);
    return result;
}

static PyObject *writer_flush(PyObject *module, PyObject *handle) {
    (void)module;
    py_call call;
    return py_begin(&call, py_handle_of(handle, &writer_kind))
               ? py_end_none(&call, shf_writer_flush(call.handle->object, &call.error))
               : NULL;
}

static PyObject *model(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *context, *convert, *others = NULL;
    const char *url, *name;
    shf_model *it;
    py_call call;
    if (!PyArg_ParseTuple(args, "OyyO", &context, &url, &name, &convert) ||
        !py_begin(&call, py_handle_of(context, &py_context_kind)))
        return NULL;
    if (py_end(&call, shf_model_open(&it, call.handle->object, url, name, 0, &call.error)))
        others = PyList_New(0);
    for (size_t i = 0; others && shf_model_other_file(it, i); i++)
        others = py_append(others, py_text(shf_model_other_file(it, i)));
    PyObject *result =
        others ? Py_BuildValue("NN", py_value(shf_model_value(it), convert), others) : NULL;
    shf_model_free(it);
    return result;
}

PyMethodDef py_file_methods[] = {
    {"object_open", object_open, METH_VARARGS, NULL},
    {"object_read", object_read, METH_VARARGS, NULL},
    {"upload_open", upload_open, METH_VARARGS, NULL},
    {"upload_write", upload_write, METH_VARARGS, NULL},
    {"upload_commit", upload_commit, METH_O, NULL},
    {"writer_open", writer_open, METH_VARARGS, NULL},
    {"writer_write", writer_write, METH_VARARGS, NULL},
    {"writer_flush", writer_flush, METH_O, NULL},
    {"model", model, METH_VARARGS, NULL},
    {0},
};
