/* Says what limited a run, from where its time went. */
#include "cli/cli.h"

static double seconds_of(const shf_context *context, shf_counter counter) {
    return (double)shf_context_counter(context, counter) / 1e9;
}

static cli_bottleneck storage_bottleneck(const shf_context *context, const shf_options *options) {
    if (shf_context_counter(context, SHF_COUNT_REQUESTS))
        return (cli_bottleneck){
            "network", "raise --connections or --part-size, or keep the shards in a --cache-dir"};
    if (shf_options_get_number(options, "shuffle") == 2)
        return (cli_bottleneck){
            "storage", "use --shuffle window, which reads in long runs; or raise --threads"};
    return (cli_bottleneck){
        "storage", "raise --threads and --interleave, or name only the --fields that are needed"};
}

/* A caller that seldom waits is itself the limit. Otherwise it is the step that took most time. */
cli_bottleneck cli_find_bottleneck(const shf_context *context, const shf_options *options,
                                   double seconds) {
    double reading = seconds_of(context, SHF_TIME_READ),
           inflating = seconds_of(context, SHF_TIME_INFLATE);
    double decoding = seconds_of(context, SHF_TIME_MAP),
           walking = seconds_of(context, SHF_TIME_WALK);
    if (seconds_of(context, SHF_TIME_WAITED) < seconds / 4)
        return (cli_bottleneck){
            "consumer", "the loader keeps up, so no option will help; --threads can come down"};
    if (decoding >= reading && decoding >= inflating && decoding >= walking)
        return (cli_bottleneck){
            "decode",
            "raise --threads to the number of cores; try --image-fast, or store smaller images"};
    if (inflating >= reading && inflating >= walking)
        return (cli_bottleneck){
            "inflate",
            "raise --threads and --interleave, or write plain tars with `shardfeed cat`"};
    if (walking > reading)
        return (cli_bottleneck){"tar",
                                "the samples are small, so raise --threads and --interleave"};
    return storage_bottleneck(context, options);
}
