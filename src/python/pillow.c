/* Has shardfeed._pillow decode the images that the library does not read, on whichever thread is
 * decoding. */
#include "python/core.h"

#include <stdatomic.h>
#include <unistd.h>

/* A thread that asks for the GIL while Python exits is ended on the spot, and its loader would wait
 * for it for ever. So the exit first waits for the threads that are here, and lets no more in. */
static atomic_uint threads_inside;
static atomic_bool is_exiting;

typedef struct visit {
    py_call *call; /* if this thread has called the library from Python */
    PyGILState_STATE state;
} visit;

static bool enter_python(visit *self) {
    if (py_is_in_call()) {
        self->call = py_enter_callback();
        return true;
    }
    self->call = NULL;
    threads_inside++;
    if (is_exiting) {
        threads_inside--;
        return false;
    }
    self->state = PyGILState_Ensure();
    return true;
}

/* Only the caller's thread runs signal handlers, so only it has exceptions to pass on. */
static void leave_python(visit *self) {
    if (self->call) {
        py_leave_callback(self->call);
        return;
    }
    if (PyErr_Occurred())
        PyErr_WriteUnraisable(NULL);
    PyGILState_Release(self->state);
    threads_inside--;
}

/* Takes the arguments as Py_BuildValue() made them. */
static PyObject *call_module(const char *name, PyObject *new_args) {
    PY_OWNED PyObject *args = new_args;
    PY_OWNED PyObject *module = args ? PyImport_ImportModule("shardfeed._pillow") : NULL;
    PY_OWNED PyObject *function = module ? PyObject_GetAttrString(module, name) : NULL;
    return function ? PyObject_CallObject(function, args) : NULL;
}

/* `result` is a shardfeed._pillow.Decoded. */
static shf_status take_result(shf_image_request *request, PyObject *result, shf_error *err) {
    shf_image_header header;
    const char *problem, *data;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(result, "zIIIIIy#", &problem, &header.width, &header.height,
                          &header.channels, &header.depth, &header.orientation, &data, &size))
        return shf_error_set(err, SHF_ERR_CALLBACK, "Pillow's result cannot be used");
    shf_status status = SHF_OK;
    void *pixels = NULL;
    if (header.channels)
        status = shf_image_request_pixels(&pixels, request, &header, err);
    if (pixels &&
        (size_t)size != (size_t)header.width * header.height * header.channels * header.depth)
        return shf_error_set(err, SHF_ERR_CALLBACK, "Pillow's pixels do not match its size");
    if (pixels)
        memcpy(pixels, data, (size_t)size);
    if (status || !problem)
        return status;
    char escaped[256];
    shf_text_escape(escaped, sizeof escaped, problem, SHF_ESCAPE_TERMINAL);
    return shf_error_set(err, SHF_ERR_FORMAT,
                         "Pillow cannot read it: %s; replace the image, or set `on-error` to pass "
                         "over it",
                         escaped);
}

static shf_status read_image(shf_image_request *request, void *Py_UNUSED(user), shf_error *err) {
    visit here;
    if (!enter_python(&here))
        return shf_error_set(err, SHF_ERR_CANCELLED, "Python is exiting");
    PyObject *result = call_module(
        "decode", Py_BuildValue("y#Kiii", request->data, (Py_ssize_t)request->size,
                                (unsigned long long)request->max_pixels, request->as_stored,
                                request->exif, request->keeps_damaged));
    shf_status status = SHF_SKIP;
    if (!result)
        status = shf_error_set(err, SHF_ERR_CANCELLED, "an exception stopped Pillow");
    else if (result != Py_None)
        status = take_result(request, result, err);
    Py_XDECREF(result);
    leave_python(&here);
    return status;
}

static bool has_extension(const char *extension, void *Py_UNUSED(user)) {
    visit here;
    if (!enter_python(&here))
        return false;
    PyObject *answer = call_module("has_extension", Py_BuildValue("(N)", py_text(extension)));
    bool is_known = answer == Py_True;
    Py_XDECREF(answer);
    leave_python(&here);
    return is_known;
}

static PyObject *wait_for_threads(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    is_exiting = true;
    PyThreadState *thread = PyEval_SaveThread();
    while (threads_inside)
        usleep(1000);
    PyEval_RestoreThread(thread);
    Py_RETURN_NONE;
}

static void forget_threads(void) {
    threads_inside = 0;
}

int py_pillow_init(void) {
    static const shf_image_reader reader = {
        .size = sizeof reader, .read = read_image, .has_extension = has_extension};
    static PyMethodDef at_exit = {"wait_for_threads", wait_for_threads, METH_NOARGS, NULL};
    /* Importing it now keeps a decoding thread from being inside that import at a fork. */
    PY_OWNED PyObject *own = PyImport_ImportModule("shardfeed._pillow");
    PY_OWNED PyObject *atexit = own ? PyImport_ImportModule("atexit") : NULL;
    PY_OWNED PyObject *function = atexit ? PyCFunction_New(&at_exit, NULL) : NULL;
    PY_OWNED PyObject *done =
        function ? PyObject_CallMethod(atexit, "register", "O", function) : NULL;
    if (!done)
        return -1;
    pthread_atfork(NULL, NULL, forget_threads);
    shf_image_reader_set(&reader, NULL);
    return 0;
}
