/* Holds back the counts, warnings and skipped errors of stages that run on a thread other than the
 * caller's, until the caller's thread delivers them, in order. */
#pragma once

#include "core/context.h"

/* Zeroed, it is empty. */
typedef struct shf_deferred {
    uint64_t counters[SHF_COUNTERS];
    uint64_t errors; /* that `on-error` has skipped */
    struct shf_deferred_message *first, *last;
    size_t messages;
    uint64_t messages_lost; /* for lack of memory */

    /* As in the context, for `on-error=skip`. */
    uint64_t errors_unreported;
    shf_error first_unreported;
} shf_deferred;

/* From now on, what this thread counts and warns of goes into `deferred`. NULL ends that. */
void shf_defer_to(shf_deferred *deferred);

/* Where this thread defers to, or NULL. */
shf_deferred *shf_deferring(void);

void shf_deferred_add_warning(shf_deferred *deferred, const shf_error *warning);

/* Both leave it empty. */
void shf_deferred_deliver(shf_deferred *deferred, shf_context *context);
void shf_deferred_discard(shf_deferred *deferred);
