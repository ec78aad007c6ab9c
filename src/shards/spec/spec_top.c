/* Reads what a spec says besides its datasets: its splits, and its options for the loader. */
#include "io/cloud/cloud.h"
#include "shards/patterns/variables.h"
#include "shards/spec/spec_parser.h"
#include "util/util.h"

#include <strings.h>

static const char *const top_keys[SHF_SPEC_KEYS] = {"datasets",  "prefix",  "buckets",
                                                    "exhausted", "options", "splits"};

static bool is_among(const char *word, const char *const *words) {
    while (*words && strcmp(*words, word) != 0)
        words++;
    return *words != NULL;
}

#define IS_AMONG(word, ...) is_among(word, (const char *const[]){__VA_ARGS__, NULL})

static const shf_option_row *row_of(const shf_option_info *option) {
    return (const shf_option_row *)option; /* a row starts with its info */
}

/* The others describe the process, choose the source, or are for writing. */
static bool is_for_specs(const shf_option_info *option) {
    if (IS_AMONG(option->name, "threads", "prefetch"))
        return true;
    return !IS_AMONG(option->group, "topology", "indexing", "writing", "packing") &&
           !IS_AMONG(option->name, "split", "mode", "max-urls", "trust-remote-specs");
}

/* This lists what is allowed, so a new option that names a file or a command is not. */
static bool is_harmless(const shf_option_info *option) {
    if (IS_AMONG(option->name, "threads", "prefetch", "connections", "part-size", "anonymous",
                 "fields", "rename", "include", "exclude", "pattern", "where"))
        return true;
    if (row_of(option)->type >= SHF_OPTION_TEXT)
        return IS_AMONG(option->group, "decoding", "sequences");
    return IS_AMONG(option->group, "order", "length", "sequences", "fields", "decoding", "faults",
                    "directory") &&
           strcmp(option->name, "sort") != 0; /* that one writes temporary files */
}

/* A $ belongs to a regular expression, and a spec from a network does not get to see variables. */
static shf_status add_option_text(shf_spec_parser *p, shf_buf *out, const char *name,
                                  const yaml_node_t *node) {
    const char *text;
    SHF_TRY(shf_yaml_text(&text, &p->yaml, node, name, p->err));
    if (strcmp(name, "shuffle") == 0 && strcasecmp(text, "true") == 0)
        text = "window";
    else if (strcmp(name, "shuffle") == 0 && strcasecmp(text, "false") == 0)
        text = "none";
    if (!p->text->untrusted && !IS_AMONG(name, "rename", "include", "exclude"))
        return shf_spec_locate(p, node, shf_variables_in_spec(out, text, p->text->folder, p->err));
    shf_buf_add_text(out, text);
    return shf_buf_check(out, p->err);
}

shf_status shf_spec_set_option(shf_spec_parser *p, shf_options *options, const char *name,
                               yaml_node_t *value) {
    const shf_option_info *option;
    SHF_AUTO_BUF text = {0};
    SHF_TRY(shf_option_find(&option, name, p->err));
    size_t count = shf_yaml_count(value);
    bool takes_several = row_of(option)->type == SHF_OPTION_LIST;
    for (size_t i = 0; i < count; i++) {
        const yaml_node_t *item = shf_yaml_item(&p->yaml, value, i);
        shf_buf_add_text(&text, i && !takes_several ? "," : "");
        SHF_TRY(add_option_text(p, &text, name, item));
        if (!takes_several && i + 1 < count)
            continue;
        SHF_TRY(
            shf_spec_locate(p, item, shf_options_set(options, name, shf_buf_text(&text), p->err)));
        shf_buf_cut(&text, 0);
    }
    return SHF_OK;
}

static shf_status check_allowed(shf_spec_parser *p, const shf_option_info *option,
                                const yaml_node_t *key) {
    if (strcmp(option->name, "mode") == 0)
        return SHF_SPEC_FAIL(p, key, "`mode` goes with the dataset that is watched; move it there");
    if (!is_for_specs(option))
        return SHF_SPEC_FAIL(p, key, "a spec cannot set `%s`; give it when opening the spec",
                             option->name);
    if (!p->text->untrusted || is_harmless(option))
        return SHF_OK;
    shf_error_set(p->err, SHF_ERR_PERMISSION,
                  "a spec from a network may not set `%s`; if you trust the spec, set "
                  "`trust-remote-specs`",
                  option->name);
    return shf_yaml_locate_error(&p->yaml, key, p->err);
}

static yaml_node_t *node_at(shf_spec_parser *p, int index) {
    return yaml_document_get_node(&p->yaml.document, index);
}

/* Sets the options of a mapping, and then of those that it merges, unless `named` has them. */
static shf_status collect_options(shf_spec_parser *p, shf_options *options, shf_strings *named,
                                  yaml_node_t *mapping) {
    SHF_AUTO_STRINGS here = {0};
    yaml_node_t *merged = NULL;
    if (!mapping || (mapping->type == YAML_SCALAR_NODE && !mapping->data.scalar.length))
        return SHF_OK;
    if (mapping->type != YAML_MAPPING_NODE)
        return SHF_SPEC_FAIL(p, mapping, "`options` must be a mapping, such as 'batch-size: 64'");
    for (const yaml_node_pair_t *pair = mapping->data.mapping.pairs.start;
         pair < mapping->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = node_at(p, pair->key);
        const shf_option_info *option;
        const char *name;
        SHF_TRY(shf_yaml_text(&name, &p->yaml, key, "options", p->err));
        if (strcmp(name, "<<") == 0)
            merged = node_at(p, pair->value);
        if (strcmp(name, "<<") == 0 || shf_starts_with(name, "x-"))
            continue;
        SHF_TRY(shf_spec_locate(p, key, shf_option_find(&option, name, p->err)));
        SHF_TRY(check_allowed(p, option, key));
        if (shf_strings_has(&here, option->name))
            return SHF_SPEC_FAIL(p, key, "duplicate key `%s`; remove one, or give a list",
                                 option->name);
        SHF_TRY(shf_strings_add(&here, option->name, strlen(option->name), p->err));
        if (shf_strings_has(named, option->name))
            continue;
        SHF_TRY(shf_strings_add(named, option->name, strlen(option->name), p->err));
        SHF_TRY(
            shf_spec_set_option(p, options, option->name, shf_yaml_get(&p->yaml, mapping, name)));
    }
    for (size_t i = 0; i < shf_yaml_count(merged); i++)
        SHF_TRY(collect_options(p, options, named, shf_yaml_item(&p->yaml, merged, i)));
    return SHF_OK;
}

static void free_options(shf_options **options) {
    shf_options_free(*options);
}

static shf_status apply_options(shf_spec_parser *p, yaml_node_t *of_split, yaml_node_t *of_file) {
    SHF_CLEANUP(free_options) shf_options *options = NULL;
    SHF_AUTO_STRINGS named = {0};
    shf_quote url;
    if (!of_split && !of_file)
        return SHF_OK;
    if (p->outer) {
        shf_warn(p->context, SHF_ERR_USAGE,
                 "%s is a dataset of another spec here, so its `options` do nothing; put those "
                 "that you need in the outer spec",
                 shf_quoted_url(&url, p->text->url));
        return SHF_OK;
    }
    SHF_TRY(shf_options_new(&options, NULL, p->err));
    SHF_TRY(collect_options(p, options, &named, of_split));
    SHF_TRY(collect_options(p, options, &named, of_file));
    SHF_TRY(shf_context_add_spec_options(p->context, options, p->err));
    /* New options make a new HTTP client, which does not know the signature in the spec's URL. */
    shf_io io = shf_io_of(p->context);
    return shf_sas_share(&io, p->text->url, p->err);
}

static shf_status no_such_split(shf_spec_parser *p, const yaml_node_t *splits) {
    SHF_AUTO_BUF names = {0};
    shf_quote asked, listed;
    for (const yaml_node_pair_t *pair = splits->data.mapping.pairs.start;
         pair < splits->data.mapping.pairs.top; pair++) {
        const char *name;
        SHF_TRY(shf_yaml_text(&name, &p->yaml, node_at(p, pair->key), "splits", p->err));
        shf_buf_printf(&names, "%s%s", names.size ? ", " : "", name);
    }
    shf_quoted(&listed, shf_buf_text(&names));
    if (p->split[0])
        return shf_fail_at(p->err, p->text->url, SHF_ERR_USAGE,
                           "there is no split '%s'; set `split` to one of: %s",
                           shf_quoted(&asked, p->split), listed.text);
    return shf_fail_at(p->err, p->text->url, SHF_ERR_USAGE,
                       "this spec has splits; set `split` to one of: %s", listed.text);
}

/* Leaves `*out` NULL to use the file's own `datasets`. */
static shf_status find_split(shf_spec_parser *p, yaml_node_t **out) {
    yaml_node_t *splits = p->top[SHF_SPEC_SPLITS];
    if (!splits && p->must_have_split)
        return shf_fail_at(p->err, p->text->url, SHF_ERR_USAGE,
                           "this spec has no `splits`; leave out `split`");
    if (!splits)
        return SHF_OK;
    if (splits->type != YAML_MAPPING_NODE ||
        splits->data.mapping.pairs.start == splits->data.mapping.pairs.top)
        return SHF_SPEC_FAIL(p, splits, "`splits` must be a mapping, with keys such as `train:`");
    p->outermost->found_splits |= p->split == p->context->config->split;
    const yaml_node_pair_t *pairs = splits->data.mapping.pairs.start;
    if (p->split[0])
        *out = shf_yaml_get(&p->yaml, splits, p->split);
    else if (p->top[SHF_SPEC_DATASETS])
        return SHF_OK;
    else if (splits->data.mapping.pairs.top == pairs + 1)
        *out = node_at(p, pairs->value);
    return *out ? SHF_OK : no_such_split(p, splits);
}

shf_status shf_spec_parse_top(shf_spec_parser *p) {
    yaml_node_t *root = shf_yaml_root(&p->yaml), *split = NULL;
    yaml_node_t *of_split[SHF_SPEC_SPLITS] = {0};
    if (root)
        SHF_TRY(
            shf_yaml_mapping(&p->yaml, root, "a spec", top_keys, p->top, SHF_SPEC_KEYS, p->err));
    SHF_TRY(find_split(p, &split));
    if (split && split->type == YAML_SEQUENCE_NODE)
        of_split[SHF_SPEC_DATASETS] = split;
    else if (split)
        SHF_TRY(shf_yaml_mapping(&p->yaml, split, "a split", top_keys, of_split, SHF_SPEC_SPLITS,
                                 p->err));
    for (size_t key = 0; key < SHF_SPEC_OPTIONS; key++)
        if (of_split[key])
            p->top[key] = of_split[key];
    const yaml_node_t *datasets = p->top[SHF_SPEC_DATASETS], *place = split ? split : root;
    if (!shf_yaml_count(datasets) || datasets->type != YAML_SEQUENCE_NODE)
        return SHF_SPEC_FAIL(p, datasets ? datasets : place,
                             "a spec needs `datasets`, a list of items such as "
                             "'- shards: \"a-{00..09}.tar\"'");
    return apply_options(p, of_split[SHF_SPEC_OPTIONS], p->top[SHF_SPEC_OPTIONS]);
}
