/* The options `buckets` and `batch-budget`, for both paths: which bucket a length belongs to, and
 * how many of its samples make a batch. */
#pragma once

#include "core/options/config.h"

enum { SHF_MAX_BUCKETS = 256 };

typedef enum shf_bucket_kind {
    SHF_BUCKETS_CHOSEN, /* the option is a number */
    SHF_BUCKETS_LISTED,
    SHF_BUCKETS_SHAPES /* a length is then a width over a height */
} shf_bucket_kind;

typedef struct shf_bucket {
    double limit;           /* the greatest length that belongs to it; infinite for the last */
    double padded;          /* what a sample costs; 0 where that is the longest sample's length */
    uint32_t height, width; /* or 0 */
} shf_bucket;

typedef struct shf_buckets {
    shf_bucket_kind kind;
    size_t wanted; /* if they are chosen */
    size_t count;  /* 1 until they have been chosen */
    double budget; /* or infinity */
    shf_bucket items[SHF_MAX_BUCKETS + 1];
} shf_buckets;

shf_status shf_buckets_parse(shf_buckets *out, const shf_config *config, shf_error *err);

size_t shf_buckets_find(const shf_buckets *buckets, double length);

/* Whether a sample of this length is too long for any batch. */
static inline bool shf_buckets_exceed_budget(const shf_buckets *buckets, double length) {
    return buckets->kind != SHF_BUCKETS_SHAPES && length > buckets->budget;
}

/* How many samples of a padded length fit in `budget`; at least 1, and at most `most` unless that
 * is 0. */
uint64_t shf_bucket_batch_size(double budget, double padded, uint64_t most);

/* Counts lengths in bins that are under 1% wide. Zeroed, it is empty. */
enum { SHF_LENGTH_BINS = 68 << 7 };
typedef struct shf_length_histogram {
    uint64_t counts[SHF_LENGTH_BINS];
    double longest[SHF_LENGTH_BINS];
} shf_length_histogram;

void shf_length_histogram_add(shf_length_histogram *histogram, double length);

/* Chooses up to `wanted` buckets, so that padding each sample to its bucket's longest adds the
 * least. It overwrites the histogram. */
shf_status shf_buckets_choose(shf_buckets *buckets, shf_length_histogram *histogram,
                              shf_error *err);
