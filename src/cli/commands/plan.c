/* shardfeed plan: shows what each rank will get, without reading a sample. */
#include "cli/cli.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

typedef struct request {
    shf_source *source;
    uint64_t epoch;
    uint32_t first, count; /* of the ranks */
    bool json;
} request;

static cli_text number(uint64_t value, const char *unknown) {
    cli_text out;
    if (value == SHF_UNKNOWN)
        snprintf(out.text, sizeof out.text, "%s", unknown);
    else
        snprintf(out.text, sizeof out.text, "%" PRIu64, value);
    return out;
}

static void put_rank(const request *asked, uint32_t rank, const shf_forecast *one) {
    const char *unknown = asked->json ? "null" : "?";
    cli_text shards = number(one->shards, unknown), samples = number(one->length.samples, unknown);
    cli_text batches = number(one->length.batches, unknown),
             padding = number(one->length.padding, unknown);
    cli_text bytes = asked->json || one->bytes == SHF_UNKNOWN ? number(one->bytes, unknown)
                                                              : cli_bytes((double)one->bytes);
    if (asked->json)
        printf("{\"rank\": %" PRIu32 ", \"shards\": %s, \"samples\": %s, \"batches\": %s, "
               "\"padding\": %s, \"bytes\": %s, \"estimated\": %s}\n",
               rank, shards.text, samples.text, batches.text, padding.text, bytes.text,
               one->estimated ? "true" : "false");
    else
        printf("%6" PRIu32 " %9s %13s %11s %8s %10s\n", rank, shards.text, samples.text,
               batches.text, padding.text, bytes.text);
}

static void put_notes(const request *asked, const shf_forecast *ranks) {
    bool equal = true;
    for (uint32_t i = 1; i < asked->count; i++)
        equal &= ranks[i].length.batches == ranks->length.batches;
    fflush(stdout);
    if (!shf_source_is_planned(asked->source))
        fputs("shardfeed: this source is streamed; for the rest, name a manifest from `shardfeed "
              "index`\n",
              stderr);
    if (ranks->estimated)
        fputs("shardfeed: the epoch is long, so shards and bytes are estimates\n", stderr);
    if (!equal)
        fputs("shardfeed: the ranks' numbers of batches differ; for training, set `batch-size` and "
              "leave out `uneven=exact`\n",
              stderr);
}

static shf_status show_ranks(const request *asked, shf_error *err) {
    shf_forecast *ranks = calloc(asked->count, sizeof *ranks);
    if (!ranks)
        return shf_error_set(err, SHF_ERR_NOMEM, "out of memory");
    shf_status status =
        shf_source_forecast(ranks, asked->source, asked->epoch, asked->first, asked->count, err);
    if (!status && !asked->json)
        puts("  rank    shards       samples     batches  padding      bytes");
    for (uint32_t i = 0; i < asked->count && !status; i++)
        put_rank(asked, asked->first + i, &ranks[i]);
    if (!status && !asked->json)
        put_notes(asked, ranks);
    free(ranks);
    return status;
}

static shf_status put_id(const request *asked, uint32_t rank, shf_sample_id id, shf_error *err) {
    shf_shard *shard;
    shf_status status = shf_source_make_shard(&shard, asked->source, id.shard, err);
    if (status)
        return status;
    if (asked->json) {
        printf("{\"rank\": %" PRIu32 ", \"number\": %" PRIu64 ", \"shard\": %" PRIu64
               ", \"ordinal\": %" PRIu64 ", \"url\": ",
               rank, id.number, id.shard, id.ordinal);
        cli_put_json_string(shf_shard_url(shard));
    } else {
        printf("%" PRIu32 "\t%" PRIu64 "\t%" PRIu64 "\t", rank, id.number, id.ordinal);
        cli_put_name(shf_shard_url(shard));
    }
    puts(asked->json ? "}" : "");
    shf_shard_free(shard);
    return cli_check_output(false, err);
}

static shf_status show_batch(const request *asked, const char *text, uint64_t size,
                             shf_error *err) {
    char *end;
    errno = 0;
    uint64_t batch = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end || errno)
        return shf_error_set(
            err, SHF_ERR_USAGE,
            "--batch takes the number of a batch, from 0; for its size, give --batch-size");
    shf_plan *plan = NULL;
    shf_sample_id *ids = calloc(size + 1, sizeof *ids);
    if (!ids)
        return shf_error_set(err, SHF_ERR_NOMEM, "out of memory");
    shf_status status = shf_plan_new(&plan, asked->source, err);
    for (uint32_t rank = asked->first; rank - asked->first < asked->count && !status; rank++) {
        size_t count;
        status = shf_plan_batch(ids, &count, plan, asked->epoch, batch, rank, err);
        for (size_t i = 0; i < count && !status; i++)
            status = put_id(asked, rank, ids[i], err);
    }
    shf_plan_free(plan);
    free(ids);
    if (status == SHF_END)
        return shf_error_set(err, SHF_ERR_USAGE,
                             "the epoch ends before batch %" PRIu64
                             "; leave out --batch to see how many there are",
                             batch);
    return status;
}

static shf_status run(cli_args *args, shf_error *err) {
    request asked = {.epoch = shf_options_get_number(args->options, "epoch"),
                     .json = cli_flag_value(args, "json")};
    shf_status status = shf_options_set(args->options, "mode", NULL, err);
    if (status || (status = cli_open_source(&asked.source, args, err)))
        return status;
    shf_topology at = shf_context_topology(shf_source_context(asked.source));
    const char *batch = cli_flag_value(args, "batch");
    asked.first = at.rank;
    asked.count = args->all_ranks ? at.world_size : 1;
    status =
        batch ? show_batch(&asked, batch, shf_options_get_number(args->options, "batch-size"), err)
              : show_ranks(&asked, err);
    shf_source_free(asked.source);
    return status;
}

const cli_command cli_plan = {
    .name = "plan",
    .summary = "show what each rank will get, without reading samples",
    .details =
        "Prints a line for each rank, or for the one given: the shards that it reads from, and\n"
        "its samples, batches, padding and bytes. Most of that takes a manifest.\n",
    .examples = "  shardfeed plan train.json --world-size 8 --batch-size 64 --shuffle window\n"
                "  shardfeed plan train.json --world-size 8 --batch-size 64 --batch 1000\n",
    .flags = {{"batch", "N",
               "Instead, list this global batch: each sample's rank, number, place in its shard, "
               "and shard.",
               0},
              {"json", NULL, "Print an object a line.", 0}},
    .run = run,
    .groups = CLI_STORAGE "topology order length ",
    .all_ranks = true,
};
