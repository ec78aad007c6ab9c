/* shardfeed status: shows the state of a directory that producers and consumers share. */
#include "cli/cli.h"

#include <time.h>
#include <unistd.h>

static cli_text format_age(double seconds) {
    cli_text out;
    if (seconds < 100)
        snprintf(out.text, sizeof out.text, "%.1f s", seconds);
    else if (seconds < 100 * 60)
        snprintf(out.text, sizeof out.text, "%.0f min", seconds / 60);
    else
        snprintf(out.text, sizeof out.text, "%.1f h", seconds / 3600);
    return out;
}

static void put_table(const shf_queue *queue) {
    const shf_queue_total *total;
    const shf_queue_claim *claim;
    puts("state       shards      bytes     oldest");
    for (shf_queue_state state = 0; (total = shf_queue_total_of(queue, state)); state++)
        printf("%-8s %9" PRIu64 " %10s %10s\n", shf_queue_state_name(state), total->shards,
               cli_bytes((double)total->bytes).text,
               total->shards ? format_age(total->oldest_age).text : "-");
    if (shf_queue_claim_at(queue, 0))
        puts("\n process  lives   held for  shard (owner)");
    for (size_t i = 0; (claim = shf_queue_claim_at(queue, i)); i++) {
        printf("%8" PRId64 "  %-5s %10s  ", claim->pid, claim->alive ? "yes" : "no",
               format_age(claim->age).text);
        cli_put_name(claim->name);
        if (*claim->owner) {
            fputs(" (", stdout);
            cli_put_name(claim->owner);
            putchar(')');
        }
        putchar('\n');
    }
}

static void put_json(const shf_queue *queue) {
    const shf_queue_total *total;
    const shf_queue_claim *claim;
    putchar('{');
    for (shf_queue_state state = 0; (total = shf_queue_total_of(queue, state)); state++) {
        printf("\"%s\": {\"shards\": %" PRIu64 ", \"bytes\": %" PRIu64 ", \"oldest_age_seconds\": ",
               shf_queue_state_name(state), total->shards, total->bytes);
        if (total->shards)
            printf("%.3f}, ", total->oldest_age);
        else
            fputs("null}, ", stdout);
    }
    fputs("\"claims\": [", stdout);
    for (size_t i = 0; (claim = shf_queue_claim_at(queue, i)); i++) {
        fputs(i ? ", {\"name\": " : "{\"name\": ", stdout);
        cli_put_json_string(claim->name);
        fputs(", \"owner\": ", stdout);
        cli_put_json_string(claim->owner);
        printf(", \"pid\": %" PRId64 ", \"alive\": %s, \"bytes\": %" PRIu64
               ", \"age_seconds\": %.3f}",
               claim->pid, claim->alive ? "true" : "false", claim->bytes, claim->age);
    }
    puts("]}");
}

static shf_status show(shf_context *context, const cli_args *args, shf_error *err) {
    bool json = cli_flag_value(args, "json"), live = cli_flag_value(args, "live");
    shf_queue *queue;
    CLI_TRY(shf_queue_list(&queue, context, args->sources[0], err));
    bool redraws = live && !json && isatty(STDOUT_FILENO);
    if (redraws)
        fputs("\033[H\033[J", stdout);
    if (json)
        put_json(queue);
    else
        put_table(queue);
    if (live && !json && !redraws)
        putchar('\n');
    shf_queue_free(queue);
    return cli_check_output(true, err);
}

static shf_status run(cli_args *args, shf_error *err) {
    const uint64_t second = 1000000000;
    uint64_t poll = shf_options_get_number(args->options, "poll");
    shf_context *context;
    if (args->source_count > 1)
        return shf_error_set(err, SHF_ERR_USAGE, "status takes one directory");
    CLI_TRY(cli_open_context(&context, args, err));
    CLI_TRY(show(context, args, err));
    while (cli_flag_value(args, "live") && poll != UINT64_MAX && !cli_signal()) {
        nanosleep(&(struct timespec){(time_t)(poll / second), (long)(poll % second)}, NULL);
        CLI_TRY(show(context, args, err));
    }
    return SHF_OK;
}

const cli_command cli_status = {
    .name = "status",
    .summary = "show who holds what in a watched directory",
    .details =
        "SOURCE is a directory. Prints how many shards are waiting, claimed, done and bad, their\n"
        "bytes, and the oldest one's age; then each claim's owner, and whether it lives. It\n"
        "changes nothing.\n",
    .examples = "  shardfeed status queue/\n"
                "  shardfeed status queue/ --live --poll 5 --json\n",
    .flags = {{"json", NULL, "Print one object, on one line.", 0},
              {"live", NULL, "Show it again every --poll seconds, until interrupted.", 0}},
    .run = run,
    .explains_source = true,
    .read_only = true,
    .groups = " pattern poll ",
};
