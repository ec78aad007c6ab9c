/* A keyed permutation that needs no memory, a hash, and fresh seeds. */
#include "util/random.h"

#include "util/util.h"

#include <endian.h>
#include <sys/random.h>
#include <unistd.h>

enum { ROUNDS = 8, MIN_HALF_BITS = 4 };

/* A Feistel network permutes a power of four; applying it until the result is in range permutes the
 * range. Very small networks are visibly biased, hence MIN_HALF_BITS. */
uint64_t shf_permute(uint64_t key, uint64_t index, uint64_t count) {
    if (count < 2)
        return index;
    unsigned half_bits = MIN_HALF_BITS;
    while (half_bits < 32 && (count - 1) >> (2 * half_bits))
        half_bits++;
    uint64_t mask = ((uint64_t)1 << half_bits) - 1;
    do {
        uint64_t left = index >> half_bits, right = index & mask;
        for (uint64_t round = 0; round < ROUNDS; round++) {
            uint64_t mixed = left ^ (shf_random_at(key, right * ROUNDS + round) & mask);
            left = right;
            right = mixed;
        }
        index = left << half_bits | right;
    } while (index >= count);
    return index;
}

uint64_t shf_hash(const void *data, size_t size) {
    const uint8_t *at = data;
    uint64_t hash = size * 0x9E3779B97F4A7C15U, word = 0;
    for (; size >= 8; at += 8, size -= 8) {
        memcpy(&word, at, 8);
        hash = shf_mix64(hash ^ le64toh(word));
    }
    return shf_mix64(hash ^ shf_big_endian(at, size));
}

uint64_t shf_fresh_seed(void) {
    uint64_t seed;
    if (getrandom(&seed, sizeof seed, GRND_NONBLOCK) == (ssize_t)sizeof seed)
        return seed;
    return shf_random_at(shf_now(), (uint64_t)getpid());
}
