/* Prints the help, from the table of commands and the library's table of options. */
#include "cli/cli.h"

enum { WIDTH = 96, HELP_COLUMN = 30 };

const char cli_source_help[] =
    "SOURCE is one or more URL patterns, a spec (.yaml), a manifest (.json), or a directory:\n"
    "  'train-{000..099}.tar'   'data/*.tgz'   'a.tar::b.tar'   '${DATA}/x.tar'\n"
    "  'https://example.org/{0..9}.tar'   's3://bucket/*.tar'   'pipe:ssh host cat a.tar'   -\n";

/* Continues a line that is at `column`, wrapping to HELP_COLUMN. Returns the last column. */
static int put_words(const char *text, int column) {
    while (*text) {
        int length = (int)strcspn(text, " ");
        if (column + 1 + length > WIDTH) {
            putchar('\n');
            column = 0;
        }
        column +=
            printf("%*s%.*s", column < HELP_COLUMN ? HELP_COLUMN - column : 1, "", length, text);
        text += length + (text[length] == ' ');
    }
    return column;
}

static void put_flag(const char *name, const char *value, const char *help,
                     const char *default_value) {
    int column = printf("  --%s%s%s", name, value ? " " : "", value ? value : "");
    column = put_words(help, column < HELP_COLUMN - 1 ? column : WIDTH);
    if (default_value[0] && strcmp(default_value, "false") != 0) {
        char bracketed[96];
        snprintf(bracketed, sizeof bracketed, "[%s]", default_value);
        put_words(bracketed, column);
    }
    putchar('\n');
}

bool cli_has_group(const char *groups, const char *group) {
    char word[64];
    snprintf(word, sizeof word, " %s ", group);
    return !groups || strstr(groups, word);
}

bool cli_uses_option(const char *groups, const shf_option_info *option) {
    char left_out[64];
    snprintf(left_out, sizeof left_out, "-%s", option->name);
    if (groups && cli_has_group(groups, left_out))
        return false;
    return cli_has_group(groups, option->group) || cli_has_group(groups, option->name);
}

void cli_help_options(const char *groups) {
    const char *group = "";
    const shf_option_info *info;
    puts("Options, with their defaults. A switch is turned off with --no-NAME.");
    for (size_t i = 0; (info = shf_option_at(i)); i++) {
        if (!cli_uses_option(groups, info))
            continue;
        if (strcmp(group, info->group) != 0)
            printf("\n%s:\n", info->group);
        group = info->group;
        put_flag(info->name, info->value, info->help, info->default_value);
    }
}

void cli_help_transforms(void) {
    const shf_operation *each;
    puts("A transform is a field and a chain of operations, as in:\n"
         "  --transform 'jpg | resize(256, interpolation=bicubic) | center_crop(224) | chw'\n"
         "  --transform 'label = json | get(label)'\n\n"
         "Every operation also takes p, the probability that it runs.\n");
    for (size_t i = 0; (each = shf_operation_at(i)); i++) {
        printf("  %s", each->signature);
        put_words(each->help ? each->help : "", WIDTH);
        putchar('\n');
    }
}

void cli_help(FILE *to) {
    fputs("shardfeed feeds training loops from WebDataset tar shards.\n\n"
          "Usage: shardfeed COMMAND SOURCE... [OPTIONS]\n\nCommands:\n",
          to);
    for (size_t i = 0; cli_commands[i]; i++)
        fprintf(to, "  %-8s %s\n", cli_commands[i]->name, cli_commands[i]->summary);
    fprintf(to, "\n%s\nExamples:\n", cli_source_help);
    for (size_t i = 0; cli_commands[i]; i++)
        fprintf(to, "%.*s\n", (int)strcspn(cli_commands[i]->examples, "\n"),
                cli_commands[i]->examples);
    fputs("\nMore: shardfeed COMMAND --help, shardfeed help options|transforms|man|completion,\n"
          "      shardfeed --version\n"
          "Exit status: 0 done, 1 bad data or I/O, 2 bad usage.\n",
          to);
}

void cli_help_command(const cli_command *command) {
    printf("Usage: shardfeed %s SOURCE... [OPTIONS]\n\n%s\n", command->name, command->details);
    if (!command->explains_source)
        printf("%s\n", cli_source_help);
    printf("Examples:\n%s\n", command->examples);
    for (const cli_flag *flag = command->flags; flag->name; flag++) {
        char name[64];
        snprintf(name, sizeof name, flag->letter ? "%s, -%c" : "%s", flag->name, flag->letter);
        put_flag(name, flag->value, flag->help, "");
    }
    if (command->flags[0].name)
        putchar('\n');
    cli_help_options(command->groups);
}
