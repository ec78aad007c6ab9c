/* Lets any of the library's threads run Python code, until Python exits. */
#include "python/core.h"

#include <stdatomic.h>
#include <unistd.h>

/* A thread that asks for the GIL while Python exits is ended on the spot, and its loader would wait
 * for it for ever. So the exit first waits for the threads that are here, and lets no more in. */
static atomic_uint threads_inside;
static atomic_bool is_exiting;

bool py_enter_python(py_visit *self) {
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
void py_leave_python(py_visit *self) {
    if (self->call) {
        py_leave_callback(self->call);
        return;
    }
    if (PyErr_Occurred())
        PyErr_WriteUnraisable(NULL);
    PyGILState_Release(self->state);
    threads_inside--;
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

int py_visits_init(void) {
    static PyMethodDef at_exit = {"wait_for_threads", wait_for_threads, METH_NOARGS, NULL};
    PY_OWNED PyObject *atexit = PyImport_ImportModule("atexit");
    PY_OWNED PyObject *function = atexit ? PyCFunction_New(&at_exit, NULL) : NULL;
    PY_OWNED PyObject *done =
        function ? PyObject_CallMethod(atexit, "register", "O", function) : NULL;
    if (!done)
        return -1;
    pthread_atfork(NULL, NULL, forget_threads);
    return 0;
}
