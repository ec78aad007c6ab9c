/* What all of a context's network traffic shares. */
#ifndef SHF_IO_HTTP_HTTP_CLIENT_H
#define SHF_IO_HTTP_HTTP_CLIENT_H

#include "io/stream.h"

/* Keys or a token, and when to ask for them again. Never put in a message. */
typedef struct shf_credentials {
    shf_buf id, secret, token;
    uint64_t stale_at, expires_at; /* by shf_now(); 0 for never */
} shf_credentials;

void shf_credentials_free(shf_credentials *credentials);
shf_status shf_credentials_copy(shf_credentials *out, const shf_credentials *from, shf_error *err);

typedef struct shf_http_client {
    atomic_bool reached; /* some server has answered */

    /* Guards the rest. It is held while credentials are fetched, so that happens once. */
    pthread_mutex_t lock;
    struct shf_cached_credentials *credentials;
    struct shf_downloader *downloader;
} shf_http_client;

/* Makes it on first use. It goes with the context. */
shf_status shf_http_client_get(shf_http_client **out, shf_context *context, shf_error *err);

typedef shf_status (*shf_credentials_fn)(shf_credentials *out, shf_io *io, const char *key,
                                         shf_error *err);

/* Copies what `fetch` last gave for `key`, calling it first if that is stale or `renew` is set. A
 * NULL `fetch` only looks. */
shf_status shf_credentials_cached(shf_credentials *out, shf_io *io, const char *key,
                                  shf_credentials_fn fetch, bool renew, shf_error *err);

/* Remembers `id` under `key`. */
shf_status shf_credentials_store(shf_io *io, const char *key, const char *id, shf_error *err);

void shf_downloader_free(struct shf_downloader *downloader);

#endif
