/* Sources, their shards, and plain reading of given shards. */
#include "python/core.h"

static void free_source(void *object) {
    shf_source_free(object);
}

static void free_iter(void *object) {
    shf_iter_free(object);
}

static void free_shard(void *object) {
    shf_shard_free(object);
}

const py_kind py_source_kind = {"source", free_source};
static const py_kind shards_kind = {"list of shards", free_iter},
                     shard_kind = {"shard", free_shard}, reader_kind = {"reader", free_iter};

static PyObject *source(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *context, *patterns, *result = NULL;
    const char **strings =
        PyArg_ParseTuple(args, "OO", &context, &patterns) ? py_strings(patterns) : NULL;
    size_t count = strings ? (size_t)PyTuple_Size(patterns) : 0;
    py_call call;
    py_handle *made =
        strings ? py_begin_making(&call, context, &py_context_kind, &py_source_kind) : NULL;
    if (made)
        result =
            py_end_making(&call,
                          shf_source_open_list((shf_source **)&made->object, call.handle->object,
                                               strings, count, &call.error),
                          made);
    PyMem_Free((void *)strings);
    return result;
}

static PyObject *spec(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *context;
    const char *text, *folder = NULL;
    Py_ssize_t size;
    py_call call;
    py_handle *made = PyArg_ParseTuple(args, "Oy#|y", &context, &text, &size, &folder)
                          ? py_begin_making(&call, context, &py_context_kind, &py_source_kind)
                          : NULL;
    return made ? py_end_making(&call,
                                shf_source_open_spec((shf_source **)&made->object,
                                                     call.handle->object, text, (size_t)size,
                                                     folder, &call.error),
                                made)
                : NULL;
}

static PyObject *source_info(PyObject *module, PyObject *handle) {
    (void)module;
    py_call call;
    if (!py_begin(&call, py_handle_of(handle, &py_source_kind)) || !py_end(&call, SHF_OK))
        return NULL;
    const shf_source *it = call.handle->object;
    const shf_dataset_info *each;
    PyObject *datasets = PyList_New(0);
    for (size_t i = 0; datasets && (each = shf_source_dataset(it, i)); i++)
        datasets = py_append(
            datasets, Py_BuildValue("NKKd", py_text(each->name), (unsigned long long)each->shards,
                                    (unsigned long long)each->per_epoch, each->weight));
    return Py_BuildValue("KN", (unsigned long long)shf_source_shard_count(it), datasets);
}

static PyObject *source_url(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *handle;
    unsigned long long ordinal;
    shf_shard *shard;
    py_call call;
    if (!PyArg_ParseTuple(args, "OK", &handle, &ordinal) ||
        !py_begin(&call, py_handle_of(handle, &py_source_kind)))
        return NULL;
    PyObject *url =
        py_end(&call, shf_source_make_shard(&shard, call.handle->object, ordinal, &call.error))
            ? py_text(shf_shard_url(shard))
            : NULL;
    shf_shard_free(shard);
    return url;
}

static PyObject *shards(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *handle;
    unsigned long long epoch;
    int only_assigned;
    py_call call;
    py_handle *made = PyArg_ParseTuple(args, "OKp", &handle, &epoch, &only_assigned)
                          ? py_begin_making(&call, handle, &py_source_kind, &shards_kind)
                          : NULL;
    return made ? py_end_making(
                      &call,
                      (only_assigned ? shf_source_deal : shf_source_epoch)(
                          (shf_iter **)&made->object, call.handle->object, epoch, &call.error),
                      made)
                : NULL;
}

static PyObject *shard_next(PyObject *module, PyObject *handle) {
    (void)module;
    py_call call;
    py_handle *made = py_begin_making(&call, handle, &shards_kind, &shard_kind);
    if (!made || !py_end_making(&call,
                                shf_iter_next_shard((shf_shard **)&made->object,
                                                    call.handle->object, &call.error),
                                made))
        return NULL;
    if (made->object)
        return Py_BuildValue("NNNN", made, py_text(shf_shard_url(made->object)),
                             py_text(shf_shard_location(made->object)),
                             py_text(shf_shard_dataset(made->object)));
    Py_DECREF(made);
    Py_RETURN_NONE;
}

static PyObject *shard_mirrors(PyObject *module, PyObject *handle) {
    (void)module;
    py_call call;
    if (!py_begin(&call, py_handle_of(handle, &shard_kind)) || !py_end(&call, SHF_OK))
        return NULL;
    PyObject *urls = PyList_New(0);
    for (size_t i = 0; urls && shf_shard_mirror(call.handle->object, i); i++)
        urls = py_append(urls, py_text(shf_shard_mirror(call.handle->object, i)));
    return urls;
}

static PyObject *shard_finish(PyObject *module, PyObject *handle) {
    (void)module;
    py_call call;
    if (!py_begin(&call, py_handle_of(handle, &shard_kind)))
        return NULL;
    shf_shard_finish(call.handle->object);
    return py_end_none(&call, SHF_OK);
}

static shf_status yield_shard(void **item, shf_iter *upstream, void *user, shf_error *err) {
    char *url = user;
    (void)upstream;
    shf_status status = *url ? shf_shard_new((shf_shard **)item, url, 0, err) : SHF_END;
    *url = '\0';
    return status;
}

static shf_status build_reader(shf_iter **iter, shf_context *context, const char *url, size_t chunk,
                               shf_error *err) {
    const shf_stage stage = {
        .size = sizeof stage, .kind = SHF_KIND_SHARDS, .next = yield_shard, .free = free};
    if (!*url)
        return shf_error_set(err, SHF_ERR_USAGE, "a shard's URL cannot be empty");
    char *copy = strdup(url);
    shf_status status = copy ? shf_iter_new(iter, context, &stage, copy, err)
                             : shf_error_set(err, SHF_ERR_NOMEM, "out of memory");
    if (status)
        free(copy);
    else if (!(status = shf_iter_read(iter, err)))
        status = shf_iter_batch(iter, chunk, false, err);
    return status;
}

static PyObject *reader(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *context;
    const char *url;
    unsigned chunk;
    py_call call;
    py_handle *made = PyArg_ParseTuple(args, "OyI", &context, &url, &chunk)
                          ? py_begin_making(&call, context, &py_context_kind, &reader_kind)
                          : NULL;
    return made ? py_end_making(&call,
                                build_reader((shf_iter **)&made->object, call.handle->object, url,
                                             chunk, &call.error),
                                made)
                : NULL;
}

static PyObject *reader_next(PyObject *module, PyObject *handle) {
    (void)module;
    py_call call;
    shf_batch *batch;
    if (!py_begin(&call, py_handle_of(handle, &reader_kind)))
        return NULL;
    bool succeeded = py_end(&call, shf_iter_next_batch(&batch, call.handle->object, &call.error));
    PyObject *result = !succeeded ? NULL
                       : batch    ? py_samples(call.handle, batch)
                                  : Py_NewRef(Py_None);
    shf_batch_free(batch);
    return result;
}

static PyObject *write_index(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *handle;
    const char *url;
    py_call call;
    if (!PyArg_ParseTuple(args, "Oy", &handle, &url) ||
        !py_begin(&call, py_handle_of(handle, &py_source_kind)))
        return NULL;
    return py_end_none(&call, shf_index_write(call.handle->object, url, NULL, NULL, &call.error));
}

PyMethodDef py_source_methods[] = {
    {"source", source, METH_VARARGS, NULL},         {"spec", spec, METH_VARARGS, NULL},
    {"source_info", source_info, METH_O, NULL},     {"source_url", source_url, METH_VARARGS, NULL},
    {"shards", shards, METH_VARARGS, NULL},         {"shard_next", shard_next, METH_O, NULL},
    {"shard_mirrors", shard_mirrors, METH_O, NULL}, {"shard_finish", shard_finish, METH_O, NULL},
    {"reader", reader, METH_VARARGS, NULL},         {"reader_next", reader_next, METH_O, NULL},
    {"index", write_index, METH_VARARGS, NULL},     {0},
};
