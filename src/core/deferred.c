/* Adds to the counters, at once or later, and queues warnings for the caller's thread. */
#include "core/deferred.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct shf_deferred_message {
    struct shf_deferred_message *next;
    shf_error warning;
} message;

static _Thread_local shf_deferred *current;

void shf_defer_to(shf_deferred *deferred) {
    current = deferred;
}

shf_deferred *shf_deferring(void) {
    return current;
}

void shf_count(shf_context *context, shf_counter counter, uint64_t amount) {
    if (current)
        current->counters[counter] += amount;
    else
        shf_count_on_caller(context, counter, amount);
}

void shf_deferred_add_warning(shf_deferred *deferred, const shf_error *warning) {
    message *added = malloc(sizeof *added);
    if (!added) {
        deferred->messages_lost++;
        return;
    }
    *added = (message){.warning = *warning};
    if (deferred->first)
        deferred->last->next = added;
    else
        deferred->first = added;
    deferred->last = added;
    deferred->messages++;
}

void shf_deferred_deliver(shf_deferred *deferred, shf_context *context) {
    for (shf_counter each = 0; each < (shf_counter)SHF_COUNTERS; each++)
        if (deferred->counters[each])
            shf_count_on_caller(context, each, deferred->counters[each]);
    if (deferred->errors)
        context->errors += deferred->errors;
    if (deferred->errors_unreported && !context->errors_unreported)
        context->first_unreported = deferred->first_unreported;
    context->errors_unreported += deferred->errors_unreported;
    for (const message *each = deferred->first; each; each = each->next)
        shf_warn_about(context, &each->warning);
    if (deferred->messages_lost)
        shf_warn(context, SHF_ERR_NOMEM, "%" PRIu64 " warnings were lost for lack of memory",
                 deferred->messages_lost);
    shf_deferred_discard(deferred);
}

void shf_deferred_discard(shf_deferred *deferred) {
    for (message *next, *each = deferred->first; each; each = next) {
        next = each->next;
        free(each);
    }
    memset(deferred, 0, offsetof(shf_deferred, first_unreported));
}
