/* Lends a tensor to Python, through the buffer protocol and through DLPack. */
#include "python/core.h"

#include <dlpack/dlpack.h>

_Static_assert(sizeof(Py_ssize_t) == sizeof(int64_t), "a shape is lent as it is");

typedef struct py_tensor_object {
    PyObject ob_base;
    shf_tensor *tensor;
    Py_ssize_t strides[SHF_MAX_DIMS + 1]; /* in bytes */
} py_tensor_object;

static PyTypeObject *tensor_type;

PyObject *py_tensor(const shf_tensor *tensor, PyObject *convert) {
    py_tensor_object *self = (py_tensor_object *)PyType_GenericAlloc(tensor_type, 0);
    if (!self)
        return NULL;
    self->tensor = shf_tensor_hold(tensor);
    for (size_t i = 0; i < tensor->ndim; i++)
        self->strides[i] = tensor->strides[i] * (Py_ssize_t)shf_dtype_size(tensor->dtype);
    PyObject *result = PyObject_CallFunctionObjArgs(convert, self, NULL);
    Py_DECREF(self);
    return result;
}

static void dealloc(PyObject *self) {
    shf_tensor_free(((py_tensor_object *)self)->tensor);
    PyObject_Free(self);
    Py_DECREF(tensor_type);
}

/* Floats that the protocol has no letter for go as unsigned numbers of their size. */
static int get_buffer(PyObject *object, Py_buffer *view, int flags) {
    static const char *const formats[] = {"?", "B", "H", "I", "L",  "b",  "h", "i", "l",
                                          "e", "f", "d", "H", "Zf", "Zd", "B", "B"};
    py_tensor_object *self = (py_tensor_object *)object;
    const shf_tensor *tensor = self->tensor;
    bool strided = (flags & PyBUF_STRIDES) == PyBUF_STRIDES;
    int orders =
        flags & (PyBUF_C_CONTIGUOUS | PyBUF_F_CONTIGUOUS | PyBUF_ANY_CONTIGUOUS) & ~PyBUF_STRIDES;
    if (((!strided || orders) && !shf_tensor_is_dense(tensor)) ||
        ((flags & PyBUF_F_CONTIGUOUS) == PyBUF_F_CONTIGUOUS && tensor->ndim > 1)) {
        PyErr_SetString(PyExc_BufferError, "the tensor is not contiguous");
        return -1;
    }
    size_t size = shf_dtype_size(tensor->dtype);
    *view = (Py_buffer){
        .buf = tensor->data,
        .obj = Py_NewRef(object),
        .len = (Py_ssize_t)(shf_tensor_element_count(tensor) * size),
        .itemsize = (Py_ssize_t)size,
        .ndim = (int)tensor->ndim,
        .format = flags & PyBUF_FORMAT ? (char *)formats[tensor->dtype] : NULL,
        .shape = flags & PyBUF_ND && tensor->ndim ? (Py_ssize_t *)tensor->shape : NULL,
        .strides = strided && tensor->ndim ? self->strides : NULL,
    };
    return 0;
}

/* A consumer renames the capsule, and then calls the deleter itself. */
static void drop_capsule(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, "dltensor")) {
        DLManagedTensor *managed = PyCapsule_GetPointer(capsule, "dltensor");
        managed->deleter(managed);
    }
}

static PyObject *dlpack(PyObject *self, PyObject *Py_UNUSED(args), PyObject *keywords) {
    if (keywords && PyDict_GetItemString(keywords, "copy") == Py_True) {
        PyErr_SetString(PyExc_BufferError,
                        "this tensor is only lent; copy the array that you make of it");
        return NULL;
    }
    DLManagedTensor *managed;
    if (shf_tensor_to_dlpack(&managed, ((py_tensor_object *)self)->tensor, NULL))
        return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(managed, "dltensor", drop_capsule);
    if (!capsule)
        managed->deleter(managed);
    return capsule;
}

static PyObject *dlpack_device(PyObject *self, PyObject *Py_UNUSED(unused)) {
    shf_device device = ((py_tensor_object *)self)->tensor->device;
    return Py_BuildValue("ii", device.type, device.id);
}

static PyObject *dtype(PyObject *self, void *Py_UNUSED(unused)) {
    return PyUnicode_FromString(shf_dtype_name(((py_tensor_object *)self)->tensor->dtype));
}

int py_tensors_init(PyObject *module) {
    static PyMethodDef methods[] = {
        {"__dlpack__", (PyCFunction)(void (*)(void))dlpack, METH_VARARGS | METH_KEYWORDS, NULL},
        {"__dlpack_device__", dlpack_device, METH_NOARGS, NULL},
        {0}};
    static PyGetSetDef members[] = {{.name = "dtype", .get = dtype}, {0}};
    PyType_Slot slots[] = {{Py_tp_dealloc, (void *)dealloc},
                           {Py_bf_getbuffer, (void *)get_buffer},
                           {Py_tp_methods, methods},
                           {Py_tp_getset, members},
                           {0}};
    PyType_Spec spec = {"shardfeed._core.Tensor", sizeof(py_tensor_object), 0,
                        Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    tensor_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return tensor_type ? PyModule_AddType(module, tensor_type) : -1;
}
