/* Hashes with OpenSSL. */
#include "util/digest.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdio.h>

static void fill_hex(shf_digest *digest) {
    for (size_t i = 0; i < sizeof digest->bytes; i++)
        snprintf(digest->hex + 2 * i, 3, "%02x", digest->bytes[i]);
}

shf_digest shf_sha256(const void *data, size_t size) {
    shf_digest digest = {0};
    if (SHA256(data, size, digest.bytes))
        fill_hex(&digest);
    return digest;
}

shf_digest shf_hmac(const void *key, size_t key_size, const void *data, size_t size) {
    shf_digest digest = {0};
    if (HMAC(EVP_sha256(), key, (int)key_size, data, size, digest.bytes, NULL))
        fill_hex(&digest);
    return digest;
}
