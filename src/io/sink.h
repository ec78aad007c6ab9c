/* Writes a whole object or nothing. */
#ifndef SHF_IO_SINK_H
#define SHF_IO_SINK_H

#include "io/stream.h"

typedef struct shf_sink shf_sink;

typedef struct shf_sink_ops {
    shf_status (*write)(shf_sink *self, const void *data, size_t size, shf_error *err);

    /* Makes the object appear, whole and durable. */
    shf_status (*commit)(shf_sink *self, shf_error *err);

    /* Without a commit, leaves nothing behind. It does not free the sink. */
    void (*close)(shf_sink *self);
} shf_sink_ops;

struct shf_sink {
    const shf_sink_ops *ops;
};

/* Errors say what went wrong; the caller adds where. */
shf_status shf_sink_open(shf_sink **out, shf_io *io, const char *url, shf_error *err);
void shf_sink_close(shf_sink *sink);

#endif
