/* Runs codecs: configures them, finds each field's by its extension, and serves their jobs. */
#include "codec/codec.h"
#include "codec/image/image.h"
#include "data/sample.h"

#include <stdlib.h>

enum { MAX_NESTED = 4 };

/* A codec's state for one thread. */
typedef struct shf_codec_state {
    struct shf_codec_state *next;
    max_align_t data[];
} thread_state;

/* A codec with one set's settings. */
typedef struct shf_codec_instance {
    struct shf_codec_instance *older;
    const shf_codec *codec;
    thread_state *idle; /* the states that no thread is using; guarded by the set's lock */
    max_align_t settings[];
} instance;

struct shf_codec_set {
    shf_context *context;
    uint64_t seed; /* a copy, since a restore changes the context's while threads still decode */
    pthread_mutex_t lock;
    _Atomic(instance *) instances; /* one for each row of the table, in the table's order */

    /* The fields that are images, although no codec has their extension. */
    shf_strings image_alternatives;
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
static shf_status configure_new_codecs(shf_codec_set *set, shf_error *err) {
    instance *added = NULL, **tail = &added;
    shf_status status = SHF_OK;
    pthread_mutex_lock(&set->lock);
    instance *known = set->instances;
    for (const shf_codec_row *row = shf_codec_table(); row; row = row->older) {
        if (known && row->codec == known->codec)
            break;
        status = configure(tail, row->codec, set->context->options, err);
        if (status)
            break;
        tail = &(*tail)->older;
    }
    if (status) {
        free_instances(added);
    } else {
        *tail = known;
        set->instances = added;
    }
    pthread_mutex_unlock(&set->lock);
    return status;
}

shf_status shf_codec_set_new(shf_codec_set **out, shf_context *context, shf_error *err) {
    *out = NULL;
    SHF_TRY(shf_codec_check_parameters(context->config, err));
    shf_codec_set *set = malloc(sizeof *set);
    if (!set)
        return shf_error_nomem(err);
    *set = (shf_codec_set){context, context->seed, .lock = PTHREAD_MUTEX_INITIALIZER};
    shf_status status = shf_find_image_alternatives(&set->image_alternatives, context->config, err);
    if (!status)
        status = configure_new_codecs(set, err);
    if (status)
        shf_codec_set_free(set);
    else
        *out = set;
    return status;
}

void shf_codec_set_free(shf_codec_set *set) {
    if (!set)
        return;
    free_instances(set->instances);
    shf_strings_free(&set->image_alternatives);
    pthread_mutex_destroy(&set->lock);
    free(set);
}

static instance *find_instance(const shf_codec_set *set, const char *field_name) {
    const char *dot = strrchr(field_name, '.'), *extension = dot ? dot + 1 : field_name;
    for (instance *each = set->instances; each; each = each->older)
        for (const char *const *name = each->codec->extensions; *name; name++)
            if (**name == *extension && strcmp(*name, extension) == 0)
                return each;
    return shf_strings_has(&set->image_alternatives, field_name) ? find_instance(set, "image")
                                                                 : NULL;
}

static thread_state *acquire_state(shf_codec_set *set, instance *owner) {
    pthread_mutex_lock(&set->lock);
    thread_state *state = owner->idle;
    owner->idle = state ? state->next : NULL;
    pthread_mutex_unlock(&set->lock);
    return state ? state : calloc(1, shf_add_capped(sizeof *state, owner->codec->state_size));
}

static void release_state(shf_codec_set *set, instance *owner, thread_state *state) {
    pthread_mutex_lock(&set->lock);
    state->next = owner->idle;
    owner->idle = state;
    pthread_mutex_unlock(&set->lock);
}

/* Returns SHF_SKIP if the field stays bytes. */
static inline shf_status run_codec(shf_value **out, shf_codec_job *job, const shf_field *field,
                                   shf_error *err) {
    *out = NULL;
    job->instance = find_instance(job->codecs, field->name);
    if (!job->instance && job->image_sink && job->image_sink->any_extension)
        job->instance = find_instance(job->codecs, "image");
    if (!job->instance)
        return SHF_SKIP;
    const shf_codec *codec = job->instance->codec;
    job->state = codec->state_size ? acquire_state(job->codecs, job->instance) : NULL;
    if (codec->state_size && !job->state)
        return shf_error_nomem(err);
    shf_error_before_callback(err);
    shf_status status = codec->decode(out, field, job, err);
    if (job->state)
        release_state(job->codecs, job->instance, job->state);
    if (!status && !*out)
        return shf_fail(err, SHF_ERR_USAGE, "a codec returned SHF_OK without a value");
    if (!status || status == SHF_SKIP)
        return status;
    shf_error_after_callback(err, status, "a codec");
    return err->status;
}

shf_status shf_codec_job_run(shf_value **out, shf_codec_job *job, shf_error *err) {
    const instance *newest = job->codecs->instances;
    if (newest->codec != shf_codec_table()->codec)
        SHF_TRY(configure_new_codecs(job->codecs, err));
    /* A codec may add fields, which moves the array of them. */
    shf_field field = job->sample->fields[job->index].view;
    return run_codec(out, job, &field, err);
}

shf_context *shf_codec_job_context(const shf_codec_job *job) {
    return job->codecs->context;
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
    return job->codecs->context->options;
}

uint64_t shf_codec_job_seed(const shf_codec_job *job) {
    return shf_sample_random_key(job->sample, job->codecs->seed, job->epoch);
}

shf_status shf_codec_job_new_tensor(shf_value **out, shf_codec_job *job, shf_dtype dtype,
                                    size_t ndim, const int64_t *shape, unsigned flags,
                                    shf_error *err) {
    /* With `fields`, alternatives such as "jpg;png" share an index, and so a column. */
    const char *name = job->sample->fields[job->index].view.name;
    bool by_index = job->codecs->context->config->fields[0];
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
