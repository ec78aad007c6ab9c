/* Gives a rank the same few lanes in every batch, so that it fetches few runs, and whole ones. */
#include "plan/partition.h"

#include "plan/window_order.h"
#include "util/util.h"

#include <stdlib.h>

/* A stride near the golden section spreads any range of lanes evenly over the order, so a rank
 * keeps its lanes even when a batch does not reach them all. */
shf_partition shf_partition_of(const shf_config *config, shf_topology at, uint64_t length,
                               uint64_t lanes) {
    shf_partition self = {.at = at,
                          .length = length,
                          .uneven = config->uneven,
                          .batch = shf_max(config->batch_size, 1)};
    bool needs_equal =
        at.world_size > 1 && (shf_config_batches(config) || config->epoch_size != SHF_UNSET);
    if (self.uneven == SHF_UNEVEN_AUTO)
        self.uneven = needs_equal ? SHF_UNEVEN_PAD : SHF_UNEVEN_EXACT;
    self.global_batch = self.batch * at.world_size;
    self.step = shf_min(shf_mul_capped(self.global_batch, at.workers), SHF_NO_END / 2);
    self.classes = shf_gcd(at.world_size, lanes);
    /* A rank that is alone in its class takes all of it, and need not tell the lanes apart. */
    self.class_lanes = self.classes == at.world_size ? 1 : lanes / self.classes;
    self.lane_stride = self.class_lanes * 618 / 1000;
    while (shf_gcd(self.lane_stride, self.class_lanes) != 1)
        self.lane_stride++;
    return self;
}

void shf_partition_use_buckets(shf_partition *partition, const shf_bucket_plan *buckets) {
    partition->buckets = buckets;
    partition->global_batch = buckets->stride;
    partition->batch = shf_divide_up(buckets->stride, partition->at.world_size);
    partition->step = buckets->stride * partition->at.workers;
}

/* A global batch has `count` positions of the rank's class, starting with `first`. When they are
 * sorted by lane, the rank takes those from index `from` up to `to`. */
typedef struct class_slice {
    uint64_t first, count, from, to;
} class_slice;

/* A mix that is merged evenly is periodic, so a rank that always took the same slice could miss a
 * dataset. The shift is the fractional part of the batch's number over the golden ratio. That is
 * spread evenly over any series of equally spaced batches, whatever the period. */
static uint64_t rotation_of(const shf_partition *self, uint64_t first, uint64_t size) {
    if (!self->buckets && (!self->rotates || size < self->global_batch))
        return 0;
    uint64_t fraction = first / self->global_batch * 0x9E3779B97F4A7C15;
    return (uint64_t)((shf_wide)fraction * self->at.world_size >> 64);
}

static class_slice slice_of(const shf_partition *self, uint64_t first, uint64_t size) {
    uint64_t classes = self->classes, ranks = self->at.world_size / classes;
    uint64_t rank =
        (self->at.rank / classes + rotation_of(self, first, size)) % ranks; /* in the class */
    uint64_t skip = (self->at.rank + classes - first % classes) % classes;
    uint64_t count = (size + classes - 1 - skip) / classes;
    uint64_t each = count / ranks, longer = count % ranks; /* the first ranks take one more */
    return (class_slice){.first = first + skip,
                         .count = count,
                         .from = rank * each + shf_min(rank, longer),
                         .to = (rank + 1) * each + shf_min(rank + 1, longer)};
}

/* Sizes vary anyway, so only a rank that would get no sample is given padding. */
static shf_rank_batch bucket_batch(const shf_partition *self, uint64_t first) {
    if (first >= self->length)
        return (shf_rank_batch){0};
    uint64_t size =
        shf_bucket_plan_batch(self->buckets, self->epoch, first / self->global_batch).size;
    class_slice slice = slice_of(self, first, size);
    uint64_t real = slice.to - slice.from;
    return (shf_rank_batch){first, size, real,
                            self->uneven == SHF_UNEVEN_EXACT ? real : shf_max(real, 1)};
}

static shf_rank_batch batch_before_drop(const shf_partition *self, uint64_t position) {
    uint64_t first = shf_add_capped(position, shf_mul_capped(self->at.worker, self->global_batch));
    if (self->buckets)
        return bucket_batch(self, first);
    uint64_t size = first < self->length ? shf_min(self->length - first, self->global_batch) : 0;
    if (size == self->global_batch)
        return (shf_rank_batch){first, size, self->batch, self->batch};
    class_slice slice = slice_of(self, first, size);
    uint64_t real = slice.to - slice.from, padded = shf_divide_up(size, self->at.world_size);
    return (shf_rank_batch){first, size, real, self->uneven == SHF_UNEVEN_PAD ? padded : real};
}

shf_rank_batch shf_partition_rank_batch(const shf_partition *partition, uint64_t position) {
    shf_rank_batch batch = batch_before_drop(partition, position);
    bool drops = batch.size < partition->global_batch && partition->uneven == SHF_UNEVEN_DROP;
    return drops && !partition->buckets ? (shf_rank_batch){0} : batch;
}

static int by_position(const void *a, const void *b) {
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

void shf_partition_positions(uint64_t *out, const shf_partition *partition, shf_rank_batch batch) {
    if (partition->at.world_size == 1) {
        for (uint64_t i = 0; i < batch.real; i++)
            out[i] = batch.first + i;
        return;
    }
    class_slice slice = slice_of(partition, batch.first, batch.size);
    uint64_t lanes = partition->class_lanes, each = slice.count / lanes,
             longer = slice.count % lanes;
    /* Goes through the lanes from lane 0. Of the class's positions in the batch, a lane has every
     * `lanes`th, from the `skip`th on. In the sorted list, those are `start` up to `end`. */
    uint64_t skip = (lanes - slice.first / partition->classes % lanes) % lanes;
    for (uint64_t start = 0, end; start < slice.to; start = end) {
        end = start + (skip < longer ? each + 1 : each);
        for (uint64_t i = shf_max(start, slice.from); i < shf_min(end, slice.to); i++)
            out[i - slice.from] = slice.first + (skip + (i - start) * lanes) * partition->classes;
        skip += partition->lane_stride;
        skip -= skip < lanes ? 0 : lanes;
    }
    if (partition->sorts && lanes > 1 && batch.real > 1)
        qsort(out, batch.real, sizeof *out, by_position);
}

uint64_t shf_partition_dropped(const shf_partition *partition, uint64_t position) {
    const shf_bucket_plan *buckets = partition->buckets;
    if (buckets) { /* the leftovers are no reader's, so the first counts them */
        bool is_one_pass = buckets->epoch_batches == buckets->pass_batches;
        return is_one_pass && shf_reader_index(partition->at) == 0 ? buckets->dropped : 0;
    }
    return partition->uneven == SHF_UNEVEN_DROP ? batch_before_drop(partition, position).real : 0;
}

/* Goes through the epoch's batches. Where that would take long, it only counts them, if it can. */
static shf_length length_in_buckets(const shf_partition *self) {
    enum { MAX_WALKED = 1 << 20 };
    uint64_t workers = self->at.workers, all = self->length / self->global_batch;
    uint64_t batches = (all + workers - 1 - self->at.worker) / workers;
    if (batches > MAX_WALKED && (self->uneven != SHF_UNEVEN_EXACT || self->at.world_size == 1))
        return (shf_length){SHF_UNKNOWN, batches, SHF_UNKNOWN};
    shf_length length = {0};
    for (uint64_t i = 0; i < batches; i++) {
        shf_rank_batch batch = shf_partition_rank_batch(self, i * self->step);
        length.samples += batch.total;
        length.batches += batch.total > 0;
        length.padding += batch.total - batch.real;
    }
    return length;
}

shf_length shf_partition_length(const shf_partition *partition) {
    if (partition->buckets)
        return length_in_buckets(partition);
    uint64_t steps = partition->length / partition->step;
    shf_rank_batch last = shf_partition_rank_batch(partition, steps * partition->step);
    return (shf_length){.samples = steps * partition->batch + last.total,
                        .batches = last.total ? steps + 1 : steps,
                        .padding = last.total - last.real};
}

shf_length shf_epoch_size_share(const shf_config *config, shf_topology at) {
    if (shf_config_has_buckets(config)) /* it counts global batches */
        return (shf_length){SHF_UNKNOWN,
                            (config->epoch_size + at.workers - 1 - at.worker) / at.workers, 0};
    uint64_t size = config->epoch_size, batch = shf_max(config->batch_size, 1);
    uint64_t real = size / at.world_size + (at.rank < size % at.world_size ? 1 : 0);
    uint64_t total = shf_divide_up(size, at.world_size); /* the rank's samples, with padding */
    if (config->uneven == SHF_UNEVEN_EXACT)
        total = real;
    else if (config->uneven == SHF_UNEVEN_DROP)
        total = real = size / at.world_size / batch * batch;

    /* Only the rank's last batch can be short or padded. */
    uint64_t rank_batches = shf_divide_up(total, batch);
    uint64_t batches = (rank_batches + at.workers - 1 - at.worker) / at.workers;
    if (!rank_batches || (rank_batches - 1) % at.workers != at.worker)
        return (shf_length){batches * batch, batches, 0};
    return (shf_length){total - (rank_batches - batches) * batch, batches, total - real};
}
