/* Decides which ranges to request next, and drives libcurl. */
#include "io/http/download_loop.h"

#include "util/error.h"
#include "util/util.h"

#include <stdlib.h>

#define MAX_SLEEP SHF_SECOND

/* With a near, fast server, few connections beat many, whose bytes would leave the processor's
 * cache before they are read. So the connection limit rises only while requests are slow. */
#define SLOW_REQUEST (25 * SHF_MILLISECOND)
enum { MIN_CONNECTIONS = 3, MAX_REPEATS = 2 };

void shf_downloader_drop_first(shf_downloader *downloader, shf_download *download) {
    shf_range_request *range = download->first;
    download->first = range->next;
    download->count--;
    range->download = NULL;
    range->next = downloader->dropped;
    downloader->dropped = range;
    shf_downloader_wake(downloader);
}

static void free_dropped(shf_downloader *downloader) {
    while (downloader->dropped) {
        shf_range_request *range = downloader->dropped;
        downloader->dropped = range->next;
        downloader->range_count--;
        pthread_mutex_unlock(&downloader->lock);
        if (range->state == SHF_RANGE_RUNNING)
            curl_multi_remove_handle(downloader->multi, range->transfer.easy);
        shf_http_transfer_free(&range->transfer);
        shf_buf_free(&range->retry.redirect_url);
        shf_block_free(range->ring);
        free(range);
        pthread_mutex_lock(&downloader->lock);
    }
}

static bool needs_a_range(const shf_download *download) {
    if (download->out_of_memory || download->count >= download->max_ranges)
        return false;
    if (!download->has_reply)
        return !download->count;
    return download->supports_ranges &&
           download->requested < shf_min(download->size, download->limit);
}

static bool is_active(const shf_download *download) {
    return !download->is_active || atomic_load(download->is_active);
}

static size_t count_done_ranges(const shf_downloader *downloader) {
    size_t done = 0;
    for (const shf_download *each = downloader->downloads; each; each = each->next)
        for (const shf_range_request *range = each->first; range; range = range->next)
            done += range->state == SHF_RANGE_DONE ? 1 : 0;
    return done;
}

/* A download with no range always gets one, so no download can block another. Next come the shards
 * that are being read, evenly; and only when those are fully requested, the shard that will be read
 * soonest. The finished ranges of later shards stay until those are read, so they may not keep the
 * active shards from half of the connections. */
static shf_download *choose_download(const shf_downloader *downloader) {
    shf_download *fewest = NULL, *soonest = NULL;
    size_t active_ranges = 0;
    for (shf_download *each = downloader->downloads; each; each = each->next) {
        active_ranges += is_active(each) ? each->count : 0;
        if (!needs_a_range(each))
            continue;
        if (!each->count)
            return each;
        if (!is_active(each))
            soonest = soonest && soonest->queued_at <= each->queued_at ? soonest : each;
        else if (!fewest || each->count < fewest->count)
            fewest = each;
    }
    uint64_t limit =
        shf_min(downloader->connection_limit, downloader->context->config->connections);
    if (downloader->range_count < limit)
        return fewest ? fewest : soonest;
    bool is_starved = fewest && active_ranges < limit / 2 &&
                      downloader->range_count - count_done_ranges(downloader) < limit;
    return is_starved ? fewest : NULL;
}

/* Long ranges are there to save requests, so they share out the bytes that would make a short one
 * at the end. The reader waits for the longest, so a few are rounded to the nearest number. */
static uint64_t next_range_size(const shf_download *download) {
    uint64_t size = download->range_size;
    uint64_t left = shf_min(download->limit, download->has_reply ? download->size : UINT64_MAX) -
                    download->requested;
    if (!download->has_reply || !download->has_long_ranges || left <= size)
        return shf_min(size, left);
    uint64_t count = left < 4 * size ? (left + size / 2) / size : left / size;
    return (left + count - 1) / count;
}

static void add_range(shf_downloader *downloader, shf_download *download) {
    uint64_t start = download->requested;
    size_t capacity = next_range_size(download);
    shf_range_request *range = calloc(1, sizeof *range);
    if (range)
        range->ring = shf_block_new(&downloader->cache, capacity);
    if (!range || !range->ring) {
        free(range);
        download->out_of_memory = true;
        shf_download_notify(download);
        return;
    }
    range->downloader = downloader;
    range->download = download;
    range->capacity = capacity;
    range->start = range->consumed = range->filled = start;
    download->requested = range->end = start + capacity;
    if (download->first)
        download->last->next = range;
    else
        download->first = range;
    download->last = range;
    download->count++;
    downloader->range_count++;
}

/* A long range may take as long as the short ones that it replaces. */
static uint64_t slow_after(const shf_range_request *range) {
    return range->checked ? SLOW_REQUEST * shf_max(range->capacity / SHF_MIB, 1) : SLOW_REQUEST;
}

static void finish(shf_downloader *downloader, shf_range_request *range, CURLcode result) {
    curl_multi_remove_handle(downloader->multi, range->transfer.easy);
    range->state = SHF_RANGE_DONE;
    if (!result && shf_now() - range->began_at < slow_after(range) / 3 &&
        downloader->connection_limit > MIN_CONNECTIONS)
        downloader->connection_limit--;
    if (range->download)
        shf_range_request_finish(range, result);
}

/* When a running range will be far behind its host's other requests. A range that has bytes is
 * asked for again only if the server can go on from there, and prove that the object is the same.
 */
static uint64_t late_at(const shf_range_request *range) {
    const shf_download *download = range->download;
    bool can_resume = download->supports_ranges && !range->skip &&
                      shf_identity_is_comparable(download->identity, download->identity);
    if (range->seeks_link || range->repeats >= MAX_REPEATS ||
        (download->has_reply && !can_resume) || range->filled == range->end)
        return UINT64_MAX;
    uint64_t after = shf_host_late_after(range->transfer.host, range->began_at, range->checked,
                                         range->filled - range->began_from);
    return shf_add_capped(range->began_at, shf_mul_capped(after, 1U << range->repeats));
}

/* The late request is closed, and the new one goes on from its last byte, so no byte is fetched
 * twice. */
static void repeat(shf_downloader *downloader, shf_range_request *range, uint64_t now) {
    curl_multi_remove_handle(downloader->multi, range->transfer.easy);
    shf_host_count_repeat(range->transfer.host);
    shf_count_shared(downloader->context, SHF_COUNT_RETRIES, 1);
    range->repeats++;
    range->state = SHF_RANGE_WAITING;
    range->moved_at = now;
}

/* Ends a range that has stalled or is late. Returns when to check it again. */
static uint64_t check_running(shf_downloader *downloader, shf_range_request *range, uint64_t now) {
    if (range->state != SHF_RANGE_RUNNING || range->paused)
        return UINT64_MAX;
    uint64_t stalled = shf_add_capped(range->moved_at, downloader->context->config->stall_timeout);
    uint64_t late = late_at(range);
    if (now > stalled)
        finish(downloader, range, CURLE_ABORTED_BY_CALLBACK);
    else if (now > late)
        repeat(downloader, range, now);
    return shf_min(stalled, late);
}

/* Starts a range that is due. Returns when to check it again. */
static uint64_t check_waiting(shf_range_request *range) {
    if (range->state != SHF_RANGE_WAITING)
        return UINT64_MAX;
    return shf_now() >= range->moved_at ? shf_range_request_try_start(range) : range->moved_at;
}

static bool is_a_reader_waiting(const shf_downloader *downloader) {
    for (const shf_download *each = downloader->downloads; each; each = each->next)
        if (each->reader_waiting && is_active(each))
            return true;
    return false;
}

void shf_downloader_trim_limit(shf_downloader *downloader) {
    size_t done = count_done_ranges(downloader);
    uint64_t limit = shf_min(downloader->connection_limit, downloader->range_count);
    if (4 * done > 3 * downloader->range_count && limit > MIN_CONNECTIONS)
        downloader->connection_limit = limit - 1;
}

/* Doubles the connection limit if this request is slow. Long ranges take much memory, so with those
 * a reader must be waiting too. Returns when to check again. */
static uint64_t raise_limit_if_slow(shf_downloader *downloader, const shf_range_request *range,
                                    uint64_t now) {
    if (range->state != SHF_RANGE_RUNNING ||
        downloader->connection_limit >= downloader->context->config->connections)
        return UINT64_MAX;
    if (range->download->has_long_ranges && !is_a_reader_waiting(downloader))
        return now + SLOW_REQUEST;
    uint64_t due = shf_max(range->began_at, downloader->limit_raised_at) + slow_after(range);
    if (now >= due) {
        downloader->connection_limit *= 2;
        downloader->limit_raised_at = now;
    }
    return due;
}

/* Resumes one paused range. libcurl calls back at once, so the lock is released meanwhile. */
static bool resume_one(shf_downloader *downloader) {
    for (shf_download *each = downloader->downloads; each; each = each->next) {
        shf_range_request *range = each->first;
        if (range && range->state == SHF_RANGE_RUNNING && range->paused &&
            range->filled - range->consumed <= range->capacity / 4) {
            range->paused = false;
            range->moved_at = shf_now();
            pthread_mutex_unlock(&downloader->lock);
            CURLcode result = curl_easy_pause(range->transfer.easy, CURLPAUSE_CONT);
            pthread_mutex_lock(&downloader->lock);
            if (result)
                finish(downloader, range, result);
            return true;
        }
    }
    return false;
}

/* Returns how many milliseconds the thread may sleep. */
static int schedule(shf_downloader *downloader) {
    int left;
    for (const CURLMsg *message; (message = curl_multi_info_read(downloader->multi, &left));) {
        char *range;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &range);
        finish(downloader, (shf_range_request *)(void *)range, message->data.result);
    }
    bool resumed = resume_one(downloader);
    free_dropped(downloader);
    for (shf_download *download; (download = choose_download(downloader));)
        add_range(downloader, download);
    uint64_t now = shf_now(), until = now + MAX_SLEEP;
    for (shf_download *each = downloader->downloads; each; each = each->next)
        for (shf_range_request *range = each->first; range; range = range->next) {
            until = shf_min(until, check_waiting(range));
            until = shf_min(until, check_running(downloader, range, now));
            until = shf_min(until, raise_limit_if_slow(downloader, range, now));
        }
    return resumed || until < now ? 0 : (int)((until - now) / SHF_MILLISECOND) + 1;
}

static void *run(void *argument) {
    shf_downloader *downloader = argument;
    pthread_mutex_lock(&downloader->lock);
    while (!downloader->stopping) {
        int running, sleep = schedule(downloader);
        pthread_mutex_unlock(&downloader->lock);
        curl_multi_poll(downloader->multi, NULL, 0, sleep, NULL);
        curl_multi_perform(downloader->multi, &running);
        pthread_mutex_lock(&downloader->lock);
    }
    free_dropped(downloader);
    pthread_mutex_unlock(&downloader->lock);
    curl_multi_cleanup(downloader->multi);
    shf_block_cache_flush(&downloader->cache);
    return NULL;
}

static shf_status start(shf_downloader **out, shf_context *context, shf_error *err) {
    shf_downloader *downloader = calloc(1, sizeof *downloader);
    if (!downloader || !(downloader->multi = curl_multi_init())) {
        free(downloader);
        return shf_error_nomem(err);
    }
    downloader->context = context;
    downloader->connection_limit = MIN_CONNECTIONS;
    downloader->cache.pool = context->pool;
    curl_multi_setopt(downloader->multi, CURLMOPT_MAXCONNECTS,
                      2 * (long)context->config->connections);
    pthread_mutex_init(&downloader->lock, NULL);
    int code = shf_thread_start(&downloader->thread, run, downloader);
    if (code) {
        curl_multi_cleanup(downloader->multi);
        free(downloader);
        return shf_error_os(err, code, "cannot start a thread for downloads");
    }
    *out = downloader;
    return SHF_OK;
}

shf_status shf_downloader_get(shf_downloader **out, shf_context *context, shf_error *err) {
    shf_http_client *client;
    SHF_TRY(shf_http_client_get(&client, context, err));
    pthread_mutex_lock(&client->lock);
    shf_status status = client->downloader ? SHF_OK : start(&client->downloader, context, err);
    *out = client->downloader;
    pthread_mutex_unlock(&client->lock);
    return status;
}

void shf_downloader_free(shf_downloader *downloader) {
    if (!downloader)
        return;
    pthread_mutex_lock(&downloader->lock);
    downloader->stopping = true;
    shf_downloader_wake(downloader);
    pthread_mutex_unlock(&downloader->lock);
    pthread_join(downloader->thread, NULL);
    shf_redirects_free(&downloader->redirects);
    pthread_mutex_destroy(&downloader->lock);
    free(downloader);
}
