/* Divides `shuffle-buffer` among the readers, and warns of an order that cannot fit in it. */
#include "plan/memory.h"

#include "util/util.h"

#include <inttypes.h>

enum {
    /* For each item of a window: its request, and that of the next window's item. */
    REQUEST_BYTES = 200,

    /* An excess below this is not worth a warning. */
    TOLERATED_BYTES = 32 << 20
};

shf_plan_memory shf_plan_memory_of(const shf_plan *plan, const shf_partition *partition) {
    uint64_t open_bytes = shf_plan_layout(plan, partition->order_version)->open_bytes;
    if (plan->shuffle != SHF_SHUFFLE_WINDOW)
        return (shf_plan_memory){.shortfall = open_bytes};
    uint64_t buffer = shf_plan_buffer(plan->source->context->config);
    uint64_t covered = shf_min(open_bytes, buffer);
    uint64_t readers = shf_reader_count(partition->at);
    return (shf_plan_memory){.share = buffer / readers,
                             .for_samples = (buffer - covered) / readers,
                             .shortfall = (open_bytes - covered) / readers};
}

static uint64_t open_bytes_of_reader(const shf_plan *plan, const shf_partition *partition) {
    uint64_t of_all_lanes = shf_plan_layout(plan, partition->order_version)->open_bytes;
    uint64_t readers = shf_reader_count(partition->at);
    uint64_t sharing = shf_max(shf_plan_readers_per_shard(plan, partition), 1);
    return shf_scale(of_all_lanes, shf_min(sharing, readers), readers);
}

static uint64_t request_bytes_of_reader(const shf_plan *plan, const shf_partition *partition) {
    const shf_layout *layout = shf_plan_layout(plan, partition->order_version);
    uint64_t items = shf_min(layout->lanes * layout->lane_budget.items, plan->mix.pass_length);
    return shf_min(items, plan->length) * REQUEST_BYTES / shf_reader_count(partition->at);
}

void shf_plan_warn_of_memory(shf_plan *plan, const shf_partition *partition) {
    shf_context *context = plan->source->context;
    uint64_t budget = shf_add_capped(shf_plan_memory_of(plan, partition).share, context->prefetch);
    uint64_t open_bytes = open_bytes_of_reader(plan, partition);
    uint64_t request_bytes = request_bytes_of_reader(plan, partition);
    if (plan->warned_of_memory ||
        open_bytes + request_bytes <= shf_add_capped(budget, TOLERATED_BYTES))
        return;
    plan->warned_of_memory = true;
    bool has_many_lanes = plan->shuffle == SHF_SHUFFLE_WINDOW && plan->mix.count == 1;
    const char *remedy = "store the shards as plain tars or with gzip, or mix fewer datasets";
    if (request_bytes > open_bytes)
        remedy =
            "have `shardfeed index` record the shards' real sizes, and leave out `order-version`";
    else if (has_many_lanes)
        remedy = "lower `lanes` or `workers`, or store the shards as plain tars or with gzip";
    shf_warn(context, SHF_ERR_LIMIT,
             "this order needs about %" PRIu64 " MiB in each reader %s, and `shuffle-buffer` and "
             "`prefetch` allow %" PRIu64 " MiB; for a new run, %s",
             (open_bytes + request_bytes) / SHF_MIB,
             request_bytes > open_bytes ? "to keep track of its windows"
                                        : "for the compressed shards that it keeps open",
             budget / SHF_MIB, remedy);
}
