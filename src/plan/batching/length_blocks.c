/* Cuts a source into blocks, and reads and caches their lengths. */
#include "plan/batching/length_blocks.h"

#include "index/for_each_shard.h"
#include "index/lengths.h"
#include "plan/window_order.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdlib.h>

/* With what is derived from it, a length takes at most 20 bytes. */
enum { MAX_CACHED_SAMPLES = 3 << 20 };

static shf_status check_shard(const shf_source *source, uint64_t index, shf_error *err) {
    const char *wanted = source->context->config->length;
    shf_shard_info info;
    shf_shard *shard;
    shf_quote quotes[2];
    source->ops->info(source, source->first_ordinal + index, &info, NULL);
    if (info.samples && !info.lengths.name)
        shf_error_set(err, SHF_ERR_USAGE,
                      "the manifest has no lengths for this shard, which `sequence-length` and "
                      "`buckets` need; record them, as in `shardfeed index --length 'len(npy)'`, "
                      "or stream with `plan=none`");
    else if (info.samples && *wanted && strcmp(wanted, info.lengths.expression) != 0)
        shf_error_set(err, SHF_ERR_USAGE,
                      "the manifest's lengths are `%s`, but `length` is `%s`; leave `length` out, "
                      "or index the shards again with it",
                      shf_quoted(&quotes[0], info.lengths.expression),
                      shf_quoted(&quotes[1], wanted));
    else
        return SHF_OK;
    SHF_TRY(shf_source_make_shard(&shard, source, source->first_ordinal + index, err));
    shf_error_locate(err, shf_shard_url(shard), -1, NULL);
    shf_shard_free(shard);
    return SHF_ERR_USAGE;
}

/* Adds the blocks of one dataset's shards. While `starts` is NULL, it only counts them. */
static void cut_dataset(shf_length_blocks *self, uint64_t shard, uint64_t end) {
    uint64_t room = 0; /* in the last block */
    for (; shard < end; shard++) {
        uint64_t first = self->counts->starts[shard];
        uint64_t samples = self->counts->starts[shard + 1] - first;
        if (samples <= room) {
            room -= samples;
            continue;
        }
        uint64_t parts = shf_divide_up(samples, SHF_BLOCK_SAMPLES);
        for (uint64_t part = 0; self->starts && part < parts; part++)
            self->starts[self->count + part] = first + shf_scale(part, samples, parts);
        self->count += parts;
        room = parts == 1 ? SHF_BLOCK_SAMPLES - samples : 0;
    }
}

static void cut_datasets(shf_length_blocks *self, const shf_mix_schedule *mix) {
    uint64_t shard = 0;
    self->count = 0;
    for (size_t i = 0; i < mix->count; i++) {
        cut_dataset(self, shard, shard + mix->datasets[i].shards);
        shard += mix->datasets[i].shards;
        self->dataset_starts[i + 1] = self->count;
    }
}

shf_status shf_length_blocks_init(shf_length_blocks *blocks, shf_source *source,
                                  const shf_sample_counts *counts, const shf_mix_schedule *mix,
                                  shf_error *err) {
    *blocks = (shf_length_blocks){.source = source, .counts = counts};
    TAILQ_INIT(&blocks->oldest_first);
    for (uint64_t i = 0; i < counts->shards; i++)
        SHF_TRY(check_shard(source, i, err));
    blocks->dataset_starts = calloc(mix->count + 1, sizeof(uint64_t));
    if (!blocks->dataset_starts)
        return shf_error_nomem(err);
    cut_datasets(blocks, mix);
    blocks->starts = calloc(blocks->count + 1, sizeof(uint64_t));
    blocks->cached = (shf_length_block **)calloc(blocks->count + 1, sizeof(shf_length_block *));
    if (!blocks->starts || !blocks->cached)
        return shf_error_nomem(err);
    cut_datasets(blocks, mix);
    blocks->starts[blocks->count] = counts->samples;
    return SHF_OK;
}

static void forget(shf_length_blocks *self, shf_length_block *block) {
    TAILQ_REMOVE(&self->oldest_first, block, by_use);
    self->cached[block->index] = NULL;
    self->cached_blocks--;
    self->cached_samples -= block->count;
    free(block->derived);
    free(block);
}

void shf_length_blocks_free(shf_length_blocks *blocks) {
    for (uint64_t i = 0; blocks->cached_blocks; i++)
        if (blocks->cached[i])
            forget(blocks, blocks->cached[i]);
    free((void *)blocks->cached);
    free(blocks->starts);
    free(blocks->dataset_starts);
}

bool shf_length_blocks_all_fit(const shf_length_blocks *blocks) {
    return blocks->counts->samples <= MAX_CACHED_SAMPLES;
}

/* Its lengths are left for the caller to fill in. NULL when out of memory. */
static shf_length_block *new_block(const shf_length_blocks *self, uint64_t index) {
    size_t count = self->starts[index + 1] - self->starts[index];
    shf_length_block *block = malloc(sizeof *block + count * sizeof(double));
    if (block)
        *block = (shf_length_block){.index = index, .first = self->starts[index], .count = count};
    return block;
}

static void remember(shf_length_blocks *self, shf_length_block *block) {
    if (self->cached[block->index])
        forget(self, self->cached[block->index]);
    shf_length_block *oldest = TAILQ_FIRST(&self->oldest_first);
    while (oldest && self->cached_samples + block->count > MAX_CACHED_SAMPLES) {
        shf_length_block *next = TAILQ_NEXT(oldest, by_use);
        forget(self, oldest);
        oldest = next;
    }
    TAILQ_INSERT_TAIL(&self->oldest_first, block, by_use);
    self->cached[block->index] = block;
    self->cached_blocks++;
    self->cached_samples += block->count;
}

static shf_status read_block(const shf_length_blocks *self, shf_length_block *block,
                             shf_error *err) {
    shf_io io = shf_io_of(self->source->context);
    const uint64_t *shard_starts = self->counts->starts;
    uint64_t shard = shf_sample_counts_find(self->counts, block->first, 0);
    for (size_t done = 0; done < block->count; shard++) {
        uint64_t number = block->first + done;
        uint64_t count = shf_min(shard_starts[shard + 1] - number, block->count - done);
        SHF_TRY(shf_source_read_lengths(block->lengths + done, &io, self->source, shard,
                                        number - shard_starts[shard], count, err));
        done += count;
    }
    return SHF_OK;
}

shf_status shf_length_blocks_get(shf_length_block **out, shf_length_blocks *blocks, uint64_t index,
                                 shf_error *err) {
    shf_length_block *block = blocks->cached[index];
    if (block) {
        TAILQ_REMOVE(&blocks->oldest_first, block, by_use);
        TAILQ_INSERT_TAIL(&blocks->oldest_first, block, by_use);
        *out = block;
        return SHF_OK;
    }
    block = new_block(blocks, index);
    shf_status status = block ? read_block(blocks, block, err) : shf_error_nomem(err);
    if (status) {
        free(block);
        return status;
    }
    remember(blocks, block);
    *out = block;
    return SHF_OK;
}

typedef struct scanner {
    shf_length_blocks *blocks;
    shf_block_fn visit;
    void *user;
    uint64_t next_index;
    shf_length_block *filling; /* or NULL */
    size_t filled;
} scanner;

typedef struct shard_task {
    shf_shard_task base;
    double *lengths;
    uint64_t count;
} shard_task;

static shf_status read_shard(shf_shard_task *base, shf_io *io, shf_error *err) {
    shard_task *task = (shard_task *)base;
    const shf_length_blocks *blocks = ((const scanner *)base->loop->user)->blocks;
    uint64_t shard = base->shard->ordinal - blocks->source->first_ordinal;
    task->count = blocks->counts->starts[shard + 1] - blocks->counts->starts[shard];
    task->lengths = malloc((task->count + 1) * sizeof(double));
    if (!task->lengths)
        return shf_error_nomem(err);
    return shf_source_read_lengths(task->lengths, io, blocks->source, shard, 0, task->count, err);
}

static shf_status deal_into_blocks(shf_shard_task *base, shf_error *err) {
    const shard_task *task = (shard_task *)base;
    scanner *self = base->loop->user;
    if (base->status)
        return shf_error_copy(err, &base->error);
    for (uint64_t done = 0; done < task->count;) {
        if (!self->filling && !(self->filling = new_block(self->blocks, self->next_index++)))
            return shf_error_nomem(err);
        shf_length_block *block = self->filling;
        size_t count = shf_min(task->count - done, block->count - self->filled);
        memcpy(block->lengths + self->filled, task->lengths + done, count * sizeof(double));
        done += count;
        self->filled += count;
        if (self->filled < block->count)
            break;
        self->filling = NULL;
        self->filled = 0;
        remember(self->blocks, block);
        SHF_TRY(self->visit(block, self->user, err));
    }
    return SHF_OK;
}

static void clear_task(shf_shard_task *base) {
    free(((shard_task *)base)->lengths);
}

shf_status shf_length_blocks_scan(shf_length_blocks *blocks, shf_block_fn visit, void *user,
                                  shf_error *err) {
    if (blocks->cached_blocks == blocks->count) {
        for (uint64_t i = 0; i < blocks->count; i++)
            SHF_TRY(visit(blocks->cached[i], user, err));
        return SHF_OK;
    }
    scanner self = {.blocks = blocks, .visit = visit, .user = user};
    shf_shard_loop loop = {.source = blocks->source,
                           .user = &self,
                           .task_size = sizeof(shard_task),
                           .work = read_shard,
                           .finish = deal_into_blocks,
                           .clear = clear_task};
    shf_status status = shf_for_each_shard(&loop, err);
    free(self.filling);
    return status;
}

shf_status shf_length_blocks_locate(const shf_length_blocks *blocks, uint64_t number,
                                    shf_error *err) {
    const shf_source *source = blocks->source;
    uint64_t index = shf_sample_counts_find(blocks->counts, number, 0);
    shf_shard *shard;
    shf_error_prepend(err, "sample %" PRIu64 " ", number - blocks->counts->starts[index]);
    if (shf_source_make_shard(&shard, source, source->first_ordinal + index, NULL))
        return shf_error_nomem(err);
    shf_error_locate(err, shf_shard_url(shard), -1, NULL);
    shf_shard_free(shard);
    return err->status;
}
