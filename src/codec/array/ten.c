/* The codec for webdataset's ten: a list of arrays, each a header chunk and a data chunk. */
#include "codec/codec.h"

enum { WORD = 8, PREFIX = 2 * WORD, PADDED_TO = 64 };

#define damaged(err)                                                                               \
    shf_fail(err, SHF_ERR_FORMAT,                                                                  \
             "it is not in the ten format, or is cut short; write the sample again")

/* Takes a chunk off the front of `rest`. */
static bool take_chunk(shf_field *chunk, shf_field *rest) {
    const char *data = rest->data;
    if (rest->size < PREFIX || memcmp(data, "~TenBin~", WORD) != 0)
        return false;
    *chunk = (shf_field){NULL, data + PREFIX, shf_little_endian(data + WORD, WORD)};
    if (chunk->size > rest->size - PREFIX)
        return false;
    size_t step = shf_min(PREFIX + shf_round_up(chunk->size, PADDED_TO), rest->size);
    *rest = (shf_field){NULL, data + step, rest->size - step};
    return true;
}

/* The header is 64-bit words: the type code, a name, the number of dimensions, and each size. */
static shf_status add_array(shf_value *list, shf_codec_job *job, shf_field *rest, shf_error *err) {
    shf_field header, body;
    if (!take_chunk(&header, rest) || !take_chunk(&body, rest) || header.size / WORD < 3)
        return damaged(err);
    const char *words = header.data;
    shf_shape shape = {.ndim = shf_little_endian(words + PREFIX, WORD)};
    if (shape.ndim > SHF_MAX_DIMS || header.size / WORD < 3 + shape.ndim)
        return damaged(err);
    for (size_t i = 0; i < shape.ndim; i++)
        shape.dims[i] = (int64_t)shf_little_endian(words + (3 + i) * WORD, WORD);
    SHF_TRY(shf_dtype_of_code(&shape.dtype, words, strnlen(words, WORD), err));
    if (shf_shape_bytes(&shape) != body.size)
        return damaged(err);
    shf_value *array;
    SHF_TRY(shf_codec_job_new_tensor(&array, job, shape.dtype, shape.ndim, shape.dims, 0, err));
    memcpy(array->tensor->data, body.data, body.size);
    return shf_value_add(list, NULL, array, err);
}

static shf_status decode_ten(shf_value **out, const shf_field *field, shf_codec_job *job,
                             shf_error *err) {
    shf_status status = shf_value_new(out, &(shf_value){.kind = SHF_VALUE_LIST}, err);
    for (shf_field rest = *field; rest.size && !status;)
        status = add_array(*out, job, &rest, err);
    if (status)
        shf_value_free(*out);
    return status;
}

const shf_codec shf_ten_codec = {
    .size = sizeof(shf_codec),
    .extensions = (const char *const[]){"ten", "tb", NULL},
    .decode = decode_ten,
};
