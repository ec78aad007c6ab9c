/* Tells the states of a shared directory's files from their names, and reports long waits. */
#pragma once

#include "core/context.h"

#include <shardfeed/queue.h>

/* A file's name, taken apart. */
typedef struct shf_queue_name {
    shf_queue_state state;
    long pid;        /* of a claim */
    char own[256];   /* without ._PID_, ._done_ or ._bad_ */
    char plain[256]; /* and without the ~1 of a name that was used twice */
} shf_queue_name;

void shf_queue_name_parse(shf_queue_name *out, const char *name);
bool shf_queue_name_matches(const shf_queue_name *name, const shf_strings *patterns);

/* Warns that the caller has waited for `waited` nanoseconds, and says who holds what in `path`.
 * `awaited` follows "waited ... for", and `advice` ends the message. */
void shf_queue_warn_of_wait(shf_context *context, const char *path, const shf_strings *patterns,
                            uint64_t waited, const char *awaited, const char *advice);
