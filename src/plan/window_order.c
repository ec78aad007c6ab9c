/* Lays items out in lanes by arithmetic, so that any piece can be made without those before it.
 *
 * Runs differ in length by at most one. The long ones fill the first slots, round by round, which
 * gives every lane just as many items as it has turns. */
#include "plan/window_order.h"

#include "util/buf.h"
#include "util/random.h"
#include "util/util.h"

/* A run should make a request that is worth its round trip. */
#define RUN_BYTES (5 * SHF_MIB / 2)

enum { MIN_STAGGER = 4, FOR_LONG_RUNS = 0, FOR_SHORT_RUNS, FOR_ROTATION, FOR_PIECES };

static uint64_t divide_up(uint64_t a, uint64_t b) {
    return (a + b - 1) / b;
}

shf_window_order shf_window_order_of(uint64_t count, uint64_t lanes, shf_lane_budget room) {
    shf_window_order self = {
        .count = count, .lanes = shf_min(lanes, count), .parts = 1, .shuffled = true};
    self.group = shf_min(shf_max(room.bytes / RUN_BYTES, 1), room.items);
    self.rounds = divide_up(count / self.lanes, room.items / self.group);
    self.staggered = divide_up(self.rounds, self.group) >= MIN_STAGGER;
    return self;
}

shf_window_order shf_window_order_of_shards(uint64_t count, uint64_t lanes, shf_lane_budget room,
                                            uint64_t shards) {
    shf_window_order self = {
        .count = count, .lanes = shf_min(lanes, count), .group = 1, .shuffled = true};
    self.rounds = shf_min(shf_max(shards / self.lanes, 1), count / self.lanes);
    self.parts = divide_up(count / self.lanes / self.rounds, room.items);
    return self;
}

/* A lane's runs, laid end to end. */
typedef struct strip {
    uint64_t length, longs; /* of a short run; and how many come first that have one more */
} strip;

static uint64_t round_start(strip self, uint64_t round) {
    return round * self.length + shf_min(round, self.longs);
}

static uint64_t round_at(strip self, uint64_t index) {
    uint64_t edge = round_start(self, self.longs);
    return index < edge ? index / (self.length + 1) : self.longs + (index - edge) / self.length;
}

static uint64_t run_start(const shf_window_order *self, uint64_t slot) {
    uint64_t runs = self->lanes * self->rounds, longs = self->count % runs, run;
    if (slot < longs) {
        uint64_t nth = shf_permute(shf_random_at(self->key, FOR_LONG_RUNS), slot, longs);
        run = (uint64_t)(((shf_wide)(nth + 1) * runs - 1) / longs);
    } else {
        uint64_t nth =
            shf_permute(shf_random_at(self->key, FOR_SHORT_RUNS), slot - longs, runs - longs);
        run = shf_scale(nth, runs, runs - longs);
    }
    return shf_scale(run, self->count, runs);
}

/* Sets the piece's turns, and returns where in the strip its items start. If the lanes are
 * staggered, the rest of the first group comes last, so that they do not all run dry at once. */
static uint64_t find_piece(shf_lane_window *piece, const shf_window_order *self, strip runs,
                           uint64_t lane, uint64_t turn) {
    uint64_t total = round_start(runs, self->rounds);
    uint64_t opening = self->staggered ? round_start(runs, self->group) : 0;
    uint64_t early = opening * lane / self->lanes, late = opening - early;
    if (turn < early || turn >= total - late) {
        piece->first = turn < early ? 0 : total - late;
        piece->count = turn < early ? early : late;
        return turn < early ? 0 : early;
    }
    uint64_t round = round_at(runs, turn + late) / self->group * self->group;
    uint64_t from = round_start(runs, round);
    uint64_t size = round_start(runs, shf_min(round + self->group, self->rounds)) - from;
    uint64_t part = (uint64_t)(((shf_wide)(turn + late - from + 1) * self->parts - 1) / size);
    uint64_t skipped = shf_scale(part, size, self->parts);
    piece->first = from + skipped - late;
    piece->count = shf_scale(part + 1, size, self->parts) - skipped;
    return from + skipped;
}

shf_status shf_window_order_fill(shf_lane_window *piece, const shf_window_order *layout,
                                 uint64_t lane, uint64_t turn, shf_error *err) {
    uint64_t count = layout->count, fields = layout->lanes * layout->rounds;
    strip runs = {count / fields, (count % fields + layout->lanes - 1 - lane) / layout->lanes};
    uint64_t from = find_piece(piece, layout, runs, lane, turn);
    if (!shf_array_reserve(&piece->items, &piece->capacity, piece->count, sizeof(uint64_t))) {
        piece->count = 0;
        return shf_error_nomem(err);
    }
    uint64_t *items = piece->items, rotation = shf_random_below(layout->key, FOR_ROTATION, count);
    for (uint64_t i = 0, round = round_at(runs, from); i < piece->count; round++) {
        uint64_t item = run_start(layout, round * layout->lanes + lane) + from + i -
                        round_start(runs, round) + rotation;
        for (uint64_t end = shf_min(round_start(runs, round + 1) - from, piece->count); i < end;
             i++, item++)
            items[i] = item < count ? item : item - count;
    }
    uint64_t key = shf_random_at(shf_random_at(shf_random_at(layout->key, FOR_PIECES), lane), from);
    for (uint64_t i = 1; layout->shuffled && i < piece->count; i++) {
        uint64_t other = shf_random_below(key, i, i + 1), moved = items[other];
        items[other] = items[i];
        items[i] = moved;
    }
    return SHF_OK;
}
