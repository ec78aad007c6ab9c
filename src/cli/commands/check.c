/* shardfeed check: prints every problem of a source, and a summary. */
#include "cli/cli.h"

typedef struct report {
    bool json;
    uint64_t problems, errors;
} report;

static void put_optional(const char *name, const char *text) {
    printf(", \"%s\": ", name);
    if (*text)
        cli_put_json_string(text);
    else
        fputs("null", stdout);
}

static void put_problem(const shf_error *problem, bool is_error, void *user) {
    report *self = user;
    const char *severity = is_error ? "error" : "warning";
    cli_progress_clear();
    if (!self->json) {
        printf("%s: %s\n", severity, problem->message);
        return;
    }
    printf("%s{\"severity\": \"%s\", \"kind\": \"%s\"",
           self->problems++ ? ",\n" : "{\"problems\": [\n", severity,
           shf_status_name(problem->status));
    put_optional("url", problem->url);
    put_optional("member", problem->member);
    if (problem->offset < 0)
        fputs(", \"offset\": null", stdout);
    else
        printf(", \"offset\": %" PRId64, problem->offset);
    put_optional("message", problem->message);
    putchar('}');
}

static void show_progress(const shf_summary *so_far, void *user) {
    (void)user;
    cli_progress(so_far->checked, so_far->shards, "shards", so_far->bytes);
}

static void put_json_summary(const shf_summary *all, const report *self) {
    printf("%s], \"errors\": %" PRIu64 ", \"warnings\": %" PRIu64 ", \"shards\": %" PRIu64
           ", \"samples\": %" PRIu64 ", \"bytes\": %" PRIu64 ", \"fewest_samples\": %" PRIu64
           ", \"most_samples\": %" PRIu64 ", \"fields\": {",
           self->problems ? "\n" : "{\"problems\": [", all->errors, all->warnings, all->shards,
           all->samples, all->bytes, all->fewest, all->most);
    for (size_t i = 0; i < all->field_count; i++) {
        const shf_field_summary *field = all->fields[i];
        fputs(i ? ", " : "", stdout);
        cli_put_json_string(field->name);
        printf(": {\"samples\": %" PRIu64 ", \"bytes\": %" PRIu64 ", \"smallest\": %" PRIu64
               ", \"largest\": %" PRIu64 "}",
               field->samples, field->bytes, field->smallest, field->largest);
    }
    puts("}}");
}

static void put_summary(const shf_summary *all, void *user) {
    report *self = user;
    self->errors = all->errors;
    cli_progress_clear();
    if (self->json) {
        put_json_summary(all, self);
        return;
    }
    printf("%s%s, %s, in %s of %" PRIu64 " to %" PRIu64 " samples\n",
           all->errors || all->warnings ? "\n" : "", cli_count(all->samples, "sample").text,
           cli_bytes((double)all->bytes).text, cli_count(all->shards, "shard").text, all->fewest,
           all->most);
    if (all->field_count)
        puts("  of samples  of bytes  smallest      mean   largest  field");
    for (size_t i = 0; i < all->field_count; i++) {
        const shf_field_summary *field = all->fields[i];
        double share = 100 * (double)field->samples / (double)all->samples;
        printf("%11.1f%% %8.1f%% %9s %9s %9s  ",
               field->samples < all->samples && share > 99.9 ? 99.9 : share,
               all->bytes ? 100 * (double)field->bytes / (double)all->bytes : 0,
               cli_bytes((double)field->smallest).text,
               cli_bytes((double)field->bytes / (double)field->samples).text,
               cli_bytes((double)field->largest).text);
        cli_put_name(field->name);
        putchar('\n');
    }
    printf("errors: %" PRIu64 ", warnings: %" PRIu64 "\n", all->errors, all->warnings);
}

static shf_status run(cli_args *args, shf_error *err) {
    report self = {.json = cli_flag_value(args, "json")};
    const shf_checker checker = {sizeof checker, &self, put_problem, show_progress, put_summary};
    shf_source *source;
    CLI_TRY(cli_open_source(&source, args, err));
    CLI_TRY(shf_source_check(source, &checker, err));
    return self.errors ? shf_error_set(err, SHF_ERR_FORMAT, "the check found errors") : SHF_OK;
}

const cli_command cli_check = {
    .name = "check",
    .summary = "read everything, and report every problem",
    .details =
        "Reads every shard, several at once. It reports those that are missing, cut or damaged,\n"
        "duplicate fields, keys that come back, stale indexes, and with --decode what does not\n"
        "decode. It warns of fields that only some samples have, and of dots that split a name.\n"
        "It ends with a summary. The exit status is 1 if there are errors.\n",
    .examples = "  shardfeed check train.json --decode\n"
                "  shardfeed check 's3://bucket/train-{000..999}.tar' --threads 16 --json\n",
    .flags = {{"json", NULL, "Print one object, with the problems and the summary.", 0}},
    .run = run,
    .read_only = true,
    .groups = CLI_STORAGE "threads pattern fields -sort views -where decode ",
};
