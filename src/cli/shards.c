/* shardfeed shards: prints this reader's shard URLs. */
#include "cli/cli.h"

static shf_status run(cli_args *args, shf_error *err) {
    shf_source *source = NULL;
    shf_iter *iter = NULL;
    /* Looking never consumes. */
    shf_status status = shf_options_set(args->options, "mode", NULL, err);
    if (!status)
        status = cli_open_source(&source, args, err);
    if (!status)
        status = shf_source_deal(&iter, source, shf_options_number(args->options, "epoch"), err);
    if (!status)
        status = shf_iter_limit(&iter, shf_options_number(args->options, "limit"), err);
    shf_shard *shard;
    while (!status && !(status = shf_iter_next_shard(&shard, iter, err))) {
        cli_put_name(shf_shard_url(shard));
        putchar('\n');
        status = cli_check_output(false, err);
        shf_shard_free(shard);
    }
    shf_iter_free(iter);
    shf_source_free(source);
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
};
