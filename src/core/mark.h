/* Marks: where an iterator stood at some moment, from which a saved state can be written later.
 *
 * A stage that looks ahead keeps its upstream's mark from before the items that it still holds, so
 * marks are made often and must be cheap; few are ever described. They never change, and belong to
 * the caller's thread. NULL stands for one that there was no memory for: making a mark cannot fail
 * a stream, only a save. */
#ifndef SHF_CORE_MARK_H
#define SHF_CORE_MARK_H

#include "util/error.h"

#include <jansson.h>

typedef struct shf_mark shf_mark;

typedef struct shf_mark_kind {
    const char *stage;

    /* Adds the mark's own members to `state`. */
    shf_status (*describe)(shf_mark *self, json_t *state, shf_error *err);

    /* May be NULL. */
    void (*clear)(shf_mark *self);
} shf_mark_kind;

struct shf_mark {
    const shf_mark_kind *kind;
    size_t refcount;
    bool is_first; /* of a stage with no upstream to restore */
    shf_mark *from;
};

/* Both allocate `size` bytes that start with a mark, and leave the rest unset. The second takes
 * over `from`, even on failure. */
void *shf_mark_first(size_t size, const shf_mark_kind *kind);
void *shf_mark_after(size_t size, const shf_mark_kind *kind, shf_mark *from);

/* For a stage whose own state is one number, "count". */
shf_mark *shf_mark_count(const char *stage, uint64_t count, shf_mark *from);

/* One that cannot be described, for the static `reason`. */
shf_mark *shf_mark_unsupported(const char *reason);

/* One that is described as `state`, for a stage that has been restored and has not moved since. */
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

/* Writing states. Each takes over `value`, which is NULL if there was no memory for it. */
shf_status shf_state_put(json_t *state, const char *name, json_t *value, shf_error *err);
shf_status shf_state_append(json_t *list, json_t *value, shf_error *err);

/* A number that a double cannot hold is written as a string, so that any JSON tool keeps it. */
json_t *shf_json_number(uint64_t number);
json_t *shf_json_numbers(const uint64_t *numbers, size_t count);

/* Reading them. What is absent, of another type or above `most` is an error. */
shf_status shf_state_number(uint64_t *out, const json_t *state, const char *name, uint64_t max,
                            shf_error *err);
shf_status shf_state_numbers(uint64_t *out, size_t count, const json_t *row, const char *name,
                             shf_error *err);

/* An error unless `state` is that of `stage`. */
shf_status shf_state_expect(const json_t *state, const char *stage, shf_error *err);

#define SHF_OTHER_MIX                                                                              \
    "the state was saved with another mix; use the same datasets, `weight`s and `exhausted`, or "  \
    "start afresh"

#define shf_state_damaged(name, err)                                                               \
    shf_fail(err, SHF_ERR_FORMAT,                                                                  \
             "the saved state is damaged: its \"%s\" is missing or impossible; use an earlier "    \
             "one",                                                                                \
             name)

#endif
