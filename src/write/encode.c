/* Encodes integers, text, tensors and bytes, where the field's extension calls for them. */
#include "write/encode.h"

#include "data/value.h"
#include "util/text/text.h"
#include "util/util.h"

#include <shardfeed/writer.h>

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* The extensions of the built-in codecs, as a test checks. Any other field is read as bytes. */
static const struct {
    const char *extensions; /* each between dots */
    shf_value_kind kind;    /* what can be encoded for them, if anything */
} encodings[] = {
    {".cls.cls2.index.inx.id.", SHF_VALUE_INTEGER},
    {".txt.text.transcript.", SHF_VALUE_TEXT},
    {".npy.", SHF_VALUE_TENSOR},
    {".jpg.jpeg.jpe.jfif.png.webp.img.image.npz.ten.tb.pt.pth.gz.", SHF_VALUE_NONE},
};

static shf_value_kind kind_for(const char *field_name) {
    const char *dot = strrchr(field_name, '.');
    char wanted[32];
    snprintf(wanted, sizeof wanted, ".%s.", dot ? dot + 1 : field_name);
    for (size_t i = 0; i < SHF_COUNT_OF(encodings); i++)
        if (strstr(encodings[i].extensions, wanted))
            return encodings[i].kind;
    return SHF_VALUE_BYTES;
}

/* Returns why the value would not read back from a field of this name, or NULL. */
static const char *find_problem(const char *name, const shf_value *value,
                                const shf_config *config) {
    if (value->kind == SHF_VALUE_NONE || value->kind != kind_for(name))
        return "the writer encodes only an integer as cls, text as txt, a tensor as npy, and bytes "
               "under an extension that is not decoded";
    if (value->kind == SHF_VALUE_TEXT && shf_utf8_span(value->data, value->size) < value->size)
        return "its text is not UTF-8";
    const shf_tensor *tensor = value->tensor;
    if (tensor && (!tensor->data || tensor->ndim > SHF_MAX_DIMS))
        return "its tensor has no data, or too many dimensions";
    if (tensor && !*shf_dtype_numpy_code(tensor->dtype))
        return "npy has no type for its dtype";
    if (tensor &&
        shf_tensor_element_count(tensor) > config->max_member_size / shf_dtype_size(tensor->dtype))
        return "its tensor is above `max-member-size`";
    return NULL;
}

/* Version 1 of the format: the magic, the header's length, and a Python dict that is padded with
 * spaces and a newline to a multiple of 64 bytes. */
static shf_status set_npy(shf_sample *sample, const char *name, const shf_tensor *tensor,
                          shf_error *err) {
    enum { PREFIX = 10 };
    SHF_AUTO_BUF header = {0};
    shf_buf_add(&header, "\x93NUMPY\1\0\0\0", PREFIX);
    shf_buf_printf(&header, "{'descr': '<%s', 'fortran_order': False, 'shape': (",
                   shf_dtype_numpy_code(tensor->dtype));
    for (size_t i = 0; i < tensor->ndim; i++)
        shf_buf_printf(&header, "%" PRId64 ",", tensor->shape[i]);
    shf_buf_printf(&header, ")}%*s\n", (int)(shf_round_up(header.size + 3, 64) - header.size - 3),
                   "");
    size_t bytes = shf_tensor_element_count(tensor) * shf_dtype_size(tensor->dtype);
    void *data;
    SHF_TRY(shf_buf_check(&header, err));
    SHF_TRY(shf_sample_make_room(&data, sample, name, header.size + bytes, err));
    header.data[PREFIX - 2] = (char)((header.size - PREFIX) % 256);
    header.data[PREFIX - 1] = (char)((header.size - PREFIX) / 256);
    memcpy(data, header.data, header.size);
    shf_tensor_copy_to((char *)data + header.size, tensor);
    return SHF_OK;
}

static shf_status cannot_encode(const char *name, const char *what, const char *extensions,
                                shf_error *err) {
    shf_quote quote;
    return shf_fail(err, SHF_ERR_USAGE, "%s would not read back from the field '%s'; name it %s",
                    what, shf_quoted(&quote, name), extensions);
}

shf_status shf_sample_set_array(shf_sample *sample, const char *name, shf_dtype dtype, size_t ndim,
                                const int64_t *shape, const void *data, shf_error *err) {
    shf_shape checked;
    int64_t strides[SHF_MAX_DIMS];
    SHF_TRY(shf_shape_init(&checked, dtype, ndim, shape, err));
    if (kind_for(name) != SHF_VALUE_TENSOR)
        return cannot_encode(name, "an array", "npy, or NAME.npy", err);
    if (!*shf_dtype_numpy_code(dtype))
        return shf_fail(err, SHF_ERR_USAGE, "npy has no type for %s; convert the array first",
                        shf_dtype_name(dtype));
    for (size_t axis = ndim, stride = 1; axis--; stride *= (size_t)shape[axis])
        strides[axis] = (int64_t)stride;
    shf_tensor view = {
        .data = (void *)data, .dtype = dtype, .ndim = ndim, .shape = shape, .strides = strides};
    return set_npy(sample, name, &view, err);
}

shf_status shf_sample_set_integer(shf_sample *sample, const char *name, int64_t value,
                                  shf_error *err) {
    if (kind_for(name) == SHF_VALUE_TENSOR)
        return shf_sample_set_array(sample, name, SHF_DTYPE_INT64, 0, NULL, &value, err);
    if (kind_for(name) == SHF_VALUE_NONE)
        return cannot_encode(name, "an integer", "cls, txt, json or npy", err);
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, value);
    return shf_sample_set(sample, name, digits, strlen(digits), err);
}

/* The fewest digits that read back as `value`, in a form that Python's json takes for a float. */
static void format_real(char *out, size_t size, double value) {
    if (!isfinite(value)) {
        const char *infinity = value < 0 ? "-Infinity" : "Infinity";
        snprintf(out, size, "%s", isnan(value) ? "NaN" : infinity);
        return;
    }
    locale_t before = uselocale(shf_utf8_locale());
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(out, size, "%.*g", digits, value);
        if (shf_parse_double(out, NULL) == value)
            break;
    }
    uselocale(before);
    if (!strpbrk(out, ".e"))
        snprintf(out + strlen(out), size - strlen(out), ".0");
}

shf_status shf_sample_set_real(shf_sample *sample, const char *name, double value, shf_error *err) {
    if (kind_for(name) == SHF_VALUE_TENSOR)
        return shf_sample_set_array(sample, name, SHF_DTYPE_FLOAT64, 0, NULL, &value, err);
    if (kind_for(name) == SHF_VALUE_NONE || kind_for(name) == SHF_VALUE_INTEGER)
        return cannot_encode(name, "a real number", "txt, json or npy", err);
    char text[40];
    format_real(text, sizeof text, value);
    return shf_sample_set(sample, name, text, strlen(text), err);
}

static shf_status set_encoded(shf_sample *sample, const char *name, const shf_value *value,
                              const shf_config *config, shf_error *err) {
    const char *problem = find_problem(name, value, config);
    shf_quote quotes[2];
    if (problem)
        return shf_fail(
            err, SHF_ERR_USAGE,
            "cannot write the value that was set for the field '%s' of '%s': %s; encode "
            "it yourself and call shf_sample_set(), or remove the field",
            shf_quoted(&quotes[0], name), shf_quoted(&quotes[1], sample->key), problem);
    if (value->kind == SHF_VALUE_TENSOR)
        return set_npy(sample, name, value->tensor, err);
    if (value->kind != SHF_VALUE_INTEGER)
        return shf_sample_set(sample, name, value->data, value->size, err);
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, value->integer);
    return shf_sample_set(sample, name, digits, strlen(digits), err);
}

shf_status shf_encode_sample(shf_sample **out, const shf_sample *sample, const shf_config *config,
                             shf_error *err) {
    bool needed = false;
    for (size_t i = 0; sample->values && i < sample->count; i++)
        needed |= shf_value_is_assigned(sample->values[i]);
    *out = NULL;
    if (!needed)
        return SHF_OK;
    shf_status status = shf_sample_new(out, sample->key, err);
    for (size_t i = 0; i < sample->count && !status; i++) {
        const shf_field *field = &sample->fields[i].view;
        if (shf_value_is_assigned(sample->values[i]))
            status = set_encoded(*out, field->name, sample->values[i], config, err);
        else
            status = shf_sample_set(*out, field->name, field->data, field->size, err);
    }
    if (status) {
        shf_sample_free(*out);
        *out = NULL;
    }
    return status;
}
