/* Says from a context's counters what limits its speed, and which options would help. */
#include "core/context.h"
#include "util/util.h"

static const shf_bottleneck consumer = {
    "consumer", "the loader keeps up, so no option will help; --threads can come down"};
static const shf_bottleneck decode = {
    "decode",
    "raise --threads to the number of cores; for images, try --image-fast or store smaller ones"};
static const shf_bottleneck inflate = {
    "inflate", "raise --threads and --interleave, or write plain tars with `shardfeed cat`"};
static const shf_bottleneck tar = {"tar",
                                   "the samples are small, so raise --threads and --interleave"};
static const shf_bottleneck network = {
    "network", "raise --connections or --part-size, or keep the shards in a --cache-dir"};
static const shf_bottleneck refusals = {"network",
                                        "the store refuses or fails many requests, so raise "
                                        "--part-size, or keep the shards in a --cache-dir"};
static const shf_bottleneck seeking = {
    "storage", "use --shuffle window, which reads in long runs; or raise --threads"};
static const shf_bottleneck storage = {
    "storage", "raise --threads and --interleave, or name only the --fields that are needed"};

/* A thread that waits for the network may count that time under another step. So this asks whether
 * the threads had time to spare: one of them for reading, and all of them for decoding. The
 * caller's own work counts as reading, which can only make the answer no. */
static bool had_time_to_spare(const shf_context *context) {
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    double busy = 0.7 * (double)(shf_wall_time() - context->made_at);
    double decoding = (double)shf_context_counter(context, SHF_TIME_MAP);
    return decoding < busy * context->threads && (double)shf_nanoseconds(used) - decoding < busy;
}

/* A caller that seldom waits is itself the limit. Otherwise the limit is the slowest step. */
const shf_bottleneck *shf_context_bottleneck(const shf_context *context, double waited_share) {
    uint64_t reading = shf_context_counter(context, SHF_TIME_READ);
    uint64_t walking = shf_context_counter(context, SHF_TIME_WALK);
    uint64_t inflating = shf_context_counter(context, SHF_TIME_INFLATE);
    uint64_t decoding = shf_context_counter(context, SHF_TIME_MAP);
    if (waited_share < 0.25)
        return &consumer;
    uint64_t requests = shf_context_counter(context, SHF_COUNT_REQUESTS);
    bool mostly_read = reading > decoding && reading > inflating && reading >= walking;
    if (requests && (mostly_read || had_time_to_spare(context)))
        return shf_context_counter(context, SHF_COUNT_RETRIES) > requests / 10 ? &refusals
                                                                               : &network;
    if (decoding >= reading && decoding >= inflating && decoding >= walking)
        return &decode;
    if (inflating >= reading && inflating >= walking)
        return &inflate;
    if (walking > reading)
        return &tar;
    return context->config->shuffle == SHF_SHUFFLE_GLOBAL ? &seeking : &storage;
}
