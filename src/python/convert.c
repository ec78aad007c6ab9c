/* Turns values, samples and batches into Python's objects. */
#include "python/core.h"

static PyObject *key_name, *url_name, *padding_name, *dataset_name, *id_name, *lengths_name,
    *batch_type, *column_type, *json_object_type;

int py_convert_init(void) {
    PY_OWNED PyObject *module = PyImport_ImportModule("shardfeed.batch");
    bool ready = module && (batch_type = PyObject_GetAttrString(module, "Batch")) &&
                 (column_type = PyObject_GetAttrString(module, "Column")) &&
                 (json_object_type = PyObject_GetAttrString(module, "JSONObject")) &&
                 (key_name = PyUnicode_InternFromString("__key__")) &&
                 (url_name = PyUnicode_InternFromString("__url__")) &&
                 (padding_name = PyUnicode_InternFromString("__padding__")) &&
                 (dataset_name = PyUnicode_InternFromString("__dataset__")) &&
                 (id_name = PyUnicode_InternFromString("__id__")) &&
                 (lengths_name = PyUnicode_InternFromString("__lengths__"));
    return ready ? 0 : -1;
}

PyObject *py_text(const char *text) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "surrogateescape");
}

PyObject *py_append(PyObject *list, PyObject *item) {
    if (!item || PyList_Append(list, item))
        Py_CLEAR(list);
    Py_XDECREF(item);
    return list;
}

/* Steals `item`, which may be NULL. Returns false, with an exception, on failure. */
static bool put(PyObject *dict, PyObject *key, PyObject *item) {
    bool added = item && PyDict_SetItem(dict, key, item) == 0;
    Py_XDECREF(item);
    return added;
}

/* As py_append(), for a dict, or for a list if there is no `key`. */
static PyObject *add_item(PyObject *container, const shf_value *key, PyObject *item,
                          PyObject *convert) {
    if (!key || !item)
        return py_append(container, item);
    PY_OWNED PyObject *name = py_value(key, convert);
    if (!name || PyDict_SetItem(container, name, item))
        Py_CLEAR(container);
    Py_DECREF(item);
    return container;
}

static PyObject *long_integer(const char *data, size_t size) {
    PY_OWNED PyObject *method = PyObject_GetAttrString((PyObject *)&PyLong_Type, "from_bytes");
    PY_OWNED PyObject *args =
        method ? Py_BuildValue("y#s", data, (Py_ssize_t)size, "little") : NULL;
    PY_OWNED PyObject *keywords = args ? Py_BuildValue("{sO}", "signed", Py_True) : NULL;
    return keywords ? PyObject_Call(method, args, keywords) : NULL;
}

static PyObject *numpy_array(const char *data, size_t size) {
    PY_OWNED PyObject *module = PyImport_ImportModule("shardfeed._codecs.npy");
    return module ? PyObject_CallMethod(module, "load", "y#", data, (Py_ssize_t)size) : NULL;
}

static PyObject *string_of(shf_value_kind kind, const char *data, size_t size) {
    if (kind == SHF_VALUE_TEXT)
        return PyUnicode_DecodeUTF8(data, (Py_ssize_t)size, "surrogateescape");
    if (kind == SHF_VALUE_BYTES)
        return PyBytes_FromStringAndSize(data, (Py_ssize_t)size);
    return kind == SHF_VALUE_NPY ? numpy_array(data, size) : long_integer(data, size);
}

static PyObject *new_container(const shf_value *value) {
    if (value->kind != SHF_VALUE_DICT)
        return PyList_New(0);
    return shf_value_is_json(value) ? PyObject_CallNoArgs(json_object_type) : PyDict_New();
}

static PyObject *container_of(const shf_value *value, PyObject *convert) {
    PY_OWNED PyObject *all = new_container(value);
    for (size_t i = 0; all && i < value->count; i++)
        all = add_item(all, value->keys ? value->keys[i] : NULL, py_value(value->items[i], convert),
                       convert);
    return all && value->kind == SHF_VALUE_TUPLE ? PyList_AsTuple(all) : Py_XNewRef(all);
}

PyObject *py_value(const shf_value *value, PyObject *convert) {
    switch (value->kind) {
    case SHF_VALUE_NONE:
        return Py_NewRef(Py_None);
    case SHF_VALUE_BOOL:
        return PyBool_FromLong(value->integer != 0);
    case SHF_VALUE_INTEGER:
        return PyLong_FromLongLong(value->integer);
    case SHF_VALUE_REAL:
        return PyFloat_FromDouble(value->real);
    case SHF_VALUE_TENSOR:
        return py_tensor(value->tensor, convert);
    default:
        return value->data ? string_of(value->kind, value->data, value->size)
                           : container_of(value, convert);
    }
}

static PyObject *cached_text(py_cached_text *cached, const char *text) {
    if (!cached->text || strcmp(cached->text, text) != 0) {
        free(cached->text);
        Py_XDECREF(cached->object);
        cached->object = py_text(text);
        cached->text = cached->object ? strdup(text) : NULL;
    }
    return Py_XNewRef(cached->object);
}

static PyObject *url_of(py_handle *handle, const shf_sample *sample) {
    return cached_text(&handle->url, shf_sample_url(sample));
}

/* An entry of `fields` with alternatives goes by the first, whichever the sample has. */
static PyObject *entry_of(const py_handle *handle, size_t index) {
    return handle->names && (Py_ssize_t)index < PyTuple_Size(handle->names)
               ? PyTuple_GetItem(handle->names, (Py_ssize_t)index)
               : NULL;
}

static PyObject *name_of(py_handle *handle, const shf_sample *sample, size_t index) {
    PyObject *entry = entry_of(handle, index);
    return entry ? Py_XNewRef(PyTuple_GetItem(entry, 0))
                 : cached_text(&handle->field_names[index % PY_CACHED_NAMES],
                               shf_sample_field(sample, index)->name);
}

static PyObject *field_of(const py_handle *handle, const shf_sample *sample, size_t index) {
    const shf_value *value = shf_sample_value(sample, index);
    const shf_field *field = shf_sample_field(sample, index);
    if (value)
        return py_value(value, handle->convert);
    if (!field)
        Py_RETURN_NONE;
    return PyBytes_FromStringAndSize(field->data, (Py_ssize_t)field->size);
}

PyObject *py_sample(py_handle *handle, const shf_sample *sample) {
    PY_OWNED PyObject *dict = PyDict_New();
    if (!dict || !put(dict, key_name, py_text(shf_sample_key(sample))) ||
        !put(dict, url_name, url_of(handle, sample)))
        return NULL;
    if (handle->reports_ids &&
        (!put(dict, dataset_name, py_text(shf_sample_dataset(sample))) ||
         !put(dict, id_name, PyLong_FromUnsignedLongLong(shf_sample_identifier(sample)))))
        return NULL;
    for (size_t i = 0, count = shf_sample_field_count(sample); i < count; i++) {
        PY_OWNED PyObject *name = name_of(handle, sample, i);
        if (!name || !put(dict, name, field_of(handle, sample, i)))
            return NULL;
    }
    if (shf_sample_is_padding(sample) && !put(dict, padding_name, Py_NewRef(Py_True)))
        return NULL;
    return Py_NewRef(dict);
}

static PyObject *unpack(const shf_column *column) {
    const int64_t *offsets = column->offsets->data;
    PyObject *list = PyObject_CallNoArgs(column_type);
    for (int64_t i = 0; list && i + 1 < column->offsets->shape[0]; i++)
        list = py_append(list, string_of(column->kind, (char *)column->values->data + offsets[i],
                                         (size_t)(offsets[i + 1] - offsets[i])));
    return list;
}

static PyObject *list_images(const shf_column *column, PyObject *convert) {
    PyObject *list = PyObject_CallNoArgs(column_type);
    for (size_t i = 0; list && column->images[i]; i++)
        list = py_append(list, py_tensor(column->images[i], convert));
    return list;
}

/* A column's values, or its lengths in the same nesting. */
static PyObject *column_of(const shf_column *column, PyObject *convert, bool lengths) {
    const shf_tensor *tensor = lengths ? column->lengths : column->values;
    if (column->offsets && !lengths)
        return unpack(column);
    if (column->images && !lengths)
        return list_images(column, convert);
    if (column->kind < SHF_VALUE_LIST || column->kind == SHF_VALUE_NPY)
        return tensor ? py_tensor(tensor, convert) : Py_NewRef(Py_None);
    PY_OWNED PyObject *all = column->kind == SHF_VALUE_DICT ? PyDict_New() : PyList_New(0);
    for (size_t i = 0; all && i < column->count; i++)
        all = add_item(all, column->keys ? column->keys[i] : NULL,
                       column_of(column->parts[i], convert, lengths), convert);
    return all && column->kind == SHF_VALUE_TUPLE ? PyList_AsTuple(all) : Py_XNewRef(all);
}

/* Returns the index of a sample's field `name`, which is likely to be `index`; or the number of its
 * fields. */
static size_t find_field(const py_handle *handle, const shf_sample *sample, const char *name,
                         size_t index) {
    const shf_field *field = shf_sample_field(sample, index);
    if (entry_of(handle, index) || (field && strcmp(field->name, name) == 0))
        return index;
    size_t count = shf_sample_field_count(sample);
    for (index = 0; index < count; index++)
        if (strcmp(shf_sample_field(sample, index)->name, name) == 0)
            break;
    return index;
}

static PyObject *list_column(py_handle *handle, const shf_batch *batch, const char *name,
                             size_t index) {
    PyObject *list = PyObject_CallNoArgs(column_type);
    for (size_t i = 0, count = shf_batch_sample_count(batch); list && i < count; i++) {
        const shf_sample *sample = shf_batch_sample(batch, i);
        list = py_append(list, field_of(handle, sample, find_field(handle, sample, name, index)));
    }
    return list;
}

static bool is_number(const shf_value *value) {
    return value->kind == SHF_VALUE_INTEGER || value->kind == SHF_VALUE_REAL;
}

/* Text, bytes, integers of which one is beyond 64 bits, and a field that only some samples have are
 * lists, and so is parsed JSON unless it is all numbers or all bools. The rest is collated. */
static bool is_collated(const py_handle *handle, const shf_batch *batch, const char *name,
                        size_t index) {
    const shf_value *first = NULL;
    for (size_t i = 0; i < shf_batch_sample_count(batch); i++) {
        const shf_sample *sample = shf_batch_sample(batch, i);
        const shf_value *value = shf_sample_value(sample, find_field(handle, sample, name, index));
        first = first ? first : value;
        if (!value || first->data || value->kind == SHF_VALUE_LONG)
            return false;
        bool are_bools = first->kind == SHF_VALUE_BOOL && value->kind == SHF_VALUE_BOOL;
        if (shf_value_is_json(value) && !are_bools && !(is_number(first) && is_number(value)))
            return false;
    }
    return true;
}

/* Adds the column of the field that `example` has at `index`, unless `dict` has it already. */
static bool add_column(PyObject *dict, py_handle *handle, shf_batch *batch,
                       const shf_sample *example, size_t index) {
    const char *name = shf_sample_field(example, index)->name;
    PY_OWNED PyObject *key = name_of(handle, example, index);
    if (!key)
        return false;
    if (PyDict_GetItem(dict, key))
        return true;
    if (!is_collated(handle, batch, name, index))
        return put(dict, key, list_column(handle, batch, name, index));
    PyObject *entry = entry_of(handle, index), *lengths = PyDict_GetItem(dict, lengths_name);
    const shf_column *column;
    shf_error error;
    if (shf_batch_ragged_column(&column, batch,
                                entry ? PyBytes_AsString(PyTuple_GetItem(entry, 1)) : name, &error))
        return put(dict, key, py_raise(&error));
    if ((column->lengths || column->count) &&
        !put(lengths, key, column_of(column, handle->convert, true)))
        return false;
    return put(dict, key, column_of(column, handle->convert, false));
}

static PyObject *padding_of(const py_handle *handle, const shf_batch *batch) {
    shf_tensor *flags;
    if (shf_tensor_new(&flags, SHF_DTYPE_BOOL, 1,
                       &(int64_t){(int64_t)shf_batch_sample_count(batch)}, NULL))
        return PyErr_NoMemory();
    for (size_t i = 0; i < shf_batch_sample_count(batch); i++)
        ((bool *)flags->data)[i] = shf_sample_is_padding(shf_batch_sample(batch, i));
    PyObject *result = py_tensor(flags, handle->convert);
    shf_tensor_free(flags);
    return result;
}

static PyObject *labels_of(py_handle *handle, const shf_batch *batch, bool urls) {
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < shf_batch_sample_count(batch); i++)
        list = py_append(list, urls ? url_of(handle, shf_batch_sample(batch, i))
                                    : py_text(shf_sample_key(shf_batch_sample(batch, i))));
    return list;
}

static bool add_ids(PyObject *dict, const py_handle *handle, const shf_batch *batch) {
    size_t count = shf_batch_sample_count(batch);
    shf_tensor *ids;
    if (shf_tensor_new(&ids, SHF_DTYPE_INT64, 1, &(int64_t){(int64_t)count}, NULL))
        return put(dict, id_name, PyErr_NoMemory());
    for (size_t i = 0; i < count; i++)
        ((uint64_t *)ids->data)[i] = shf_sample_identifier(shf_batch_sample(batch, i));
    PyObject *datasets = PyObject_CallNoArgs(column_type);
    for (size_t i = 0; datasets && i < count; i++)
        datasets = py_append(datasets, py_text(shf_sample_dataset(shf_batch_sample(batch, i))));
    bool added =
        put(dict, dataset_name, datasets) && put(dict, id_name, py_tensor(ids, handle->convert));
    shf_tensor_free(ids);
    return added;
}

PyObject *py_batch(py_handle *handle, shf_batch *batch) {
    PY_OWNED PyObject *dict = PyObject_CallNoArgs(batch_type);
    if (!dict || !put(dict, key_name, labels_of(handle, batch, false)) ||
        !put(dict, url_name, labels_of(handle, batch, true)) ||
        (handle->reports_ids && !add_ids(dict, handle, batch)) ||
        !put(dict, padding_name, padding_of(handle, batch)) ||
        !put(dict, lengths_name, PyDict_New()))
        return NULL;
    const shf_sample *first = shf_batch_sample(batch, 0);
    for (size_t i = 0, count = shf_batch_sample_count(batch); i < count; i++) {
        const shf_sample *sample = shf_batch_sample(batch, i);
        for (size_t j = 0, fields = shf_sample_field_count(sample); j < fields; j++) {
            const shf_field *usual = shf_sample_field(first, j);
            bool seen =
                i > 0 && usual && strcmp(usual->name, shf_sample_field(sample, j)->name) == 0;
            if (!seen && !add_column(dict, handle, batch, sample, j))
                return NULL;
        }
    }
    if (!PyDict_Size(PyDict_GetItem(dict, lengths_name)))
        PyDict_DelItem(dict, lengths_name);
    return Py_NewRef(dict);
}
