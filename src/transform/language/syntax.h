/* Parses the text of a transform, or of an operation's signature, into a tree:
 *
 *     transform := [NAME "="] FIELD {";" FIELD} {"|" call}
 *     call      := WORD ["(" [argument {"," argument}] ")"]
 *     argument  := [WORD "="] (NUMBER ["/" NUMBER] | STRING | call | list)
 *     list      := "(" arguments ")" | "[" arguments "]"
 */
#pragma once

#include "data/value.h"

typedef struct shf_node {
    /* A list's items; the text of a word or a string; or a number, a bool or none. */
    shf_value *value;
    bool is_word, has_arguments; /* a word may be a call, and one with arguments is */
    char *keyword;               /* or NULL */
    size_t offset;               /* in the text */
    struct shf_node *first;      /* of a list's items, or a call's arguments */
    struct shf_node *next;
} shf_node;

/* Frees the nodes that follow it too. */
void shf_node_free(shf_node *node);

/* Keeps the first mistake in a text, so that the code that finds mistakes need not stop. */
typedef struct shf_mistake {
    shf_status status;
    size_t offset;
    shf_error *err;
} shf_mistake;

void shf_mistake_set(shf_mistake *mistake, size_t offset, const char *format, ...) SHF_PRINTF(3, 4);

/* Records a failure that is not the text's fault. Returns whether `status` is SHF_OK. */
bool shf_mistake_check(shf_mistake *mistake, shf_status status);

/* Zeroed, it is empty. */
typedef struct shf_syntax {
    char *name; /* of the new field, or NULL */
    shf_strings fields;
    shf_node *calls;
} shf_syntax;

/* Call shf_syntax_free() even after a mistake. */
void shf_syntax_parse(shf_syntax *out, const char *text, shf_mistake *mistake);
void shf_syntax_free(shf_syntax *syntax);

/* Returns one call, or NULL after a mistake. */
shf_node *shf_signature_parse(const char *text, shf_mistake *mistake);
