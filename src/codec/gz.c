/* The codec for gzipped fields, which decodes their contents by the extension before ".gz". */
#include "codec/codec.h"
#include "io/compress/decompress.h"

static shf_status decode_gz(shf_value **out, const shf_field *field, shf_codec_job *job,
                            shf_error *err) {
    SHF_AUTO_BUF plain = {0};
    SHF_AUTO_BUF name = {0};
    size_t length = strlen(field->name);
    shf_buf_add(&name, field->name, length - shf_min(length, strlen(".gz")));
    SHF_TRY(shf_buf_check(&name, err));
    shf_status status = shf_gzip_inflate(&plain, shf_codec_job_state(job), field->data, field->size,
                                         shf_max_decoded_size(job), err);
    if (status == SHF_ERR_LIMIT)
        return shf_too_large(err);
    if (shf_is_damage(status))
        return shf_fail(err, status, "its gzip data is %s; write the sample again",
                        status == SHF_ERR_TRUNCATED ? "cut short" : "damaged");
    SHF_TRY(status);
    status = shf_codec_job_decode(out, job, &(shf_field){name.data, plain.data, plain.size}, err);
    if (status == SHF_SKIP)
        return shf_value_of_data(out, SHF_VALUE_BYTES, plain.data, plain.size, err);
    return status;
}

static void clear_inflater(void *state) {
    shf_stream_close(*(shf_stream **)state);
}

const shf_codec shf_gz_codec = {
    .size = sizeof(shf_codec),
    .extensions = (const char *const[]){"gz", NULL},
    .decode = decode_gz,
    .state_size = sizeof(shf_stream *),
    .clear_state = clear_inflater,
};
