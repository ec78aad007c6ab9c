/* The JSON of saved states: numbers, rows of numbers, and the errors for a state that is wrong. */
#pragma once

#include "util/error.h"

#include <jansson.h>

/* Both take over `value`, which is NULL if memory ran out. The one error is SHF_ERR_NOMEM. */
shf_status shf_state_put(json_t *state, const char *name, json_t *value, shf_error *err);
shf_status shf_state_append(json_t *list, json_t *value, shf_error *err);

/* A number that a double cannot represent becomes a string, so that any JSON tool keeps it. */
json_t *shf_json_number(uint64_t number);
json_t *shf_json_numbers(const uint64_t *numbers, size_t count);

/* A number that is absent, of another type or above `max` is an error that mentions `name`. */
shf_status shf_state_number(uint64_t *out, const json_t *state, const char *name, uint64_t max,
                            shf_error *err);
shf_status shf_state_numbers(uint64_t *out, size_t count, const json_t *row, const char *name,
                             shf_error *err);

/* shf_state_numbers() for the row that is member `name` of `state`. */
#define shf_state_row(out, count, state, name, err)                                                \
    shf_state_numbers(out, count, json_object_get(state, name), name, err)

/* An error unless `state` is that of `stage`. */
shf_status shf_state_expect(const json_t *state, const char *stage, shf_error *err);

#define SHF_OTHER_MIX                                                                              \
    "the state was saved with another mix; use the same datasets, `weight`s and `exhausted`, or "  \
    "set `weights-changed`, or start afresh"

#define SHF_BUCKETS_KEEP_MIX                                                                       \
    "with `buckets`, `weights-changed` works only at the end of an epoch that is one pass; "       \
    "change "                                                                                      \
    "the mix there, or start afresh"

#define shf_state_damaged(name, err)                                                               \
    shf_fail(err, SHF_ERR_FORMAT,                                                                  \
             "the saved state is damaged: its \"%s\" is missing or impossible; use an earlier "    \
             "one",                                                                                \
             name)
