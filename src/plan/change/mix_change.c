/* Follows a changed mix, and carries each dataset's place from a state into it. */
#include "plan/change/mix_change.h"

#include "plan/change/dataset_series.h"
#include "shards/dataset_ids.h"
#include "util/util.h"

#include <stdlib.h>

/* A dataset's row of "places": its index in the first recipe plus one, or 0 if it has a plan of its
 * own; how many datasets shared `shuffle-buffer` when it got that plan; and the items of its series
 * that came before the change. */
enum { IN_FIRST, SHARERS, TAKEN, PLACE_COLUMNS };
enum { EPOCH, POSITION, AT_COLUMNS };

typedef struct place {
    uint64_t row[PLACE_COLUMNS];
    shf_dataset_series series;
} place;

struct shf_mix_change {
    size_t refcount;
    const shf_config *config;
    uint64_t epoch, position;
    shf_recipe first;
    place *places;
    size_t count;
    shf_mix_schedule rest; /* what is left of the epoch; if that is endless, one cycle of the mix */
};

shf_mix_change *shf_mix_change_ref(shf_mix_change *change) {
    if (change)
        change->refcount++;
    return change;
}

void shf_mix_change_free(shf_mix_change *change) {
    if (!change || --change->refcount)
        return;
    for (size_t i = 0; i < change->count; i++)
        shf_dataset_series_free(&change->places[i].series);
    shf_mix_schedule_free(&change->rest);
    free(change->first.datasets);
    free(change->places);
    free(change);
}

/* `first` is the JSON of the first recipe. The caller frees `*out` even on failure. */
static shf_status new_change(shf_mix_change **out, const shf_plan *plan, const json_t *first,
                             size_t count, shf_error *err) {
    shf_mix_change *self = *out = calloc(1, sizeof *self);
    if (!self)
        return shf_error_nomem(err);
    self->refcount = 1;
    self->config = plan->source->context->config;
    self->places = calloc(count, sizeof(place));
    if (!self->places)
        return shf_error_nomem(err);
    self->count = count;
    return shf_recipe_from_json(&self->first, first, err);
}

static shf_status open_series(shf_mix_change *self, place *at, const shf_mix_dataset *dataset,
                              shf_source *source, shf_error *err) {
    uint64_t in_first = at->row[IN_FIRST];
    if (in_first > self->first.count || !at->row[SHARERS] ||
        (in_first && self->first.datasets[in_first - 1].samples != dataset->samples))
        return shf_state_damaged("places", err);
    if (in_first)
        return shf_dataset_series_init(&at->series, source, &self->first, in_first - 1, 1, err);
    shf_mix_dataset alone = *dataset;
    alone.weight = (double)alone.samples;
    alone.exhausted = SHF_EXHAUSTED_REPEAT;
    shf_recipe own = {alone.open_bytes > 0, alone.real_bytes != alone.estimated_bytes, 1, &alone};
    return shf_dataset_series_init(&at->series, source, &own, 0, at->row[SHARERS], err);
}

/* Opens a dataset's series, and takes the samples that the epoch has had out of `left`. */
static shf_status open_place(shf_mix_change *self, place *at, shf_mix_dataset *left,
                             shf_source *source, shf_error *err) {
    SHF_TRY(open_series(self, at, left, source, err));
    if (!at->series.period)
        return shf_state_damaged("places", err);
    uint64_t in_epoch = at->row[TAKEN] - self->epoch * at->series.period;
    if (!shf_config_endless(self->config))
        left->samples -= shf_min(in_epoch, left->samples);
    return SHF_OK;
}

static shf_status schedule_rest(shf_mix_change *self, const shf_recipe *recipe, shf_source *source,
                                shf_error *err) {
    shf_mix_dataset *left = calloc(self->count + 1, sizeof *left);
    shf_status status = left ? SHF_OK : shf_error_nomem(err);
    for (size_t i = 0; i < self->count && !status; i++) {
        left[i] = recipe->datasets[i];
        if (left[i].weight > 0)
            status = open_place(self, &self->places[i], &left[i], source, err);
    }
    if (!status)
        status = shf_mix_schedule_of(&self->rest, left, self->count, err);
    free(left);
    for (size_t i = 1; i < self->count && !status; i++)
        self->rest.datasets[i].first_sample =
            self->rest.datasets[i - 1].first_sample + recipe->datasets[i - 1].samples;
    return status;
}

/* `recipe` is the one that the state was saved with. */
static shf_status load_change(shf_mix_change **out, const shf_plan *plan, const json_t *json,
                              const shf_recipe *recipe, shf_error *err) {
    uint64_t at[AT_COLUMNS];
    SHF_TRY(shf_state_row(at, AT_COLUMNS, json, "at", err));
    if (at[POSITION] >> 62)
        return shf_state_damaged("at", err);
    SHF_TRY(new_change(out, plan, json_object_get(json, "first"), recipe->count, err));
    shf_mix_change *self = *out;
    self->epoch = at[EPOCH];
    self->position = at[POSITION];
    for (size_t i = 0; i < self->count; i++)
        SHF_TRY(shf_state_numbers(self->places[i].row, PLACE_COLUMNS,
                                  json_array_get(json_object_get(json, "places"), i), "places",
                                  err));
    return schedule_rest(self, recipe, plan->source, err);
}

/* How many positions lie between the change and this one. */
static uint64_t distance_to(const shf_mix_change *self, uint64_t epoch, uint64_t position) {
    return (epoch - self->epoch) * self->config->epoch_size + position - self->position;
}

/* Returns the index in the current phase. */
static uint64_t seek_rest(shf_mix_schedule *rest, uint64_t distance) {
    uint64_t index = distance % rest->pass_length;
    if (index - rest->phase_start >= rest->phase_length)
        shf_mix_schedule_seek(rest, index);
    return index - rest->phase_start;
}

static uint64_t items_since_change(shf_mix_change *self, size_t dataset, uint64_t distance) {
    shf_mix_schedule *rest = &self->rest;
    if (!rest->pass_length)
        return 0;
    uint64_t index = seek_rest(rest, distance);
    return distance / rest->pass_length * rest->datasets[dataset].pass_items +
           rest->datasets[dataset].first_item +
           shf_mix_schedule_merged_before(rest, dataset, index);
}

/* Sets the row of a dataset that was number `saved` of the state, whose change is `before`. Returns
 * SHF_SKIP if it has never had a share. */
static shf_status carry_place(uint64_t *row, shf_mix_change *self, shf_mix_change *before,
                              size_t saved, shf_source *source, shf_error *err) {
    if (before) {
        memcpy(row, before->places[saved].row, sizeof before->places->row);
        row[TAKEN] +=
            items_since_change(before, saved, distance_to(before, self->epoch, self->position));
        return SHF_OK;
    }
    SHF_CLEANUP(shf_dataset_series_free) shf_dataset_series series;
    SHF_TRY(shf_dataset_series_init(&series, source, &self->first, saved, 1, err));
    if (!series.period)
        return SHF_SKIP;
    row[IN_FIRST] = saved + 1;
    row[SHARERS] = 1;
    return shf_dataset_series_count(&row[TAKEN], &series, self->epoch, self->position, err);
}

static shf_status carry_places(shf_mix_change *self, shf_mix_change *before, shf_plan *plan,
                               const size_t *matches, shf_error *err) {
    size_t started = 0;
    for (size_t i = 0; i < self->count; i++) {
        uint64_t *row = self->places[i].row;
        shf_status status = SHF_SKIP;
        if (matches[i] != SHF_NEW_DATASET)
            status = carry_place(row, self, before, matches[i], plan->source, err);
        if (shf_failed(status))
            return status;
        if (status == SHF_OK)
            continue;
        started++;
        row[SHARERS] = self->count;
        row[TAKEN] =
            shf_config_endless(self->config) ? 0 : self->epoch * plan->mix.datasets[i].samples;
    }
    shf_recipe recipe = shf_plan_recipe(plan);
    SHF_TRY(schedule_rest(self, &recipe, plan->source, err));
    shf_warn_of_changed_mix(plan->source->context, self->count - started, started);
    return SHF_OK;
}

static shf_status check_may_change(const shf_plan *plan, const json_t *state, shf_error *err) {
    if (!plan->source->context->config->weights_changed)
        return shf_fail(err, SHF_ERR_USAGE, SHF_OTHER_MIX);
    if (json_object_get(state, "mix") && shf_plan_has_recipe(plan))
        return SHF_OK;
    return shf_fail(
        err, SHF_ERR_USAGE,
        "in the middle of an epoch, `weights-changed` needs a state of `order-version` 2 "
        "or later, and in both runs one manifest or a spec with weights; change the mix "
        "at an epoch's end");
}

static shf_status check_has_begun(const shf_mix_change *self, uint64_t epoch, uint64_t position,
                                  shf_error *err) {
    if (shf_mix_change_covers(self, epoch) || (epoch == self->epoch && position >= self->position))
        return SHF_OK;
    return shf_state_damaged("changed", err);
}

/* Sets up the change from `before`, or from the state's own recipe if that is NULL. The caller
 * frees `*out` even on failure. */
static shf_status make_change(shf_mix_change **out, shf_mix_change *before, shf_plan *plan,
                              const json_t *state, uint64_t epoch, uint64_t position,
                              shf_error *err) {
    const json_t *mix = json_object_get(state, "mix");
    const json_t *first =
        before ? json_object_get(json_object_get(state, "changed"), "first") : mix;
    size_t *matches;
    SHF_TRY(check_may_change(plan, state, err));
    SHF_TRY(new_change(out, plan, first, plan->mix.count, err));
    (*out)->epoch = epoch;
    (*out)->position = position;
    SHF_TRY(shf_source_match_datasets(&matches, plan->source, shf_recipe_rows(mix), err));
    shf_status status = carry_places(*out, before, plan, matches, err);
    free(matches);
    return status;
}

shf_status shf_mix_change_restore(shf_mix_change **out, shf_plan *plan, const json_t *state,
                                  bool is_same_source, uint64_t epoch, uint64_t position,
                                  shf_error *err) {
    const json_t *changed = json_object_get(state, "changed");
    shf_recipe saved = {0}, now = shf_plan_recipe(plan);
    shf_mix_change *before = NULL;
    shf_status status = SHF_OK;
    *out = NULL;
    if (changed)
        status = shf_recipe_from_json(&saved, json_object_get(state, "mix"), err);
    if (changed && !status)
        status = load_change(&before, plan, changed, &saved, err);
    if (before && !status)
        status = check_has_begun(before, epoch, position, err);
    bool is_same = is_same_source && (!changed || (!status && shf_recipes_are_equal(&saved, &now)));
    free(saved.datasets);
    if (is_same) {
        *out = before;
        return SHF_OK;
    }
    if (!status)
        status = make_change(out, before, plan, state, epoch, position, err);
    shf_mix_change_free(before);
    if (status) {
        shf_mix_change_free(*out);
        *out = NULL;
    }
    return status;
}

shf_status shf_mix_change_describe(json_t *state, const shf_mix_change *change, shf_plan *plan,
                                   shf_error *err) {
    const uint64_t *ids;
    shf_recipe recipe = shf_plan_recipe(plan);
    if (!shf_plan_has_recipe(plan))
        return SHF_OK;
    SHF_TRY(shf_source_dataset_ids(&ids, plan->source, err));
    SHF_TRY(shf_state_put(state, "mix", shf_recipe_to_json(&recipe, ids), err));
    if (!change)
        return SHF_OK;
    uint64_t at[AT_COLUMNS] = {change->epoch, change->position};
    SHF_TRY(shf_state_put(state, "changed", json_object(), err));
    json_t *json = json_object_get(state, "changed");
    SHF_TRY(shf_state_put(json, "at", shf_json_numbers(at, AT_COLUMNS), err));
    SHF_TRY(shf_state_put(json, "first", shf_recipe_to_json(&change->first, NULL), err));
    SHF_TRY(shf_state_put(json, "places", json_array(), err));
    for (size_t i = 0; i < change->count; i++)
        SHF_TRY(shf_state_append(json_object_get(json, "places"),
                                 shf_json_numbers(change->places[i].row, PLACE_COLUMNS), err));
    return SHF_OK;
}

bool shf_mix_change_covers(const shf_mix_change *change, uint64_t epoch) {
    return change && change->config->epoch_size != SHF_UNSET && epoch > change->epoch;
}

/* An even merge is periodic, so the ranks take whole slices, and swap them from step to step. */
void shf_mix_change_apply(shf_partition *partition, shf_mix_change *change, const shf_plan *plan) {
    uint64_t version = partition->order_version, length = plan->length;
    if (!shf_config_endless(change->config))
        length = change->position + change->rest.pass_length;
    *partition = shf_partition_of(change->config, partition->at, length, 1);
    partition->order_version = version;
    partition->rotates = true;
    partition->change = change;
}

shf_status shf_mix_change_locate(shf_planned_sample *out, shf_mix_change *change, uint64_t epoch,
                                 uint64_t position, shf_error *err) {
    shf_mix_schedule *rest = &change->rest;
    const shf_config *config = change->config;
    uint64_t distance = distance_to(change, epoch, position), cycle = distance / rest->pass_length;
    shf_mix_item at = shf_mix_schedule_merged(rest, seek_rest(rest, distance));
    const shf_mix_dataset *dataset = &rest->datasets[at.dataset];
    place *from = &change->places[at.dataset];
    uint64_t item = from->row[TAKEN] + cycle * dataset->pass_items + at.item;
    SHF_TRY(shf_dataset_series_at(out, &from->series, item, err));
    uint64_t spacing = shf_divide_up(rest->phase_length, dataset[1].offset - dataset->offset);
    out->number += dataset->first_sample;
    out->pass = change->epoch + cycle;
    out->until = shf_add_capped(position, shf_mul_capped(out->until, spacing));
    out->repeated |= !shf_config_endless(config) && at.item >= dataset->samples;
    if (config->shuffle == SHF_SHUFFLE_WINDOW)
        out->lane += at.dataset * config->lanes;
    else
        out->lane = config->shuffle == SHF_SHUFFLE_NONE ? at.dataset : 0;
    return SHF_OK;
}
