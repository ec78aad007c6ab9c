/* Decodes "levels" fields, a byte for each level, into floats that are written straight into the
 * batch, and prints each batch's mean.
 *
 *     own_codec SOURCE [levels.gain=NUMBER] */
#include "example.h"

#include <stdlib.h>

/* Runs before any sample is read, so a mistake stops the loader from opening. */
static shf_status configure(void *settings, const shf_options *options, void *user,
                            shf_error *err) {
    const char *text = shf_codec_parameter(options, "levels.gain");
    float *gain = settings;
    char *end = NULL;
    (void)user;
    *gain = text ? strtof(text, &end) : 1;
    if (text && (end == text || *end))
        return shf_error_set(err, SHF_ERR_USAGE, "`levels.gain` takes a number, such as 0.5");
    return SHF_OK;
}

static shf_status decode(shf_value **out, const shf_field *field, shf_codec_job *job,
                         shf_error *err) {
    const float *gain = shf_codec_job_settings(job);
    const uint8_t *bytes = field->data;
    int64_t length = (int64_t)field->size;
    shf_status status = shf_codec_job_new_tensor(out, job, SHF_DTYPE_FLOAT32, 1, &length, 0, err);
    if (status)
        return status;
    float *levels = (*out)->tensor->data;
    for (int64_t i = 0; i < length; i++)
        levels[i] = *gain * (float)bytes[i];
    return SHF_OK;
}

static const shf_codec levels_codec = {
    .size = sizeof(shf_codec),
    .extensions = (const char *const[]){"levels", NULL},
    .decode = decode,
    .parameters = (const char *const[]){"levels.gain", NULL},
    .settings_size = sizeof(float),
    .configure = configure,
};

static shf_status print_mean(shf_batch *batch, shf_error *err) {
    const shf_column *column;
    shf_status status = shf_batch_column(&column, batch, "levels", err);
    if (status)
        return status;
    const float *levels = column->values->data;
    size_t count = shf_tensor_element_count(column->values);
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += levels[i];
    printf("%g\n", sum / (double)count);
    return SHF_OK;
}

int main(int argc, char **argv) {
    if (argc < 2) {
        fprintf(stderr, "usage: own_codec SOURCE [levels.gain=NUMBER]\n");
        return 2;
    }
    shf_options *options = NULL;
    shf_loader *loader = NULL;
    shf_batch *batch;
    shf_error err;
    shf_status status = shf_codec_register_full(&levels_codec, &err);
    if (!status)
        status = make_options(&options, (const char *[]){"decode", "batch-size=4", NULL}, &err);
    for (int i = 2; i < argc && !status; i++)
        status = shf_options_set(options, "codec-option", argv[i], &err);
    if (!status)
        status = shf_loader_open(&loader, argv[1], options, &err);
    while (!status && !(status = shf_loader_next(&batch, loader, &err))) {
        status = print_mean(batch, &err);
        shf_batch_free(batch);
    }
    shf_loader_free(loader);
    shf_options_free(options);
    return conclude(status, &err);
}
