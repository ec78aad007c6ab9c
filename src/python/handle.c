/* Handles on the library's objects, and the arguments that several functions take. */
#include "python/core.h"

#include <structmember.h>

unsigned py_fork_generation;
static PyTypeObject *handle_type;

py_handle *py_handle_new(const py_kind *kind, py_handle *parent) {
    py_handle *self = (py_handle *)PyType_GenericAlloc(handle_type, 0);
    if (self) {
        self->kind = kind;
        self->root = parent ? (py_handle *)Py_NewRef((PyObject *)parent->root) : self;
        self->fork_generation = py_fork_generation;
        pthread_mutex_init(&self->lock, NULL);
    }
    return self;
}

py_handle *py_handle_of(PyObject *object, const py_kind *kind) {
    py_handle *self = (py_handle *)object;
    if (Py_TYPE(object) == handle_type && (!kind || self->kind == kind))
        return self;
    PyErr_Format(PyExc_TypeError, "expected the handle of a %s",
                 kind ? kind->name : "shardfeed object");
    return NULL;
}

/* A callback often refers to the object that owns its loader. */
static int traverse(PyObject *object, visitproc visit, void *arg) {
    Py_VISIT(((py_handle *)object)->hooks);
    return 0;
}

static int clear(PyObject *object) {
    Py_CLEAR(((py_handle *)object)->hooks);
    return 0;
}

static void clear_text(py_cached_text *cached) {
    free(cached->text);
    Py_XDECREF(cached->object);
}

static void dealloc(PyObject *object) {
    py_handle *self = (py_handle *)object;
    PyObject *pending[3];
    PyObject_GC_UnTrack(object);
    PyErr_Fetch(&pending[0], &pending[1], &pending[2]);
    if (self->object)
        py_handle_close(self, Py_IsInitialized());
    if (PyErr_Occurred())
        PyErr_WriteUnraisable(NULL);
    PyErr_Restore(pending[0], pending[1], pending[2]);
    clear(object);
    Py_XDECREF(self->convert);
    Py_XDECREF(self->names);
    for (size_t i = 0; i < PY_CACHED_NAMES; i++)
        clear_text(&self->field_names[i]);
    clear_text(&self->url);
    if (self->root != self)
        Py_DECREF(self->root);
    if (self->fork_generation == py_fork_generation) /* after fork(), it may be locked for good */
        pthread_mutex_destroy(&self->lock);
    PyObject_GC_Del(object);
    Py_DECREF(handle_type);
}

static PyObject *next(PyObject *object) {
    const py_kind *kind = ((py_handle *)object)->kind;
    if (!kind->next)
        return PyErr_Format(PyExc_TypeError, "a %s is not an iterator", kind->name);
    PyObject *item = kind->next(object);
    /* As in a generator, a callback's StopIteration must not look like the end. */
    if (!item && PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_StopIteration))
        PyErr_SetString(PyExc_RuntimeError, "a callback raised StopIteration");
    return item;
}

static PyObject *is_stale(PyObject *object, void *Py_UNUSED(closure)) {
    const py_handle *root = ((py_handle *)object)->root;
    return PyBool_FromLong(root->cancelled || root->fork_generation != py_fork_generation);
}

static void count_fork(void) {
    py_fork_generation++;
}

int py_handles_init(PyObject *module) {
    static PyMemberDef members[] = {
        {"taken", T_ULONGLONG, offsetof(py_handle, taken), READONLY, NULL},
        {"delivered", T_ULONGLONG, offsetof(py_handle, delivered), 0, NULL},
        {"reports_ids", T_BOOL, offsetof(py_handle, reports_ids), 0, NULL},
        {0}};
    static PyGetSetDef properties[] = {{.name = "is_stale", .get = is_stale}, {0}};
    PyType_Slot slots[] = {{Py_tp_iter, (void *)PyObject_SelfIter},
                           {Py_tp_iternext, (void *)next},
                           {Py_tp_members, members},
                           {Py_tp_getset, properties},
                           {Py_tp_dealloc, (void *)dealloc},
                           {Py_tp_traverse, (void *)traverse},
                           {Py_tp_clear, (void *)clear},
                           {0}};
    PyType_Spec spec = {"shardfeed._core.Handle", sizeof(py_handle), 0,
                        Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    pthread_atfork(NULL, NULL, count_fork);
    handle_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return handle_type ? PyModule_AddType(module, handle_type) : -1;
}

int py_to_strings(PyObject *tuple, const char ***out) {
    Py_ssize_t count = PyTuple_Size(tuple);
    if (count < 0)
        return false;
    char **strings = (char **)PyMem_Calloc((size_t)count + 1, sizeof(char *));
    if (!strings) {
        PyErr_NoMemory();
        return false;
    }
    *out = (const char **)strings;
    for (Py_ssize_t i = 0; i < count; i++)
        if (PyBytes_AsStringAndSize(PyTuple_GetItem(tuple, i), &strings[i], NULL))
            return false;
    return true;
}

int py_to_options(PyObject *settings, shf_options **out) {
    PY_CLEANUP(py_free_strings) const char **strings = NULL;
    shf_error error;
    if (!py_to_strings(settings, &strings))
        return false;
    if (shf_options_new(out, strings, &error))
        py_raise(&error);
    else
        shf_options_on_warning(*out, py_queue_warning, NULL);
    return *out != NULL;
}

void py_free_strings(const char ***strings) {
    PyMem_Free((void *)*strings);
}

void py_free_options(shf_options **options) {
    shf_options_free(*options);
}

/* A context is freed only with its last reference, so that any thread can cancel it or read its
 * counters. */
static PyObject *close_handle(PyObject *Py_UNUSED(module), PyObject *object) {
    py_handle *self = py_handle_of(object, NULL);
    if (self && self->root->callback_thread == PyThread_get_thread_ident())
        return PyErr_Format(PyExc_RuntimeError,
                            "a signal handler or a filter cannot close the %s that it interrupted",
                            self->kind->name);
    if (self && self->kind != &py_context_kind)
        py_handle_close(self, true);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *cancel(PyObject *Py_UNUSED(module), PyObject *object) {
    py_handle *self = py_handle_of(object, NULL);
    if (self && self->root->kind == &py_context_kind)
        shf_context_cancel(self->root->object);
    return self ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef py_handle_methods[] = {
    {"close", close_handle, METH_O, NULL}, {"cancel", cancel, METH_O, NULL}, {0}};
