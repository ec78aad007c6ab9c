/* One range's request: checks that the reply is of the same object and the right range, stores its
 * bytes, and after an error resumes at the byte where it stopped. */
#include "io/http/download_loop.h"
#include "util/error.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/eventfd.h>

/* A ring that wraps must fit what libcurl buffers during a pause, which can be its whole receive
 * buffer. */
#define MIN_WRAPPING_RING (512 * SHF_KIB)

/* An answer with the whole object is worth keeping if at most this much of it must be skipped. */
#define MAX_SKIPPED SHF_MIB

void shf_download_notify(shf_download *download) {
    if (download->reader_waiting)
        eventfd_write(download->event, 1);
    download->reader_waiting = false;
}

static void record_first_reply(shf_range_request *range, const shf_reply *reply, uint64_t size) {
    shf_download *download = range->download;
    download->has_reply = true;
    download->supports_ranges = reply->code != 200 || (range->seeks_link && size != SHF_UNKNOWN);
    download->size = size;
    download->identity = shf_identity_of_reply(size, reply->etag, reply->modified);
    download->changed_at = shf_end_of_second(curl_getdate(reply->modified, NULL));
    download->requested = range->end = download->supports_ranges ? shf_min(range->end, size) : size;
    shf_download_notify(download);
}

static bool fail_range(shf_range_request *range, const char *reason) {
    shf_error_set(&range->error, SHF_ERR_IO, "%s", reason);
    return false;
}

static bool fail_changed(shf_range_request *range) {
    shf_error_object_changed(&range->error);
    return false;
}

/* For a first reply that has the whole object, before any of its bytes. */
static bool let_ring_wrap(shf_range_request *range) {
    if (range->capacity >= MIN_WRAPPING_RING)
        return true;
    char *ring = shf_block_new(&range->downloader->cache, MIN_WRAPPING_RING);
    if (!ring) {
        (void)shf_error_nomem(&range->error);
        return false;
    }
    shf_block_free(range->ring);
    range->ring = ring;
    range->capacity = MIN_WRAPPING_RING;
    return true;
}

/* Has the download's later ranges, and the object's other spans, go straight to `target`. */
static void share_redirect(const shf_range_request *range, const char *target) {
    shf_download *download = range->download;
    shf_buf_set(&download->redirect_url, target);
    if (download->is_span)
        shf_redirects_set(&range->downloader->redirects, download->request.url.data, target);
}

/* Another range may have replaced the shared redirect already. */
static void forget_redirect(shf_range_request *range) {
    shf_download *download = range->download;
    shf_redirects *shared = &range->downloader->redirects;
    const char *url = download->request.url.data, *target = range->retry.redirect_url.data;
    if (strcmp(shf_redirects_find(shared, url), target) == 0)
        shf_redirects_set(shared, url, "");
    if (strcmp(shf_buf_text(&download->redirect_url), target) == 0)
        shf_buf_cut(&download->redirect_url, 0);
    shf_buf_cut(&range->retry.redirect_url, 0);
}

/* The server gave the object and not a link, so from now on the same URL is asked for ranges. */
static void stop_seeking_link(shf_range_request *range) {
    if (!range->retry.redirect_url.size)
        shf_buf_set(&range->retry.redirect_url, range->download->request.url.data);
    share_redirect(range, shf_buf_text(&range->retry.redirect_url));
}

static bool check_reply(shf_range_request *range) {
    shf_download *download = range->download;
    const shf_reply *reply = &range->transfer.reply;
    bool partial = reply->code == 206;
    uint64_t size = partial ? reply->total : reply->length, first = partial ? reply->first : 0;
    shf_identity identity = shf_identity_of_reply(size, reply->etag, reply->modified);
    if (range->seeks_link) {
        stop_seeking_link(range);
        if (range->filled > MAX_SKIPPED)
            return false;
    }
    range->checked = true;
    range->answered_at = shf_now();
    shf_host_time_first_byte(range->transfer.host, range->began_at, range->answered_at);
    if ((!partial && reply->code != 200) || first > range->filled ||
        (partial && !download->has_reply && size == SHF_UNKNOWN))
        return fail_range(range,
                          "the server's answer is not the range that was asked for; fetch it "
                          "with 'pipe:curl -sfL URL' instead");
    if (!download->has_reply && !partial && !let_ring_wrap(range))
        return false;
    if (!download->has_reply)
        record_first_reply(range, reply, size);
    else if (shf_identity_differs(download->identity, identity))
        return fail_changed(range);
    else if (range->filled && !shf_identity_is_comparable(download->identity, identity))
        return fail_range(range,
                          "the connection broke, and the server gives no ETag or length to prove "
                          "that the object is still the same; read it again");
    if (range->end == SHF_UNKNOWN && size != SHF_UNKNOWN)
        range->end = size;
    if (range->end < range->filled)
        return fail_changed(range);
    range->skip = range->filled - first;
    /* A link was shared when it arrived. It may have expired since, and been replaced. */
    if (range->retry.redirects && !download->request.links_to_range)
        share_redirect(range, shf_buf_text(&range->retry.redirect_url));
    return true;
}

/* Needs the lock. Returns how many bytes to store, and sets `*result` for libcurl. */
static size_t accept_bytes(shf_range_request *range, const char **data, size_t size,
                           size_t *result) {
    shf_reply *reply = &range->transfer.reply;
    *result = 0;
    if (!range->download)
        return 0;
    if (!shf_reply_ok(reply)) {
        shf_reply_keep_excerpt(reply, *data, size);
        *result = size;
        return 0;
    }
    range->moved_at = shf_now();
    if (!range->checked && !check_reply(range))
        return 0;
    size_t skipped = shf_min(range->skip, size);
    size_t wanted = shf_min(size - skipped, range->end - range->filled);
    range->paused = wanted > range->capacity - (range->filled - range->consumed);
    *result = range->paused ? CURL_WRITEFUNC_PAUSE : skipped + wanted;
    if (range->paused)
        return 0;
    range->skip -= skipped;
    *data += skipped;
    return wanted;
}

static size_t on_body(char *bytes, size_t item_size, size_t count, void *user) {
    shf_range_request *range = user;
    shf_downloader *downloader = range->downloader;
    const char *data = bytes;
    size_t result;
    pthread_mutex_lock(&downloader->lock);
    size_t size = accept_bytes(range, &data, item_size * count, &result);
    pthread_mutex_unlock(&downloader->lock);
    if (!size)
        return result;
    size_t at = (range->filled - range->start) % range->capacity;
    size_t before_wrap = shf_min(size, range->capacity - at);
    memcpy(range->ring + at, data, before_wrap);
    memcpy(range->ring, data + before_wrap, size - before_wrap);
    shf_count_shared(downloader->context, SHF_COUNT_BYTES_FETCHED, size);

    pthread_mutex_lock(&downloader->lock);
    range->filled += size;
    range->retry.progressed = true;
    range->retried_original_url = false;
    range->renewals = 0;
    if (range->download && range == range->download->first &&
        range->filled >= shf_min(range->download->wanted, range->end))
        shf_download_notify(range->download);
    pthread_mutex_unlock(&downloader->lock);
    return result;
}

static void set_final_state(shf_range_request *range, shf_range_request_state state) {
    range->state = state;
    shf_download_notify(range->download);
}

static void start(shf_range_request *range) {
    shf_download *download = range->download;
    char header[64];
    int length = snprintf(header, sizeof header, "Range: bytes=%" PRIu64 "-", range->filled);
    if (range->end != SHF_UNKNOWN)
        snprintf(header + length, sizeof header - (size_t)length, "%" PRIu64, range->end - 1);
    range->checked = range->paused = range->retry.progressed = false;
    range->generation = download->generation;
    range->retry.fail_fast = download->fail_fast;
    range->retry.has_mirror = download->has_mirror;
    range->began_from = range->filled;
    range->error.status = SHF_OK;
    range->began_at = range->moved_at = shf_now();
    if (shf_http_transfer_prepare(&range->transfer, range->downloader->context, &download->request,
                                  "GET", shf_buf_text(&range->retry.redirect_url),
                                  range->seeks_link ? NULL : header, &range->error)) {
        set_final_state(range, SHF_RANGE_FAILED);
        return;
    }
    CURL *easy = range->transfer.easy;
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, range);
    curl_easy_setopt(easy, CURLOPT_PRIVATE, range);
    if (range->capacity < MIN_WRAPPING_RING / 2) /* libcurl's buffer need not exceed the range */
        curl_easy_setopt(easy, CURLOPT_BUFFERSIZE,
                         (long)shf_max(range->capacity, CURL_MAX_WRITE_SIZE));
    range->state = SHF_RANGE_RUNNING;
    if (curl_multi_add_handle(range->downloader->multi, easy)) {
        shf_error_set(&range->error, SHF_ERR_NOMEM, "out of memory");
        set_final_state(range, SHF_RANGE_FAILED);
    }
}

static void adopt_shared_redirect(shf_range_request *range) {
    const shf_download *download = range->download;
    const char *target = shf_buf_text(&download->redirect_url);
    if (!*target && download->is_span)
        target = shf_redirects_find(&range->downloader->redirects, download->request.url.data);
    if (*target)
        shf_buf_set(&range->retry.redirect_url, target);
}

/* Whether some other range is asking for the link that this one needs. */
static bool is_link_on_its_way(const shf_range_request *range) {
    const shf_download *own = range->download;
    for (const shf_download *each = range->downloader->downloads; each; each = each->next) {
        bool shares = each == own || (each->is_span && own->is_span &&
                                      strcmp(each->request.url.data, own->request.url.data) == 0);
        for (const shf_range_request *other = each->first; shares && other; other = other->next)
            if (other->state == SHF_RANGE_RUNNING && other->seeks_link && !other->checked)
                return true;
    }
    return false;
}

uint64_t shf_range_request_try_start(shf_range_request *range) {
    const shf_request *request = &range->download->request;
    shf_http_client *client = range->downloader->context->http_client;
    if (!range->retry.redirect_url.size) {
        range->seeks_link = false;
        adopt_shared_redirect(range);
    }
    if (!range->retry.redirect_url.size && request->links_to_range) {
        if (is_link_on_its_way(range))
            return shf_now() + 10 * SHF_MILLISECOND;
        range->seeks_link = true;
    }
    shf_host *host = shf_hosts_find(
        &client->hosts, shf_request_target(request, shf_buf_text(&range->retry.redirect_url)));
    uint64_t due = host ? shf_host_take_turn(host, shf_now()) : 0;
    if (due)
        return due;
    start(range);
    return UINT64_MAX;
}

/* Turns libcurl's result into what it means for the range. HTTP 416 can be a normal end. */
static CURLcode adjust_result(shf_range_request *range, CURLcode result) {
    shf_reply *reply = &range->transfer.reply;
    if (reply->code == 416 && !range->download->has_reply &&
        (reply->total <= range->start || reply->total == SHF_UNKNOWN)) {
        /* The object ends before the range, as an empty one always does. */
        record_first_reply(range, reply, reply->total == SHF_UNKNOWN ? 0 : reply->total);
        reply->code = 200;
        return CURLE_OK;
    }
    if (reply->code == 416 && range->end == SHF_UNKNOWN && reply->total == range->filled &&
        !shf_identity_differs(range->download->identity,
                              shf_identity_of_reply(reply->total, reply->etag, reply->modified))) {
        range->end = range->filled;
        reply->code = 200;
        return CURLE_OK;
    }
    if (reply->code == 416 && range->download->has_reply)
        fail_changed(range);
    if (!shf_reply_ok(reply) || (!range->checked && (result || !check_reply(range))))
        return result;
    if (!result && range->end == SHF_UNKNOWN && !range->skip && reply->code == 200)
        range->end = range->filled;
    if (range->filled == range->end)
        return CURLE_OK;
    return result ? result : CURLE_PARTIAL_FILE;
}

void shf_range_request_finish(shf_range_request *range, CURLcode result) {
    shf_download *download = range->download;
    shf_retry_state *retry = &range->retry;
    result = adjust_result(range, result);
    if (range->error.status) {
        set_final_state(range, SHF_RANGE_FAILED);
        return;
    }
    if (range->seeks_link && shf_reply_ok(&range->transfer.reply) && retry->redirect_url.size) {
        range->seeks_link = false;
        if (!range->checked) {
            range->state = SHF_RANGE_WAITING;
            return;
        }
    }
    if (!result && range->checked)
        shf_host_time_body(range->transfer.host, range->began_at, shf_now() - range->answered_at,
                           range->filled - range->began_from);
    shf_http_outcome outcome =
        shf_http_transfer_outcome(&range->transfer, result, range->downloader->context,
                                  &download->request, retry, &range->error);
    if (range->seeks_link && retry->redirect_url.size &&
        !shf_same_origin(download->request.url.data, retry->redirect_url.data)) {
        range->seeks_link = false;
        share_redirect(range, retry->redirect_url.data);
    }
    /* A saved redirect may have expired, so after a refusal the original URL is tried again. */
    bool refused = outcome == SHF_HTTP_DENIED || range->error.status == SHF_ERR_NOT_FOUND ||
                   range->transfer.reply.code == 400;
    bool may_have_expired = !retry->redirects || download->request.links_to_range;
    if (refused && retry->redirect_url.size && may_have_expired && !range->retried_original_url) {
        range->retried_original_url = true;
        forget_redirect(range);
        retry->pause = 0;
        outcome = SHF_HTTP_AGAIN;
    } else if (refused && retry->redirect_url.size) {
        forget_redirect(range);
    }
    range->moved_at = shf_now() + retry->pause;
    if (outcome == SHF_HTTP_AGAIN)
        range->state = SHF_RANGE_WAITING;
    else if (outcome == SHF_HTTP_DONE)
        set_final_state(range, SHF_RANGE_DONE);
    else
        set_final_state(range, outcome == SHF_HTTP_DENIED ? SHF_RANGE_DENIED : SHF_RANGE_FAILED);
}
