/* What the files that parse a spec share. */
#pragma once

#include "shards/spec/spec.h"
#include "util/text/yaml.h"

/* The keys of a spec. A split has the first five too. */
enum {
    SHF_SPEC_DATASETS,
    SHF_SPEC_PREFIX,
    SHF_SPEC_BUCKETS,
    SHF_SPEC_EXHAUSTED,
    SHF_SPEC_OPTIONS,
    SHF_SPEC_SPLITS,
    SHF_SPEC_KEYS
};

/* The parser of one file. */
typedef struct shf_spec_parser {
    shf_yaml yaml;
    shf_context *context;
    const shf_spec_text *text;
    yaml_node_t *top[SHF_SPEC_KEYS]; /* with the split's values in place of the file's */
    shf_buf prefix;
    bool weighted;
    shf_error *err;

    const char *split; /* the one that is asked for, or "" */
    bool must_have_split;

    /* For specs within specs. */
    struct shf_spec_parser *outer, *outermost;
    shf_buf identity;       /* the file and the split, to find cycles */
    const char *entry_name; /* of the dataset that is being parsed */
    shf_options
        *entry_rules; /* its `where`, `fields`, `rename`, `include` and `exclude`; or NULL */

    /* Only in the outermost. */
    uint64_t shards, files; /* so far */
    bool found_splits;
} shf_spec_parser;

#define SHF_SPEC_FAIL(p, node, ...) shf_yaml_fail(&(p)->yaml, node, (p)->err, __VA_ARGS__)

/* Adds the node's line and column to the error, if `status` is one. */
static inline shf_status shf_spec_locate(shf_spec_parser *p, const yaml_node_t *node,
                                         shf_status status) {
    return status ? shf_yaml_locate_error(&p->yaml, node, p->err) : SHF_OK;
}

/* Fills in `top` from the file and its chosen split, and gives the context the `options`. */
shf_status shf_spec_parse_top(shf_spec_parser *p);

/* Sets an option from a value or a list. */
shf_status shf_spec_set_option(shf_spec_parser *p, shf_options *options, const char *name,
                               yaml_node_t *value);

/* The rest are in spec_urls.c. */

/* Adds a scalar with its variables replaced. */
shf_status shf_spec_add_value(shf_spec_parser *p, shf_buf *out, const yaml_node_t *node,
                              const char *key);

/* The same for a pattern: ~ is replaced too, and a block scalar's last line end is dropped. */
shf_status shf_spec_add_pattern(shf_spec_parser *p, shf_buf *out, const yaml_node_t *node,
                                const char *key);

/* The same for a string that must not expand to several. */
shf_status shf_spec_add_plain(shf_spec_parser *p, shf_buf *out, const yaml_node_t *node,
                              const char *key);

shf_status shf_spec_parse_bases(shf_spec_parser *p, shf_dataset *dataset, yaml_node_t *buckets);

/* As when joining paths, a shard that is absolute stands without its bucket. */
void shf_spec_join_to_base(const shf_spec_parser *p, shf_buf *out, const char *base,
                           const char *shard);

shf_status shf_spec_add_joined(shf_spec_parser *p, shf_urls *out, const char *base,
                               const char *shard);

shf_status shf_spec_parse_shards(shf_spec_parser *p, shf_dataset *dataset, yaml_node_t *shards);
