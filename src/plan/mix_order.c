/* Spreads the datasets of a mix evenly over both positions and lanes.
 *
 * The n indexes of a phase visit the n points of a circle, in steps of a stride that has no factor
 * in common with n. Each dataset owns an arc with one point for each of its items. A good stride
 * spreads any series of consecutive steps evenly around the circle, so the series meets each arc in
 * proportion to the arc's length. The stride is chosen to be good for the steps of one lane too.
 *
 * The point decides only the dataset. So that a rank reads runs, each dataset's items are divided
 * among lanes, and a lane yields its range of items in order, shuffled one window at a time. A
 * dataset's repeats are divided separately, so that none comes before its last new sample. */
#include "plan/mix_order.h"

#include "plan/window_order.h"
#include "util/buf.h"
#include "util/random.h"
#include "util/util.h"

#include <stdlib.h>

enum {
    STRIDE_CANDIDATES = 1024,
    RUN_SHARDS = 2 /* a run starts in mid-shard, which costs inflating half a shard on average */
};
enum { FOR_SHIFT, FOR_WINDOWS };

typedef struct shf_dataset_order {
    uint64_t arc_start, arc_end;
    uint64_t first_lane, lanes;
    uint64_t lane_stride; /* between the points of a lane's consecutive turns */
    uint64_t run, window_items, window_bytes;
    uint64_t block;  /* its `run`, if the whole pass were one phase */
    bool is_divided; /* its lanes have their ranges of items */
} dataset_order;

/* The items that a lane yields from a turn on. */
typedef struct item_range {
    uint64_t first_turn, first_item, end_item;
} item_range;

/* Index i is turn i / lanes of the dataset's lane i % lanes. Only the turns whose point lies in the
 * dataset's arc yield an item. */
typedef struct shf_dataset_lane {
    item_range ranges[2]; /* before the dataset runs out in this phase, and after */
    uint64_t turn, item;  /* a cursor: `item` is the next one to be yielded at or after `turn` */
    size_t range;         /* that the cursor is in */

    /* The window that was used last: its items in shuffled order, and the turn of the last one. */
    uint64_t window_first, window_count, window_last_turn;
    uint64_t *items;
    size_t capacity;
} dataset_lane;

/* The sum of the terms of the continued fraction of stride / length. It bounds how unevenly any
 * series of steps covers the circle; a large term means that the steps nearly repeat for long. */
static uint64_t unevenness(uint64_t stride, uint64_t length) {
    uint64_t sum = stride ? 0 : length;
    while (stride) {
        uint64_t rest = length % stride;
        sum += length / stride;
        length = stride;
        stride = rest;
    }
    return sum;
}

static uint64_t multiply_mod(uint64_t a, uint64_t b, uint64_t modulus) {
    return (uint64_t)((shf_wide)a * b % modulus);
}

static uint64_t choose_stride(uint64_t length, uint64_t lanes) {
    uint64_t best = 1, least = UINT64_MAX;
    for (uint64_t i = 0; i < shf_min(length, STRIDE_CANDIDATES); i++) {
        uint64_t stride = shf_random_below(0, i, length);
        uint64_t sum =
            unevenness(stride, length) + unevenness(multiply_mod(stride, lanes, length), length);
        if (sum < least && shf_gcd(stride, length) == 1) {
            best = stride;
            least = sum;
        }
    }
    return best;
}

/* The sum of (start + t × step) / divisor, rounded down, over t < count; modulo 2^64. That counts
 * the grid points under a line. Each round counts the whole multiples and then swaps the axes, as
 * in Euclid's algorithm, so the cost is logarithmic. */
static uint64_t floor_sum(uint64_t count, uint64_t start, uint64_t step, uint64_t divisor) {
    uint64_t sum = 0;
    while (count) {
        sum += (uint64_t)((shf_wide)count * (count - 1) / 2) * (step / divisor);
        sum += count * (start / divisor);
        step %= divisor;
        shf_wide top = (shf_wide)step * count + start % divisor;
        count = (uint64_t)(top / divisor);
        start = (uint64_t)top - count * divisor;
        uint64_t swapped = step;
        step = divisor;
        divisor = swapped;
    }
    return sum;
}

static uint64_t point_of(const shf_mix_order *self, uint64_t index) {
    return (uint64_t)(((shf_wide)index * self->stride + self->shift) % self->length);
}

/* How many items a lane of a dataset yields in the turns from `from` up to `to`. A point p, before
 * it is reduced modulo n, is in the arc [a, b) if (p + n - a) / n exceeds (p + n - b) / n. */
static uint64_t items_between(const shf_mix_order *self, const dataset_order *dataset,
                              uint64_t lane, uint64_t from, uint64_t to) {
    uint64_t n = self->length, start = point_of(self, from * dataset->lanes + lane) + n;
    return floor_sum(to - from, start - dataset->arc_start, dataset->lane_stride, n) -
           floor_sum(to - from, start - dataset->arc_end, dataset->lane_stride, n);
}

/* Each lane of compressed shards keeps a shard open, and skips to its start by inflating. So there
 * a dataset has only about its share of the lanes, and at most one for each shard that it reads.
 * The number divides `lanes`, so that a rank still keeps to the same few. */
uint64_t shf_mix_order_lanes(const shf_mix_dataset *dataset, uint64_t items, uint64_t length,
                             shf_mix_order_options options) {
    if (!options.sequential)
        return options.lanes;
    shf_wide shards = (shf_wide)items * dataset->shards / dataset->samples;
    uint64_t lanes = 1;
    for (uint64_t more = 2;
         more <= shards && (shf_wide)lanes * length < (shf_wide)options.lanes * items; more++)
        if (options.lanes % more == 0)
            lanes = more;
    return lanes;
}

/* Sizes the lanes and windows of a dataset that has `items` of `length`, whose mean size is given.
 */
static void size_windows(dataset_order *out, const shf_mix_dataset *dataset, uint64_t items,
                         uint64_t length, uint64_t mean_bytes, shf_mix_order_options options) {
    uint64_t all_items = shf_min(options.buffer / mean_bytes, SHF_MAX_WINDOW_ITEMS);
    uint64_t sample_bytes = dataset->real_bytes / dataset->samples;
    out->lanes = shf_mix_order_lanes(dataset, items, length, options);
    uint64_t window = shf_max(shf_scale(all_items, items, length) / out->lanes, 1);
    out->window_bytes = shf_mul_capped(window, sample_bytes);
    /* A window is whole runs, or a run is whole windows, so that no window splits a request. */
    if (options.sequential) {
        uint64_t run = RUN_SHARDS * (dataset->samples / dataset->shards + 1);
        out->run = shf_divide_up(run, window) * window;
        out->window_items = window;
    } else {
        uint64_t runs = shf_min(shf_max(out->window_bytes / SHF_RUN_BYTES, 1), window);
        out->run = window / runs;
        out->window_items = out->run * runs;
    }
}

/* Items must map to samples in the same way in every phase, or a pass would repeat and lose some.
 */
static void set_up_dataset(dataset_order *out, const shf_mix_order *self,
                           const shf_mix_dataset *dataset, shf_mix_order_options options) {
    const shf_mix_schedule *mix = self->mix;
    size_windows(out, dataset, dataset->pass_items, mix->pass_length, mix->mean_real_bytes,
                 options);
    out->block = out->run;
    size_windows(out, dataset, out->arc_end - out->arc_start, self->length,
                 mix->phase_mean_real_bytes, options);
    out->lane_stride = multiply_mod(self->stride, out->lanes, self->length);
}

shf_status shf_mix_order_begin_phase(shf_mix_order *order, const shf_mix_schedule *mix,
                                     shf_mix_order_options options, uint64_t key, shf_error *err) {
    if (!order->datasets)
        order->datasets = calloc(mix->count, sizeof(dataset_order));
    if (!order->datasets)
        return shf_error_nomem(err);
    if (order->length != mix->phase_length)
        order->stride = choose_stride(mix->phase_length, options.lanes);
    order->mix = mix;
    order->key = key;
    order->length = mix->phase_length;
    order->shift = shf_random_below(key, FOR_SHIFT, order->length);

    uint64_t lanes = 0;
    for (size_t i = 0; i < mix->count; i++) {
        dataset_order *dataset = &order->datasets[i];
        *dataset = (dataset_order){.arc_start = mix->datasets[i].offset,
                                   .arc_end = mix->datasets[i + 1].offset,
                                   .first_lane = lanes};
        if (dataset->arc_start < dataset->arc_end && (!order->only || order->only == i + 1))
            set_up_dataset(dataset, order, &mix->datasets[i], options);
        lanes += dataset->lanes;
    }
    size_t old_capacity = order->lane_capacity;
    if (!shf_array_reserve(&order->lanes, &order->lane_capacity, lanes, sizeof(dataset_lane)))
        return shf_error_nomem(err);
    if (order->lanes)
        memset(order->lanes + old_capacity, 0,
               (order->lane_capacity - old_capacity) * sizeof(dataset_lane));
    return SHF_OK;
}

void shf_mix_order_free(shf_mix_order *order) {
    for (size_t i = 0; i < order->lane_capacity; i++)
        free(order->lanes[i].items);
    free(order->lanes);
    free(order->datasets);
}

/* The index just after the dataset's last new sample, or the phase's length if it does not run out
 * in this phase. */
static uint64_t index_of_running_out(const shf_mix_order *self, size_t dataset_index) {
    const shf_mix_dataset *dataset = &self->mix->datasets[dataset_index];
    uint64_t low = 0, high = self->length;
    while (dataset->first_item < dataset->samples && high - low > 1) {
        uint64_t middle = low + (high - low) / 2;
        uint64_t items = shf_mix_order_items_before(self, dataset_index, middle);
        if (dataset->first_item + items >= dataset->samples)
            high = middle;
        else
            low = middle;
    }
    return high;
}

/* How many of a lane's turns come before an index. */
static uint64_t turns_before(const dataset_order *dataset, uint64_t lane, uint64_t index) {
    return (index + dataset->lanes - 1 - lane) / dataset->lanes;
}

static void enter_range(dataset_lane *lane, size_t range) {
    lane->range = range;
    lane->turn = lane->ranges[range].first_turn;
    lane->item = lane->ranges[range].first_item;
    lane->window_count = 0;
}

/* For each range, gives each lane of the dataset the next as many items as it yields there. */
static void divide_items(shf_mix_order *self, size_t dataset_index) {
    dataset_order *dataset = &self->datasets[dataset_index];
    dataset_lane *lanes = &self->lanes[dataset->first_lane];
    uint64_t bounds[] = {0, index_of_running_out(self, dataset_index), self->length};
    uint64_t item = self->mix->datasets[dataset_index].first_item;
    for (size_t range = 0; range < SHF_COUNT_OF(lanes->ranges); range++)
        for (uint64_t i = 0; i < dataset->lanes; i++) {
            uint64_t from = turns_before(dataset, i, bounds[range]);
            uint64_t to = turns_before(dataset, i, bounds[range + 1]);
            uint64_t count = items_between(self, dataset, i, from, to);
            lanes[i].ranges[range] = (item_range){from, item, item + count};
            item += count;
        }
    for (uint64_t i = 0; i < dataset->lanes; i++)
        enter_range(&lanes[i], 0);
    dataset->is_divided = true;
}

/* The turn at which a lane yields the `count`th item from `turn` on, which must exist. The search
 * doubles its reach until that includes the item, and then halves it. */
static uint64_t turn_of_item(const shf_mix_order *self, const dataset_order *dataset, uint64_t lane,
                             uint64_t turn, uint64_t count) {
    uint64_t reach = 1;
    while (items_between(self, dataset, lane, turn, turn + reach) < count)
        reach *= 2;
    uint64_t found = turn + reach / 2;
    for (uint64_t step = reach / 4; step; step /= 2)
        if (items_between(self, dataset, lane, turn, found + step) < count)
            found += step;
    return found;
}

/* Makes the lane's window the one that contains the cursor's item. Windows start at the multiples
 * of their size in each repetition of the dataset, and are cut short at the ends of the range. */
static bool fill_window(shf_mix_order *self, size_t dataset_index, uint64_t lane_index) {
    const dataset_order *dataset = &self->datasets[dataset_index];
    dataset_lane *lane = &self->lanes[dataset->first_lane + lane_index];
    uint64_t samples = self->mix->datasets[dataset_index].samples;
    uint64_t in_repetition = lane->item % samples;
    uint64_t start = lane->item - in_repetition % dataset->window_items;
    uint64_t end = shf_min(start + dataset->window_items, lane->item - in_repetition + samples);
    start = shf_max(start, lane->ranges[lane->range].first_item);
    end = shf_min(end, lane->ranges[lane->range].end_item);
    if (!shf_array_reserve(&lane->items, &lane->capacity, end - start, sizeof(uint64_t)))
        return false;
    lane->window_first = start;
    lane->window_count = end - start;
    lane->window_last_turn = turn_of_item(self, dataset, lane_index, lane->turn, end - lane->item);
    for (uint64_t i = 0; i < lane->window_count; i++)
        lane->items[i] = start + i;
    uint64_t key = shf_random_at(shf_random_at(self->key, FOR_WINDOWS), dataset_index);
    shf_shuffle_items(lane->items, lane->window_count, shf_random_at(key, start));
    return true;
}

shf_status shf_mix_order_at(shf_mix_choice *out, shf_mix_order *order, uint64_t index,
                            shf_error *err) {
    size_t dataset_index =
        shf_mix_schedule_concatenated(order->mix, point_of(order, index)).dataset;
    dataset_order *dataset = &order->datasets[dataset_index];
    if (!dataset->is_divided)
        divide_items(order, dataset_index);
    uint64_t lane_index = index % dataset->lanes, turn = index / dataset->lanes;
    dataset_lane *lane = &order->lanes[dataset->first_lane + lane_index];
    size_t range = turn >= lane->ranges[1].first_turn;
    if (range != lane->range)
        enter_range(lane, range);
    if (turn > lane->turn)
        lane->item += items_between(order, dataset, lane_index, lane->turn, turn);
    else if (turn < lane->turn)
        lane->item -= items_between(order, dataset, lane_index, turn, lane->turn);
    lane->turn = turn;
    if (lane->item - lane->window_first >= lane->window_count &&
        !fill_window(order, dataset_index, lane_index))
        return shf_error_nomem(err);
    *out = (shf_mix_choice){.item = {dataset_index, lane->items[lane->item - lane->window_first]},
                            .run = dataset->block,
                            .lane = dataset->first_lane + lane_index,
                            .window_bytes = dataset->window_bytes,
                            .window_last = lane->window_last_turn * dataset->lanes + lane_index};
    lane->turn++;
    lane->item++;
    return SHF_OK;
}

uint64_t shf_mix_order_items_before(const shf_mix_order *order, size_t dataset, uint64_t index) {
    const dataset_order *arc = &order->datasets[dataset];
    uint64_t n = order->length, start = order->shift + n;
    return floor_sum(index, start - arc->arc_start, order->stride, n) -
           floor_sum(index, start - arc->arc_end, order->stride, n);
}

shf_mix_window shf_mix_order_window(const shf_mix_order *order, size_t dataset) {
    const dataset_order *sizes = &order->datasets[dataset];
    return (shf_mix_window){sizes->block, sizes->window_items, sizes->window_bytes};
}
