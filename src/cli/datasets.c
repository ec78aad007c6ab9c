/* Shows a spec's datasets as a tree, with what an epoch takes from each. */
#include "cli/cli.h"

#include <math.h>

static cli_text format_real(double value, const char *unknown, int digits, const char *unit) {
    cli_text out;
    if (isnan(value))
        snprintf(out.text, sizeof out.text, "%s", unknown);
    else
        snprintf(out.text, sizeof out.text, "%.*g%s", digits, value, unit);
    return out;
}

static void put_json(const shf_dataset_info *dataset, shf_dataset_forecast forecast) {
    fputs("{\"dataset\": ", stdout);
    cli_put_json_string(dataset->name);
    printf(", \"share\": %s, \"passes\": %s, \"shards\": %s, \"samples\": %s, \"watched\": %s}\n",
           format_real(forecast.share, "null", 15, "").text,
           format_real(forecast.passes, "null", 15, "").text,
           cli_number(dataset->watched ? SHF_UNKNOWN : dataset->shards, "null").text,
           cli_number(dataset->samples, "null").text, dataset->watched ? "true" : "false");
}

/* Whether both datasets are in the same inner spec, `depth` levels down. */
static bool are_in_one_spec(const shf_dataset_info *a, const shf_dataset_info *b, size_t depth) {
    for (size_t i = 0; a && b && i <= depth; i++)
        if (!a->path[i + 1] || !b->path[i + 1] || strcmp(a->path[i], b->path[i]) != 0)
            return false;
    return a && b;
}

static void put_row(shf_dataset_forecast forecast, const char *shards, const char *samples,
                    const char *name, size_t depth, bool is_spec) {
    printf("%8s %8s %9s %13s  %*s", format_real(100 * forecast.share, "?", 4, "%").text,
           format_real(forecast.passes, is_spec ? "" : "?", 4, "").text, shards, samples,
           (int)(2 * depth), "");
    cli_put_name(name);
    putchar('\n');
}

/* Prints a dataset, after the inner specs that begin with it. */
static void put_rows(const shf_source *source, const shf_dataset_forecast *forecasts,
                     size_t index) {
    const shf_dataset_info *dataset = shf_source_dataset(source, index);
    size_t depth = 0;
    for (; dataset->path[depth + 1]; depth++) {
        if (index && are_in_one_spec(shf_source_dataset(source, index - 1), dataset, depth))
            continue;
        shf_dataset_forecast sum = {0, NAN};
        for (size_t i = index; are_in_one_spec(shf_source_dataset(source, i), dataset, depth); i++)
            sum.share += forecasts[i].share;
        put_row(sum, "", "", dataset->path[depth], depth, true);
    }
    cli_text shards = cli_number(dataset->shards, "?");
    put_row(forecasts[index], dataset->watched ? "watched" : shards.text,
            cli_number(dataset->samples, "?").text, dataset->path[depth], depth, false);
}

shf_status cli_put_datasets(shf_source *source, bool json, shf_error *err) {
    size_t count = 0;
    while (shf_source_dataset(source, count))
        count++;
    if (!count)
        return shf_error_set(err, SHF_ERR_USAGE, "only a spec has datasets; leave out --datasets");
    shf_dataset_forecast *forecasts = calloc(count, sizeof *forecasts);
    if (!forecasts)
        return shf_error_set(err, SHF_ERR_NOMEM, "out of memory");
    shf_status status = shf_source_forecast_datasets(forecasts, source, err);
    if (!status && !json)
        puts("   share   passes    shards       samples  dataset");
    for (size_t i = 0; i < count && !status; i++) {
        if (json)
            put_json(shf_source_dataset(source, i), forecasts[i]);
        else
            put_rows(source, forecasts, i);
    }
    free(forecasts);
    return status;
}
