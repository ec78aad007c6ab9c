/* Decides which parts to request next, and drives libcurl. */
#include "io/http/download_loop.h"

#include "util/error.h"
#include "util/util.h"

#include <stdlib.h>

/* A full ring must still have room for what libcurl holds back, which can be a whole buffer. */
#define RING_LEAST (512 * SHF_KIB)
#define LONGEST_SLEEP SHF_SECOND

/* A few connections to a server that is near and fast beat many, whose bytes would leave the
 * processor's cache before they are read. So the window opens only while requests are slow. */
#define SLOW (25 * SHF_MILLISECOND)
enum { WINDOW_LEAST = 3 };

/* Spans are many, and are fetched side by side, so one of up to so many parts is one request. */
enum { SPAN_PARTS = 8 };

void shf_pump_drop_first(shf_pump *pump, shf_download *download) {
    shf_part *part = download->first;
    download->first = part->next;
    download->count--;
    part->download = NULL;
    part->next = pump->dropped;
    pump->dropped = part;
    shf_pump_wake(pump);
}

static void free_dropped(shf_pump *pump) {
    while (pump->dropped) {
        shf_part *part = pump->dropped;
        pump->dropped = part->next;
        pump->parts--;
        pthread_mutex_unlock(&pump->lock);
        if (part->state == SHF_PART_RUNNING)
            curl_multi_remove_handle(pump->multi, part->exchange.easy);
        shf_exchange_free(&part->exchange);
        shf_buf_free(&part->tries.location);
        shf_block_free(part->ring);
        free(part);
        pthread_mutex_lock(&pump->lock);
    }
}

static bool wants_a_part(const shf_download *download) {
    if (download->starved || download->count >= download->allowed)
        return false;
    if (!download->known)
        return !download->count;
    return download->ranged && download->requested < shf_min(download->size, download->limit);
}

/* A download with no part always gets one, so none can block another. Then come the shards that are
 * being read, evenly; and only when those are fully requested, the next in line. */
static shf_download *choose(const shf_pump *pump) {
    shf_download *neediest = NULL, *next_in_line = NULL;
    for (shf_download *each = pump->downloads; each; each = each->next) {
        if (!wants_a_part(each))
            continue;
        if (!each->count)
            return each;
        if (each->on_stage && !atomic_load(each->on_stage))
            next_in_line = next_in_line ? next_in_line : each;
        else if (!neediest || each->count < neediest->count)
            neediest = each;
    }
    if (pump->parts >= shf_min(pump->window, pump->context->config->connections))
        return NULL;
    return neediest ? neediest : next_in_line;
}

static void add_part(shf_pump *pump, shf_download *download) {
    uint64_t start = download->requested, size = pump->context->config->part_size;
    if (download->limit != UINT64_MAX)
        size = shf_min(SPAN_PARTS * size, download->limit - start);
    size_t capacity =
        download->known ? shf_min(size, download->size - start) : shf_max(size, RING_LEAST);
    shf_part *part = calloc(1, sizeof *part);
    if (part && !(part->ring = shf_block_new(&pump->cache, capacity))) {
        free(part);
        part = NULL;
    }
    if (!part) {
        download->starved = true;
        shf_download_notify(download);
        return;
    }
    part->pump = pump;
    part->download = download;
    part->capacity = capacity;
    part->start = part->taken = part->filled = start;
    download->requested = part->end = start + shf_min(size, capacity);
    shf_buf_set(&part->tries.location, shf_buf_text(&download->location));
    *(download->first ? &download->last->next : &download->first) = part;
    download->last = part;
    download->count++;
    pump->parts++;
}

static void finish(shf_pump *pump, shf_part *part, CURLcode result) {
    curl_multi_remove_handle(pump->multi, part->exchange.easy);
    part->state = SHF_PART_DONE;
    if (!result && shf_now() - part->began_at < SLOW / 3 && pump->window > WINDOW_LEAST)
        pump->window--;
    if (part->download)
        shf_part_finish(part, result);
}

/* Starts a part that is due, and ends one that has stalled. Returns when it next needs a look. */
static uint64_t tend(shf_pump *pump, shf_part *part, uint64_t now) {
    uint64_t patience = pump->context->config->stall_timeout;
    if (part->state == SHF_PART_RUNNING && !part->paused &&
        now > shf_add_capped(part->moved_at, patience))
        finish(pump, part, CURLE_ABORTED_BY_CALLBACK);
    if (part->state == SHF_PART_WAITING && shf_now() >= part->moved_at)
        shf_part_start(part);
    if (part->state == SHF_PART_WAITING)
        return part->moved_at;
    return part->state == SHF_PART_RUNNING && !part->paused
               ? shf_add_capped(part->moved_at, patience)
               : UINT64_MAX;
}

/* Returns when it next needs a look. */
static uint64_t widen(shf_pump *pump, const shf_part *part, uint64_t now) {
    if (part->state != SHF_PART_RUNNING || pump->window >= pump->context->config->connections)
        return UINT64_MAX;
    uint64_t due = shf_max(part->began_at, pump->widened_at) + SLOW;
    if (now >= due) {
        pump->window *= 2;
        pump->widened_at = now;
    }
    return due;
}

/* Resuming calls back at once, so it is done without the lock, one part at a time. */
static bool resume_one(shf_pump *pump) {
    for (shf_download *each = pump->downloads; each; each = each->next) {
        shf_part *part = each->first;
        if (part && part->state == SHF_PART_RUNNING && part->paused &&
            part->filled - part->taken <= part->capacity / 4) {
            part->paused = false;
            part->moved_at = shf_now();
            pthread_mutex_unlock(&pump->lock);
            CURLcode result = curl_easy_pause(part->exchange.easy, CURLPAUSE_CONT);
            pthread_mutex_lock(&pump->lock);
            if (result)
                finish(pump, part, result);
            return true;
        }
    }
    return false;
}

/* Returns how many milliseconds the pump may sleep. */
static int plan(shf_pump *pump) {
    int left;
    for (const CURLMsg *message; (message = curl_multi_info_read(pump->multi, &left));) {
        char *part;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &part);
        finish(pump, (shf_part *)(void *)part, message->data.result);
    }
    bool resumed = resume_one(pump);
    free_dropped(pump);
    for (shf_download *download; (download = choose(pump));)
        add_part(pump, download);
    uint64_t now = shf_now(), until = now + LONGEST_SLEEP;
    for (shf_download *each = pump->downloads; each; each = each->next)
        for (shf_part *part = each->first; part; part = part->next) {
            until = shf_min(until, tend(pump, part, now));
            until = shf_min(until, widen(pump, part, now));
        }
    return resumed || until < now ? 0 : (int)((until - now) / SHF_MILLISECOND) + 1;
}

static void *run(void *argument) {
    shf_pump *pump = argument;
    pthread_mutex_lock(&pump->lock);
    while (!pump->stopping) {
        int running, sleep = plan(pump);
        pthread_mutex_unlock(&pump->lock);
        curl_multi_poll(pump->multi, NULL, 0, sleep, NULL);
        curl_multi_perform(pump->multi, &running);
        pthread_mutex_lock(&pump->lock);
    }
    free_dropped(pump);
    pthread_mutex_unlock(&pump->lock);
    curl_multi_cleanup(pump->multi);
    shf_pool_cache_flush(&pump->cache);
    return NULL;
}

static shf_status start(shf_pump **out, shf_context *context, shf_error *err) {
    shf_pump *pump = calloc(1, sizeof *pump);
    if (!pump || !(pump->multi = curl_multi_init())) {
        free(pump);
        return shf_error_nomem(err);
    }
    pump->context = context;
    pump->window = WINDOW_LEAST;
    pump->cache.pool = context->pool;
    curl_multi_setopt(pump->multi, CURLMOPT_MAXCONNECTS, 2 * (long)context->config->connections);
    pthread_mutex_init(&pump->lock, NULL);
    int code = shf_thread_start(&pump->thread, run, pump);
    if (code) {
        curl_multi_cleanup(pump->multi);
        free(pump);
        return shf_error_os(err, code, "cannot start a thread for downloads");
    }
    *out = pump;
    return SHF_OK;
}

shf_status shf_pump_get(shf_pump **out, shf_context *context, shf_error *err) {
    shf_net *net;
    shf_status status = shf_net_get(&net, context, err);
    if (status)
        return status;
    pthread_mutex_lock(&net->lock);
    status = net->pump ? SHF_OK : start(&net->pump, context, err);
    *out = net->pump;
    pthread_mutex_unlock(&net->lock);
    return status;
}

void shf_pump_free(shf_pump *pump) {
    if (!pump)
        return;
    pthread_mutex_lock(&pump->lock);
    pump->stopping = true;
    shf_pump_wake(pump);
    pthread_mutex_unlock(&pump->lock);
    pthread_join(pump->thread, NULL);
    for (size_t i = 0; i < SHF_SHORTCUTS; i++) {
        shf_buf_free(&pump->shortcuts[i].url);
        shf_buf_free(&pump->shortcuts[i].location);
    }
    pthread_mutex_destroy(&pump->lock);
    free(pump);
}
