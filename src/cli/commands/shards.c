/* shardfeed shards: prints this reader's shard URLs. */
#include "cli/cli.h"

static void warn_of_weights(const shf_source *source) {
    shf_topology topology = shf_context_topology(shf_source_context(source));
    const shf_dataset_info *dataset;
    bool weighted = false;
    for (size_t i = 0; (dataset = shf_source_dataset(source, i)); i++)
        weighted |= dataset->weight > 0;
    if (weighted && (topology.world_size > 1 || topology.workers > 1))
        cli_warn("with weights, a loader splits each dataset on its own, so this reader's shards "
                 "will differ from these; `ls --json` shows them");
}

static shf_status run(cli_args *args, shf_error *err) {
    shf_source *source;
    shf_iter *iter;
    CLI_TRY(cli_open_source(&source, args, err));
    CLI_TRY(shf_source_deal(&iter, source, shf_options_get_number(args->options, "epoch"), err));
    shf_status status = shf_iter_limit(&iter, shf_options_get_number(args->options, "limit"), err);
    if (!status)
        warn_of_weights(source);
    /* `epoch-size` counts samples, which are not read here, so only the first pass is shown. */
    bool one_pass = !shf_options_get_number(args->options, "repeat") &&
                    !shf_options_get(args->options, "limit");
    shf_shard *shard;
    while (!status && !(status = shf_iter_next_shard(&shard, iter, err))) {
        if (one_pass && shf_shard_pass(shard)) {
            status = SHF_END;
        } else {
            cli_put_name(shf_shard_url(shard));
            putchar('\n');
            status = cli_check_output(false, err);
        }
        shf_shard_free(shard);
    }
    shf_iter_free(iter);
    return status;
}

const cli_command cli_shards = {
    .name = "shards",
    .summary = "print this reader's shard URLs",
    .details = "Prints this reader's shard URLs, one a line, without opening them. Here --limit\n"
               "counts shards.\n",
    .examples = "  shardfeed shards 'train-{000..099}.tar' --rank 3 --world-size 8\n"
                "  shardfeed shards 'train-{000..099}.tar' --shuffle window --seed 1 --epoch 2\n",
    .run = run,
    .read_only = true,
    .groups = CLI_STORAGE "topology order length -length directory ",
};
