/* The codecs for NumPy's npy and npz. */
#include "codec/array/zip_records.h"

#include <stdlib.h>

#define REMEDY "; write the sample again"

shf_status shf_dtype_of_code(shf_dtype *out, const char *code, size_t length, shf_error *err) {
    for (*out = 0; length && shf_dtype_name(*out); ++*out) {
        const char *known = shf_dtype_numpy_code(*out);
        if (strlen(known) == length && memcmp(known, code, length) == 0)
            return SHF_OK;
    }
    return shf_fail(err, SHF_ERR_UNSUPPORTED,
                    "its type '%.*s' is not a number, so it is no tensor; `rename` the field to "
                    "end with .bin to keep its bytes",
                    (int)shf_min(length, 16), code);
}

void shf_swap_bytes(void *data, size_t size, shf_dtype dtype) {
    size_t width = shf_dtype_size(dtype) /
                   (dtype == SHF_DTYPE_COMPLEX64 || dtype == SHF_DTYPE_COMPLEX128 ? 2 : 1);
    for (char *at = data; size >= width; at += width, size -= width)
        for (size_t i = 0; i < width / 2; i++) {
            char moved = at[i];
            at[i] = at[width - 1 - i];
            at[width - 1 - i] = moved;
        }
}

/* The header is a Python dict. Returns what follows a key and its colon, or "". */
static const char *after_key(const char *header, const char *key) {
    const char *at = strstr(header, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

static bool parse_dims(shf_shape *shape, const char *at) {
    if (*at++ != '(')
        return false;
    at += strspn(at, " ,L");
    while (shf_is_digit(*at) && shape->ndim < SHF_MAX_DIMS) {
        char *end;
        shape->dims[shape->ndim++] = strtoll(at, &end, 10);
        at = end + strspn(end, " ,L"); /* Python 2 wrote 3L */
    }
    return *at == ')';
}

static shf_status parse_header(shf_shape *shape, bool *swapped, bool *fortran_order,
                               const char *header, shf_error *err) {
    const char *code = after_key(header, "descr"), *order = after_key(header, "fortran_order");
    *swapped = *code == '>';
    *fortran_order = *order == 'T';
    if (!*code || (*order != 'T' && *order != 'F') ||
        (*code != '[' && !parse_dims(shape, after_key(header, "shape"))))
        return shf_fail(err, SHF_ERR_FORMAT, "its npy header is damaged" REMEDY);
    if (strchr("<>|=", *code))
        code++;
    return shf_dtype_of_code(&shape->dtype, code, strcspn(code, "'\""), err);
}

/* The result is always dense, whatever the order in the file. */
static void copy_elements(const shf_tensor *to, const char *from, bool fortran_order) {
    int64_t strides[SHF_MAX_DIMS + 1];
    shf_tensor stored = *to;
    stored.data = (void *)from;
    for (size_t i = 0; i < to->ndim; i++)
        strides[i] = i ? strides[i - 1] * to->shape[i - 1] : 1;
    stored.strides = fortran_order ? strides : to->strides;
    shf_tensor_copy_strided(to->data, to->strides, &stored);
}

static shf_status decode_npy(shf_value **out, const shf_field *field, shf_codec_job *job,
                             shf_error *err) {
    const char *data = field->data;
    if (field->size < 12 || memcmp(data, "\x93NUMPY", 6) != 0 || data[6] < 1 || data[6] > 3)
        return shf_fail(err, SHF_ERR_FORMAT,
                        "it is not in the npy format; write it with numpy.save");
    size_t start = data[6] == 1 ? 10 : 12, length = shf_little_endian(data + 8, start - 8);
    if (length > field->size - start)
        return shf_fail(err, SHF_ERR_TRUNCATED, "its npy header is cut short" REMEDY);
    char *header = strndup(data + start, length);
    if (!header)
        return shf_error_nomem(err);
    shf_shape shape = {0};
    bool swapped, fortran_order;
    shf_status status = parse_header(&shape, &swapped, &fortran_order, header, err);
    free(header);
    SHF_TRY(status);
    uint64_t bytes = shf_shape_bytes(&shape);
    if (bytes > field->size - start - length)
        return shf_fail(err, SHF_ERR_TRUNCATED,
                        "its array has fewer bytes than its shape needs" REMEDY);
    SHF_TRY(shf_codec_job_new_tensor(out, job, shape.dtype, shape.ndim, shape.dims, 0, err));
    copy_elements((*out)->tensor, data + start + length, fortran_order);
    if (swapped)
        shf_swap_bytes((*out)->tensor->data, bytes, shape.dtype);
    return SHF_OK;
}

const shf_codec shf_npy_codec = {
    .size = sizeof(shf_codec),
    .extensions = (const char *const[]){"npy", NULL},
    .decode = decode_npy,
};

static shf_status add_array(shf_value *dict, shf_codec_job *job, shf_zip_record *record,
                            shf_error *err) {
    shf_field field = {record->name, record->storage->data, record->size};
    shf_value *item = NULL;
    shf_quote name;
    shf_status status;
    if (shf_ends_with(record->name, ".npy")) {
        record->name[strlen(record->name) - 4] = '\0';
        status = decode_npy(&item, &field, job, err);
        if (status)
            shf_error_prepend(err, "in '%s': ", shf_quoted(&name, record->name));
    } else {
        status = shf_value_of_data(&item, SHF_VALUE_BYTES, field.data, field.size, err);
    }
    return shf_value_put(dict, record->name, item, status, err);
}

static shf_status decode_npz(shf_value **out, const shf_field *field, shf_codec_job *job,
                             shf_error *err) {
    SHF_AUTO_ZIP_RECORDS zip = {.max_bytes = shf_max_decoded_size(job)};
    SHF_TRY(shf_zip_records_parse(&zip, field->data, field->size, err));
    shf_status status = shf_value_new(out, &(shf_value){.kind = SHF_VALUE_DICT}, err);
    for (size_t i = 0; i < zip.count && !status; i++)
        status = add_array(*out, job, &zip.records[i], err);
    if (status)
        shf_value_free(*out);
    return status;
}

const shf_codec shf_npz_codec = {
    .size = sizeof(shf_codec),
    .extensions = (const char *const[]){"npz", NULL},
    .decode = decode_npz,
};
