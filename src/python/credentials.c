/* Has shardfeed._credentials find credentials, on whichever thread was refused. */
#include "python/core.h"

/* `found` is a shardfeed._credentials.Found. */
static shf_status take_result(shf_credentials *out, PyObject *found, shf_error *err) {
    const char *id, *secret, *token, *problem;
    long long expires;
    if (!PyArg_ParseTuple(found, "sssLs", &id, &secret, &token, &expires, &problem))
        return shf_error_set(err, SHF_ERR_CALLBACK, "the credentials are not text");
    if (*problem) {
        char escaped[400];
        shf_text_escape(escaped, sizeof escaped, problem, SHF_ESCAPE_TERMINAL);
        return shf_error_set(err, SHF_ERR_PERMISSION, "%s", escaped);
    }
    return *id ? shf_credentials_set_keys(out, id, secret, token, expires, err)
               : shf_credentials_set_token(out, token, expires, err);
}

static shf_status find(shf_credentials *out, const char *service, const char *profile,
                       void *Py_UNUSED(user), shf_error *err) {
    py_visit here;
    if (!py_enter_python(&here))
        return shf_error_set(err, SHF_ERR_CANCELLED, "Python is exiting");
    PyObject *module = PyImport_ImportModule("shardfeed._credentials");
    PyObject *found = module ? PyObject_CallMethod(module, "find", "ss", service, profile) : NULL;
    shf_status status = SHF_SKIP;
    if (!found)
        status = shf_error_set(err, SHF_ERR_CANCELLED, "an exception stopped the search for keys");
    else if (found != Py_None)
        status = take_result(out, found, err);
    Py_XDECREF(found);
    Py_XDECREF(module);
    py_leave_python(&here);
    return status;
}

int py_credentials_init(void) {
    /* Importing it now keeps a reading thread from being inside that import at a fork. */
    PY_OWNED PyObject *own = PyImport_ImportModule("shardfeed._credentials");
    if (!own)
        return -1;
    shf_credentials_on_request(find, NULL);
    return 0;
}
