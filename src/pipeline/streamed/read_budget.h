/* Divides `prefetch`, the downloads and the descriptors among a read stage's open shards.
 *
 * The order decides how many shards are open: `interleave` of them, for each dataset of a mix. That
 * can be thousands. Where a stage's part of the connections or descriptors is less than one for
 * each shard, its shards *reopen*: they keep only a small buffer, and open their object for each
 * read. */
#pragma once

#include "core/context.h"

/* A read stage's place in its loader. */
typedef struct shf_read_share {
    double share;    /* of the samples; 1 without a mix */
    size_t stages;   /* how many read stages the loader has */
    uint64_t shards; /* the most that it gets in a pass, or UINT64_MAX if unknown */
} shf_read_share;

#define SHF_WHOLE_SHARE ((shf_read_share){.share = 1, .stages = 1, .shards = UINT64_MAX})

/* The most shards that read ahead of their turn. */
enum { SHF_MAX_SHARDS_AHEAD = 9 };

typedef struct shf_read_budget {
    size_t active, ahead; /* shards that take turns, and that only read ahead */
    uint64_t prefetch;    /* the stage's part; 0 if it reads only on demand */

    /* For each shard. */
    uint64_t queue_bytes;     /* of samples that wait for their turn; 0 like `prefetch` */
    size_t buffer_size;       /* as in shf_io */
    size_t concurrent_shards; /* likewise */
    size_t keys;              /* how many to remember; see tar/keyset.h */
    bool reopens;
    bool in_order; /* as in shf_io */
} shf_read_budget;

/* `url` is that of the stage's first shard. */
shf_read_budget shf_read_budget_of(const shf_context *context, shf_read_share part,
                                   size_t interleave, const char *url);

/* An open shard also holds memory that no budget can shrink, such as its decompressor's. A stage
 * adds that of all its shards here, and removes it when it is freed. Warns once if the sum is more
 * than the budget leaves room for. */
void shf_read_budget_hold(shf_context *context, uint64_t bytes);
void shf_read_budget_release(shf_context *context, uint64_t bytes);
