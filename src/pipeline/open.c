/* Opens a source by its form. */
#include "io/url.h"
#include "shards/spec.h"
#include "shards/watch.h"
#include "tar/member.h"

static bool is_unfinished(shf_context *context, const char *path) {
    shf_io io = shf_io_of(context);
    shf_archive *archive;
    shf_error error;
    shf_status status = shf_archive_open(&archive, &io, path, &error);
    while (!status)
        status = archive->ops->next(archive, &error);
    bool unfilled = archive && archive->suspect;
    shf_archive_close(archive);
    return status == SHF_ERR_TRUNCATED || unfilled;
}

static bool names_a_spec(const char *url) {
    return shf_url_has_suffix(url, ".yaml") || shf_url_has_suffix(url, ".yml") ||
           shf_url_has_suffix(url, ".json");
}

static shf_status refuse_watching(const shf_strings *patterns, shf_error *err) {
    shf_error_set(err, SHF_ERR_USAGE,
                  "`mode` watches one directory, which must exist; name one, or drop `mode`");
    if (patterns->count == 1)
        shf_error_place(err, patterns->items[0], -1, NULL);
    return SHF_ERR_USAGE;
}

static shf_status open_patterns(shf_source **out, shf_context *context, const shf_strings *patterns,
                                shf_error *err) {
    shf_buf url = {0}, path = {0};
    const char *spec = NULL;
    for (size_t i = 0; i < patterns->count; i++)
        spec = names_a_spec(patterns->items[i]) ? patterns->items[i] : spec;
    bool watching = context->config->mode != SHF_MODE_NONE, single = false;
    shf_status status = SHF_OK;
    if (patterns->count == 1 && (spec || watching))
        status = shf_pattern_single(&single, &url, patterns->items[0], context->config, err);
    bool is_directory = single && shf_url_is_directory(&path, shf_buf_text(&url));

    if (!status && path.failed) {
        status = shf_error_nomem(err);
    } else if (!status && watching) {
        status = is_directory ? shf_watch_open(out, context, path.data, is_unfinished, err)
                              : refuse_watching(patterns, err);
    } else if (!status && spec && !single) {
        status = shf_fail(err, SHF_ERR_USAGE,
                          "a spec must be the only source; add the others to it as datasets");
        shf_error_place(err, spec, -1, NULL);
    } else if (!status) {
        status = spec && !is_directory ? shf_spec_open_url(out, context, url.data, err)
                                       : shf_list_open(out, context, patterns, err);
    }
    shf_buf_free(&url);
    shf_buf_free(&path);
    return status;
}

shf_status shf_source_open_list(shf_source **out, shf_context *context, const char *const *sources,
                                size_t count, shf_error *err) {
    shf_strings patterns = {0};
    shf_error own;
    err = err ? err : &own;
    shf_status status = shf_context_check(context, err);
    *out = NULL;
    for (size_t i = 0; i < count && !status; i++)
        status = shf_split_source(&patterns, sources[i], err);
    if (!status)
        status = open_patterns(out, context, &patterns, err);
    shf_strings_free(&patterns);
    return status;
}

shf_status shf_source_open(shf_source **out, shf_context *context, const char *source,
                           shf_error *err) {
    return shf_source_open_list(out, context, &source, 1, err);
}
