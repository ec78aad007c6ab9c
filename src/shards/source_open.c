/* Opens a source: finds from its form whether it is a list, a spec or a watched directory. */
#include "io/url.h"
#include "shards/patterns/glob.h"
#include "shards/spec/spec.h"

#include <unistd.h>

static shf_status check_no_split(const shf_context *context, shf_error *err) {
    if (!context->config->split[0])
        return SHF_OK;
    return shf_fail(
        err, SHF_ERR_USAGE,
        "`split` chooses among a spec's `splits`, and this source is no spec; leave it out");
}

/* Opens a spec or a manifest. If the file is JSON, only its text shows which it is. */
static shf_status open_file(shf_source **out, shf_context *context, const char *url,
                            shf_error *err) {
    SHF_AUTO_BUF text = {0};
    SHF_AUTO_URLS urls = {0};
    SHF_TRY(shf_spec_fetch(&text, context, url, err));
    if (!shf_names_yaml(url))
        SHF_TRY(shf_json_check_form(&text, url, err));
    if (shf_names_yaml(url) || !shf_json_is_manifest(&text))
        return shf_spec_open_text(out, context, url, &text, err);
    SHF_TRY(check_no_split(context, err));
    SHF_TRY(shf_urls_add_manifest(&urls, context, url, &text, err));
    return shf_list_open(out, context, &urls, err);
}

static shf_status open_list(shf_source **out, shf_context *context, const shf_strings *patterns,
                            shf_error *err) {
    SHF_AUTO_URLS urls = {0};
    for (size_t i = 0; i < patterns->count; i++)
        SHF_TRY(shf_urls_add(&urls, context, patterns->items[i], err));
    return shf_list_open(out, context, &urls, err);
}

static shf_status open_patterns(shf_source **out, shf_context *context, const shf_strings *patterns,
                                shf_error *err) {
    SHF_AUTO_BUF url = {0}, path = {0};
    const char *spec = NULL;
    for (size_t i = 0; i < patterns->count; i++)
        spec = shf_names_yaml(patterns->items[i]) ? patterns->items[i] : spec;
    bool watching = context->config->mode != SHF_MODE_NONE;
    bool single = false; /* the source is one URL, and may be a spec, a manifest or watched */
    bool json = patterns->count == 1 && shf_names_json(patterns->items[0]) &&
                (!shf_glob_applies(patterns->items[0]) || access(patterns->items[0], F_OK) == 0);
    if (patterns->count == 1 && (spec || json || watching))
        SHF_TRY(shf_pattern_single(&single, &url, patterns->items[0], context->config, err));
    bool is_directory = single && shf_url_is_directory(&path, shf_buf_text(&url));
    SHF_TRY(shf_buf_check(&path, err));

    if (!spec && (!single || is_directory))
        SHF_TRY(check_no_split(context, err));
    if (watching && !is_directory)
        return shf_fail_at(
            err, patterns->count == 1 ? patterns->items[0] : "", SHF_ERR_USAGE,
            "`mode` watches one directory, which must exist; name one, or drop `mode`");
    if (watching && context->config->join->count)
        return shf_fail(err, SHF_ERR_USAGE,
                        "`join` needs a fixed list of shards to pair with side-cars; drop `mode`");
    if (watching)
        return shf_watch_open(out, context, path.data,
                              (shf_watch_setup){.mode = context->config->mode}, err);
    if (spec && !single)
        return shf_fail_at(err, spec, SHF_ERR_USAGE,
                           "a spec must be the only source; add the others to it as datasets");
    return single && !is_directory ? open_file(out, context, url.data, err)
                                   : open_list(out, context, patterns, err);
}

shf_status shf_source_open_list(shf_source **out, shf_context *context, const char *const *sources,
                                size_t count, shf_error *err) {
    SHF_AUTO_STRINGS patterns = {0};
    shf_error own;
    err = err ? err : &own;
    *out = NULL;
    SHF_TRY(shf_context_check(context, err));
    for (size_t i = 0; i < count; i++)
        SHF_TRY(shf_split_source(&patterns, sources[i], err));
    return open_patterns(out, context, &patterns, err);
}

shf_status shf_source_open(shf_source **out, shf_context *context, const char *source,
                           shf_error *err) {
    return shf_source_open_list(out, context, &source, 1, err);
}
