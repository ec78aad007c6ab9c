/* The tree of a compiled expression, which parse.c builds and evaluate.c walks. */
#pragma once

#include "io/stream.h"
#include "transform/expression/expression.h"

typedef enum shf_node_kind {
    SHF_NODE_CONSTANT,
    SHF_NODE_LIST, /* `left` is its first item */
    SHF_NODE_KEY,

    /* These have a `field`. */
    SHF_NODE_JSON,
    SHF_NODE_INTEGER_FIELD,
    SHF_NODE_TEXT_FIELD,
    SHF_NODE_ARRAY_LENGTH,
    SHF_NODE_HAS,
    SHF_NODE_SIZE,
    SHF_NODE_WIDTH,
    SHF_NODE_HEIGHT,
    SHF_NODE_SECONDS,

    /* These have a `left`. */
    SHF_NODE_LENGTH,
    SHF_NODE_NOT,
    SHF_NODE_NEGATE,

    /* These have a `right` too. */
    SHF_NODE_AND,
    SHF_NODE_OR,
    SHF_NODE_IN,
    SHF_NODE_EQUAL,
    SHF_NODE_UNEQUAL,
    SHF_NODE_LESS,
    SHF_NODE_AT_MOST,
    SHF_NODE_GREATER,
    SHF_NODE_AT_LEAST,
    SHF_NODE_ADD,
    SHF_NODE_SUBTRACT,
    SHF_NODE_MULTIPLY,
    SHF_NODE_DIVIDE,
    SHF_NODE_REMAINDER
} shf_node_kind;

typedef struct shf_node {
    shf_node_kind kind;
    size_t column;
    struct shf_node *left, *right;
    struct shf_node *next_item;   /* in a list */
    struct shf_node *older;       /* links all of an expression's nodes */
    const char *field;            /* one of the expression's `fields` */
    struct shf_node *alternative; /* has the field to use if the sample lacks that one */
    shf_strings path;             /* inside JSON or an npz: members' names, or items' numbers */

    /* In `a < b < c`, two comparisons share the node of b, which is evaluated once. */
    shf_result result;
    uint64_t evaluation; /* that `result` is from */
    shf_buf text, inflated;
} shf_node;

struct shf_expression {
    const char *option;
    const shf_config *config;
    shf_node *root, *newest;
    shf_strings fields;
    uint64_t evaluations;
    shf_stream *inflater;
};

/* field.c: sets the `result` of a node that has a `field`. */
shf_status shf_node_read_field(shf_node *node, shf_expression *expression, const shf_sample *sample,
                               shf_error *err);

/* Counts the characters of text, or the items of a list or an object. */
shf_status shf_result_length(uint64_t *out, shf_result value, shf_error *err);

/* Whether a list has an item, or an object a member name, that equals `wanted`. */
shf_status shf_result_contains(bool *out, shf_result container, shf_result wanted, shf_error *err);

/* Values of different kinds are unequal, except that true is 1 and false is 0. */
bool shf_results_are_equal(shf_result first, shf_result second);
