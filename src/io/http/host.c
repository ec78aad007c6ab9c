/* Paces the requests to a host that throttles, and tells which of its requests are late.
 *
 * The pace is a gap between the starts of requests. A refusal widens it and a success narrows it,
 * by factors that balance at one refusal for every three successes. Ranks that share a limit each
 * find their own share of it in that way, without talking to each other. */
#include "io/http/host.h"

#include "util/random.h"
#include "util/util.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

#define FIRST_GAP (10 * SHF_MILLISECOND)
#define MIN_GAP (SHF_MILLISECOND / 2)
#define MAX_GAP (10 * SHF_SECOND)
#define DOUBLING_BELOW (100 * SHF_MILLISECOND)
#define GAP_AFTER_REFUSAL 1.25
#define GAP_AFTER_SUCCESS 0.93
#define SERVED_LATELY (20 * SHF_SECOND)
#define NOTICE_GAP (60 * SHF_SECOND)

#define MIN_LATENESS (100 * SHF_MILLISECOND)

/* If no later request has got ahead, the whole network or this process may have paused. */
#define EXTRA_LATENESS_ALONE (500 * SHF_MILLISECOND)

enum {
    MIN_TIMINGS = 8,
    MIN_TIMED_BODY = 64 << 10,
    SLOW_BODY_FACTOR = 3,

    /* One request in so many may be repeated; and so many may be at once, as at the start. */
    REQUESTS_PER_REPEAT = 25,
    REPEATS_AT_ONCE = 4
};

struct shf_host {
    shf_host *next;
    uint64_t origin_hash;
    atomic_bool reached;

    pthread_mutex_t lock; /* guards the rest */
    uint64_t gap;         /* 0 while the host is not throttling */
    uint64_t started_at, widened_at, served_at, noticed_at;

    uint64_t timings;
    double first_byte_time, first_byte_deviation, time_per_byte; /* moving means */
    uint64_t newest_answered, newest_finished;                   /* when those requests began */
    uint64_t repeat_debt;                                        /* in requests */
};

void shf_hosts_init(shf_hosts *hosts) {
    hosts->first = NULL;
    pthread_mutex_init(&hosts->lock, NULL);
}

void shf_hosts_destroy(shf_hosts *hosts) {
    while (hosts->first) {
        shf_host *next = hosts->first->next;
        pthread_mutex_destroy(&hosts->first->lock);
        free(hosts->first);
        hosts->first = next;
    }
    pthread_mutex_destroy(&hosts->lock);
}

shf_host *shf_hosts_find(shf_hosts *hosts, const char *url) {
    const char *slashes = strstr(url, "//"), *name = slashes ? slashes + 2 : url;
    uint64_t hash = shf_hash(name, strcspn(name, "/?"));
    pthread_mutex_lock(&hosts->lock);
    shf_host **link = &hosts->first;
    while (*link && (*link)->origin_hash != hash)
        link = &(*link)->next;
    if (!*link && (*link = calloc(1, sizeof **link))) {
        (*link)->origin_hash = hash;
        pthread_mutex_init(&(*link)->lock, NULL);
    }
    shf_host *host = *link;
    pthread_mutex_unlock(&hosts->lock);
    return host;
}

void shf_host_set_reached(shf_host *host) {
    host->reached = true;
}

bool shf_host_is_reached(shf_host *host) {
    return host->reached;
}

uint64_t shf_host_take_turn(shf_host *host, uint64_t now) {
    pthread_mutex_lock(&host->lock);
    uint64_t due = host->started_at + host->gap;
    bool may_start = !host->gap || now >= due;
    if (may_start)
        host->started_at = now;
    pthread_mutex_unlock(&host->lock);
    return may_start ? 0 : due;
}

void shf_host_served(shf_host *host) {
    pthread_mutex_lock(&host->lock);
    host->served_at = shf_now();
    host->gap = host->gap < MIN_GAP ? 0 : (uint64_t)((double)host->gap * GAP_AFTER_SUCCESS);
    pthread_mutex_unlock(&host->lock);
}

static uint64_t wider_gap(const shf_host *host) {
    if (host->gap < DOUBLING_BELOW && host->served_at < host->widened_at)
        return shf_max(2 * host->gap, FIRST_GAP);
    if (!host->gap)
        return FIRST_GAP;
    return shf_min((uint64_t)((double)host->gap * GAP_AFTER_REFUSAL), MAX_GAP);
}

/* Requests that were sent before the gap last widened say nothing about the new gap. */
bool shf_host_throttled(shf_host *host, uint64_t began_at) {
    pthread_mutex_lock(&host->lock);
    uint64_t now = shf_now();
    bool is_serving = host->served_at && now - host->served_at < SERVED_LATELY;
    if (began_at >= host->widened_at && (is_serving || host->gap < DOUBLING_BELOW)) {
        host->gap = wider_gap(host);
        host->widened_at = now;
    }
    pthread_mutex_unlock(&host->lock);
    return is_serving;
}

bool shf_host_take_notice(shf_host *host) {
    pthread_mutex_lock(&host->lock);
    uint64_t now = shf_now();
    bool is_due = !host->noticed_at || now - host->noticed_at >= NOTICE_GAP;
    if (is_due)
        host->noticed_at = now;
    pthread_mutex_unlock(&host->lock);
    return is_due;
}

/* A plain mean of the first few values, and then a moving one. */
static void add_to_mean(double *mean, double value, uint64_t count) {
    *mean += (value - *mean) / (double)shf_min(count, 16);
}

static double first_byte_limit(const shf_host *host) {
    return fmax(2 * host->first_byte_time + 4 * host->first_byte_deviation, MIN_LATENESS);
}

/* One very late request must not hide those that follow it, so its time is capped. */
void shf_host_time_first_byte(shf_host *host, uint64_t began_at, uint64_t now) {
    pthread_mutex_lock(&host->lock);
    double time = (double)(now - began_at);
    if (++host->timings > MIN_TIMINGS)
        time = fmin(time, 2 * first_byte_limit(host));
    add_to_mean(&host->first_byte_time, time, host->timings);
    add_to_mean(&host->first_byte_deviation, fabs(time - host->first_byte_time), host->timings);
    host->newest_answered = shf_max(host->newest_answered, began_at);
    if (host->repeat_debt)
        host->repeat_debt--;
    pthread_mutex_unlock(&host->lock);
}

void shf_host_time_body(shf_host *host, uint64_t began_at, uint64_t duration, uint64_t bytes) {
    pthread_mutex_lock(&host->lock);
    if (bytes >= MIN_TIMED_BODY)
        add_to_mean(&host->time_per_byte, (double)duration / (double)bytes,
                    host->time_per_byte > 0 ? MIN_TIMINGS : 1);
    host->newest_finished = shf_max(host->newest_finished, began_at);
    pthread_mutex_unlock(&host->lock);
}

uint64_t shf_host_late_after(shf_host *host, uint64_t began_at, bool has_first_byte,
                             uint64_t bytes) {
    pthread_mutex_lock(&host->lock);
    bool is_known = host->timings >= MIN_TIMINGS && (!has_first_byte || host->time_per_byte > 0);
    bool has_room = host->repeat_debt <= (uint64_t)(REPEATS_AT_ONCE - 1) * REQUESTS_PER_REPEAT;
    bool may_be_late = is_known && has_room && !host->gap;
    double limit = first_byte_limit(host);
    if (has_first_byte)
        limit += SLOW_BODY_FACTOR * host->time_per_byte * (double)(bytes + MIN_TIMED_BODY);
    if ((has_first_byte ? host->newest_finished : host->newest_answered) <= began_at)
        limit += EXTRA_LATENESS_ALONE;
    pthread_mutex_unlock(&host->lock);
    return may_be_late ? (uint64_t)limit : UINT64_MAX;
}

void shf_host_count_repeat(shf_host *host) {
    pthread_mutex_lock(&host->lock);
    host->repeat_debt += REQUESTS_PER_REPEAT;
    pthread_mutex_unlock(&host->lock);
}
