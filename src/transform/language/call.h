/* A call: an operation in a chain, with its arguments bound and its settings made. */
#pragma once

#include "transform/language/syntax.h"

#include <shardfeed/transform.h>

enum { SHF_MAX_PARAMETERS = 16 };

/* What the calls so far have made of a chain. */
typedef struct shf_chain_state {
    unsigned kinds;       /* that the operand may be */
    unsigned input_kinds; /* that the field may be read as */
    bool has_new_kind;    /* the operand is no longer what the field was read as */
    shf_image_format format;
    size_t copies;          /* 0 without `copies` */
    const char *draws_as;   /* from `same_draws_as`, or NULL */
    const shf_call *newest; /* of all calls, nested ones too */
    shf_mistake mistake;
} shf_chain_state;

typedef struct shf_argument {
    const char *name;
    const shf_node *node;   /* in the chain, or else the default in the signature */
    const shf_value *value; /* the node's, or the list for `*names` */
    bool is_given, takes_rest;
} shf_argument;

struct shf_call {
    const shf_operation *operation;
    shf_node *signature;
    const shf_call *older;
    size_t offset; /* in the chain's text */
    double chance; /* that it runs */
    uint64_t salt; /* tells its random draws from those of the chain's other calls */
    shf_argument arguments[SHF_MAX_PARAMETERS + 1]; /* and `p` */
    size_t argument_count;
    shf_value *rest; /* the list for `*names` */
    shf_call **nested;
    size_t nested_count;
    shf_chain_state *chain; /* only until `configure` returns */
    max_align_t settings[];
};

/* Makes a call, which borrows `node`, and adds its effect to `chain`. After a mistake, the result
 * may be NULL, and is only fit to be freed. `is_nested` is for a call that is another's argument.
 */
shf_call *shf_call_new(const shf_node *node, shf_chain_state *chain, bool is_nested);
void shf_call_free(shf_call *call);

static inline const char *shf_call_name(const shf_call *call) {
    return call->signature->value->data;
}

/* Returns NULL if the operation has no such parameter. */
const shf_argument *shf_call_find(const shf_call *call, const char *name);

/* Returns the operation with this name, or NULL. */
const shf_operation *shf_operation_find(const char *name);

/* Appends a suggestion for a name that is no operation's. */
void shf_operation_suggest(shf_buf *out, const char *name);
