/* Creates and frees marks, and turns them into JSON. */
#include "core/mark.h"

#include <stdlib.h>

void *shf_mark_after(size_t size, const shf_mark_kind *kind, shf_mark *from) {
    shf_mark *mark = malloc(size);
    if (mark)
        *mark = (shf_mark){.kind = kind, .refcount = 1, .from = from};
    else
        shf_mark_free(from);
    return mark;
}

void *shf_mark_first(size_t size, const shf_mark_kind *kind) {
    shf_mark *mark = shf_mark_after(size, kind, NULL);
    if (mark)
        mark->is_first = true;
    return mark;
}

void shf_mark_free(shf_mark *mark) {
    while (mark && --mark->refcount == 0) {
        shf_mark *from = mark->from;
        if (mark->kind->clear)
            mark->kind->clear(mark);
        free(mark);
        mark = from;
    }
}

/* The three general kinds of mark share this struct, and each uses the members that it needs. */
typedef struct plain_mark {
    shf_mark base;
    const char *text;
    uint64_t count;
    json_t *state;
} plain_mark;

static shf_status describe_count(shf_mark *base, json_t *state, shf_error *err) {
    const plain_mark *self = (plain_mark *)base;
    SHF_TRY(shf_state_put(state, "stage", json_string(self->text), err));
    return shf_state_put(state, "count", shf_json_number(self->count), err);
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
    json_auto_t *state = json_object();
    *out = NULL;
    if (!mark)
        return shf_error_nomem(err);
    SHF_TRY(shf_state_put(state, "stage", json_string(mark->kind->stage), err));
    SHF_TRY(mark->kind->describe(mark, state, err));
    if (!mark->is_first) {
        json_t *from;
        SHF_TRY(shf_mark_to_json(&from, mark->from, err));
        SHF_TRY(shf_state_put(state, "from", from, err));
    }
    *out = json_incref(state);
    return SHF_OK;
}
