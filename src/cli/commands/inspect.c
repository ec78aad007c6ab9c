/* shardfeed inspect: prints the names, types and shapes in a torch file, or in one sample. */
#include "cli/cli.h"

#include <sys/stat.h>

enum { MAX_SHOWN = 60 };

typedef struct printer {
    bool json;
    const char *field; /* or "" */
} printer;

static void put_detail(const shf_value *leaf) {
    char start[MAX_SHOWN + 1];
    if (leaf->tensor) {
        cli_put_shape(leaf->tensor);
    } else if (leaf->kind == SHF_VALUE_TEXT) {
        size_t length = shf_text_escape(start, sizeof start, leaf->data, SHF_ESCAPE_TERMINAL);
        printf("%s%s", start, length > MAX_SHOWN ? "..." : "");
    } else if (leaf->data) {
        printf("%zu", leaf->size);
    } else if (leaf->kind == SHF_VALUE_REAL) {
        printf("%g", leaf->real);
    } else if (leaf->kind == SHF_VALUE_BOOL) {
        fputs(leaf->integer ? "true" : "false", stdout);
    } else if (leaf->kind == SHF_VALUE_INTEGER) {
        printf("%" PRId64, leaf->integer);
    }
}

static shf_status put_leaf(const char *path, const shf_value *leaf, void *user, shf_error *err) {
    const printer *self = user;
    char *name;
    shf_status status = SHF_OK;
    if (asprintf(&name, "%s%s%s", self->field, *self->field && *path ? "." : "", path) < 0)
        return shf_error_set(err, SHF_ERR_NOMEM, "out of memory");
    if (self->json) {
        status = cli_put_json_leaf(name, leaf, err);
    } else {
        cli_put_name(name);
        printf("\t%s\t", cli_type_name(leaf));
        put_detail(leaf);
    }
    putchar('\n');
    free(name);
    return status ? status : cli_check_output(false, err);
}

static shf_status put_text(const char *name, const char *text, printer *out, shf_error *err) {
    const shf_value value = {.kind = SHF_VALUE_TEXT, .data = text, .size = strlen(text)};
    return put_leaf(name, &value, out, err);
}

/* Returns SHF_SKIP if the source is not a model, and so may be shards. */
static shf_status inspect_model(const cli_args *args, printer *out, shf_error *err) {
    const char *url = args->sources[0], *dot = strrchr(url, '.'),
               *name = cli_flag_value(args, "name");
    size_t length = dot ? strcspn(dot, "?") : 0;
    struct stat info;
    bool must_be_model =
        name || cli_flag_value(args, "model") ||
        (length >= 3 && (strncmp(dot, ".pth", length) == 0 || strncmp(dot, ".ckpt", length) == 0 ||
                         strncmp(dot, ".bin", length) == 0));
    bool folder =
        (stat(url, &info) == 0 && S_ISDIR(info.st_mode)) || (*url && url[strlen(url) - 1] == '/');
    if (args->source_count > 1 || (!must_be_model && !folder))
        return SHF_SKIP;
    shf_context *context;
    shf_model *model;
    unsigned flags = cli_flag_value(args, "checksums") ? 0 : SHF_MODEL_SHAPES_ONLY;
    CLI_TRY(cli_open_context(&context, args, err));
    shf_status status = shf_model_open(&model, context, url, name, flags, err);
    if (status)
        return status == SHF_ERR_NOT_FOUND && !must_be_model ? SHF_SKIP : status;
    status = shf_value_walk(shf_model_value(model), put_leaf, out, err);
    for (size_t i = 0; !status && shf_model_other_file(model, i); i++)
        status = put_text("(other file)", shf_model_other_file(model, i), out, err);
    shf_model_free(model);
    return status;
}

static bool has_key(const shf_sample *sample, void *key) {
    return strcmp(shf_sample_key(sample), key) == 0;
}

static shf_status no_sample(const cli_args *args, const char *key, shf_error *err) {
    char source[256], name[256];
    const char *others = args->source_count > 1 ? " and the other sources" : "";
    shf_text_redact(source, sizeof source, args->sources[0]);
    if (!key)
        return shf_error_set(err, SHF_ERR_NOT_FOUND,
                             "%s%s: there is no sample; check the name and the options", source,
                             others);
    shf_text_escape(name, sizeof name, key, SHF_ESCAPE_TERMINAL);
    return shf_error_set(err, SHF_ERR_NOT_FOUND,
                         "%s%s: no sample has the key '%s'; `shardfeed ls` lists the keys", source,
                         others, name);
}

static shf_status inspect_sample(cli_args *args, printer *out, shf_error *err) {
    const char *key = cli_flag_value(args, "key");
    shf_loader *loader;
    shf_batch *batch;
    CLI_TRY(shf_options_set(args->options, "decode", "true", err));
    CLI_TRY(cli_open_loader(&loader, args, err));
    if (key)
        CLI_TRY(shf_loader_set_filter(loader, has_key, (void *)key, err));
    /* Closing now stops the reading ahead, and reports any skips before the sample is printed. */
    shf_status status = cli_close_session(args, shf_loader_next(&batch, loader, err), err);
    if (status)
        return status == SHF_END ? no_sample(args, key, err) : status;
    const shf_sample *sample = shf_batch_sample(batch, 0);
    const shf_field *field;
    status = put_text("__key__", shf_sample_key(sample), out, err);
    for (size_t i = 0; !status && (field = shf_sample_field(sample, i)); i++) {
        const shf_value *value = shf_sample_value(sample, i),
                        plain = {.kind = SHF_VALUE_BYTES, .data = field->data, .size = field->size};
        out->field = field->name;
        status = shf_value_walk(value ? value : &plain, put_leaf, out, err);
    }
    shf_batch_free(batch);
    return status;
}

static shf_status run(cli_args *args, shf_error *err) {
    printer out = {cli_flag_value(args, "json"), ""};
    shf_status status = inspect_model(args, &out, err);
    return status == SHF_SKIP ? inspect_sample(args, &out, err) : status;
}

const cli_command cli_inspect = {
    .name = "inspect",
    .summary = "print the names, types and shapes in a sample or a torch file",
    .details =
        "Decodes the first sample, or the one with --key, and prints a line for each value: its\n"
        "name, its type, and its shape, size or value. A .pt, .pth, .ckpt or .bin file, or a\n"
        "model's folder, is read as from torch.save or TorchScript; no code in it runs.\n",
    .examples = "  shardfeed inspect 'train-{000..099}.tar' --key n01440764_18\n"
                "  shardfeed inspect s3://bucket/run/checkpoint.pt\n",
    .flags = {{"key", "KEY", "The sample to show.", 0},
              {"model", NULL, "Read SOURCE as a torch file, whatever its name.", 0},
              {"name", "NAME", "Which file of a model's folder to read.", 0},
              {"checksums", NULL, "Read a model's tensors too, so that --json has their crc32.", 0},
              {"json", NULL, "Print an object a line.", 0}},
    .run = run,
    .read_only = true,
    .groups = CLI_READING,
};
