/* Makes marks, and turns them into JSON and back into numbers. */
#include "core/mark.h"

#include "util/util.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

void *shf_mark_first(size_t size, const shf_mark_kind *kind) {
    shf_mark *mark = malloc(size);
    if (mark)
        *mark = (shf_mark){kind, 1, true, NULL};
    return mark;
}

void *shf_mark_after(size_t size, const shf_mark_kind *kind, shf_mark *from) {
    shf_mark *mark = malloc(size);
    if (mark)
        *mark = (shf_mark){kind, 1, false, from};
    else
        shf_mark_free(from);
    return mark;
}

void shf_mark_free(shf_mark *mark) {
    while (mark && !--mark->refcount) {
        shf_mark *from = mark->from;
        if (mark->kind->clear)
            mark->kind->clear(mark);
        free(mark);
        mark = from;
    }
}

typedef struct plain_mark {
    shf_mark base;
    const char *text;
    uint64_t count;
    json_t *state;
} plain_mark;

static shf_status describe_count(shf_mark *base, json_t *state, shf_error *err) {
    const plain_mark *self = (plain_mark *)base;
    shf_status status = shf_state_put(state, "stage", json_string(self->text), err);
    return status ? status : shf_state_put(state, "count", shf_json_number(self->count), err);
}

shf_mark *shf_mark_count(const char *stage, uint64_t count, shf_mark *from) {
    static const shf_mark_kind kind = {"", describe_count, NULL};
    plain_mark *self = shf_mark_after(sizeof *self, &kind, from);
    if (self) {
        self->text = stage;
        self->count = count;
    }
    return (shf_mark *)self;
}

static shf_status describe_unsupported(shf_mark *base, json_t *state, shf_error *err) {
    (void)state;
    return shf_fail(err, SHF_ERR_UNSUPPORTED, "%s", ((plain_mark *)base)->text);
}

shf_mark *shf_mark_unsupported(const char *reason) {
    static const shf_mark_kind kind = {"", describe_unsupported, NULL};
    plain_mark *self = shf_mark_first(sizeof *self, &kind);
    if (self)
        self->text = reason;
    return (shf_mark *)self;
}

static shf_status describe_json(shf_mark *base, json_t *state, shf_error *err) {
    return json_object_update(state, ((plain_mark *)base)->state) ? shf_error_nomem(err) : SHF_OK;
}

static void clear_json(shf_mark *base) {
    json_decref(((plain_mark *)base)->state);
}

shf_mark *shf_mark_from_json(const json_t *state) {
    static const shf_mark_kind kind = {"", describe_json, clear_json};
    plain_mark *self = shf_mark_first(sizeof *self, &kind);
    if (self)
        self->state = json_incref((json_t *)state);
    return (shf_mark *)self;
}

shf_status shf_mark_to_json(json_t **out, shf_mark *mark, shf_error *err) {
    json_t *state = json_object(), *from = NULL;
    shf_status status = mark ? shf_state_put(state, "stage", json_string(mark->kind->stage), err)
                             : shf_error_nomem(err);
    if (!status)
        status = mark->kind->describe(mark, state, err);
    if (!status && !mark->is_first && !(status = shf_mark_to_json(&from, mark->from, err)))
        status = shf_state_put(state, "from", from, err);
    if (status)
        json_decref(state);
    *out = status ? NULL : state;
    return status;
}

shf_status shf_state_put(json_t *state, const char *name, json_t *value, shf_error *err) {
    return json_object_set_new(state, name, value) ? shf_error_nomem(err) : SHF_OK;
}

shf_status shf_state_append(json_t *list, json_t *value, shf_error *err) {
    return json_array_append_new(list, value) ? shf_error_nomem(err) : SHF_OK;
}

json_t *shf_json_number(uint64_t number) {
    return number >> 53 ? json_sprintf("%" PRIu64, number) : json_integer((json_int_t)number);
}

json_t *shf_json_numbers(const uint64_t *numbers, size_t count) {
    json_t *row = json_array();
    for (size_t i = 0; i < count; i++)
        if (json_array_append_new(row, shf_json_number(numbers[i]))) {
            json_decref(row);
            return NULL;
        }
    return row;
}

static bool parse_number(uint64_t *out, const json_t *value) {
    const char *text = json_string_value(value);
    char *end = NULL;
    errno = 0;
    *out = text ? strtoull(text, &end, 10) : (uint64_t)json_integer_value(value);
    return text ? shf_is_digit(*text) && !*end && !errno
                : json_is_integer(value) && json_integer_value(value) >= 0;
}

shf_status shf_state_number(uint64_t *out, const json_t *state, const char *name, uint64_t max,
                            shf_error *err) {
    uint64_t number;
    if (!parse_number(&number, json_object_get(state, name)) || number > max)
        return shf_state_damaged(name, err);
    *out = number;
    return SHF_OK;
}

shf_status shf_state_numbers(uint64_t *out, size_t count, const json_t *row, const char *name,
                             shf_error *err) {
    for (size_t i = 0; i < count; i++)
        if (!parse_number(&out[i], json_array_get(row, i)))
            return shf_state_damaged(name, err);
    return SHF_OK;
}

shf_status shf_state_expect(const json_t *state, const char *stage, shf_error *err) {
    const char *saved = json_string_value(json_object_get(state, "stage"));
    shf_quote quote;
    if (!saved)
        return shf_state_damaged("stage", err);
    if (strcmp(saved, stage) != 0)
        return shf_fail(err, SHF_ERR_USAGE,
                        "the state was saved from other stages: it has '%s' where this chain has "
                        "'%s'; use the source and the stages that it was saved with",
                        shf_quoted(&quote, saved), stage);
    return SHF_OK;
}
