/* The codecs for NumPy's npy and npz. */
#include "codec/array/npy_header.h"
#include "codec/array/zip_records.h"

#define NPY_MAGIC "\x93NUMPY"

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
    shf_npy_header header;
    SHF_TRY(shf_npy_header_parse(&header, data, field->size, err));
    if (!header.is_tensor)
        return shf_value_of_data(out, SHF_VALUE_NPY, data, header.data_at + header.data_size, err);
    const shf_shape *shape = &header.shape;
    SHF_TRY(shf_codec_job_new_tensor(out, job, shape->dtype, shape->ndim, shape->dims, 0, err));
    copy_elements((*out)->tensor, data + header.data_at, header.has_fortran_order);
    if (header.is_swapped)
        shf_swap_bytes((*out)->tensor->data, header.data_size, shape->dtype);
    return SHF_OK;
}

/* A member that is no array, or that holds pickled objects, stays bytes. */
static shf_status add_array(shf_value *dict, shf_codec_job *job, shf_zip_record *record,
                            shf_error *err) {
    shf_field field = {record->name, record->storage->data, record->size};
    shf_value *item = NULL;
    shf_quote name;
    shf_status status = SHF_ERR_UNSUPPORTED;
    if (shf_ends_with(record->name, ".npy"))
        record->name[strlen(record->name) - strlen(".npy")] = '\0';
    if (shf_starts_with(field.data, NPY_MAGIC))
        status = decode_npy(&item, &field, job, err);
    if (status == SHF_ERR_UNSUPPORTED)
        status = shf_value_of_data(&item, SHF_VALUE_BYTES, field.data, field.size, err);
    if (status)
        shf_error_prepend(err, "in '%s': ", shf_quoted(&name, record->name));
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

/* Like numpy.load(), it goes by the content where that is the other of the two formats. */
static shf_status decode_numpy(shf_value **out, const shf_field *field, shf_codec_job *job,
                               shf_error *err) {
    bool is_zip = shf_ends_with(field->name, "npz") ? !shf_starts_with(field->data, NPY_MAGIC)
                                                    : shf_starts_with(field->data, "PK");
    return is_zip ? decode_npz(out, field, job, err) : decode_npy(out, field, job, err);
}

const shf_codec shf_npy_codec = {
    .size = sizeof(shf_codec),
    .extensions = (const char *const[]){"npy", NULL},
    .decode = decode_numpy,
};

const shf_codec shf_npz_codec = {
    .size = sizeof(shf_codec),
    .extensions = (const char *const[]){"npz", NULL},
    .decode = decode_numpy,
};
