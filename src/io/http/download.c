/* Streams a remote object: the reader's side of a download. */
#include "io/http/download_loop.h"
#include "io/location.h"
#include "util/error.h"
#include "util/util.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    BEYOND_SPAN = 64 << 10,

    /* Many spans are fetched in parallel, so a span of up to this many `part-size`s is one request.
     * So is this much of a shard that is read in order, with `part-size=auto`. */
    PARTS_PER_LONG_RANGE = 8
};

typedef struct download_stream {
    shf_stream base;
    shf_downloader *downloader;
    shf_location location;
    shf_download download;
} download_stream;

static shf_status build_request(shf_request *out, download_stream *self, const shf_reply *denial,
                                shf_error *err) {
    shf_request_params params = {.denial = denial};
    return self->location.scheme->build_request(out, &self->location, self->base.io, &params, err);
}

/* The next functions are called with the downloader locked, and may unlock it for a while. */

/* If `wanted` is not 0, waits briefly for the bytes up to that offset, which saves many
 * wake-ups. */
static shf_status wait_for_event(download_stream *self, uint64_t wanted, shf_error *err) {
    shf_download *download = &self->download;
    shf_io *io = self->base.io;
    struct pollfd event = {download->event, POLLIN, 0};
    eventfd_t count;
    if (download->out_of_memory)
        return shf_error_nomem(err);
    download->reader_waiting = true;
    download->wanted = wanted;
    pthread_mutex_unlock(&self->downloader->lock);
    shf_status status = wanted ? shf_cancel_poll(io->cancel, &event, 1, 2 * SHF_MILLISECOND, err)
                               : shf_io_wait(io, &event, 1, err);
    eventfd_read(download->event, &count);
    pthread_mutex_lock(&self->downloader->lock);
    return status;
}

/* Renewal may run a command, so it happens on the reader's thread. Returns SHF_SKIP if the denied
 * request would be sent unchanged. */
static shf_status renew_request(download_stream *self, const shf_reply *denial, shf_error *err) {
    shf_request fresh = {0};
    pthread_mutex_unlock(&self->downloader->lock);
    shf_status status = build_request(&fresh, self, denial, err);
    pthread_mutex_lock(&self->downloader->lock);
    if (!status && denial && shf_request_same(&fresh, &self->download.request) &&
        self->download.first->generation == self->download.generation) {
        status = SHF_SKIP;
        if (fresh.search_failure.size && !self->download.request.search_failure.size)
            shf_error_append(&self->download.first->error, " (%s)", fresh.search_failure.data);
    }
    shf_request_free(status ? &fresh : &self->download.request);
    if (!status) {
        self->download.request = fresh;
        self->download.generation++;
    }
    return status;
}

/* Handles a first range that has failed or been denied. Returns SHF_OK if it is being retried. */
static shf_status retry_if_denied(download_stream *self, shf_error *err) {
    shf_range_request *first = self->download.first;
    shf_status status = first->state == SHF_RANGE_DENIED && first->renewals < SHF_MAX_RENEWALS
                            ? renew_request(self, &first->transfer.reply, err)
                            : SHF_SKIP;
    if (status)
        return status == SHF_SKIP ? shf_error_copy(err, &first->error) : status;
    first->renewals++;
    for (shf_range_request *range = first; range; range = range->next)
        if (range->state == SHF_RANGE_DENIED) {
            range->state = SHF_RANGE_WAITING;
            shf_buf_cut(&range->retry.redirect_url, 0);
        }
    shf_downloader_wake(self->downloader);
    return SHF_OK;
}

/* A full range is kept until its request has ended, so that its connection can be reused. */
static bool is_passed(const shf_range_request *range, uint64_t position) {
    return position >= range->end &&
           (range->state != SHF_RANGE_RUNNING || range->filled < range->end);
}

/* Drops the ranges that are behind the position. After a jump, reading ahead starts small again. */
static void drop_passed_ranges(download_stream *self) {
    shf_download *download = &self->download;
    uint64_t position = self->base.position;
    bool jumped = position > download->requested ||
                  position < (download->first ? download->first->start : download->requested);
    while (download->first && (jumped || is_passed(download->first, position))) {
        if (download->has_long_ranges && !jumped)
            shf_downloader_trim_limit(self->downloader);
        shf_downloader_drop_first(self->downloader, download);
        download->max_ranges = shf_min(download->max_ranges + 1, download->fair_share);
        download->range_size = shf_min(2 * download->range_size, download->full_range_size);
    }
    if (position >= download->limit) {
        download->limit = position + BEYOND_SPAN;
        shf_downloader_wake(self->downloader);
    }
    if (jumped) {
        download->requested = position;
        download->max_ranges = 1;
        if (!download->is_span)
            download->range_size = shf_part_size(self->base.io->config);
        shf_downloader_wake(self->downloader);
    }
}

/* All the bytes of a long read are sure to be wanted, so they are requested together. */
static void make_room_for_read(download_stream *self, size_t size) {
    shf_download *download = &self->download;
    size_t ranges = shf_min(size / download->range_size + 1, download->fair_share);
    if (ranges <= download->max_ranges)
        return;
    download->max_ranges = ranges;
    shf_downloader_wake(self->downloader);
}

/* Waits until the first range has the byte at the position. Returns SHF_END at the object's end. */
static shf_status wait_for_bytes(download_stream *self, size_t size, shf_error *err) {
    shf_download *download = &self->download;
    uint64_t position = self->base.position, stale_at = download->request.credentials.stale_at;
    if (stale_at && shf_now() >= stale_at)
        SHF_TRY(renew_request(self, NULL, err));
    for (uint64_t wanted = position + size;; wanted = 0) {
        if (download->supports_ranges && position < download->size)
            drop_passed_ranges(self);
        make_room_for_read(self, size);
        const shf_range_request *first = download->first;
        if (position >= download->size || (!download->supports_ranges && position >= first->end))
            return SHF_END;
        if (first && position < first->filled)
            return SHF_OK;
        SHF_TRY(first && first->state >= SHF_RANGE_DENIED ? retry_if_denied(self, err)
                                                          : wait_for_event(self, wanted, err));
    }
}

static shf_status download_read(shf_stream *base, const struct iovec *iov, int count, size_t *got,
                                shf_error *err) {
    download_stream *self = (download_stream *)base;
    (void)count;
    pthread_mutex_lock(&self->downloader->lock);
    shf_status status = wait_for_bytes(self, iov->iov_len, err);
    if (!status) {
        shf_range_request *first = self->download.first;
        size_t at = (base->position - first->start) % first->capacity;
        *got = shf_min(shf_min(iov->iov_len, first->filled - base->position), first->capacity - at);
        pthread_mutex_unlock(&self->downloader->lock);
        memcpy(iov->iov_base, first->ring + at, *got);
        pthread_mutex_lock(&self->downloader->lock);
        if (!self->download.supports_ranges)
            first->consumed = base->position + *got;
        if (first->paused)
            shf_downloader_wake(self->downloader);
    }
    pthread_mutex_unlock(&self->downloader->lock);
    return status == SHF_END ? SHF_OK : status;
}

static void download_close(shf_stream *base) {
    download_stream *self = (download_stream *)base;
    shf_download *download = &self->download;
    if (self->downloader) {
        pthread_mutex_lock(&self->downloader->lock);
        while (download->first)
            shf_downloader_drop_first(self->downloader, download);
        shf_download **link = &self->downloader->downloads;
        while (*link != download)
            link = &(*link)->next;
        *link = download->next;
        pthread_mutex_unlock(&self->downloader->lock);
    }
    if (download->event >= 0)
        close(download->event);
    shf_request_free(&download->request);
    shf_buf_free(&download->redirect_url);
    shf_location_free(&self->location);
}

/* The first reply gives the size, and shows whether the server does ranges. */
static shf_status wait_for_first_reply(download_stream *self, shf_error *err) {
    shf_download *download = &self->download, **link = &self->downloader->downloads;
    shf_status status = SHF_OK;
    pthread_mutex_lock(&self->downloader->lock);
    while (*link)
        link = &(*link)->next;
    *link = download;
    shf_downloader_wake(self->downloader);
    while (!status && !download->has_reply)
        status = download->first && download->first->state >= SHF_RANGE_DENIED
                     ? retry_if_denied(self, err)
                     : wait_for_event(self, 0, err);
    download->fail_fast = false;
    self->base.size = download->size;
    self->base.seekable = download->supports_ranges;
    self->base.identity = download->identity;
    self->base.changed_at = download->changed_at;
    pthread_mutex_unlock(&self->downloader->lock);
    return status;
}

/* A span that is too long for one request is spread over half of the connections. */
static uint64_t choose_range_size(const shf_io *io) {
    uint64_t part = shf_part_size(io->config), longest = PARTS_PER_LONG_RANGE * part;
    if (!io->span_to)
        return io->in_order ? longest : part;
    uint64_t span = io->span_to - io->span_from;
    if (span <= longest)
        return longest;
    return shf_max(part, shf_min(2 * span / io->config->connections, longest));
}

shf_status shf_download_open(shf_stream **out, shf_io *io, shf_location *location, shf_error *err) {
    static const shf_stream_ops ops = {download_read, download_close, false};
    download_stream *self = shf_stream_create(sizeof *self, &ops, io);
    if (!self)
        return shf_error_nomem(err);
    shf_download *download = &self->download;
    self->base.rereadable = self->base.remote = true;
    self->location = *location;
    *location = (shf_location){0};
    download->is_active = io->is_active;
    download->queued_at = io->queued_at;
    download->fail_fast = io->fail_fast;
    download->requested = self->base.position = io->span_to ? io->span_from : 0;
    download->limit = io->span_to ? io->span_to : UINT64_MAX;
    download->has_mirror = io->fail_fast || io->mirror_count > 0;
    download->is_span = io->span_to != 0;
    download->has_long_ranges = io->in_order && !download->is_span;
    download->range_size = download->full_range_size = choose_range_size(io);
    download->fair_share =
        shf_max(io->config->connections / (io->span_to ? 1 : io->concurrent_shards + 1), 2);
    download->max_ranges = download->is_span ? 2 : download->fair_share;
    download->event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    shf_status status = download->event < 0
                            ? shf_error_os(err, errno, "cannot make an event descriptor")
                            : build_request(&download->request, self, NULL, err);
    if (!status)
        status = shf_downloader_get(&self->downloader, io->context, err);
    if (!status)
        status = wait_for_first_reply(self, err);
    return shf_stream_finish_open(out, &self->base, status);
}
