/* Computes SHA-256 digests and HMACs. */
#pragma once

#include <stddef.h>

typedef struct shf_digest {
    unsigned char bytes[32];
    char hex[65]; /* "" if there was no memory */
} shf_digest;

shf_digest shf_sha256(const void *data, size_t size);
shf_digest shf_hmac(const void *key, size_t key_size, const void *data, size_t size);
