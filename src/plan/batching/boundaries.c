/* Chooses the boundaries of buckets, by dynamic programming over a histogram of the lengths. */
#include "plan/batching/buckets.h"
#include "util/util.h"

#include <math.h>
#include <stdlib.h>

/* A bin is a double's exponent and the first 7 bits of its fraction, from 2^-20 up. */
enum { BIN_SHIFT = 52 - 7, FIRST_BIN = (1023 - 20) << 7 };

void shf_length_histogram_add(shf_length_histogram *histogram, double length) {
    uint64_t bits = 0;
    if (length > 0)
        memcpy(&bits, &length, sizeof bits);
    uint64_t bin = shf_min(shf_max(bits >> BIN_SHIFT, FIRST_BIN) - FIRST_BIN, SHF_LENGTH_BINS - 1);
    histogram->counts[bin]++;
    if (length > histogram->longest[bin])
        histogram->longest[bin] = length;
}

/* Drops the empty bins, and makes each count include those before it. Returns how many are left. */
static size_t accumulate(shf_length_histogram *histogram) {
    size_t used = 0;
    uint64_t sum = 0;
    for (size_t bin = 0; bin < SHF_LENGTH_BINS; bin++) {
        if (!histogram->counts[bin])
            continue;
        sum += histogram->counts[bin];
        histogram->counts[used] = sum;
        histogram->longest[used++] = histogram->longest[bin];
    }
    return used;
}

/* One round, which adds a bucket. All three arrays are indexed by the last bin that is covered. */
typedef struct search {
    const shf_length_histogram *histogram;
    const double *earlier_costs; /* the least padded length with one bucket fewer */
    double *costs;
    uint16_t *cuts; /* the last bin of the bucket before the last */
} search;

/* Fills in the bins from `low` up to `high`, whose cuts lie from `first_cut` to `last_cut`. The
 * best cut never moves back as the last bin moves on, so each half has half of the cuts to try. */
static void search_bins(const search *self, size_t low, size_t high, size_t first_cut,
                        size_t last_cut) {
    if (low >= high)
        return;
    const uint64_t *counts = self->histogram->counts;
    size_t bin = (low + high) / 2, best = first_cut;
    self->costs[bin] = HUGE_VAL;
    for (size_t cut = first_cut; cut <= last_cut && cut < bin; cut++) {
        double padded = (double)(counts[bin] - counts[cut]) * self->histogram->longest[bin];
        double cost = self->earlier_costs[cut] + padded;
        if (cost < self->costs[bin]) {
            self->costs[bin] = cost;
            best = cut;
        }
    }
    self->cuts[bin] = (uint16_t)best;
    search_bins(self, low, bin, first_cut, best);
    search_bins(self, bin + 1, high, best, last_cut);
}

shf_status shf_buckets_choose(shf_buckets *buckets, shf_length_histogram *histogram,
                              shf_error *err) {
    size_t bins = accumulate(histogram), count = shf_max(shf_min(buckets->wanted, bins), 1);
    double *costs = calloc(2 * bins + 1, sizeof *costs); /* of two rounds, in turn */
    uint16_t *cuts = calloc(count * bins + 1, sizeof *cuts);
    if (!costs || !cuts) {
        free(costs);
        free(cuts);
        return shf_error_nomem(err);
    }
    for (size_t bin = 0; bin < bins; bin++)
        costs[bin] = (double)histogram->counts[bin] * histogram->longest[bin];
    for (size_t round = 1; round < count; round++) {
        search next = {histogram, costs + (round - 1) % 2 * bins, costs + round % 2 * bins,
                       cuts + round * bins};
        search_bins(&next, round, bins, round - 1, bins - 1);
    }
    buckets->count = count;
    for (size_t round = count, bin = shf_max(bins, 1) - 1; round--; bin = cuts[round * bins + bin])
        buckets->items[round] =
            (shf_bucket){.limit = histogram->longest[bin], .padded = histogram->longest[bin]};
    buckets->items[count - 1].limit = HUGE_VAL;
    free(costs);
    free(cuts);
    return SHF_OK;
}
