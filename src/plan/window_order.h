/* The `window` order of so many items: runs of neighbours, dealt to lanes, and shuffled in pieces.
 * docs/order.md specifies it. */
#pragma once

#include "util/error.h"

typedef struct shf_window_order {
    uint64_t count, key;
    uint64_t lanes, rounds; /* a lane has one run in each round */
    uint64_t group;         /* how many of its runs are shuffled together */
    uint64_t parts;         /* or into how many pieces each is cut */
    bool staggered, shuffled;
} shf_window_order;

/* What one lane may hold. */
typedef struct shf_lane_budget {
    uint64_t bytes, items;
} shf_lane_budget;

shf_window_order shf_window_order_of(uint64_t count, uint64_t lanes, shf_lane_budget room);

/* For shards that must be read from their start: about one run for each, taken in order. */
shf_window_order shf_window_order_of_shards(uint64_t count, uint64_t lanes, shf_lane_budget room,
                                            uint64_t shards);

/* A stretch of one lane, in its final order. Zeroed, it is empty and ready. */
typedef struct shf_lane_window {
    uint64_t first, count; /* among the lane's turns */
    uint64_t *items;
    size_t capacity;
} shf_lane_window;

/* Makes `piece` the one that holds this turn of the lane. */
shf_status shf_window_order_fill(shf_lane_window *piece, const shf_window_order *layout,
                                 uint64_t lane, uint64_t turn, shf_error *err);

__extension__ typedef unsigned __int128 shf_wide;

/* a × b / c, rounded down. */
static inline uint64_t shf_scale(uint64_t a, uint64_t b, uint64_t c) {
    return (uint64_t)((shf_wide)a * b / c);
}
