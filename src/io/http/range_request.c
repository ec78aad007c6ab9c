/* One part's request: checks that the reply is of the same object and the right range, stores its
 * bytes, and after a fault goes on from the byte where it stopped. */
#include "io/http/download_loop.h"
#include "util/error.h"
#include "util/util.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/eventfd.h>

void shf_download_notify(shf_download *download) {
    if (download->awaited)
        eventfd_write(download->event, 1);
    download->awaited = false;
}

static bool is_another_object(const shf_download *download, const shf_reply *reply, uint64_t size) {
    return shf_identity_differs(download->identity,
                                shf_identity_of_reply(size, reply->etag, reply->modified));
}

static void learn(shf_range_request *part, const shf_reply *reply, uint64_t size) {
    shf_download *download = part->download;
    download->known = true;
    download->ranged = reply->code != 200;
    download->size = size;
    download->identity = shf_identity_of_reply(size, reply->etag, reply->modified);
    time_t seconds = curl_getdate(reply->modified, NULL);
    download->changed_at = seconds > 0 ? ((uint64_t)seconds + 1) * SHF_SECOND : 0;
    download->requested = part->end = download->ranged ? shf_min(part->end, size) : size;
    shf_download_notify(download);
}

static bool refuse(shf_range_request *part, const char *fault) {
    shf_error_set(&part->error, SHF_ERR_IO, "%s", fault);
    return false;
}

static bool refuse_change(shf_range_request *part) {
    shf_error_object_changed(&part->error);
    return false;
}

static bool check_reply(shf_range_request *part) {
    shf_download *download = part->download;
    const shf_reply *reply = &part->transfer.reply;
    bool partial = reply->code == 206;
    uint64_t size = partial ? reply->total : reply->length, first = partial ? reply->first : 0;
    part->checked = true;
    if ((!partial && reply->code != 200) || first > part->filled ||
        (partial && !download->known && size == SHF_UNKNOWN))
        return refuse(part, "the server's answer is not the range that was asked for; fetch it "
                            "with 'pipe:curl -sfL URL' instead");
    if (!download->known)
        learn(part, reply, size);
    else if (is_another_object(download, reply, size))
        return refuse_change(part);
    else if (part->filled &&
             !shf_identity_is_comparable(download->identity,
                                         shf_identity_of_reply(size, reply->etag, reply->modified)))
        return refuse(part, "the connection broke, and the server gives no ETag or length to prove "
                            "that the object is still the same; read it again");
    if (part->end == SHF_UNKNOWN && size != SHF_UNKNOWN)
        part->end = size;
    if (part->end < part->filled)
        return refuse_change(part);
    part->skip = part->filled - first;
    if (part->tries.location.size)
        shf_buf_set(&download->location, part->tries.location.data);
    return true;
}

/* Needs the lock. Returns how many bytes to store, and sets `*result` for libcurl. */
static size_t admit(shf_range_request *part, const char **data, size_t size, size_t *result) {
    shf_reply *reply = &part->transfer.reply;
    *result = 0;
    if (!part->download)
        return 0;
    if (!shf_reply_ok(reply)) {
        shf_reply_keep_excerpt(reply, *data, size);
        *result = size;
        return 0;
    }
    part->moved_at = shf_now();
    if (!part->checked && !check_reply(part))
        return 0;
    size_t skipped = shf_min(part->skip, size);
    size_t wanted = shf_min(size - skipped, part->end - part->filled);
    part->paused = wanted > part->capacity - (part->filled - part->taken);
    *result = part->paused ? CURL_WRITEFUNC_PAUSE : skipped + wanted;
    if (part->paused)
        return 0;
    part->skip -= skipped;
    *data += skipped;
    return wanted;
}

static size_t take_bytes(char *bytes, size_t one, size_t count, void *user) {
    shf_range_request *part = user;
    shf_downloader *downloader = part->downloader;
    const char *data = bytes;
    size_t result;
    pthread_mutex_lock(&downloader->lock);
    size_t size = admit(part, &data, one * count, &result);
    pthread_mutex_unlock(&downloader->lock);
    if (!size)
        return result;
    size_t at = (part->filled - part->start) % part->capacity;
    size_t before_wrap = shf_min(size, part->capacity - at);
    memcpy(part->ring + at, data, before_wrap);
    memcpy(part->ring, data + before_wrap, size - before_wrap);
    shf_count_shared(downloader->context, SHF_COUNT_BYTES_FETCHED, size);

    pthread_mutex_lock(&downloader->lock);
    part->filled += size;
    part->tries.progressed = true;
    part->renewed = part->went_back = false;
    if (part->download && part == part->download->first &&
        part->filled >= shf_min(part->download->wanted, part->end))
        shf_download_notify(part->download);
    pthread_mutex_unlock(&downloader->lock);
    return result;
}

static void settle(shf_range_request *part, shf_range_request_state state) {
    part->state = state;
    shf_download_notify(part->download);
}

void shf_range_request_start(shf_range_request *part) {
    shf_download *download = part->download;
    char range[64];
    int length = snprintf(range, sizeof range, "Range: bytes=%" PRIu64 "-", part->filled);
    if (part->end != SHF_UNKNOWN)
        snprintf(range + length, sizeof range - (size_t)length, "%" PRIu64, part->end - 1);
    part->checked = part->paused = part->tries.progressed = false;
    part->sent_as = download->generation;
    part->tries.fail_fast = download->fail_fast;
    part->error.status = SHF_OK;
    part->began_at = part->moved_at = shf_now();
    if (shf_http_transfer_prepare(&part->transfer, part->downloader->context, &download->request,
                                  "GET", shf_buf_text(&part->tries.location), range,
                                  &part->error)) {
        settle(part, SHF_RANGE_FAILED);
        return;
    }
    CURL *easy = part->transfer.easy;
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_bytes);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, part);
    curl_easy_setopt(easy, CURLOPT_PRIVATE, part);
    part->state = SHF_RANGE_RUNNING;
    if (curl_multi_add_handle(part->downloader->multi, easy)) {
        shf_error_set(&part->error, SHF_ERR_NOMEM, "out of memory");
        settle(part, SHF_RANGE_FAILED);
    }
}

/* Turns libcurl's result into what it means for the part. */
static CURLcode interpret(shf_range_request *part, CURLcode result) {
    shf_reply *reply = &part->transfer.reply;
    if (reply->code == 416 && !part->download->known &&
        (reply->total <= part->start || reply->total == SHF_UNKNOWN)) {
        /* The object ends before the range, as an empty one always does. */
        learn(part, reply, reply->total == SHF_UNKNOWN ? 0 : reply->total);
        reply->code = 200;
        return CURLE_OK;
    }
    if (reply->code == 416 && part->end == SHF_UNKNOWN && reply->total == part->filled &&
        !is_another_object(part->download, reply, reply->total)) {
        part->end = part->filled;
        reply->code = 200;
        return CURLE_OK;
    }
    if (reply->code == 416 && part->download->known)
        refuse_change(part);
    if (!shf_reply_ok(reply) || (!part->checked && (result || !check_reply(part))))
        return result;
    if (!result && part->end == SHF_UNKNOWN && !part->skip && reply->code == 200)
        part->end = part->filled;
    if (part->filled == part->end)
        return CURLE_OK;
    return result ? result : CURLE_PARTIAL_FILE;
}

void shf_range_request_finish(shf_range_request *part, CURLcode result) {
    shf_download *download = part->download;
    shf_retry_state *tries = &part->tries;
    result = interpret(part, result);
    if (part->error.status) {
        settle(part, SHF_RANGE_FAILED);
        return;
    }
    shf_http_outcome outcome =
        shf_http_transfer_judge(&part->transfer, result, part->downloader->context,
                                &download->request, tries, &part->error);
    /* A remembered location may have expired, so a refusal there goes back to the start. */
    bool refused = outcome == SHF_HTTP_DENIED || part->error.status == SHF_ERR_NOT_FOUND ||
                   part->transfer.reply.code == 400;
    if (refused && tries->location.size && !tries->redirects && !part->went_back) {
        part->went_back = true;
        shf_buf_cut(&tries->location, 0);
        shf_buf_cut(&download->location, 0);
        tries->pause = 0;
        outcome = SHF_HTTP_AGAIN;
    }
    part->moved_at = shf_now() + tries->pause;
    if (outcome == SHF_HTTP_AGAIN)
        part->state = SHF_RANGE_WAITING;
    else
        settle(part, outcome == SHF_HTTP_DONE     ? SHF_RANGE_DONE
                     : outcome == SHF_HTTP_DENIED ? SHF_RANGE_DENIED
                                                  : SHF_RANGE_FAILED);
}
