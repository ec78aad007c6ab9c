/* Parses a pickle into a graph of its objects and calls. Nothing is looked up or called. */
#pragma once

#include "data/value.h"

/* Kinds of node besides those of values. */
enum {
    SHF_NODE_GLOBAL = 100, /* items: the module, and the name */
    SHF_NODE_CALL,         /* `callee` and `arguments`; its items were added afterwards */
    SHF_NODE_PERSISTENT    /* `arguments` is the id */
};

typedef struct shf_node {
    struct shf_node *older; /* all of a pickle's nodes are in one list */
    int kind;
    int64_t integer;
    double real;
    const char *data; /* in the pickle, so with no zero byte after it */
    size_t size;
    struct shf_node **items; /* for a dict, keys and items alternate */
    size_t count, capacity;
    struct shf_node *callee, *arguments, *state;
} shf_node;

typedef struct shf_pickle {
    shf_node *root, *newest;
    size_t nodes;
} shf_pickle;

/* `out` must be zeroed. Call shf_pickle_free() even if this fails. */
shf_status shf_pickle_parse(shf_pickle *out, const char *data, size_t size, shf_error *err);
void shf_pickle_free(shf_pickle *pickle);
