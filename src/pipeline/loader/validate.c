/* Checks a loader's options against each other and against its source. */
#include "pipeline/loader/loader.h"
#include "pipeline/stages/where.h"
#include "plan/batching/check_options.h"
#include "shards/assign.h"
#include "transform/decoder.h"

#include <inttypes.h>

static void check_shuffle_buffer(shf_context *context) {
    const shf_config *config = context->config;
    const char *buffer = shf_options_get(context->options, "shuffle-buffer");
    if (config->shuffle != SHF_SHUFFLE_WINDOW && buffer)
        shf_warn(context, SHF_ERR_USAGE, "`shuffle-buffer` does nothing without `shuffle=window`");
    if (buffer && config->shuffle_buffer <= 10000 && !buffer[strspn(buffer, "0123456789")])
        shf_warn(context, SHF_ERR_USAGE,
                 "`shuffle-buffer` counts bytes, not samples, so %s shuffles very little; try 128M",
                 buffer);
}

/* A spec is read by plan only as a whole. */
static void warn_of_missing_index(const shf_source *source) {
    const shf_config *config = source->context->config;
    const shf_dataset_info *lacking = NULL, *each;
    size_t indexed = 0, lacking_count = 0;
    shf_quote name;
    if (source->mode || config->plan != SHF_PLAN_AUTO || config->resample || config->sort)
        return;
    for (size_t i = 0; (each = shf_source_dataset(source, i)); i++) {
        indexed += each->samples != SHF_UNKNOWN;
        if (each->samples == SHF_UNKNOWN && lacking_count++ == 0)
            lacking = each;
    }
    if (indexed && lacking)
        shf_warn(source->context, SHF_ERR_USAGE,
                 "the dataset '%s'%s has no index, so all of the spec is streamed; name a manifest "
                 "from `shardfeed index` for it too, or set `plan=none`",
                 shf_quoted(&name, lacking->name), lacking_count > 1 ? ", among others," : "");
}

static shf_status check_stream(const shf_source *source, shf_error *err) {
    shf_context *context = source->context;
    const shf_config *config = context->config;
    warn_of_missing_index(source);
    if (config->shuffle == SHF_SHUFFLE_GLOBAL)
        return shf_fail(err, SHF_ERR_USAGE,
                        "`shuffle=global` needs a manifest that is read by plan; write one with "
                        "`shardfeed index`, and leave out `resample`, `choose` and `plan=none`; or "
                        "use `shuffle=window`");
    if (config->sort && shf_reader_count(context->topology) > 1 &&
        (shf_config_endless(config) || source->weighted))
        return shf_fail(err, SHF_ERR_USAGE,
                        "`sort` needs whole shards, and these readers may share some; write sorted "
                        "shards with `shardfeed cat --sort`, and read those");
    bool wants_equal = shf_config_batches(config) || config->uneven == SHF_UNEVEN_PAD ||
                       config->uneven == SHF_UNEVEN_DROP;
    if (context->topology.world_size > 1 && wants_equal && !shf_config_endless(config) &&
        config->uneven != SHF_UNEVEN_EXACT)
        shf_warn(context, SHF_ERR_USAGE,
                 "ranks may get different numbers of batches, which can hang a distributed job; to "
                 "make them equal, set `epoch-size`, or read a manifest from `shardfeed index` "
                 "(`uneven=exact` accepts it)");
    return SHF_OK;
}

static shf_status check_buckets(const shf_plan *plan, shf_error *err) {
    shf_context *context = plan->source->context;
    shf_bucket_info bucket;
    shf_error empty;
    for (size_t i = 0; shf_plan_bucket(&bucket, plan, i); i++)
        if (bucket.samples && bucket.batch_size < context->topology.world_size) {
            shf_warn(context, SHF_ERR_USAGE,
                     "`batch-budget` is for all ranks together, and gives only %" PRIu64
                     " samples of length %g, so some ranks get none of them; raise it",
                     bucket.batch_size, bucket.padded_length);
            break;
        }
    if (plan->length)
        return SHF_OK;
    shf_error_set(&empty, SHF_ERR_EMPTY,
                  "no bucket has a batch; check the manifest and `batch-budget`, and leave out "
                  "`uneven=drop`");
    return shf_check_empty(context, &empty, err);
}

static shf_status check_plan(const shf_plan *plan, shf_error *err) {
    shf_context *context = plan->source->context;
    shf_partition partition = shf_plan_partition(plan, context->topology);
    shf_error empty;
    if (context->config->single_node_only && shf_check_single_node(context, err))
        return SHF_ERR_USAGE;
    uint64_t sharing = shf_plan_readers_per_shard(plan, &partition);
    if (plan->counts.sequential && sharing > 1)
        shf_warn(context, SHF_ERR_USAGE,
                 "compressed or piped shards can be read only from their start, so about %" PRIu64
                 " readers each go through the same shard; plain tars avoid that, and so does "
                 "`plan=none`",
                 sharing);
    bool goes_back =
        plan->buckets || (plan->rows && context->config->packing != SHF_PACKING_CONCAT);
    if (plan->counts.sequential && goes_back)
        shf_warn(context, SHF_ERR_USAGE,
                 "compressed or piped shards can be read only from their start, so `buckets` and "
                 "`best-fit` go through them many times; plain tars avoid that, and so does "
                 "`plan=none`");
    if (plan->buckets)
        return check_buckets(plan, err);
    if (!plan->length)
        shf_error_set(&empty, SHF_ERR_EMPTY,
                      "the manifest counts no sample; check the shards, and index them again");
    else if (partition.uneven == SHF_UNEVEN_DROP && plan->length < partition.global_batch)
        shf_error_set(&empty, SHF_ERR_EMPTY,
                      "an epoch has %" PRIu64 " samples, fewer than one global batch of %" PRIu64
                      ", so `uneven=drop` leaves nothing; use smaller batches, or `uneven=pad`",
                      plan->length, partition.global_batch);
    else
        return SHF_OK;
    return shf_check_empty(context, &empty, err);
}

shf_status shf_loader_validate(const shf_loader *loader, shf_error *err) {
    const shf_config *config = loader->context->config;
    SHF_TRY(shf_check_batching_options(config, err));
    SHF_TRY(shf_source_check_transforms(loader->source, err));
    SHF_TRY(shf_where_check_datasets(loader->context, err));
    check_shuffle_buffer(loader->context);
    if (loader->source->mode == SHF_MODE_NONE && config->timeout != SHF_UNSET)
        shf_warn(loader->context, SHF_ERR_USAGE,
                 "`timeout` does nothing without `mode`; see `stall-timeout`");
    return loader->plan ? check_plan(loader->plan, err) : check_stream(loader->source, err);
}
