/* The thread that fetches all of a context's downloads, in parts, on many connections.
 *
 * A download is a queue of parts: byte ranges that are requested ahead of its reader. `connections`
 * bounds the parts of all downloads together, and so their memory. The pump's lock guards every
 * field here, except the bytes of a ring. */
#ifndef SHF_IO_HTTP_DOWNLOAD_LOOP_H
#define SHF_IO_HTTP_DOWNLOAD_LOOP_H

#include "io/http/http.h"

typedef enum shf_range_request_state {
    SHF_RANGE_WAITING,
    SHF_RANGE_RUNNING,
    SHF_RANGE_DONE,
    SHF_RANGE_DENIED,
    SHF_RANGE_FAILED
} shf_range_request_state;

/* A range fits its ring. From a server that ignores ranges, one part is the whole object, which
 * goes round the ring as fast as it is read. */
typedef struct shf_range_request {
    struct shf_range_request *next;
    struct shf_downloader *downloader;
    struct shf_download *download; /* NULL once dropped */
    shf_range_request_state state;
    uint64_t start, end;       /* in the object */
    uint64_t consumed, filled; /* likewise */
    char *ring;
    size_t capacity;
    bool paused;               /* the ring is full */
    bool checked;              /* this try's headers have been accepted */
    bool renewed;              /* it has had its try with fresh credentials */
    bool retried_original_url; /* likewise, from the first URL */
    unsigned generation;       /* the download's generation when this try began */
    uint64_t skip;             /* of this try's body, which began before `filled` */
    uint64_t began_at;         /* this try */
    uint64_t moved_at; /* when running: the last sign of life. When waiting: when to start */
    shf_retry_state retry;
    shf_http_transfer transfer;
    shf_error error;
} shf_range_request;

typedef struct shf_download {
    struct shf_download *next;
    shf_request request;
    unsigned generation;          /* how often the request has been renewed */
    shf_buf redirect_url;         /* where redirects led, so that later parts go straight there */
    const atomic_bool *is_active; /* NULL, or false while its shard's turn has not come */
    bool fail_fast;

    /* From the first reply. */
    bool has_reply, supports_ranges;
    uint64_t size;
    shf_identity identity;
    uint64_t changed_at; /* as in shf_stream */

    shf_range_request *first, *last;
    size_t count, max_ranges; /* parts held, and the most that it may hold for now */
    size_t fair_share;        /* and ever, so that the first to open do not take all */
    uint64_t requested;       /* the end of the last part */
    uint64_t limit;           /* nothing from here on is requested until it is asked for */
    bool out_of_memory;       /* there was no memory for a part */

    int event; /* written to when the first part changes, if `reader_waiting` */
    bool reader_waiting;
    uint64_t wanted; /* bytes alone wake the reader only once they reach this far */
} shf_download;

/* Where a URL's redirects led. A shard that is read in spans is opened for each, and a service may
 * limit how often it is asked the way. */
enum { SHF_REDIRECT_ENTRIES = 4096 };
typedef struct shf_redirect_entry {
    shf_buf url, redirect_url;
} shf_redirect_entry;

typedef struct shf_downloader {
    pthread_mutex_t lock;
    shf_context *context;
    CURLM *multi;
    pthread_t thread;
    shf_download *downloads; /* oldest first */
    shf_range_request *dropped;
    size_t range_count, connection_limit; /* how many there are, and may be for now */
    uint64_t limit_raised_at;
    bool stopping;
    shf_block_cache cache;
    shf_redirect_entry redirects[SHF_REDIRECT_ENTRIES]; /* by the URL's hash */
} shf_downloader;

/* Starts it on first use. */
shf_status shf_downloader_get(shf_downloader **out, shf_context *context, shf_error *err);

/* The rest need the lock. */

static inline void shf_downloader_wake(shf_downloader *downloader) {
    curl_multi_wakeup(downloader->multi);
}

/* Gives the download's first part to the pump, to stop and free. */
void shf_downloader_drop_first(shf_downloader *downloader, shf_download *download);

/* For the pump's thread: the life of a part's request. */
void shf_range_request_start(shf_range_request *range);
void shf_range_request_finish(shf_range_request *range, CURLcode result);
void shf_download_notify(shf_download *download);

#endif
