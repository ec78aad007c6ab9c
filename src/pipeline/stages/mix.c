/* Mixes several iterators.
 *
 * Item k of an input with weight w is due at time (k + u) / w, where u is drawn from [0, 1), and
 * items go out in order of time. The order looks random, but unlike independent draws it cannot
 * drift from the shares. With equal weights and u = 0, the inputs take turns.
 *
 * The order is known in advance, so the mix *reserves* its next turns, and tells each input how
 * many of them are its own. The inputs together then work as far ahead as a single one would. */
#include "pipeline/stages/mix.h"

#include "data/sample.h"
#include "util/util.h"

#include <shardfeed/stages.h>

#include <math.h>

/* Smaller samples are read ahead well enough by each input, within its share of `prefetch`. */
enum { SMALL_SAMPLE = 4096 };

/* The mean size of the samples follows about this many of the latest. */
enum { RECENT_SAMPLES = 16 };

typedef struct input {
    shf_iter *iter;
    double weight, due; /* due is INFINITY once it has ended */
    shf_mix_rule rule;
    uint64_t yielded;
    uint64_t reserved;         /* turns */
    double unreserved_due;     /* when the turn after those is due; valid if there are any */
    bool fully_reserved;       /* it has no sample beyond them */
    bool finished_pass;        /* it has been through a whole pass, or has ended */
    uint64_t opened_shards;    /* since the mix last set `opens_shard` */
    uint64_t max_empty_shards; /* of the last of those */
    shf_mark *mark;            /* its last mark, or NULL if it has moved since */
} input;

typedef struct mixer {
    shf_iter base;
    bool jitter;
    uint64_t key;
    uint64_t mix_hash;        /* a hash of all that decides the order */
    size_t count, unfinished; /* all inputs, and those with a weight that are in their first pass */
    uint64_t reserved;        /* turns of all inputs */
    uint64_t mean_size;       /* of recent samples, with their decoded values */
    bool works_ahead;
    input inputs[];
} mixer;

static double due_time(const mixer *self, const input *in, uint64_t item) {
    uint64_t bits = shf_random_at(shf_random_at(self->key, (uint64_t)(in - self->inputs)), item);
    double offset = self->jitter ? (double)(bits >> 11) * 0x1p-53 : 0;
    return in->weight > 0 ? ((double)item + offset) / in->weight : INFINITY;
}

static void schedule(mixer *self, input *in) {
    in->due = due_time(self, in, in->yielded);
}

static input *earliest(mixer *self) {
    input *first = &self->inputs[0];
    for (size_t i = 1; i < self->count; i++)
        if (self->inputs[i].due < first->due)
            first = &self->inputs[i];
    return isinf(first->due) ? NULL : first;
}

/* Reserves the next turn. Returns its input, or NULL if none has a sample left. */
static input *reserve_turn(mixer *self) {
    input *first = NULL;
    double first_due = INFINITY;
    for (input *in = self->inputs; in < self->inputs + self->count; in++) {
        double due = in->reserved ? in->unreserved_due : in->due;
        if (due < first_due && !in->fully_reserved) {
            first = in;
            first_due = due;
        }
    }
    if (first) {
        first->unreserved_due = due_time(self, first, first->yielded + ++first->reserved);
        self->reserved++;
    }
    return first;
}

static void cancel_turns(mixer *self, input *in, uint64_t turns) {
    turns = shf_min(turns, in->reserved);
    in->reserved -= turns;
    self->reserved -= turns;
}

/* Has the input start on its reserved turns. If it ends before them, the others get the rest. */
static shf_status start_turns(mixer *self, input *in, shf_ahead ahead) {
    ahead.samples = in->reserved;
    shf_status status = shf_iter_look_ahead(in->iter, &ahead);
    if (status != SHF_END)
        return status;
    if (in->rule.exhausted == SHF_EXHAUSTED_CONTINUE && ahead.left <= in->reserved) {
        cancel_turns(self, in, in->reserved - ahead.left);
        in->fully_reserved = true;
    }
    return SHF_OK;
}

/* Enough to keep the threads or the connections busy, as far as that fits in `prefetch`. */
static uint64_t turns_to_reserve(const mixer *self) {
    const shf_context *context = self->base.context;
    uint64_t fitting = self->mean_size ? context->prefetch / self->mean_size : 0;
    if (!self->base.decodes_ahead)
        return shf_max(shf_min(fitting / 2, 2 * context->config->connections), 1);
    return shf_max(shf_min(fitting, 2 * (uint64_t)context->threads),
                   shf_samples_ahead(context->config->batch_size));
}

/* `sample` is what `from` has just yielded. */
static void reserve_more(mixer *self, input *from, const shf_sample *sample) {
    uint64_t size = sample->cost + shf_sample_decoded_size(sample);
    uint64_t mean = self->mean_size ? self->mean_size : size;
    self->mean_size = ((RECENT_SAMPLES - 1) * mean + size) / RECENT_SAMPLES;
    cancel_turns(self, from, 1);
    uint64_t wanted = turns_to_reserve(self);
    for (input *in; self->reserved < wanted && (in = reserve_turn(self));)
        (void)start_turns(self, in, (shf_ahead){0});
}

/* Only a mix whose inputs all run to their ends knows in advance where it will end. */
static shf_status mixer_look_ahead(shf_iter *base, shf_ahead *ahead) {
    mixer *self = (mixer *)base;
    if (!self->works_ahead)
        return SHF_OK;
    bool has_turns = true;
    while (has_turns && self->reserved < ahead->samples)
        has_turns = reserve_turn(self) != NULL;
    uint64_t reserved = self->reserved;
    bool has_more = false;
    for (input *in = self->inputs; in < self->inputs + self->count; in++) {
        shf_status status = in->reserved ? start_turns(self, in, *ahead) : SHF_OK;
        if (shf_failed(status))
            return status;
        has_more |= status == SHF_AGAIN;
    }
    if (has_more || self->reserved < reserved)
        return SHF_AGAIN;
    ahead->left = self->reserved;
    return has_turns ? SHF_OK : SHF_END;
}

static void finish_first_pass(mixer *self, input *in) {
    if (!in->finished_pass)
        self->unfinished--;
    in->finished_pass = true;
}

/* A later filter gives up after `max_empty_shards` shards without a sample (empty_guard.h), but
 * each input has a limit of its own. So the mix counts as opening a shard once every input has gone
 * as far towards its limit as one shard takes the input with the lowest. */
static bool count_opened_shard(mixer *self, input *from, const shf_shard *shard) {
    uint64_t lowest = UINT64_MAX;
    from->opened_shards++;
    from->max_empty_shards = shard ? shard->max_empty_shards : 0;
    for (size_t i = 0; i < self->count; i++)
        if (!isinf(self->inputs[i].due))
            lowest = shf_min(lowest, self->inputs[i].max_empty_shards);
    if (!lowest) /* an input will end by itself, or has not begun */
        return false;
    for (size_t i = 0; i < self->count; i++) {
        const input *in = &self->inputs[i];
        if (!isinf(in->due) && in->opened_shards < in->max_empty_shards / lowest)
            return false;
    }
    for (size_t i = 0; i < self->count; i++)
        self->inputs[i].opened_shards = 0;
    return true;
}

/* Returns SHF_END if this sample would begin the last input's second pass. */
static shf_status prepare_sample(mixer *self, input *from, shf_sample *sample) {
    shf_context *context = self->base.context;
    if (from->rule.exhausted == SHF_EXHAUSTED_REPEAT && sample->pass) {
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
    sample->pass = 0; /* the inputs' passes mean nothing once they are mixed */
    if (sample->opens_shard)
        sample->opens_shard = count_opened_shard(self, from, sample->shard);
    return SHF_OK;
}

/* When the next of the inputs that never skip is due; INFINITY if they have all ended. */
static double next_sure_turn(const mixer *self) {
    double due = INFINITY;
    for (const input *in = self->inputs; in < self->inputs + self->count; in++)
        if (!in->rule.skips_when_dry)
            due = fmin(due, in->due);
    return due;
}

/* Pulls an input's item. Returns SHF_SKIP if it is dry, and has lost its turns up to another
 * input's. It does not make up for them later. */
static shf_status pull_input(mixer *self, input *from, void **item, shf_wait wait, shf_error *err) {
    double sure_turn = from->rule.skips_when_dry ? next_sure_turn(self) : INFINITY;
    if (isinf(sure_turn) || wait < SHF_WAIT_FOR_READS)
        return shf_iter_pull(from->iter, item, wait, err);
    shf_status status = shf_iter_pull(from->iter, item, SHF_WAIT_FOR_READS, err);
    if (status != SHF_AGAIN)
        return status;
    from->yielded = shf_max(from->yielded + 1, (uint64_t)fmin(sure_turn * from->weight, 0x1p52));
    cancel_turns(self, from, from->reserved);
    schedule(self, from);
    from->due = fmax(from->due, nextafter(sure_turn, INFINITY));
    return SHF_SKIP;
}

static shf_status mixer_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    mixer *self = (mixer *)base;
    for (input *from; self->unfinished && (from = earliest(self));) {
        shf_mark_replace(&from->mark, NULL);
        shf_status status = pull_input(self, from, item, wait, err);
        if (status == SHF_SKIP)
            continue;
        if (!status) {
            from->yielded++;
            schedule(self, from);
            if (base->type->kind != SHF_KIND_SAMPLES)
                return SHF_OK;
            shf_sample *sample = *item;
            if (self->works_ahead &&
                (base->decodes_ahead || self->reserved || sample->cost > SMALL_SAMPLE))
                reserve_more(self, from, sample);
            return prepare_sample(self, from, sample);
        }
        if (status != SHF_END || from->rule.exhausted == SHF_EXHAUSTED_STOP)
            return status;
        from->due = INFINITY;
        cancel_turns(self, from, from->reserved);
        finish_first_pass(self, from);
    }
    return SHF_END;
}

static void mixer_connect(shf_iter *base, shf_consumer consumer) {
    mixer *self = (mixer *)base;
    double total = 0, share = consumer.share > 0 ? consumer.share : 1;
    for (size_t i = 0; i < self->count; i++)
        total += self->inputs[i].weight;
    for (const input *in = self->inputs; in < self->inputs + self->count; in++)
        if (!in->iter->connected) /* see shf_mix_take_watched_inputs() */
            shf_iter_connect(
                in->iter,
                (shf_consumer){.frees_in_order = consumer.frees_in_order,
                               .share = self->works_ahead ? share * in->weight / total : 0});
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

/* An input that had ended ends again when its turn comes. In a changed mix the shares count from
 * here on, and an input that is null in the state starts afresh. */
static shf_status mixer_restore(shf_iter *base, const json_t *state, shf_error *err) {
    mixer *self = (mixer *)base;
    uint64_t mix_hash, counts[COLUMNS];
    SHF_TRY(shf_state_expect(state, "mix", err));
    SHF_TRY(shf_state_number(&mix_hash, state, "recipe", UINT32_MAX, err));
    bool has_changed = mix_hash != self->mix_hash >> 32 || json_object_get(state, "changed");
    if (has_changed && !base->context->config->weights_changed)
        return shf_fail(err, SHF_ERR_USAGE, SHF_OTHER_MIX);
    for (size_t i = 0; i < self->count; i++) {
        const json_t *saved = json_array_get(json_object_get(state, "inputs"), i);
        input *in = &self->inputs[i];
        shf_mark_replace(&in->mark, NULL);
        if (has_changed && json_is_null(saved))
            continue;
        SHF_TRY(shf_state_row(counts, COLUMNS, saved, "counts", err));
        SHF_TRY(shf_iter_restore_state(in->iter, json_object_get(saved, "from"), err));
        in->yielded = has_changed ? 0 : counts[YIELDED];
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
                                     .look_ahead = mixer_look_ahead,
                                     .mark = mixer_mark,
                                     .restore = mixer_restore,
                                     .before_save = mixer_before_save};
    SHF_TRY(check_inputs(inputs, weights, count, rule, err));
    shf_context *context = inputs[0]->context;
    mixer *self =
        shf_iter_create(sizeof *self + count * sizeof(input), &ops, inputs[0]->type, context);
    if (!self)
        return shf_error_nomem(err);
    self->jitter = weights != NULL;
    self->key = shf_reader_random_key(context, SHF_FOR_MIXING, epoch);
    self->mix_hash = shf_random_at(self->key, rule);
    self->count = count;
    self->works_ahead = self->base.type == &shf_sample_type && shf_context_works_ahead(context);
    for (size_t i = 0; i < count; i++) {
        self->inputs[i] = (input){
            .iter = inputs[i], .weight = weights ? weights[i] : 1, .rule = {.exhausted = rule}};
        schedule(self, &self->inputs[i]);
        self->mix_hash =
            shf_random_at(self->mix_hash, shf_hash(&self->inputs[i].weight, sizeof(double)));
        if (self->inputs[i].weight > 0)
            self->unfinished++;
        self->base.from_watched_dir |= inputs[i]->from_watched_dir;
        self->base.decodes_ahead |= inputs[i]->decodes_ahead;
    }
    *out = &self->base;
    return SHF_OK;
}

void shf_mix_set_rule(shf_iter *mix, size_t input_index, shf_mix_rule rule) {
    mixer *self = (mixer *)mix;
    input *in = &self->inputs[input_index];
    if (rule.exhausted != in->rule.exhausted)
        self->mix_hash = shf_random_at(shf_random_at(self->mix_hash, input_index), rule.exhausted);
    in->rule = rule;
    /* It may never be read through, so it does not keep an epoch going. */
    if (rule.skips_when_dry && rule.exhausted == SHF_EXHAUSTED_REPEAT)
        finish_first_pass(self, in);
}

void shf_mix_take_watched_inputs(shf_iter *mix, shf_iter *old_mix) {
    mixer *self = (mixer *)mix, *old = (mixer *)old_mix;
    for (size_t i = 0; i < self->count; i++) {
        shf_iter *kept = old->inputs[i].iter;
        if (kept->only_watched && kept->connected && !kept->final_status) {
            old->inputs[i].iter = self->inputs[i].iter;
            self->inputs[i].iter = kept;
        }
    }
}

shf_status shf_iter_round_robin(shf_iter **out, shf_iter *const *inputs, size_t count,
                                shf_exhausted rule, shf_error *err) {
    return shf_iter_mix(out, inputs, NULL, count, rule, 0, err);
}
