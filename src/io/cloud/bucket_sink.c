/* Writes to S3 or GCS: one PUT for a small object, and a multipart upload for a large one. */
#include "io/cloud/cloud.h"
#include "io/url.h"
#include "util/error.h"
#include "util/util.h"

#include <stdio.h>

#define FIRST_PART_SIZE (8 * SHF_MIB)

/* An upload may have 10,000 parts. Doubling their size this often, to 512 MiB, allows over 2 TB. */
enum { PARTS_PER_SIZE = 1000, MAX_DOUBLINGS = 6 };

typedef struct bucket_sink {
    shf_sink base;
    shf_http_sync http;
    shf_buf pending, upload_id, completion_xml, query;
    unsigned parts;
    uint64_t size;
} bucket_sink;

static shf_status send_body(bucket_sink *self, shf_io *io, const char *method, const shf_buf *body,
                            shf_request_params params, shf_error *err) {
    self->http.method = method;
    self->http.data = body ? shf_buf_text(body) : "";
    self->http.size = body ? body->size : 0;
    if (self->query.failed || (body && body->failed))
        return shf_error_nomem(err);
    return shf_location_send(&self->http, &self->base.location, io, params, err);
}

/* The parameters for that part number, or with 0 for the upload as a whole. */
static shf_request_params upload_params(bucket_sink *self, unsigned part) {
    shf_buf_cut(&self->query, 0);
    if (part)
        shf_buf_printf(&self->query, "partNumber=%u&", part);
    shf_buf_add_text(&self->query, "uploadId=");
    shf_url_encode(&self->query, self->upload_id.data, "");
    return (shf_request_params){.query = self->query.data};
}

static shf_status begin_upload(bucket_sink *self, shf_error *err) {
    shf_request_params params = {.query = "uploads=", .attributes = &self->base.attributes};
    SHF_TRY(send_body(self, self->base.io, "POST", NULL, params, err));
    SHF_TRY(shf_xml_first(&self->upload_id, &self->http.response, "InitiateMultipartUploadResult",
                          "UploadId", err));
    if (!self->upload_id.size)
        return shf_fail(err, SHF_ERR_IO, "the server gave no UploadId; check the endpoint");
    shf_buf_set(&self->completion_xml, "<CompleteMultipartUpload>");
    return SHF_OK;
}

static shf_status send_part(bucket_sink *self, shf_error *err) {
    if (!self->upload_id.size)
        SHF_TRY(begin_upload(self, err));
    SHF_TRY(send_body(self, self->base.io, "PUT", &self->pending,
                      upload_params(self, ++self->parts), err));
    const char *etag = self->http.transfer.reply.etag;
    if (!etag[0] || strpbrk(etag, "<&"))
        return shf_fail(err, SHF_ERR_IO, "the server gave no usable ETag; check the endpoint");
    shf_buf_printf(&self->completion_xml, "<Part><PartNumber>%u</PartNumber><ETag>%s</ETag></Part>",
                   self->parts, etag);
    shf_buf_cut(&self->pending, 0);
    return SHF_OK;
}

static shf_status bucket_write(shf_sink *base, const void *data, size_t size, shf_error *err) {
    bucket_sink *self = (bucket_sink *)base;
    for (size_t done = 0; done < size;) {
        uint64_t full = FIRST_PART_SIZE << shf_min(self->parts / PARTS_PER_SIZE, MAX_DOUBLINGS);
        size_t piece = shf_min(size - done, full - self->pending.size);
        shf_buf_add(&self->pending, (const char *)data + done, piece);
        done += piece;
        self->size += piece;
        SHF_TRY(piece ? shf_buf_check(&self->pending, err) : send_part(self, err));
    }
    return SHF_OK;
}

/* If the answer to a completion was lost, its retry finds no upload, but the object is there. A
 * multipart object's ETag ends with its number of parts. */
static bool was_completed(bucket_sink *self) {
    const shf_reply *reply = &self->http.transfer.reply;
    shf_error ignored;
    char ending[24];
    snprintf(ending, sizeof ending, "-%u\"", self->parts);
    return self->http.retried &&
           !send_body(self, self->base.io, "HEAD", NULL, (shf_request_params){0}, &ignored) &&
           reply->length == self->size && shf_ends_with(reply->etag, ending);
}

/* Puts the store's own code in the error, and returns whether a retry could succeed. */
static bool describe_completion_error(bucket_sink *self, shf_error *err) {
    static const char *const transient[] = {"InternalError", "SlowDown", "ServiceUnavailable",
                                            "RequestTimeout"};
    shf_quote quote;
    if (shf_xml_first(&self->pending, &self->http.response, "Error", "Code", NULL))
        return false;
    const char *code = shf_buf_text(&self->pending);
    shf_error_set(err, SHF_ERR_IO,
                  "the store could not join the upload's parts (%s); write it again",
                  shf_quoted(&quote, code));
    for (size_t i = 0; i < SHF_COUNT_OF(transient); i++)
        if (strcmp(code, transient[i]) == 0)
            return true;
    return false;
}

/* This request can fail after its 200 has been sent, so the body decides. */
static shf_status complete(bucket_sink *self, shf_error *err) {
    shf_io *io = self->base.io;
    for (uint64_t attempt = 0;; attempt++) {
        shf_status status =
            send_body(self, io, "POST", &self->completion_xml, upload_params(self, 0), err);
        if (status)
            return status == SHF_ERR_NOT_FOUND && was_completed(self) ? SHF_OK : status;
        status = shf_xml_first(&self->pending, &self->http.response,
                               "CompleteMultipartUploadResult", "ETag", err);
        if (!status || !describe_completion_error(self, err) || attempt == io->config->retries)
            return status;
        SHF_TRY(shf_cancel_sleep(io->cancel, shf_backoff((unsigned)attempt + 1), err));
    }
}

static shf_status bucket_commit(shf_sink *base, shf_error *err) {
    bucket_sink *self = (bucket_sink *)base;
    if (!self->upload_id.size)
        return send_body(self, base->io, "PUT", &self->pending,
                         (shf_request_params){.attributes = &self->base.attributes}, err);
    SHF_TRY(send_part(self, err));
    shf_buf_add_text(&self->completion_xml, "</CompleteMultipartUpload>");
    SHF_TRY(complete(self, err));
    shf_buf_cut(&self->upload_id, 0);
    return SHF_OK;
}

/* Stored parts cost money until they are deleted, so this goes ahead even after a cancellation. */
static void abort_upload(bucket_sink *self) {
    shf_cancel never;
    shf_error ignored;
    shf_io io = shf_io_of(self->base.io->context);
    io.cancel = &never;
    self->http.fail_fast = true;
    if (!shf_cancel_init(&never, NULL, &ignored))
        send_body(self, &io, "DELETE", NULL, upload_params(self, 0), &ignored);
    shf_cancel_destroy(&never);
}

static void bucket_close(shf_sink *base) {
    bucket_sink *self = (bucket_sink *)base;
    if (self->upload_id.size)
        abort_upload(self);
    shf_http_sync_free(&self->http);
    shf_buf_free(&self->pending);
    shf_buf_free(&self->upload_id);
    shf_buf_free(&self->completion_xml);
    shf_buf_free(&self->query);
}

static bool fits_a_header(const char *value) {
    const char *at = value;
    while (*at >= ' ' && *at <= '~')
        at++;
    return !*at && at > value && *value != ' ' && at[-1] != ' ';
}

static shf_status bucket_open(shf_sink *base, shf_error *err) {
    for (size_t i = 0; i < base->attributes.count; i += 2)
        if (!fits_a_header(base->attributes.items[i + 1]))
            return shf_fail(err, SHF_ERR_USAGE,
                            "in a bucket, the attribute '%s' must be printable ASCII, not empty, "
                            "with no space at either end",
                            base->attributes.items[i]);
    return shf_sink_check_absent(base, &((bucket_sink *)base)->http, err);
}

const shf_sink_ops shf_bucket_sink = {sizeof(bucket_sink), bucket_open, bucket_write, bucket_commit,
                                      bucket_close};
