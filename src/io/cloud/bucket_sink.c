/* Writes to a bucket: one PUT for a small object, and for a large one equal parts, several at a
 * time. */
#include "core/task.h"
#include "io/cloud/multipart.h"
#include "util/error.h"
#include "util/util.h"

/* R2 needs all parts but the last to be of one size, and S3 allows 10,000. With `auto`, the size
 * changes only where keeping it would soon fail anyway. */
#define USUAL_PART_SIZE (8 * SHF_MIB)
#define LARGEST_PART_SIZE (512 * SHF_MIB)
enum { USUAL_PARTS = 5000 };

/* Parts are sent in parallel up to both of these limits. */
enum { MAX_SENDING = 4 };
#define MAX_SENDING_BYTES (256 * SHF_MIB)

/* A request changes its location and its `io`, so each part has its own. */
typedef struct part {
    shf_task task;
    unsigned number;
    shf_buf data, query;
    shf_io io;
    shf_location location;
    shf_http_sync http;
    shf_status status;
    shf_error error;
} part;

typedef struct bucket_sink {
    shf_sink base;
    const shf_multipart_ops *protocol;
    shf_multipart upload;
    shf_buf pending;

    bool has_threads;
    shf_thread_pool threads;
    shf_cancel stop;
    part parts[MAX_SENDING]; /* a ring, by number */
    unsigned listed;         /* the parts after these are being sent */
} bucket_sink;

shf_status shf_bucket_send(shf_http_sync *http, shf_location *location, shf_io *io,
                           const char *method, const shf_buf *body, shf_request_params params,
                           shf_error *err) {
    shf_md5 checksum = {0};
    if (body)
        SHF_TRY(shf_buf_check(body, err));
    http->method = method;
    http->data = body ? shf_buf_text(body) : "";
    http->size = body ? body->size : 0;
    if (strcmp(method, "PUT") == 0)
        checksum = shf_md5_of(http->data, http->size);
    params.checksum = checksum.base64[0] ? checksum.base64 : NULL;
    return shf_location_send(http, location, io, params, err);
}

static uint64_t next_part_size(const bucket_sink *self) {
    uint64_t size = self->base.io->config->upload_part_size;
    if (size != SHF_UNSET)
        return size;
    return self->upload.parts < USUAL_PARTS ? USUAL_PART_SIZE : LARGEST_PART_SIZE;
}

static void send_part(shf_task *task) {
    part *self = (part *)task;
    self->status = shf_bucket_send(&self->http, &self->location, &self->io, "PUT", &self->data,
                                   (shf_request_params){.query = self->query.data}, &self->error);
}

/* Waits for the oldest parts, until only `sending` are left. */
static shf_status finish_parts(bucket_sink *self, uint64_t sending, shf_error *err) {
    while (self->upload.parts - self->listed > sending) {
        part *oldest = &self->parts[self->listed++ % MAX_SENDING];
        shf_task_wait(&oldest->task, true, self->base.io->context);
        shf_buf_free(&oldest->data);
        if (oldest->status)
            return shf_error_copy(err, &oldest->error);
        SHF_TRY(self->protocol->list_part(&self->upload, oldest->number,
                                          &oldest->http.transfer.reply, err));
    }
    return SHF_OK;
}

static shf_status begin_upload(bucket_sink *self, shf_error *err) {
    shf_context *context = self->base.io->context;
    shf_thread_pool_init(&self->threads, context->threads > 1 ? MAX_SENDING : 0);
    shf_notice_deliver_during_waits(context, &self->threads);
    self->has_threads = true;
    SHF_TRY(shf_cancel_init(&self->stop, &context->cancel, err));
    return self->protocol->begin(&self->upload, err);
}

/* Starts to send the pending bytes. */
static shf_status start_part(bucket_sink *self, shf_error *err) {
    if (!self->has_threads)
        SHF_TRY(begin_upload(self, err));
    if (self->upload.parts == self->protocol->max_parts)
        return shf_fail(err, SHF_ERR_LIMIT,
                        "an upload can have only %u parts; raise `upload-part-size`",
                        self->protocol->max_parts);
    uint64_t fitting = shf_min(MAX_SENDING_BYTES / next_part_size(self), self->threads.max_threads);
    SHF_TRY(finish_parts(self, shf_max(fitting, 1) - 1, err));
    part *next = &self->parts[self->upload.parts % MAX_SENDING];
    next->io = (shf_io){
        .context = self->base.io->context, .config = self->base.io->config, .cancel = &self->stop};
    if (!next->location.scheme)
        SHF_TRY(shf_location_find(&next->location, &next->io, self->base.url.data, err));
    next->number = self->upload.parts + 1;
    shf_buf_cut(&next->query, 0);
    self->protocol->add_query(&next->query, &self->upload, next->number);
    SHF_TRY(shf_buf_check(&next->query, err));
    next->data = self->pending;
    self->pending = (shf_buf){0};
    self->upload.parts++;
    shf_task_start(&next->task, &self->threads, send_part);
    return SHF_OK;
}

static shf_status bucket_write(shf_sink *base, const void *data, size_t size, shf_error *err) {
    bucket_sink *self = (bucket_sink *)base;
    for (size_t done = 0; done < size;) {
        size_t piece = shf_min(size - done, next_part_size(self) - self->pending.size);
        shf_buf_add(&self->pending, (const char *)data + done, piece);
        done += piece;
        self->upload.size += piece;
        SHF_TRY(piece ? shf_buf_check(&self->pending, err) : start_part(self, err));
    }
    return SHF_OK;
}

static shf_status bucket_commit(shf_sink *base, shf_error *err) {
    bucket_sink *self = (bucket_sink *)base;
    shf_multipart *upload = &self->upload;
    if (!upload->id.size)
        return shf_bucket_send(&upload->http, &base->location, base->io, "PUT", &self->pending,
                               (shf_request_params){.attributes = &base->attributes}, err);
    SHF_TRY(start_part(self, err));
    SHF_TRY(finish_parts(self, 0, err));
    upload->http.timeout = shf_max(base->io->config->stall_timeout, SHF_COMPLETION_TIMEOUT);
    SHF_TRY(self->protocol->complete(upload, err));
    shf_buf_cut(&upload->id, 0);
    return SHF_OK;
}

static void stop_parts(bucket_sink *self) {
    shf_cancel_fire(&self->stop);
    for (part *each = self->parts; each < self->parts + MAX_SENDING; each++) {
        shf_task_stop(&each->task);
        shf_http_sync_free(&each->http);
        shf_location_free(&each->location);
        shf_buf_free(&each->data);
        shf_buf_free(&each->query);
    }
    shf_thread_pool_destroy(&self->threads);
    shf_cancel_destroy(&self->stop);
}

/* Stored parts cost money until they are deleted, so this goes ahead even after a cancellation. */
static void abort_upload(bucket_sink *self) {
    shf_cancel never;
    shf_error ignored;
    shf_io io = shf_io_of(self->base.io->context);
    io.cancel = &never;
    self->upload.http.fail_fast = true;
    self->upload.http.timeout = 0;
    if (!shf_cancel_init(&never, NULL, &ignored))
        self->protocol->abort(&self->upload, &io);
    shf_cancel_destroy(&never);
}

static void bucket_close(shf_sink *base) {
    bucket_sink *self = (bucket_sink *)base;
    if (self->has_threads)
        stop_parts(self);
    if (self->upload.id.size && self->protocol->abort)
        abort_upload(self);
    shf_http_sync_free(&self->upload.http);
    shf_buf_free(&self->upload.id);
    shf_buf_free(&self->upload.part_list);
    shf_buf_free(&self->pending);
}

static bool fits_a_header(const char *value) {
    const char *at = value;
    while (*at >= ' ' && *at <= '~')
        at++;
    return !*at && at > value && *value != ' ' && at[-1] != ' ';
}

static shf_status bucket_open(shf_sink *base, shf_error *err) {
    bucket_sink *self = (bucket_sink *)base;
    self->protocol = base->location.scheme->multipart;
    self->upload.sink = base;
    for (size_t i = 0; i < base->attributes.count; i += 2) {
        const char *name = base->attributes.items[i];
        if (!fits_a_header(base->attributes.items[i + 1]))
            return shf_fail(err, SHF_ERR_USAGE,
                            "in a bucket, the attribute '%s' must be printable ASCII, not empty, "
                            "with no space at either end",
                            name);
        if (self->protocol->check_attribute)
            SHF_TRY(self->protocol->check_attribute(name, err));
    }
    return shf_sink_check_absent(base, &self->upload.http, err);
}

const shf_sink_ops shf_bucket_sink = {sizeof(bucket_sink), bucket_open, bucket_write, bucket_commit,
                                      bucket_close};
