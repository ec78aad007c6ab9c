/* Seeded randomness. Every order comes from these functions, so their results never change;
 * docs/order.md specifies them. They keep no state: the Nth draw is a function of a key and N. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Gives each use of one seed its own, independent random numbers. */
typedef enum shf_purpose {
    SHF_FOR_SHARD_ORDER = 1,
    SHF_FOR_RESAMPLING = 2,
    SHF_FOR_SHUFFLE = 3,
    SHF_FOR_PICKS = 4,
    SHF_FOR_MIXING = 5,
    SHF_FOR_PLAN = 6,
    SHF_FOR_FALLBACK_SAMPLES = 7,
    SHF_FOR_CROPS = 8,
    SHF_FOR_PACKING = 9,
    SHF_FOR_CALLBACKS = 16
} shf_purpose;

/* SplitMix64's output function. */
static inline uint64_t shf_mix64(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9U;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBU;
    return x ^ (x >> 31);
}

/* The `index`th random number of `key`. It also serves as a new key. */
static inline uint64_t shf_random_at(uint64_t key, uint64_t index) {
    return shf_mix64(key + shf_mix64(index + 0x9E3779B97F4A7C15U));
}

static inline uint64_t shf_random_key(uint64_t seed, shf_purpose purpose, uint64_t epoch) {
    return shf_random_at(shf_random_at(shf_random_at(0, seed), purpose), epoch);
}

/* A number below `bound`, which is not 0. */
static inline uint64_t shf_random_below(uint64_t key, uint64_t index, uint64_t bound) {
    return shf_random_at(key, index) % bound;
}

/* Where a permutation of [0, count), chosen by `key`, sends `index`. */
uint64_t shf_permute(uint64_t key, uint64_t index, uint64_t count);

/* For hash tables, and for the checks in saved states. */
uint64_t shf_hash(const void *data, size_t size);

/* A number that differs between calls and processes. */
uint64_t shf_fresh_seed(void);
