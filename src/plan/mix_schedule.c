/* Turns weights into whole numbers of items: by time t, a dataset of weight w has yielded t × w. */
#include "plan/mix_schedule.h"

#include "plan/window_order.h"
#include "util/util.h"

#include <math.h>
#include <stdlib.h>

typedef struct shf_phase {
    double end_time;
    uint64_t end; /* as an index of the pass */
} phase;

static double runs_out_at(const shf_mix_dataset *dataset) {
    return (double)dataset->samples / dataset->weight;
}

/* The dataset's items up to the end of a phase. The clamps keep rounding from losing or repeating a
 * sample near the time at which the dataset runs out. */
static uint64_t items_through(const shf_mix_dataset *dataset, const phase *last) {
    if (dataset->weight <= 0)
        return 0;
    double due = last->end_time * dataset->weight + 0.5;
    uint64_t count = due < 0x1p62 ? (uint64_t)due : (uint64_t)1 << 62;
    if (last->end_time < runs_out_at(dataset))
        return shf_min(count, dataset->samples);
    if (dataset->exhausted == SHF_EXHAUSTED_REPEAT && last->end_time > runs_out_at(dataset))
        return shf_max(count, dataset->samples);
    return dataset->samples;
}

/* The part of a dataset's `bytes` that so many of its items have. */
static shf_wide bytes_of(const shf_mix_dataset *dataset, uint64_t bytes, uint64_t items) {
    return dataset->samples ? (shf_wide)bytes * items / dataset->samples : 0;
}

static shf_status list_datasets(shf_mix_schedule *self, const shf_source *source,
                                const shf_sample_counts *counts, shf_error *err) {
    bool may_run_out = source->weighted && !shf_config_endless(source->context->config);
    uint64_t shard = 0;
    for (size_t i = 0; i < self->count; i++) {
        shf_mix_dataset *dataset = &self->datasets[i];
        dataset->shards = self->count > 1 ? source->datasets[i].shards : source->count;
        dataset->first_sample = counts->starts[shard];
        for (uint64_t end = shard + dataset->shards; shard < end; shard++) {
            shf_shard_info info;
            source->ops->info(source, source->first_ordinal + shard, &info, NULL);
            dataset->estimated_bytes =
                shf_add_capped(dataset->estimated_bytes, shf_shard_estimated_bytes(info));
            dataset->real_bytes = shf_add_capped(dataset->real_bytes, shf_shard_real_bytes(info));
            if (info.samples)
                dataset->open_bytes = shf_max(dataset->open_bytes, shf_shard_open_bytes(info));
        }
        dataset->samples = counts->starts[shard] - dataset->first_sample;
        dataset->weight = source->weighted ? source->datasets[i].weight : (double)dataset->samples;
        dataset->exhausted = may_run_out ? source->datasets[i].exhausted : SHF_EXHAUSTED_REPEAT;
        shf_quote name;
        if (dataset->weight > 0 && !dataset->samples)
            return shf_fail(err, SHF_ERR_EMPTY,
                            "the dataset '%s' has a weight but no sample; remove it from the spec",
                            shf_quoted(&name, source->datasets[i].name));
    }
    return SHF_OK;
}

static int by_end_time(const void *a, const void *b) {
    double first = ((const phase *)a)->end_time, second = ((const phase *)b)->end_time;
    return (first > second) - (first < second);
}

/* Leaves out a phase that would be empty. */
static void add_phase(shf_mix_schedule *self, phase next) {
    next.end = 0;
    for (size_t j = 0; j < self->count; j++) {
        self->datasets[j].pass_items = items_through(&self->datasets[j], &next);
        next.end = shf_add_capped(next.end, self->datasets[j].pass_items);
    }
    if (next.end > self->pass_length)
        self->phases[self->phase_count++] = next;
    self->pass_length = next.end;
}

/* The pass ends when a dataset with the rule `stop` runs out, or else when the last one does. */
static double end_of_pass(const shf_mix_schedule *self) {
    double first_stop = INFINITY, last = 0;
    for (const shf_mix_dataset *each = self->datasets; each < self->datasets + self->count;
         each++) {
        if (each->weight <= 0)
            continue;
        last = fmax(last, runs_out_at(each));
        if (each->exhausted == SHF_EXHAUSTED_STOP)
            first_stop = fmin(first_stop, runs_out_at(each));
    }
    return fmin(first_stop, last);
}

/* A phase ends with the pass, or where a dataset with the rule `continue` runs out. Empty phases
 * are dropped. */
static void list_phases(shf_mix_schedule *self) {
    double end = end_of_pass(self);
    size_t count = 0;
    for (const shf_mix_dataset *each = self->datasets; each < self->datasets + self->count; each++)
        if (each->weight > 0 && each->exhausted == SHF_EXHAUSTED_CONTINUE &&
            runs_out_at(each) < end)
            self->phases[count++] = (phase){.end_time = runs_out_at(each)};
    self->phases[count++] = (phase){.end_time = end};
    qsort(self->phases, count, sizeof(phase), by_end_time);
    for (size_t i = 0; i < count; i++) {
        add_phase(self, self->phases[i]);
    }
}

static shf_status allocate(shf_mix_schedule *mix, size_t count, shf_error *err) {
    *mix = (shf_mix_schedule){.datasets = calloc(count + 1, sizeof(shf_mix_dataset)),
                              .count = count,

                              .phases = calloc(count, sizeof(phase))};
    return mix->datasets && mix->phases ? SHF_OK : shf_error_nomem(err);
}

static shf_status schedule(shf_mix_schedule *mix, shf_error *err) {
    size_t count = mix->count;
    list_phases(mix);
    if (mix->pass_length >> 60)
        return shf_fail(
            err, SHF_ERR_LIMIT,
            "these weights make a pass of more than 2^60 samples; bring them closer together");
    shf_wide estimated = 0, real = 0;
    for (const shf_mix_dataset *each = mix->datasets; each < mix->datasets + count; each++) {
        estimated += bytes_of(each, each->estimated_bytes, each->pass_items);
        real += bytes_of(each, each->real_bytes, each->pass_items);
    }
    mix->mean_bytes = shf_max((uint64_t)(estimated / shf_max(mix->pass_length, 1)), 1);
    mix->mean_real_bytes = shf_max((uint64_t)(real / shf_max(mix->pass_length, 1)), 1);
    return SHF_OK;
}

shf_status shf_mix_schedule_init(shf_mix_schedule *mix, const shf_source *source,
                                 const shf_sample_counts *counts, bool split_unweighted,
                                 shf_error *err) {
    size_t count = split_unweighted || source->weighted ? shf_max(source->dataset_count, 1) : 1;
    SHF_TRY(allocate(mix, count, err));
    SHF_TRY(list_datasets(mix, source, counts, err));
    return schedule(mix, err);
}

shf_status shf_mix_schedule_of(shf_mix_schedule *mix, const shf_mix_dataset *datasets, size_t count,
                               shf_error *err) {
    uint64_t first_sample = 0;
    SHF_TRY(allocate(mix, count, err));
    for (size_t i = 0; i < count; i++) {
        shf_mix_dataset *copy = &mix->datasets[i];
        *copy = datasets[i];
        copy->first_sample = first_sample;
        copy->pass_items = copy->first_item = copy->offset = 0;
        first_sample += copy->samples;
    }
    return schedule(mix, err);
}

shf_status shf_mix_schedule_recount(shf_mix_schedule *mix, const shf_source *source,
                                    const uint64_t *starts, shf_error *err) {
    for (size_t i = 0; i < mix->count; i++) {
        shf_mix_dataset *dataset = &mix->datasets[i];
        shf_quote name;
        dataset->first_sample = starts[i];
        dataset->samples = starts[i + 1] - starts[i];
        dataset->pass_items = 0;
        if (!source->weighted)
            dataset->weight = (double)dataset->samples;
        if (dataset->weight > 0 && !dataset->samples)
            return shf_fail(err, SHF_ERR_EMPTY,
                            "the dataset '%s' has a weight but no token; remove it from the spec",
                            shf_quoted(&name, source->datasets[i].name));
    }
    mix->phase_count = mix->pass_length = 0;
    return schedule(mix, err);
}

/* A dataset's weight shrinks with its samples, so it runs out at the same time as in `whole`. */
shf_status shf_mix_schedule_of_part(shf_mix_schedule *mix, const shf_mix_schedule *whole,
                                    const uint64_t *starts, shf_error *err) {
    SHF_TRY(allocate(mix, whole->count, err));
    for (size_t i = 0; i < mix->count; i++) {
        const shf_mix_dataset *all = &whole->datasets[i];
        uint64_t samples = starts[i + 1] - starts[i];
        double share = samples ? (double)samples / (double)all->samples : 0;
        mix->datasets[i] = (shf_mix_dataset){.first_sample = starts[i],
                                             .samples = samples,
                                             .weight = all->weight * share,
                                             .exhausted = all->exhausted};
    }
    for (size_t i = 0; i < whole->phase_count; i++)
        add_phase(mix, whole->phases[i]);
    return SHF_OK;
}

void shf_mix_schedule_free(shf_mix_schedule *mix) {
    free(mix->datasets);
    free(mix->phases);
}

void shf_mix_schedule_seek(shf_mix_schedule *mix, uint64_t index) {
    size_t at = 0;
    while (mix->phases[at].end <= index)
        at++;
    mix->phase = at;
    mix->phase_start = at ? mix->phases[at - 1].end : 0;
    mix->phase_length = mix->phases[at].end - mix->phase_start;
    shf_wide phase_bytes = 0;
    for (shf_mix_dataset *each = mix->datasets; each < mix->datasets + mix->count; each++) {
        each->first_item = at ? items_through(each, &mix->phases[at - 1]) : 0;
        uint64_t items = items_through(each, &mix->phases[at]) - each->first_item;
        each[1].offset = each->offset + items;
        phase_bytes += bytes_of(each, each->real_bytes, items);
    }
    mix->phase_mean_real_bytes = shf_max((uint64_t)(phase_bytes / mix->phase_length), 1);
}

/* The two halves of the datasets alternate in proportion, and so on within each half. */
shf_mix_item shf_mix_schedule_merged(const shf_mix_schedule *mix, uint64_t index) {
    const shf_mix_dataset *datasets = mix->datasets;
    size_t low = 0, high = mix->count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        uint64_t left = datasets[middle].offset - datasets[low].offset;
        uint64_t both = datasets[high].offset - datasets[low].offset;
        /* Of the first `index` items, the left half has index × left / both, to the nearest. The
         * item at `index` is the left half's if that number grows at index + 1. */
        shf_wide scaled = (shf_wide)index * left + both / 2;
        uint64_t left_before = (uint64_t)(scaled / both);
        if (scaled + left >= (shf_wide)(left_before + 1) * both) {
            high = middle;
            index = left_before;
        } else {
            low = middle;
            index -= left_before;
        }
    }
    return (shf_mix_item){low, datasets[low].first_item + index};
}

/* A binary search without branches, for the last dataset that starts at or before `index`. */
shf_mix_item shf_mix_schedule_concatenated(const shf_mix_schedule *mix, uint64_t index) {
    size_t low = 0;
    for (size_t count = mix->count; count > 1; count -= count / 2)
        low += mix->datasets[low + count / 2].offset <= index ? count / 2 : 0;
    return (shf_mix_item){low, mix->datasets[low].first_item + index - mix->datasets[low].offset};
}

uint64_t shf_mix_schedule_merged_before(const shf_mix_schedule *mix, size_t dataset,
                                        uint64_t index) {
    const shf_mix_dataset *datasets = mix->datasets;
    size_t low = 0, high = mix->count;
    while (high - low > 1 && index) {
        size_t middle = (low + high) / 2;
        uint64_t left = datasets[middle].offset - datasets[low].offset;
        uint64_t both = datasets[high].offset - datasets[low].offset;
        uint64_t left_before = (uint64_t)(((shf_wide)index * left + both / 2) / both);
        if (dataset < middle) {
            high = middle;
            index = left_before;
        } else {
            low = middle;
            index -= left_before;
        }
    }
    return index;
}
