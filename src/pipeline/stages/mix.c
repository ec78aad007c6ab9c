/* Mixes several iterators.
 *
 * Item k of an input with weight w is due at time (k + u) / w, where u is drawn from [0, 1), and
 * items go out in order of time. The order looks random, but unlike independent draws it cannot
 * drift from the shares. With equal weights and u = 0, the inputs take turns. */
#include "data/sample.h"

#include <shardfeed/stages.h>

#include <math.h>

typedef struct input {
    shf_iter *iter;
    double weight, due; /* due is INFINITY once it has ended */
    uint64_t yielded;
    bool finished_pass; /* it has been through a whole pass, or has ended */
    shf_mark *mark;     /* its last mark, or NULL if it has moved since */
} input;

typedef struct mixer {
    shf_iter base;
    shf_exhausted rule;
    bool jitter;
    uint64_t key;
    uint64_t mix_hash;        /* a hash of all that decides the order */
    size_t count, unfinished; /* all inputs, and those with a weight that are in their first pass */
    input inputs[];
} mixer;

static void schedule(mixer *self, input *in) {
    uint64_t bits =
        shf_random_at(shf_random_at(self->key, (uint64_t)(in - self->inputs)), in->yielded);
    double offset = self->jitter ? (double)(bits >> 11) * 0x1p-53 : 0;
    in->due = in->weight > 0 ? ((double)in->yielded + offset) / in->weight : INFINITY;
}

static input *earliest(mixer *self) {
    input *first = &self->inputs[0];
    for (size_t i = 1; i < self->count; i++)
        if (self->inputs[i].due < first->due)
            first = &self->inputs[i];
    return isinf(first->due) ? NULL : first;
}

static void finish_first_pass(mixer *self, input *in) {
    if (!in->finished_pass)
        self->unfinished--;
    in->finished_pass = true;
}

/* Returns SHF_END if this sample would begin the last input's second pass. */
static shf_status prepare_sample(mixer *self, input *from, shf_sample *sample) {
    shf_context *context = self->base.context;
    if (self->rule == SHF_EXHAUSTED_REPEAT && sample->pass) {
        bool is_first_repeat = !from->finished_pass;
        finish_first_pass(self, from);
        if (!self->unfinished) {
            shf_sample_abandon(sample);
            return SHF_END;
        }
        if (is_first_repeat)
            shf_warn_of_repeats(context, shf_sample_dataset(sample));
        shf_count(context, SHF_COUNT_REPEATED, 1);
    }
    /* The inputs' passes and shards mean nothing once they are mixed. */
    sample->pass = 0;
    sample->opens_shard = false;
    return SHF_OK;
}

static shf_status mixer_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    mixer *self = (mixer *)base;
    for (input *from; self->unfinished && (from = earliest(self));) {
        shf_mark_replace(&from->mark, NULL);
        shf_status status = shf_iter_pull(from->iter, item, wait, err);
        if (!status) {
            from->yielded++;
            schedule(self, from);
            return base->type->kind == SHF_KIND_SAMPLES ? prepare_sample(self, from, *item)
                                                        : SHF_OK;
        }
        if (status != SHF_END || self->rule == SHF_EXHAUSTED_STOP)
            return status;
        from->due = INFINITY;
        finish_first_pass(self, from);
    }
    return SHF_END;
}

static void mixer_connect(shf_iter *base, shf_consumer consumer) {
    mixer *self = (mixer *)base;
    for (size_t i = 0; i < self->count; i++)
        shf_iter_connect(self->inputs[i].iter,
                         (shf_consumer){.frees_in_order = consumer.frees_in_order});
}

static void mixer_clear(shf_iter *base) {
    mixer *self = (mixer *)base;
    for (size_t i = 0; i < self->count; i++) {
        shf_mark_free(self->inputs[i].mark);
        shf_iter_free(self->inputs[i].iter);
    }
}

/* The columns of an input's "counts" in a state. */
enum { YIELDED, FINISHED_PASS, COLUMNS };

typedef struct input_mark {
    uint64_t counts[COLUMNS];
    shf_mark *from;
} input_mark;

typedef struct mix_mark {
    shf_mark base;
    uint64_t mix_hash;
    size_t count;
    input_mark inputs[];
} mix_mark;

static shf_status describe(shf_mark *base, json_t *state, shf_error *err) {
    const mix_mark *self = (mix_mark *)base;
    SHF_TRY(shf_state_put(state, "recipe", shf_json_number(self->mix_hash), err));
    SHF_TRY(shf_state_put(state, "inputs", json_array(), err));
    for (size_t i = 0; i < self->count; i++) {
        json_t *from;
        SHF_TRY(shf_mark_to_json(&from, self->inputs[i].from, err));
        json_t *counts = shf_json_numbers(self->inputs[i].counts, COLUMNS);
        json_t *saved = json_pack("{s:o,s:o}", "counts", counts, "from", from);
        SHF_TRY(shf_state_append(json_object_get(state, "inputs"), saved, err));
    }
    return SHF_OK;
}

static void clear_mark(shf_mark *base) {
    const mix_mark *self = (mix_mark *)base;
    for (size_t i = 0; i < self->count; i++)
        shf_mark_free(self->inputs[i].from);
}

static shf_mark *mixer_mark(shf_iter *base) {
    static const shf_mark_kind kind = {"mix", describe, clear_mark};
    mixer *self = (mixer *)base;
    mix_mark *mark = shf_mark_first(sizeof *mark + self->count * sizeof mark->inputs[0], &kind);
    if (!mark)
        return NULL;
    mark->mix_hash = self->mix_hash >> 32;
    mark->count = self->count;
    for (size_t i = 0; i < self->count; i++) {
        input *in = &self->inputs[i];
        if (!in->mark)
            in->mark = shf_iter_mark(in->iter);
        mark->inputs[i] = (input_mark){{in->yielded, in->finished_pass}, shf_mark_ref(in->mark)};
    }
    return &mark->base;
}

/* An input that had ended ends again when its turn comes. */
static shf_status mixer_restore(shf_iter *base, const json_t *state, shf_error *err) {
    mixer *self = (mixer *)base;
    uint64_t mix_hash, counts[COLUMNS];
    SHF_TRY(shf_state_expect(state, "mix", err));
    SHF_TRY(shf_state_number(&mix_hash, state, "recipe", UINT32_MAX, err));
    if (mix_hash != self->mix_hash >> 32)
        return shf_fail(err, SHF_ERR_USAGE, SHF_OTHER_MIX);
    for (size_t i = 0; i < self->count; i++) {
        const json_t *saved = json_array_get(json_object_get(state, "inputs"), i);
        input *in = &self->inputs[i];
        shf_mark_replace(&in->mark, NULL);
        SHF_TRY(shf_state_row(counts, COLUMNS, saved, "counts", err));
        SHF_TRY(shf_iter_restore_state(in->iter, json_object_get(saved, "from"), err));
        in->yielded = counts[YIELDED];
        schedule(self, in);
        if (counts[FINISHED_PASS] && in->weight > 0)
            finish_first_pass(self, in);
    }
    return SHF_OK;
}

static void mixer_before_save(shf_iter *base) {
    const mixer *self = (mixer *)base;
    for (size_t i = 0; i < self->count; i++)
        shf_iter_before_save(self->inputs[i].iter);
}

static shf_status check_inputs(shf_iter *const *inputs, const double *weights, size_t count,
                               shf_exhausted rule, shf_error *err) {
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        if (!inputs[i] || inputs[i]->context != inputs[0]->context ||
            inputs[i]->type != inputs[0]->type)
            return shf_fail(err, SHF_ERR_USAGE,
                            "input %zu of a mix differs from the first in its kind or context", i);
        if (weights && !(weights[i] >= 0 && isfinite(weights[i])))
            return shf_fail(err, SHF_ERR_USAGE, "weight %zu of a mix must be 0 or more", i);
        any |= !weights || weights[i] > 0;
    }
    if (!any)
        return shf_fail(err, SHF_ERR_USAGE, "a mix needs an input whose weight is above 0");
    return rule == SHF_EXHAUSTED_REPEAT
               ? shf_iter_expect(inputs[0], SHF_KIND_SAMPLES, "a mix that repeats", err)
               : SHF_OK;
}

shf_status shf_iter_mix(shf_iter **out, shf_iter *const *inputs, const double *weights,
                        size_t count, shf_exhausted rule, uint64_t epoch, shf_error *err) {
    static const shf_iter_ops ops = {.next = mixer_next,
                                     .clear = mixer_clear,
                                     .connect = mixer_connect,
                                     .mark = mixer_mark,
                                     .restore = mixer_restore,
                                     .before_save = mixer_before_save};
    SHF_TRY(check_inputs(inputs, weights, count, rule, err));
    shf_context *context = inputs[0]->context;
    mixer *self =
        shf_iter_create(sizeof *self + count * sizeof(input), &ops, inputs[0]->type, context);
    if (!self)
        return shf_error_nomem(err);
    self->rule = rule;
    self->jitter = weights != NULL;
    self->key = shf_reader_random_key(context, SHF_FOR_MIXING, epoch);
    self->mix_hash = shf_random_at(self->key, rule);
    self->count = count;
    for (size_t i = 0; i < count; i++) {
        self->inputs[i] = (input){.iter = inputs[i], .weight = weights ? weights[i] : 1};
        schedule(self, &self->inputs[i]);
        self->mix_hash =
            shf_random_at(self->mix_hash, shf_hash(&self->inputs[i].weight, sizeof(double)));
        if (self->inputs[i].weight > 0)
            self->unfinished++;
        self->base.from_watched_dir |= inputs[i]->from_watched_dir;
    }
    *out = &self->base;
    return SHF_OK;
}

shf_status shf_iter_round_robin(shf_iter **out, shf_iter *const *inputs, size_t count,
                                shf_exhausted rule, shf_error *err) {
    return shf_iter_mix(out, inputs, NULL, count, rule, 0, err);
}
