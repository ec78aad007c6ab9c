/* Turns weights into whole numbers of samples. By time t, a dataset of weight w has given t × w. */
#include "plan/mix_schedule.h"

#include "plan/window_order.h"
#include "util/util.h"

#include <stdlib.h>

typedef struct shf_phase {
    double time; /* at which it ends */
    uint64_t end;
    bool repeats;
} phase;

static double runs_out_at(const shf_mix_dataset *part) {
    return (double)part->samples / part->weight;
}

static uint64_t given_by(const shf_mix_dataset *part, const phase *when) {
    if (part->weight <= 0)
        return 0;
    double due = when->time * part->weight + 0.5;
    uint64_t count = due < 0x1p62 ? (uint64_t)due : (uint64_t)1 << 62;
    if (when->time < runs_out_at(part))
        return shf_min(count, part->samples);
    return when->repeats && when->time > runs_out_at(part) ? shf_max(count, part->samples)
                                                           : part->samples;
}

static shf_status list_parts(shf_mix_schedule *self, const shf_source *source,
                             const shf_sample_counts *counts, shf_error *err) {
    uint64_t shard = 0;
    for (size_t i = 0; i < self->count; i++) {
        shf_mix_dataset *part = &self->parts[i];
        part->shards = self->count > 1 ? source->datasets[i].shards : source->count;
        part->first = counts->starts[shard];
        for (uint64_t end = shard + part->shards; shard < end; shard++) {
            shf_shard_info info;
            source->ops->info(source, source->first_ordinal + shard, &info, NULL);
            part->estimated_bytes =
                shf_add_capped(part->estimated_bytes, shf_shard_estimated_bytes(info));
        }
        part->samples = counts->starts[shard] - part->first;
        part->weight = source->weighted ? source->datasets[i].weight : (double)part->samples;
        shf_quote name;
        if (part->weight > 0 && !part->samples)
            return shf_fail(err, SHF_ERR_EMPTY,
                            "the dataset '%s' has a weight but no sample; remove it from the spec",
                            shf_quoted(&name, source->datasets[i].name));
    }
    return SHF_OK;
}

static int by_time(const void *a, const void *b) {
    double first = ((const phase *)a)->time, second = ((const phase *)b)->time;
    return (first > second) - (first < second);
}

static void list_phases(shf_mix_schedule *self, shf_exhausted rule) {
    size_t count = 0;
    for (size_t i = 0; i < self->count; i++)
        if (self->parts[i].weight > 0)
            self->phases[count++] =
                (phase){runs_out_at(&self->parts[i]), 0, rule == SHF_EXHAUSTED_REPEAT};
    qsort(self->phases, count, sizeof(phase), by_time);
    for (size_t i = count && rule == SHF_EXHAUSTED_REPEAT ? count - 1 : 0; i < count; i++) {
        phase next = self->phases[i];
        for (size_t j = 0; j < self->count; j++)
            next.end =
                shf_add_capped(next.end, self->parts[j].given = given_by(&self->parts[j], &next));
        if (next.end > self->length)
            self->phases[self->phase_count++] = next;
        self->length = next.end;
        if (rule == SHF_EXHAUSTED_STOP)
            break;
    }
}

shf_status shf_mix_schedule_init(shf_mix_schedule *mix, const shf_source *source,
                                 const shf_sample_counts *counts, bool apart, shf_error *err) {
    size_t count = source->dataset_count && (apart || source->weighted) ? source->dataset_count : 1;
    *mix = (shf_mix_schedule){calloc(count + 1, sizeof(shf_mix_dataset)), count,
                              calloc(count, sizeof(phase)), .mean = 1};
    shf_status status =
        mix->parts && mix->phases ? list_parts(mix, source, counts, err) : shf_error_nomem(err);
    if (status)
        return status;
    list_phases(mix, shf_config_endless(source->context->config) || !source->weighted
                         ? SHF_EXHAUSTED_REPEAT
                         : source->exhausted);
    if (mix->length >> 60)
        return shf_fail(
            err, SHF_ERR_LIMIT,
            "these weights make a pass of more than 2^60 samples; bring them closer together");
    shf_wide estimated_bytes = 0;
    for (const shf_mix_dataset *part = mix->parts; part < mix->parts + count; part++)
        estimated_bytes +=
            part->given ? (shf_wide)part->estimated_bytes * part->given / part->samples : 0;
    mix->mean = mix->length ? shf_max((uint64_t)(estimated_bytes / mix->length), 1) : 1;
    return SHF_OK;
}

void shf_mix_schedule_free(shf_mix_schedule *mix) {
    free(mix->parts);
    free(mix->phases);
}

void shf_mix_schedule_enter(shf_mix_schedule *mix, uint64_t position) {
    size_t at = 0;
    while (mix->phases[at].end <= position)
        at++;
    mix->phase = at;
    mix->phase_start = at ? mix->phases[at - 1].end : 0;
    mix->phase_length = mix->phases[at].end - mix->phase_start;
    for (shf_mix_dataset *part = mix->parts; part < mix->parts + mix->count; part++) {
        part->earlier = at ? given_by(part, &mix->phases[at - 1]) : 0;
        part[1].start = part->start + given_by(part, &mix->phases[at]) - part->earlier;
    }
}

/* The two halves of the datasets take turns in proportion, and so on within each half. */
size_t shf_mix_schedule_interleave(const shf_mix_schedule *mix, uint64_t *index) {
    const shf_mix_dataset *parts = mix->parts;
    size_t low = 0, high = mix->count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        uint64_t left = parts[middle].start - parts[low].start,
                 all = parts[high].start - parts[low].start;
        shf_wide scaled = (shf_wide)*index * left + all / 2;
        uint64_t before = (uint64_t)(scaled / all);
        bool is_left = scaled + left >= (shf_wide)(before + 1) * all;
        *index = is_left ? before : *index - before;
        *(is_left ? &high : &low) = middle;
    }
    *index += parts[low].earlier;
    return low;
}

size_t shf_mix_schedule_concatenate(const shf_mix_schedule *mix, uint64_t *index) {
    size_t low = 0;
    for (size_t count = mix->count; count > 1; count -= count / 2)
        low += mix->parts[low + count / 2].start <= *index ? count / 2 : 0;
    *index += mix->parts[low].earlier - mix->parts[low].start;
    return low;
}
