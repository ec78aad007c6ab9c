/* Binds a call's arguments to its operation's parameters, and checks that it fits its chain. */
#include "transform/language/call.h"

#include "util/random.h"
#include "util/util.h"

#include <shardfeed/text.h>

#include <stdlib.h>

const shf_argument *shf_call_find(const shf_call *call, const char *name) {
    for (size_t i = 0; name && i < call->argument_count; i++)
        if (strcmp(call->arguments[i].name, name) == 0)
            return &call->arguments[i];
    return NULL;
}

/* Lists the parameters with their defaults, and returns how many may be given by position. */
static size_t list_parameters(shf_call *call) {
    static const shf_value certain = {.kind = SHF_VALUE_INTEGER, .integer = 1};
    for (const shf_node *each = call->signature->first; each; each = each->next) {
        shf_argument *added = &call->arguments[call->argument_count++];
        if (each->keyword) {
            *added = (shf_argument){.name = each->keyword, .node = each, .value = each->value};
        } else {
            added->takes_rest = each->value->data[0] == '*';
            added->name = each->value->data + added->takes_rest;
        }
    }
    size_t listed = call->argument_count;
    if (!shf_call_find(call, "p"))
        call->arguments[call->argument_count++] = (shf_argument){.name = "p", .value = &certain};
    return listed;
}

static void add_to_rest(shf_call *call, shf_argument *rest, const shf_node *node) {
    shf_value *copy = NULL;
    shf_status status = shf_value_copy(&copy, node->value, NULL);
    if (!status && !call->rest)
        status = shf_value_new(&call->rest, &(shf_value){.kind = SHF_VALUE_LIST}, NULL);
    if (status)
        shf_value_free(copy);
    else
        status = shf_value_add(call->rest, NULL, copy, NULL);
    shf_mistake_check(&call->chain->mistake, status);
    *rest = (shf_argument){rest->name, rest->node ? rest->node : node, call->rest, true, true};
}

static void reject_keyword(shf_call *call, const shf_node *node) {
    const char *names[SHF_MAX_PARAMETERS + 1];
    shf_quote quote;
    for (size_t i = 0; i < call->argument_count; i++)
        names[i] = call->arguments[i].name;
    const char *nearest = shf_text_nearest(node->keyword, names, call->argument_count);
    shf_mistake_set(&call->chain->mistake, node->offset, "there is no parameter '%s'%s%s%s in %s",
                    shf_quoted(&quote, node->keyword), nearest ? " (did you mean `" : "",
                    nearest ? nearest : "", nearest ? "`?)" : "", call->operation->signature);
}

static void bind_arguments(shf_call *call, const shf_node *first) {
    shf_mistake *mistake = &call->chain->mistake;
    size_t position = 0, positions = list_parameters(call);
    for (const shf_node *node = first; node && !mistake->status; node = node->next) {
        shf_argument *target = (shf_argument *)shf_call_find(call, node->keyword);
        if (!node->keyword && position < positions) {
            target = &call->arguments[position];
            position += !target->takes_rest;
        }
        if (!target && node->keyword)
            reject_keyword(call, node);
        else if (!target)
            shf_mistake_set(mistake, node->offset, "this argument is one too many for %s",
                            call->operation->signature);
        else if (target->takes_rest)
            add_to_rest(call, target, node);
        else if (target->is_given)
            shf_mistake_set(mistake, node->offset, "`%s` is given twice; remove one", target->name);
        else
            *target = (shf_argument){target->name, node, node->value, true, false};
    }
    for (size_t i = 0; i < call->argument_count; i++)
        if (!call->arguments[i].value)
            shf_mistake_set(mistake, call->offset, "`%s` is missing; write %s",
                            call->arguments[i].name, call->operation->signature);
}

static const char *describe_kinds(unsigned kinds) {
    if (kinds & SHF_OPERAND_IMAGE)
        return "an image";
    if (kinds & SHF_OPERAND_NORMALIZED)
        return "a normalised image";
    if (kinds & SHF_OPERAND_WRITTEN)
        return "an image that has been written to its tensor";
    return kinds & SHF_OPERAND_JSON ? "JSON" : "a decoded value";
}

/* Narrows the chain's kinds to those that the call takes. */
static void check_kinds(shf_call *call) {
    shf_chain_state *chain = call->chain;
    unsigned takes = call->operation->takes;
    if (!(chain->kinds & takes)) {
        bool is_late = (takes & SHF_OPERAND_IMAGE) && (chain->input_kinds & SHF_OPERAND_IMAGE);
        shf_mistake_set(&chain->mistake, call->offset, "`%s` takes %s, but would get %s; %s",
                        shf_call_name(call), describe_kinds(takes), describe_kinds(chain->kinds),
                        is_late ? "move it further left" : "check the field and the order");
    }
    chain->kinds &= takes;
    if (!chain->has_new_kind)
        chain->input_kinds &= takes;
}

/* The draws depend on the operation and on how often the chain has called it before, so adding a
 * call of another operation changes none of them. */
static uint64_t salt_of(const shf_call *call) {
    uint64_t salt = shf_hash(shf_call_name(call), strlen(shf_call_name(call)));
    for (const shf_call *each = call->older; each; each = each->older)
        salt += each->operation == call->operation;
    return salt;
}

static bool has_same_result(const shf_chain_state *a, const shf_chain_state *b) {
    bool same = a->kinds == b->kinds && a->copies == b->copies && a->draws_as == b->draws_as &&
                a->format.dtype == b->format.dtype && a->format.is_planar == b->format.is_planar &&
                a->format.is_grey == b->format.is_grey;
    for (size_t c = 0; c < 3; c++)
        same &= a->format.scale[c] == b->format.scale[c] && a->format.bias[c] == b->format.bias[c];
    return same;
}

static void configure(shf_call *call, bool is_nested) {
    const shf_operation *operation = call->operation;
    shf_chain_state *chain = call->chain, before = *chain;
    call->chance = shf_call_number(call, "p", 0, 1);
    if (operation->configure)
        operation->configure(call->settings, call);
    if (call->nested_count)
        before.kinds = chain->kinds; /* they were checked one by one */
    if (operation->gives == SHF_OPERAND_WRITTEN)
        before.kinds =
            SHF_OPERAND_WRITTEN; /* if the call does not write the image, the chain will */
    if (operation->gives) {
        chain->kinds = operation->gives;
        chain->has_new_kind = true;
    }
    if ((is_nested || call->chance < 1) && !has_same_result(chain, &before))
        shf_call_fail(call, NULL,
                      "it changes the result's type or shape, so it cannot be left to chance; "
                      "call it directly, without `p`");
}

static const shf_operation *find_operation(const shf_node *node, shf_mistake *mistake) {
    if (!node->is_word) {
        shf_mistake_set(mistake, node->offset, "an operation, such as resize(224), should be here");
        return NULL;
    }
    const shf_operation *operation = shf_operation_find(node->value->data);
    if (operation)
        return operation;
    SHF_AUTO_BUF advice = {0};
    shf_quote quote;
    shf_operation_suggest(&advice, node->value->data);
    shf_mistake_set(mistake, node->offset, "there is no operation '%s'; %s",
                    shf_quoted(&quote, node->value->data), shf_buf_text(&advice));
    return NULL;
}

shf_call *shf_call_new(const shf_node *node, shf_chain_state *chain, bool is_nested) {
    shf_mistake *mistake = &chain->mistake;
    const shf_operation *operation = mistake->status ? NULL : find_operation(node, mistake);
    if (!operation)
        return NULL;
    shf_call *call = calloc(1, shf_add_capped(sizeof *call, operation->settings_size));
    if (!call) {
        shf_mistake_check(mistake, SHF_ERR_NOMEM);
        return NULL;
    }
    call->operation = operation;
    call->offset = node->offset;
    call->signature = shf_signature_parse(operation->signature, mistake);
    if (!call->signature)
        return call;
    call->chain = chain;
    call->older = chain->newest;
    chain->newest = call;
    call->salt = salt_of(call);
    bind_arguments(call, node->first);
    check_kinds(call);
    if (!mistake->status)
        configure(call, is_nested);
    call->chain = NULL;
    return call;
}

void shf_call_free(shf_call *call) {
    if (!call)
        return;
    for (size_t i = 0; i < call->nested_count; i++)
        shf_call_free(call->nested[i]);
    free((void *)call->nested);
    shf_value_free(call->rest);
    shf_node_free(call->signature);
    free(call);
}
