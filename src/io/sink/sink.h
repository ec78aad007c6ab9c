/* Sinks: each writes a whole object or nothing. Every sink's struct starts with a shf_sink. */
#pragma once

#include "io/location.h"

enum { SHF_MAX_ATTRIBUTE_NAME = 32 };

typedef struct shf_sink shf_sink;

typedef struct shf_sink_ops {
    size_t size;

    /* Sets up a sink of `size` bytes, which are zero after the shf_sink. */
    shf_status (*open)(shf_sink *self, shf_error *err);
    shf_status (*write)(shf_sink *self, const void *data, size_t size, shf_error *err);

    /* Makes the object appear, whole and durable. */
    shf_status (*commit)(shf_sink *self, shf_error *err);

    /* Called even if `open` failed. Without a commit, it leaves nothing behind. */
    void (*close)(shf_sink *self);
} shf_sink_ops;

struct shf_sink {
    const shf_sink_ops *ops;
    shf_io *io;
    shf_buf url;
    shf_location location;
    shf_strings attributes;            /* name, value, name, value, ... */
    const char *const *raw_attributes; /* as passed to shf_sink_open(); valid only in `open` */
};

extern const shf_sink_ops shf_file_sink, shf_stdout_sink, shf_pipe_sink, shf_http_sink,
    shf_bucket_sink;

/* `attributes` is NULL, or a NULL-terminated list of "NAME=VALUE". Errors do not name the URL; the
 * caller adds it. */
shf_status shf_sink_open(shf_sink **out, shf_io *io, const char *url, const char *const *attributes,
                         shf_error *err);

/* Commits, and removes the object's cache entries. */
shf_status shf_sink_commit(shf_sink *sink, shf_error *err);
void shf_sink_close(shf_sink *sink);

/* Stores a whole object, replacing any that exists. Errors name the URL. */
shf_status shf_store_whole(const shf_io *io, const char *url, const void *data, size_t size,
                           shf_error *err);

/* shf_error_locate() for what is being written, where "-" is standard output. */
void shf_error_locate_output(shf_error *err, const char *url);

shf_status shf_sink_exists_error(shf_error *err);

/* For a sink that speaks HTTP: an error if the object exists and `overwrite` is not set. */
shf_status shf_sink_check_absent(shf_sink *sink, shf_http_sync *http, shf_error *err);
