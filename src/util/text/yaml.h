/* Loads a YAML or JSON document safely, and reads its nodes, with line and column in errors. */
#pragma once

#include "util/error.h"

#include <yaml.h>

typedef struct shf_yaml {
    const char *url; /* borrowed; for messages */
    yaml_document_t document;
} shf_yaml;

/* Refuses deep nesting and aliases that multiply, so that any walk of the nodes is quick. Call
 * shf_yaml_free() even after a failure. */
shf_status shf_yaml_load(shf_yaml *yaml, const char *url, const char *text, size_t size,
                         shf_error *err);
void shf_yaml_free(shf_yaml *yaml);

/* NULL for an empty document. */
yaml_node_t *shf_yaml_root(shf_yaml *yaml);

/* Adds the node's line and column to `err`, and returns its status. A usage error becomes a format
 * error, since the mistake is in the file. */
shf_status shf_yaml_locate_error(const shf_yaml *yaml, const yaml_node_t *node, shf_error *err);

#define shf_yaml_fail(yaml, node, err, ...)                                                        \
    (shf_error_set(err, SHF_ERR_FORMAT, __VA_ARGS__), shf_yaml_locate_error(yaml, node, err),      \
     (shf_status)SHF_ERR_FORMAT)

/* Finds the values of `keys` in a mapping, following merge keys. A value that is absent or `null`
 * is NULL; a blank value is not. A duplicate key is an error, and so is an unknown key, unless it
 * starts with "x-" or "$". */
shf_status shf_yaml_mapping(shf_yaml *yaml, yaml_node_t *node, const char *what,
                            const char *const *keys, yaml_node_t **values, size_t count,
                            shf_error *err);

/* The value of `key`, following merge keys; NULL if it is absent or null, or if `node` is not a
 * mapping. Other keys are not checked, which suits other programs' files. */
yaml_node_t *shf_yaml_get(shf_yaml *yaml, yaml_node_t *node, const char *key);

/* A list's items. Any other node counts as a list of itself, and NULL as an empty list. */
size_t shf_yaml_count(const yaml_node_t *node);
yaml_node_t *shf_yaml_item(shf_yaml *yaml, yaml_node_t *node, size_t index);

/* The text of a scalar, which is the value of `key`. */
shf_status shf_yaml_text(const char **out, const shf_yaml *yaml, const yaml_node_t *node,
                         const char *key, shf_error *err);
