/* The arithmetic of a read stage's budget. docs/performance.md gives the formula for the whole. */
#include "pipeline/streamed/read_budget.h"

#include "tar/keyset.h"
#include "util/util.h"

#include <inttypes.h>
#include <math.h>

enum {
    /* However few the `connections`, a default shuffle's shards can each have a download. */
    MIN_DOWNLOADS = 16,

    /* A quarter of the usual limit on descriptors. */
    MAX_OPEN_FILES = 256,

    MIN_REOPENING_BUFFER = 4608, /* the headers between two large members */
    MIN_FILE_BUFFER = 16 << 10,
    MAX_FILE_BUFFER = 96 << 10,

    MIN_KEYS = 16,
    BUFFER_BYTES_PER_KEY = 128, /* so the keys take at most a quarter as much as the buffer */

    /* Peak memory may exceed the budget by a quarter. */
    BUDGET_OVER_SLACK = 4
};

static uint64_t max_downloads(const shf_config *config) {
    return shf_max(config->connections, MIN_DOWNLOADS);
}

static uint64_t download_bytes(const shf_config *config) {
    return max_downloads(config) * config->part_size;
}

static uint64_t part_of(uint64_t whole, double share) {
    return (uint64_t)((double)whole * share);
}

static uint64_t clamp(uint64_t value, uint64_t least, uint64_t most) {
    return shf_max(shf_min(value, most), least);
}

/* Shards that reopen have half of the downloads' bytes as buffers, even if they are files. The
 * requests take the rest. */
static size_t buffer_size(const shf_context *context, shf_read_share part, size_t shards,
                          bool reopens) {
    const shf_config *config = context->config;
    uint64_t whole = reopens ? download_bytes(config) : context->prefetch;
    uint64_t bytes = part_of(whole / 2, part.share) / shards;
    if (reopens)
        return clamp(bytes, MIN_REOPENING_BUFFER, config->part_size);
    return part.stages > 1 && bytes < MAX_FILE_BUFFER ? shf_max(bytes, MIN_FILE_BUFFER) : 0;
}

shf_read_budget shf_read_budget_of(const shf_context *context, shf_read_share part,
                                   size_t interleave, bool remote) {
    shf_read_budget budget = {.active = clamp(part.shards, 1, interleave)};
    /* A remote shard takes a round trip to open, and may have fewer parts than there are
     * connections, so more of them read ahead. */
    size_t ahead = remote ? SHF_MAX_SHARDS_AHEAD : 1, shards = budget.active + ahead;
    uint64_t limit = remote ? max_downloads(context->config) : MAX_OPEN_FILES;
    budget.reopens = part.stages * shards > limit && shards > part_of(limit, part.share);
    if (budget.reopens) {
        ahead = 1;
        shards = budget.active + ahead;
    }
    budget.buffer_size = buffer_size(context, part, shards, budget.reopens);
    if (shf_context_works_ahead(context)) {
        budget.ahead = ahead;
        budget.prefetch = shf_max(part_of(context->prefetch, part.share), 1);
        /* Among many shards, each one's buffer and last sample count as much as its queue. */
        size_t queues = budget.buffer_size ? 2 * shards : shards;
        budget.queue_bytes = shf_max(budget.prefetch / queues, 1);
    }
    budget.concurrent_shards = (size_t)fmin((double)budget.active / part.share, (double)limit) - 1;
    budget.keys = SHF_KEYS_REMEMBERED;
    if (budget.reopens)
        budget.keys = shf_max(budget.buffer_size / BUFFER_BYTES_PER_KEY, MIN_KEYS);
    return budget;
}

void shf_read_budget_hold(shf_context *context, uint64_t bytes) {
    const shf_config *config = context->config;
    uint64_t held = atomic_fetch_add(&context->held_by_open_shards, bytes) + bytes;
    uint64_t shuffle = config->shuffle == SHF_SHUFFLE_NONE ? 0 : context->shuffle_buffer;
    uint64_t room = (shuffle + context->prefetch + download_bytes(config)) / BUDGET_OVER_SLACK;
    if (held <= room || atomic_exchange(&context->warned_of_open_shards, true))
        return;
    shf_warn(context, SHF_ERR_USAGE,
             "this order keeps so many shards open that they alone take over %" PRIu64
             " MiB, so memory will exceed its budget; lower `interleave`, mix fewer datasets, or "
             "use uncompressed shards from files or from a server that serves ranges",
             room / SHF_MIB);
}

void shf_read_budget_release(shf_context *context, uint64_t bytes) {
    context->held_by_open_shards -= bytes;
}
