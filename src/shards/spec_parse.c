/* Reads a spec's YAML into datasets. specs/spec.schema.json describes the same format. */
#include "io/url.h"
#include "shards/patterns/braces.h"
#include "shards/patterns/glob.h"
#include "shards/patterns/variables.h"
#include "shards/spec.h"
#include "util/text/text.h"
#include "util/text/yaml.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdlib.h>

enum { DATASETS, PREFIX, DEFAULT_BUCKETS, EXHAUSTED, TOP_KEYS };
static const char *const top_keys[] = {"datasets", "prefix", "buckets", "exhausted"};

enum { SHARDS, NAME, BUCKETS, CHOOSE, RESAMPLE, WEIGHT, TRANSFORM, MASKS, JOIN, DATASET_KEYS };
static const char *const dataset_keys[] = {"shards", "name",      "buckets", "choose", "resample",
                                           "weight", "transform", "masks",   "join"};

typedef struct parser {
    shf_yaml yaml;
    shf_context *context;
    const shf_spec_text *text;
    yaml_node_t *top[TOP_KEYS];
    shf_buf prefix;
    uint64_t shards; /* in the datasets so far */
    shf_error *err;
} parser;

#define FAIL(p, node, ...) shf_yaml_fail(&(p)->yaml, node, (p)->err, __VA_ARGS__)

/* Adds the node's line and column to the error, if `status` is one. */
static shf_status locate(parser *p, const yaml_node_t *node, shf_status status) {
    return status ? shf_yaml_locate_error(&p->yaml, node, p->err) : SHF_OK;
}

/* Adds a scalar with its variables replaced. */
static shf_status add_value(parser *p, shf_buf *out, const yaml_node_t *node, const char *key) {
    const char *text;
    SHF_TRY(shf_yaml_text(&text, &p->yaml, node, key, p->err));
    return locate(p, node, shf_variables_in_spec(out, text, p->text->folder, p->err));
}

/* The same for a pattern: ~ is replaced too, and a block scalar's last line end is dropped. */
static shf_status add_pattern(parser *p, shf_buf *out, const yaml_node_t *node, const char *key) {
    SHF_AUTO_BUF replaced = {0};
    SHF_TRY(add_value(p, &replaced, node, key));
    while (replaced.size && replaced.data[replaced.size - 1] == '\n')
        shf_buf_cut(&replaced, replaced.size - 1);
    shf_expand_home(out, shf_buf_text(&replaced));
    return shf_buf_check(out, p->err);
}

/* The same for a string that must not expand to several. */
static shf_status add_plain(parser *p, shf_buf *out, const yaml_node_t *node, const char *key) {
    SHF_AUTO_BUF pattern = {0};
    SHF_CLEANUP(shf_braces_free) shf_braces *braces = NULL;
    uint64_t max_depth = p->context->config->max_brace_depth;
    SHF_TRY(add_pattern(p, &pattern, node, key));
    SHF_TRY(locate(p, node, shf_braces_parse(&braces, shf_buf_text(&pattern), max_depth, p->err)));
    if (shf_braces_count(braces) > 1)
        return FAIL(p, node, "`%s` cannot be a pattern; move the braces into `shards`", key);
    shf_braces_expand(out, braces, 0);
    return shf_buf_check(out, p->err);
}

static shf_status parse_bases(parser *p, shf_dataset *dataset, yaml_node_t *buckets) {
    SHF_AUTO_BUF base = {0};
    for (size_t i = 0; i < shf_max(shf_yaml_count(buckets), 1); i++) {
        shf_buf_set(&base, shf_buf_text(&p->prefix));
        if (i < shf_yaml_count(buckets))
            SHF_TRY(add_plain(p, &base, shf_yaml_item(&p->yaml, buckets, i), "buckets"));
        if (base.size > p->prefix.size)
            shf_buf_add_path(&base, "");
        SHF_TRY(shf_strings_add_buf(&dataset->bases, &base, p->err));
    }
    return SHF_OK;
}

/* As when joining paths, a shard that is absolute stands without its bucket. */
static shf_status add_joined(parser *p, shf_urls *out, const char *base, const char *shard) {
    SHF_AUTO_BUF full = {0};
    if (!shf_url_scheme_length(shard) || p->prefix.size)
        shf_braces_quote(&full, shard[0] == '/' ? shf_buf_text(&p->prefix) : base);
    shf_buf_add_text(&full, shard);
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
    SHF_TRY(add_joined(p, &found, base, shard));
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
    SHF_TRY(add_pattern(p, &shard, node, "shards"));
    const char *text = shf_buf_text(&shard);
    if (!shard.size || (strchr(text, '\n') && !shf_starts_with(text, "pipe:")))
        return FAIL(p, node, "a shard's name must be one line; for several, use a list");
    bool has_wildcards = false;
    for (size_t i = 0; i < dataset->bases.count && strpbrk(text, SHF_WILDCARDS); i++)
        has_wildcards |= shf_glob_can_list(dataset->bases.items[i]);
    if (has_wildcards && dataset->bases.count > 1 && !shf_names_json(text))
        return locate(p, node, add_matches(p, dataset, text));
    return locate(p, node, add_joined(p, &dataset->urls, dataset->bases.items[0], text));
}

static shf_status parse_shards(parser *p, shf_dataset *dataset, yaml_node_t *shards) {
    for (size_t i = 0; i < shf_yaml_count(shards); i++)
        SHF_TRY(add_shards(p, dataset, shf_yaml_item(&p->yaml, shards, i)));
    p->shards += dataset->urls.count;
    if (!dataset->urls.count)
        return FAIL(p, shards, "this dataset has no shard; name one, or remove the dataset");
    if (p->shards > p->context->config->max_shards)
        return FAIL(p, shards, "the spec has over %" PRIu64 " shards; raise `max-shards`",
                    p->context->config->max_shards);
    return SHF_OK;
}

/* Leaves `*out` alone if there is no node. webdataset's -1, for "not set", is the same. */
static shf_status parse_as_option(parser *p, uint64_t *out, const yaml_node_t *node,
                                  const shf_option_row *row) {
    SHF_AUTO_BUF text = {0};
    if (node)
        SHF_TRY(add_value(p, &text, node, row->info.name));
    if (!node || strcmp(shf_buf_text(&text), "-1") == 0)
        return SHF_OK;
    return locate(p, node, shf_option_parse(out, row, shf_buf_text(&text), p->err));
}

static shf_status parse_picks(parser *p, shf_dataset *dataset, yaml_node_t **values) {
    uint64_t choose = 0, resample = 0, count = dataset->urls.count;
    shf_option_row row = {{.name = "choose", .value = "N"}, SHF_OPTION_COUNT, 0, 1, UINT32_MAX};
    SHF_TRY(parse_as_option(p, &choose, values[CHOOSE], &row));
    row.info.name = "resample";
    SHF_TRY(parse_as_option(p, &resample, values[RESAMPLE], &row));
    if (choose && resample)
        return FAIL(p, values[RESAMPLE],
                    "this dataset has both `choose` and `resample`; keep one of them");
    if (choose > count)
        return FAIL(p, values[CHOOSE],
                    "`choose` is %" PRIu64 ", but the dataset has only %" PRIu64
                    " shards; lower it, or use `resample`",
                    choose, count);
    dataset->with_replacement = resample > 0;
    dataset->picks = choose || resample ? shf_max(choose, resample) : count;
    return SHF_OK;
}

static shf_status parse_weight(parser *p, shf_dataset *dataset, const yaml_node_t *node) {
    SHF_AUTO_BUF text = {0};
    shf_quote quote;
    char *end;
    SHF_TRY(add_value(p, &text, node, "weight"));
    double weight = shf_parse_double(shf_buf_text(&text), &end);
    if (!text.size || *end || !(weight == 0 || (weight >= 1e-15 && weight <= 1e15)))
        return FAIL(p, node,
                    "`weight` cannot be '%s': it takes a number such as 3 or 0.25, or 0 to leave "
                    "the dataset out",
                    shf_quoted(&quote, shf_buf_text(&text)));
    dataset->weight = weight;
    if (weight == 0)
        dataset->picks = 0;
    return SHF_OK;
}

static shf_status parse_name(parser *p, shf_dataset *dataset, const yaml_node_t *node,
                             size_t index) {
    shf_buf name = {0};
    shf_status status = node ? add_value(p, &name, node, "name") : SHF_OK;
    if (!name.size)
        shf_buf_printf(&name, "dataset-%zu", index + 1);
    dataset->name = name.data;
    return status ? status : shf_buf_check(&name, p->err);
}

/* The chains are only kept here. A loader checks them, since a program may add operations. */
static shf_status parse_transforms(parser *p, shf_dataset *dataset, yaml_node_t *chains,
                                   yaml_node_t *masks) {
    SHF_AUTO_BUF text = {0};
    shf_dataset_transforms *made = shf_dataset_transforms_new(p->text->url, shf_yaml_count(chains));
    if (!made)
        return shf_error_nomem(p->err);
    dataset->transforms = made;
    for (size_t i = 0; i < shf_yaml_count(chains); i++) {
        const yaml_node_t *node = shf_yaml_item(&p->yaml, chains, i);
        shf_buf_cut(&text, 0);
        SHF_TRY(add_value(p, &text, node, "transform"));
        SHF_TRY(shf_strings_add_buf(&made->chains, &text, p->err));
        made->positions[i].line = node->start_mark.line + 1;
        made->positions[i].column = node->start_mark.column + 1;
    }
    shf_buf_cut(&text, 0);
    for (size_t i = 0; i < shf_yaml_count(masks); i++) {
        shf_buf_add_text(&text, i ? "," : "");
        SHF_TRY(add_value(p, &text, shf_yaml_item(&p->yaml, masks, i), "masks"));
    }
    SHF_TRY(shf_buf_check(&text, p->err));
    made->masks = masks ? strdup(shf_buf_text(&text)) : NULL;
    return masks && !made->masks ? shf_error_nomem(p->err) : SHF_OK;
}

/* Side-cars lie in the dataset's buckets, as its shards do. */
static shf_status parse_join(parser *p, shf_dataset *dataset, const yaml_node_t *node) {
    SHF_AUTO_BUF value = {0}, pattern = {0};
    shf_join *join;
    SHF_TRY(add_pattern(p, &value, node, "join"));
    const char *text = shf_buf_text(&value);
    SHF_TRY(shf_joins_add(&join, &dataset->joins, &text, p->err));
    join->urls.mirrors = &dataset->bases;
    join->urls.untrusted = p->text->untrusted;
    shf_expand_home(&pattern, text);
    SHF_TRY(shf_buf_check(&pattern, p->err));
    SHF_TRY(locate(p, node,
                   add_joined(p, &join->urls, dataset->bases.items[0], shf_buf_text(&pattern))));
    return locate(p, node, shf_join_check_count(join, dataset->urls.count, p->err));
}

static shf_status parse_dataset(parser *p, shf_spec *spec, yaml_node_t *node) {
    yaml_node_t *values[DATASET_KEYS];
    size_t index = spec->count++;
    shf_dataset *dataset = &spec->datasets[index];
    SHF_TRY(
        shf_yaml_mapping(&p->yaml, node, "a dataset", dataset_keys, values, DATASET_KEYS, p->err));
    if (!values[SHARDS])
        return FAIL(p, node, "this dataset has no `shards`; add them");
    if (index && spec->weighted != (values[WEIGHT] != NULL))
        return FAIL(p, node, "only some datasets have a `weight`; give one to all, or to none");
    spec->weighted = values[WEIGHT] != NULL;
    SHF_TRY(parse_name(p, dataset, values[NAME], index));
    SHF_TRY(parse_bases(p, dataset, values[BUCKETS] ? values[BUCKETS] : p->top[DEFAULT_BUCKETS]));
    dataset->urls.mirrors = &dataset->bases;
    dataset->urls.untrusted = p->text->untrusted;
    SHF_TRY(parse_shards(p, dataset, values[SHARDS]));
    SHF_TRY(parse_picks(p, dataset, values));
    for (size_t i = 0; i < shf_yaml_count(values[JOIN]); i++)
        SHF_TRY(parse_join(p, dataset, shf_yaml_item(&p->yaml, values[JOIN], i)));
    if (values[TRANSFORM] || values[MASKS])
        SHF_TRY(parse_transforms(p, dataset, values[TRANSFORM], values[MASKS]));
    return spec->weighted ? parse_weight(p, dataset, values[WEIGHT]) : SHF_OK;
}

static shf_status parse_mix(parser *p, shf_spec *spec) {
    static const shf_option_row row = {
        .info = {.name = "exhausted", .value = "stop|continue|repeat"}, .type = SHF_OPTION_CHOICE};
    uint64_t rule = SHF_EXHAUSTED_REPEAT, picks = 0;
    for (size_t i = 0; i < spec->count; i++)
        picks += spec->datasets[i].picks;
    if (!picks)
        return FAIL(p, p->top[DATASETS], "every `weight` is 0; raise at least one");
    if (p->top[EXHAUSTED] && !spec->weighted)
        return FAIL(p, p->top[EXHAUSTED],
                    "`exhausted` is for datasets with a `weight`; add weights, or remove it");
    shf_status status = parse_as_option(p, &rule, p->top[EXHAUSTED], &row);
    spec->exhausted = (shf_exhausted)rule;
    return status;
}

static shf_status parse_top(parser *p, shf_spec *spec) {
    yaml_node_t *root = shf_yaml_root(&p->yaml);
    if (root)
        SHF_TRY(shf_yaml_mapping(&p->yaml, root, "a spec", top_keys, p->top, TOP_KEYS, p->err));
    yaml_node_t *datasets = p->top[DATASETS];
    if (!shf_yaml_count(datasets) || datasets->type != YAML_SEQUENCE_NODE)
        return FAIL(p, datasets ? datasets : root,
                    "a spec needs `datasets`, a list of items such as "
                    "'- shards: \"a-{00..09}.tar\"'");
    if (p->top[PREFIX])
        SHF_TRY(add_plain(p, &p->prefix, p->top[PREFIX], "prefix"));
    spec->datasets = calloc(shf_yaml_count(datasets), sizeof *spec->datasets);
    if (!spec->datasets)
        return shf_error_nomem(p->err);
    for (size_t i = 0; i < shf_yaml_count(datasets); i++)
        SHF_TRY(parse_dataset(p, spec, shf_yaml_item(&p->yaml, datasets, i)));
    return parse_mix(p, spec);
}

shf_status shf_spec_parse(shf_spec *out, shf_context *context, const shf_spec_text *text,
                          shf_error *err) {
    parser p = {.context = context, .text = text, .err = err};
    *out = (shf_spec){0};
    shf_status status = shf_yaml_load(&p.yaml, text->url, text->data, text->size, err);
    if (!status)
        status = parse_top(&p, out);
    shf_yaml_free(&p.yaml);
    shf_buf_free(&p.prefix);
    return status;
}

void shf_spec_free(shf_spec *spec) {
    for (size_t i = 0; i < spec->count; i++) {
        free(spec->datasets[i].name);
        shf_strings_free(&spec->datasets[i].bases);
        shf_urls_free(&spec->datasets[i].urls);
        shf_joins_free(&spec->datasets[i].joins);
        shf_dataset_transforms_free(spec->datasets[i].transforms);
    }
    free(spec->datasets);
}
