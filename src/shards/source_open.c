/* Opens a source by its form. */
#include "io/url.h"
#include "shards/patterns/glob.h"
#include "shards/spec.h"
#include "shards/watch/watch.h"
#include "tar/formats/archive.h"

#include <unistd.h>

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

static bool names_yaml(const char *url) {
    return shf_url_has_suffix(url, ".yaml") || shf_url_has_suffix(url, ".yml");
}

/* A spec may be in JSON too, so only its text tells it from a manifest. */
static shf_status open_file(shf_source **out, shf_context *context, const char *url,
                            shf_error *err) {
    if (names_yaml(url))
        return shf_spec_open_url(out, context, url, err);
    shf_buf text = {0};
    shf_status status = shf_json_fetch(&text, context, url, err);
    if (!status)
        status = shf_json_is_manifest(&text) ? shf_list_open_manifest(out, context, url, &text, err)
                                             : shf_spec_open_text(out, context, url, &text, err);
    shf_buf_free(&text);
    return status;
}

static shf_status watch_usage_error(const shf_strings *patterns, shf_error *err) {
    shf_error_set(err, SHF_ERR_USAGE,
                  "`mode` watches one directory, which must exist; name one, or drop `mode`");
    if (patterns->count == 1)
        shf_error_locate(err, patterns->items[0], -1, NULL);
    return SHF_ERR_USAGE;
}

static shf_status open_patterns(shf_source **out, shf_context *context, const shf_strings *patterns,
                                shf_error *err) {
    shf_buf url = {0}, path = {0};
    const char *spec = NULL;
    for (size_t i = 0; i < patterns->count; i++)
        spec = names_yaml(patterns->items[i]) ? patterns->items[i] : spec;
    bool watching = context->config->mode != SHF_MODE_NONE, single = false;
    shf_status status = SHF_OK;
    bool json = patterns->count == 1 && shf_names_json(patterns->items[0]) &&
                (!shf_glob_applies(patterns->items[0]) || access(patterns->items[0], F_OK) == 0);
    if (patterns->count == 1 && (spec || json || watching))
        status = shf_pattern_single(&single, &url, patterns->items[0], context->config, err);
    bool is_directory = single && shf_url_is_directory(&path, shf_buf_text(&url));

    if (!status && path.failed) {
        status = shf_error_nomem(err);
    } else if (!status && watching) {
        status = is_directory ? shf_watch_open(out, context, path.data, is_unfinished, err)
                              : watch_usage_error(patterns, err);
    } else if (!status && spec && !single) {
        status = shf_fail(err, SHF_ERR_USAGE,
                          "a spec must be the only source; add the others to it as datasets");
        shf_error_locate(err, spec, -1, NULL);
    } else if (!status) {
        status = single && !is_directory ? open_file(out, context, url.data, err)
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
