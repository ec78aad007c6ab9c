/* HTTP requests and replies, and the policy for retries. */
#pragma once

#include "io/http/http_client.h"
#include "util/digest.h"

/* A request's URL, headers and credentials. Zeroed, it is empty. */
typedef struct shf_request {
    shf_buf url;
    shf_strings headers;  /* never sent to another origin */
    shf_buf region;       /* if it is to be signed for S3 */
    shf_digest body_hash; /* likewise */
    shf_credentials credentials;
    shf_buf ca_file;        /* the AWS profile's, if it has one */
    const char *advice;     /* the remedy to show if access is denied */
    shf_buf search_failure; /* why no credentials were found, to show after `advice`; or empty */
    bool direct;            /* never through a proxy */
    bool is_s3;

    /* The server redirects to a link, which is good only for the Range that it was asked with. */
    bool links_to_range;
} shf_request;

void shf_request_free(shf_request *request);
#define SHF_AUTO_REQUEST SHF_CLEANUP(shf_request_free) shf_request

/* Whether two requests have the same URL, region and credentials. */
bool shf_request_same(const shf_request *a, const shf_request *b);

/* Refuses a line break, which would start another header. */
shf_status shf_request_header(shf_request *request, const char *name, const char *value,
                              shf_error *err);

/* Adds a line of the option `header`. */
shf_status shf_request_user_header(shf_request *request, const char *line, shf_error *err);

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
    char next_page[1024]; /* the query of the Link to the next page of a listing */
    char excerpt[512];    /* the start of a failure's body */
} shf_reply;

/* One attempt at a request. Zeroed, it is ready. Reusing it keeps its connections open. */
typedef struct shf_http_transfer {
    CURL *easy;
    struct curl_slist *headers;
    shf_reply reply;
    char reason[CURL_ERROR_SIZE];
    int socket_error; /* errno, if no socket could be made */
    shf_host *host;   /* the one that it went to; borrowed from the client */
    uint64_t began_at;
    bool skips_ca_folder;
} shf_http_transfer;

/* Whether two URLs have the same scheme, host and port. */
bool shf_same_origin(const char *first, const char *second);

/* Where a request goes next. `redirect_url` is where redirects have led, or "". */
static inline const char *shf_request_target(const shf_request *request, const char *redirect_url) {
    return *redirect_url ? redirect_url : request->url.data;
}

/* Sets up a request. `redirect_url` is where redirects have led, or "". `extra` is one more header,
 * or NULL. The caller then sets the method and the callbacks. */
shf_status shf_http_transfer_prepare(shf_http_transfer *transfer, shf_context *context,
                                     const shf_request *request, const char *method,
                                     const char *redirect_url, const char *extra, shf_error *err);
void shf_http_transfer_free(shf_http_transfer *transfer);

static inline bool shf_reply_ok(const shf_reply *reply) {
    return reply->code >= 200 && reply->code < 300;
}

/* Whether the reply asks for credentials, or for better ones. Azure says 409 to an anonymous
 * request if the account allows none, and S3 says 400 of an expired token. */
static inline bool shf_reply_is_refusal(const shf_reply *reply) {
    return reply &&
           (reply->code == 400 || reply->code == 401 || reply->code == 403 || reply->code == 409);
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
    bool has_mirror; /* do not wait out an outage */
    uint64_t failing_since;
    uint64_t pause;
} shf_retry_state;

/* A request can be denied for its region, and then for its credentials. */
enum { SHF_MAX_RENEWALS = 2 };

/* `retries`, with `auto` as a number, for a failure that does not look like an outage. */
uint64_t shf_retry_count(const shf_config *config);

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
    uint64_t timeout; /* in place of `stall-timeout`, if not 0 */

    shf_buf response;
    shf_http_transfer transfer;
    shf_http_client *client;
    CURLM *multi; /* borrowed from `client` until shf_http_sync_free() */
    uint64_t sent;
    bool denied, retried, unreadable;
} shf_http_sync;

/* Retries as the options say. A response is at most 64 MiB. */
shf_status shf_http_sync_send(shf_http_sync *http, shf_io *io, const shf_request *request,
                              shf_error *err);
void shf_http_sync_free(shf_http_sync *http);
#define SHF_AUTO_HTTP_SYNC SHF_CLEANUP(shf_http_sync_free) shf_http_sync
