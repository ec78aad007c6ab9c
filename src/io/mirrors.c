/* Tries mirrors in turn, when an object is opened and when its stream fails in the middle. */
#include "io/mirrors.h"

#include "io/url.h"
#include "util/error.h"
#include "util/util.h"

static bool mirror_could_help(const shf_error *err) {
    return err->status != SHF_ERR_CANCELLED && err->status != SHF_ERR_NOMEM &&
           err->os_error != ESTALE;
}

shf_status shf_mirror_urls(shf_strings *out, const shf_strings *prefixes, const char *url,
                           shf_error *err) {
    if (!prefixes || !shf_starts_with(url, prefixes->items[0]))
        return shf_strings_add(out, url, strlen(url), err);
    SHF_AUTO_BUF full = {0};
    for (size_t i = 0; i < prefixes->count; i++) {
        shf_buf_set(&full, prefixes->items[i]);
        shf_buf_add_text(&full, url + strlen(prefixes->items[0]));
        SHF_TRY(shf_strings_add_buf(out, &full, err));
    }
    return SHF_OK;
}

/* Sets `*worth_retrying` if some mirror failed in a way that may not last. */
static shf_status try_each(shf_mirrors *mirrors, shf_io *io, shf_mirror_fn attempt, void *user,
                           bool *worth_retrying, shf_error *err) {
    shf_error later;
    for (size_t tried = 0; tried < mirrors->count; tried++) {
        size_t index = (mirrors->current + tried) % mirrors->count;
        const char *url = mirrors->urls[index];
        shf_error *error = tried ? &later : err;
        io->mirrors = mirrors->urls + index + 1;
        io->mirror_count = mirrors->count - index - 1;
        shf_status status = attempt(io, url, index, user, error);
        io->mirror_count = 0;
        if (!status) {
            mirrors->current = index;
            return SHF_OK;
        }
        shf_error_locate(error, url, -1, NULL);
        if (!mirror_could_help(error)) {
            *worth_retrying = false;
            return shf_error_copy(err, error);
        }
        if (status == SHF_ERR_IO && shf_url_is_remote(url))
            *worth_retrying = true;
        if (tried)
            shf_error_append(err, ". Its mirror failed too: %s", later.message);
    }
    return err->status;
}

shf_status shf_try_mirrors(shf_mirrors *mirrors, shf_io *io, shf_mirror_fn attempt, void *user,
                           shf_error *err) {
    bool worth_retrying = false, several = mirrors->count > 1;
    io->fail_fast = several;
    shf_status status = try_each(mirrors, io, attempt, user, &worth_retrying, err);
    io->fail_fast = false;
    if (status && several && worth_retrying)
        status = try_each(mirrors, io, attempt, user, &worth_retrying, err);
    return status;
}

enum { OVERLAP = 4096 };

typedef struct failover_stream {
    shf_stream base;
    shf_stream *current;
    shf_mirrors untried;
    char recent[OVERLAP]; /* the last bytes that were returned */
    uint64_t recent_at, recent_size;
} failover_stream;

/* Mirrors have ETags of their own, so the evidence is the size and the bytes around the break. */
static bool has_same_bytes(const failover_stream *self, shf_stream *other) {
    shf_error ignored;
    if (other->size != self->base.size || shf_stream_seek(other, self->recent_at, &ignored))
        return false;
    char theirs[OVERLAP];
    size_t size = 0;
    for (size_t got = 1; got && size < self->recent_size; size += got)
        shf_stream_read_uncounted(other, &(struct iovec){theirs + size, self->recent_size - size},
                                  1, &got, &ignored);
    return size == self->recent_size && memcmp(theirs, self->recent, size) == 0;
}

static shf_status switch_to(shf_io *io, const char *url, size_t index, void *user, shf_error *err) {
    failover_stream *self = user;
    shf_stream *other;
    (void)index;
    SHF_TRY(shf_stream_open(&other, io, url, err));
    if (!has_same_bytes(self, other)) {
        shf_stream_close(other);
        return shf_fail(err, SHF_ERR_FORMAT, "this mirror has other bytes");
    }
    shf_stream_close(self->current);
    self->current = other;
    return SHF_OK;
}

static bool switch_mirror(failover_stream *self) {
    shf_mirrors *untried = &self->untried;
    shf_error ignored;
    if (!untried->count || shf_try_mirrors(untried, self->base.io, switch_to, self, &ignored))
        return false;
    size_t used = untried->current + 1;
    *untried = (shf_mirrors){.urls = untried->urls + used, .count = untried->count - used};
    return true;
}

static shf_status failover_read(shf_stream *base, const struct iovec *parts, int count, size_t *got,
                                shf_error *err) {
    failover_stream *self = (failover_stream *)base;
    shf_status status;
    (void)count;
    do {
        shf_stream *current = self->current;
        status = !current->seekable && base->position < current->position
                     ? shf_fail(err, SHF_ERR_IO, "its mirror cannot go back; read the shard again")
                     : shf_stream_seek(current, base->position, err);
        if (!status)
            status = shf_stream_read_uncounted(current, parts, 1, got, err);
    } while (status && mirror_could_help(err) && switch_mirror(self));
    if (*got) {
        self->recent_size = shf_min(*got, OVERLAP);
        self->recent_at = base->position + *got - self->recent_size;
        memcpy(self->recent, (char *)parts->iov_base + *got - self->recent_size, self->recent_size);
    }
    return status;
}

static void failover_close(shf_stream *base) {
    shf_stream_close(((failover_stream *)base)->current);
}

shf_status shf_open_with_failover(shf_stream **out, shf_io *io, const char *url, shf_error *err) {
    static const shf_stream_ops ops = {failover_read, failover_close, false};
    uint64_t start = shf_now(), read_time = io->read_time;
    shf_status status = shf_stream_open(out, io, url, err);
    io->read_time = read_time + shf_now() - start;
    if (status || !io->mirror_count || (*out)->size == SHF_UNKNOWN)
        return status;
    shf_stream *inner = *out;
    failover_stream *self = shf_stream_create(sizeof *self, &ops, io);
    *out = (shf_stream *)self;
    if (!self) {
        shf_stream_close(inner);
        return shf_error_nomem(err);
    }
    self->base = *inner;
    self->base.ops = &ops;
    self->current = inner;
    self->untried = (shf_mirrors){.urls = io->mirrors, .count = io->mirror_count};
    return SHF_OK;
}

shf_status shf_open_span(shf_stream **out, shf_io *io, const char *url, uint64_t from, uint64_t to,
                         shf_error *err) {
    io->span_from = from;
    io->span_to = to;
    shf_status status = shf_open_with_failover(out, io, url, err);
    io->span_to = 0;
    return status;
}
