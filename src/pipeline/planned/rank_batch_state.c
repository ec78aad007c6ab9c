/* Saves and restores a planned reader, whose state is one position in the plan. */
#include "pipeline/planned/rank_batch.h"
#include "pipeline/stages/user_stage.h"
#include "plan/change/recipe.h"
#include "shards/dataset_ids.h"
#include "util/util.h"

#include <inttypes.h>

/* In the middle of a batch, a state also has "within": the rows yielded, and how batches were cut.
 */
enum { YIELDED, RANKS, BATCH_SIZE, WORKERS, WITHIN_COLUMNS };

typedef struct position_mark {
    shf_mark base;
    const shf_rank_batcher *stage; /* outlives the mark */
    uint64_t position, yielded;
} position_mark;

/* A release that knows of no change finds another hash, and refuses the state. */
static uint64_t mix_hash_of(const shf_plan *plan, uint64_t version, bool has_change) {
    return shf_plan_mix_hash(plan, version) ^ has_change;
}

static bool is_at_end(const shf_partition *partition, uint64_t position) {
    uint64_t left = partition->length - position;
    return !left || (partition->uneven == SHF_UNEVEN_DROP && left < partition->global_batch);
}

static shf_status mark_to_json(shf_mark *base, json_t *state, shf_error *err) {
    const position_mark *mark = (position_mark *)base;
    const shf_rank_batcher *stage = mark->stage;
    const shf_partition *partition = &stage->partition;
    uint64_t within[] = {mark->yielded, partition->at.world_size, partition->batch,
                         partition->at.workers};
    uint64_t mix_hash = mix_hash_of(stage->plan, partition->order_version, partition->change);
    SHF_TRY(shf_check_user_stages_stateless(stage->base.upstream, err));
    SHF_TRY(shf_state_put(state, "position", shf_json_number(mark->position), err));
    if (mark->yielded)
        SHF_TRY(shf_state_put(state, "within", shf_json_numbers(within, WITHIN_COLUMNS), err));
    SHF_TRY(shf_state_put(state, "order-version", shf_json_number(partition->order_version), err));
    SHF_TRY(shf_state_put(state, "recipe", shf_json_number(mix_hash), err));
    if (is_at_end(partition, mark->position))
        SHF_TRY(shf_state_put(state, "ended", json_true(), err));
    if (partition->order_version >= 2)
        SHF_TRY(shf_mix_change_describe(state, partition->change, stage->plan, err));
    return shf_source_describe(stage->plan->source, state, err);
}

shf_mark *shf_rank_batcher_mark(shf_iter *base) {
    static const shf_mark_kind kind = {"plan", mark_to_json, NULL};
    const shf_rank_batcher *self = (shf_rank_batcher *)base;
    position_mark *mark = shf_mark_first(sizeof *mark, &kind);
    if (mark)
        *mark = (position_mark){mark->base, self, self->position, self->yielded};
    return (shf_mark *)mark;
}

/* Only a lone reader takes a batch's positions in order, so only its row in one is a position. */
static shf_status restore_within_batch(shf_rank_batcher *self, const json_t *saved,
                                       shf_error *err) {
    const shf_partition *partition = &self->partition;
    uint64_t within[WITHIN_COLUMNS];
    if (shf_state_numbers(within, WITHIN_COLUMNS, saved, "within", err) ||
        within[YIELDED] >= within[BATCH_SIZE] ||
        within[YIELDED] > partition->length - self->position)
        return shf_state_damaged("within", err);
    if (within[RANKS] == partition->at.world_size && within[BATCH_SIZE] == partition->batch &&
        within[WORKERS] == partition->at.workers)
        self->yielded = within[YIELDED];
    else if (within[RANKS] == 1 && within[WORKERS] == 1 && !partition->buckets)
        self->position += within[YIELDED];
    else
        return shf_fail(
            err, SHF_ERR_USAGE,
            "the state was saved in the middle of a batch, so it needs `world-size` %" PRIu64
            ", `batch-size` %" PRIu64 " and `workers` %" PRIu64
            "; to change those, save after a whole batch",
            within[RANKS], within[BATCH_SIZE], within[WORKERS]);
    return SHF_OK;
}

/* Release 0.1 wrote no version, and had only the first. */
static shf_status read_order_version(uint64_t *out, const shf_config *config, const json_t *state,
                                     shf_error *err) {
    *out = 1;
    if (json_object_get(state, "order-version") &&
        (shf_state_number(out, state, "order-version", UINT64_MAX, err) || !*out))
        return shf_state_damaged("order-version", err);
    if (*out > SHF_NEWEST_ORDER)
        return shf_fail(err, SHF_ERR_UNSUPPORTED,
                        "the state was saved with `order-version` %" PRIu64
                        ", and this release has versions up to %d; upgrade shardfeed",
                        *out, SHF_NEWEST_ORDER);
    if (config->order_version != SHF_UNSET && config->order_version != *out)
        return shf_fail(err, SHF_ERR_USAGE,
                        "the state was saved with `order-version` %" PRIu64
                        ", and this run has %" PRIu64
                        "; leave `order-version` out, since the state has it, or start afresh",
                        *out, config->order_version);
    return SHF_OK;
}

static shf_status refuse_recipe(const shf_plan *plan, uint64_t version, shf_error *err) {
    bool sizes_matter = version >= 2 && plan->shuffle == SHF_SHUFFLE_WINDOW &&
                        (plan->counts.sequential || plan->counts.has_real_sizes);
    if (plan->rows)
        return shf_fail(err, SHF_ERR_USAGE,
                        "the state was saved with other lengths or another mix; use the same "
                        "manifests and `weight`s, or set `weights-changed`, or start afresh");
    if (plan->buckets)
        return shf_fail(err, SHF_ERR_USAGE,
                        "the state was saved with other lengths, another mix or other "
                        "global batches; use the same manifests, `weight`s and `uneven`, and the "
                        "same `batch-size` times `world-size`, or start afresh");
    if (!sizes_matter)
        return shf_fail(err, SHF_ERR_USAGE, SHF_OTHER_MIX);
    return shf_fail(err, SHF_ERR_USAGE,
                    "the state was saved with another mix, or its manifest gave another "
                    "`uncompressed_size` or none; use the same manifests, `weight`s and "
                    "`exhausted`, or start afresh");
}

/* `change` may be NULL. */
void shf_rank_batcher_set_partition(shf_rank_batcher *self, shf_mix_change *change) {
    shf_mix_change *old = self->partition.change;
    self->partition = shf_plan_partition(self->plan, self->base.context->topology);
    if (change)
        shf_mix_change_apply(&self->partition, shf_mix_change_ref(change), self->plan);
    self->partition.epoch = self->epoch;
    shf_mix_change_free(old);
}

/* Returns SHF_ERR_USAGE, and says why, unless the state was saved with this source and this mix. */
static shf_status compare_source(const shf_plan *plan, uint64_t version, const json_t *state,
                                 shf_error *err) {
    uint64_t mix_hash = 0;
    SHF_TRY(shf_source_compare(plan->source, state, err));
    SHF_TRY(shf_state_number(&mix_hash, state, "recipe", UINT32_MAX, err));
    if (mix_hash != mix_hash_of(plan, version, json_object_get(state, "changed")))
        return refuse_recipe(plan, version, err);
    return SHF_OK;
}

/* At an epoch's edge no dataset has a place to keep, unless the passes go on through epochs. */
static shf_status may_start_afresh(bool *out, const shf_rank_batcher *self, const json_t *state,
                                   shf_error *err) {
    const shf_config *config = self->base.context->config;
    bool is_at_edge = json_is_true(json_object_get(state, "ended")) ||
                      (!self->position && !json_object_get(state, "within"));
    *out = is_at_edge && config->weights_changed && !shf_config_endless(config);
    if (*out || !is_at_edge)
        return SHF_OK;
    return shf_source_has_grown(out, self->plan->source, state,
                                shf_recipe_rows(json_object_get(state, "mix")), err);
}

/* Goes on in the middle of an epoch, or of the passes, where the mix is or has been changed. */
static shf_status restore_change(shf_rank_batcher *self, const json_t *state, bool is_same_source,
                                 shf_error *err) {
    shf_mix_change *change;
    const json_t *within = json_object_get(state, "within");
    uint64_t row[WITHIN_COLUMNS], position = self->position;
    if (within && !is_same_source) {
        SHF_TRY(shf_state_numbers(row, WITHIN_COLUMNS, within, "within", err));
        if (row[RANKS] != 1 || row[WORKERS] != 1 || row[YIELDED] >> 32)
            return shf_fail(
                err, SHF_ERR_USAGE,
                "the state was saved in the middle of a batch, so the mix cannot change "
                "there; save after a whole batch");
        position += row[YIELDED];
    }
    SHF_TRY(shf_mix_change_restore(&change, self->plan, state, is_same_source, self->epoch,
                                   position, err));
    self->position = position;
    shf_rank_batcher_set_partition(self, change);
    shf_mix_change_free(change);
    return SHF_OK;
}

/* Sets the position, and the partition with the change that it follows, if any. */
static shf_status restore_position(shf_rank_batcher *self, const json_t *state, shf_error *err) {
    const json_t *within = json_object_get(state, "within");
    shf_error difference;
    shf_status status = compare_source(self->plan, self->plan->order_version, state, &difference);
    bool is_same = status == SHF_OK, is_fresh = false;
    if (!is_same && status != SHF_ERR_USAGE)
        return shf_error_copy(err, &difference);
    SHF_TRY(shf_state_number(&self->position, state, "position", SHF_NO_END, err));
    if (!is_same)
        SHF_TRY(may_start_afresh(&is_fresh, self, state, err));
    if (is_fresh) {
        shf_rank_batcher_set_partition(self, NULL);
        self->position = json_object_get(state, "ended") ? self->partition.length : 0;
        return SHF_OK;
    }
    if (!is_same && !self->base.context->config->weights_changed)
        return shf_error_copy(err, &difference);
    if (self->plan->buckets && (!is_same || json_object_get(state, "changed")))
        return shf_fail(err, SHF_ERR_USAGE, SHF_BUCKETS_KEEP_MIX);
    SHF_TRY(restore_change(self, state, is_same, err));
    if (self->position > self->partition.length ||
        (self->plan->buckets && self->position % self->partition.global_batch))
        return shf_state_damaged("position", err);
    return within && is_same ? restore_within_batch(self, within, err) : SHF_OK;
}

/* The plan takes on the state's version too, so that later epochs continue the same passes. */
shf_status shf_rank_batcher_restore(shf_iter *base, const json_t *state, shf_error *err) {
    shf_rank_batcher *self = (shf_rank_batcher *)base;
    shf_plan *plan = self->plan;
    uint64_t version = 0, old_version = plan->order_version;
    SHF_TRY(shf_state_expect(state, "plan", err));
    SHF_TRY(read_order_version(&version, base->context->config, state, err));
    plan->order_version = version;
    shf_status status = restore_position(self, state, err);
    if (status) {
        plan->order_version = old_version;
        return status;
    }
    shf_mix_change_free(plan->change);
    plan->change = shf_mix_change_ref(self->partition.change);
    shf_planned_read_seek(self->reader, &self->partition, self->position);
    return SHF_OK;
}
