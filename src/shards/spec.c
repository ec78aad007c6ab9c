/* The source that a spec describes, and the sources of its single datasets. */
#include "shards/spec.h"

#include "io/cache/cache.h"
#include "io/local.h"
#include "io/stream.h"
#include "io/url.h"
#include "util/util.h"

#include <stdlib.h>

#define MAX_SPEC_SIZE (64 * SHF_MIB)

/* Where a dataset starts among the spec's shards, and among an epoch's picks. */
typedef struct start {
    uint64_t ordinal, position;
} start;

typedef struct spec_source {
    shf_source base;
    shf_spec spec;
    shf_dataset_info *infos;
    start *starts;
} spec_source;

typedef struct part_source {
    shf_source base;
    spec_source *whole;
    size_t index;
} part_source;

/* The last dataset that starts at or before `value`, which is an ordinal or a position. */
static size_t find_dataset(const spec_source *self, uint64_t value, bool is_ordinal) {
    size_t low = 0, high = self->spec.count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        start at = self->starts[middle];
        *((is_ordinal ? at.ordinal : at.position) <= value ? &low : &high) = middle;
    }
    return low;
}

static shf_status spec_shard(const shf_source *base, shf_shard *shard, shf_error *err) {
    const spec_source *self = (const spec_source *)base;
    size_t index = find_dataset(self, shard->ordinal, true);
    const shf_dataset *dataset = &self->spec.datasets[index];
    shf_buf listed = {0}, url = {0};
    shf_urls_get(&listed, &dataset->urls, shard->ordinal - self->starts[index].ordinal);
    const char *listed_base = dataset->bases.items[0];
    bool mirrored = shf_starts_with(shf_buf_text(&listed), listed_base);

    shard->dataset = strdup(dataset->name);
    shf_status status = shard->dataset ? shf_buf_check(&listed, err) : shf_error_nomem(err);
    for (size_t i = 0; i < (mirrored ? dataset->bases.count : 1) && !status; i++) {
        shf_buf_cut(&url, 0);
        shf_buf_add_text(&url, mirrored ? dataset->bases.items[i] : "");
        shf_buf_add_text(&url, shf_buf_text(&listed) + (mirrored ? strlen(listed_base) : 0));
        status = shf_buf_check(&url, err);
        if (!status && self->spec.untrusted && shf_url_has_scheme(shf_buf_text(&url), "pipe"))
            status = shf_fail(err, SHF_ERR_PERMISSION, SHF_UNTRUSTED_SPEC);
        if (!status)
            status = shf_strings_add(&shard->urls, shf_buf_text(&url), url.size, err);
    }
    shf_buf_free(&listed);
    shf_buf_free(&url);
    return status;
}

static bool spec_info(const shf_source *base, uint64_t ordinal, shf_shard_info *out,
                      shf_buf *offsets) {
    const spec_source *self = (const spec_source *)base;
    size_t index = find_dataset(self, ordinal, true);
    return shf_urls_shard_info(&self->spec.datasets[index].urls,
                               ordinal - self->starts[index].ordinal, out, offsets);
}

static bool is_counted(const shf_dataset *dataset) {
    return dataset->urls.counted == dataset->urls.count && !dataset->with_replacement &&
           (!dataset->picks || dataset->picks == dataset->urls.count);
}

/* Choosing is taking the first picks of a permutation. */
static uint64_t pick_in_dataset(const spec_source *self, size_t index, shf_round round,
                                uint64_t position) {
    const shf_dataset *dataset = &self->spec.datasets[index];
    uint64_t key = shf_random_key(self->base.context->seed, SHF_FOR_PICKS, round.epoch);
    key = shf_random_at(shf_random_at(key, round.pass), index);
    return self->starts[index].ordinal + (dataset->with_replacement
                                              ? shf_random_below(key, position, dataset->urls.count)
                                              : shf_permute(key, position, dataset->urls.count));
}

static uint64_t spec_pick(const shf_source *base, shf_round round, uint64_t position) {
    const spec_source *self = (const spec_source *)base;
    position = shf_round_permute(base->context, round, position, base->picks);
    size_t index = find_dataset(self, position, false);
    return pick_in_dataset(self, index, round, position - self->starts[index].position);
}

static void spec_clear(shf_source *base) {
    spec_source *self = (spec_source *)base;
    shf_spec_free(&self->spec);
    free(self->infos);
    free(self->starts);
}

static shf_status part_shard(const shf_source *base, shf_shard *shard, shf_error *err) {
    return spec_shard(&((const part_source *)base)->whole->base, shard, err);
}

static uint64_t part_pick(const shf_source *base, shf_round round, uint64_t position) {
    const part_source *self = (const part_source *)base;
    return pick_in_dataset(self->whole, self->index, round, position);
}

static bool part_info(const shf_source *base, uint64_t ordinal, shf_shard_info *out,
                      shf_buf *offsets) {
    return spec_info(&((const part_source *)base)->whole->base, ordinal, out, offsets);
}

static void part_clear(shf_source *base) {
    shf_source_free(&((part_source *)base)->whole->base);
}

static shf_status spec_part(shf_source **out, shf_source *base, size_t index, shf_error *err) {
    static const shf_source_ops ops = {part_shard, part_pick, NULL, NULL, part_clear, part_info};
    part_source *part = shf_source_create(sizeof *part, &ops, base->context);
    if (!part)
        return shf_error_nomem(err);
    part->whole = (spec_source *)shf_source_ref(base);
    part->index = index;
    part->base.first_ordinal = part->whole->starts[index].ordinal;
    part->base.count = base->datasets[index].shards;
    part->base.picks = base->datasets[index].per_epoch;
    part->base.counted = is_counted(&part->whole->spec.datasets[index]);
    *out = &part->base;
    return SHF_OK;
}

static shf_status number_shards(spec_source *self, shf_error *err) {
    shf_source *base = &self->base;
    self->infos = calloc(self->spec.count, sizeof *self->infos);
    self->starts = calloc(self->spec.count, sizeof *self->starts);
    if (!self->infos || !self->starts)
        return shf_error_nomem(err);
    base->counted = true;
    for (size_t i = 0; i < self->spec.count; i++) {
        const shf_dataset *dataset = &self->spec.datasets[i];
        base->counted &= is_counted(dataset);
        self->infos[i] =
            (shf_dataset_info){dataset->name, dataset->urls.count, dataset->picks, dataset->weight};
        self->starts[i] = (start){base->count, base->picks};
        base->count += dataset->urls.count;
        base->picks += dataset->picks;
    }
    base->datasets = self->infos;
    base->dataset_count = self->spec.count;
    base->weighted = self->spec.weighted;
    base->exhausted = self->spec.exhausted;
    return SHF_OK;
}

static shf_status open_text(shf_source **out, shf_context *context, const shf_spec_text *text,
                            shf_error *err) {
    static const shf_source_ops ops = {spec_shard, spec_pick,  NULL,
                                       spec_part,  spec_clear, spec_info};
    shf_error own;
    *out = NULL;
    if (context->config->max_urls != SHF_UNSET)
        return shf_fail(err, SHF_ERR_USAGE, "`max-urls` is for lists; in a spec, use `choose`");
    spec_source *self = shf_source_create(sizeof *self, &ops, context);
    if (!self)
        return shf_error_nomem(err);
    shf_status status = shf_spec_parse(&self->spec, context, text, err ? err : &own);
    if (!status)
        status = number_shards(self, err);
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

shf_status shf_spec_open_text(shf_source **out, shf_context *context, const char *url,
                              const shf_buf *data, shf_error *err) {
    shf_io io = shf_io_of(context);
    bool untrusted = !context->config->trust_remote_specs && !shf_stream_is_local(&io, url);
    shf_buf folder = {0};
    shf_status status = shf_url_folder(&folder, url, err);
    if (!status && data->size > MAX_SPEC_SIZE)
        status =
            shf_fail(err, SHF_ERR_LIMIT, "a spec can have at most 64 MiB; is it the right file?");
    if (!status)
        status = open_text(
            out, context,
            &(shf_spec_text){url, shf_buf_text(data), data->size, folder.data, untrusted}, err);
    shf_buf_free(&folder);
    return status;
}

shf_status shf_spec_open_url(shf_source **out, shf_context *context, const char *url,
                             shf_error *err) {
    shf_io io = shf_io_of(context);
    shf_buf data = {0};
    shf_status status = shf_read_url(&data, &io, url, MAX_SPEC_SIZE, err);
    status = shf_cache_fallback(&data, &io, url, status, err);
    if (!status)
        status = shf_spec_open_text(out, context, url, &data, err);
    shf_buf_free(&data);
    return status;
}
