/* shardfeed cat: writes the samples that a loader yields into new shards. */
#include "cli/cli.h"

static shf_status refuse_own_input(const shf_writer *writer, const shf_source *source,
                                   const cli_args *args, shf_error *err) {
    for (size_t i = 0; i < args->source_count; i++)
        CLI_TRY(shf_writer_check_input(writer, args->sources[i], err));
    shf_status status = SHF_OK;
    for (uint64_t i = 0; i < shf_source_shard_count(source) && !status; i++) {
        shf_shard *shard;
        CLI_TRY(shf_source_make_shard(&shard, source, i, err));
        for (size_t mirror = 0; !status && shf_shard_mirror(shard, mirror); mirror++)
            status = shf_writer_check_input(writer, shf_shard_mirror(shard, mirror), err);
        shf_shard_free(shard);
    }
    return status;
}

static void warn_of_members(const shf_context *context) {
    uint64_t other = shf_context_counter(context, SHF_COUNT_OTHER_MEMBERS),
             hidden = shf_context_counter(context, SHF_COUNT_HIDDEN_MEMBERS);
    if (other || hidden)
        cli_warn("left out members that belong to no sample: %" PRIu64 " with no extension or a "
                 "name like __meta__, and %" PRIu64 " hidden; if they matter, keep the source",
                 other, hidden);
}

static shf_status write_all(shf_writer *writer, shf_source *source, const cli_args *args,
                            shf_error *err) {
    if (shf_options_get_number(args->options, "overwrite"))
        CLI_TRY(refuse_own_input(writer, source, args, err));
    shf_loader *loader;
    CLI_TRY(shf_loader_new(&loader, source, err));
    shf_length length;
    bool is_known = shf_loader_length(&length, loader) && length.samples != SHF_UNKNOWN;
    uint64_t total = is_known ? length.samples : 0;
    shf_status status = SHF_OK;
    for (shf_batch *batch; !status && !(status = shf_loader_next(&batch, loader, err));
         shf_batch_free(batch))
        for (size_t i = 0; i < shf_batch_sample_count(batch) && !status; i++)
            if (!shf_sample_is_padding(shf_batch_sample(batch, i)))
                status = cli_write(writer, shf_batch_sample(batch, i), total, err);
    if (status == SHF_END)
        warn_of_members(shf_source_context(source));
    shf_loader_free(loader);
    return status;
}

static shf_status run(cli_args *args, shf_error *err) {
    /* A claimed shard would be deleted before its samples are safe in a new one. */
    if (shf_options_get_number(args->options, "mode"))
        return shf_error_set(err, SHF_ERR_USAGE,
                             "cat does not consume a directory; leave out --mode");
    if (shf_options_get(args->options, "image"))
        return shf_error_set(
            err, SHF_ERR_USAGE,
            "cat copies fields as they are, and does not resize images; leave out --image");
    shf_source *source;
    shf_writer *writer;
    CLI_TRY(cli_open_source(&source, args, err));
    CLI_TRY(cli_open_writer(&writer, args, err));
    return cli_close_writer(writer, write_all(writer, source, args, err), err);
}

const cli_command cli_cat = {
    .name = "cat",
    .summary = "reshard, filter, rename, shuffle or recompress",
    .details =
        "Reads the source as a loader would, and writes its samples into new shards, with their\n"
        "manifest and offsets. The pattern's suffix chooses the compression. With --decode and\n"
        "--on-error, samples that do not decode are left out. To merge shards whose keys repeat,\n"
        "use --renumber.\n",
    .examples = "  shardfeed cat 'old/*.tgz' -o 'new/train-%06d.tar' --shuffle --max-count 5000\n"
                "  shardfeed cat unsorted.tar --sort --rename '\\.jpeg$=.jpg' -o - | tar -t\n",
    .flags = {{"output", "PATTERN",
               "The shards, with %06d for their number; or - for standard output.", 'o'}},
    .run = run,
    .if_no_output = "name the shards to write, as in: -o 'train-%06d.tar'",
    .groups = CLI_STORAGE "topology order length fields views writing decode pattern wait-warning ",
};
