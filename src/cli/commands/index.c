/* shardfeed index: writes a manifest, and each shard's offsets. */
#include "cli/cli.h"

static void show(const shf_index_progress *progress, void *last) {
    *(shf_index_progress *)last = *progress;
    cli_progress(progress->done, progress->shards, "shards", progress->bytes);
}

static void report(const shf_index_progress *all, uint64_t skipped) {
    cli_progress_clear();
    fprintf(stderr, "shardfeed: indexed %s in %s (%s)", cli_count(all->samples, "sample").text,
            cli_count(all->done - skipped, "shard").text, cli_bytes((double)all->bytes).text);
    if (all->kept)
        fprintf(stderr, "; %" PRIu64 " were up to date", all->kept);
    if (skipped)
        fprintf(stderr, "; %" PRIu64 " more were left out", skipped);
    fputc('\n', stderr);
    if (all->sequential)
        fprintf(stderr,
                "shardfeed: %" PRIu64
                " are compressed or piped, so they have counts but no offsets: "
                "resuming reads them from their start, and `shuffle=global` cannot use them\n",
                all->sequential);
}

static void warn_of_reading_options(const shf_options *options) {
    static const char *const names[] = {"where", "fields", "include", "exclude", "rename"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (shf_options_get(options, names[i]))
            cli_warn("--%s does nothing here, since an index describes the shards as they are "
                     "stored; give it when reading, or make a view with `shardfeed select`",
                     names[i]);
}

static shf_status run(cli_args *args, shf_error *err) {
    shf_source *source;
    shf_index_progress last = {0};
    warn_of_reading_options(args->options);
    CLI_TRY(cli_open_source(&source, args, err));
    CLI_TRY(shf_index_write(source, cli_flag_value(args, "output"), show, &last, err));
    report(&last, shf_context_counter(shf_source_context(source), SHF_COUNT_SKIPPED_SHARDS));
    return SHF_OK;
}

const cli_command cli_index = {
    .name = "index",
    .summary = "count the samples, and record where each one starts",
    .details =
        "Writes a manifest, and beside each uncompressed shard its offsets (.tar.idx). The\n"
        "shards stay as they are, and those that are up to date are not read again. Give the\n"
        "manifest as SOURCE for a known length, equal batches, and resume on any ranks.\n"
        "With --length, it records each sample's length too, for packing and buckets.\n",
    .examples =
        "  shardfeed index 'train-{000..099}.tar' -o train.json\n"
        "  shardfeed index 'tokens-*.tar' --length 'len(npy)' -o tokens.json\n"
        "  shardfeed index 's3://bucket/*.tar' -o train.json --offsets-dir idx --threads 32\n",
    .flags = {{"output", "FILE", "The manifest, which ends with .json.", 'o'}},
    .run = run,
    .read_only = true,
    .if_no_output = "name the manifest to write, as in: -o dataset.json",
    .groups = CLI_STORAGE "threads pattern split indexing join overwrite "
                          "length -batch-size -epoch-size -uneven -limit ",
};
