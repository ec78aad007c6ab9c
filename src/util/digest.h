/* Computes SHA-256 digests, HMACs, and the MD5 that stores check uploads with. */
#pragma once

#include <stddef.h>

typedef struct shf_digest {
    unsigned char bytes[32];
    char hex[65]; /* "" if there was no memory */
} shf_digest;

shf_digest shf_sha256(const void *data, size_t size);
shf_digest shf_hmac(const void *key, size_t key_size, const void *data, size_t size);

typedef struct shf_md5 {
    char base64[25]; /* "" if OpenSSL offers no MD5, as in FIPS mode */
} shf_md5;

shf_md5 shf_md5_of(const void *data, size_t size);
