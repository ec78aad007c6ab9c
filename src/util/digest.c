/* Hashes with OpenSSL. */
#include "util/digest.h"

#include <openssl/evp.h>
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

shf_md5 shf_md5_of(const void *data, size_t size) {
    shf_md5 md5 = {0};
    unsigned char bytes[16];
    if (EVP_Digest(data, size, bytes, NULL, EVP_md5(), NULL))
        EVP_EncodeBlock((unsigned char *)md5.base64, bytes, sizeof bytes);
    return md5;
}
