/* shardfeed select: writes a view of some of a source's samples. */
#include "cli/cli.h"

static void show(const shf_view_progress *progress, void *last) {
    *(shf_view_progress *)last = *progress;
    cli_progress(progress->done, progress->shards, "shards", progress->bytes);
}

static void report(const shf_view_progress *all) {
    cli_progress_clear();
    fprintf(stderr, "shardfeed: picked %" PRIu64 " of %s in %s", all->picked,
            cli_count(all->samples, "sample").text, cli_count(all->done, "shard").text);
    if (all->kept)
        fprintf(stderr, "; %" PRIu64 " were done already", all->kept);
    fputs(all->is_written ? "\n" : "; the last rank to finish writes the view\n", stderr);
}

static shf_status run(cli_args *args, shf_error *err) {
    shf_source *source;
    shf_view_progress last = {0};
    const char *keys = cli_flag_value(args, "keys");
    shf_selection selection = {.size = sizeof selection,
                               .fraction = cli_flag_value(args, "fraction"),
                               .key = cli_flag_value(args, "key"),
                               .progress = show,
                               .user = &last};
    CLI_TRY(cli_open_source(&source, args, err));
    shf_status status = keys ? shf_key_set_new(&selection.keys, err) : SHF_OK;
    if (keys && !status)
        status = shf_key_set_read(selection.keys, shf_source_context(source), keys, err);
    if (!status)
        status = shf_view_write(source, cli_flag_value(args, "output"), &selection, err);
    shf_key_set_free(selection.keys);
    if (!status)
        report(&last);
    return status;
}

const cli_command cli_select = {
    .name = "select",
    .summary = "filter, subset or split, without rewriting a shard",
    .details =
        "Writes a view: a manifest of the samples that pass --where, --keys and --fraction, with\n"
        "a folder of small files beside it. Give the view as SOURCE. It keeps any --join. After\n"
        "an interruption, the same command goes on; with --rank, ranks divide the shards.\n"
        "With --decode and --on-error warn, samples that cannot be decoded are left out.\n",
    .examples = "  shardfeed select all.json --where 'json.similarity > 0.3' -o good.json\n"
                "  shardfeed select all.json --keys uids.npy --key json.uid -o subset.json\n"
                "  shardfeed select all.json --fraction 0,0.1 -o val.json\n",
    .flags = {{"output", "FILE", "The view, which ends with .json.", 'o'},
              {"keys", "FILE", "Pick these keys: a text file with one on each line, or a .npy.", 0},
              {"fraction", "FROM,TO", "Pick the keys whose hash, from 0 to 1, is in this range.",
               0},
              {"key", "EXPRESSION", "Use this in place of the key, for --keys and --fraction.", 0}},
    .run = run,
    .read_only = true,
    .if_no_output = "name the view to write, as in: -o subset.json",
    .groups =
        CLI_STORAGE "views rank world-size empty-check threads pattern split overwrite decode ",
};
