/* Cancellation that can interrupt a wait. */
#pragma once

#include "util/error.h"

#include <poll.h>
#include <stdatomic.h>

#define SHF_FOREVER UINT64_MAX

/* A context has one of these. Each reader has a child of it, with which it stops only its own
 * reads. */
typedef struct shf_cancel {
    atomic_bool fired;
    int fd;
    const struct shf_cancel *parent; /* has no parent itself */
} shf_cancel;

/* Call shf_cancel_destroy() even if this fails. */
shf_status shf_cancel_init(shf_cancel *cancel, const shf_cancel *parent, shf_error *err);

/* For a child of which there may be thousands. It takes no descriptor, so a wait notices it only
 * after a few milliseconds. */
void shf_cancel_init_polled(shf_cancel *cancel, const shf_cancel *parent);
void shf_cancel_destroy(shf_cancel *cancel);

/* Safe in a signal handler. */
void shf_cancel_fire(shf_cancel *cancel);

static inline bool shf_cancel_fired(const shf_cancel *cancel) {
    return atomic_load_explicit(&cancel->fired, memory_order_relaxed) ||
           (cancel->parent && atomic_load_explicit(&cancel->parent->fired, memory_order_relaxed));
}

static inline shf_status shf_cancel_check(const shf_cancel *cancel, shf_error *err) {
    return shf_cancel_fired(cancel) ? shf_fail(err, SHF_ERR_CANCELLED, "cancelled") : SHF_OK;
}

/* poll() on up to two descriptors, for up to `nanoseconds`. It may return early with none ready. */
shf_status shf_cancel_poll(const shf_cancel *cancel, struct pollfd *fds, size_t count,
                           uint64_t nanoseconds, shf_error *err);

shf_status shf_cancel_sleep(const shf_cancel *cancel, uint64_t nanoseconds, shf_error *err);

/* A long wait must call shf_wait_tick(), which runs the thread's shf_thread_on_wait() callback when
 * that is due. shf_wait_slice() returns the nanoseconds until then, or SHF_FOREVER. */
uint64_t shf_wait_slice(void);
void shf_wait_tick(void);
