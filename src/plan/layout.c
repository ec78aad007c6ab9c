/* Sizes lanes and windows: in version 1 by the shards' stored sizes, and in version 2 by the memory
 * that their samples and decompressors take. */
#include "plan/layout.h"

#include "plan/mix_order.h"
#include "util/util.h"

/* Open shards may always take this much, so that a small `shuffle-buffer` does not cost lanes. */
#define MIN_OPEN_BYTES (64 * SHF_MIB)

/* An excess up to this is not worth another order. */
#define TOLERATED_BYTES (8 * SHF_MIB)

/* In the window order, any lane can be in any dataset. */
static uint64_t open_bytes_of_window_order(const shf_mix_schedule *mix, uint64_t lanes) {
    uint64_t mean = 0;
    for (const shf_mix_dataset *each = mix->datasets; each < mix->datasets + mix->count; each++)
        if (each->pass_items)
            mean += shf_scale(each->open_bytes, each->pass_items, mix->pass_length);
    return lanes * mean;
}

static uint64_t open_bytes_of_mix_order(const shf_mix_schedule *mix, uint64_t lanes) {
    shf_mix_order_options options = {.lanes = lanes, .sequential = true};
    uint64_t sum = 0;
    for (const shf_mix_dataset *each = mix->datasets; each < mix->datasets + mix->count; each++)
        if (each->pass_items)
            sum += each->open_bytes *
                   shf_mix_order_lanes(each, each->pass_items, mix->pass_length, options);
    return sum;
}

static shf_lane_budget lane_budget_of(uint64_t buffer, uint64_t lanes, uint64_t sample_bytes) {
    uint64_t bytes = buffer / lanes;
    uint64_t items = shf_min(bytes / sample_bytes, SHF_MAX_WINDOW_ITEMS / lanes);
    return (shf_lane_budget){bytes, shf_max(items, 1)};
}

/* Takes the open shards out of the buffer. If they need over two thirds of it, there are fewer
 * lanes. The number then divides `lanes`, so that most numbers of ranks still divide it. */
static shf_layout fit_real_sizes(const shf_config *config, const shf_mix_schedule *mix,
                                 uint64_t lanes) {
    uint64_t buffer = shf_plan_buffer(config), two_thirds = buffer / 3 * 2;
    uint64_t least = open_bytes_of_mix_order(mix, 1); /* which fewer lanes cannot reduce */
    uint64_t allowed = shf_max(shf_max(two_thirds, MIN_OPEN_BYTES), least + least / 4);
    uint64_t (*open_bytes_of)(const shf_mix_schedule *, uint64_t) =
        mix->count > 1 ? open_bytes_of_mix_order : open_bytes_of_window_order;
    while (open_bytes_of(mix, lanes) > allowed) {
        lanes--;
        while (config->lanes % lanes)
            lanes--;
    }
    shf_layout self = {.lanes = lanes, .open_bytes = open_bytes_of(mix, lanes)};
    self.buffer = buffer - shf_min(self.open_bytes, two_thirds);
    self.lane_budget = lane_budget_of(self.buffer, lanes, mix->mean_real_bytes);
    return self;
}

shf_layout shf_layout_of(const shf_config *config, const shf_sample_counts *counts,
                         const shf_mix_schedule *mix, uint64_t version) {
    if (config->shuffle != SHF_SHUFFLE_WINDOW)
        return (shf_layout){.lanes = mix->count, .open_bytes = open_bytes_of_mix_order(mix, 1)};
    if (version >= 2 && mix->count > 1) {
        shf_layout mixed = fit_real_sizes(config, mix, config->lanes);
        mixed.follows_real_sizes = counts->has_real_sizes;
        return mixed;
    }
    uint64_t lanes = counts->sequential ? shf_min(config->lanes, counts->shards) : config->lanes;
    uint64_t buffer = shf_plan_buffer(config);
    shf_layout first = {.lanes = lanes,
                        .buffer = buffer,
                        .lane_budget = lane_budget_of(buffer, lanes, mix->mean_bytes),
                        .open_bytes = open_bytes_of_window_order(mix, lanes)};
    if (version == 1 || !counts->has_real_sizes)
        return first;

    /* Version 2 departs from version 1 only where that does not fit, and less would. */
    uint64_t window = shf_min(first.lane_budget.items, shf_divide_up(mix->pass_length, lanes));
    shf_wide needed = (shf_wide)lanes * window * mix->mean_real_bytes + first.open_bytes;
    if (needed <= (shf_wide)buffer + (shf_wide)TOLERATED_BYTES)
        return first;
    shf_layout real = fit_real_sizes(config, mix, lanes);
    real.follows_real_sizes = true;
    return real.lanes < lanes || real.lane_budget.items < window ? real : first;
}
