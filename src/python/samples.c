/* Single samples: reading one by its number, and decoding one field. */
#include "python/core.h"

typedef struct lookup {
    shf_lookup *lookup;
    shf_decoder *decoder; /* or NULL */
} lookup;

static void free_lookup(void *object) {
    lookup *self = object;
    shf_decoder_free(self->decoder);
    shf_lookup_free(self->lookup);
    free(self);
}

static const py_kind lookup_kind = {.name = "dataset", .free = free_lookup};

static PyObject *lookup_new(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *source, *convert, *names;
    py_call call;
    if (!PyArg_ParseTuple(args, "OOO!", &source, &convert, &PyTuple_Type, &names) ||
        !py_begin_making(&call, source, &py_source_kind, &lookup_kind))
        return NULL;
    lookup *self = call.made->object = calloc(1, sizeof *self);
    if (!self)
        return py_end_making(&call, shf_error_set(&call.error, SHF_ERR_NOMEM, "out of memory"));
    shf_status status = shf_lookup_new(&self->lookup, call.handle->object, &call.error);
    if (!status && shf_source_decodes(call.handle->object))
        status = shf_decoder_new(&self->decoder, call.handle->root->object, &call.error);
    if (!py_end_making(&call, status))
        return NULL;
    call.made->convert = Py_NewRef(convert);
    call.made->names = Py_NewRef(names);
    return Py_BuildValue("NK", call.made,
                         (unsigned long long)shf_lookup_sample_count(self->lookup));
}

static PyObject *lookup_get(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *handle;
    unsigned long long number, epoch;
    PY_CLEANUP(py_free_sample) shf_sample *sample = NULL;
    py_call call;
    if (!PyArg_ParseTuple(args, "OKK", &handle, &number, &epoch) ||
        !py_begin(&call, handle, &lookup_kind))
        return NULL;
    lookup *self = call.handle->object;
    shf_status status = shf_lookup_read(&sample, self->lookup, number, &call.error);
    if (!status && self->decoder)
        status = shf_decoder_apply(self->decoder, sample, epoch, &call.error);
    return py_end(&call, status) ? py_sample(call.handle, sample) : NULL;
}

static void free_decoder(void *object) {
    shf_decoder_free(object);
}

static const py_kind decoder_kind = {.name = "decoder", .free = free_decoder};

static PyObject *decoder_new(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *context, *convert;
    py_call call;
    if (!PyArg_ParseTuple(args, "OO", &context, &convert) ||
        !py_begin_making(&call, context, &py_context_kind, &decoder_kind))
        return NULL;
    shf_status status =
        shf_decoder_new((shf_decoder **)&call.made->object, call.handle->object, &call.error);
    if (!py_end_making(&call, status))
        return NULL;
    call.made->convert = Py_NewRef(convert);
    return (PyObject *)call.made;
}

static PyObject *decoder_apply(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *handle;
    const char *name, *data;
    Py_ssize_t size;
    unsigned long long epoch;
    py_call call;
    if (!PyArg_ParseTuple(args, "Oyy#K", &handle, &name, &data, &size, &epoch) ||
        !py_begin(&call, handle, &decoder_kind))
        return NULL;
    PY_CLEANUP(py_free_sample) shf_sample *sample = NULL;
    shf_status status = shf_sample_new(&sample, "", &call.error);
    if (!status)
        status = shf_sample_set(sample, name, data, (size_t)size, &call.error);
    if (!status)
        status = shf_decoder_apply(call.handle->object, sample, epoch, &call.error);
    if (!py_end(&call, status))
        return NULL;
    const shf_value *value = shf_sample_value(sample, 0);
    return value ? py_value(value, call.handle->convert) : PyBytes_FromStringAndSize(data, size);
}

PyMethodDef py_sample_methods[] = {
    {"lookup", lookup_new, METH_VARARGS, NULL},
    {"lookup_get", lookup_get, METH_VARARGS, NULL},
    {"decoder", decoder_new, METH_VARARGS, NULL},
    {"decoder_apply", decoder_apply, METH_VARARGS, NULL},
    {0},
};
