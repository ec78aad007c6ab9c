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

static const py_kind object_kind = {.name = "file", .free = free_object};
static const py_kind upload_kind = {.name = "file", .free = free_upload};
static const py_kind writer_kind = {.name = "writer", .free = free_writer, .cancel = cancel_writer};

static PyObject *object_open(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *context;
    const char *url;
    py_call call;
    if (!PyArg_ParseTuple(args, "Oy", &context, &url) ||
        !py_begin_making(&call, context, &py_context_kind, &object_kind))
        return NULL;
    shf_status status =
        shf_object_open((shf_object **)&call.made->object, call.handle->object, url, &call.error);
    if (!py_end_making(&call, status))
        return NULL;
    uint64_t size = shf_object_size(call.made->object);
    if (size == SHF_UNKNOWN)
        return Py_BuildValue("NO", call.made, Py_None);
    return Py_BuildValue("NK", call.made, (unsigned long long)size);
}

static PyObject *object_read(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *handle;
    unsigned long long offset;
    PY_CLEANUP(PyBuffer_Release) Py_buffer buffer = {0};
    size_t got = 0;
    py_call call;
    if (!PyArg_ParseTuple(args, "OKw*", &handle, &offset, &buffer) ||
        !py_begin(&call, handle, &object_kind))
        return NULL;
    shf_status status = shf_object_read(call.handle->object, offset, buffer.buf, (size_t)buffer.len,
                                        &got, &call.error);
    return py_end(&call, status) ? PyLong_FromSize_t(got) : NULL;
}

static PyObject *upload_open(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *context;
    const char *url;
    PY_CLEANUP(py_free_strings) const char **attributes = NULL;
    py_call call;
    if (!PyArg_ParseTuple(args, "OyO&", &context, &url, py_to_strings, &attributes) ||
        !py_begin_making(&call, context, &py_context_kind, &upload_kind))
        return NULL;
    shf_status status = shf_upload_open((shf_upload **)&call.made->object, call.handle->object, url,
                                        *attributes ? attributes : NULL, &call.error);
    return py_end_making(&call, status);
}

static PyObject *upload_write(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *handle;
    PY_CLEANUP(PyBuffer_Release) Py_buffer data = {0};
    py_call call;
    if (!PyArg_ParseTuple(args, "Oy*", &handle, &data) || !py_begin(&call, handle, &upload_kind))
        return NULL;
    shf_status status =
        shf_upload_write(call.handle->object, data.buf, (size_t)data.len, &call.error);
    return py_end(&call, status) ? PyLong_FromSsize_t(data.len) : NULL;
}

static PyObject *upload_commit(PyObject *Py_UNUSED(module), PyObject *handle) {
    py_call call;
    if (!py_begin(&call, handle, &upload_kind))
        return NULL;
    return py_end_none(&call, shf_upload_commit(call.handle->object, &call.error));
}

static PyObject *writer_open(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *pattern;
    PY_CLEANUP(py_free_options) shf_options *options = NULL;
    py_call call;
    if (!PyArg_ParseTuple(args, "yO&", &pattern, py_to_options, &options) ||
        !py_begin_making(&call, NULL, NULL, &writer_kind))
        return NULL;
    return py_end_making(
        &call, shf_writer_open((shf_writer **)&call.made->object, pattern, options, &call.error));
}

static PyObject *writer_write(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *handle, *fields;
    const char *key, *name;
    PY_CLEANUP(py_free_sample) shf_sample *sample = NULL;
    shf_error error;
    py_call call;
    if (!PyArg_ParseTuple(args, "OyO!", &handle, &key, &PyTuple_Type, &fields))
        return NULL;
    if (shf_sample_new(&sample, key, &error))
        return py_raise(&error);
    for (Py_ssize_t i = 0; i < PyTuple_Size(fields); i++) {
        PY_CLEANUP(PyBuffer_Release) Py_buffer data = {0};
        if (!PyArg_Parse(PyTuple_GetItem(fields, i), "(yy*)", &name, &data))
            return NULL;
        if (shf_sample_set(sample, name, data.buf, (size_t)data.len, &error))
            return py_raise(&error);
    }
    if (!py_begin(&call, handle, &writer_kind))
        return NULL;
    return py_end_none(&call, shf_writer_write(call.handle->object, sample, &call.error));
}

static PyObject *writer_flush(PyObject *Py_UNUSED(module), PyObject *handle) {
    py_call call;
    if (!py_begin(&call, handle, &writer_kind))
        return NULL;
    return py_end_none(&call, shf_writer_flush(call.handle->object, &call.error));
}

static PyObject *writer_counts(PyObject *Py_UNUSED(module), PyObject *handle) {
    py_call call;
    if (!py_begin(&call, handle, &writer_kind))
        return NULL;
    unsigned long long shards = shf_writer_shard_count(call.handle->object);
    unsigned long long samples = shf_writer_sample_count(call.handle->object);
    return py_end(&call, SHF_OK) ? Py_BuildValue("KK", shards, samples) : NULL;
}

static PyObject *read_model(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *context, *convert;
    const char *url, *name;
    shf_model *model;
    py_call call;
    if (!PyArg_ParseTuple(args, "OyyO", &context, &url, &name, &convert) ||
        !py_begin(&call, context, &py_context_kind))
        return NULL;
    shf_status status = shf_model_open(&model, call.handle->object, url, name, 0, &call.error);
    PyObject *result = py_end(&call, status) ? py_value(shf_model_value(model), convert) : NULL;
    shf_model_free(model);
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
    {"writer_counts", writer_counts, METH_O, NULL},
    {"model", read_model, METH_VARARGS, NULL},
    {0},
};
