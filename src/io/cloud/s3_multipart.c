/* The multipart upload of S3, which GCS has too. */
#include "io/cloud/multipart.h"
#include "io/url.h"
#include "util/error.h"
#include "util/util.h"

#include <stdio.h>

/* Part 0 stands for the upload as a whole. */
static void add_query(shf_buf *query, const shf_multipart *upload, unsigned part) {
    if (part)
        shf_buf_printf(query, "partNumber=%u&", part);
    shf_buf_add_text(query, "uploadId=");
    shf_url_encode(query, upload->id.data, "");
}

static shf_status send_to_upload(shf_multipart *upload, shf_io *io, const char *method,
                                 const shf_buf *body, shf_error *err) {
    SHF_AUTO_BUF query = {0};
    add_query(&query, upload, 0);
    SHF_TRY(shf_buf_check(&query, err));
    return shf_bucket_send(&upload->http, &upload->sink->location, io, method, body,
                           (shf_request_params){.query = query.data}, err);
}

static shf_status begin(shf_multipart *upload, shf_error *err) {
    shf_sink *sink = upload->sink;
    shf_request_params params = {.query = "uploads=", .attributes = &sink->attributes};
    SHF_TRY(shf_bucket_send(&upload->http, &sink->location, sink->io, "POST", NULL, params, err));
    SHF_TRY(shf_xml_first(&upload->id, &upload->http.response, "InitiateMultipartUploadResult",
                          "UploadId", err));
    if (!upload->id.size)
        return shf_fail(err, SHF_ERR_IO, "the server gave no UploadId; check the endpoint");
    return SHF_OK;
}

static shf_status list_part(shf_multipart *upload, unsigned part, const shf_reply *reply,
                            shf_error *err) {
    if (!reply->etag[0] || strpbrk(reply->etag, "<&"))
        return shf_fail(err, SHF_ERR_IO, "the server gave no usable ETag; check the endpoint");
    shf_buf_printf(&upload->part_list, "<Part><PartNumber>%u</PartNumber><ETag>%s</ETag></Part>",
                   part, reply->etag);
    return shf_buf_check(&upload->part_list, err);
}

/* If the answer to a completion was lost, its retry finds no upload, but the object is there. A
 * multipart object's ETag ends with its number of parts. */
static bool was_completed(shf_multipart *upload) {
    const shf_reply *reply = &upload->http.transfer.reply;
    shf_error ignored;
    char ending[24];
    snprintf(ending, sizeof ending, "-%u\"", upload->parts);
    return upload->http.retried &&
           !shf_bucket_send(&upload->http, &upload->sink->location, upload->sink->io, "HEAD", NULL,
                            (shf_request_params){0}, &ignored) &&
           reply->length == upload->size && shf_ends_with(reply->etag, ending);
}

/* Puts the store's own code in the error, and returns whether a retry could succeed. */
static bool describe_completion_error(const shf_buf *response, shf_error *err) {
    static const char *const transient[] = {"InternalError", "SlowDown", "ServiceUnavailable",
                                            "RequestTimeout"};
    SHF_AUTO_BUF code = {0};
    shf_quote quote;
    if (shf_xml_first(&code, response, "Error", "Code", NULL))
        return false;
    shf_error_set(err, SHF_ERR_IO,
                  "the store could not join the upload's parts (%s); write it again",
                  shf_quoted(&quote, shf_buf_text(&code)));
    for (size_t i = 0; i < SHF_COUNT_OF(transient); i++)
        if (strcmp(shf_buf_text(&code), transient[i]) == 0)
            return true;
    return false;
}

/* This request can fail after its 200 has been sent, so the body decides. */
static shf_status complete(shf_multipart *upload, shf_error *err) {
    const shf_buf *response = &upload->http.response;
    shf_io *io = upload->sink->io;
    SHF_AUTO_BUF body = {0}, etag = {0};
    shf_buf_printf(&body, "<CompleteMultipartUpload>%s</CompleteMultipartUpload>",
                   upload->part_list.data);
    for (uint64_t attempt = 0;; attempt++) {
        shf_status status = send_to_upload(upload, io, "POST", &body, err);
        if (status)
            return status == SHF_ERR_NOT_FOUND && was_completed(upload) ? SHF_OK : status;
        status = shf_xml_first(&etag, response, "CompleteMultipartUploadResult", "ETag", err);
        if (!status || !describe_completion_error(response, err) ||
            attempt == shf_retry_count(io->config))
            return status;
        SHF_TRY(shf_cancel_sleep(io->cancel, shf_backoff((unsigned)attempt + 1), err));
    }
}

static void abort_upload(shf_multipart *upload, shf_io *io) {
    shf_error ignored;
    send_to_upload(upload, io, "DELETE", NULL, &ignored);
}

const shf_multipart_ops shf_s3_multipart = {.max_parts = 10000,
                                            .begin = begin,
                                            .add_query = add_query,
                                            .list_part = list_part,
                                            .complete = complete,
                                            .abort = abort_upload};
