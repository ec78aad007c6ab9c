/* The downloader: a thread that fetches all of a context's downloads, on many connections.
 *
 * A download is a queue of byte ranges that are requested ahead of its reader. `connections` bounds
 * the ranges of all downloads together, and so their memory. The downloader's lock guards every
 * field here, except the bytes of a ring buffer. */
#pragma once

#include "io/http/http.h"
#include "io/http/redirects.h"

typedef enum shf_range_request_state {
    SHF_RANGE_WAITING,
    SHF_RANGE_RUNNING,
    SHF_RANGE_DONE,
    SHF_RANGE_DENIED,
    SHF_RANGE_FAILED
} shf_range_request_state;

/* A range normally fits its ring buffer. If the server ignores ranges, a single range is the whole
 * object, which wraps around the ring as fast as it is read. */
typedef struct shf_range_request {
    struct shf_range_request *next;
    struct shf_downloader *downloader;
    struct shf_download *download; /* NULL once dropped */
    shf_range_request_state state;
    uint64_t start, end;       /* in the object */
    uint64_t consumed, filled; /* offsets in the object: read from the ring, and stored in it */
    char *ring;
    size_t capacity;
    bool paused;               /* the ring is full */
    bool checked;              /* this attempt's headers have been accepted */
    bool seeks_link;           /* this attempt has no Range; see `links_to_range` */
    unsigned renewals;         /* how often it has been retried with fresh credentials */
    unsigned repeats;          /* how often it has been sent again for being late */
    bool retried_original_url; /* it has been retried without `redirect_url` */
    unsigned generation;       /* the download's generation when this attempt began */
    uint64_t skip;             /* bytes to discard, if the body starts before `filled` */
    uint64_t began_at;         /* when this attempt began */
    uint64_t began_from;       /* `filled` at that time */
    uint64_t answered_at;      /* when this attempt's first byte arrived, if `checked` */
    uint64_t moved_at;         /* if running, when bytes last arrived; if waiting, when to start */
    shf_retry_state retry;
    shf_http_transfer transfer;
    shf_error error;
} shf_range_request;

typedef struct shf_download {
    struct shf_download *next;
    shf_request request;
    unsigned generation;          /* how often the request has been renewed */
    shf_buf redirect_url;         /* where redirects led; later ranges go straight there */
    const atomic_bool *is_active; /* NULL, or false while the shard is only being read ahead */
    uint64_t queued_at;           /* as in shf_io */
    bool fail_fast, has_mirror;
    bool has_long_ranges; /* it is a shard that is read in order */
    bool is_span;         /* so it shares its redirect with the other spans of its object */

    /* From the first reply. */
    bool has_reply, supports_ranges;
    uint64_t size;
    shf_identity identity;
    uint64_t changed_at; /* as in shf_stream */

    shf_range_request *first, *last;
    size_t count, max_ranges; /* ranges in the queue, and the current limit */
    size_t fair_share;        /* the limit's ceiling, which leaves ranges for other downloads */
    uint64_t range_size, full_range_size; /* of the next range; and what that grows to */
    uint64_t requested;                   /* the end of the last range */
    uint64_t limit;     /* bytes from here on are not requested ahead of the reader */
    bool out_of_memory; /* a range could not be allocated */

    int event; /* an eventfd, signalled when the first range changes, if `reader_waiting` */
    bool reader_waiting;
    uint64_t wanted; /* new bytes wake the reader only once they reach this offset */
} shf_download;

typedef struct shf_downloader {
    pthread_mutex_t lock;
    shf_context *context;
    CURLM *multi;
    pthread_t thread;
    shf_download *downloads; /* oldest first */
    shf_range_request *dropped;
    size_t range_count, connection_limit; /* ranges of all downloads, and their current limit */
    uint64_t limit_raised_at;
    bool stopping;
    shf_block_cache cache;
    shf_redirects redirects;
} shf_downloader;

/* Returns the context's downloader, borrowed. Starts it on first use. */
shf_status shf_downloader_get(shf_downloader **out, shf_context *context, shf_error *err);

/* The rest need the lock. */

static inline void shf_downloader_wake(shf_downloader *downloader) {
    curl_multi_wakeup(downloader->multi);
}

/* Hands the download's first range to the downloader's thread, to stop and free. */
void shf_downloader_drop_first(shf_downloader *downloader, shf_download *download);

/* Lowers the connection limit, if most ranges are only waiting to be read. */
void shf_downloader_trim_limit(shf_downloader *downloader);

/* Called only on the downloader's thread. */

/* Starts a waiting range, unless its host's pace or another range holds it back. Returns when to
 * try again, or UINT64_MAX if no timer is needed. */
uint64_t shf_range_request_try_start(shf_range_request *range);
void shf_range_request_finish(shf_range_request *range, CURLcode result);
void shf_download_notify(shf_download *download);
