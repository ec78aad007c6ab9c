/* Parses a command's words, with the library's option table. */
#include "cli/cli.h"

#include <stdlib.h>
#include <string.h>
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

/* Parses "--name", "--no-name", "--name=value" or "--name value", starting at `words[*at]`. */
static shf_status parse_long_option(cli_args *args, int *at, int count, char **words,
                                    shf_error *err) {
    const char *word = words[*at] + 2, *equals = strchr(word, '=');
    const char *value = equals ? equals + 1 : NULL;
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
    const char *next = *at + 1 < count ? words[*at + 1] : "-";
    if (!value && strcmp(name, "shuffle") == 0 && (next[0] == '-' || access(next, F_OK) == 0) &&
        cli_has_group(args->command->groups, "writing"))
        value = "window";
    if (form && !value) {
        if (*at + 1 == count || strncmp(words[*at + 1], "--", 2) == 0)
            return shf_error_set(err, SHF_ERR_USAGE, "--%s needs a value: --%s %s", name, name,
                                 form);
        value = words[++*at];
    }
    const char *after = *at + 1 < count ? words[*at + 1] : "-";
    if (!form && !value && access(after, F_OK) != 0 &&
        (!after[strspn(after, "0123456789")] || strcmp(after, "true") == 0 ||
         strcmp(after, "false") == 0))
        return shf_error_set(err, SHF_ERR_USAGE,
                             "--%s is a switch, so it takes no '%.80s' after it", name, after);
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

static shf_status parse_short_option(cli_args *args, int *at, int count, char **words,
                                     shf_error *err) {
    const char *word = words[*at];
    for (const cli_flag *flag = args->command->flags; flag->name; flag++) {
        if (flag->letter != word[1] || word[2])
            continue;
        if (*at + 1 == count || strncmp(words[*at + 1], "--", 2) == 0)
            return shf_error_set(err, SHF_ERR_USAGE, "%s needs a value: %s %s", word, word,
                                 flag->value);
        args->flags[flag - args->command->flags] = words[++*at];
        return SHF_OK;
    }
    return shf_error_set(err, SHF_ERR_USAGE,
                         "there is no option '%.80s'; options start with two dashes, and a file of "
                         "that name goes after --",
                         word);
}

/* Someone who looks at a dataset from inside a job expects to see all of it. */
static shf_status default_topology(shf_options *options, shf_error *err) {
    const char *rank = shf_options_get(options, "rank");
    const char *size = shf_options_get(options, "world-size");
    shf_status status = SHF_OK;
    if (!rank && size && strcmp(size, "1") != 0) {
        shf_error warning;
        shf_error_set(&warning, SHF_ERR_USAGE,
                      "--world-size does nothing without --rank; reading everything");
        cli_warn(&warning, NULL);
    }
    if (!rank)
        status = shf_options_set(options, "world-size", "1", err);
    bool detect = rank && (strcmp(rank, "auto") == 0 || !size || strcmp(size, "auto") == 0);
    if (!status && !detect && !shf_options_get(options, "launcher"))
        status = shf_options_set(options, "launcher", "none", err);
    return status;
}

shf_status cli_parse(cli_args *args, int count, char **words, shf_error *err) {
    args->sources = calloc((size_t)count + 1, sizeof *args->sources);
    if (!args->sources)
        return shf_error_set(err, SHF_ERR_NOMEM, "out of memory");
    shf_status status = shf_options_new(&args->options, NULL, err);
    bool only_sources = false;
    for (int at = 0; at < count && !status && !args->help; at++) {
        const char *word = words[at];
        if (only_sources || word[0] != '-' || !word[1])
            args->sources[args->source_count++] = word;
        else if (strcmp(word, "--") == 0)
            only_sources = true;
        else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
            args->help = true;
        else if (word[1] == '-')
            status = parse_long_option(args, &at, count, words, err);
        else
            status = parse_short_option(args, &at, count, words, err);
    }
    if (status || args->help)
        return status;
    if (!args->source_count)
        return shf_error_set(err, SHF_ERR_USAGE,
                             "name a source, as in: shardfeed %s 'train-{000..099}.tar'",
                             args->command->name);
    shf_options_on_warning(args->options, cli_warn, NULL);
    if (args->command->all_ranks && !shf_options_get(args->options, "rank")) {
        args->all_ranks = true;
        status = shf_options_set(args->options, "rank", "0", err);
        if (!status && !shf_options_get(args->options, "world-size"))
            status = shf_options_set(args->options, "world-size", "1", err);
    }
    return status ? status : default_topology(args->options, err);
}

void cli_args_free(cli_args *args) {
    shf_options_free(args->options);
    free((void *)args->sources);
}
