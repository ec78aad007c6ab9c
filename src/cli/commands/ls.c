/* shardfeed ls: prints a line for each sample. */
#include "cli/cli.h"

#include <zlib.h>

static void put_plain(const shf_sample *sample) {
    cli_put_name(shf_sample_key(sample));
    putchar_unlocked('\t');
    for (size_t i = 0; i < shf_sample_field_count(sample); i++) {
        if (i)
            putchar_unlocked(',');
        cli_put_name(shf_sample_field(sample, i)->name);
    }
    putchar_unlocked('\n');
}

static shf_status put_leaf(const char *path, const shf_value *leaf, void *user, shf_error *err) {
    bool *any = user;
    fputs(*any ? ", " : ", \"decoded\": [", stdout);
    *any = true;
    return cli_put_json_leaf(path, leaf, err);
}

/* `batch` is -1 when not batching. */
static shf_status put_json(const shf_sample *sample, int64_t batch, bool reports_id,
                           shf_error *err) {
    shf_status status = SHF_OK;
    fputs("{\"key\": ", stdout);
    cli_put_json_string(shf_sample_key(sample));
    fputs(", \"url\": ", stdout);
    cli_put_json_string(shf_sample_url(sample));
    if (shf_sample_dataset(sample)[0]) {
        fputs(", \"dataset\": ", stdout);
        cli_put_json_string(shf_sample_dataset(sample));
    }
    if (reports_id)
        printf(", \"id\": %" PRIu64, shf_sample_identifier(sample));
    if (batch >= 0)
        printf(", \"batch\": %" PRId64, batch);
    if (shf_sample_is_padding(sample))
        fputs(", \"padding\": true", stdout);
    fputs(", \"fields\": {", stdout);
    for (size_t i = 0; i < shf_sample_field_count(sample); i++) {
        const shf_field *field = shf_sample_field(sample, i);
        fputs(i ? ", " : "", stdout);
        cli_put_json_string(field->name);
        printf(": {\"size\": %zu, \"crc32\": %lu", field->size,
               crc32_z(0, field->data, field->size));
        bool decoded = false;
        if (shf_sample_value(sample, i) && !status)
            status = shf_value_walk(shf_sample_value(sample, i), put_leaf, &decoded, err);
        fputs(decoded ? "]}" : "}", stdout);
    }
    fputs("}}\n", stdout);
    return status;
}

static shf_status run(cli_args *args, shf_error *err) {
    shf_loader *loader;
    CLI_TRY(cli_open_loader(&loader, args, err));
    bool json = cli_flag_value(args, "json");
    bool batching = shf_options_get_number(args->options, "batch-size") > 0 ||
                    shf_options_get(args->options, "buckets");
    bool reports_id = shf_options_get_number(args->options, "report-id") > 0;
    /* Freeing a sample may delete its shard, so its line must be out first. */
    bool watching = cli_is_watching();
    for (shf_batch *batch;; shf_batch_free(batch)) {
        int64_t index = batching ? (int64_t)shf_loader_batch_count(loader) : -1;
        CLI_TRY(shf_loader_next(&batch, loader, err));
        shf_status status = SHF_OK;
        for (size_t i = 0; i < shf_batch_sample_count(batch) && !status; i++) {
            if (json)
                status = put_json(shf_batch_sample(batch, i), index, reports_id, err);
            else
                put_plain(shf_batch_sample(batch, i));
        }
        if (!status)
            status = cli_check_output(watching, err);
        if (status) {
            shf_batch_abandon(batch);
            return status;
        }
    }
}

const cli_command cli_ls = {
    .name = "ls",
    .summary = "print each sample's key and fields",
    .details = "Prints a line for each sample, in the order that a training loop would get them:\n"
               "the key, a tab, and the field names joined by commas.\n",
    .examples = "  shardfeed ls 'train-{000..099}.tar' --limit 10\n"
                "  shardfeed ls data/ --fields 'jpg;png,cls' --shuffle window --on-error warn\n"
                "  curl -sfL https://example.org/a.tgz | shardfeed ls - --json\n",
    .flags =
        {{"json", NULL,
          "Print an object a line: key, id, url, dataset, batch, padding, and each field's size, "
          "crc32 and decoded arrays.",
          0},
         CLI_STATE_FLAGS},
    .run = run,
    .groups = CLI_READING,
};
