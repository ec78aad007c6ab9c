/* Parses a command's words, with the library's option table. */
#include "cli/cli.h"

#include <unistd.h>

static int find_flag(const cli_command *command, const char *name) {
    for (int i = 0; i < MAX_CLI_FLAGS && command->flags[i].name; i++)
        if (strcmp(command->flags[i].name, name) == 0)
            return i;
    return -1;
}

const char *cli_flag_value(const cli_args *args, const char *name) {
    int index = find_flag(args->command, name);
    return index < 0 ? NULL : args->flags[index];
}

/* The library has suggested one of its own options; one of the command's flags may be nearer. */
static shf_status unknown_flag(const cli_command *command, const char *name, shf_error *err) {
    for (int i = 0; i < MAX_CLI_FLAGS && command->flags[i].name; i++)
        if (shf_text_nearest(name, &command->flags[i].name, 1))
            shf_error_set(err, SHF_ERR_USAGE, "there is no option `%s`; did you mean `%s`?", name,
                          command->flags[i].name);
    return SHF_ERR_USAGE;
}

/* Consumes the word after the option `words[*at]` as its value. `words` ends with NULL. */
static shf_status take_value(const char **out, char **words, int *at, const char *form,
                             shf_error *err) {
    const char *option = words[*at];
    *out = words[++*at];
    if (!*out || strncmp(*out, "--", 2) == 0)
        return shf_error_set(err, SHF_ERR_USAGE, "%s needs a value: %s %s", option, option, form);
    return SHF_OK;
}

static bool looks_like_a_value(const char *word) {
    bool is_number = !word[strspn(word, "0123456789")];
    return (is_number || strcmp(word, "true") == 0 || strcmp(word, "false") == 0) &&
           access(word, F_OK) != 0;
}

/* Parses "--name", "--no-name", "--name=value" or "--name value", starting at `words[*at]`. */
static shf_status parse_long_option(cli_args *args, char **words, int *at, shf_error *err) {
    const char *word = words[*at] + 2, *next = words[*at + 1];
    const char *equals = strchr(word, '='), *value = equals ? equals + 1 : NULL;
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);

    const shf_option_info *info = NULL;
    int flag = find_flag(args->command, name);
    if (!value && strncmp(name, "no-", 3) == 0 && !shf_option_find(&info, name + 3, NULL) &&
        !info->value)
        return shf_options_set(args->options, info->name, "false", err);
    if (flag < 0 && shf_option_find(&info, name, err))
        return unknown_flag(args->command, name, err);

    const char *form = flag < 0 ? info->value : args->command->flags[flag].value;
    /* The commands that write shards accept --shuffle without a value. */
    if (!value && strcmp(name, "shuffle") == 0 && cli_has_group(args->command->groups, "writing") &&
        (!next || next[0] == '-' || access(next, F_OK) == 0))
        value = "window";
    if (form && !value)
        CLI_TRY(take_value(&value, words, at, form, err));
    if (!value && next && looks_like_a_value(next))
        return shf_error_set(err, SHF_ERR_USAGE,
                             "--%s is a switch, so it takes no '%.80s' after it", name, next);
    if (flag < 0 && strcmp(info->name, "fields") == 0 && shf_options_get(args->options, name))
        return shf_error_set(err, SHF_ERR_USAGE,
                             "give --fields once, with commas: --fields jpg,cls");
    if (flag < 0)
        return shf_options_set(args->options, name, value ? value : "true", err);
    if (!form && value)
        return shf_error_set(err, SHF_ERR_USAGE, "--%s takes no value", name);
    args->flags[flag] = value ? value : "";
    return SHF_OK;
}

static shf_status parse_short_option(cli_args *args, char **words, int *at, shf_error *err) {
    const char *word = words[*at];
    const cli_flag *flags = args->command->flags;
    for (size_t i = 0; flags[i].name; i++)
        if (flags[i].letter == word[1] && !word[2])
            return take_value(&args->flags[i], words, at, flags[i].value, err);
    return shf_error_set(err, SHF_ERR_USAGE,
                         "there is no option '%.80s'; options start with two dashes, and a file of "
                         "that name goes after --",
                         word);
}

/* Someone who looks at a dataset from inside a job expects to see all of it. */
static shf_status default_topology(shf_options *options, shf_error *err) {
    const char *rank = shf_options_get(options, "rank");
    const char *size = shf_options_get(options, "world-size");
    if (!rank && size && strcmp(size, "1") != 0)
        cli_warn("--world-size does nothing without --rank; reading everything");
    if (!rank)
        CLI_TRY(shf_options_set(options, "world-size", "1", err));
    bool detect = rank && (strcmp(rank, "auto") == 0 || !size || strcmp(size, "auto") == 0);
    if (!detect && !shf_options_get(options, "launcher"))
        CLI_TRY(shf_options_set(options, "launcher", "none", err));
    return SHF_OK;
}

shf_status cli_parse(cli_args *args, int count, char **words, shf_error *err) {
    args->sources = calloc((size_t)count + 1, sizeof *args->sources);
    if (!args->sources)
        return shf_error_set(err, SHF_ERR_NOMEM, "out of memory");
    CLI_TRY(shf_options_new(&args->options, NULL, err));
    bool only_sources = false;
    for (int at = 0; at < count && !args->help; at++) {
        const char *word = words[at];
        if (only_sources || word[0] != '-' || !word[1])
            args->sources[args->source_count++] = word;
        else if (strcmp(word, "--") == 0)
            only_sources = true;
        else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
            args->help = true;
        else if (word[1] == '-')
            CLI_TRY(parse_long_option(args, words, &at, err));
        else
            CLI_TRY(parse_short_option(args, words, &at, err));
    }
    if (args->help)
        return SHF_OK;
    if (!args->source_count)
        return shf_error_set(err, SHF_ERR_USAGE,
                             "name a source, as in: shardfeed %s 'train-{000..099}.tar'",
                             args->command->name);
    shf_options_on_warning(args->options, cli_on_warning, NULL);
    if (args->command->if_no_output && !cli_flag_value(args, "output"))
        return shf_error_set(err, SHF_ERR_USAGE, "%s", args->command->if_no_output);
    if (args->command->read_only)
        CLI_TRY(shf_options_set(args->options, "mode", NULL, err));
    if (args->command->all_ranks && !shf_options_get(args->options, "rank")) {
        args->all_ranks = true;
        CLI_TRY(shf_options_set(args->options, "rank", "0", err));
        if (!shf_options_get(args->options, "world-size"))
            CLI_TRY(shf_options_set(args->options, "world-size", "1", err));
    }
    return default_topology(args->options, err);
}
