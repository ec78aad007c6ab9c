/* Finds a row's pieces from a running sum over the blocks, and the lengths of one or two blocks.
 *
 * Under `best-fit` the sum counts rows, and takes a pass over all the lengths. Under `concat` it
 * counts tokens, and a large source gets it from the manifest's totals instead. */
#include "plan/batching/row_plan.h"

#include "index/lengths.h"
#include "index/offsets.h"
#include "util/util.h"

#include <stdlib.h>

#define MAX_SUM ((uint64_t)1 << 62)

struct shf_row_plan {
    shf_packing packing;
    shf_length_blocks blocks;
    const shf_mix_schedule *mix;
    uint64_t *before;     /* for each block, the sum of those before it; and then the total */
    uint64_t *row_starts; /* each dataset's first row, and then the total */

    /* For each block: it is the first of a large shard, and stands for the whole shard until that
     * shard's lengths have been read. The shard's other blocks look empty until then. */
    bool *is_undivided;

    uint64_t hash;
    shf_pieces pieces;
};

static shf_status check_whole_numbers(const shf_row_plan *self, const double *lengths, size_t count,
                                      uint64_t first_document, shf_error *err) {
    for (size_t i = 0; i < count; i++)
        if ((double)(uint64_t)lengths[i] != lengths[i]) {
            shf_error_set(err, SHF_ERR_USAGE,
                          "has the length %g, but `sequence-length` needs numbers of tokens; index "
                          "the shards with a `length` such as 'len(npy)'",
                          lengths[i]);
            return shf_length_blocks_locate(&self->blocks, first_document + i, err);
        }
    return SHF_OK;
}

static uint64_t size_of(const shf_row_plan *self, double length) {
    return (uint64_t)length + self->packing.separator;
}

/* Sets `derived` to a shf_fit; or under `concat`, to the tokens before each document, and then
 * their total. */
static shf_status derive(const shf_row_plan *self, shf_length_block *block, shf_error *err) {
    if (block->derived)
        return SHF_OK;
    SHF_TRY(check_whole_numbers(self, block->lengths, block->count, block->first, err));
    if (self->packing.best_fit) {
        block->derived = shf_fit_new(&self->packing, block->lengths, block->count);
    } else {
        uint64_t *starts = block->derived = calloc(block->count + 1, sizeof *starts);
        for (size_t i = 0; starts && i < block->count; i++)
            starts[i + 1] = starts[i] + size_of(self, block->lengths[i]);
    }
    return block->derived ? SHF_OK : shf_error_nomem(err);
}

static uint64_t sum_of(const shf_row_plan *self, const shf_length_block *block) {
    if (self->packing.best_fit)
        return shf_fit_row_count(block->derived);
    return ((const uint64_t *)block->derived)[block->count];
}

static shf_status add_block(shf_length_block *block, void *user, shf_error *err) {
    shf_row_plan *self = user;
    SHF_TRY(derive(self, block, err));
    uint64_t sum = sum_of(self, block);
    self->before[block->index + 1] = shf_add_capped(self->before[block->index], sum);
    if (self->packing.best_fit)
        self->hash = shf_random_at(self->hash, sum);
    return SHF_OK;
}

/* Returns false if the manifest lacks some shard's total. */
static bool add_totals(shf_row_plan *self) {
    const shf_length_blocks *blocks = &self->blocks;
    const shf_source *source = blocks->source;
    uint64_t block = 0, sum = 0; /* `block` is the one that the next sample is in */
    for (uint64_t shard = 0; shard < blocks->counts->shards; shard++) {
        shf_shard_info info;
        source->ops->info(source, source->first_ordinal + shard, &info, NULL);
        if (!info.samples)
            continue;
        if (info.lengths.total == SHF_UNKNOWN)
            return false;
        sum = shf_add_capped(sum, info.lengths.total + info.samples * self->packing.separator);
        self->is_undivided[block] = info.samples > SHF_BLOCK_SAMPLES;
        while (block < blocks->count &&
               blocks->starts[block + 1] <= blocks->counts->starts[shard + 1])
            self->before[++block] = sum;
    }
    return true;
}

static shf_status count_rows(shf_row_plan *self, shf_mix_schedule *mix, shf_error *err) {
    shf_length_blocks *blocks = &self->blocks;
    if (self->packing.best_fit || shf_length_blocks_all_fit(blocks) || !add_totals(self)) {
        memset(self->is_undivided, 0, blocks->count);
        SHF_TRY(shf_length_blocks_scan(blocks, add_block, self, err));
    }
    if (self->before[blocks->count] > MAX_SUM)
        return shf_fail(err, SHF_ERR_LIMIT,
                        "the lengths add up to more than 2^62; check the manifest's `length`");
    for (size_t i = 0; i < mix->count; i++) {
        uint64_t sum =
            self->before[blocks->dataset_starts[i + 1]] - self->before[blocks->dataset_starts[i]];
        uint64_t rows = self->packing.best_fit ? sum : shf_packing_rows_of(&self->packing, sum);
        self->row_starts[i + 1] = self->row_starts[i] + rows;
        self->hash = shf_random_at(self->hash, sum);
    }
    return shf_mix_schedule_recount(mix, blocks->source, self->row_starts, err);
}

static shf_status set_up(shf_row_plan *self, shf_source *source, const shf_sample_counts *counts,
                         shf_mix_schedule *mix, shf_error *err) {
    self->packing = shf_packing_of(source->context->config);
    self->mix = mix;
    SHF_TRY(shf_length_blocks_init(&self->blocks, source, counts, mix, err));
    self->before = calloc(self->blocks.count + 1, sizeof(uint64_t));
    self->is_undivided = calloc(self->blocks.count + 1, sizeof(bool));
    self->row_starts = calloc(mix->count + 1, sizeof(uint64_t));
    if (!self->before || !self->is_undivided || !self->row_starts)
        return shf_error_nomem(err);
    return count_rows(self, mix, err);
}

shf_status shf_row_plan_new(shf_row_plan **out, shf_source *source, const shf_sample_counts *counts,
                            shf_mix_schedule *mix, shf_error *err) {
    *out = calloc(1, sizeof **out);
    shf_status status = *out ? set_up(*out, source, counts, mix, err) : shf_error_nomem(err);
    if (status) {
        shf_row_plan_free(*out);
        *out = NULL;
    }
    return status;
}

void shf_row_plan_free(shf_row_plan *plan) {
    if (!plan)
        return;
    shf_length_blocks_free(&plan->blocks);
    free(plan->before);
    free(plan->is_undivided);
    free(plan->row_starts);
    free(plan->pieces.items);
    free(plan);
}

static shf_status lengths_disagree(const shf_row_plan *self, uint64_t block, shf_error *err) {
    shf_error_set(err, SHF_ERR_FORMAT,
                  "and those after it have lengths that do not add up as the plan expects");
    shf_index_is_stale(err);
    return shf_length_blocks_locate(&self->blocks, self->blocks.starts[block], err);
}

/* `lengths` are those of the whole shard that starts with the block `first`. */
static shf_status divide_by(shf_row_plan *self, uint64_t first, const double *lengths,
                            uint64_t count, shf_error *err) {
    const uint64_t *starts = self->blocks.starts;
    uint64_t total = shf_lengths_total(lengths, count), sum = self->before[first], block = first;
    if (total == SHF_UNKNOWN ||
        sum + total + count * self->packing.separator != self->before[first + 1])
        return lengths_disagree(self, first, err);
    for (uint64_t i = 0; i < count; i++) {
        if (starts[first] + i == starts[block + 1])
            self->before[++block] = sum;
        sum += size_of(self, lengths[i]);
    }
    self->is_undivided[first] = false;
    return SHF_OK;
}

static shf_status divide_shard(shf_row_plan *self, uint64_t block, shf_error *err) {
    const shf_length_blocks *blocks = &self->blocks;
    shf_io io = shf_io_of(blocks->source->context);
    uint64_t shard = shf_sample_counts_find(blocks->counts, blocks->starts[block], 0);
    uint64_t count = blocks->counts->starts[shard + 1] - blocks->starts[block];
    double *lengths = malloc(count * sizeof *lengths);
    if (!lengths)
        return shf_error_nomem(err);
    shf_status status = shf_source_read_lengths(lengths, &io, blocks->source, shard, 0, count, err);
    if (!status)
        status = divide_by(self, block, lengths, count, err);
    free(lengths);
    return status;
}

/* Lends the block that contains a row, or under `concat` a token. */
static shf_status find_block(shf_length_block **out, shf_row_plan *self, uint64_t place,
                             shf_error *err) {
    uint64_t index = shf_last_at_most(self->before, self->blocks.count, place);
    if (self->is_undivided[index]) {
        SHF_TRY(divide_shard(self, index, err));
        index = shf_last_at_most(self->before, self->blocks.count, place);
    }
    SHF_TRY(shf_length_blocks_get(out, &self->blocks, index, err));
    SHF_TRY(derive(self, *out, err));
    if (sum_of(self, *out) != self->before[index + 1] - self->before[index])
        return lengths_disagree(self, index, err);
    return SHF_OK;
}

/* Adds the pieces of the tokens from `token` up to `end`. */
static shf_status add_tokens(shf_row_plan *self, uint64_t token, uint64_t end, shf_error *err) {
    while (token < end) {
        shf_length_block *block;
        SHF_TRY(find_block(&block, self, token, err));
        const uint64_t *starts = block->derived;
        uint64_t base = self->before[block->index];
        for (size_t i = shf_last_at_most(starts, block->count, token - base);
             i < block->count && token < end; i++) {
            shf_piece piece = {block->first + i, (uint64_t)block->lengths[i],
                               token - base - starts[i],
                               shf_min(base + starts[i + 1], end) - token};
            if (piece.count)
                SHF_TRY(shf_pieces_add(&self->pieces, piece, err));
            token += piece.count;
        }
    }
    return SHF_OK;
}

shf_status shf_row_plan_pieces(const shf_pieces **out, shf_row_plan *plan, uint64_t row,
                               shf_error *err) {
    *out = &plan->pieces;
    if (plan->packing.best_fit) {
        shf_length_block *block;
        SHF_TRY(find_block(&block, plan, row, err));
        return shf_fit_row(&plan->pieces, block->derived, &plan->packing, block->lengths,
                           block->first, row - plan->before[block->index], err);
    }
    uint64_t dataset = shf_last_at_most(plan->row_starts, plan->mix->count, row);
    const uint64_t *blocks = plan->blocks.dataset_starts + dataset;
    uint64_t token = plan->before[blocks[0]] +
                     (row - plan->row_starts[dataset]) * shf_packing_stride(&plan->packing);
    plan->pieces.count = 0;
    return add_tokens(plan, token,
                      shf_min(token + plan->packing.row_length, plan->before[blocks[1]]), err);
}

uint64_t shf_row_plan_hash(const shf_row_plan *plan) {
    return plan->hash;
}
