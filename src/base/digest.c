/* Hashes with OpenSSL, and writes the result in hex. */
#include "base/digest.h"

#include <openssl/sha.h>
#include <stdio.h>

shf_digest shf_sha256(const void *data, size_t size) {
    shf_digest digest = {""};
    unsigned char bytes[SHA256_DIGEST_LENGTH];
    if (SHA256(data, size, bytes))
        for (size_t i = 0; i < sizeof bytes; i++)
            snprintf(digest.hex + 2 * i, 3, "%02x", bytes[i]);
    return digest;
}
