/* Has shardfeed._codecs.pillow decode the images that the library does not read, on whichever
 * thread is decoding. */
#include "python/core.h"

/* Takes the arguments as Py_BuildValue() made them. */
static PyObject *call_module(const char *name, PyObject *new_args) {
    PY_OWNED PyObject *args = new_args;
    PY_OWNED PyObject *module = args ? PyImport_ImportModule("shardfeed._codecs.pillow") : NULL;
    PY_OWNED PyObject *function = module ? PyObject_GetAttrString(module, name) : NULL;
    return function ? PyObject_CallObject(function, args) : NULL;
}

/* `result` is a shardfeed._codecs.pillow.Decoded. */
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
    py_visit here;
    if (!py_enter_python(&here))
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
    py_leave_python(&here);
    return status;
}

static bool has_extension(const char *extension, void *Py_UNUSED(user)) {
    py_visit here;
    if (!py_enter_python(&here))
        return false;
    PyObject *answer = call_module("has_extension", Py_BuildValue("(N)", py_text(extension)));
    bool is_known = answer == Py_True;
    Py_XDECREF(answer);
    py_leave_python(&here);
    return is_known;
}

int py_pillow_init(void) {
    static const shf_image_reader reader = {
        .size = sizeof reader, .read = read_image, .has_extension = has_extension};
    /* Importing it now keeps a decoding thread from being inside that import at a fork. */
    PY_OWNED PyObject *own = PyImport_ImportModule("shardfeed._codecs.pillow");
    if (!own)
        return -1;
    shf_image_reader_set(&reader, NULL);
    return 0;
}
