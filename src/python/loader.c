/* The loader as a Python iterator.
 *
 * An item that was taken from the library may never reach the caller: an exception may come while
 * it is converted or mapped, or it may be on its way to a GPU. Python counts the items that it has
 * yielded in the handle's `delivered`, and a saved state stands before the first of the others. */
#include "python/core.h"

enum { AS_SAMPLE, AS_SAMPLES, AS_COLUMNS };

/* The most items that may be taken and not delivered: the next, and one more for `device`. */
enum { MAX_AHEAD = 2 };

typedef struct recent_item {
    shf_bookmark *before;
    shf_batch *batch; /* from a watched directory, where freeing it says that it was used */
} recent_item;

typedef struct loader {
    shf_loader *loader;
    const py_handle *handle;
    int form;
    int is_watched;
    recent_item recent[MAX_AHEAD];
} loader;

static recent_item *item_at(loader *self, unsigned long long number) {
    return &self->recent[number % MAX_AHEAD];
}

/* The slots that no undelivered item occupies are those of the last delivered items. */
static void free_delivered(loader *self) {
    for (unsigned long long n = self->handle->taken; n < self->handle->delivered + MAX_AHEAD; n++) {
        shf_batch_free(item_at(self, n)->batch);
        item_at(self, n)->batch = NULL;
    }
}

/* Nothing says that the caller has used the last item, so its shard goes back in the queue. */
static void free_loader(void *object) {
    loader *self = object;
    for (size_t i = 0; i < MAX_AHEAD; i++) {
        shf_batch_abandon(self->recent[i].batch);
        shf_bookmark_free(self->recent[i].before);
    }
    shf_loader_free(self->loader);
    free(self);
}

static PyObject *loader_next(PyObject *object);
static const py_kind loader_kind = {.name = "loader", .free = free_loader, .next = loader_next};

static loader *begin(py_call *call, PyObject *handle) {
    return py_begin(call, handle, &loader_kind) ? call->handle->object : NULL;
}

static bool call_filter(const shf_sample *sample, void *user) {
    py_handle *handle = user;
    py_call *call = py_enter_callback();
    PyObject *dict = call->exception[0] || !handle->filter ? NULL : py_sample(handle, sample);
    PyObject *answer = dict ? PyObject_CallFunctionObjArgs(handle->filter, dict, NULL) : NULL;
    bool kept = answer && PyObject_IsTrue(answer) > 0;
    Py_XDECREF(dict);
    Py_XDECREF(answer);
    py_leave_callback(call);
    return kept;
}

static PyObject *loader_new(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *source, *convert, *names, *filter;
    int form, is_watched;
    py_call call;
    if (!PyArg_ParseTuple(args, "OOO!Oip", &source, &convert, &PyTuple_Type, &names, &filter, &form,
                          &is_watched) ||
        !py_begin_making(&call, source, &py_source_kind, &loader_kind))
        return NULL;
    loader *self = call.made->object = malloc(sizeof *self);
    if (!self)
        return py_end_making(&call, shf_error_set(&call.error, SHF_ERR_NOMEM, "out of memory"));
    *self = (loader){.handle = call.made, .form = form, .is_watched = is_watched};
    shf_status status = shf_loader_new(&self->loader, call.handle->object, &call.error);
    if (!status && filter != Py_None)
        status = shf_loader_set_late_filter(self->loader, call_filter, call.made, &call.error);
    if (!py_end_making(&call, status))
        return NULL;
    call.made->convert = Py_NewRef(convert);
    call.made->names = Py_NewRef(names);
    call.made->filter = Py_NewRef(filter);
    return (PyObject *)call.made;
}

/* Copying rows is better done without the GIL. A failure comes again when the column is used. */
static void collate_ahead(shf_batch *batch) {
    const shf_sample *first = shf_batch_sample(batch, 0);
    const shf_column *column;
    for (size_t i = 0; i < shf_sample_field_count(first); i++)
        if (shf_sample_value(first, i) && !shf_sample_value(first, i)->data)
            shf_batch_column(&column, batch, shf_sample_field(first, i)->name, NULL);
}

/* Takes a lone sample where that will do, since a batch of one costs two allocations. */
static shf_status take_item(shf_sample **sample, shf_batch **batch, loader *self, py_call *call) {
    py_handle *handle = call->handle;
    if (handle->taken - handle->delivered >= MAX_AHEAD)
        return shf_error_set(&call->error, SHF_ERR_USAGE, "use a loader from one loop at a time");
    if (self->is_watched)
        free_delivered(self);
    shf_status status =
        shf_loader_bookmark(&item_at(self, handle->taken)->before, self->loader, &call->error);
    if (status)
        return status;
    if (self->form == AS_SAMPLE && !self->is_watched)
        status = shf_loader_next_sample(sample, self->loader, &call->error);
    else
        status = shf_loader_next(batch, self->loader, &call->error);
    /* A filter that raised has consumed a sample, although there is no item. */
    if (!status || call->exception[0])
        handle->taken++;
    if (!status && self->form == AS_COLUMNS)
        collate_ahead(*batch);
    return status;
}

/* Stores the last item's batch in the loader, unless that was closed during the conversion. */
static bool keep_until_used(PyObject *handle, shf_batch *batch) {
    py_call call;
    loader *self = begin(&call, handle);
    if (!self) {
        shf_batch_abandon(batch);
        return false;
    }
    recent_item *item = item_at(self, call.handle->taken - 1);
    shf_batch_abandon(item->batch);
    item->batch = batch;
    return py_end(&call, SHF_OK);
}

static PyObject *convert_batch(py_handle *handle, shf_batch *batch, int form) {
    if (form == AS_SAMPLE)
        return py_sample(handle, shf_batch_sample(batch, 0));
    return form == AS_SAMPLES ? py_samples(handle, batch) : py_batch(handle, batch);
}

static PyObject *loader_next(PyObject *object) {
    py_call call;
    shf_sample *sample = NULL;
    shf_batch *batch = NULL;
    loader *self = begin(&call, object);
    if (!self)
        return NULL;
    /* After py_end(), another thread may free `self`. */
    int form = self->form, is_watched = self->is_watched;
    PyObject *item = NULL;
    if (py_end(&call, take_item(&sample, &batch, self, &call)) && (sample || batch))
        item = sample ? py_sample(call.handle, sample) : convert_batch(call.handle, batch, form);
    shf_sample_free(sample);
    if (!item)
        shf_batch_abandon(batch);
    else if (!is_watched)
        shf_batch_free(batch);
    else if (!keep_until_used(object, batch))
        Py_CLEAR(item);
    return item;
}

/* Ends a call that moves the loader. If it succeeded, the undelivered items are forgotten. */
static PyObject *end_move(py_call *call, loader *self, shf_status status) {
    while (!status && call->handle->taken > call->handle->delivered) {
        recent_item *item = item_at(self, --call->handle->taken);
        shf_batch_abandon(item->batch);
        item->batch = NULL;
    }
    return py_end_none(call, status);
}

static PyObject *loader_set_epoch(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *handle;
    long long epoch;
    py_call call;
    loader *self = PyArg_ParseTuple(args, "OL", &handle, &epoch) ? begin(&call, handle) : NULL;
    if (!self)
        return NULL;
    if (epoch < 0)
        return end_move(&call, self, shf_loader_next_epoch(self->loader, &call.error));
    return end_move(&call, self, shf_loader_set_epoch(self->loader, (uint64_t)epoch, &call.error));
}

static PyObject *loader_restore(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *handle;
    const char *text;
    py_call call;
    loader *self = PyArg_ParseTuple(args, "Os", &handle, &text) ? begin(&call, handle) : NULL;
    return self ? end_move(&call, self, shf_loader_restore(self->loader, text, &call.error)) : NULL;
}

static PyObject *loader_save(PyObject *Py_UNUSED(module), PyObject *handle) {
    py_call call;
    loader *self = begin(&call, handle);
    if (!self)
        return NULL;
    const shf_bookmark *at = NULL;
    if (call.handle->taken > call.handle->delivered)
        at = item_at(self, call.handle->delivered)->before;
    char *text = NULL;
    bool saved = py_end(&call, shf_loader_save_at(&text, self->loader, at, &call.error));
    PyObject *result = saved ? PyUnicode_FromString(text) : NULL;
    free(text);
    return result;
}

static PyObject *loader_info(PyObject *Py_UNUSED(module), PyObject *handle) {
    py_call call;
    shf_length length;
    loader *self = begin(&call, handle);
    if (!self)
        return NULL;
    unsigned long long epoch = shf_loader_epoch(self->loader);
    unsigned long long batches = shf_loader_batch_count(self->loader);
    bool known = shf_loader_length(&length, self->loader);
    if (!py_end(&call, SHF_OK))
        return NULL;
    return Py_BuildValue("KKN", epoch, batches,
                         known ? PyLong_FromUnsignedLongLong(length.batches) : Py_NewRef(Py_None));
}

static PyObject *loader_mark_used(PyObject *Py_UNUSED(module), PyObject *handle) {
    py_call call;
    loader *self = begin(&call, handle);
    if (!self)
        return NULL;
    free_delivered(self);
    return py_end_none(&call, SHF_OK);
}

PyMethodDef py_loader_methods[] = {
    {"loader_mark_used", loader_mark_used, METH_O, NULL},
    {"loader", loader_new, METH_VARARGS, NULL},
    {"loader_set_epoch", loader_set_epoch, METH_VARARGS, NULL},
    {"loader_restore", loader_restore, METH_VARARGS, NULL},
    {"loader_save", loader_save, METH_O, NULL},
    {"loader_info", loader_info, METH_O, NULL},
    {0},
};
