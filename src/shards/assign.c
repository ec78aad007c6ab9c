/* Works out a reader's shards by arithmetic, so that skipping the other readers' costs nothing. */
#include "shards/assign.h"

#include "util/util.h"

#include <inttypes.h>

typedef struct shard_assigner {
    shf_iter base;
    shf_source *source;
    shf_assign_rules rules;
    shf_round round;
    uint64_t reader, readers;
    uint64_t draws; /* for each pass, if resampling; else 0 */
    uint64_t taken; /* in this pass */
} shard_assigner;

/* The reader's first position in a pass. It moves on with each pass, so that the longer shares go
 * round. */
static uint64_t reader_offset(const shard_assigner *self) {
    return (self->reader + self->round.pass % self->readers) % self->readers;
}

/* How many shards of a pass are left over once each reader has had equally many, if the readers are
 * to share those; or else 0. */
static uint64_t shared_count(const shard_assigner *self) {
    uint64_t picks = self->source->picks;
    bool share = self->rules.even || (self->rules.endless && picks < self->readers);
    return share && !self->draws ? picks % self->readers : 0;
}

/* Think of each shared shard as `readers` slices, by ordinal. Each reader takes the same number of
 * neighbouring slices, which lie in one shard or two. */
static uint64_t first_slice(const shard_assigner *self) {
    return reader_offset(self) * shared_count(self);
}

static uint64_t whole_shards(const shard_assigner *self) {
    uint64_t picks = self->source->picks - shared_count(self);
    return picks / self->readers + (reader_offset(self) < picks % self->readers);
}

static uint64_t shards_in_pass(const shard_assigner *self) {
    uint64_t shared = shared_count(self);
    if (!self->source->picks)
        return 0;
    if (self->draws)
        return self->draws;
    if (!shared)
        return whole_shards(self);
    bool spans_two_shards = first_slice(self) % self->readers + shared > self->readers;
    return whole_shards(self) + (spans_two_shards ? 2 : 1);
}

/* Which of the shared shards is next. */
static uint64_t shared_index(const shard_assigner *self) {
    return first_slice(self) / self->readers + self->taken - whole_shards(self);
}

static uint64_t next_position(const shard_assigner *self) {
    uint64_t picks = self->source->picks;
    if (self->draws) {
        uint64_t key =
            shf_reader_random_key(self->base.context, SHF_FOR_RESAMPLING, self->round.epoch);
        return shf_random_below(shf_random_at(key, self->round.pass), self->taken, picks);
    }
    if (self->taken < whole_shards(self))
        return reader_offset(self) + self->taken * self->readers;
    return picks - shared_count(self) + shared_index(self);
}

static void label_shard(const shard_assigner *self, shf_shard *shard) {
    const shf_source *source = self->source;
    shard->pass = self->round.pass;
    if (!self->draws && self->taken >= whole_shards(self)) {
        uint64_t start = shared_index(self) * self->readers, first = first_slice(self);
        shard->stride = self->readers;
        shard->from = shf_max(first, start) - start;
        shard->to = shf_min(first + shared_count(self) - start, self->readers);
    }
    shard->index_in_source = shard->ordinal - source->first_ordinal;
    if (self->rules.endless || self->draws)
        shard->distinct_shards = source->count;
    if (self->rules.endless) {
        bool sees_all = self->readers == 1 && !self->draws && source->picks == source->count;
        uint64_t shares_of_shards =
            shf_max(source->count, shared_count(self) ? 2 * self->readers : 0);
        shard->max_empty_shards =
            shf_mul_capped(shares_of_shards, sees_all ? 3 : SHF_DRAWS_PER_SHARD);
    }
}

static shf_status assigner_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    shard_assigner *self = (shard_assigner *)base;
    shf_source *source = self->source;
    (void)wait;
    if (self->taken == shards_in_pass(self)) {
        if (!self->rules.endless || !source->picks)
            return SHF_END;
        self->round.pass++;
        self->taken = 0;
    }
    shf_shard *shard;
    uint64_t ordinal = source->ops->pick(source, self->round, next_position(self));
    SHF_TRY(shf_source_make_shard(&shard, source, ordinal, err));
    label_shard(self, shard);
    self->taken++;
    *item = shard;
    return SHF_OK;
}

static void assigner_clear(shf_iter *base) {
    shf_source_free(((shard_assigner *)base)->source);
}

/* The columns of a state's "at": the pass, the shards taken in it, and hash_picks(). */
enum { AT_PASS, AT_TAKEN, AT_CHECK, AT_COLUMNS };

typedef struct assign_mark {
    shf_mark base;
    shf_source *source;
    shf_round round;
    uint64_t taken;
} assign_mark;

/* Changes with whatever changes the picks: the epoch, and a spec's `choose` and `resample`. */
static uint64_t hash_picks(const shf_source *source, shf_round round) {
    uint64_t check = source->picks, shift = source->saved_first_ordinal - source->first_ordinal;
    for (uint64_t i = 0; i < shf_min(source->picks, 16); i++)
        check = shf_random_at(check, source->ops->pick(source, round, i) + shift);
    return check >> 32;
}

static shf_status describe(shf_mark *base, json_t *state, shf_error *err) {
    const assign_mark *self = (assign_mark *)base;
    uint64_t at[AT_COLUMNS] = {self->round.pass, self->taken,
                               hash_picks(self->source, self->round)};
    SHF_TRY(shf_state_put(state, "at", shf_json_numbers(at, AT_COLUMNS), err));
    return shf_source_describe(self->source, state, err);
}

static void clear_mark(shf_mark *base) {
    shf_source_free(((assign_mark *)base)->source);
}

static shf_mark *assigner_mark(shf_iter *base) {
    static const shf_mark_kind kind = {"deal", describe, clear_mark};
    const shard_assigner *self = (shard_assigner *)base;
    assign_mark *mark = shf_mark_first(sizeof *mark, &kind);
    if (mark)
        *mark = (assign_mark){mark->base, shf_source_ref(self->source), self->round, self->taken};
    return (shf_mark *)mark;
}

static shf_status assigner_restore(shf_iter *base, const json_t *state, shf_error *err) {
    shard_assigner *self = (shard_assigner *)base;
    uint64_t at[AT_COLUMNS];
    SHF_TRY(shf_state_expect(state, "deal", err));
    SHF_TRY(shf_source_compare(self->source, state, err));
    SHF_TRY(shf_state_row(at, AT_COLUMNS, state, "at", err));
    self->round.pass = at[AT_PASS];
    if (at[AT_CHECK] != hash_picks(self->source, self->round))
        return shf_fail(err, SHF_ERR_USAGE,
                        "the state was saved with another choice of shards; use the same epoch, "
                        "and the same `choose`, `resample` and `weight` in a spec");
    if (at[AT_TAKEN] > shards_in_pass(self))
        return shf_state_damaged("at", err);
    self->taken = at[AT_TAKEN];
    return SHF_OK;
}

shf_status shf_source_epoch(shf_iter **out, shf_source *source, uint64_t epoch, shf_error *err) {
    static const shf_iter_ops ops = {.next = assigner_next,
                                     .clear = assigner_clear,
                                     .mark = assigner_mark,
                                     .restore = assigner_restore};
    *out = NULL;
    if (source->ops->watch)
        return source->ops->watch(out, source, epoch, err);
    shard_assigner *self = shf_iter_create(sizeof *self, &ops, &shf_shard_type, source->context);
    if (!self)
        return shf_error_nomem(err);
    self->source = shf_source_ref(source);
    self->round.epoch = epoch;
    self->readers = 1;
    *out = &self->base;
    return SHF_OK;
}

shf_status shf_check_single_node(const shf_context *context, shf_error *err) {
    if (context->topology.world_size == 1)
        return SHF_OK;
    return shf_fail(err, SHF_ERR_USAGE,
                    "this pipeline is for a single node, but there are %" PRIu32
                    " ranks; split it by rank and drop `single-node-only`, or run one rank",
                    context->topology.world_size);
}

shf_status shf_check_empty(shf_context *context, const shf_error *problem, shf_error *err) {
    if (context->config->empty_check)
        return shf_error_copy(err, problem);
    shf_warn_about(context, problem);
    return SHF_OK;
}

static shf_status check_not_empty(const shard_assigner *self, shf_error *err) {
    shf_context *context = self->base.context;
    shf_topology at = context->topology;
    shf_error problem;
    if (shards_in_pass(self))
        return SHF_OK;
    if (self->source->picks)
        shf_error_set(&problem, SHF_ERR_EMPTY,
                      "rank %" PRIu32 ", worker %" PRIu32 " has no shard: there are only %" PRIu64
                      " for %" PRIu64 " readers; use more shards or fewer ranks and workers, or "
                      "set `epoch-size` so that readers share shards (`empty-check=false` accepts "
                      "an empty reader)",
                      at.rank, at.worker, self->source->picks, self->readers);
    else
        shf_error_set(&problem, SHF_ERR_EMPTY, "the source has no shard; name at least one");
    return shf_check_empty(context, &problem, err);
}

shf_status shf_assign_shards(shf_iter **out, shf_source *source, uint64_t epoch,
                             shf_assign_rules rules, shf_error *err) {
    const shf_context *context = source->context;
    *out = NULL;
    if (context->config->single_node_only)
        SHF_TRY(shf_check_single_node(context, err));
    SHF_TRY(shf_source_epoch(out, source, epoch, err));
    if (source->ops->watch)
        return SHF_OK; /* readers share a watched directory by claiming */
    shard_assigner *self = (shard_assigner *)*out;
    self->rules = rules;
    self->reader = shf_reader_index(context->topology);
    self->readers = shf_reader_count(context->topology);
    self->draws = context->config->resample;
    shf_status status = check_not_empty(self, err);
    if (status) {
        shf_iter_free(*out);
        *out = NULL;
    }
    return status;
}

uint64_t shf_assigned_shard_count(shf_source *source, shf_assign_rules rules, uint64_t reader,
                                  uint64_t readers) {
    shard_assigner assigner = {.source = source,
                               .rules = rules,
                               .reader = reader,
                               .readers = readers,
                               .draws = source->context->config->resample};
    return shards_in_pass(&assigner);
}

shf_status shf_source_deal(shf_iter **out, shf_source *source, uint64_t epoch, shf_error *err) {
    return shf_assign_shards(out, source, epoch, shf_assign_rules_of(source->context->config), err);
}
