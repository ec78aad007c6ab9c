/* Pairs a flag with a descriptor, so that poll() wakes when the flag is set. */
#include "core/cancel.h"

#include "util/util.h"

#include <shardfeed/context.h>

#include <sys/eventfd.h>
#include <unistd.h>

#define TICK (100 * SHF_MILLISECOND)
#define POLLED_WAIT (10 * SHF_MILLISECOND)

static _Thread_local struct {
    shf_wait_fn callback;
    void *user;
    uint64_t due;
} on_wait;

void shf_thread_on_wait(shf_wait_fn callback, void *user) {
    on_wait.callback = callback;
    on_wait.user = user;
}

uint64_t shf_wait_slice(void) {
    if (!on_wait.callback)
        return SHF_FOREVER;
    uint64_t now = shf_now();
    return on_wait.due - shf_min(on_wait.due, now);
}

void shf_wait_tick(void) {
    if (shf_wait_slice())
        return;
    on_wait.due = shf_now() + TICK;
    on_wait.callback(on_wait.user);
}

void shf_cancel_init_polled(shf_cancel *cancel, const shf_cancel *parent) {
    atomic_init(&cancel->fired, false);
    cancel->parent = parent;
    cancel->fd = -1;
}

shf_status shf_cancel_init(shf_cancel *cancel, const shf_cancel *parent, shf_error *err) {
    shf_cancel_init_polled(cancel, parent);
    cancel->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return cancel->fd < 0 ? shf_error_os(err, errno, "cannot make an event descriptor") : SHF_OK;
}

void shf_cancel_destroy(shf_cancel *cancel) {
    if (cancel->fd >= 0)
        close(cancel->fd);
}

void shf_cancel_fire(shf_cancel *cancel) {
    int saved = errno;
    atomic_store(&cancel->fired, true);
    if (cancel->fd >= 0)
        eventfd_write(cancel->fd, 1);
    errno = saved;
}

shf_status shf_cancel_poll(const shf_cancel *cancel, struct pollfd *fds, size_t count,
                           uint64_t nanoseconds, shf_error *err) {
    shf_wait_tick();
    nanoseconds = shf_min(nanoseconds, shf_wait_slice());
    if (cancel->fd < 0)
        nanoseconds = shf_min(nanoseconds, POLLED_WAIT);
    struct pollfd all[4] = {{cancel->fd, POLLIN, 0},
                            {cancel->parent ? cancel->parent->fd : -1, POLLIN, 0}};
    for (size_t i = 0; i < count; i++)
        all[2 + i] = (struct pollfd){fds[i].fd, fds[i].events, 0};
    struct timespec limit = {(time_t)(nanoseconds / SHF_SECOND), (long)(nanoseconds % SHF_SECOND)};
    if (ppoll(all, 2 + count, nanoseconds == SHF_FOREVER ? NULL : &limit, NULL) < 0 &&
        errno != EINTR)
        return shf_error_os(err, errno, "cannot wait");
    for (size_t i = 0; i < count; i++)
        fds[i].revents = all[2 + i].revents;
    return shf_cancel_check(cancel, err);
}

shf_status shf_cancel_sleep(const shf_cancel *cancel, uint64_t nanoseconds, shf_error *err) {
    for (uint64_t now = shf_now(), end = now + nanoseconds; now < end; now = shf_now())
        SHF_TRY(shf_cancel_poll(cancel, NULL, 0, end - now, err));
    return SHF_OK;
}
