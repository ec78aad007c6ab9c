/* shardfeed pack: makes shards of folders, JSON Lines or CSV. */
#include "cli/cli.h"

/* Writes the list of classes. `*url` stays NULL if there is none, or no folder to write it to. */
static shf_status list_classes(const char **url, shf_writer *writer, const shf_folder *folder,
                               const shf_options *options, shf_error *err) {
    if (!shf_folder_class(folder, 0) || shf_options_get(options, "classes"))
        return SHF_OK;
    char *text = NULL;
    size_t size;
    FILE *list = open_memstream(&text, &size);
    for (size_t i = 0; list && shf_folder_class(folder, i); i++)
        fprintf(list, "%s\n", shf_folder_class(folder, i));
    bool complete = list && !ferror(list);
    if (list && fclose(list) != 0)
        complete = false;
    shf_status status = complete && text
                            ? shf_writer_attach(url, writer, ".classes.txt", text, size, err)
                            : shf_error_set(err, SHF_ERR_NOMEM, "out of memory");
    free(text);
    const char *advice =
        "the numbers follow the folders' sorted names, unless --classes gives a list";
    if (status == SHF_ERR_UNSUPPORTED)
        cli_warn("the shards go to no folder, so no list of classes is written; %s", advice);
    else if (!status && shf_options_get_number(options, "first-shard"))
        cli_warn("earlier shards may have numbered the classes differently; %s", advice);
    return status == SHF_ERR_UNSUPPORTED ? SHF_OK : status;
}

static shf_status refuse_own_input(const shf_writer *writer, const shf_folder *folder,
                                   const shf_options *options, shf_error *err) {
    const char *url = shf_options_get(options, "classes");
    if (url)
        CLI_TRY(shf_writer_check_input(writer, url, err));
    for (size_t i = 0; !cli_signal() && (url = shf_folder_file(folder, i)); i++)
        CLI_TRY(shf_writer_check_input(writer, url, err));
    return SHF_OK;
}

static shf_status write_all(shf_writer *writer, shf_folder *folder, const shf_options *options,
                            shf_error *err) {
    CLI_TRY(refuse_own_input(writer, folder, options, err));
    uint64_t count = shf_folder_sample_count(folder),
             limit = shf_options_get_number(options, "limit");
    shf_iter *samples;
    CLI_TRY(shf_folder_samples(&samples, folder, err));
    shf_status status = shf_iter_limit(&samples, limit, err);
    for (shf_sample *sample; !status && !(status = shf_iter_next_sample(&sample, samples, err));
         shf_sample_free(sample))
        status = cli_write(writer, sample, count < limit ? count : limit, err);
    shf_iter_free(samples);
    return status;
}

static shf_status run(cli_args *args, shf_error *err) {
    shf_context *context;
    shf_writer *writer;
    shf_folder *folder = NULL;
    const char *classes = NULL;
    char shown[256] = "";
    CLI_TRY(cli_open_context(&context, args, err));
    CLI_TRY(cli_open_writer(&writer, args, err));
    shf_status status =
        shf_folder_open_list(&folder, context, args->sources, args->source_count, err);
    if (!status)
        status = list_classes(&classes, writer, folder, args->options, err);
    if (classes)
        shf_text_redact(shown, sizeof shown, classes);
    if (!status)
        status = write_all(writer, folder, args->options, err);
    status = cli_close_writer(writer, status, err);
    if (!status && *shown)
        fprintf(stderr, "shardfeed: the classes are listed in %s\n", shown);
    shf_folder_free(folder);
    return status;
}

const cli_command cli_pack = {
    .name = "pack",
    .summary = "make shards of folders, JSON Lines or CSV",
    .details =
        "SOURCE is one or more local folders, JSON Lines or CSV files, or patterns. Files that\n"
        "share a key, such as a.jpg and a.json, become one sample, and so does each JSON line or\n"
        "CSV row. It also writes the manifest and the offsets. --shuffle permutes the samples by\n"
        "--seed. The same input always gives the same bytes.\n",
    .examples = "  shardfeed pack photos/ --class-folders --shuffle -o 'train-%06d.tar'\n"
                "  shardfeed pack corpus.jsonl.gz -o 's3://bucket/text-%04d.tar' --max-size 256M\n",
    .flags = {{"output", "PATTERN",
               "The shards, with %06d for their number; or - for standard output.", 'o'}},
    .run = run,
    .explains_source = true,
    .if_no_output = "name the shards to write, as in: -o 'train-%06d.tar'",
    .groups = CLI_STORAGE "packing writing threads shuffle seed limit include exclude rename "
                          "wait-warning length -batch-size -epoch-size -uneven ",
};
