/* The decoder: finds each sample's transforms, and lends threads their working memory. */
#include "transform/decoder.h"

#include "data/sample.h"
#include "transform/sample_job.h"

#include <stdlib.h>

struct shf_decoder {
    shf_context *context;
    shf_codec_set *codecs;
    shf_transform_set *options_set;
    pthread_mutex_t lock;
    _Atomic(shf_transform_set *) dataset_sets; /* only ever added to, under the lock */
    shf_workspace *idle;                       /* guarded by the lock */
    shf_mask_suspicion suspicion;
};

shf_status shf_decoder_new(shf_decoder **out, shf_context *context, shf_error *err) {
    shf_error own;
    shf_decoder *decoder = calloc(1, sizeof *decoder);
    err = err ? err : &own;
    *out = NULL;
    if (!decoder)
        return shf_error_nomem(err);
    decoder->context = shf_context_ref(context);
    decoder->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    shf_status status = shf_codec_set_new(&decoder->codecs, context, err);
    if (!status)
        status = shf_transform_set_new(&decoder->options_set, context->config, NULL, err);
    if (status)
        shf_decoder_free(decoder);
    else
        *out = decoder;
    return status;
}

void shf_decoder_free(shf_decoder *decoder) {
    if (!decoder || shf_context_is_from_parent(decoder->context))
        return;
    for (shf_workspace *next, *each = decoder->idle; each; each = next) {
        next = each->next;
        shf_workspace_free(each);
    }
    shf_transform_set_free(decoder->dataset_sets);
    shf_transform_set_free(decoder->options_set);
    shf_codec_set_free(decoder->codecs);
    pthread_mutex_destroy(&decoder->lock);
    shf_context_free(decoder->context);
    free(decoder);
}

static shf_transform_set *find_set(const shf_decoder *decoder,
                                   const shf_dataset_transforms *dataset) {
    shf_transform_set *set = decoder->dataset_sets;
    while (set && set->dataset != dataset)
        set = set->next;
    return set;
}

static shf_status set_of_dataset(const shf_transform_set **out, shf_decoder *decoder,
                                 shf_dataset_transforms *dataset, shf_error *err) {
    shf_status status = SHF_OK;
    *out = find_set(decoder, dataset);
    if (*out)
        return SHF_OK;
    pthread_mutex_lock(&decoder->lock);
    shf_transform_set *set = find_set(decoder, dataset);
    if (!set && !(status = shf_transform_set_new(&set, decoder->context->config, dataset, err))) {
        set->next = decoder->dataset_sets;
        decoder->dataset_sets = set;
    }
    pthread_mutex_unlock(&decoder->lock);
    *out = set;
    return status;
}

static shf_workspace *acquire_workspace(shf_decoder *decoder) {
    pthread_mutex_lock(&decoder->lock);
    shf_workspace *workspace = decoder->idle;
    decoder->idle = workspace ? workspace->next : NULL;
    pthread_mutex_unlock(&decoder->lock);
    return workspace ? workspace : calloc(1, sizeof *workspace);
}

static void release_workspace(shf_decoder *decoder, shf_workspace *workspace) {
    shf_workspace_trim(workspace);
    pthread_mutex_lock(&decoder->lock);
    workspace->next = decoder->idle;
    decoder->idle = workspace;
    pthread_mutex_unlock(&decoder->lock);
}

shf_status shf_decode_sample(shf_decoder *decoder, shf_sample *sample, uint64_t epoch,
                             shf_batch_row row, size_t *index, shf_error *err) {
    shf_codec_job job = {.codecs = decoder->codecs, .sample = sample, .epoch = epoch, .row = row};
    const shf_transform_set *set = decoder->options_set;
    if (sample->shard && sample->shard->transforms)
        SHF_TRY(set_of_dataset(&set, decoder, sample->shard->transforms, err));
    if (!set->count && !set->preset && !set->masks.count)
        return shf_decode_fields(&job, index, err);
    shf_workspace *workspace = acquire_workspace(decoder);
    if (!workspace)
        return shf_error_nomem(err);
    bool looks_for_masks = set->looks_for_masks && !decoder->context->has_warned_of_mask;
    shf_status status = shf_transform_fields(
        &job, set, workspace, looks_for_masks ? &decoder->suspicion : NULL, index, err);
    release_workspace(decoder, workspace);
    return status;
}

void shf_decoder_warn(shf_decoder *decoder) {
    shf_mask_suspicion_warn(&decoder->suspicion, decoder->context);
}

shf_status shf_decoder_apply(shf_decoder *decoder, shf_sample *sample, uint64_t epoch,
                             shf_error *err) {
    shf_error own;
    size_t index = 0;
    SHF_TRY(shf_context_check(decoder->context, err));
    SHF_TRY(
        shf_decode_sample(decoder, sample, epoch, (shf_batch_row){0}, &index, err ? err : &own));
    shf_decoder_warn(decoder);
    return SHF_OK;
}
