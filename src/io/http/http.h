/* HTTP requests and replies, the policy for retries, and the state that a context's requests
 * share. */
#pragma once

#include "io/stream.h"
#include "util/digest.h"

#include <curl/curl.h>

/* Keys or a token, and when to renew them. They must never appear in a message. */
typedef struct shf_credentials {
    shf_buf id, secret, token;
    uint64_t stale_at, expires_at; /* by shf_now(); 0 for never */
} shf_credentials;

void shf_credentials_free(shf_credentials *credentials);
shf_status shf_credentials_copy(shf_credentials *out, const shf_credentials *from, shf_error *err);

typedef struct shf_http_client {
    atomic_bool reached; /* some server has answered */

    /* Guards the rest. It stays locked while credentials are fetched, so only one thread
     * fetches. */
    pthread_mutex_t lock;
    struct shf_cached_credentials *credentials;
    struct shf_downloader *downloader;
} shf_http_client;

/* Returns the context's client, borrowed. Creates it on first use. */
shf_status shf_http_client_get(shf_http_client **out, shf_context *context, shf_error *err);

typedef shf_status (*shf_credentials_fn)(shf_credentials *out, shf_io *io, const char *key,
                                         shf_error *err);

/* Copies the credentials cached under `key`. Calls `fetch` first if they are missing or stale, or
 * if `renew` is set. If `fetch` is NULL, missing credentials are empty. */
shf_status shf_credentials_cached(shf_credentials *out, shf_io *io, const char *key,
                                  shf_credentials_fn fetch, bool renew, shf_error *err);

/* Caches `id` under `key`. */
shf_status shf_credentials_store(shf_io *io, const char *key, const char *id, shf_error *err);

void shf_downloader_free(struct shf_downloader *downloader);

/* A request's URL, headers and credentials. Zeroed, it is empty. */
typedef struct shf_request {
    shf_buf url;
    shf_strings headers;  /* never sent to another origin */
    shf_buf region;       /* if it is to be signed for S3 */
    shf_digest body_hash; /* likewise */
    shf_credentials credentials;
    const char *advice; /* the remedy to show if access is denied */
    bool direct;        /* never through a proxy */
} shf_request;

void shf_request_free(shf_request *request);
#define SHF_AUTO_REQUEST SHF_CLEANUP(shf_request_free) shf_request

/* Whether two requests have the same URL, region and credentials. */
bool shf_request_same(const shf_request *a, const shf_request *b);

/* Refuses a line break, which would start another header. */
shf_status shf_request_header(shf_request *request, const char *name, const char *value,
                              shf_error *err);

/* Adds the request's token, if it has one, as an Authorization header. */
shf_status shf_request_add_bearer(shf_request *request, shf_error *err);

/* Sets `*out` to all the headers of the signed request. The URL's path and query must already be
 * in canonical form. */
shf_status shf_sigv4(shf_strings *out, const shf_request *request, const char *method,
                     const char *url, shf_error *err);

typedef struct shf_reply {
    long code;
    uint64_t length, first, total; /* from Content-Length and Content-Range, or SHF_UNKNOWN */
    uint64_t limit_ends_in;        /* seconds, from RateLimit; or 0 */
    char etag[160], modified[64], region[64];
    char excerpt[512]; /* the start of a failure's body */
} shf_reply;

/* One attempt at a request. Zeroed, it is ready. Reusing it keeps its connections open. */
typedef struct shf_http_transfer {
    CURL *easy;
    struct curl_slist *headers;
    shf_reply reply;
    char reason[CURL_ERROR_SIZE];
    int socket_error; /* errno, if no socket could be made */
} shf_http_transfer;

/* Sets up a request. `redirect_url` is where redirects have led, or "". `extra` is one more header,
 * or NULL. The caller then sets the method and the callbacks. */
shf_status shf_http_transfer_prepare(shf_http_transfer *transfer, shf_context *context,
                                     const shf_request *request, const char *method,
                                     const char *redirect_url, const char *extra, shf_error *err);
void shf_http_transfer_free(shf_http_transfer *transfer);

static inline bool shf_reply_ok(const shf_reply *reply) {
    return reply->code >= 200 && reply->code < 300;
}

/* For the write callback of a reply that is not OK. */
void shf_reply_keep_excerpt(shf_reply *reply, const char *data, size_t size);

typedef enum shf_http_outcome {
    SHF_HTTP_DONE,
    SHF_HTTP_AGAIN,  /* after `pause`; a redirect has changed `redirect_url` */
    SHF_HTTP_DENIED, /* worth one more attempt with fresh credentials or another region */
    SHF_HTTP_FAILED
} shf_http_outcome;

/* The state of a request across its attempts. Zeroed, it is ready. */
typedef struct shf_retry_state {
    shf_buf redirect_url;
    unsigned failures, redirects;
    bool progressed; /* the last attempt received new bytes */
    bool fail_fast;  /* retry little, as there is a mirror to try */
    uint64_t pause;
} shf_retry_state;

/* How long to wait after this many failures in a row, with jitter. */
uint64_t shf_backoff(unsigned failures);

/* Decides what follows a finished attempt. Unless the outcome is SHF_HTTP_DONE or a redirect, `err`
 * says what went wrong. */
shf_http_outcome shf_http_transfer_outcome(shf_http_transfer *transfer, CURLcode result,
                                           shf_context *context, const shf_request *request,
                                           shf_retry_state *retry, shf_error *err);

/* A request that is sent and awaited on the calling thread. Zeroed, it is a GET. */
typedef struct shf_http_sync {
    const char *method;
    const char *data; /* the body; or, if NULL, the first `size` bytes of `fd` */
    int fd;
    uint64_t size;
    bool fail_fast;

    shf_buf response;
    shf_http_transfer transfer;
    CURLM *multi;
    uint64_t sent;
    bool denied, retried, unreadable;
} shf_http_sync;

/* Retries as the options say. A response is at most 64 MiB. */
shf_status shf_http_sync_send(shf_http_sync *http, shf_io *io, const shf_request *request,
                              shf_error *err);
void shf_http_sync_free(shf_http_sync *http);
#define SHF_AUTO_HTTP_SYNC SHF_CLEANUP(shf_http_sync_free) shf_http_sync
