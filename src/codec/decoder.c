/* Finds each field's codec by its extension, and applies it. */
#include "codec/decoder.h"

#include "data/sample.h"

#include <stdlib.h>

static const struct {
    const char *extension;
    shf_codec decode;
} built_in[] = {
    {"jpg", shf_decode_image},    {"cls", shf_decode_integer},   {"txt", shf_decode_text},
    {"png", shf_decode_image},    {"jpeg", shf_decode_image},    {"webp", shf_decode_image},
    {"img", shf_decode_image},    {"image", shf_decode_image},   {"jpe", shf_decode_image},
    {"jfif", shf_decode_image},   {"text", shf_decode_text},     {"transcript", shf_decode_text},
    {"cls2", shf_decode_integer}, {"index", shf_decode_integer}, {"inx", shf_decode_integer},
    {"id", shf_decode_integer},   {"npy", shf_decode_npy},       {"npz", shf_decode_npz},
    {"ten", shf_decode_ten},      {"tb", shf_decode_ten},        {"pt", shf_decode_torch},
    {"pth", shf_decode_torch},    {"gz", shf_decode_gzip},
};

typedef struct registered {
    struct registered *next;
    shf_codec_fn decode;
    void *user;
    char extension[];
} registered;

/* Newest first. It only grows, so it needs no lock. */
static _Atomic(registered *) registry;

shf_status shf_codec_register(const char *extension, shf_codec_fn decode, void *user,
                              shf_error *err) {
    size_t length = strlen(extension);
    if (!decode || !length || strpbrk(extension, ".ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
        return shf_fail(
            err, SHF_ERR_USAGE,
            "a codec needs a function, and an extension in lower case with no dot, like \"flac\"");
    registered *fresh = malloc(sizeof *fresh + length + 1);
    if (!fresh)
        return shf_error_nomem(err);
    *fresh = (registered){atomic_load(&registry), decode, user};
    memcpy(fresh->extension, extension, length + 1);
    while (!atomic_compare_exchange_weak(&registry, &fresh->next, fresh))
        continue;
    return SHF_OK;
}

static shf_status call_registered(shf_value **out, const registered *codec, const shf_field *field,
                                  shf_error *err) {
    shf_error_before_callback(err);
    shf_status status = codec->decode(out, field, codec->user, err);
    if (!status && !*out)
        return shf_fail(err, SHF_ERR_USAGE, "a codec returned SHF_OK without a value");
    if (!status || status == SHF_SKIP)
        return status;
    shf_error_after_callback(err, status, "a codec");
    return err->status;
}

shf_status shf_decode_field(shf_value **out, shf_decode_job *job, const shf_field *field,
                            shf_error *err) {
    const char *dot = strrchr(field->name, '.'), *extension = dot ? dot + 1 : field->name;
    *out = NULL;
    for (const registered *each = atomic_load(&registry); each; each = each->next)
        if (strcmp(each->extension, extension) == 0)
            return call_registered(out, each, field, err);
    for (size_t i = 0; i < SHF_COUNT_OF(built_in); i++)
        if (built_in[i].extension[0] == extension[0] &&
            strcmp(built_in[i].extension, extension) == 0)
            return built_in[i].decode(out, job, field, err);
    return SHF_SKIP;
}

static shf_status report_crop(shf_sample *sample, const char *field, const double *crop,
                              shf_error *err) {
    shf_buf name = {0};
    shf_tensor *tensor = NULL;
    shf_value *value;
    shf_buf_printf(&name, "%s.crop", field);
    shf_status status = shf_buf_check(&name, err);
    if (!status && !(status = shf_tensor_new(&tensor, SHF_DTYPE_FLOAT64, 1, (int64_t[]){5}, err)))
        memcpy(tensor->data, crop, 5 * sizeof(double));
    if (!(status = shf_value_of_tensor(&value, tensor, status, err)))
        status = shf_sample_set_value(sample, name.data, value, err);
    shf_buf_free(&name);
    return status;
}

shf_status shf_decode_sample(shf_decoder *decoder, shf_sample *sample, uint64_t epoch,
                             shf_batch_row row, size_t *index, shf_error *err) {
    const shf_config *config = decoder->context->config;
    uint64_t key = decoder->rules.mode == SHF_IMAGE_TRAIN
                       ? shf_sample_random_key(sample, decoder->seed, epoch)
                       : 0;
    for (size_t i = *index, count = sample->count; i < count; i++) {
        if (sample->values && sample->values[i])
            continue;
        shf_field field = sample->fields[i].view;
        *index = i;
        row.column =
            !row.batch_buffer || config->fields[0] ? i : shf_hash(field.name, strlen(field.name));
        shf_decode_job job = {decoder, decoder->context, row, key, .is_own = true};
        shf_value *value;
        shf_quote name;
        shf_status status = shf_decode_field(&value, &job, &field, err);
        if (!status)
            status = shf_sample_adopt(sample, i, value, err);
        if (!status && job.cropped && config->report_crop)
            status = report_crop(sample, field.name, job.crop, err);
        if (shf_failed(status)) {
            shf_error_prepend(err, "cannot decode the field '%s': ", shf_quoted(&name, field.name));
            shf_error_locate_sample(err, sample);
            return status;
        }
    }
    return SHF_OK;
}

shf_status shf_decoder_apply(shf_decoder *decoder, shf_sample *sample, uint64_t epoch,
                             shf_error *err) {
    shf_error own;
    shf_status status = shf_context_check(decoder->context, err);
    return status ? status
                  : shf_decode_sample(decoder, sample, epoch, (shf_batch_row){0}, &(size_t){0},
                                      err ? err : &own);
}

shf_status shf_decoder_new(shf_decoder **out, shf_context *context, shf_error *err) {
    shf_image_rules rules;
    shf_status status = shf_image_rules_parse(&rules, context->config, err);
    *out = status ? NULL : malloc(sizeof **out);
    if (!*out)
        return status ? status : shf_error_nomem(err);
    **out = (shf_decoder){shf_context_ref(context), context->seed, rules, PTHREAD_MUTEX_INITIALIZER,
                          NULL};
    return SHF_OK;
}

void shf_decoder_free(shf_decoder *decoder) {
    if (!decoder || shf_context_is_from_parent(decoder->context))
        return;
    while (decoder->idle)
        decoder->idle = shf_image_scratch_free(decoder->idle);
    pthread_mutex_destroy(&decoder->lock);
    shf_context_free(decoder->context);
    free(decoder);
}
