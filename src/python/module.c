/* The module shardfeed._core, and its functions on contexts. */
#include "python/core.h"

#include <sys/mman.h>

/* The command, whose main() has this name when it is built into the extension. */
int shf_command_main(int argc, char **argv);

static void free_context(void *object) {
    shf_context_free(object);
}

static void cancel_context(void *object) {
    shf_context_cancel(object);
}

const py_kind py_context_kind = {.name = "context", .free = free_context, .cancel = cancel_context};

static PyObject *context_new(PyObject *Py_UNUSED(module), PyObject *args) {
    PY_CLEANUP(py_free_options) shf_options *options = NULL;
    int for_readers;
    py_call call;
    if (!PyArg_ParseTuple(args, "pO&", &for_readers, py_to_options, &options))
        return NULL;
    if (for_readers)
        shf_options_on_error(options, py_reader_on_error, NULL);
    if (!py_begin_making(&call, NULL, NULL, &py_context_kind))
        return NULL;
    return py_end_making(&call,
                         shf_context_new((shf_context **)&call.made->object, options, &call.error));
}

static shf_context *context_of(PyObject *object) {
    py_handle *handle = py_handle_of(object, NULL);
    py_handle *root = handle ? py_handle_of((PyObject *)handle->root, &py_context_kind) : NULL;
    return root ? root->object : NULL;
}

static PyObject *counters(PyObject *Py_UNUSED(module), PyObject *handle) {
    const shf_context *context = context_of(handle);
    PyObject *pairs = context ? PyList_New(0) : NULL;
    for (shf_counter each = 0; pairs && shf_counter_name(each); each++)
        pairs =
            py_append(pairs, Py_BuildValue("sK", shf_counter_name(each),
                                           (unsigned long long)shf_context_counter(context, each)));
    return pairs;
}

static PyObject *get_topology(PyObject *Py_UNUSED(module), PyObject *handle) {
    const shf_context *context = context_of(handle);
    if (!context)
        return NULL;
    shf_topology topology = shf_context_topology(context);
    return Py_BuildValue("IIIIK", topology.rank, topology.world_size, topology.worker,
                         topology.workers, (unsigned long long)shf_context_seed(context));
}

static PyObject *option_number(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name;
    PY_CLEANUP(py_free_options) shf_options *options = NULL;
    if (!PyArg_ParseTuple(args, "sO&", &name, py_to_options, &options))
        return NULL;
    const shf_option_info *info;
    shf_error error;
    if (shf_option_find(&info, name, &error))
        return py_raise(&error);
    return PyLong_FromUnsignedLongLong(shf_options_get_number(options, name));
}

static PyObject *command(PyObject *Py_UNUSED(module), PyObject *words) {
    PY_CLEANUP(py_free_strings) const char **argv = NULL;
    if (!py_to_strings(words, &argv))
        return NULL;
    int argc = (int)PyTuple_Size(words);
    PyThreadState *thread = PyEval_SaveThread(); /* its threads need the GIL for Pillow */
    int status = shf_command_main(argc, (char **)argv);
    PyEval_RestoreThread(thread);
    return PyLong_FromLong(status);
}

static PyObject *redact(PyObject *Py_UNUSED(module), PyObject *url) {
    const char *text = PyBytes_AsString(url);
    char shown[1024];
    if (!text)
        return NULL;
    shf_text_redact(shown, sizeof shown, text);
    return py_text(shown);
}

/* Some builds of Python, conda's among them, have no os.memfd_create(). */
static PyObject *shared_memory(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    int descriptor = memfd_create("shardfeed", MFD_CLOEXEC);
    return descriptor < 0 ? PyErr_SetFromErrno(PyExc_OSError) : PyLong_FromLong(descriptor);
}

static PyMethodDef methods[] = {
    {"context", context_new, METH_VARARGS, NULL},
    {"counters", counters, METH_O, NULL},
    {"topology", get_topology, METH_O, NULL},
    {"option_number", option_number, METH_VARARGS, NULL},
    {"command", command, METH_O, NULL},
    {"redact", redact, METH_O, NULL},
    {"shared_memory", shared_memory, METH_NOARGS, NULL},
    {"reader", py_reader, METH_VARARGS, NULL},
    {"pin", py_pin, METH_VARARGS, NULL},
    {0},
};

PyMODINIT_FUNC PyInit__core(void);
PyMODINIT_FUNC PyInit__core(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "shardfeed._core",
                                     .m_size = -1, .m_methods = methods};
    PyMethodDef *const tables[] = {py_handle_methods, py_source_methods, py_loader_methods,
                                   py_sample_methods, py_file_methods,   py_view_methods};
    PyObject *module = PyModule_Create(&definition);
    bool failed = !module || py_handles_init(module) || py_tensors_init(module) ||
                  py_convert_init() || py_pillow_init() ||
                  PyModule_AddStringConstant(module, "version", shf_version());
    for (size_t i = 0; i < sizeof tables / sizeof(PyMethodDef *) && !failed; i++)
        failed = PyModule_AddFunctions(module, tables[i]);
    if (failed)
        Py_CLEAR(module);
    return module;
}
