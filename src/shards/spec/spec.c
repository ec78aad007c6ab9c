/* The source that a spec describes, and the sources of its single datasets. */
#include "shards/spec/spec.h"

#include "io/cache/cache.h"
#include "io/cloud/cloud.h"
#include "io/local.h"
#include "io/url.h"

#include <stdlib.h>

/* A whole spec, or a part: the source of one of its datasets. */
typedef struct spec_source {
    shf_source base;
    shf_spec spec; /* a part borrows this from `whole` */
    shf_dataset_info *infos;
    shf_source *whole;          /* only in a part; referenced */
    const shf_dataset *dataset; /* only in a part */
} spec_source;

typedef enum search_key { BY_ORDINAL, BY_POSITION } search_key;

/* The last dataset that starts at or before `value`. */
static const shf_dataset *find_dataset(const spec_source *self, search_key by, uint64_t value) {
    size_t low = 0, high = self->spec.count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        const shf_dataset *dataset = &self->spec.datasets[middle];
        if ((by == BY_ORDINAL ? dataset->first_ordinal : dataset->first_position) <= value)
            low = middle;
        else
            high = middle;
    }
    return &self->spec.datasets[low];
}

static shf_status label_shard(const void *of_dataset, shf_shard *shard, shf_error *err) {
    const shf_dataset *dataset = of_dataset;
    shard->transforms = shf_dataset_transforms_ref(dataset->transforms);
    shard->selector = shf_dataset_selector_ref(dataset->selector);
    shard->dataset = strdup(dataset->name);
    return shard->dataset ? SHF_OK : shf_error_nomem(err);
}

static shf_status spec_shard(const shf_source *base, shf_shard *shard, shf_error *err) {
    const spec_source *self = (const spec_source *)base;
    const shf_config *config = base->context->config;
    const shf_dataset *dataset = find_dataset(self, BY_ORDINAL, shard->ordinal);
    uint64_t index = shard->ordinal - dataset->first_ordinal;
    SHF_TRY(label_shard(dataset, shard, err));
    SHF_TRY(shf_urls_get(&shard->urls, &dataset->urls, index, err));
    SHF_TRY(shf_urls_shard_view(&shard->view, &dataset->urls, index, err));
    SHF_TRY(shf_joins_attach(&shard->view, &dataset->joins, index, config, err));
    const shf_joins *of_option = self->whole ? &self->whole->joins : &base->joins;
    return shf_joins_attach(&shard->view, of_option, shard->ordinal, config, err);
}

static bool spec_info(const shf_source *base, uint64_t ordinal, shf_shard_info *out,
                      shf_buf *offsets) {
    const shf_dataset *dataset = find_dataset((const spec_source *)base, BY_ORDINAL, ordinal);
    return shf_urls_shard_info(&dataset->urls, ordinal - dataset->first_ordinal, out, offsets);
}

static bool is_counted(const shf_dataset *dataset) {
    return !dataset->directory && dataset->urls.counted == dataset->urls.count &&
           !dataset->with_replacement && (!dataset->picks || dataset->picks == dataset->urls.count);
}

/* The ordinal of a dataset's pick number `position`. `choose` takes the start of a permutation. */
static uint64_t pick_in_dataset(const spec_source *self, const shf_dataset *dataset,
                                shf_round round, uint64_t position) {
    uint64_t key = shf_random_key(self->base.context->seed, SHF_FOR_PICKS, round.epoch);
    uint64_t number =
        self->whole ? self->base.order_number : (uint64_t)(dataset - self->spec.datasets);
    key = shf_random_at(shf_random_at(key, round.pass), number);
    if (dataset->with_replacement)
        return dataset->first_ordinal + shf_random_below(key, position, dataset->urls.count);
    return dataset->first_ordinal + shf_permute(key, position, dataset->urls.count);
}

static uint64_t spec_pick(const shf_source *base, shf_round round, uint64_t position) {
    const spec_source *self = (const spec_source *)base;
    if (self->whole)
        return pick_in_dataset(self, self->dataset, round, position);
    position = shf_round_permute(base->context, round, position, base->picks);
    const shf_dataset *dataset = find_dataset(self, BY_POSITION, position);
    return pick_in_dataset(self, dataset, round, position - dataset->first_position);
}

static void spec_clear(shf_source *base) {
    spec_source *self = (spec_source *)base;
    if (!self->whole)
        shf_spec_free(&self->spec);
    shf_source_free(self->whole);
    free(self->infos);
}

static shf_status spec_part(shf_source **out, shf_source *base, size_t index, shf_error *err) {
    const shf_dataset *dataset = &((spec_source *)base)->spec.datasets[index];
    if (dataset->directory)
        return shf_watch_open(out, base->context, dataset->directory,
                              (shf_watch_setup){dataset->mode, base, dataset, label_shard}, err);
    spec_source *part = shf_source_create(sizeof *part, base->ops, base->context);
    if (!part)
        return shf_error_nomem(err);
    part->whole = shf_source_ref(base);
    part->spec = ((spec_source *)base)->spec;
    part->dataset = dataset;
    part->base.order_number = index;
    part->base.first_ordinal = part->base.saved_first_ordinal = part->dataset->first_ordinal;
    part->base.count = part->dataset->urls.count;
    part->base.picks = part->dataset->picks;
    part->base.counted = is_counted(part->dataset);
    *out = &part->base;
    return SHF_OK;
}

static shf_dataset_transforms *spec_transforms(const shf_source *base, size_t index) {
    const spec_source *self = (const spec_source *)base;
    return self->whole ? self->dataset->transforms : self->spec.datasets[index].transforms;
}

/* Lays the datasets end to end. */
static shf_status number_shards(spec_source *self, shf_error *err) {
    shf_source *base = &self->base;
    self->infos = calloc(self->spec.count, sizeof *self->infos);
    if (!self->infos)
        return shf_error_nomem(err);
    base->counted = true;
    for (size_t i = 0; i < self->spec.count; i++) {
        shf_dataset *dataset = &self->spec.datasets[i];
        base->counted &= is_counted(dataset);
        self->infos[i] = (shf_dataset_info){.name = dataset->name,
                                            .shards = dataset->urls.count,
                                            .per_epoch = dataset->picks,
                                            .weight = dataset->weight,
                                            .path = (const char *const *)dataset->path.items,
                                            .samples = dataset->samples,
                                            .exhausted = (shf_exhausted)dataset->exhausted,
                                            .watched = dataset->directory != NULL,
                                            .skips_when_dry = dataset->skips_when_dry};
        if (dataset->directory && (!base->mode || base->mode == SHF_MODE_RESAMPLE))
            base->mode = dataset->mode;
        dataset->first_ordinal = base->count;
        dataset->first_position = base->picks;
        base->count += dataset->urls.count;
        base->picks += dataset->picks;
    }
    base->datasets = self->infos;
    base->dataset_count = self->spec.count;
    base->weighted = self->spec.weighted;
    return SHF_OK;
}

static shf_status open_text(shf_source **out, shf_context *context, const shf_spec_text *text,
                            shf_error *err) {
    static const shf_source_ops ops = {.shard = spec_shard,
                                       .pick = spec_pick,
                                       .part = spec_part,
                                       .clear = spec_clear,
                                       .info = spec_info,
                                       .transforms = spec_transforms};
    shf_error own;
    *out = NULL;
    if (context->config->mode != SHF_MODE_NONE)
        return shf_fail(err, SHF_ERR_USAGE,
                        "`mode` watches one directory, not a spec; name a directory, or move "
                        "`mode` to one of the spec's datasets");
    if (context->config->max_urls != SHF_UNSET)
        return shf_fail(err, SHF_ERR_USAGE, "`max-urls` is for lists; in a spec, use `choose`");
    spec_source *self = shf_source_create(sizeof *self, &ops, context);
    if (!self)
        return shf_error_nomem(err);
    shf_status status = shf_spec_parse(&self->spec, context, text, err ? err : &own);
    if (!status)
        status = number_shards(self, err);
    if (!status && self->base.mode != SHF_MODE_NONE && context->config->join->count)
        status = shf_fail(err, SHF_ERR_USAGE,
                          "the option `join` cannot serve a watched directory; give the spec's "
                          "other datasets their own `join`");
    if (!status)
        status =
            shf_joins_add_option(&self->base.joins, context, self->base.count, err ? err : &own);
    if (status)
        shf_source_free(&self->base);
    else
        *out = &self->base;
    return status;
}

shf_status shf_source_open_spec(shf_source **out, shf_context *context, const char *text,
                                size_t size, const char *folder, shf_error *err) {
    return open_text(out, context, &(shf_spec_text){"spec", text, size, folder, false}, err);
}

bool shf_names_yaml(const char *url) {
    return shf_url_has_suffix(url, ".yaml") || shf_url_has_suffix(url, ".yml");
}

shf_status shf_spec_fetch(shf_buf *out, shf_context *context, const char *url, shf_error *err) {
    shf_io io = shf_io_of(context);
    if (!shf_names_yaml(url))
        return shf_json_fetch(out, context, url, err);
    shf_status status = shf_read_url(out, &io, url, SHF_MAX_SPEC_SIZE, err);
    return shf_cache_fallback(out, &io, url, status, err);
}

shf_status shf_spec_text_of(shf_spec_text *out, shf_buf *folder, shf_context *context,
                            const char *url, const shf_buf *data, shf_error *err) {
    shf_io io = shf_io_of(context);
    bool untrusted = !context->config->trust_remote_specs && !shf_stream_is_local(&io, url);
    SHF_TRY(shf_sas_share(&io, url, err));
    SHF_TRY(shf_url_folder(folder, url, err));
    if (data->size > SHF_MAX_SPEC_SIZE)
        return shf_fail(err, SHF_ERR_LIMIT,
                        "a spec can have at most 64 MiB; is it the right file?");
    *out = (shf_spec_text){url, shf_buf_text(data), data->size, folder->data, untrusted};
    return SHF_OK;
}

shf_status shf_spec_open_text(shf_source **out, shf_context *context, const char *url,
                              const shf_buf *data, shf_error *err) {
    SHF_AUTO_BUF folder = {0};
    shf_spec_text text;
    SHF_TRY(shf_spec_text_of(&text, &folder, context, url, data, err));
    return open_text(out, context, &text, err);
}
