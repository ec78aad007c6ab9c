/* Saves a position in a shuffle block, and restores the block's holes. */
#include "pipeline/streamed/shuffle_state.h"

#include <stdlib.h>

shf_shuffle_block *shf_shuffle_block_new(uint64_t number, uint64_t key, shf_mark *start,
                                         uint64_t skipped_pass) {
    shf_shuffle_block *block = start ? malloc(sizeof *block) : NULL;
    if (!block) {
        shf_mark_free(start);
        return NULL;
    }
    *block = (shf_shuffle_block){.refcount = 1,
                                 .start = start,
                                 .read = shf_mark_read_position(start),
                                 .skipped_pass = skipped_pass,
                                 .number = number,
                                 .key = shf_random_at(key, number),
                                 .next_pass_first_shard = UINT64_MAX};
    return block;
}

void shf_shuffle_block_free(shf_shuffle_block *block) {
    if (!block || --block->refcount > 0)
        return;
    shf_mark_free(block->start);
    free(block->runs);
    free(block);
}

bool shf_shuffle_block_add(shf_shuffle_block *block, size_t run, uint64_t count, uint32_t check) {
    if (run >= block->run_count) {
        if (!shf_array_reserve(&block->runs, &block->capacity, run + 1, sizeof(shf_shard_run)))
            return false;
        while (block->run_count <= run)
            block->runs[block->run_count++] = (shf_shard_run){0};
    }
    block->runs[run].count += count;
    block->runs[run].check += check;
    block->count += count;
    return true;
}

uint32_t shf_shuffle_block_check(const shf_shuffle_block *block) {
    uint32_t check = 0;
    for (size_t i = 0; i < block->run_count; i++)
        check += block->runs[i].check;
    return check;
}

/* The samples may be gone by now, so this repeats the permutation on the runs' indexes. Only a save
 * needs the result. */
static shf_status find_permuted_ends(shf_shuffle_block *block, shf_error *err) {
    uint32_t *run_at = calloc(block->count + 1, sizeof *run_at);
    if (!run_at)
        return shf_error_nomem(err);
    for (size_t run = 0, at = 0; run < block->run_count; run++) {
        for (size_t end = at + block->runs[run].count; at < end; at++) {
            size_t other = shf_shuffle_block_partner(block, at);
            run_at[at] = run_at[other];
            run_at[other] = (uint32_t)run;
        }
    }
    for (size_t at = 0; at < block->count; at++)
        block->runs[run_at[at]].permuted_end = at + 1;
    free(run_at);
    block->has_permuted_ends = true;
    return SHF_OK;
}

typedef struct shuffle_mark {
    shf_mark base;            /* its `from` is the block's `start` */
    shf_shuffle_block *block; /* referenced */
    uint64_t position;
} shuffle_mark;

/* Of the shards that ended inside the block, lists two kinds. One whose run has been yielded in
 * full will be restored as holes, so its share is taken out of `*check`. One that an error cut
 * short must end at the same sample again, even if the error does not recur. */
static shf_status describe_ended(const shuffle_mark *self, json_t *rows, uint32_t *check,
                                 shf_error *err) {
    shf_shuffle_block *block = self->block;
    if (!block->has_permuted_ends)
        SHF_TRY(find_permuted_ends(block, err));
    shf_shard_end end = {0};
    while (shf_mark_next_shard_end(&end, block->start)) {
        if (end.samples_read > block->samples_read_at_close ||
            end.sequence >= block->next_pass_first_shard)
            continue;
        size_t index = end.sequence - block->read.first_shard;
        shf_shard_run run = index < block->run_count ? block->runs[index] : (shf_shard_run){0};
        bool delivered = run.permuted_end <= self->position;
        uint64_t holes = delivered ? run.count : 0;
        uint64_t row[SHF_ENDED_COLUMNS] = {end.sequence, end.samples, delivered, holes};
        if (delivered)
            *check -= run.check;
        if (delivered || end.by_error)
            SHF_TRY(shf_state_append(rows, shf_json_numbers(row, SHF_ENDED_COLUMNS), err));
    }
    return SHF_OK;
}

static shf_status describe(shf_mark *base, json_t *state, shf_error *err) {
    const shuffle_mark *self = (shuffle_mark *)base;
    const shf_shuffle_block *block = self->block;
    uint32_t check = shf_shuffle_block_check(block);
    SHF_TRY(shf_state_put(state, "ended", json_array(), err));
    if (block->count && block->read.has_history)
        SHF_TRY(describe_ended(self, json_object_get(state, "ended"), &check, err));
    uint64_t row[SHF_BLOCK_COLUMNS] = {block->number, self->position, block->count, check,
                                       block->skipped_pass + 1};
    return shf_state_put(state, "window", shf_json_numbers(row, SHF_BLOCK_COLUMNS), err);
}

static void clear_mark(shf_mark *base) {
    shf_shuffle_block_free(((shuffle_mark *)base)->block);
}

shf_mark *shf_shuffle_block_mark(shf_shuffle_block *block, uint64_t position) {
    static const shf_mark_kind kind = {"shuffle", describe, clear_mark};
    shuffle_mark *mark = shf_mark_after(sizeof *mark, &kind, shf_mark_ref(block->start));
    if (mark) {
        block->refcount++;
        mark->block = block;
        mark->position = position;
    }
    return (shf_mark *)mark;
}

shf_status shf_shuffle_block_restore_holes(shf_shuffle_block *block, shf_iter *upstream,
                                           const json_t *rows, uint64_t max_holes, shf_error *err) {
    if (!block->read.has_history)
        return json_array_size(rows) ? shf_state_damaged("ended", err) : SHF_OK;
    SHF_TRY(shf_iter_end_shards(upstream, rows, err)); /* also checks the sequences */
    for (size_t i = 0; i < json_array_size(rows); i++) {
        uint64_t row[SHF_ENDED_COLUMNS];
        if (shf_state_numbers(row, SHF_ENDED_COLUMNS, json_array_get(rows, i), "ended", err) ||
            row[SHF_ENDED_HOLES] > max_holes - block->count)
            return shf_state_damaged("ended", err);
        size_t run = row[SHF_ENDED_SEQUENCE] - block->read.first_shard;
        if (!shf_shuffle_block_add(block, run, row[SHF_ENDED_HOLES], 0))
            return shf_error_nomem(err);
    }
    return SHF_OK;
}
