/* Prints docs/options.md from the table of options. `make options-page` runs it. */
#include <shardfeed/shardfeed.h>

#include <stdio.h>
#include <string.h>

/* A bar would end the cell, even in code. */
static void put_cell(const char *text, const char *quote) {
    printf("| %s", text[0] ? quote : "");
    for (const char *at = text; *at; at++)
        printf("%s%c", *at == '|' ? "\\" : "", *at);
    printf("%s ", text[0] ? quote : "");
}

int main(void) {
    puts("# Options\n\n"
         "<!-- Generated from src/core/options/option_table.c by `make options-page`. -->\n\n"
         "An option has the same name in C (`\"world-size=8\"`) and on the command line\n"
         "(`--world-size 8`). A switch is turned on by its name alone, and off with `NAME=false` "
         "or\n"
         "`--no-NAME`.\n\n"
         "Numbers may be written as `1e6` or `1.28M`. In a size, `K`, `M`, `G` and `KiB`, `MiB`, "
         "`GiB`\n"
         "are powers of 1024, and `kB`, `MB`, `GB` powers of 1000. Seconds may have a fraction, or "
         "a\n"
         "unit: `ms`, `s`, `m`, `h`.");
    const char *group = "";
    const shf_option_info *info;
    for (size_t i = 0; (info = shf_option_at(i)); i++) {
        if (strcmp(group, info->group) != 0)
            printf("\n## %c%s\n\n| option | value | default | meaning |\n|---|---|---|---|\n",
                   info->group[0] - 'a' + 'A', info->group + 1);
        group = info->group;
        put_cell(info->name, "`");
        put_cell(info->value ? info->value : "switch", "");
        put_cell(info->default_value, "`");
        put_cell(info->help, "");
        puts("|");
    }
    return fflush(stdout) != 0;
}
