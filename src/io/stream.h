/* Byte streams: one interface for every URL scheme and every decompressor. */
#pragma once

#include "core/context.h"
#include "io/identity.h"
#include "util/text/environment.h"
#include "util/util.h"

#include <shardfeed/object.h>

#include <sys/uio.h>

/* The settings and counters that one thread's streams share. It must outlive them. */
typedef struct shf_io {
    shf_context *context;
    const shf_config *config;
    const shf_cancel *cancel;
    shf_block_cache *cache;       /* for buffers; may be NULL */
    bool small_buffers;           /* many streams take turns, so their buffers should be small */
    size_t buffer_size;           /* if not 0, the exact size of those buffers */
    bool reopens;                 /* objects are opened with shf_reopening_stream_open() */
    bool in_order;                /* shards are read one by one, so ranges may be long */
    bool cached;                  /* shards go through `cache-dir` */
    bool drop_page_cache;         /* written files will not be read soon */
    const atomic_bool *is_active; /* NULL, or false while these streams only read ahead */
    uint64_t queued_at;           /* of two shards that read ahead, the earlier is needed first */
    size_t concurrent_shards;     /* other shards that are read in turn with this one */
    char *const *mirrors;         /* of the shard that is being opened */
    size_t mirror_count;
    bool fail_fast; /* retry little when opening, as a mirror is next */

    /* Unless `span_to` is 0, only these bytes of the object that is being opened are likely to be
     * wanted, so no others are fetched ahead. The stream may start anywhere up to `span_from`. */
    uint64_t span_from, span_to;

    /* Called before a wait that may be long, so that finished work need not wait. May be NULL. */
    void (*before_wait)(struct shf_io *io);

    uint64_t bytes_read, read_time, inflate_time;
} shf_io;

static inline shf_io shf_io_of(shf_context *context) {
    return (shf_io){.context = context, .config = context->config, .cancel = &context->cancel};
}

static inline void shf_io_move_counters(shf_io *to, shf_io *from) {
    to->bytes_read += from->bytes_read;
    to->read_time += from->read_time;
    to->inflate_time += from->inflate_time;
    from->bytes_read = from->read_time = from->inflate_time = 0;
}

typedef struct shf_stream shf_stream;

typedef struct shf_stream_ops {
    /* Reads some bytes from `position`, which the caller then advances, into one or two buffers; 0
     * bytes means the end. The first buffer is not empty, and a stream may ignore the second. Bytes
     * that arrived before an error are returned first. */
    shf_status (*read)(shf_stream *self, const struct iovec *iov, int count, size_t *got,
                       shf_error *err);
    void (*close)(shf_stream *self); /* the caller then frees the struct */
    bool is_decompressor;            /* its time counts as inflating, not as reading */
} shf_stream_ops;

struct shf_stream {
    const shf_stream_ops *ops;
    shf_io *io;
    uint64_t position;     /* of the next read */
    uint64_t size;         /* or SHF_UNKNOWN */
    bool seekable;         /* `position` may be changed freely, and `size` is known */
    bool rereadable;       /* opening it again gives the same bytes */
    bool remote;           /* a read may wait for a network */
    bool reopens;          /* each read opens the object again, so reads should be long */
    uint64_t changed_at;   /* an upper bound, as by shf_wall_time(); or 0 if unknown */
    shf_identity identity; /* when opened; a scheme sets its `version`, if it can */

    /* A decompressor's owner sets the first if it will report the second: the bytes after the
     * compressed data, which were ignored. */
    bool allows_stray_bytes;
    uint64_t stray_bytes;
};

/* `changed_at` for a time in whole seconds since 1970, which is unknown unless it is positive. */
static inline uint64_t shf_end_of_second(int64_t seconds) {
    return seconds > 0 ? shf_mul_capped((uint64_t)seconds + 1, SHF_SECOND) : 0;
}

static inline bool shf_stream_may_have_changed_since(const shf_stream *stream, uint64_t time) {
    return !stream->changed_at || stream->changed_at > time;
}

/* Opens a path or a URL. Errors do not name the URL; the caller adds it. */
shf_status shf_stream_open(shf_stream **out, shf_io *io, const char *url, shf_error *err);
shf_status shf_stream_read(shf_stream *stream, const struct iovec *iov, int count, size_t *got,
                           shf_error *err);
void shf_stream_close(shf_stream *stream);

/* Opens an object so that nothing stays open between reads, unless the object cannot seek. The
 * first read should be of `io->buffer_size` bytes. */
shf_status shf_reopening_stream_open(shf_stream **out, shf_io *io, const char *url, shf_error *err);

/* Reads without adding to the counters, for a stream that wraps `stream` and is counted itself. */
shf_status shf_stream_read_uncounted(shf_stream *stream, const struct iovec *iov, int count,
                                     size_t *got, shf_error *err);

/* Seeks, or if the stream cannot seek, reads forward to `position` or the end. */
shf_status shf_stream_seek(shf_stream *stream, uint64_t position, shf_error *err);

/* Whether the URL resolves to a local file or to standard input. */
bool shf_stream_is_local(shf_io *io, const char *url);

/* Reads a whole small object, of at most `limit` bytes. Errors name the URL. */
shf_status shf_read_url(shf_buf *out, shf_io *io, const char *url, size_t limit, shf_error *err);

/* The same, for a stream whose opening returned `status`. Closes the stream. */
shf_status shf_stream_read_all(shf_buf *out, shf_stream *stream, shf_status status, const char *url,
                               size_t limit, shf_error *err);

/* Allocates a zeroed struct of `size` bytes whose first member is a shf_stream. */
void *shf_stream_create(size_t size, const shf_stream_ops *ops, shf_io *io);

/* Ends an `open`: sets `*out` to the new stream if `status` is SHF_OK, and else closes it. */
shf_status shf_stream_finish_open(shf_stream **out, shf_stream *stream, shf_status status);

/* Waits until one of up to two descriptors is ready. */
shf_status shf_io_wait(shf_io *io, struct pollfd *fds, size_t count, shf_error *err);

shf_status shf_file_open(shf_stream **out, shf_io *io, const char *url, shf_error *err);

/* The borrowed descriptor of a stream from shf_file_open(), or -1 for any other stream. */
int shf_file_descriptor(const shf_stream *stream);

/* The first of these environment variables that is set and not empty, or NULL. */
#define SHF_GETENV(...) shf_first_variable((const char *[]){__VA_ARGS__, NULL})
