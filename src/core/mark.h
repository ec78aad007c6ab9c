/* Marks: an iterator's position at some moment, from which a saved state can be written later.
 *
 * A stage that looks ahead keeps its upstream's mark from before the items that it has buffered, so
 * marks are made often and must be cheap; few are ever turned into JSON. A mark is immutable,
 * opaque to every stage but its maker, and used by one thread at a time: the caller's, or the
 * loader's background thread under its lock. NULL stands for a mark that there was no memory for,
 * which fails a save but not the stream. */
#pragma once

#include "core/state_json.h"

typedef struct shf_mark shf_mark;

typedef struct shf_mark_kind {
    const char *stage; /* its name in a state; "" if `describe` writes the name */

    /* Adds the mark's own members to `state`. */
    shf_status (*describe)(shf_mark *self, json_t *state, shf_error *err);

    /* Frees what the mark refers to, but not the mark or its `from`. May be NULL. */
    void (*clear)(shf_mark *self);
} shf_mark_kind;

struct shf_mark {
    const shf_mark_kind *kind;
    size_t refcount;
    bool is_first;  /* of a stage with no upstream to restore */
    shf_mark *from; /* the upstream's; referenced */
};

/* Both allocate `size` bytes that start with a mark, and leave the rest unset. The second takes
 * over `from`, even on failure. */
void *shf_mark_first(size_t size, const shf_mark_kind *kind);
void *shf_mark_after(size_t size, const shf_mark_kind *kind, shf_mark *from);

/* For a stage whose own state is one number, "count". */
shf_mark *shf_mark_count(const char *stage, uint64_t count, shf_mark *from);

/* A mark that makes a save fail with the message `reason`, which must be static. */
shf_mark *shf_mark_unsupported(const char *reason);

/* A mark that is saved as `state`, for a stage that was restored and has not moved since. */
shf_mark *shf_mark_from_json(const json_t *state);

static inline shf_mark *shf_mark_ref(shf_mark *mark) {
    if (mark)
        mark->refcount++;
    return mark;
}

void shf_mark_free(shf_mark *mark);

static inline void shf_mark_replace(shf_mark **slot, shf_mark *fresh) {
    shf_mark_free(*slot);
    *slot = fresh;
}

/* An object with "stage", the mark's members, and its upstream's under "from". */
shf_status shf_mark_to_json(json_t **out, shf_mark *mark, shf_error *err);
