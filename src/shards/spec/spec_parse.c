/* Reads a spec's YAML into datasets. specs/spec.schema.json describes the same format. */
#include "io/local.h"
#include "io/url.h"
#include "shards/patterns/braces.h"
#include "shards/patterns/glob.h"
#include "shards/patterns/variables.h"
#include "shards/spec/spec_parser.h"
#include "tar/dataset_selector.h"
#include "util/text/text.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MAX_DEPTH = 32, MAX_FILES = 10000 };

enum {
    SHARDS,
    NAME,
    BUCKETS,
    CHOOSE,
    RESAMPLE,
    JOIN,
    WEIGHT,
    TRANSFORM,
    MASKS,
    FIELDS,
    RENAME,
    INCLUDE,
    EXCLUDE,
    WHERE,
    EXHAUSTED,
    SPEC,
    SPLIT,
    MODE,
    DRY,
    DATASET_KEYS
};
static const char *const dataset_keys[] = {"shards", "name",    "buckets",   "choose", "resample",
                                           "join",   "weight",  "transform", "masks",  "fields",
                                           "rename", "include", "exclude",   "where",  "exhausted",
                                           "spec",   "split",   "mode",      "dry"};

typedef shf_spec_parser parser;

#define FAIL SHF_SPEC_FAIL

/* Leaves `*out` alone if there is no node. webdataset's -1, for "not set", is the same. */
static shf_status parse_as_option(parser *p, uint64_t *out, const yaml_node_t *node,
                                  const shf_option_row *row) {
    SHF_AUTO_BUF text = {0};
    if (node)
        SHF_TRY(shf_spec_add_value(p, &text, node, row->info.name));
    if (!node || strcmp(shf_buf_text(&text), "-1") == 0)
        return SHF_OK;
    return shf_spec_locate(p, node, shf_option_parse(out, row, shf_buf_text(&text), p->err));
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
    SHF_TRY(shf_spec_add_value(p, &text, node, "weight"));
    double weight = shf_parse_double(shf_buf_text(&text), &end);
    if (!text.size || *end || !(weight == 0 || (weight >= 1e-15 && weight <= 1e15)))
        return FAIL(p, node,
                    "`weight` cannot be '%s': it takes a number such as 3 or 0.25, or 0 to leave "
                    "the dataset out",
                    shf_quoted(&quote, shf_buf_text(&text)));
    dataset->weight = weight;
    return SHF_OK;
}

static shf_status parse_name(parser *p, shf_dataset *dataset, const yaml_node_t *node,
                             size_t index) {
    shf_buf name = {0};
    shf_status status = node ? shf_spec_add_value(p, &name, node, "name") : SHF_OK;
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
        SHF_TRY(shf_spec_add_value(p, &text, node, "transform"));
        SHF_TRY(shf_strings_add_buf(&made->chains, &text, p->err));
        made->positions[i].line = node->start_mark.line + 1;
        made->positions[i].column = node->start_mark.column + 1;
    }
    shf_buf_cut(&text, 0);
    for (size_t i = 0; i < shf_yaml_count(masks); i++) {
        shf_buf_add_text(&text, i ? "," : "");
        SHF_TRY(shf_spec_add_value(p, &text, shf_yaml_item(&p->yaml, masks, i), "masks"));
    }
    SHF_TRY(shf_buf_check(&text, p->err));
    made->masks = masks ? strdup(shf_buf_text(&text)) : NULL;
    return masks && !made->masks ? shf_error_nomem(p->err) : SHF_OK;
}

/* Side-cars lie in the dataset's buckets, as its shards do. */
static shf_status parse_join(parser *p, shf_dataset *dataset, const yaml_node_t *node) {
    SHF_AUTO_BUF value = {0}, pattern = {0};
    shf_join *join;
    SHF_TRY(shf_spec_add_pattern(p, &value, node, "join"));
    const char *text = shf_buf_text(&value);
    SHF_TRY(shf_joins_add(&join, &dataset->joins, &text, p->err));
    join->urls.mirrors = &dataset->bases;
    join->urls.untrusted = p->text->untrusted;
    shf_expand_home(&pattern, text);
    SHF_TRY(shf_buf_check(&pattern, p->err));
    SHF_TRY(shf_spec_locate(
        p, node,
        shf_spec_add_joined(p, &join->urls, dataset->bases.items[0], shf_buf_text(&pattern))));
    return shf_spec_locate(p, node, shf_join_check_count(join, dataset->urls.count, p->err));
}

static shf_status parse_exhausted(parser *p, uint64_t *out, const yaml_node_t *node) {
    static const shf_option_row row = {
        .info = {.name = "exhausted", .value = "stop|continue|repeat"}, .type = SHF_OPTION_CHOICE};
    return parse_as_option(p, out, node, &row);
}

static shf_status parse_rules(parser *p, yaml_node_t **values) {
    for (size_t key = FIELDS; key <= WHERE; key++) {
        if (values[key] && !p->entry_rules)
            SHF_TRY(shf_options_new(&p->entry_rules, NULL, p->err));
        if (values[key])
            SHF_TRY(shf_spec_set_option(p, p->entry_rules, dataset_keys[key], values[key]));
    }
    return SHF_OK;
}

static shf_status make_selector(parser *p, shf_dataset *dataset, const yaml_node_t *node) {
    const shf_options *layers[MAX_DEPTH + 2];
    size_t count = 0;
    for (const parser *each = p; each; each = each->outer)
        if (each->entry_rules)
            layers[count++] = each->entry_rules;
    if (!count)
        return SHF_OK;
    layers[count++] = p->context->options;
    return shf_spec_locate(
        p, node, shf_dataset_selector_new(&dataset->selector, layers, count, p->context, p->err));
}

/* Adds the names of the datasets that are being parsed, from the outermost to `p`'s. */
static shf_status add_path(const parser *p, shf_strings *path) {
    if (p->outer)
        SHF_TRY(add_path(p->outer, path));
    return shf_strings_add(path, p->entry_name, strlen(p->entry_name), p->err);
}

static shf_status set_full_name(parser *p, shf_dataset *dataset) {
    shf_buf name = {0};
    SHF_TRY(add_path(p, &dataset->path));
    for (size_t i = 0; i < dataset->path.count; i++)
        shf_buf_printf(&name, "%s%s", i ? "/" : "", dataset->path.items[i]);
    free(dataset->name);
    dataset->name = name.data;
    return shf_buf_check(&name, p->err);
}

static void count_samples(shf_dataset *dataset) {
    shf_shard_info info;
    if (dataset->urls.counted < dataset->urls.count)
        return;
    dataset->samples = 0;
    for (uint64_t i = 0; i < dataset->urls.count; i++)
        if (shf_urls_shard_info(&dataset->urls, i, &info, NULL))
            dataset->samples = shf_add_capped(dataset->samples, info.samples);
}

/* Fails if the dataset has any of the keys from `first` to `last`. */
static shf_status refuse_keys(parser *p, yaml_node_t **values, size_t first, size_t last,
                              const char *reason) {
    for (size_t key = first; key <= last; key++)
        if (values[key])
            return FAIL(p, values[key], "`%s` %s; remove it", dataset_keys[key], reason);
    return SHF_OK;
}

/* Adds the URL of the one file or directory that `node` names, in a mirror of the dataset. */
static shf_status add_single_url(parser *p, shf_buf *out, const char *base, const yaml_node_t *node,
                                 const char *key) {
    SHF_AUTO_BUF name = {0}, pattern = {0};
    bool single;
    SHF_TRY(shf_spec_add_pattern(p, &name, node, key));
    shf_spec_join_to_base(p, &pattern, base, shf_buf_text(&name));
    SHF_TRY(shf_buf_check(&pattern, p->err));
    SHF_TRY(shf_spec_locate(
        p, node,
        shf_pattern_single(&single, out, shf_buf_text(&pattern), p->context->config, p->err)));
    return single ? SHF_OK : FAIL(p, node, "this cannot be a pattern; give each its own dataset");
}

static shf_status refuse_untrusted(parser *p, const yaml_node_t *node, const char *what) {
    shf_error_set(
        p->err, SHF_ERR_PERMISSION,
        "a spec from a network may not %s; if you trust the spec, set `trust-remote-specs`", what);
    return shf_yaml_locate_error(&p->yaml, node, p->err);
}

static bool may_watch(const shf_config *config) {
    const shf_option_info *mode;
    return !config->spec_filter || (!shf_option_find(&mode, "mode", NULL) &&
                                    config->spec_filter(mode, config->spec_filter_user));
}

static shf_status parse_watched(parser *p, shf_dataset *dataset, yaml_node_t **values) {
    static const shf_option_row dry = {.info = {.name = "dry", .value = "wait|skip"},
                                       .type = SHF_OPTION_CHOICE};
    SHF_AUTO_BUF url = {0}, path = {0};
    uint64_t skips = false;
    shf_quote quote;
    if (p->text->untrusted)
        return refuse_untrusted(p, values[MODE], "set `mode`, which renames and deletes files");
    SHF_TRY(refuse_keys(p, values, CHOOSE, JOIN, "does not apply to a watched directory"));
    SHF_TRY(parse_as_option(p, &skips, values[DRY], &dry));
    dataset->skips_when_dry = skips;
    SHF_TRY(add_single_url(p, &url, dataset->bases.items[0], values[SHARDS], "shards"));
    if (!may_watch(p->context->config)) {
        shf_warn(p->context, SHF_OK, "leaving out the dataset '%s', which is a watched directory",
                 shf_quoted(&quote, dataset->name));
        return SHF_OK;
    }
    if (!shf_url_is_directory(&path, shf_buf_text(&url))) {
        SHF_TRY(shf_buf_check(&path, p->err));
        return FAIL(p, values[SHARDS],
                    "`mode` watches a local directory, and '%s' is none; create "
                    "it, or drop `mode`",
                    shf_quoted_url(&quote, shf_buf_text(&url)));
    }
    dataset->directory = strdup(path.data);
    return dataset->directory ? SHF_OK : shf_error_nomem(p->err);
}

static shf_status parse_content(parser *p, shf_dataset *dataset, yaml_node_t **values) {
    static const shf_option_row mode = {
        .info = {.name = "mode", .value = "none|unlink|keep|resample"}, .type = SHF_OPTION_CHOICE};
    SHF_TRY(refuse_keys(p, values, SPLIT, SPLIT, "is for a dataset that is another spec"));
    SHF_TRY(parse_as_option(p, &dataset->mode, values[MODE], &mode));
    SHF_TRY(set_full_name(p, dataset));
    if (dataset->mode != SHF_MODE_NONE)
        return parse_watched(p, dataset, values);
    SHF_TRY(refuse_keys(p, values, DRY, DRY, "is for a watched directory, with `mode`"));
    dataset->urls.mirrors = &dataset->bases;
    dataset->urls.untrusted = p->text->untrusted;
    SHF_TRY(shf_spec_parse_shards(p, dataset, values[SHARDS]));
    count_samples(dataset);
    for (size_t i = 0; i < shf_yaml_count(values[JOIN]); i++)
        SHF_TRY(parse_join(p, dataset, shf_yaml_item(&p->yaml, values[JOIN], i)));
    return parse_picks(p, dataset, values);
}

static shf_status parse_file(parser *p, shf_spec *spec);

/* Reads a spec from the first mirror that has it. */
static shf_status fetch_inner(parser *p, shf_buf *url, shf_buf *data, const shf_strings *bases,
                              const yaml_node_t *node) {
    shf_status status = SHF_OK;
    for (size_t i = 0; i < bases->count; i++) {
        shf_buf_cut(url, 0);
        shf_buf_cut(data, 0);
        SHF_TRY(add_single_url(p, url, bases->items[i], node, "spec"));
        if (p->text->untrusted && shf_url_has_scheme(shf_buf_text(url), "pipe"))
            return refuse_untrusted(p, node, "name a pipe: command");
        status = shf_spec_fetch(data, p->context, shf_buf_text(url), p->err);
        if (!status || !shf_error_is_skippable(p->err))
            return status;
    }
    shf_quote name;
    shf_error_append(p->err, " (in the spec's dataset '%s'; $SPEC_DIR is the spec's own folder)",
                     shf_quoted(&name, p->entry_name));
    return status;
}

/* Adds the datasets of the spec that `entry` stands for. `*weighted` says whether they have
 * weights. */
static shf_status parse_inner_spec(parser *p, shf_spec *spec, bool *weighted,
                                   const shf_dataset *entry, yaml_node_t **values) {
    SHF_AUTO_BUF url = {0}, data = {0}, folder = {0}, split = {0};
    yaml_node_t *node = values[SPEC] ? values[SPEC] : shf_yaml_item(&p->yaml, values[SHARDS], 0);
    const char *reason = "does not apply to a dataset that is another spec";
    shf_spec_text text;
    SHF_TRY(refuse_keys(p, values, CHOOSE, JOIN, reason));
    SHF_TRY(refuse_keys(p, values, MODE, DRY, reason));
    size_t depth = 1;
    for (const parser *each = p; each->outer; each = each->outer)
        depth++;
    if (depth > MAX_DEPTH || ++p->outermost->files > MAX_FILES)
        return FAIL(p, node, "specs can be nested %d deep, and name %d others; join some",
                    MAX_DEPTH, MAX_FILES);
    if (values[SPLIT])
        SHF_TRY(shf_spec_add_value(p, &split, values[SPLIT], "split"));
    SHF_TRY(fetch_inner(p, &url, &data, &entry->bases, node));
    SHF_TRY(shf_spec_text_of(&text, &folder, p->context, shf_buf_text(&url), &data, p->err));
    text.untrusted |= p->text->untrusted;
    parser inner = {.context = p->context,
                    .text = &text,
                    .err = p->err,
                    .split = values[SPLIT] ? shf_buf_text(&split) : p->split,
                    .must_have_split = split.size > 0,
                    .outer = p,
                    .outermost = p->outermost};
    shf_status status = parse_file(&inner, spec);
    *weighted = inner.weighted;
    return status;
}

/* How a dataset of an inner spec shares that spec's weight with the others. */
static double size_within(const shf_dataset *dataset, bool weighted, bool counted) {
    if (weighted)
        return dataset->weight;
    double passes = (double)dataset->picks / (double)shf_max(dataset->urls.count, 1);
    return counted ? passes * (double)dataset->samples : (double)dataset->picks;
}

/* Gives the datasets from `first` on what the entry that stands for their spec says. */
static void inherit(shf_spec *spec, size_t first, const shf_dataset *entry, bool has_weight,
                    bool inner_weighted) {
    shf_dataset *start = spec->datasets + first, *end = spec->datasets + spec->count;
    bool counted = true;
    double total = 0;
    for (const shf_dataset *each = start; each < end; each++)
        counted &= each->samples != SHF_UNKNOWN;
    for (const shf_dataset *each = start; each < end; each++)
        total += size_within(each, inner_weighted, counted);
    for (shf_dataset *each = start; each < end; each++) {
        if (has_weight && total > 0)
            each->weight = entry->weight * (size_within(each, inner_weighted, counted) / total);
        if (!each->transforms)
            each->transforms = shf_dataset_transforms_ref(entry->transforms);
        if (each->exhausted == SHF_UNSET)
            each->exhausted = entry->exhausted;
    }
}

static void clear_dataset(shf_dataset *dataset) {
    free(dataset->name);
    free(dataset->directory);
    shf_strings_free(&dataset->path);
    shf_strings_free(&dataset->bases);
    shf_urls_free(&dataset->urls);
    shf_joins_free(&dataset->joins);
    shf_dataset_transforms_free(dataset->transforms);
    shf_dataset_selector_free(dataset->selector);
}

static shf_status names_spec(parser *p, bool *out, yaml_node_t **values) {
    SHF_AUTO_BUF name = {0};
    if (!values[SPEC] && shf_yaml_count(values[SHARDS]) == 1)
        SHF_TRY(
            shf_spec_add_pattern(p, &name, shf_yaml_item(&p->yaml, values[SHARDS], 0), "shards"));
    *out = values[SPEC] || shf_names_yaml(shf_buf_text(&name));
    return SHF_OK;
}

/* Parses the keys that any dataset may have, whatever it consists of. */
static shf_status parse_common(parser *p, shf_dataset *entry, yaml_node_t **values, size_t index) {
    SHF_TRY(parse_name(p, entry, values[NAME], index));
    p->entry_name = entry->name;
    SHF_TRY(shf_spec_parse_bases(p, entry,
                                 values[BUCKETS] ? values[BUCKETS] : p->top[SHF_SPEC_BUCKETS]));
    if (values[TRANSFORM] || values[MASKS])
        SHF_TRY(parse_transforms(p, entry, values[TRANSFORM], values[MASKS]));
    if (values[WEIGHT])
        SHF_TRY(parse_weight(p, entry, values[WEIGHT]));
    SHF_TRY(parse_exhausted(p, &entry->exhausted, p->top[SHF_SPEC_EXHAUSTED]));
    SHF_TRY(parse_exhausted(p, &entry->exhausted, values[EXHAUSTED]));
    shf_options_free(p->entry_rules);
    p->entry_rules = NULL;
    return parse_rules(p, values);
}

/* A spec's only dataset needs no `weight` to be a mix, or to be watched. */
static shf_status settle_weighted(parser *p, const yaml_node_t *node, yaml_node_t **values,
                                  bool needs_weight) {
    if (needs_weight && !p->weighted && shf_yaml_count(p->top[SHF_SPEC_DATASETS]) > 1)
        return FAIL(p, node,
                    "this dataset is watched, or is a spec with weights, so it can only be "
                    "mixed by weight; give every dataset a `weight`");
    p->weighted |= needs_weight;
    const yaml_node_t *rule = values[EXHAUSTED] ? values[EXHAUSTED] : p->top[SHF_SPEC_EXHAUSTED];
    if (rule && !p->weighted)
        return FAIL(p, rule,
                    "`exhausted` is for datasets with a `weight`; add weights, or remove it");
    return SHF_OK;
}

static shf_status parse_dataset(parser *p, shf_spec *spec, yaml_node_t *node, size_t index) {
    yaml_node_t *values[DATASET_KEYS];
    SHF_CLEANUP(clear_dataset) shf_dataset entry = {.samples = SHF_UNKNOWN, .exhausted = SHF_UNSET};
    bool is_spec, inner_weighted = false;
    SHF_TRY(
        shf_yaml_mapping(&p->yaml, node, "a dataset", dataset_keys, values, DATASET_KEYS, p->err));
    if (!values[SHARDS] && !values[SPEC])
        return FAIL(p, node, "this dataset has no `shards`; add them");
    if (values[SHARDS] && values[SPEC])
        return FAIL(p, node, "this dataset has both `shards` and `spec`; keep one of them");
    if (index && p->weighted != (values[WEIGHT] != NULL))
        return FAIL(p, node, "only some datasets have a `weight`; give one to all, or to none");
    p->weighted = values[WEIGHT] != NULL;
    SHF_TRY(parse_common(p, &entry, values, index));
    SHF_TRY(names_spec(p, &is_spec, values));
    if (is_spec) {
        size_t first = spec->count;
        SHF_TRY(parse_inner_spec(p, spec, &inner_weighted, &entry, values));
        inherit(spec, first, &entry, p->weighted, inner_weighted);
        return settle_weighted(p, node, values, inner_weighted);
    }
    SHF_TRY(parse_content(p, &entry, values));
    SHF_TRY(make_selector(p, &entry, node));
    SHF_TRY(settle_weighted(p, node, values, entry.mode != SHF_MODE_NONE));
    if (entry.directory && !values[WEIGHT])
        entry.weight = 1;
    if (!shf_array_reserve(&spec->datasets, &spec->capacity, spec->count + 1, sizeof entry))
        return shf_error_nomem(p->err);
    spec->datasets[spec->count++] = entry;
    entry = (shf_dataset){0};
    return SHF_OK;
}

static shf_status check_for_cycle(parser *p) {
    SHF_AUTO_BUF cycle = {0};
    shf_quote quote;
    shf_url_canonical(&p->identity, p->text->url);
    shf_buf_printf(&p->identity, "\n%s", p->split);
    SHF_TRY(shf_buf_check(&p->identity, p->err));
    for (const parser *each = p->outer; each; each = each->outer) {
        if (strcmp(each->identity.data, p->identity.data) == 0)
            return shf_fail_at(
                p->err, p->text->url, SHF_ERR_FORMAT,
                "this spec is a dataset of itself%s, which is a cycle; remove that dataset",
                shf_buf_text(&cycle));
        shf_buf_printf(&cycle, "%s %s", cycle.size ? " and" : ", through",
                       shf_quoted_url(&quote, each->text->url));
    }
    return SHF_OK;
}

static shf_status parse_datasets(parser *p, shf_spec *spec) {
    SHF_TRY(check_for_cycle(p));
    SHF_TRY(shf_spec_parse_top(p));
    yaml_node_t *datasets = p->top[SHF_SPEC_DATASETS];
    if (p->top[SHF_SPEC_PREFIX])
        SHF_TRY(shf_spec_add_plain(p, &p->prefix, p->top[SHF_SPEC_PREFIX], "prefix"));
    size_t first = spec->count;
    for (size_t i = 0; i < shf_yaml_count(datasets); i++)
        SHF_TRY(parse_dataset(p, spec, shf_yaml_item(&p->yaml, datasets, i), i));
    bool has_weight = false, always_yields = false;
    for (const shf_dataset *each = spec->datasets + first; each < spec->datasets + spec->count;
         each++) {
        has_weight |= each->weight > 0 || each->mode != SHF_MODE_NONE;
        always_yields |= each->weight > 0 && !each->skips_when_dry;
    }
    if (p->weighted && !has_weight)
        return FAIL(p, datasets, "every `weight` is 0; raise at least one");
    if (p->weighted && !always_yields && !p->outer && may_watch(p->context->config))
        return FAIL(p, datasets,
                    "this mix needs a dataset with a `weight` above 0, and without `dry: skip`");
    return SHF_OK;
}

static shf_status parse_file(parser *p, shf_spec *spec) {
    shf_status status = shf_yaml_load(&p->yaml, p->text->url, p->text->data, p->text->size, p->err);
    if (!status)
        status = parse_datasets(p, spec);
    shf_yaml_free(&p->yaml);
    shf_buf_free(&p->prefix);
    shf_buf_free(&p->identity);
    shf_options_free(p->entry_rules);
    return status;
}

static shf_status warn_of_repeated_name(const shf_spec *spec, shf_context *context,
                                        shf_error *err) {
    SHF_AUTO_STRINGS names = {0};
    shf_quote quote;
    for (const shf_dataset *each = spec->datasets; each < spec->datasets + spec->count; each++)
        SHF_TRY(shf_strings_add(&names, each->name, strlen(each->name), err));
    shf_strings_sort(&names);
    for (size_t i = 1; i < names.count; i++)
        if (strcmp(names.items[i - 1], names.items[i]) == 0) {
            shf_warn(context, SHF_ERR_USAGE,
                     "two datasets have the name '%s', so their samples cannot be told apart; give "
                     "each its own `name`",
                     shf_quoted(&quote, names.items[i]));
            break;
        }
    return SHF_OK;
}

/* The datasets no longer move in memory, and no outer spec is left to say more about them. */
static void finish_dataset(shf_dataset *dataset, bool weighted) {
    dataset->urls.mirrors = &dataset->bases;
    for (size_t i = 0; i < dataset->joins.count; i++)
        dataset->joins.items[i].urls.mirrors = &dataset->bases;
    if (dataset->exhausted == SHF_UNSET)
        dataset->exhausted = SHF_EXHAUSTED_REPEAT;
    if (dataset->mode != SHF_MODE_NONE && !dataset->directory)
        dataset->weight = 0; /* it has been left out */
    if (weighted && dataset->weight == 0) {
        dataset->picks = 0;
        free(dataset->directory);
        dataset->directory = NULL;
    }
}

shf_status shf_spec_parse(shf_spec *out, shf_context *context, const shf_spec_text *text,
                          shf_error *err) {
    parser p = {.context = context, .text = text, .err = err, .split = context->config->split};
    p.outermost = &p;
    *out = (shf_spec){0};
    SHF_TRY(parse_file(&p, out));
    if (p.split[0] && !p.found_splits)
        return shf_fail_at(err, text->url, SHF_ERR_USAGE,
                           "this spec has no `splits`; leave out `split`");
    out->weighted = p.weighted;
    bool has_content = false;
    for (shf_dataset *each = out->datasets; each < out->datasets + out->count; each++) {
        finish_dataset(each, out->weighted);
        has_content |= each->picks || each->directory;
    }
    if (!has_content)
        return shf_fail_at(
            err, text->url, SHF_ERR_EMPTY,
            "no dataset is left; to look at a watched directory, name it as the source");
    return warn_of_repeated_name(out, context, err);
}

void shf_spec_free(shf_spec *spec) {
    for (size_t i = 0; i < spec->count; i++)
        clear_dataset(&spec->datasets[i]);
    free(spec->datasets);
}
