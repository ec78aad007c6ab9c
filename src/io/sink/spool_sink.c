/* Writes to a command or by HTTP PUT. The bytes are spooled to a temporary file until the commit,
 * so that a failed write sends nothing, and a PUT can be retried. */
#include "io/local.h"
#include "io/sink/sink.h"
#include "io/subprocess.h"
#include "util/error.h"

#include <unistd.h>

typedef struct spool_sink {
    shf_sink base;
    shf_http_sync http; /* its `fd` and `size` are the temporary file's, for a command too */
} spool_sink;

static shf_status spool_open(shf_sink *base, shf_error *err) {
    shf_http_sync *http = &((spool_sink *)base)->http;
    http->fd = -1;
    if (base->attributes.count)
        return shf_fail(err, SHF_ERR_UNSUPPORTED,
                        "only files and buckets can store attributes; leave them out");
    return shf_temporary_file(&http->fd, err);
}

static shf_status http_open(shf_sink *base, shf_error *err) {
    SHF_TRY(spool_open(base, err));
    return shf_sink_check_absent(base, &((spool_sink *)base)->http, err);
}

static shf_status spool_write(shf_sink *base, const void *data, size_t size, shf_error *err) {
    shf_http_sync *http = &((spool_sink *)base)->http;
    int code = shf_write_at(http->fd, data, size, http->size);
    http->size += size;
    return code ? shf_error_os(err, code, "cannot write a temporary file in TMPDIR") : SHF_OK;
}

static shf_status http_commit(shf_sink *base, shf_error *err) {
    shf_http_sync *http = &((spool_sink *)base)->http;
    http->method = "PUT";
    return shf_location_send(http, &base->location, base->io, (shf_request_params){0}, err);
}

static shf_status pipe_commit(shf_sink *base, shf_error *err) {
    shf_http_sync *http = &((spool_sink *)base)->http;
    SHF_CLEANUP(shf_subprocess_stop) shf_subprocess child;
    SHF_TRY(shf_subprocess_start(&child, base->location.key.data + strlen("pipe:"), http->fd, err));
    return shf_subprocess_finish(&child, base->io, err);
}

static void spool_close(shf_sink *base) {
    shf_http_sync *http = &((spool_sink *)base)->http;
    if (http->fd >= 0)
        close(http->fd);
    shf_http_sync_free(http);
}

const shf_sink_ops shf_pipe_sink = {sizeof(spool_sink), spool_open, spool_write, pipe_commit,
                                    spool_close};
const shf_sink_ops shf_http_sink = {sizeof(spool_sink), http_open, spool_write, http_commit,
                                    spool_close};
