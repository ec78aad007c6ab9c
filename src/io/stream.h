/* Byte streams: one interface for every URL scheme and every decompressor. */
#ifndef SHF_IO_STREAM_H
#define SHF_IO_STREAM_H

#include "core/context.h"
#include "io/identity.h"
#include "util/text/environment.h"
#include "util/util.h"

#include <shardfeed/object.h>

#include <sys/uio.h>

/* The surroundings of one thread's streams. It outlives them. */
typedef struct shf_io {
    shf_context *context;
    const shf_config *config;
    const shf_cancel *cancel;
    shf_block_cache *cache;       /* for buffers; may be NULL */
    bool small_buffers;           /* many streams take turns, so their buffers should be small */
    bool cached;                  /* shards go through `cache-dir` */
    bool drop_page_cache;         /* what is written is a dataset, which nobody is about to read */
    const atomic_bool *is_active; /* NULL, or false while these streams only read ahead */
    size_t concurrent_shards;     /* other shards that are read in turn with this one */
    char *const *mirrors;         /* of the shard that is being opened */
    size_t mirror_count;
    bool fail_fast; /* give up opening soon, and try one of those */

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

typedef struct shf_stream shf_stream;

typedef struct shf_stream_ops {
    /* Reads some bytes into one or two parts, the first not empty; 0 bytes means the end. A stream
     * may leave the second part alone. Bytes that came before a fault are given before it. */
    shf_status (*read)(shf_stream *self, const struct iovec *iov, int count, size_t *got,
                       shf_error *err);
    void (*close)(shf_stream *self);
    bool is_decompressor; /* its time counts as inflating, not as reading */
} shf_stream_ops;

struct shf_stream {
    const shf_stream_ops *ops;
    shf_io *io;
    uint64_t position;     /* of the next read */
    uint64_t size;         /* or SHF_UNKNOWN */
    bool seekable;         /* `position` may be changed freely, and `size` is known */
    bool rereadable;       /* opening it again gives the same bytes */
    bool remote;           /* a read may wait for a network */
    uint64_t changed_at;   /* the latest that it can have been, as by shf_wall_time(); or 0 */
    shf_identity identity; /* at the time of opening */
};

/* `changed_at` for a time in whole seconds since 1970, which is unknown unless it is positive. */
static inline uint64_t shf_end_of_second(int64_t seconds) {
    return seconds > 0 ? shf_mul_capped((uint64_t)seconds + 1, SHF_SECOND) : 0;
}

static inline bool shf_stream_may_be_newer(const shf_stream *stream, uint64_t time) {
    return !stream->changed_at || stream->changed_at > time;
}

/* Opens a path or a URL. Its errors say what went wrong; the caller adds where. */
shf_status shf_stream_open(shf_stream **out, shf_io *io, const char *url, shf_error *err);
shf_status shf_stream_read(shf_stream *stream, const struct iovec *iov, int count, size_t *got,
                           shf_error *err);
void shf_stream_close(shf_stream *stream);

/* For a stream that reads through another, and has the read accounted to itself. */
shf_status shf_stream_read_uncounted(shf_stream *stream, const struct iovec *iov, int count,
                                     size_t *got, shf_error *err);

/* Seeks; or, if it cannot, reads forward as far as `position` or the end. */
shf_status shf_stream_seek(shf_stream *stream, uint64_t position, shf_error *err);

/* Whether the URL comes to a local file. */
bool shf_stream_is_local(shf_io *io, const char *url);

/* Reads a whole small file, of at most `limit` bytes. The error has its place. */
shf_status shf_read_url(shf_buf *out, shf_io *io, const char *url, size_t limit, shf_error *err);

/* The same, for a stream whose opening gave `status`. It closes the stream. */
shf_status shf_stream_read_all(shf_buf *out, shf_stream *stream, shf_status status, const char *url,
                               size_t limit, shf_error *err);

/* For schemes and filters: allocates a zeroed stream of `size` bytes that starts with one. */
void *shf_stream_create(size_t size, const shf_stream_ops *ops, shf_io *io);

/* Waits until one of up to two descriptors is ready. */
shf_status shf_io_wait(shf_io *io, struct pollfd *fds, size_t count, shf_error *err);

shf_status shf_file_open(shf_stream **out, shf_io *io, const char *url, shf_error *err);

/* The descriptor of a stream from shf_file_open(), lent; or -1 for any other stream. */
int shf_file_descriptor(const shf_stream *stream);

/* The first of these environment variables that is set and not empty, or NULL. */
#define SHF_GETENV(...) shf_first_variable((const char *[]){__VA_ARGS__, NULL})

#endif
