/* A warning that a reading thread leaves for the caller's thread, which delivers it even while it
 * waits. Other warnings travel with the samples, so they would come only after the wait. */
#pragma once

#include <shardfeed/context.h>

#include <pthread.h>
#include <stdatomic.h>

typedef struct shf_notice {
    pthread_mutex_t lock;
    atomic_bool is_pending;
    shf_error warning;
} shf_notice;

/* Safe from any thread. Replaces a notice that has not been delivered. */
void shf_notice_post(shf_context *context, const shf_error *warning);

/* Does nothing on the library's own threads. No lock may be held. */
void shf_notice_deliver(shf_context *context);

/* Has the caller's thread deliver notices while it waits for `pool`. */
struct shf_thread_pool;
void shf_notice_deliver_during_waits(shf_context *context, struct shf_thread_pool *pool);
