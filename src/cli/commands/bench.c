/* shardfeed bench: reads as a training loop would, and reports the rates and where time went. */
#include "cli/cli.h"

#include <unistd.h>

typedef struct measurements {
    const shf_context *context;
    double seconds, first_batch_seconds;
    double longest_wait_seconds; /* for any batch after the first */
    const shf_bottleneck *bottleneck;
    uint64_t probe; /* the sum of the bytes that were looked at */
} measurements;

/* Gets each field as a caller would, and returns the sum of the first and last bytes. */
static uint64_t probe_fields(const shf_batch *batch) {
    uint64_t sum = 0;
    for (size_t i = 0, count = shf_batch_sample_count(batch); i < count; i++) {
        const shf_sample *sample = shf_batch_sample(batch, i);
        const shf_field *field;
        for (size_t j = 0; (field = shf_sample_field(sample, j)); j++) {
            const uint8_t *bytes = field->data;
            sum += field->size ? (uint64_t)bytes[0] + bytes[field->size - 1] : 0;
        }
    }
    return sum;
}

/* A training loop takes decoded fields as columns. A field that cannot form a column is skipped. */
static void collate(shf_batch *batch) {
    const shf_sample *first = shf_batch_sample(batch, 0);
    const shf_column *column;
    for (size_t i = 0; i < shf_sample_field_count(first); i++)
        if (shf_sample_value(first, i))
            shf_batch_column(&column, batch, shf_sample_field(first, i)->name, NULL);
}

/* getrusage() would include the memory that the process used before exec. */
static uint64_t peak_memory(void) {
    FILE *file = fopen("/proc/self/status", "re");
    char line[256];
    uint64_t kibibytes = 0;
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, "VmHWM:", 6) == 0)
            kibibytes = strtoull(line + 6, NULL, 10);
    if (file)
        fclose(file);
    return kibibytes * 1024;
}

static double count_of(const measurements *result, shf_counter counter) {
    return (double)shf_context_counter(result->context, counter);
}

static void put_json(const measurements *result) {
    printf("{\"samples_per_s\": %.1f, \"bytes_per_s\": %.1f, \"seconds\": %.6f, "
           "\"first_batch_seconds\": %.6f, \"threads\": %" PRIu32
           ", \"peak_memory_bytes\": %" PRIu64 ", \"probe\": %" PRIu64,
           count_of(result, SHF_COUNT_SAMPLES) / result->seconds,
           count_of(result, SHF_COUNT_BYTES) / result->seconds, result->seconds,
           result->first_batch_seconds, shf_context_threads(result->context), peak_memory(),
           result->probe);
    printf(", \"longest_wait_seconds\": %.6f", result->longest_wait_seconds);
    printf(", \"limit\": \"%s\", \"advice\": \"%s\"", result->bottleneck->limit,
           result->bottleneck->advice);
    for (shf_counter each = 0; shf_counter_name(each); each++)
        printf(", \"%s\": %" PRIu64, shf_counter_name(each),
               shf_context_counter(result->context, each));
    puts("}");
}

static void put_report(const measurements *result) {
    double seconds = result->seconds;
    uint32_t threads = shf_context_threads(result->context);
    printf("%.0f samples from %.0f shards in %.3f s, on %" PRIu32 " thread%s\n",
           count_of(result, SHF_COUNT_SAMPLES), count_of(result, SHF_COUNT_SHARDS), seconds,
           threads, threads == 1 ? "" : "s");
    printf("  rate         %.0f samples/s\n", count_of(result, SHF_COUNT_SAMPLES) / seconds);
    printf("  delivered    %.1f MB/s\n", count_of(result, SHF_COUNT_BYTES) / seconds / 1e6);
    printf("  read         %.1f MB/s\n", count_of(result, SHF_COUNT_BYTES_READ) / seconds / 1e6);
    printf("  first batch  %.1f ms\n", result->first_batch_seconds * 1e3);
    printf("  longest gap  %.1f ms\n", result->longest_wait_seconds * 1e3);
    printf("  peak memory  %.1f MiB\n", (double)peak_memory() / (1 << 20));
    printf("  skipped      %.0f samples, %.0f shards\n",
           count_of(result, SHF_COUNT_SKIPPED_SAMPLES), count_of(result, SHF_COUNT_SKIPPED_SHARDS));
    if (count_of(result, SHF_COUNT_DAMAGED_IMAGES) > 0)
        printf("  kept         %.0f damaged images\n", count_of(result, SHF_COUNT_DAMAGED_IMAGES));
    if (count_of(result, SHF_COUNT_DAMAGED_AUDIO) > 0)
        printf("  kept         %.0f damaged audio files\n",
               count_of(result, SHF_COUNT_DAMAGED_AUDIO));
    if (count_of(result, SHF_COUNT_REQUESTS) + count_of(result, SHF_COUNT_CACHE_HITS) > 0)
        printf(
            "  network      %.1f MB in %.0f requests, %.0f retries, %.0f shards from the cache\n",
            count_of(result, SHF_COUNT_BYTES_FETCHED) / 1e6, count_of(result, SHF_COUNT_REQUESTS),
            count_of(result, SHF_COUNT_RETRIES), count_of(result, SHF_COUNT_CACHE_HITS));
    printf("Time, summed over threads\n");
    printf("  storage      %.3f s\n", count_of(result, SHF_TIME_READ) / 1e9);
    printf("  inflating    %.3f s\n", count_of(result, SHF_TIME_INFLATE) / 1e9);
    printf("  walking tar  %.3f s\n", count_of(result, SHF_TIME_WALK) / 1e9);
    printf("  decoding     %.3f s\n", count_of(result, SHF_TIME_MAP) / 1e9);
    printf("The caller waited for %.0f%% of the run.\n",
           count_of(result, SHF_TIME_WAITED) / 1e7 / seconds);
    printf("The limit is %s: %s.\n", result->bottleneck->limit, result->bottleneck->advice);
}

/* A spec may have a batch size, which only opening it shows. */
static shf_status choose_batch_size(cli_args *args, shf_error *err) {
    const char *ending = strrchr(args->sources[0], '.');
    bool is_spec = ending && (strcmp(ending, ".yaml") == 0 || strcmp(ending, ".yml") == 0);
    shf_source *source;
    if (is_spec && !shf_options_get(args->options, "batch-size"))
        CLI_TRY(cli_open_source(&source, args, err));
    if (shf_options_get(args->options, "batch-size") || shf_options_get(args->options, "buckets"))
        return SHF_OK;
    return shf_options_set(args->options, "batch-size", "64", err);
}

static shf_status run(cli_args *args, shf_error *err) {
    CLI_TRY(choose_batch_size(args, err));
    const char *step = cli_flag_value(args, "step-ms");
    char *end = NULL;
    double pause = step ? strtod(step, &end) : 0;
    if (step && (*end || !(pause >= 0 && pause <= 1e6)))
        return shf_error_set(err, SHF_ERR_USAGE, "--step-ms takes milliseconds, such as 50");
    shf_loader *loader;
    double start = cli_now(), last = start;
    CLI_TRY(cli_open_loader(&loader, args, err));
    shf_length length;
    uint64_t total =
        shf_loader_length(&length, loader) && length.samples != SHF_UNKNOWN ? length.samples : 0;
    measurements result = {.context = shf_loader_context(loader)};
    shf_status status;
    for (shf_batch *batch; !(status = shf_loader_next(&batch, loader, err));) {
        double arrival = cli_now();
        if (result.first_batch_seconds == 0)
            result.first_batch_seconds = arrival - start;
        else if (arrival - last > result.longest_wait_seconds)
            result.longest_wait_seconds = arrival - last;
        last = arrival;
        result.probe += probe_fields(batch);
        collate(batch);
        if (pause > 0) {
            usleep((useconds_t)(pause * 1e3));
            last = cli_now();
        }
        shf_batch_free(batch);
        cli_progress(shf_context_counter(result.context, SHF_COUNT_SAMPLES), total, "samples",
                     shf_context_counter(result.context, SHF_COUNT_BYTES));
    }
    result.seconds = cli_now() - start;
    /* An endless run is stopped with Ctrl-C, and has figures too. */
    if (status == SHF_END || status == SHF_ERR_CANCELLED) {
        double waited_share = count_of(&result, SHF_TIME_WAITED) / 1e9 / result.seconds;
        result.bottleneck = shf_context_bottleneck(result.context, waited_share);
        cli_progress_clear();
        if (cli_flag_value(args, "json"))
            put_json(&result);
        else
            put_report(&result);
        fflush(stdout);
    }
    return status;
}

const cli_command cli_bench = {
    .name = "bench",
    .summary = "measure how fast a source is read",
    .details =
        "Reads the source through the public API, in batches of 64 unless told otherwise,\n"
        "and prints the rates, where the time went, what limits it, and which option to change.\n",
    .examples = "  shardfeed bench 'train-{000..099}.tar' --threads 2\n"
                "  shardfeed bench data/ --shuffle window --repeat --limit 1e6 --json\n",
    .flags = {{"json", NULL, "Print one object, with the rates and all the counters.", 0},
              {"step-ms", "MS", "Spend this long on each batch, as a training step would.", 0},
              CLI_STATE_FLAGS},
    .run = run,
    .groups = CLI_READING,
};
