/* The loader as a Python iterator.
 *
 * An item that was taken from the library may never reach the caller: an exception may come while
 * it is converted or mapped, or it may be with a worker or on its way to a GPU. Python counts the
 * items that it has yielded in the handle's `delivered`, and a saved state stands before the first
 * of the others. */
#include "python/core.h"

/* What an item is: a sample, a list of Tasks, a Batch, or a list of one Task that holds a Batch. */
enum { AS_SAMPLE, AS_TASKS, AS_COLUMNS, AS_TASK_OF_COLUMNS };

/* Besides the workers' items, these may be taken and not delivered: the next, and one more for
 * `device`. */
enum { ALWAYS_AHEAD = 2 };

typedef struct recent_item {
    shf_bookmark *before;
    shf_batch *batch; /* from a watched directory, where freeing it says that it was used */
} recent_item;

typedef struct loader {
    shf_loader *loader;
    const py_handle *handle;
    int form;
    int is_watched;
    size_t max_ahead;
    recent_item recent[];
} loader;

shf_loader *py_loader_of(const py_handle *handle) {
    return ((const loader *)handle->object)->loader;
}

static recent_item *item_at(loader *self, unsigned long long number) {
    return &self->recent[number % self->max_ahead];
}

/* The slots that no undelivered item occupies are those of the last delivered items. */
static void free_delivered(loader *self) {
    for (unsigned long long n = self->handle->taken; n < self->handle->delivered + self->max_ahead;
         n++) {
        shf_batch_free(item_at(self, n)->batch);
        item_at(self, n)->batch = NULL;
    }
}

/* Nothing says that the caller has used the last item, so its shard goes back in the queue. */
static void free_loader(void *object) {
    loader *self = object;
    for (size_t i = 0; i < self->max_ahead; i++) {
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

static shf_status open_loader(loader *self, py_hooks hooks, py_call *call) {
    shf_status status = shf_loader_new(&self->loader, call->handle->object, &call->error);
    if (!status && hooks.early_map)
        status = shf_loader_set_early_map(self->loader, hooks.early_map, call->made, &call->error);
    hooks.map.user = call->made;
    if (!status && hooks.map.finish)
        status = shf_loader_set_async_map(self->loader, &hooks.map, &call->error);
    return status;
}

static PyObject *loader_new(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *source, *convert, *names;
    py_hooks hooks;
    int form, is_watched;
    py_call call;
    if (!PyArg_ParseTuple(args, "OOO!O&ip", &source, &convert, &PyTuple_Type, &names, py_to_hooks,
                          &hooks, &form, &is_watched) ||
        !py_begin_making(&call, source, &py_source_kind, &loader_kind))
        return NULL;
    size_t max_ahead = ALWAYS_AHEAD + hooks.items_ahead;
    loader *self = call.made->object = calloc(1, sizeof *self + max_ahead * sizeof(recent_item));
    if (!self)
        return py_end_making(&call, shf_error_set(&call.error, SHF_ERR_NOMEM, "out of memory"));
    *self = (loader){
        .handle = call.made, .form = form, .is_watched = is_watched, .max_ahead = max_ahead};
    if (!py_end_making(&call, open_loader(self, hooks, &call)))
        return NULL;
    call.made->convert = Py_NewRef(convert);
    call.made->names = Py_NewRef(names);
    call.made->hooks = Py_XNewRef(hooks.tuple);
    call.made->yields_tasks = form == AS_TASKS;
    return (PyObject *)call.made;
}

/* Copying rows is better done without the GIL. A failure comes again when the column is used. */
static void collate_ahead(shf_batch *batch) {
    const shf_sample *first = shf_batch_sample(batch, 0);
    const shf_column *column;
    for (size_t i = 0; i < shf_sample_field_count(first); i++)
        if (shf_sample_value(first, i) && !shf_sample_value(first, i)->data)
            shf_batch_ragged_column(&column, batch, shf_sample_field(first, i)->name, NULL);
}

/* One item of the library's: a sample, or a batch. For Tasks, there are its samples' seeds too. */
typedef struct taken_item {
    shf_sample *sample;
    shf_batch *batch;
    uint64_t *seeds;
} taken_item;

static shf_status find_seeds(taken_item *item, const loader *self, shf_error *err) {
    size_t count = shf_batch_sample_count(item->batch);
    item->seeds = calloc(count, sizeof *item->seeds);
    if (!item->seeds)
        return shf_error_set(err, SHF_ERR_NOMEM, "out of memory");
    for (size_t i = 0; i < count; i++)
        item->seeds[i] = shf_loader_sample_seed(self->loader, shf_batch_sample(item->batch, i));
    return SHF_OK;
}

/* Takes a lone sample where that will do, since a batch of one costs two allocations. */
static shf_status take_item(taken_item *item, loader *self, py_call *call) {
    py_handle *handle = call->handle;
    if (handle->taken - handle->delivered >= self->max_ahead)
        return shf_error_set(&call->error, SHF_ERR_USAGE, "use a loader from one loop at a time");
    if (self->is_watched)
        free_delivered(self);
    shf_status status =
        shf_loader_bookmark(&item_at(self, handle->taken)->before, self->loader, &call->error);
    if (status)
        return status;
    if (self->form == AS_SAMPLE && !self->is_watched)
        status = shf_loader_next_sample(&item->sample, self->loader, &call->error);
    else
        status = shf_loader_next(&item->batch, self->loader, &call->error);
    /* A filter that raised has consumed a sample, although there is no item. */
    if (!status || call->exception[0])
        handle->taken++;
    if (!status && (self->form == AS_COLUMNS || self->form == AS_TASK_OF_COLUMNS))
        collate_ahead(item->batch);
    if (!status && (self->form == AS_TASKS || self->form == AS_TASK_OF_COLUMNS))
        status = find_seeds(item, self, &call->error);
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

static PyObject *convert_item(py_handle *handle, const taken_item *item, int form) {
    if (form == AS_SAMPLE)
        return py_sample(handle, item->sample ? item->sample : shf_batch_sample(item->batch, 0));
    if (form == AS_TASKS)
        return py_tasks(handle, item->batch, item->seeds);
    PyObject *columns = py_batch(handle, item->batch);
    if (form == AS_COLUMNS)
        return columns;
    return Py_BuildValue("[N]", py_task(handle, columns, item->seeds[0]));
}

static PyObject *loader_next(PyObject *object) {
    py_call call;
    taken_item taken = {0};
    loader *self = begin(&call, object);
    if (!self)
        return NULL;
    /* After py_end(), another thread may free `self`. */
    int form = self->form, is_watched = self->is_watched;
    PyObject *item = NULL;
    if (py_end(&call, take_item(&taken, self, &call)) && (taken.sample || taken.batch))
        item = convert_item(call.handle, &taken, form);
    shf_sample_free(taken.sample);
    free(taken.seeds);
    if (!item)
        shf_batch_abandon(taken.batch);
    else if (!is_watched)
        shf_batch_free(taken.batch);
    else if (!keep_until_used(object, taken.batch))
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
