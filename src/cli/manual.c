/* Prints the manual page and the Bash completion, from the tables of commands and options. */
#include "cli/cli.h"

/* Escapes `text` so that nothing in it starts a roff request or escape. Backquotes become bold. */
static void put_roff(const char *text) {
    static const char special[] = "\\-'", *const escapes[] = {"\\e", "\\-", "\\(aq"};
    bool bold = false;
    for (const char *at = text; *at; at++) {
        if (at == text || at[-1] == '\n')
            fputs("\\&", stdout);
        if (*at == '`') {
            bold = !bold;
            fputs(bold ? "\\fB" : "\\fR", stdout);
        } else if (strchr(special, *at)) {
            fputs(escapes[strchr(special, *at) - special], stdout);
        } else {
            putchar(*at);
        }
    }
}

static void put_entry(const char *name, const char *value, const char *help,
                      const char *default_value) {
    char head[128];
    snprintf(head, sizeof head, "`--%s` %s\n", name, value ? value : "");
    puts(".TP");
    put_roff(head);
    put_roff(help);
    if (*default_value && value) {
        fputs(" Default: ", stdout);
        put_roff(default_value);
    }
    putchar('\n');
}

void cli_put_manual(void) {
    printf(
        ".TH SHARDFEED 1 \"\" \"shardfeed %s\"\n.SH NAME\nshardfeed \\- make, check and read "
        "WebDataset tar shards\n"
        ".SH SYNOPSIS\n.B shardfeed\n.I COMMAND SOURCE...\n.RI [ OPTIONS ]\n.SH DESCRIPTION\n.nf\n",
        shf_version());
    put_roff(cli_source_help);
    puts(".fi\n.SH COMMANDS");
    for (size_t i = 0; cli_commands[i]; i++) {
        printf(".SS %s\n", cli_commands[i]->name);
        put_roff(cli_commands[i]->details);
        puts(".PP\n.nf");
        put_roff(cli_commands[i]->examples);
        puts(".fi");
        for (const cli_flag *flag = cli_commands[i]->flags; flag->name; flag++)
            put_entry(flag->name, flag->value, flag->help, "");
    }
    puts(".SH OPTIONS\nA switch is turned off with \\fB\\-\\-no\\-\\fINAME\\fR.");
    const shf_option_info *info;
    for (size_t i = 0; (info = shf_option_at(i)); i++) {
        if (!i || strcmp(shf_option_at(i - 1)->group, info->group) != 0)
            printf(".SS %s\n", info->group);
        put_entry(info->name, info->value, info->help, info->default_value);
    }
    puts(".SH TRANSFORMS\nThe operations of \\fB\\-\\-transform\\fR. Each also takes \\fBp\\fR, "
         "the probability that it runs.");
    const shf_operation *operation;
    for (size_t i = 0; (operation = shf_operation_at(i)); i++) {
        puts(".TP");
        put_roff(operation->signature);
        putchar('\n');
        put_roff(operation->help ? operation->help : "");
        putchar('\n');
    }
    puts(".SH EXIT STATUS\n0 when done, 1 for bad data or I/O, and 2 for bad usage.");
}

/* Prints the completions for a form such as "N|auto" or "fail|warn|skip". */
static void put_choices(const shf_option_info *info) {
    const char *form = info->value;
    if (!form || !strchr(form, '|'))
        return;
    printf("    --%s) words='", info->name);
    for (size_t length; *form; form += length + (form[length] == '|')) {
        length = strcspn(form, "|");
        if (*form >= 'a')
            printf("%.*s ", (int)strcspn(form, "|N"), form);
    }
    puts("' ;;");
}

void cli_put_completion(void) {
    const shf_option_info *info;
    fputs("# Bash completion for shardfeed.\n_shardfeed() {\n    local "
          "word=${COMP_WORDS[COMP_CWORD]} words=\n"
          "    if [ \"$COMP_CWORD\" = 1 ]; then\n        words='help",
          stdout);
    for (size_t i = 0; cli_commands[i]; i++)
        printf(" %s", cli_commands[i]->name);
    puts("'\n    elif [[ $word == -* ]]; then\n    case ${COMP_WORDS[1]} in");
    for (size_t i = 0; cli_commands[i]; i++) {
        printf("    %s) words='--help", cli_commands[i]->name);
        for (const cli_flag *flag = cli_commands[i]->flags; flag->name; flag++)
            printf(" --%s", flag->name);
        for (size_t j = 0; (info = shf_option_at(j)); j++)
            if (cli_uses_option(cli_commands[i]->groups, info))
                printf(" --%s", info->name);
        puts("' ;;");
    }
    puts("    esac\n    else\n    case ${COMP_WORDS[COMP_CWORD - 1]} in");
    for (size_t i = 0; (info = shf_option_at(i)); i++)
        put_choices(info);
    puts("    esac\n    fi\n    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n}\n"
         "complete -o default -F _shardfeed shardfeed");
}
