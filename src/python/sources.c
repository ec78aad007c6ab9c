/* Sources, and their shards. */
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

static PyObject *shards_next(PyObject *handle);

const py_kind py_source_kind = {.name = "source", .free = free_source};
static const py_kind shards_kind = {.name = "shard list", .free = free_iter, .next = shards_next};
static const py_kind shard_kind = {.name = "shard", .free = free_shard};

static PyObject *source(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *context;
    PY_CLEANUP(py_free_strings) const char **patterns = NULL;
    py_call call;
    if (!PyArg_ParseTuple(args, "OO&", &context, py_to_strings, &patterns) ||
        !py_begin_making(&call, context, &py_context_kind, &py_source_kind))
        return NULL;
    size_t count = 0;
    while (patterns[count])
        count++;
    shf_status status = shf_source_open_list((shf_source **)&call.made->object, call.handle->object,
                                             patterns, count, &call.error);
    return py_end_making(&call, status);
}

static PyObject *spec(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *context;
    const char *text;
    Py_ssize_t size;
    py_call call;
    if (!PyArg_ParseTuple(args, "Oy#", &context, &text, &size) ||
        !py_begin_making(&call, context, &py_context_kind, &py_source_kind))
        return NULL;
    shf_status status = shf_source_open_spec((shf_source **)&call.made->object, call.handle->object,
                                             text, (size_t)size, NULL, &call.error);
    return py_end_making(&call, status);
}

static PyObject *source_info(PyObject *Py_UNUSED(module), PyObject *handle) {
    py_call call;
    if (!py_begin(&call, handle, &py_source_kind) || !py_end(&call, SHF_OK))
        return NULL;
    const shf_source *source = call.handle->object;
    const shf_dataset_info *each;
    PyObject *datasets = PyList_New(0);
    for (size_t i = 0; datasets && (each = shf_source_dataset(source, i)); i++)
        datasets = py_append(
            datasets, Py_BuildValue("NKKd", py_text(each->name), (unsigned long long)each->shards,
                                    (unsigned long long)each->per_epoch, each->weight));
    return Py_BuildValue("KN", (unsigned long long)shf_source_shard_count(source), datasets);
}

/* Python gets only a shard's URLs, and would read all that is there. */
static shf_status refuse_view(const shf_shard *shard, shf_error *err) {
    if (!shf_shard_has_view(shard))
        return SHF_OK;
    return shf_error_set(err, SHF_ERR_USAGE,
                         "shardfeed.wds reads whole shards, and so cannot follow a view or a "
                         "`join`; use shardfeed.Loader");
}

static PyObject *source_url(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *handle;
    unsigned long long ordinal;
    shf_shard *shard;
    py_call call;
    if (!PyArg_ParseTuple(args, "OK", &handle, &ordinal) ||
        !py_begin(&call, handle, &py_source_kind))
        return NULL;
    shf_status status = shf_source_make_shard(&shard, call.handle->object, ordinal, &call.error);
    if (!status)
        status = refuse_view(shard, &call.error);
    PyObject *url = py_end(&call, status) ? py_text(shf_shard_url(shard)) : NULL;
    shf_shard_free(shard);
    return url;
}

static PyObject *shards(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *handle;
    unsigned long long epoch;
    py_call call;
    if (!PyArg_ParseTuple(args, "OK", &handle, &epoch) ||
        !py_begin_making(&call, handle, &py_source_kind, &shards_kind))
        return NULL;
    return py_end_making(&call, shf_source_epoch((shf_iter **)&call.made->object,
                                                 call.handle->object, epoch, &call.error));
}

static PyObject *shards_next(PyObject *handle) {
    py_call call;
    shf_shard *shard;
    if (!py_begin_making(&call, handle, &shards_kind, &shard_kind))
        return NULL;
    shf_status status = shf_iter_next_shard(&shard, call.handle->object, &call.error);
    call.made->object = shard;
    if (!status)
        status = refuse_view(shard, &call.error);
    if (!py_end_making(&call, status) || !shard) {
        Py_XDECREF((PyObject *)call.made);
        return NULL;
    }
    PyObject *urls = PyList_New(0);
    for (size_t i = 0; urls && shf_shard_mirror(shard, i); i++)
        urls = py_append(urls, py_text(shf_shard_mirror(shard, i)));
    return Py_BuildValue("NNN", call.made, urls, urls ? py_text(shf_shard_location(shard)) : NULL);
}

static PyObject *shard_finish(PyObject *Py_UNUSED(module), PyObject *handle) {
    py_call call;
    if (!py_begin(&call, handle, &shard_kind))
        return NULL;
    shf_shard_finish(call.handle->object);
    return py_end_none(&call, SHF_OK);
}

static PyObject *write_index(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *handle;
    const char *url;
    py_call call;
    if (!PyArg_ParseTuple(args, "Oy", &handle, &url) || !py_begin(&call, handle, &py_source_kind))
        return NULL;
    return py_end_none(&call, shf_index_write(call.handle->object, url, NULL, NULL, &call.error));
}

PyMethodDef py_source_methods[] = {
    {"source", source, METH_VARARGS, NULL},     {"spec", spec, METH_VARARGS, NULL},
    {"source_info", source_info, METH_O, NULL}, {"source_url", source_url, METH_VARARGS, NULL},
    {"shards", shards, METH_VARARGS, NULL},     {"shard_finish", shard_finish, METH_O, NULL},
    {"index", write_index, METH_VARARGS, NULL}, {0},
};
