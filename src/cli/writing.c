/* What the commands that write shards share. */
#include "cli/cli.h"

static uint64_t samples, bytes;

shf_status cli_open_writer(shf_writer **out, const cli_args *args, shf_error *err) {
    /* With `seed=random`, the writer would draw and report a second seed. */
    CLI_TRY(shf_options_set(args->options, "seed", NULL, err));
    if (!shf_options_get(args->options, "manifest") &&
        shf_options_get_number(args->options, "retain") == UINT64_MAX)
        CLI_TRY(shf_options_set(args->options, "manifest", "auto", err));
    CLI_TRY(shf_writer_open(out, cli_flag_value(args, "output"), args->options, err));
    cli_cancel_writer_on_signal(*out);
    return SHF_OK;
}

shf_status cli_write(shf_writer *writer, const shf_sample *sample, uint64_t total, shf_error *err) {
    shf_status status = shf_writer_write(writer, sample, err);
    /* If the writer refuses a sample, the error is in the shard that the sample came from. */
    if (status == SHF_ERR_USAGE && err->offset >= 0)
        status = err->status = SHF_ERR_FORMAT;
    for (size_t i = 0; i < shf_sample_field_count(sample); i++)
        bytes += shf_sample_field(sample, i)->size;
    cli_progress(++samples, total, "samples", bytes);
    return status;
}

shf_status cli_close_writer(shf_writer *writer, shf_status status, shf_error *err) {
    char manifest[256];
    if (status == SHF_END && !samples)
        status = shf_error_set(err, SHF_ERR_EMPTY,
                               "there is no sample to write; check the source and the options");
    else if (status == SHF_END)
        status = shf_writer_flush(writer, err);
    cli_progress_clear();
    if (status) {
        shf_writer_retract(writer);
    } else {
        shf_text_redact(manifest, sizeof manifest, shf_writer_manifest(writer));
        fprintf(stderr, "shardfeed: wrote %s (%s) into %s%s%s\n", cli_count(samples, "sample").text,
                cli_bytes((double)bytes).text,
                cli_count(shf_writer_shard_count(writer), "shard").text, *manifest ? ", and " : "",
                manifest);
    }
    cli_cancel_writer_on_signal(NULL);
    shf_writer_free(writer);
    return status;
}
