/* shardfeed plan: shows what each rank will get, without reading a sample. */
#include "cli/cli.h"

#include <errno.h>

typedef struct request {
    shf_source *source;
    uint64_t epoch;
    uint32_t first, count; /* of the ranks */
    bool json;
} request;

static void put_rank(const request *self, uint32_t rank, const shf_forecast *forecast) {
    const char *unknown = self->json ? "null" : "?";
    cli_text shards = cli_number(forecast->shards, unknown),
             samples = cli_number(forecast->length.samples, unknown);
    cli_text batches = cli_number(forecast->length.batches, unknown),
             padding = cli_number(forecast->length.padding, unknown);
    cli_text bytes = self->json || forecast->bytes == SHF_UNKNOWN
                         ? cli_number(forecast->bytes, unknown)
                         : cli_bytes((double)forecast->bytes);
    if (self->json)
        printf("{\"rank\": %" PRIu32 ", \"shards\": %s, \"samples\": %s, \"batches\": %s, "
               "\"padding\": %s, \"bytes\": %s, \"estimated\": %s}\n",
               rank, shards.text, samples.text, batches.text, padding.text, bytes.text,
               forecast->estimated ? "true" : "false");
    else
        printf("%6" PRIu32 " %9s %13s %11s %8s %10s\n", rank, shards.text, samples.text,
               batches.text, padding.text, bytes.text);
}

static void put_advice(const request *self, const shf_forecast *ranks) {
    bool equal = true;
    for (uint32_t i = 1; i < self->count; i++)
        equal &= ranks[i].length.batches == ranks->length.batches;
    fflush(stdout);
    if (!shf_source_is_planned(self->source))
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

static shf_status show_ranks(const request *self, shf_error *err) {
    shf_forecast *ranks = calloc(self->count, sizeof *ranks);
    if (!ranks)
        return shf_error_set(err, SHF_ERR_NOMEM, "out of memory");
    shf_status status =
        shf_source_forecast(ranks, self->source, self->epoch, self->first, self->count, err);
    if (!status && !self->json)
        puts("  rank    shards       samples     batches  padding      bytes");
    for (uint32_t i = 0; i < self->count && !status; i++)
        put_rank(self, self->first + i, &ranks[i]);
    if (!status && !self->json)
        put_advice(self, ranks);
    free(ranks);
    return status;
}

static shf_status put_id(const request *self, uint32_t rank, shf_sample_id id, shf_error *err) {
    shf_shard *shard;
    CLI_TRY(shf_source_make_shard(&shard, self->source, id.shard, err));
    if (self->json) {
        printf("{\"rank\": %" PRIu32 ", \"number\": %" PRIu64 ", \"shard\": %" PRIu64
               ", \"ordinal\": %" PRIu64 ", \"url\": ",
               rank, id.number, id.shard, id.ordinal);
        cli_put_json_string(shf_shard_url(shard));
    } else {
        printf("%" PRIu32 "\t%" PRIu64 "\t%" PRIu64 "\t", rank, id.number, id.ordinal);
        cli_put_name(shf_shard_url(shard));
    }
    puts(self->json ? "}" : "");
    shf_shard_free(shard);
    return cli_check_output(false, err);
}

static shf_status show_batch(const request *self, const char *text, shf_error *err) {
    char *end;
    errno = 0;
    uint64_t batch = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end || errno)
        return shf_error_set(
            err, SHF_ERR_USAGE,
            "--batch takes the number of a batch, from 0; for its size, give --batch-size");
    shf_plan *plan;
    CLI_TRY(shf_plan_new(&plan, self->source, err));
    shf_sample_id *ids = calloc(shf_plan_largest_batch(plan), sizeof *ids);
    if (!ids) {
        shf_plan_free(plan);
        return shf_error_set(err, SHF_ERR_NOMEM, "out of memory");
    }
    shf_status status = SHF_OK;
    for (uint32_t rank = self->first; rank - self->first < self->count && !status; rank++) {
        size_t count;
        status = shf_plan_batch(ids, &count, plan, self->epoch, batch, rank, err);
        for (size_t i = 0; i < count && !status; i++)
            status = put_id(self, rank, ids[i], err);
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

static void put_bucket(const request *self, const shf_bucket_info *bucket) {
    cli_text size;
    if (self->json) {
        printf("{\"padded_length\": %.17g, \"height\": %" PRIu32 ", \"width\": %" PRIu32
               ", \"samples\": %" PRIu64 ", \"global_batch_size\": %" PRIu64
               ", \"batches\": %" PRIu64 "}\n",
               bucket->padded_length, bucket->height, bucket->width, bucket->samples,
               bucket->batch_size, bucket->batches);
        return;
    }
    if (bucket->width)
        snprintf(size.text, sizeof size.text, "%" PRIu32 "x%" PRIu32, bucket->height,
                 bucket->width);
    else
        snprintf(size.text, sizeof size.text, "%g", bucket->padded_length);
    printf("%12s %13" PRIu64 " %13" PRIu64 " %11" PRIu64 "\n", size.text, bucket->samples,
           bucket->batch_size, bucket->batches);
}

static shf_status show_buckets(const request *self, shf_error *err) {
    shf_plan *plan;
    shf_bucket_info bucket;
    CLI_TRY(shf_plan_new(&plan, self->source, err));
    bool has_buckets = shf_plan_bucket(&bucket, plan, 0);
    if (has_buckets && !self->json)
        puts("      length       samples  global batch     batches");
    for (size_t i = 0; shf_plan_bucket(&bucket, plan, i); i++)
        put_bucket(self, &bucket);
    shf_plan_free(plan);
    return has_buckets ? SHF_OK
                       : shf_error_set(err, SHF_ERR_USAGE, "--list-buckets needs --buckets");
}

static shf_status run(cli_args *args, shf_error *err) {
    request self = {.json = cli_flag_value(args, "json")};
    if (shf_options_get(args->options, "limit"))
        cli_warn("--limit does nothing here; these are the figures of a whole epoch");
    CLI_TRY(cli_open_source(&self.source, args, err));
    if (cli_flag_value(args, "datasets"))
        return cli_put_datasets(self.source, self.json, err);
    self.epoch = shf_options_get_number(args->options, "epoch");
    shf_topology topology = shf_context_topology(shf_source_context(self.source));
    const char *batch = cli_flag_value(args, "batch");
    self.first = topology.rank;
    self.count = args->all_ranks ? topology.world_size : 1;
    if (cli_flag_value(args, "list-buckets"))
        return show_buckets(&self, err);
    if (batch)
        return show_batch(&self, batch, err);
    CLI_TRY(show_ranks(&self, err));
    if (self.json || !shf_source_dataset(self.source, 0))
        return SHF_OK;
    putchar('\n');
    return cli_put_datasets(self.source, false, err);
}

const cli_command cli_plan = {
    .name = "plan",
    .summary = "show what each rank will get, without reading samples",
    .details =
        "Prints a line for each rank, or for the one given: the shards that it reads from, and\n"
        "its samples, batches, padding and bytes. Most of that takes a manifest. For a spec, it\n"
        "then prints the datasets, with each one's share of an epoch and its number of passes.\n",
    .examples = "  shardfeed plan train.json --world-size 8 --batch-size 64 --shuffle window\n"
                "  shardfeed plan train.json --world-size 8 --batch-size 64 --batch 1000\n",
    .flags = {{"batch", "N",
               "Instead, list this global batch: each sample's rank, number, ordinal in its shard, "
               "and shard.",
               0},
              {"list-buckets", NULL,
               "Instead, list the buckets: each one's padded length or shape, samples, size of a "
               "global batch, and batches.",
               0},
              {"datasets", NULL, "Show only a spec's datasets.", 0},
              {"json", NULL, "Print an object a line.", 0}},
    .run = run,
    .read_only = true,
    .describes_spec = true,
    .groups = CLI_STORAGE "topology order length sequences ",
    .all_ranks = true,
};
