/* The shardfeed command: picks a subcommand, and turns its outcome into an exit status. */
#include "cli/cli.h"

#include <errno.h>
#include <signal.h>

const cli_command *const cli_commands[] = {&cli_pack,    &cli_cat,    &cli_index, &cli_select,
                                           &cli_check,   &cli_shards, &cli_ls,    &cli_inspect,
                                           &cli_preview, &cli_plan,   &cli_bench, NULL};

static shf_status find_command(const cli_command **out, const char *name, shf_error *err) {
    const char *names[sizeof cli_commands / sizeof cli_commands[0]];
    size_t count = 0;
    for (; (*out = cli_commands[count]); count++) {
        names[count] = cli_commands[count]->name;
        if (strcmp(names[count], name) == 0)
            return SHF_OK;
    }
    const char *nearest = shf_text_nearest(name, names, count);
    if (nearest)
        shf_error_set(err, SHF_ERR_USAGE, "there is no command '%.80s'; did you mean '%s'?", name,
                      nearest);
    else
        shf_error_set(err, SHF_ERR_USAGE,
                      "there is no command '%.80s'; `shardfeed --help` lists them", name);
    return SHF_ERR_USAGE;
}

static shf_status help(const char *topic, shf_error *err) {
    const cli_command *command = NULL;
    if (!topic)
        cli_help(stdout);
    else if (strcmp(topic, "options") == 0)
        cli_help_options(NULL);
    else if (strcmp(topic, "transforms") == 0)
        cli_help_transforms();
    else if (strcmp(topic, "man") == 0)
        cli_put_manual();
    else if (strcmp(topic, "completion") == 0)
        cli_put_completion();
    else if (!find_command(&command, topic, err))
        cli_help_command(command);
    else
        return SHF_ERR_USAGE;
    return SHF_OK;
}

static shf_status dispatch(int count, char **words, shf_error *err) {
    if (strcmp(words[0], "--version") == 0 || strcmp(words[0], "-V") == 0) {
        printf("shardfeed %s\n", shf_version());
        return SHF_OK;
    }
    if (strcmp(words[0], "--help") == 0 || strcmp(words[0], "-h") == 0 ||
        strcmp(words[0], "help") == 0)
        return help(count > 1 ? words[1] : NULL, err);

    cli_args args = {0};
    CLI_TRY(find_command(&args.command, words[0], err));
    shf_status status = cli_parse(&args, count - 1, words + 1, err);
    if (!status && args.help)
        cli_help_command(args.command);
    else if (!status)
        status = args.command->run(&args, err);
    status = cli_close_session(&args, status, err);
    shf_options_free(args.options);
    free((void *)args.sources);
    return status;
}

int main(int argc, char **argv) {
    if (argc < 2) {
        cli_help(stderr);
        return CLI_BAD_USAGE;
    }
    cli_catch_signals();
    shf_error err;
    shf_status status = dispatch(argc - 1, argv + 1, &err);
    if (cli_signal()) {
        /* All is cleaned up; now end as the signal would have, so that a shell's loop stops too. */
        signal(cli_signal(), SIG_DFL);
        raise(cli_signal());
    }
    if (!shf_failed(status))
        status = cli_check_output(true, &err);
    fflush(stdout);
    if (!status || (status == SHF_ERR_IO && err.os_error == EPIPE &&
                    (!err.url[0] || strcmp(err.url, "-") == 0)))
        return CLI_DONE; /* whoever reads our output may stop when it has enough */
    fprintf(stderr, "shardfeed: %s\n", err.message);
    return status == SHF_ERR_USAGE ? CLI_BAD_USAGE : CLI_BAD_DATA;
}
