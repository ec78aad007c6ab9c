/* Deals runs to lanes by arithmetic, so that any window can be made without those before it.
 *
 * Runs differ in length by at most one. The long runs are dealt first, to lane 0, 1, ... in turn,
 * which gives every lane exactly as many items as it has turns. */
#include "plan/window_order.h"

#include "util/buf.h"
#include "util/random.h"
#include "util/util.h"

enum { MIN_WINDOWS_TO_STAGGER = 4 };
enum { FOR_LONG_RUNS, FOR_SHORT_RUNS, FOR_ROTATION, FOR_WINDOWS };

shf_window_order shf_window_order_of(uint64_t count, uint64_t lanes, shf_lane_budget budget) {
    shf_window_order self = {
        .count = count, .lanes = shf_min(lanes, count), .windows_per_run = 1, .shuffled = true};
    self.runs_per_window = shf_min(shf_max(budget.bytes / SHF_RUN_BYTES, 1), budget.items);
    self.runs_per_lane = shf_divide_up(count / self.lanes, budget.items / self.runs_per_window);
    self.staggered =
        shf_divide_up(self.runs_per_lane, self.runs_per_window) >= MIN_WINDOWS_TO_STAGGER;
    return self;
}

shf_window_order shf_window_order_of_shards(uint64_t count, uint64_t lanes, shf_lane_budget budget,
                                            uint64_t shards) {
    shf_window_order self = {
        .count = count, .lanes = shf_min(lanes, count), .runs_per_window = 1, .shuffled = true};
    self.runs_per_lane = shf_min(shf_max(shards / self.lanes, 1), count / self.lanes);
    self.windows_per_run = shf_divide_up(count / self.lanes / self.runs_per_lane, budget.items);
    return self;
}

/* One lane's runs, concatenated, with the long ones first. An "offset" counts items in them. */
typedef struct lane_runs {
    uint64_t short_length, long_count;
} lane_runs;

static uint64_t offset_of_run(lane_runs runs, uint64_t run) {
    return run * runs.short_length + shf_min(run, runs.long_count);
}

static uint64_t run_at_offset(lane_runs runs, uint64_t offset) {
    uint64_t long_end = offset_of_run(runs, runs.long_count);
    if (offset < long_end)
        return offset / (runs.short_length + 1);
    return runs.long_count + (offset - long_end) / runs.short_length;
}

/* Part j of `size` items in `parts` starts at j × size / parts. Returns the part of item `at`. */
static uint64_t part_containing(uint64_t at, uint64_t size, uint64_t parts) {
    return (uint64_t)(((shf_wide)(at + 1) * parts - 1) / size);
}

/* The first item of the run that is dealt `dealt`th. Run j starts at item j × count / runs, so
 * j × longs / runs long runs precede it. The two formulas for `run` invert that. */
static uint64_t first_item_of_run(const shf_window_order *self, uint64_t dealt) {
    uint64_t runs = self->lanes * self->runs_per_lane;
    uint64_t longs = self->count % runs, shorts = runs - longs, run;
    if (dealt < longs) {
        uint64_t nth = shf_permute(shf_random_at(self->key, FOR_LONG_RUNS), dealt, longs);
        run = part_containing(nth, longs, runs);
    } else {
        uint64_t nth = shf_permute(shf_random_at(self->key, FOR_SHORT_RUNS), dealt - longs, shorts);
        run = shf_scale(nth, runs, shorts);
    }
    return shf_scale(run, self->count, runs);
}

/* Sets the turns of the window that contains `turn`, and returns the offset of its items.
 *
 * Staggering keeps the lanes from all needing a new window at once. It splits the lane's first
 * window: the `head` stays in front, and the `tail` moves to the lane's end. */
static uint64_t find_window(shf_lane_window *window, const shf_window_order *self, lane_runs runs,
                            uint64_t lane, uint64_t turn) {
    uint64_t turns = offset_of_run(runs, self->runs_per_lane);
    uint64_t split = self->staggered ? offset_of_run(runs, self->runs_per_window) : 0;
    uint64_t head = split * lane / self->lanes, tail = split - head;
    if (turn < head || turn >= turns - tail) {
        bool is_head = turn < head;
        window->first_turn = is_head ? 0 : turns - tail;
        window->count = is_head ? head : tail;
        return is_head ? 0 : head;
    }
    /* The whole runs around the turn cover `size` items from `start`; the window is a part of them.
     */
    uint64_t run = run_at_offset(runs, turn + tail) / self->runs_per_window * self->runs_per_window;
    uint64_t start = offset_of_run(runs, run);
    uint64_t size =
        offset_of_run(runs, shf_min(run + self->runs_per_window, self->runs_per_lane)) - start;
    uint64_t part = part_containing(turn + tail - start, size, self->windows_per_run);
    uint64_t offset = start + shf_scale(part, size, self->windows_per_run);
    window->first_turn = offset - tail;
    window->count = start + shf_scale(part + 1, size, self->windows_per_run) - offset;
    return offset;
}

shf_status shf_window_order_fill(shf_lane_window *window, const shf_window_order *order,
                                 uint64_t lane, uint64_t turn, shf_error *err) {
    uint64_t count = order->count, lanes = order->lanes, all_runs = lanes * order->runs_per_lane;
    lane_runs runs = {.short_length = count / all_runs,
                      .long_count = (count % all_runs + lanes - 1 - lane) / lanes};
    uint64_t offset = find_window(window, order, runs, lane, turn);
    if (!shf_array_reserve(&window->items, &window->capacity, window->count, sizeof(uint64_t))) {
        window->count = 0;
        return shf_error_nomem(err);
    }
    uint64_t *items = window->items, rotation = shf_random_below(order->key, FOR_ROTATION, count);
    for (uint64_t i = 0, run = run_at_offset(runs, offset); i < window->count; run++) {
        uint64_t in_run = offset + i - offset_of_run(runs, run);
        uint64_t item = first_item_of_run(order, run * lanes + lane) + in_run + rotation;
        uint64_t end = shf_min(offset_of_run(runs, run + 1) - offset, window->count);
        for (; i < end; i++, item++)
            items[i] = item < count ? item : item - count;
    }
    uint64_t key =
        shf_random_at(shf_random_at(shf_random_at(order->key, FOR_WINDOWS), lane), offset);
    if (order->shuffled)
        shf_shuffle_items(items, window->count, key);
    return SHF_OK;
}

void shf_shuffle_items(uint64_t *items, uint64_t count, uint64_t key) {
    for (uint64_t i = 1; i < count; i++) {
        uint64_t other = shf_random_below(key, i, i + 1), moved = items[other];
        items[other] = items[i];
        items[i] = moved;
    }
}
