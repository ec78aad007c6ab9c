/* Runs codecs: configures them, finds each field's by its extension, and serves their jobs. */
#include "codec/codec.h"
#include "codec/image/image.h"
#include "data/sample.h"

#include <stdlib.h>

enum { MAX_NESTED = 4 };

/* A codec's state for one thread. */
typedef struct thread_state {
    struct thread_state *next;
    max_align_t data[];
} thread_state;

/* A codec with one decoder's settings. */
typedef struct instance {
    struct instance *older;
    const shf_codec *codec;
    thread_state *idle; /* the states that no thread is using; guarded by the decoder's lock */
    max_align_t settings[];
} instance;

struct shf_decoder {
    shf_context *context;
    uint64_t seed; /* a copy, since a restore changes the context's while threads still decode */
    pthread_mutex_t lock;
    _Atomic(instance *) instances; /* one for each row of the table, in the table's order */
    shf_strings
        image_alternatives; /* fields that are images, although no codec has their extension */
    bool is_thorough;
};

struct shf_codec_job {
    shf_decoder *decoder;
    shf_sample *sample;
    uint64_t epoch;
    shf_batch_row row;
    size_t index;     /* of the sample's field */
    uint64_t tensors; /* how many have been made for that field */
    unsigned depth;   /* 0 for that field itself, and more for inner fields */
    instance *instance;
    thread_state *state;
};

static void free_instances(instance *first) {
    for (instance *older, *each = first; each; each = older) {
        older = each->older;
        for (thread_state *next, *state = each->idle; state; state = next) {
            next = state->next;
            if (each->codec->clear_state)
                each->codec->clear_state(state->data);
            free(state);
        }
        if (each->codec->clear_settings)
            each->codec->clear_settings(each->settings);
        free(each);
    }
}

/* The caller frees `*out` even after an error. */
static shf_status configure(instance **out, const shf_codec *codec, const shf_options *options,
                            shf_error *err) {
    *out = calloc(1, shf_add_capped(sizeof(instance), codec->settings_size));
    if (!*out)
        return shf_error_nomem(err);
    (*out)->codec = codec;
    if (!codec->configure)
        return SHF_OK;
    shf_error_before_callback(err);
    shf_status status = codec->configure((*out)->settings, options, codec->user, err);
    if (!status)
        return SHF_OK;
    shf_error_after_callback(err, status, "a codec's `configure`");
    return err->status;
}

/* Configures the codecs that have joined the table since the last call. */
static shf_status configure_new_codecs(shf_decoder *decoder, shf_error *err) {
    instance *added = NULL, **tail = &added;
    shf_status status = SHF_OK;
    pthread_mutex_lock(&decoder->lock);
    instance *known = decoder->instances;
    for (const shf_codec_row *row = shf_codec_table(); row; row = row->older) {
        if (known && row->codec == known->codec)
            break;
        status = configure(tail, row->codec, decoder->context->options, err);
        if (status)
            break;
        tail = &(*tail)->older;
    }
    if (status) {
        free_instances(added);
    } else {
        *tail = known;
        decoder->instances = added;
    }
    pthread_mutex_unlock(&decoder->lock);
    return status;
}

shf_status shf_decoder_new(shf_decoder **out, shf_context *context, shf_error *err) {
    shf_error own;
    *out = NULL;
    SHF_TRY(shf_codec_check_parameters(context->config, err));
    shf_decoder *decoder = malloc(sizeof *decoder);
    if (!decoder)
        return shf_error_nomem(err);
    *decoder = (shf_decoder){context, context->seed, .lock = PTHREAD_MUTEX_INITIALIZER};
    shf_status status =
        shf_find_image_alternatives(&decoder->image_alternatives, context->config, err);
    if (!status)
        status = configure_new_codecs(decoder, err ? err : &own);
    if (status) {
        shf_strings_free(&decoder->image_alternatives);
        free(decoder);
        return status;
    }
    shf_context_ref(context);
    *out = decoder;
    return SHF_OK;
}

void shf_decoder_free(shf_decoder *decoder) {
    if (!decoder || shf_context_is_from_parent(decoder->context))
        return;
    free_instances(decoder->instances);
    shf_strings_free(&decoder->image_alternatives);
    pthread_mutex_destroy(&decoder->lock);
    shf_context_free(decoder->context);
    free(decoder);
}

static instance *find_instance(const shf_decoder *decoder, const char *field_name) {
    const char *dot = strrchr(field_name, '.'), *extension = dot ? dot + 1 : field_name;
    for (instance *each = decoder->instances; each; each = each->older)
        for (const char *const *name = each->codec->extensions; *name; name++)
            if (**name == *extension && strcmp(*name, extension) == 0)
                return each;
    for (size_t i = 0; i < decoder->image_alternatives.count; i++)
        if (strcmp(decoder->image_alternatives.items[i], field_name) == 0)
            return find_instance(decoder, "image");
    return NULL;
}

static thread_state *acquire_state(shf_decoder *decoder, instance *owner) {
    pthread_mutex_lock(&decoder->lock);
    thread_state *state = owner->idle;
    owner->idle = state ? state->next : NULL;
    pthread_mutex_unlock(&decoder->lock);
    return state ? state : calloc(1, shf_add_capped(sizeof *state, owner->codec->state_size));
}

static void release_state(shf_decoder *decoder, instance *owner, thread_state *state) {
    pthread_mutex_lock(&decoder->lock);
    state->next = owner->idle;
    owner->idle = state;
    pthread_mutex_unlock(&decoder->lock);
}

/* Returns SHF_SKIP if the field stays bytes. */
static inline shf_status run_codec(shf_value **out, shf_codec_job *job, const shf_field *field,
                                   shf_error *err) {
    *out = NULL;
    job->instance = find_instance(job->decoder, field->name);
    if (!job->instance)
        return SHF_SKIP;
    const shf_codec *codec = job->instance->codec;
    job->state = codec->state_size ? acquire_state(job->decoder, job->instance) : NULL;
    if (codec->state_size && !job->state)
        return shf_error_nomem(err);
    shf_error_before_callback(err);
    shf_status status = codec->decode(out, field, job, err);
    if (job->state)
        release_state(job->decoder, job->instance, job->state);
    if (!status && !*out)
        return shf_fail(err, SHF_ERR_USAGE, "a codec returned SHF_OK without a value");
    if (!status || status == SHF_SKIP)
        return status;
    shf_error_after_callback(err, status, "a codec");
    return err->status;
}

shf_status shf_decode_sample(shf_decoder *decoder, shf_sample *sample, uint64_t epoch,
                             shf_batch_row row, size_t *index, shf_error *err) {
    const instance *newest = decoder->instances;
    if (newest->codec != shf_codec_table()->codec)
        SHF_TRY(configure_new_codecs(decoder, err));
    shf_codec_job job = {.decoder = decoder, .sample = sample, .epoch = epoch, .row = row};
    /* A codec may add fields, which moves the array of them. Added fields are not decoded. */
    for (size_t i = *index, count = sample->count; i < count; i++) {
        if (sample->values && sample->values[i])
            continue;
        shf_field field = sample->fields[i].view;
        shf_value *value;
        *index = job.index = i;
        job.tensors = 0;
        shf_status status = run_codec(&value, &job, &field, err);
        if (!status)
            status = shf_sample_adopt(sample, i, value, err);
        if (shf_failed(status)) {
            shf_quote name;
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
    size_t index = 0;
    SHF_TRY(shf_context_check(decoder->context, err));
    return shf_decode_sample(decoder, sample, epoch, (shf_batch_row){0}, &index, err ? err : &own);
}

void shf_decoder_make_thorough(shf_decoder *decoder) {
    decoder->is_thorough = true;
}

bool shf_codec_job_is_thorough(const shf_codec_job *job) {
    return job->decoder->is_thorough;
}

shf_context *shf_codec_job_context(const shf_codec_job *job) {
    return job->decoder->context;
}

void *shf_codec_job_user(const shf_codec_job *job) {
    return job->instance->codec->user;
}

const void *shf_codec_job_settings(const shf_codec_job *job) {
    return job->instance->settings;
}

void *shf_codec_job_state(const shf_codec_job *job) {
    return job->state ? job->state->data : NULL;
}

const shf_options *shf_codec_job_options(const shf_codec_job *job) {
    return job->decoder->context->options;
}

uint64_t shf_codec_job_random_key(const shf_codec_job *job) {
    return shf_sample_random_key(job->sample, job->decoder->seed, job->epoch);
}

shf_status shf_codec_job_new_tensor(shf_value **out, shf_codec_job *job, shf_dtype dtype,
                                    size_t ndim, const int64_t *shape, unsigned flags,
                                    shf_error *err) {
    /* With `fields`, alternatives such as "jpg;png" share an index, and so a column. */
    const char *name = job->sample->fields[job->index].view.name;
    bool by_index = job->decoder->context->config->fields[0];
    shf_batch_row row = job->row;
    row.column = (by_index ? job->index : shf_hash(name, strlen(name))) + shf_mix64(job->tensors++);
    shf_shape checked;
    shf_tensor *tensor;
    *out = NULL;
    SHF_TRY(shf_shape_init(&checked, dtype, ndim, shape, err));
    SHF_TRY(shf_batch_row_tensor(&tensor, row, &checked, err));
    shf_tensor_impl_of(tensor)->is_image = flags & SHF_TENSOR_IMAGE;
    return shf_value_of_tensor(out, tensor, SHF_OK, err);
}

shf_status shf_codec_job_new_text(shf_value **out, const shf_codec_job *job, const char *text,
                                  size_t size, shf_error *err) {
    const shf_field *field = &job->sample->fields[job->index].view;
    if (text != field->data || size != field->size)
        return shf_value_of_data(out, SHF_VALUE_TEXT, text, size, err);
    SHF_TRY(shf_value_of_data(out, SHF_VALUE_TEXT, text, 0, err));
    (*out)->data = text; /* borrowed from the field */
    (*out)->size = size;
    return SHF_OK;
}

shf_status shf_codec_job_decode(shf_value **out, shf_codec_job *job, const shf_field *inner,
                                shf_error *err) {
    shf_error own;
    *out = NULL;
    if (job->depth == MAX_NESTED)
        return shf_fail(err, SHF_ERR_LIMIT,
                        "it is gzipped or wrapped more than %d times over; write it with one",
                        MAX_NESTED);
    shf_codec_job inner_job = *job;
    inner_job.depth++;
    shf_status status = run_codec(out, &inner_job, inner, err ? err : &own);
    job->tensors = inner_job.tensors;
    return status;
}

shf_status shf_codec_job_add_field(shf_codec_job *job, const char *name, shf_value *value,
                                   shf_error *err) {
    SHF_AUTO_BUF full_name = {0};
    shf_buf_set(&full_name, name[0] == '.' ? job->sample->fields[job->index].view.name : "");
    shf_buf_add_text(&full_name, name);
    if (!full_name.failed)
        return shf_sample_set_value(job->sample, full_name.data, value, err);
    shf_value_free(value);
    return shf_error_nomem(err);
}
