/* The operations that run others, or that say how a whole chain runs. */
#include "transform/language/call.h"
#include "transform/operations/operations.h"

enum { MAX_CHOICES = 64, MAX_COPIES = 64 };

typedef struct list_settings {
    const shf_call *const *calls;
    size_t count;
    double weights[MAX_CHOICES], total;
} list_settings;

static void configure_list(void *settings, shf_call *call) {
    list_settings *self = settings;
    self->count = shf_call_calls(&self->calls, call, "transforms");
    if (self->count > MAX_CHOICES)
        shf_call_fail(call, "transforms", "it takes up to %d operations", MAX_CHOICES);
}

static shf_status random_apply(shf_operand *operand, const void *settings, shf_error *err) {
    const list_settings *self = settings;
    for (size_t i = 0; i < self->count; i++)
        SHF_TRY(shf_operand_run(operand, self->calls[i], err));
    return SHF_OK;
}

static void configure_order(void *settings, shf_call *call) {
    const list_settings *self = settings;
    configure_list(settings, call);
    if (call->chain->mistake.status)
        return;
    for (size_t i = 0; i < self->count; i++)
        if (!(self->calls[i]->operation->takes & call->chain->kinds))
            shf_call_fail(call, "transforms",
                          "`%s` cannot follow all the others; call it first, by itself",
                          shf_call_name(self->calls[i]));
}

static shf_status random_order(shf_operand *operand, const void *settings, shf_error *err) {
    const list_settings *self = settings;
    const shf_call *left[MAX_CHOICES];
    memcpy((void *)left, (const void *)self->calls, self->count * sizeof(const shf_call *));
    for (size_t count = self->count; count; count--) {
        size_t chosen = shf_operand_random_below(operand, count);
        SHF_TRY(shf_operand_run(operand, left[chosen], err));
        left[chosen] = left[count - 1];
    }
    return SHF_OK;
}

static void configure_choice(void *settings, shf_call *call) {
    list_settings *self = settings;
    configure_list(settings, call);
    size_t given = shf_call_numbers(self->weights, MAX_CHOICES, call, "weights", 0, 1e15);
    for (size_t i = 0; i < shf_min(self->count, MAX_CHOICES); i++) {
        self->weights[i] = given ? self->weights[i] : 1;
        self->total += self->weights[i];
    }
    if ((given && given != self->count) || self->total == 0)
        shf_call_fail(call, "weights", "it takes a weight for each operation, and not all 0");
}

static shf_status random_choice(shf_operand *operand, const void *settings, shf_error *err) {
    const list_settings *self = settings;
    double left = shf_operand_random_uniform(operand, 0, self->total);
    size_t chosen = 0;
    while (chosen + 1 < self->count && left >= self->weights[chosen])
        left -= self->weights[chosen++];
    return shf_operand_run(operand, self->calls[chosen], err);
}

/* These two belong to the language: they are the only operations that reach into the chain. */
static void configure_copies(void *settings, shf_call *call) {
    (void)settings;
    if (call->chain->copies)
        shf_call_fail(call, NULL, "a chain can have only one; multiply their counts");
    call->chain->copies = (size_t)shf_call_integer(call, "count", 1, MAX_COPIES);
    for (const shf_call *each = call->older; each; each = each->older)
        if (each->operation->apply)
            shf_call_fail(call, NULL, "it repeats the whole chain, so put it first");
}

static void configure_same_draws(void *settings, shf_call *call) {
    (void)settings;
    call->chain->draws_as = shf_call_text(call, "name");
}

const shf_operation shf_control_operations[] = {
    {SHF_OPERATION("random_apply(transforms, p=0.5)", "Runs all of a list of operations, or none.",
                   SHF_ANY_OPERAND),
     .is_geometric = true, SHF_SETTINGS(list_settings, configure_list), .apply = random_apply},
    {SHF_OPERATION("random_choice(transforms, weights=none)", "Runs one of a list of operations.",
                   SHF_ANY_OPERAND),
     .is_geometric = true, SHF_SETTINGS(list_settings, configure_choice), .apply = random_choice},
    {SHF_OPERATION("random_order(transforms)", "Runs a list of operations in a random order.",
                   SHF_ANY_OPERAND),
     .is_geometric = true, SHF_SETTINGS(list_settings, configure_order), .apply = random_order},
    {SHF_OPERATION(
         "copies(count)",
         "Runs the chain this many times, each with its own random draws, and gives a tuple.",
         SHF_ANY_OPERAND),
     .configure = configure_copies},
    {SHF_OPERATION(
         "same_draws_as(name)",
         "Gives the chain the random draws of the one that makes this field, so that a pair "
         "of images is cropped alike.",
         SHF_ANY_OPERAND),
     .configure = configure_same_draws},
    {0},
};
