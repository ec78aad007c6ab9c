/* The order of `shuffle=window`, which docs/order.md specifies.
 *
 * The items are cut into runs of neighbours, and the runs are dealt to lanes. Each lane is shuffled
 * one window at a time. The lanes then take turns: index i is turn i / lanes of lane i % lanes. */
#pragma once

#include "util/error.h"

/* A run should make a request that is worth its round trip. */
#define SHF_RUN_BYTES ((uint64_t)5 << 19)

/* The most items in the windows of all lanes together. */
#define SHF_MAX_WINDOW_ITEMS ((uint64_t)1 << 24)

typedef struct shf_window_order {
    uint64_t count, key;
    uint64_t lanes, runs_per_lane;
    uint64_t runs_per_window, windows_per_run; /* at least one of the two is 1 */
    bool staggered;                            /* the lanes' windows end at different turns */
    bool shuffled;
} shf_window_order;

/* The most that one lane's window should contain. */
typedef struct shf_lane_budget {
    uint64_t bytes, items;
} shf_lane_budget;

shf_window_order shf_window_order_of(uint64_t count, uint64_t lanes, shf_lane_budget budget);

/* For shards that can be read only from their start: about one run for each shard. */
shf_window_order shf_window_order_of_shards(uint64_t count, uint64_t lanes, shf_lane_budget budget,
                                            uint64_t shards);

/* The items of `count` consecutive turns of a lane. A zeroed struct is a valid, empty window. */
typedef struct shf_lane_window {
    uint64_t first_turn, count;
    uint64_t *items;
    size_t capacity;
} shf_lane_window;

/* Fills `window` with the lane's window that contains `turn`. */
shf_status shf_window_order_fill(shf_lane_window *window, const shf_window_order *order,
                                 uint64_t lane, uint64_t turn, shf_error *err);

void shf_shuffle_items(uint64_t *items, uint64_t count, uint64_t key);

__extension__ typedef unsigned __int128 shf_wide;

/* a × b / c, rounded down. The product cannot overflow. */
static inline uint64_t shf_scale(uint64_t a, uint64_t b, uint64_t c) {
    return (uint64_t)((shf_wide)a * b / c);
}

static inline uint64_t shf_gcd(uint64_t a, uint64_t b) {
    return b ? shf_gcd(b, a % b) : a;
}

static inline uint64_t shf_divide_up(uint64_t a, uint64_t b) {
    return (a + b - 1) / b;
}
