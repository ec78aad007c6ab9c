/* Gives each rank the same few lanes in every batch, so that it fetches few runs, and whole ones.
 */
#include "plan/partition.h"

#include "util/util.h"

static uint64_t gcd(uint64_t a, uint64_t b) {
    return b ? gcd(b, a % b) : a;
}

/* A stride near the golden section spreads any range of lanes evenly over the order, so a rank
 * keeps its lanes even when a batch does not reach them all. */
shf_partition shf_partition_of(const shf_config *config, shf_topology at, uint64_t length,
                               uint64_t lanes) {
    shf_partition self = {at, length, shf_max(config->batch_size, 1), .uneven = config->uneven};
    bool in_step = at.world_size > 1 && (config->batch_size || config->epoch_size != SHF_UNSET);
    if (self.uneven == SHF_UNEVEN_AUTO)
        self.uneven = in_step ? SHF_UNEVEN_PAD : SHF_UNEVEN_EXACT;
    self.global = self.batch * at.world_size;
    self.step = shf_min(shf_mul_capped(self.global, at.workers), SHF_NO_END / 2);
    self.classes = gcd(at.world_size, lanes);
    self.lanes = self.classes == at.world_size ? 1 : lanes / self.classes;
    for (self.stride = self.lanes * 618 / 1000; gcd(self.stride, self.lanes) != 1;)
        self.stride++;
    return self;
}

/* The positions of the rank's class in a global batch, and which of them are the rank's. */
typedef struct cut {
    uint64_t first, count, from, to;
} cut;

static cut cut_of(const shf_partition *self, uint64_t first, uint64_t size) {
    uint64_t classes = self->classes, peers = self->at.world_size / classes,
             seat = self->at.rank / classes;
    uint64_t skip = (self->at.rank + classes - first % classes) % classes;
    uint64_t count = (size + classes - 1 - skip) / classes;
    uint64_t from = seat * (count / peers) + shf_min(seat, count % peers);
    return (cut){first + skip, count, from, from + count / peers + (seat < count % peers)};
}

static shf_rank_batch share_at(const shf_partition *self, uint64_t position) {
    uint64_t first = shf_add_capped(position, shf_mul_capped(self->at.worker, self->global));
    uint64_t size = first < self->length ? shf_min(self->length - first, self->global) : 0;
    if (size == self->global)
        return (shf_rank_batch){first, size, self->batch, self->batch};
    cut own = cut_of(self, first, size);
    uint64_t real = own.to - own.from, ranks = self->at.world_size;
    return (shf_rank_batch){first, size, real,
                            self->uneven == SHF_UNEVEN_PAD ? (size + ranks - 1) / ranks : real};
}

shf_rank_batch shf_partition_rank_batch(const shf_partition *partition, uint64_t position) {
    shf_rank_batch share = share_at(partition, position);
    return share.size < partition->global && partition->uneven == SHF_UNEVEN_DROP
               ? (shf_rank_batch){0}
               : share;
}

void shf_partition_positions(uint64_t *out, const shf_partition *partition, shf_rank_batch share) {
    if (partition->at.world_size == 1) {
        for (uint64_t i = 0; i < share.real; i++)
            out[i] = share.first + i;
        return;
    }
    cut own = cut_of(partition, share.first, share.size);
    uint64_t lanes = partition->lanes, each = own.count / lanes, longer = own.count % lanes;
    uint64_t skip = (lanes - own.first / partition->classes % lanes) % lanes;
    for (uint64_t seen = 0; seen < own.to;
         skip += partition->stride, skip -= skip < lanes ? 0 : lanes) {
        uint64_t end = seen + each + (skip < longer);
        for (uint64_t i = shf_max(seen, own.from); i < shf_min(end, own.to); i++)
            *out++ = own.first + (skip + (i - seen) * lanes) * partition->classes;
        seen = end;
    }
}

uint64_t shf_partition_dropped(const shf_partition *partition, uint64_t position) {
    return partition->uneven == SHF_UNEVEN_DROP ? share_at(partition, position).real : 0;
}

shf_length shf_partition_length(const shf_partition *partition) {
    uint64_t steps = partition->length / partition->step;
    shf_rank_batch last = shf_partition_rank_batch(partition, steps * partition->step);
    return (shf_length){steps * partition->batch + last.total, steps + (last.total > 0),
                        last.total - last.real};
}

shf_length shf_epoch_size_share(const shf_config *config, shf_topology at) {
    uint64_t size = config->epoch_size, batch = shf_max(config->batch_size, 1);
    uint64_t real = size / at.world_size + (at.rank < size % at.world_size);
    uint64_t total = (size + at.world_size - 1) / at.world_size;
    if (config->uneven == SHF_UNEVEN_EXACT)
        total = real;
    else if (config->uneven == SHF_UNEVEN_DROP)
        total = real = size / at.world_size / batch * batch;

    uint64_t batches = (total + batch - 1) / batch;
    bool has_last = batches && (batches - 1) % at.workers == at.worker;
    uint64_t own = (batches / at.workers + (at.worker < batches % at.workers)) * batch -
                   (has_last ? batches * batch - total : 0);
    return (shf_length){own, (own + batch - 1) / batch, has_last ? total - real : 0};
}
