/* Counts a dataset's items before a position by arithmetic, and finds an item's position by
 * searching with that. */
#include "plan/change/dataset_series.h"

#include "util/util.h"

static const shf_mix_dataset *dataset_of(const shf_dataset_series *self) {
    return &self->plan->mix.datasets[self->dataset];
}

static uint64_t items_in_phase(const shf_dataset_series *self) {
    return dataset_of(self)[1].offset - dataset_of(self)->offset;
}

shf_status shf_dataset_series_init(shf_dataset_series *series, shf_source *source,
                                   const shf_recipe *recipe, size_t dataset, uint64_t sharers,
                                   shf_error *err) {
    shf_config config = *source->context->config;
    shf_sample_counts counts = {.sequential = recipe->sequential,
                                .has_real_sizes = recipe->has_real_sizes};
    shf_mix_schedule mix;
    *series = (shf_dataset_series){.dataset = dataset};
    for (size_t i = 0; i < recipe->count; i++) {
        counts.samples = shf_add_capped(counts.samples, recipe->datasets[i].samples);
        counts.shards += recipe->datasets[i].shards;
    }
    shf_status status =
        shf_mix_schedule_of(&mix, recipe->datasets, recipe->count, recipe->rule, err);
    if (status || !mix.datasets[dataset].pass_items) {
        shf_mix_schedule_free(&mix);
        return status;
    }
    config.shuffle_buffer = shf_plan_buffer(&config) / sharers;
    SHF_TRY(shf_plan_new_order(&series->plan, source, &config, counts, mix, err));
    series->plan->mix_order.only = dataset + 1;
    series->period = dataset_of(series)->pass_items;
    if (!shf_config_endless(&config))
        series->period = shf_max(series->period, dataset_of(series)->samples);
    return SHF_OK;
}

void shf_dataset_series_free(shf_dataset_series *series) {
    shf_plan_free(series->plan);
    series->plan = NULL;
}

/* Of the current phase. */
static uint64_t items_before(const shf_dataset_series *self, uint64_t index) {
    const shf_plan *plan = self->plan;
    if (shf_plan_uses_mix_order(plan, plan->order_version))
        return shf_mix_order_items_before(&plan->mix_order, self->dataset, index);
    return shf_mix_schedule_merged_before(&plan->mix, self->dataset, index);
}

shf_status shf_dataset_series_count(uint64_t *out, shf_dataset_series *series, uint64_t epoch,
                                    uint64_t position, shf_error *err) {
    shf_plan *plan = series->plan;
    uint64_t epoch_size = plan->source->context->config->epoch_size, length = plan->mix.pass_length;
    shf_wide overall = (shf_wide)epoch * (epoch_size == SHF_UNSET ? length : epoch_size) + position;
    uint64_t pass = (uint64_t)(overall / length), index = (uint64_t)(overall % length);
    SHF_TRY(shf_plan_seek(plan, pass, index, err));
    *out = pass * series->period + dataset_of(series)->first_item +
           items_before(series, index - plan->mix.phase_start);
    return SHF_OK;
}

/* Makes the phase that has this item of the pass the current one. */
static shf_status seek_item(shf_dataset_series *self, uint64_t pass, uint64_t item,
                            shf_error *err) {
    shf_plan *plan = self->plan;
    if (!plan->segment_length || plan->pass != pass || item < dataset_of(self)->first_item)
        SHF_TRY(shf_plan_seek(plan, pass, 0, err));
    while (item - dataset_of(self)->first_item >= items_in_phase(self))
        SHF_TRY(shf_plan_seek(plan, pass, plan->mix.phase_start + plan->mix.phase_length, err));
    return SHF_OK;
}

/* The dataset's items are spread evenly over the phase, so the search starts near its end. */
static uint64_t index_of_item(const shf_dataset_series *self, uint64_t item) {
    uint64_t length = self->plan->mix.phase_length, items = items_in_phase(self);
    uint64_t low = shf_scale(item, length, items), high = low + 1;
    for (uint64_t step = length / items; items_before(self, low) > item; step *= 2) {
        high = low;
        low -= shf_min(step, low);
    }
    for (uint64_t step = length / items; items_before(self, high) <= item; step *= 2) {
        low = high;
        high = shf_min(high + step, length);
    }
    while (high - low > 1) {
        uint64_t middle = low + (high - low) / 2;
        if (items_before(self, middle) > item)
            high = middle;
        else
            low = middle;
    }
    return low;
}

/* For an item that its pass did not reach. Under `window`, these are shuffled a window at a time.
 */
static void locate_leftover(shf_planned_sample *out, const shf_dataset_series *self,
                            uint64_t item) {
    const shf_plan *plan = self->plan;
    const shf_mix_dataset *dataset = dataset_of(self);
    shf_mix_window window = {.run = 1, .items = 1};
    if (shf_plan_uses_mix_order(plan, plan->order_version))
        window = shf_mix_order_window(&plan->mix_order, self->dataset);
    uint64_t start = item - (item - dataset->pass_items) % window.items;
    uint64_t size = shf_min(window.items, dataset->samples - start);
    uint64_t chosen =
        start + shf_permute(shf_random_at(plan->phase_key, start), item - start, size);
    *out = (shf_planned_sample){
        .number = shf_plan_sample_of_item(plan, (shf_mix_item){self->dataset, chosen}, window.run),
        .until = start + size - 1 - item,
        .window_bytes = window.bytes};
}

shf_status shf_dataset_series_at(shf_planned_sample *out, shf_dataset_series *series, uint64_t item,
                                 shf_error *err) {
    shf_plan *plan = series->plan;
    const shf_mix_dataset *dataset = dataset_of(series);
    uint64_t pass = item / series->period;
    item %= series->period;
    SHF_TRY(seek_item(series, pass, shf_min(item, dataset->pass_items - 1), err));
    if (item >= dataset->pass_items) {
        locate_leftover(out, series, item);
        return SHF_OK;
    }
    uint64_t position = plan->mix.phase_start + index_of_item(series, item - dataset->first_item);
    SHF_TRY(shf_plan_locate(out, plan, plan->order_version, pass, position, err));
    out->number -= dataset->first_sample;
    out->until = shf_scale(out->until - position, items_in_phase(series), plan->mix.phase_length);
    return SHF_OK;
}
