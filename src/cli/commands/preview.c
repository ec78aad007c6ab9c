/* shardfeed preview: writes a contact sheet of what the model will see. */
#include "cli/cli.h"

enum { DEFAULT_COUNT = 36 };

static shf_status run(cli_args *args, shf_error *err) {
    uint64_t limit = shf_options_get_number(args->options, "limit");
    uint64_t count = limit == SHF_ENDLESS ? DEFAULT_COUNT : limit;
    shf_loader *loader;
    CLI_TRY(shf_options_set(args->options, "decode", "true", err));
    CLI_TRY(cli_open_loader(&loader, args, err));
    return shf_loader_preview(loader, cli_flag_value(args, "output"), count, err);
}

const cli_command cli_preview = {
    .name = "preview",
    .summary = "write a contact sheet of what the model will see",
    .details =
        "Shows the first 36 samples, or --limit, after the shuffle and --image. A name that ends\n"
        "with .html gives a page with their keys, labels and text too, which needs no other "
        "file.\n",
    .examples = "  shardfeed preview train.json --shuffle window --image train:224 -o sheet.png\n"
                "  shardfeed preview 'captions-{0..9}.tar' --limit 100 -o sheet.html\n",
    .flags = {{"output", "FILE", "The sheet, which ends with .png or .html.", 'o'}},
    .run = run,
    .read_only = true,
    .if_no_output = "name the sheet to write, as in: -o sheet.png, or -o sheet.html",
    .groups = CLI_READING,
};
