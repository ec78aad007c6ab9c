/* Opens a command's source, and turns signals into cancellation so that it is cleaned up. */
#include "cli/cli.h"

#include <signal.h>
#include <stdatomic.h>

static _Atomic(shf_context *) current;
static _Atomic(shf_writer *) current_writer;
static shf_source *current_source;
static shf_loader *current_loader;
static volatile sig_atomic_t received;

/* A second signal, or one with nothing to clean up, ends the program at once. */
static void on_signal(int number) {
    shf_context *context = atomic_load(&current);
    if (received || !context) {
        signal(number, SIG_DFL);
        raise(number);
    }
    received = number;
    shf_context_cancel(context);
    shf_writer *writer = atomic_load(&current_writer);
    if (writer)
        shf_writer_cancel(writer);
}

void cli_cancel_writer_on_signal(shf_writer *writer) {
    atomic_store(&current_writer, writer);
}

void cli_catch_signals(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    /* Without SA_RESTART, a write to a pipe that nobody reads is interrupted too. */
    struct sigaction action = {.sa_handler = on_signal}, before;
    for (size_t i = 0; i < sizeof numbers / sizeof numbers[0]; i++)
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
    signal(SIGPIPE, SIG_IGN);
}

int cli_signal(void) {
    return received;
}

shf_status cli_open_context(shf_context **out, const cli_args *args, shf_error *err) {
    shf_status status = shf_context_new(out, args->options, err);
    shf_context_free(atomic_exchange(&current, *out));
    return status;
}

/* A spec sets only the options that the command has. */
static bool accepts_from_spec(const shf_option_info *option, void *user) {
    const cli_command *command = user;
    if (strcmp(option->name, "mode") == 0 && command->read_only)
        return command->describes_spec;
    return cli_uses_option(command->groups, option);
}

static shf_status copy_spec_options(shf_options *options, const shf_context *context,
                                    shf_error *err) {
    const char *setting;
    for (size_t i = 0; (setting = shf_context_spec_option(context, i)); i++) {
        char name[64];
        size_t length = strcspn(setting, "=");
        snprintf(name, sizeof name, "%.*s", (int)length, setting);
        CLI_TRY(shf_options_set(options, name, setting + length + 1, err));
    }
    return SHF_OK;
}

shf_status cli_open_source(shf_source **out, const cli_args *args, shf_error *err) {
    shf_context *context;
    shf_options_filter_spec(args->options, accepts_from_spec, (void *)args->command);
    CLI_TRY(cli_open_context(&context, args, err));
    CLI_TRY(shf_source_open_list(out, context, args->sources, args->source_count, err));
    shf_source_free(current_source);
    current_source = *out;
    return copy_spec_options(args->options, context, err);
}

bool cli_is_watching(void) {
    return current_source && shf_source_watch_mode(current_source);
}

static shf_status restore_state(shf_loader *loader, const cli_args *args, shf_error *err) {
    const char *state = cli_flag_value(args, "load-state");
    if (state) {
        CLI_TRY(shf_loader_restore_from(loader, state, err));
        shf_loader_set_limit(loader, shf_options_get_number(args->options, "limit"));
    }
    return SHF_OK;
}

shf_status cli_open_loader(shf_loader **out, const cli_args *args, shf_error *err) {
    shf_source *source;
    CLI_TRY(cli_open_source(&source, args, err));
    CLI_TRY(shf_loader_new(out, source, err));
    shf_status status = restore_state(*out, args, err);
    if (status)
        shf_loader_free(*out);
    else
        current_loader = *out;
    return status;
}

static shf_status save_state(const char *url, shf_error *err) {
    if (cli_check_output(true, err))
        return shf_error_set(err, SHF_ERR_IO,
                             "the state was not saved, since some of the output was never taken; "
                             "stop with --limit instead");
    return shf_loader_save_to(current_loader, url, err);
}

shf_status cli_close_session(const cli_args *args, shf_status status, shf_error *err) {
    const char *state = cli_flag_value(args, "save-state");
    shf_error save_error;
    bool save_failed = current_loader && state && save_state(state, &save_error);
    shf_loader_free(current_loader);
    shf_source_free(current_source);
    current_loader = NULL;
    current_source = NULL;
    cli_progress_clear();
    shf_context_free(atomic_exchange(&current, NULL));
    if (!save_failed)
        return status;
    if (shf_failed(status))
        cli_on_warning(status == SHF_ERR_CANCELLED ? &save_error : err, NULL);
    *err = save_error;
    return err->status;
}
