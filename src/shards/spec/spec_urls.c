/* Turns a dataset's `shards`, `buckets` and `prefix` into URLs, replacing variables on the way. */
#include "io/local.h"
#include "io/url.h"
#include "shards/patterns/braces.h"
#include "shards/patterns/glob.h"
#include "shards/patterns/variables.h"
#include "shards/spec/spec_parser.h"
#include "util/util.h"

#include <inttypes.h>

typedef shf_spec_parser parser;

#define FAIL SHF_SPEC_FAIL

shf_status shf_spec_add_value(parser *p, shf_buf *out, const yaml_node_t *node, const char *key) {
    const char *text;
    SHF_TRY(shf_yaml_text(&text, &p->yaml, node, key, p->err));
    return shf_spec_locate(p, node, shf_variables_in_spec(out, text, p->text->folder, p->err));
}

shf_status shf_spec_add_pattern(parser *p, shf_buf *out, const yaml_node_t *node, const char *key) {
    SHF_AUTO_BUF replaced = {0};
    SHF_TRY(shf_spec_add_value(p, &replaced, node, key));
    while (replaced.size && replaced.data[replaced.size - 1] == '\n')
        shf_buf_cut(&replaced, replaced.size - 1);
    shf_expand_home(out, shf_buf_text(&replaced));
    return shf_buf_check(out, p->err);
}

shf_status shf_spec_add_plain(parser *p, shf_buf *out, const yaml_node_t *node, const char *key) {
    SHF_AUTO_BUF pattern = {0};
    SHF_CLEANUP(shf_braces_free) shf_braces *braces = NULL;
    uint64_t max_depth = p->context->config->max_brace_depth;
    SHF_TRY(shf_spec_add_pattern(p, &pattern, node, key));
    SHF_TRY(shf_spec_locate(p, node,
                            shf_braces_parse(&braces, shf_buf_text(&pattern), max_depth, p->err)));
    if (shf_braces_count(braces) > 1)
        return FAIL(p, node, "`%s` cannot be a pattern; move the braces into `shards`", key);
    shf_braces_expand(out, braces, 0);
    return shf_buf_check(out, p->err);
}

shf_status shf_spec_parse_bases(parser *p, shf_dataset *dataset, yaml_node_t *buckets) {
    SHF_AUTO_BUF base = {0};
    for (size_t i = 0; i < shf_max(shf_yaml_count(buckets), 1); i++) {
        shf_buf_set(&base, shf_buf_text(&p->prefix));
        if (i < shf_yaml_count(buckets))
            SHF_TRY(shf_spec_add_plain(p, &base, shf_yaml_item(&p->yaml, buckets, i), "buckets"));
        if (base.size > p->prefix.size)
            shf_buf_add_path(&base, "");
        SHF_TRY(shf_strings_add_buf(&dataset->bases, &base, p->err));
    }
    return SHF_OK;
}

void shf_spec_join_to_base(const parser *p, shf_buf *out, const char *base, const char *shard) {
    if (!shf_url_scheme_length(shard) || p->prefix.size)
        shf_braces_quote(out, shard[0] == '/' ? shf_buf_text(&p->prefix) : base);
    shf_buf_add_text(out, shard);
}

shf_status shf_spec_add_joined(parser *p, shf_urls *out, const char *base, const char *shard) {
    SHF_AUTO_BUF full = {0};
    shf_spec_join_to_base(p, &full, base, shard);
    SHF_TRY(shf_buf_check(&full, p->err));
    return shf_urls_add(out, p->context, full.data, p->err);
}

/* Adds a mirror's matches, as they would be named in the first mirror. */
static shf_status match_in_mirror(parser *p, shf_strings *out, const shf_strings *bases,
                                  size_t mirror, const char *shard) {
    const char *base = bases->items[mirror];
    SHF_AUTO_URLS found = {0};
    SHF_AUTO_STRINGS matches = {0};
    SHF_AUTO_BUF renamed = {0};
    SHF_TRY(shf_spec_add_joined(p, &found, base, shard));
    for (uint64_t i = 0; i < found.count; i++)
        SHF_TRY(shf_urls_get(&matches, &found, i, p->err));
    for (size_t i = 0; i < matches.count; i++) {
        bool inside = shf_starts_with(matches.items[i], base);
        shf_buf_set(&renamed, inside ? bases->items[0] : "");
        shf_buf_add_text(&renamed, matches.items[i] + (inside ? strlen(base) : 0));
        SHF_TRY(shf_strings_add_buf(out, &renamed, p->err));
    }
    return SHF_OK;
}

/* A mirror may be partial, so wildcards match what any of them has. */
static shf_status add_matches(parser *p, shf_dataset *dataset, const char *shard) {
    SHF_AUTO_STRINGS names = {0};
    for (size_t mirror = 0; mirror < dataset->bases.count; mirror++) {
        if (!shf_glob_can_list(dataset->bases.items[mirror]))
            continue;
        shf_status status = match_in_mirror(p, &names, &dataset->bases, mirror, shard);
        bool others_may_do = names.count || mirror + 1 < dataset->bases.count;
        if (others_may_do && (status == SHF_ERR_IO || status == SHF_ERR_UNSUPPORTED))
            shf_warn(p->context, status, "%s (using the other mirrors)", p->err->message);
        else if (!others_may_do || status != SHF_ERR_NOT_FOUND)
            SHF_TRY(status);
    }
    return shf_urls_add_set(&dataset->urls, &names, p->err);
}

static shf_status add_shards(parser *p, shf_dataset *dataset, const yaml_node_t *node) {
    SHF_AUTO_BUF shard = {0};
    SHF_TRY(shf_spec_add_pattern(p, &shard, node, "shards"));
    const char *text = shf_buf_text(&shard);
    if (!shard.size || (strchr(text, '\n') && !shf_starts_with(text, "pipe:")))
        return FAIL(p, node, "a shard's name must be one line; for several, use a list");
    if (shf_names_yaml(text))
        return FAIL(p, node,
                    "a spec must be the only item of `shards`; give it a dataset of its own");
    bool has_wildcards = false;
    for (size_t i = 0; i < dataset->bases.count && strpbrk(text, SHF_WILDCARDS); i++)
        has_wildcards |= shf_glob_can_list(dataset->bases.items[i]);
    if (has_wildcards && dataset->bases.count > 1 && !shf_names_json(text))
        return shf_spec_locate(p, node, add_matches(p, dataset, text));
    return shf_spec_locate(p, node,
                           shf_spec_add_joined(p, &dataset->urls, dataset->bases.items[0], text));
}

shf_status shf_spec_parse_shards(parser *p, shf_dataset *dataset, yaml_node_t *shards) {
    for (size_t i = 0; i < shf_yaml_count(shards); i++)
        SHF_TRY(add_shards(p, dataset, shf_yaml_item(&p->yaml, shards, i)));
    p->outermost->shards += dataset->urls.count;
    if (!dataset->urls.count)
        return FAIL(p, shards, "this dataset has no shard; name one, or remove the dataset");
    if (p->outermost->shards > p->context->config->max_shards)
        return FAIL(p, shards, "the spec has over %" PRIu64 " shards; raise `max-shards`",
                    p->context->config->max_shards);
    return SHF_OK;
}
