/* Caches a shard that is read in spans, in any order, by any number of processes.
 *
 * The entry is a sparse file. It has a place for the whole shard, then a byte for each block that
 * says whether the block is present, then the shard's version, time and size. A block's byte is set
 * only once its data is on the disk. */
#include "io/cache/cache.h"
#include "io/local.h"
#include "util/error.h"
#include "util/util.h"

#include <endian.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PAGE = 4 << 10, BLOCK = 32 << 10, BLOCKS_AT_ONCE = 256, CHUNK = 8 * BLOCK };
enum { TAIL_VERSION, TAIL_TIME, TAIL_SIZE, TAIL_WORDS, TAIL = 8 * TAIL_WORDS };

typedef struct span_stream {
    shf_stream base;
    shf_cache_entry entry;
    int fd;
    uint64_t wanted_to;
    uint64_t cached_from, cached_to; /* known to be in the entry */
    shf_stream *source;
    bool bypassed; /* the entry cannot be written to */
    char url[];
} span_stream;

static uint64_t entry_size(uint64_t size) {
    return size + (size + BLOCK - 1) / BLOCK + TAIL;
}

static shf_status open_source(span_stream *self, uint64_t from, uint64_t to, shf_error *err) {
    shf_io *io = self->base.io;
    io->cached = false;
    io->span_from = from / BLOCK * BLOCK;
    io->span_to = shf_round_up(to, BLOCK);
    shf_status status = shf_stream_open(&self->source, io, self->url, err);
    io->span_to = 0;
    io->cached = true;
    if (status || self->fd < 0 ||
        !shf_identity_differs(self->base.identity, self->source->identity))
        return status;
    unlink(self->entry.whole);
    return shf_error_object_changed(err);
}

static shf_status seek_source(span_stream *self, uint64_t from, uint64_t to, shf_error *err) {
    if (!self->source)
        SHF_TRY(open_source(self, from, to, err));
    return shf_stream_seek(self->source, from, err);
}

/* Copies whole blocks from the source into the entry. */
static shf_status fetch(span_stream *self, uint64_t from, uint64_t to, shf_error *err) {
    char *chunk = malloc(CHUNK);
    shf_status status = chunk ? seek_source(self, from, to, err) : shf_error_nomem(err);
    int code = 0;
    size_t got = 0;
    for (uint64_t at = from; !status && !code && at < to; at += got) {
        status = shf_stream_read_uncounted(
            self->source, &(struct iovec){chunk, shf_min(CHUNK, to - at)}, 1, &got, err);
        if (!status && !got)
            status =
                shf_fail(err, SHF_ERR_IO, "the server gave fewer bytes than the object's size");
        code = shf_write_at(self->fd, chunk, got, at);
    }
    if (!status && !code) {
        size_t blocks = (to - from + BLOCK - 1) / BLOCK;
        memset(chunk, 1, blocks);
        code = fdatasync(self->fd)
                   ? errno
                   : shf_write_at(self->fd, chunk, blocks, self->base.size + from / BLOCK);
    }
    free(chunk);
    shf_stream_close(self->source);
    self->source = NULL;
    shf_cache_report_error(self->base.io->context, code);
    self->bypassed = code != 0;
    return status;
}

/* Takes the space for the missing ones of `count` blocks, whose bytes in the map are `present`. */
static bool reserve_blocks(span_stream *self, uint64_t first, const char *present, size_t count) {
    shf_context *context = self->base.io->context;
    int code = 0;
    for (size_t start = 0, end; start < count && !code; start = end) {
        end = start + 1;
        while (end < count && present[end] == present[start])
            end++;
        uint64_t from = (first + start) * BLOCK,
                 to = shf_min((first + end) * BLOCK, self->base.size);
        if (!present[start])
            code = shf_cache_reserve(context, &self->entry, self->fd, from, to - from);
    }
    shf_cache_report_error(context, code);
    return !code;
}

/* Fetches any blocks that the entry lacks, from the position towards the end of the span. */
static shf_status fetch_missing_blocks(span_stream *self, shf_error *err) {
    uint64_t position = self->base.position, size = self->base.size, first = position / BLOCK;
    uint64_t last = (shf_min(shf_max(self->wanted_to, position + 1), size) - 1) / BLOCK;
    size_t count = shf_min(last + 1 - first, BLOCKS_AT_ONCE);
    char map[BLOCKS_AT_ONCE];
    if (pread(self->fd, map, count, (off_t)(size + first)) != (ssize_t)count)
        memset(map, 0, count);
    const char *first_missing = memchr(map, 0, count), *last_missing = memrchr(map, 0, count);
    self->cached_from = first * BLOCK;
    self->cached_to = shf_min((first + count) * BLOCK, size);
    if (!first_missing) {
        shf_count_shared(self->base.io->context, SHF_COUNT_CACHE_HITS, 1);
        return SHF_OK;
    }
    self->bypassed = !reserve_blocks(self, first, map, count);
    if (self->bypassed)
        return SHF_OK;
    shf_status status =
        fetch(self, (first + (size_t)(first_missing - map)) * BLOCK,
              shf_min((first + (size_t)(last_missing - map) + 1) * BLOCK, size), err);
    self->cached_to = status ? 0 : self->cached_to;
    return status;
}

static shf_status span_read(shf_stream *base, const struct iovec *iov, int count, size_t *got,
                            shf_error *err) {
    span_stream *self = (span_stream *)base;
    uint64_t position = base->position;
    (void)count;
    if (position >= base->size)
        return SHF_OK;
    if (!self->bypassed && (position < self->cached_from || position >= self->cached_to))
        SHF_TRY(fetch_missing_blocks(self, err));
    if (!self->bypassed)
        return shf_cache_read(self->fd, iov, position, self->cached_to, got, err);
    SHF_TRY(seek_source(self, position, shf_max(self->wanted_to, position + 1), err));
    return shf_stream_read_uncounted(self->source, iov, 1, got, err);
}

static void span_close(shf_stream *base) {
    span_stream *self = (span_stream *)base;
    shf_stream_close(self->source);
    if (self->fd >= 0)
        close(self->fd);
}

static shf_identity identity_of_tail(const uint64_t *tail) {
    return (shf_identity){.size = le64toh(tail[TAIL_SIZE]), .version = le64toh(tail[TAIL_VERSION])};
}

static bool open_entry(span_stream *self) {
    struct stat info;
    uint64_t tail[TAIL_WORDS];
    int fd = open(self->entry.whole, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    if (fd < 0 && (errno == EACCES || errno == EROFS))
        fd = open(self->entry.whole, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    if (fd < 0)
        return false;
    if (fstat(fd, &info) || pread(fd, tail, TAIL, info.st_size - TAIL) != TAIL ||
        entry_size(le64toh(tail[TAIL_SIZE])) != (uint64_t)info.st_size ||
        (self->source && shf_identity_differs(identity_of_tail(tail), self->source->identity))) {
        unlink(self->entry.whole);
        close(fd);
        return false;
    }
    futimens(fd, NULL); /* eviction goes by this */
    self->fd = fd;
    self->base.size = le64toh(tail[TAIL_SIZE]);
    self->base.identity = identity_of_tail(tail);
    self->base.changed_at = le64toh(tail[TAIL_TIME]);
    return true;
}

/* Publishes an entry that has no blocks, and closes `fd`. The space for its map is taken at the
 * file's start, since a partial file counts by its size. */
static int publish_empty(span_stream *self, int fd) {
    uint64_t size = self->source->size, end = entry_size(size);
    uint64_t tail[] = {htole64(self->source->identity.version), htole64(self->source->changed_at),
                       htole64(size)};
    int code = shf_cache_reserve(self->base.io->context, &self->entry, fd, 0,
                                 shf_round_up(end - size, PAGE) + PAGE);
    if (!code && ftruncate(fd, 0) != 0)
        code = errno;
    code = code ? shf_cache_publish(&self->entry, fd, code)
                : shf_cache_publish_sparse(&self->entry, fd, tail, TAIL, end - TAIL);
    close(fd);
    return code;
}

static bool create_entry(span_stream *self) {
    shf_context *context = self->base.io->context;
    if (!self->source->seekable)
        return false;
    int fd = shf_cache_wait_for_partial(&self->entry);
    int code = fd < 0 ? errno : 0;
    if (!code && access(self->entry.whole, F_OK) == 0) {
        unlink(self->entry.partial);
        close(fd);
    } else if (!code) {
        code = publish_empty(self, fd);
    }
    shf_cache_report_error(context, code);
    return !code;
}

shf_status shf_cache_open_span(shf_stream **out, shf_io *io, const shf_location *location,
                               const char *url, shf_error *err) {
    static const shf_stream_ops ops = {span_read, span_close, false};
    shf_cache_entry streamed;
    SHF_TRY(shf_cache_entry_init(&streamed, location, "shard", io->config, err));
    if (shf_cache_open_whole(out, io, &streamed, location))
        return SHF_OK;
    span_stream *self = shf_stream_create(sizeof *self + strlen(url) + 1, &ops, io);
    if (!self)
        return shf_error_nomem(err);
    memcpy(self->url, url, strlen(url) + 1);
    self->fd = -1;
    self->base.seekable = self->base.rereadable = self->base.remote = true;
    self->wanted_to = io->span_to;
    shf_status status = shf_cache_entry_init(&self->entry, location, "spans", io->config, err);
    bool has_entry = !status && open_entry(self);
    if (!status && !has_entry) {
        status = open_source(self, io->span_from, io->span_to, err);
        has_entry = !status && create_entry(self) && open_entry(self);
    }
    if (has_entry) {
        *out = &self->base;
        return SHF_OK;
    }
    *out = self->source;
    self->source = NULL;
    shf_stream_close(&self->base);
    return status;
}
