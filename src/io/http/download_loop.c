/* Decides which parts to request next, and drives libcurl. */
#include "io/http/download_loop.h"

#include "util/error.h"
#include "util/util.h"

#include <stdlib.h>

/* A full ring must still have room for what libcurl holds back, which can be a whole buffer. */
#define MIN_RING (512 * SHF_KIB)
#define LONGEST_SLEEP SHF_SECOND

/* A few connections to a server that is near and fast beat many, whose bytes would leave the
 * processor's cache before they are read. So the window opens only while requests are slow. */
#define SLOW (25 * SHF_MILLISECOND)
enum { MIN_WINDOW = 3 };

/* Spans are many, and are fetched side by side, so one of up to so many parts is one request. */
enum { SPAN_PARTS = 8 };

void shf_downloader_drop_first(shf_downloader *downloader, shf_download *download) {
    shf_range_request *part = download->first;
    download->first = part->next;
    download->count--;
    part->download = NULL;
    part->next = downloader->dropped;
    downloader->dropped = part;
    shf_downloader_wake(downloader);
}

static void free_dropped(shf_downloader *downloader) {
    while (downloader->dropped) {
        shf_range_request *part = downloader->dropped;
        downloader->dropped = part->next;
        downloader->parts--;
        pthread_mutex_unlock(&downloader->lock);
        if (part->state == SHF_RANGE_RUNNING)
            curl_multi_remove_handle(downloader->multi, part->transfer.easy);
        shf_http_transfer_free(&part->transfer);
        shf_buf_free(&part->tries.location);
        shf_block_free(part->ring);
        free(part);
        pthread_mutex_lock(&downloader->lock);
    }
}

static bool wants_a_part(const shf_download *download) {
    if (download->out_of_memory || download->count >= download->allowed)
        return false;
    if (!download->known)
        return !download->count;
    return download->ranged && download->requested < shf_min(download->size, download->limit);
}

/* A download with no part always gets one, so none can block another. Then come the shards that are
 * being read, evenly; and only when those are fully requested, the next in line. */
static shf_download *choose(const shf_downloader *downloader) {
    shf_download *neediest = NULL, *next_in_line = NULL;
    for (shf_download *each = downloader->downloads; each; each = each->next) {
        if (!wants_a_part(each))
            continue;
        if (!each->count)
            return each;
        if (each->is_active && !atomic_load(each->is_active))
            next_in_line = next_in_line ? next_in_line : each;
        else if (!neediest || each->count < neediest->count)
            neediest = each;
    }
    if (downloader->parts >= shf_min(downloader->window, downloader->context->config->connections))
        return NULL;
    return neediest ? neediest : next_in_line;
}

static void add_part(shf_downloader *downloader, shf_download *download) {
    uint64_t start = download->requested, size = downloader->context->config->part_size;
    if (download->limit != UINT64_MAX)
        size = shf_min(SPAN_PARTS * size, download->limit - start);
    size_t capacity =
        download->known ? shf_min(size, download->size - start) : shf_max(size, MIN_RING);
    shf_range_request *part = calloc(1, sizeof *part);
    if (part && !(part->ring = shf_block_new(&downloader->cache, capacity))) {
        free(part);
        part = NULL;
    }
    if (!part) {
        download->out_of_memory = true;
        shf_download_notify(download);
        return;
    }
    part->downloader = downloader;
    part->download = download;
    part->capacity = capacity;
    part->start = part->taken = part->filled = start;
    download->requested = part->end = start + shf_min(size, capacity);
    shf_buf_set(&part->tries.location, shf_buf_text(&download->location));
    *(download->first ? &download->last->next : &download->first) = part;
    download->last = part;
    download->count++;
    downloader->parts++;
}

static void finish(shf_downloader *downloader, shf_range_request *part, CURLcode result) {
    curl_multi_remove_handle(downloader->multi, part->transfer.easy);
    part->state = SHF_RANGE_DONE;
    if (!result && shf_now() - part->began_at < SLOW / 3 && downloader->window > MIN_WINDOW)
        downloader->window--;
    if (part->download)
        shf_range_request_finish(part, result);
}

/* Starts a part that is due, and ends one that has stalled. Returns when it next needs a look. */
static uint64_t tend(shf_downloader *downloader, shf_range_request *part, uint64_t now) {
    uint64_t max_empty_shards = downloader->context->config->stall_timeout;
    if (part->state == SHF_RANGE_RUNNING && !part->paused &&
        now > shf_add_capped(part->moved_at, max_empty_shards))
        finish(downloader, part, CURLE_ABORTED_BY_CALLBACK);
    if (part->state == SHF_RANGE_WAITING && shf_now() >= part->moved_at)
        shf_range_request_start(part);
    if (part->state == SHF_RANGE_WAITING)
        return part->moved_at;
    return part->state == SHF_RANGE_RUNNING && !part->paused
               ? shf_add_capped(part->moved_at, max_empty_shards)
               : UINT64_MAX;
}

/* Returns when it next needs a look. */
static uint64_t widen(shf_downloader *downloader, const shf_range_request *part, uint64_t now) {
    if (part->state != SHF_RANGE_RUNNING ||
        downloader->window >= downloader->context->config->connections)
        return UINT64_MAX;
    uint64_t due = shf_max(part->began_at, downloader->widened_at) + SLOW;
    if (now >= due) {
        downloader->window *= 2;
        downloader->widened_at = now;
    }
    return due;
}

/* Resuming calls back at once, so it is done without the lock, one part at a time. */
static bool resume_one(shf_downloader *downloader) {
    for (shf_download *each = downloader->downloads; each; each = each->next) {
        shf_range_request *part = each->first;
        if (part && part->state == SHF_RANGE_RUNNING && part->paused &&
            part->filled - part->taken <= part->capacity / 4) {
            part->paused = false;
            part->moved_at = shf_now();
            pthread_mutex_unlock(&downloader->lock);
            CURLcode result = curl_easy_pause(part->transfer.easy, CURLPAUSE_CONT);
            pthread_mutex_lock(&downloader->lock);
            if (result)
                finish(downloader, part, result);
            return true;
        }
    }
    return false;
}

/* Returns how many milliseconds the pump may sleep. */
static int plan(shf_downloader *downloader) {
    int left;
    for (const CURLMsg *message; (message = curl_multi_info_read(downloader->multi, &left));) {
        char *part;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &part);
        finish(downloader, (shf_range_request *)(void *)part, message->data.result);
    }
    bool resumed = resume_one(downloader);
    free_dropped(downloader);
    for (shf_download *download; (download = choose(downloader));)
        add_part(downloader, download);
    uint64_t now = shf_now(), until = now + LONGEST_SLEEP;
    for (shf_download *each = downloader->downloads; each; each = each->next)
        for (shf_range_request *part = each->first; part; part = part->next) {
            until = shf_min(until, tend(downloader, part, now));
            until = shf_min(until, widen(downloader, part, now));
        }
    return resumed || until < now ? 0 : (int)((until - now) / SHF_MILLISECOND) + 1;
}

static void *run(void *argument) {
    shf_downloader *downloader = argument;
    pthread_mutex_lock(&downloader->lock);
    while (!downloader->stopping) {
        int running, sleep = plan(downloader);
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
    downloader->window = MIN_WINDOW;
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
    shf_status status = shf_http_client_get(&client, context, err);
    if (status)
        return status;
    pthread_mutex_lock(&client->lock);
    status = client->downloader ? SHF_OK : start(&client->downloader, context, err);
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
    for (size_t i = 0; i < SHF_REDIRECT_ENTRIES; i++) {
        shf_buf_free(&downloader->shortcuts[i].url);
        shf_buf_free(&downloader->shortcuts[i].location);
    }
    pthread_mutex_destroy(&downloader->lock);
    free(downloader);
}
