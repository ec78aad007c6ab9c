/* Reads one shard for shardfeed.wds, as an iterator of pairs: a list of samples, and a list of the
 * errors that came among them, each with the number of samples before it.
 *
 * A handler must see an error after the samples before it, which Python has not yielded yet when
 * the library meets the error. So the error callback always skips, and Python stops reading if the
 * handler says so. */
#include "python/core.h"

/* Enough samples to hide the cost of a call, yet few enough that large ones stay in the cache. */
enum { CHUNK = 32 };

/* Only reader_next() meets errors in a context for readers, so the callback's call is a chunk's. */
typedef struct chunk {
    py_call call;
    shf_sample *samples[CHUNK];
    int count;
    PyObject *errors; /* a list, or NULL while there are none */
} chunk;

bool py_reader_on_error(const shf_error *error, shf_loss Py_UNUSED(loss), void *Py_UNUSED(user)) {
    chunk *self = (chunk *)py_enter_callback();
    PyObject *errors = self->errors ? self->errors : PyList_New(0);
    if (errors)
        self->errors = py_append(errors, Py_BuildValue("iN", self->count, py_exception(error)));
    py_leave_callback(&self->call);
    return true;
}

static PyObject *reader_next(PyObject *handle) {
    chunk self; /* not zeroed, since a py_call is large */
    self.count = 0;
    self.errors = NULL;
    if (!py_begin(&self.call, handle, NULL))
        return NULL;
    shf_iter *iter = self.call.handle->object;
    shf_status status = SHF_OK;
    while (!status && self.count < CHUNK && !self.errors) {
        status = shf_iter_next_sample(&self.samples[self.count], iter, &self.call.error);
        if (!status)
            self.count++;
    }
    /* The next call repeats an end or an error. */
    bool is_empty = !self.count && !self.errors;
    PY_OWNED PyObject *samples = NULL;
    if (py_end(&self.call, is_empty ? status : SHF_OK) && !is_empty)
        samples = PyList_New(0);
    for (int i = 0; i < self.count; i++) {
        if (samples)
            samples = py_append(samples, py_sample(self.call.handle, self.samples[i]));
        shf_sample_free(self.samples[i]);
    }
    PyObject *pair = samples ? PyTuple_Pack(2, samples, self.errors ? self.errors : Py_None) : NULL;
    Py_XDECREF(self.errors);
    return pair;
}

static void free_reader(void *object) {
    shf_iter_free(object);
}

static const py_kind reader_kind = {.name = "reader", .free = free_reader, .next = reader_next};

/* The first stage. `user` points to the shard, until that has been yielded. */
static shf_status yield_shard(void **item, shf_iter *Py_UNUSED(upstream), void *user,
                              shf_error *Py_UNUSED(err)) {
    shf_shard **shard = user;
    *item = *shard;
    *shard = NULL;
    return *item ? SHF_OK : SHF_END;
}

static void free_stage(void *user) {
    shf_shard_free(*(shf_shard **)user);
    free(user);
}

static shf_status open_reader(shf_iter **iter, shf_context *context, const char **urls,
                              shf_error *err) {
    const shf_stage stage = {
        .size = sizeof stage, .kind = SHF_KIND_SHARDS, .next = yield_shard, .free = free_stage};
    if (!urls[0] || !*urls[0])
        return shf_error_set(err, SHF_ERR_USAGE, "a shard's URL cannot be empty");
    shf_shard **shard = (shf_shard **)malloc(sizeof(shf_shard *));
    if (!shard)
        return shf_error_set(err, SHF_ERR_NOMEM, "out of memory");
    shf_status status = shf_shard_new(shard, urls[0], 0, err);
    for (size_t i = 1; !status && urls[i]; i++)
        status = shf_shard_add_mirror(*shard, urls[i], err);
    if (!status)
        status = shf_iter_new(iter, context, &stage, (void *)shard, err);
    if (status)
        free_stage((void *)shard);
    return status ? status : shf_iter_read(iter, err);
}

PyObject *py_reader(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *context;
    PY_CLEANUP(py_free_strings) const char **urls = NULL;
    py_call call;
    if (!PyArg_ParseTuple(args, "OO&", &context, py_to_strings, &urls) ||
        !py_begin_making(&call, context, &py_context_kind, &reader_kind))
        return NULL;
    return py_end_making(&call, open_reader((shf_iter **)&call.made->object, call.handle->object,
                                            urls, &call.error));
}
