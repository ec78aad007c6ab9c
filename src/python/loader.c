/* Loaders, and reading by number. */
#include "python/core.h"

typedef struct loader {
    shf_loader *it;
    shf_batch
        *last; /* freeing it is a watched directory's receipt, so that waits for the next call */
} loader;

static void free_loader(void *object) {
    loader *self = object;
    shf_batch_free(self->last);
    shf_loader_free(self->it);
    free(self);
}

typedef struct lookup {
    shf_lookup *it;
    shf_decoder *decoder;
} lookup;

static void free_lookup(void *object) {
    lookup *self = object;
    shf_decoder_free(self->decoder);
    shf_lookup_free(self->it);
    free(self);
}

static const py_kind loader_kind = {"loader", free_loader}, lookup_kind = {"dataset", free_lookup};

static bool ask_filter(const shf_sample *sample, void *user) {
    py_handle *self = user;
    py_call *call = py_enter_callback();
    PyObject *dict = call->exception[0] || !self->keep ? NULL : py_sample(self, sample);
    PyObject *answer = dict ? PyObject_CallFunctionObjArgs(self->keep, dict, NULL) : NULL;
    bool kept = answer && PyObject_IsTrue(answer) > 0;
    self->dropped |= PyErr_Occurred() || call->exception[0];
    Py_XDECREF(dict);
    Py_XDECREF(answer);
    py_leave_callback(call);
    return kept;
}

static shf_status open_loader(py_handle *made, shf_source *source, bool filters, shf_error *err) {
    loader *self = made->object = calloc(1, sizeof *self);
    shf_status status = self ? shf_loader_new(&self->it, source, err)
                             : shf_error_set(err, SHF_ERR_NOMEM, "out of memory");
    return status || !self || !filters
               ? status
               : shf_loader_set_late_filter(self->it, ask_filter, made, err);
}

static PyObject *give_form(PyObject *made, PyObject *convert, PyObject *names, PyObject *keep) {
    if (made) {
        ((py_handle *)made)->convert = Py_NewRef(convert);
        ((py_handle *)made)->names = Py_NewRef(names);
        ((py_handle *)made)->keep = Py_NewRef(keep);
    }
    return made;
}

static PyObject *loader_new(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *source, *convert, *names, *keep;
    py_call call;
    py_handle *made =
        PyArg_ParseTuple(args, "OOO!O", &source, &convert, &PyTuple_Type, &names, &keep)
            ? py_begin_making(&call, source, &py_source_kind, &loader_kind)
            : NULL;
    return made ? give_form(py_end_making(&call,
                                          open_loader(made, call.handle->object, keep != Py_None,
                                                      &call.error),
                                          made),
                            convert, names, keep)
                : NULL;
}

static loader *begin(py_call *call, PyObject *handle) {
    return py_begin(call, py_handle_of(handle, &loader_kind)) ? call->handle->object : NULL;
}

/* Copying rows is better done without the GIL. A failure comes again when the column is used. */
static void collate_ahead(shf_batch *batch) {
    const shf_sample *first = shf_batch_sample(batch, 0);
    const shf_column *column;
    for (size_t i = 0; i < shf_sample_field_count(first); i++)
        if (shf_sample_value(first, i) && !shf_sample_value(first, i)->data)
            shf_batch_column(&column, batch, shf_sample_field(first, i)->name, NULL);
}

enum { AS_SAMPLE, AS_SAMPLES, AS_COLUMNS };

/* While Python code runs on the batch, another thread may close the loader, so it is not there. */
static PyObject *loader_next(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    long as = count == 2 ? PyLong_AsLong(args[1]) : -1;
    py_call call;
    shf_batch *batch;
    if (as < 0)
        return PyErr_Format(PyExc_TypeError, "expected a loader and a form");
    loader *self = begin(&call, args[0]);
    if (!self)
        return NULL;
    shf_batch_free(self->last);
    self->last = NULL;
    shf_status status = shf_loader_next(&batch, self->it, &call.error);
    if (!status && as == AS_COLUMNS)
        collate_ahead(batch);
    py_handle *form = call.handle;
    PyObject *result = !py_end(&call, status) ? NULL
                       : status               ? Py_NewRef(Py_None)
                       : as == AS_COLUMNS     ? py_batch(form, batch)
                       : as == AS_SAMPLES     ? py_samples(form, batch)
                                              : py_sample(form, shf_batch_sample(batch, 0));
    form->dropped |= batch && !result;
    if (!result || !batch || pthread_mutex_trylock(&form->root->lock)) {
        (result ? shf_batch_free : shf_batch_abandon)(batch);
        return result;
    }
    shf_batch **place = form->closed ? NULL : &self->last;
    shf_batch_free(place ? *place : batch);
    if (place)
        *place = batch;
    pthread_mutex_unlock(&form->root->lock);
    return result;
}

static PyObject *loader_set_epoch(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *handle;
    long long epoch;
    py_call call;
    loader *self = PyArg_ParseTuple(args, "OL", &handle, &epoch) ? begin(&call, handle) : NULL;
    if (!self)
        return NULL;
    return py_end_none(&call, epoch < 0
                                  ? shf_loader_next_epoch(self->it, &call.error)
                                  : shf_loader_set_epoch(self->it, (uint64_t)epoch, &call.error));
}

static PyObject *loader_info(PyObject *module, PyObject *handle) {
    (void)module;
    py_call call;
    shf_length length;
    loader *self = begin(&call, handle);
    if (!self)
        return NULL;
    unsigned long long epoch = shf_loader_epoch(self->it),
                       batches = shf_loader_batch_count(self->it);
    bool known = shf_loader_length(&length, self->it);
    if (!py_end(&call, SHF_OK))
        return NULL;
    return Py_BuildValue("KKNO", epoch, batches,
                         known ? PyLong_FromUnsignedLongLong(length.batches) : Py_NewRef(Py_None),
                         call.handle->dropped ? Py_True : Py_False);
}

static PyObject *loader_save(PyObject *module, PyObject *handle) {
    (void)module;
    py_call call;
    char *text = NULL;
    loader *self = begin(&call, handle);
    PyObject *result = self && py_end(&call, shf_loader_save(&text, self->it, &call.error))
                           ? PyUnicode_FromString(text)
                           : NULL;
    free(text);
    return result;
}

static PyObject *loader_restore(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *handle;
    const char *text;
    py_call call;
    loader *self = PyArg_ParseTuple(args, "Os", &handle, &text) ? begin(&call, handle) : NULL;
    return self ? py_end_none(&call, shf_loader_restore(self->it, text, &call.error)) : NULL;
}

static shf_status open_lookup(py_handle *made, shf_source *source, bool decodes, uint64_t *count,
                              shf_error *err) {
    lookup *self = made->object = calloc(1, sizeof *self);
    if (!self)
        return shf_error_set(err, SHF_ERR_NOMEM, "out of memory");
    shf_status status = shf_lookup_new(&self->it, source, err);
    *count = status ? 0 : shf_lookup_sample_count(self->it);
    return status || !decodes ? status
                              : shf_decoder_new(&self->decoder, shf_source_context(source), err);
}

static PyObject *lookup_new(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *source, *convert, *names;
    int decodes;
    uint64_t count = 0;
    py_call call;
    py_handle *made =
        PyArg_ParseTuple(args, "OOO!p", &source, &convert, &PyTuple_Type, &names, &decodes)
            ? py_begin_making(&call, source, &py_source_kind, &lookup_kind)
            : NULL;
    PyObject *handle = made ? give_form(py_end_making(&call,
                                                      open_lookup(made, call.handle->object,
                                                                  decodes, &count, &call.error),
                                                      made),
                                        convert, names, Py_None)
                            : NULL;
    return handle ? Py_BuildValue("NK", handle, (unsigned long long)count) : NULL;
}

static PyObject *lookup_get(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *handle;
    unsigned long long number, epoch;
    shf_sample *sample;
    py_call call;
    if (!PyArg_ParseTuple(args, "OKK", &handle, &number, &epoch) ||
        !py_begin(&call, py_handle_of(handle, &lookup_kind)))
        return NULL;
    lookup *self = call.handle->object;
    shf_status status = shf_lookup_read(&sample, self->it, number, &call.error);
    if (!status && self->decoder)
        status = shf_decoder_apply(self->decoder, sample, epoch, &call.error);
    PyObject *result = py_end(&call, status) ? py_sample(call.handle, sample) : NULL;
    shf_sample_free(sample);
    return result;
}

static shf_status decode_alone(shf_sample **out, shf_context *context, const char *name,
                               const char *data, size_t size, shf_error *err) {
    shf_decoder *decoder = NULL;
    shf_status status = shf_sample_new(out, "", err);
    if (!status && !(status = shf_sample_set(*out, name, data, size, err)) &&
        !(status = shf_decoder_new(&decoder, context, err)))
        status = shf_decoder_apply(decoder, *out, 0, err);
    shf_decoder_free(decoder);
    return status;
}

static PyObject *decode(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *context, *convert, *result = NULL;
    const char *name, *data;
    Py_ssize_t size;
    shf_sample *sample;
    py_call call;
    if (!PyArg_ParseTuple(args, "Oyy#O", &context, &name, &data, &size, &convert) ||
        !py_begin(&call, py_handle_of(context, &py_context_kind)))
        return NULL;
    if (py_end(&call,
               decode_alone(&sample, call.handle->object, name, data, (size_t)size, &call.error)))
        result = shf_sample_value(sample, 0) ? py_value(shf_sample_value(sample, 0), convert)
                                             : PyBytes_FromStringAndSize(data, size);
    shf_sample_free(sample);
    return result;
}

PyMethodDef py_loader_methods[] = {
    {"loader", loader_new, METH_VARARGS, NULL},
    {"loader_next", (PyCFunction)(void (*)(void))loader_next, METH_FASTCALL, NULL},
    {"loader_set_epoch", loader_set_epoch, METH_VARARGS, NULL},
    {"loader_info", loader_info, METH_O, NULL},
    {"loader_save", loader_save, METH_O, NULL},
    {"loader_restore", loader_restore, METH_VARARGS, NULL},
    {"lookup", lookup_new, METH_VARARGS, NULL},
    {"lookup_get", lookup_get, METH_VARARGS, NULL},
    {"decode", decode, METH_VARARGS, NULL},
    {0},
};
