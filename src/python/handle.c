/* Handles on the library's objects, and the arguments that several functions take. */
#include "python/core.h"

unsigned py_fork_generation;
static PyTypeObject *handle_type;

py_handle *py_handle_new(const py_kind *kind, py_handle *from) {
    py_handle *self = (py_handle *)PyType_GenericAlloc(handle_type, 0);
    if (self) {
        self->kind = kind;
        self->root = from ? (py_handle *)Py_NewRef((PyObject *)from->root) : self;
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

/* A filter often refers to the object that owns its loader. */
static int traverse(PyObject *object, visitproc visit, void *arg) {
    Py_VISIT(((py_handle *)object)->keep);
    return 0;
}

static int clear(PyObject *object) {
    Py_CLEAR(((py_handle *)object)->keep);
    return 0;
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
    for (size_t i = 0; i <= PY_CACHED_NAMES; i++) {
        free(self->texts[i].text);
        Py_XDECREF(self->texts[i].object);
    }
    if (self->root != self)
        Py_DECREF(self->root);
    PyObject_GC_Del(object);
    Py_DECREF(handle_type);
}

static void count_fork(void) {
    py_fork_generation++;
}

int py_handles_init(PyObject *module) {
    PyType_Slot fields[] = {{Py_tp_dealloc, (void *)dealloc},
                            {Py_tp_traverse, (void *)traverse},
                            {Py_tp_clear, (void *)clear},
                            {0}};
    PyType_Spec spec = {"shardfeed._core.Handle", sizeof(py_handle), 0,
                        Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION, fields};
    pthread_atfork(NULL, NULL, count_fork);
    handle_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return handle_type ? PyModule_AddType(module, handle_type) : -1;
}

const char **py_strings(PyObject *tuple) {
    Py_ssize_t count = PyTuple_Size(tuple);
    const char **strings =
        count < 0 ? NULL : (const char **)PyMem_Calloc((size_t)count + 1, sizeof(char *));
    if (!strings)
        return count < 0 ? NULL : (const char **)PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++)
        if (PyBytes_AsStringAndSize(PyTuple_GetItem(tuple, i), (char **)&strings[i], NULL)) {
            PyMem_Free((void *)strings);
            return NULL;
        }
    return strings;
}

shf_options *py_options(PyObject *settings) {
    const char **strings = py_strings(settings);
    shf_options *options = NULL;
    shf_error error;
    if (strings && shf_options_new(&options, strings, &error))
        py_raise(&error);
    else if (strings)
        shf_options_on_warning(options, py_queue_warning, NULL);
    PyMem_Free((void *)strings);
    return options;
}

/* A context goes only with its last reference, so that any thread can cancel it or read its
 * counters. */
static PyObject *close_handle(PyObject *module, PyObject *object) {
    (void)module;
    py_handle *self = py_handle_of(object, NULL);
    if (self && self->root->callback_thread == PyThread_get_thread_ident())
        return PyErr_Format(PyExc_RuntimeError,
                            "a signal handler or a filter cannot close the %s that it interrupted",
                            self->kind->name);
    if (self && self->kind != &py_context_kind)
        py_handle_close(self, true);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *cancel(PyObject *module, PyObject *object) {
    (void)module;
    py_handle *self = py_handle_of(object, NULL);
    if (self && self->root->kind == &py_context_kind)
        shf_context_cancel(self->root->object);
    return self ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef py_handle_methods[] = {
    {"close", close_handle, METH_O, NULL}, {"cancel", cancel, METH_O, NULL}, {0}};
