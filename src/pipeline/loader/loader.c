/* Drives a loader's chain, and takes it from epoch to epoch. */
#include "pipeline/loader/loader.h"

#include "data/batch.h"
#include "pipeline/loader/background.h"
#include "pipeline/planned/planned_read.h"
#include "pipeline/stages/limit.h"
#include "pipeline/stages/mix.h"
#include "util/text/shared_environment.h"
#include "util/util.h"

#include <stdlib.h>

void shf_loader_use_chain(shf_loader *loader, shf_chain chain) {
    shf_background_before_new_chain(loader->background, &chain);
    shf_chain_free(&loader->chain);
    loader->chain = chain;
    loader->chain_number++;
    loader->epoch = chain.epoch;
    loader->batches = 0;
    loader->started = loader->restored = false;
}

/* On failure the old chain is left as it was. */
static shf_status rebuild(shf_loader *loader, uint64_t epoch, shf_error *err) {
    shf_chain chain;
    SHF_TRY(shf_chain_build(&chain, loader, epoch, err));
    shf_loader_use_chain(loader, chain);
    return SHF_OK;
}

/* A mix's epoch may end in the middle of a watched directory's shard. That dataset carries on,
 * since a shard that went back in the queue would be read again from its start. */
static shf_status begin_epoch(shf_loader *loader, uint64_t epoch, shf_error *err) {
    shf_chain chain;
    if (!shf_background_take_chain(&chain, loader->background, epoch))
        SHF_TRY(shf_chain_build(&chain, loader, epoch, err));
    if (chain.mix && !shf_failed(loader->chain.last->final_status))
        shf_mix_take_watched_inputs(chain.mix, loader->chain.mix);
    shf_loader_use_chain(loader, chain);
    return SHF_OK;
}

static void destroy(shf_loader *loader) {
    shf_background_stop(loader->background);
    shf_background_free(loader->background);
    shf_chain_free(&loader->chain);
    shf_plan_free(loader->plan);
    shf_source_free(loader->source);
    free(loader);
}

shf_status shf_loader_new(shf_loader **out, shf_source *source, shf_error *err) {
    shf_loader *loader = calloc(1, sizeof *loader);
    *out = NULL;
    if (!loader)
        return shf_error_nomem(err);
    loader->source = shf_source_ref(source);
    loader->context = source->context;
    loader->batch_size = shf_max(source->context->config->batch_size, 1);
    shf_status status =
        shf_source_is_planned(source) ? shf_plan_new(&loader->plan, source, err) : SHF_OK;
    if (!status)
        status = shf_loader_validate(loader, err);
    if (!status)
        status = shf_background_new(&loader->background, loader, err);
    if (!status)
        status = rebuild(loader, loader->context->config->epoch, err);
    if (status)
        destroy(loader);
    else
        *out = loader;
    return status;
}

shf_status shf_loader_open(shf_loader **out, const char *source, const shf_options *options,
                           shf_error *err) {
    shf_context *context;
    shf_source *opened = NULL;
    *out = NULL;
    SHF_TRY(shf_context_new(&context, options, err));
    shf_status status = shf_source_open(&opened, context, source, err);
    if (!status)
        status = shf_loader_new(out, opened, err);
    shf_source_free(opened);
    shf_context_free(context);
    return status;
}

void shf_loader_free(shf_loader *loader) {
    if (loader && !shf_context_is_from_parent(loader->context))
        destroy(loader);
}

static shf_status set_callbacks(shf_loader *loader, shf_callbacks callbacks, shf_error *err) {
    SHF_LOCK_CHAIN(loader->background);
    if (loader->started || loader->restored)
        return shf_fail(
            err, SHF_ERR_USAGE,
            "set a filter or a map before asking for a sample, and before restoring a state");
    shf_callbacks before = loader->callbacks;
    loader->callbacks = callbacks;
    shf_status status = rebuild(loader, loader->epoch, err);
    if (status)
        loader->callbacks = before;
    return status;
}

shf_status shf_loader_set_filter(shf_loader *loader, shf_filter_fn keep, void *user,
                                 shf_error *err) {
    shf_callbacks callbacks = loader->callbacks;
    callbacks.filter = keep;
    callbacks.filter_user = user;
    return set_callbacks(loader, callbacks, err);
}

shf_status shf_loader_set_map(shf_loader *loader, shf_map_fn map, void *user, shf_error *err) {
    shf_callbacks callbacks = loader->callbacks;
    callbacks.map = map;
    callbacks.map_user = user;
    return set_callbacks(loader, callbacks, err);
}

shf_status shf_loader_set_late_filter(shf_loader *loader, shf_filter_fn keep, void *user,
                                      shf_error *err) {
    shf_callbacks callbacks = loader->callbacks;
    callbacks.late_filter = keep;
    callbacks.late_filter_user = user;
    return set_callbacks(loader, callbacks, err);
}

shf_status shf_loader_set_early_map(shf_loader *loader, shf_map_fn map, void *user,
                                    shf_error *err) {
    shf_callbacks callbacks = loader->callbacks;
    callbacks.early_map = (shf_async_map){.finish = map, .user = user};
    return set_callbacks(loader, callbacks, err);
}

shf_status shf_loader_set_async_map(shf_loader *loader, const shf_async_map *map, shf_error *err) {
    if (map && (map->size < sizeof *map || !map->finish || map->ahead > 1 << 24))
        return shf_fail(err, SHF_ERR_USAGE,
                        "an asynchronous map needs .size = sizeof(shf_async_map), a .finish, and "
                        "an .ahead of at most 2^24");
    shf_callbacks callbacks = loader->callbacks;
    callbacks.async_map = map ? *map : (shf_async_map){0};
    return set_callbacks(loader, callbacks, err);
}

/* A mix clears a sample's pass, and the seed must be the same before and after the mix. The
 * sequence of the sample's shard still tells passes apart. */
uint64_t shf_loader_sample_seed(const shf_loader *loader, const shf_sample *sample) {
    shf_sample place = *sample;
    place.pass = sample->planned ? 0 : sample->position; /* tells one document's rows apart */
    uint64_t key = shf_sample_random_key(&place, loader->context->seed, loader->chain.epoch);
    return shf_random_key(key, SHF_FOR_CALLBACKS, 0) >> 1;
}

shf_status shf_loader_set_stages(shf_loader *loader, shf_stages_fn add_stages, void *user,
                                 shf_error *err) {
    shf_callbacks callbacks = loader->callbacks;
    callbacks.add_stages = add_stages;
    callbacks.stages_user = user;
    return set_callbacks(loader, callbacks, err);
}

shf_status shf_loader_next(shf_batch **out, shf_loader *loader, shf_error *err) {
    *out = NULL;
    if (!shf_config_batches(loader->context->config)) {
        shf_sample *sample;
        shf_status status = shf_loader_next_sample(&sample, loader, err);
        return status ? status : shf_batch_of_one(out, sample, err);
    }
    if (!shf_environment_share())
        return shf_error_nomem(err);
    SHF_LOCK_CHAIN(loader->background);
    loader->started = true;
    shf_background_before_batch(loader->background);
    SHF_TRY(shf_iter_next_batch(out, loader->chain.last, err));
    if (shf_config_has_buckets(loader->context->config))
        loader->batch_size = (*out)->count;
    shf_background_after_batch(loader->background);
    /* By plan, a batch that `limit` has cut short is not over. */
    if (!loader->plan || (*out)->samples[(*out)->count - 1]->ends_batch)
        loader->batches++;
    return SHF_OK;
}

/* Looking for changes in the environment costs too much to do it for each sample. */
enum { SAMPLES_BETWEEN_SHARING = 64 };

shf_status shf_loader_next_sample(shf_sample **out, shf_loader *loader, shf_error *err) {
    *out = NULL;
    if (shf_config_batches(loader->context->config))
        return shf_fail(err, SHF_ERR_USAGE,
                        "this loader has a `batch-size` or `buckets`, so it gives batches; call "
                        "shf_loader_next()");
    if (loader->batches % SAMPLES_BETWEEN_SHARING == 0 && !shf_environment_share())
        return shf_error_nomem(err);
    loader->started = true;
    shf_status status = shf_iter_next_sample(out, loader->chain.last, err);
    if (!status)
        loader->batches++;
    return status;
}

shf_status shf_loader_next_epoch(shf_loader *loader, shf_error *err) {
    SHF_LOCK_CHAIN(loader->background);
    const shf_chain *chain = &loader->chain;
    bool endless = loader->plan ? loader->plan->length == SHF_NO_END
                                : shf_config_endless(loader->context->config) ||
                                      chain->stream->from_watched_dir;
    if (!endless || chain->stream->final_status || shf_failed(chain->last->final_status))
        return begin_epoch(loader, loader->epoch + 1, err);
    shf_iter_reset_epoch(chain->last);
    shf_limit_renew(chain->limiter, loader->context->config->limit);
    loader->epoch++;
    loader->batches = 0;
    return SHF_OK;
}

shf_status shf_loader_set_epoch(shf_loader *loader, uint64_t epoch, shf_error *err) {
    SHF_LOCK_CHAIN(loader->background);
    return loader->restored && !loader->started && epoch == loader->epoch
               ? SHF_OK
               : begin_epoch(loader, epoch, err);
}

void shf_loader_set_limit(shf_loader *loader, uint64_t samples) {
    shf_limit_renew(loader->chain.limiter, samples);
}

uint64_t shf_loader_epoch(const shf_loader *loader) {
    return loader->epoch;
}

uint64_t shf_loader_batch_count(const shf_loader *loader) {
    return loader->batches;
}

bool shf_loader_length(shf_length *out, const shf_loader *loader) {
    const shf_config *config = loader->context->config;
    if (loader->plan && loader->plan->length != SHF_NO_END) {
        *out = shf_partition_length(shf_plan_read_partition(loader->chain.stream));
    } else if (config->epoch_size != SHF_UNSET) {
        *out = shf_epoch_size_share(config, loader->context->topology);
    } else if (shf_config_endless(config) && config->limit != SHF_UNSET) {
        out->samples = SHF_UNKNOWN;
    } else {
        return false;
    }
    if (shf_config_has_buckets(config)) /* the batches before a limit are not counted */
        return config->limit >= out->samples;
    uint64_t batch = shf_max(config->batch_size, 1), limit = config->limit;
    if (!loader->plan && config->uneven == SHF_UNEVEN_DROP)
        limit -= limit % batch;
    if (limit < out->samples)
        *out = (shf_length){limit, limit / batch + (limit % batch > 0), 0};
    return true;
}

shf_context *shf_loader_context(const shf_loader *loader) {
    return loader->context;
}

void shf_loader_cancel(shf_loader *loader) {
    shf_context_cancel(loader->context);
}
