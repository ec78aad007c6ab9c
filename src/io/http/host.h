/* What a context has learnt about each server: whether it exists, how many requests a second it
 * takes, and how long they usually last. Every function is safe from any thread. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct shf_host shf_host;

typedef struct shf_hosts {
    pthread_mutex_t lock;
    shf_host *first;
} shf_hosts;

void shf_hosts_init(shf_hosts *hosts);
void shf_hosts_destroy(shf_hosts *hosts);

/* Finds or adds the host of a URL, which lives as long as `hosts`. NULL when out of memory. */
shf_host *shf_hosts_find(shf_hosts *hosts, const char *url);

void shf_host_set_reached(shf_host *host);
bool shf_host_is_reached(shf_host *host);

/* Returns 0 if a request may start now, and counts it as started. Otherwise returns when to ask
 * again. */
uint64_t shf_host_take_turn(shf_host *host, uint64_t now);

/* Records that the host served a request. */
void shf_host_served(shf_host *host);

/* Records that the host told a request, sent at `began_at`, to slow down. Returns whether it has
 * served others lately, so that this is a limit on the rate and not an outage. */
bool shf_host_throttled(shf_host *host, uint64_t began_at);

/* Whether it is time to tell the user about an outage again. If so, counts that as done. */
bool shf_host_take_notice(shf_host *host);

/* Record how long a range took to its first byte, and from there to its last. */
void shf_host_time_first_byte(shf_host *host, uint64_t began_at, uint64_t now);
void shf_host_time_body(shf_host *host, uint64_t began_at, uint64_t duration, uint64_t bytes);

/* Returns how long after `began_at` a request that has received only `bytes` is late, or UINT64_MAX
 * if that is not known, if the host is throttling, or if too many have been repeated. */
uint64_t shf_host_late_after(shf_host *host, uint64_t began_at, bool has_first_byte,
                             uint64_t bytes);

/* Records that a late request is being sent again. */
void shf_host_count_repeat(shf_host *host);
