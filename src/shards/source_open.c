/* Opens a source: finds from its form whether it is a list, a spec or a watched directory. */
#include "io/cache/cache.h"
#include "io/url.h"
#include "shards/patterns/glob.h"
#include "shards/spec.h"

#include <unistd.h>

static bool names_yaml(const char *url) {
    return shf_url_has_suffix(url, ".yaml") || shf_url_has_suffix(url, ".yml");
}

/* Opens a spec or a manifest. A spec may be in JSON too, and then only its text shows which it is.
 */
static shf_status open_file(shf_source **out, shf_context *context, const char *url,
                            shf_error *err) {
    shf_io io = shf_io_of(context);
    shf_buf text = {0};
    shf_urls urls = {0};
    shf_status status;
    if (names_yaml(url)) {
        status = shf_read_url(&text, &io, url, SHF_MAX_SPEC_SIZE, err);
        status = shf_cache_fallback(&text, &io, url, status, err);
    } else {
        status = shf_json_fetch(&text, context, url, err);
    }
    if (!status && (names_yaml(url) || !shf_json_is_manifest(&text)))
        status = shf_spec_open_text(out, context, url, &text, err);
    else if (!status && !(status = shf_urls_add_manifest(&urls, context, url, &text, err)))
        status = shf_list_open(out, context, &urls, err);
    shf_urls_free(&urls);
    shf_buf_free(&text);
    return status;
}

static shf_status open_list(shf_source **out, shf_context *context, const shf_strings *patterns,
                            shf_error *err) {
    shf_urls urls = {0};
    shf_status status = SHF_OK;
    for (size_t i = 0; i < patterns->count && !status; i++)
        status = shf_urls_add(&urls, context, patterns->items[i], err);
    if (!status)
        status = shf_list_open(out, context, &urls, err);
    shf_urls_free(&urls);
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
    bool watching = context->config->mode != SHF_MODE_NONE;
    bool single = false; /* the source is one URL, and may be a spec, a manifest or watched */
    shf_status status = SHF_OK;
    bool json = patterns->count == 1 && shf_names_json(patterns->items[0]) &&
                (!shf_glob_applies(patterns->items[0]) || access(patterns->items[0], F_OK) == 0);
    if (patterns->count == 1 && (spec || json || watching))
        status = shf_pattern_single(&single, &url, patterns->items[0], context->config, err);
    bool is_directory = single && shf_url_is_directory(&path, shf_buf_text(&url));

    if (!status && path.failed) {
        status = shf_error_nomem(err);
    } else if (!status && watching) {
        status = is_directory ? shf_watch_open(out, context, path.data, err)
                              : watch_usage_error(patterns, err);
    } else if (!status && spec && !single) {
        status = shf_fail(err, SHF_ERR_USAGE,
                          "a spec must be the only source; add the others to it as datasets");
        shf_error_locate(err, spec, -1, NULL);
    } else if (!status) {
        status = single && !is_directory ? open_file(out, context, url.data, err)
                                         : open_list(out, context, patterns, err);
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
