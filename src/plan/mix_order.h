/* The order of a weighted mix under `shuffle=window`, from `order-version` 2 on. docs/order.md
 * specifies it. Every range of positions, and every lane, has each dataset's share. */
#pragma once

#include "plan/mix_schedule.h"

/* A zeroed struct is ready for shf_mix_order_begin_phase(). */
typedef struct shf_mix_order {
    const shf_mix_schedule *mix;
    uint64_t key;
    uint64_t length, stride, shift; /* index i has the point (shift + i × stride) % length */
    struct shf_dataset_order *datasets;
    struct shf_dataset_lane *lanes; /* of all datasets */
    size_t lane_capacity;
    size_t only; /* if not 0, only the indexes of this dataset, counted from 1, will be asked for */
} shf_mix_order;

typedef struct shf_mix_order_options {
    uint64_t lanes, buffer; /* as in shf_layout */
    bool sequential;        /* shards can be read only from their start */
} shf_mix_order_options;

/* Prepares the current phase of `mix`, which is borrowed. `mix` and `options` must be the same in
 * every call. */
shf_status shf_mix_order_begin_phase(shf_mix_order *order, const shf_mix_schedule *mix,
                                     shf_mix_order_options options, uint64_t key, shf_error *err);
void shf_mix_order_free(shf_mix_order *order);

typedef struct shf_mix_choice {
    shf_mix_item item;
    uint64_t run;  /* the dataset's items must map to samples in runs of this many */
    uint64_t lane; /* numbered over all datasets */
    uint64_t window_bytes, window_last; /* the window's estimated size, and its last index */
} shf_mix_choice;

/* What the order has at an index of the phase. Fails only for lack of memory. */
shf_status shf_mix_order_at(shf_mix_choice *out, shf_mix_order *order, uint64_t index,
                            shf_error *err);

/* How many lanes a dataset has, if it contributes `items` to a phase of `length`. */
uint64_t shf_mix_order_lanes(const shf_mix_dataset *dataset, uint64_t items, uint64_t length,
                             shf_mix_order_options options);

/* How many of the phase's first `index` items are the dataset's. */
uint64_t shf_mix_order_items_before(const shf_mix_order *order, size_t dataset, uint64_t index);

typedef struct shf_mix_window {
    uint64_t run, items, bytes;
} shf_mix_window;

/* The size of a dataset's windows in the phase, in which it must have items. */
shf_mix_window shf_mix_order_window(const shf_mix_order *order, size_t dataset);
