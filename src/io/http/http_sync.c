/* Sends a request and waits for its whole response: for listings, uploads and credentials. */
#include "io/http/http.h"
#include "io/local.h"
#include "util/error.h"
#include "util/util.h"

#include <stdio.h>

#define MAX_RESPONSE (64 * SHF_MIB)

static size_t on_response_body(char *data, size_t item_size, size_t size, void *user) {
    shf_http_sync *http = user;
    if (shf_reply_ok(&http->transfer.reply))
        shf_buf_add(&http->response, data, item_size * size);
    else
        shf_reply_keep_excerpt(&http->transfer.reply, data, item_size * size);
    return http->response.failed || http->response.size > MAX_RESPONSE ? 0 : item_size * size;
}

static size_t on_request_body(char *out, size_t item_size, size_t capacity, void *user) {
    shf_http_sync *http = user;
    size_t size = shf_min(item_size * capacity, http->size - http->sent);
    if (size && http->data)
        memcpy(out, http->data + http->sent, size);
    else if (shf_read_at(http->fd, out, size, http->sent) != 0)
        http->unreadable = true;
    if (http->unreadable)
        return CURL_READFUNC_ABORT;
    http->sent += size;
    return size;
}

static int rewind_body(void *user, curl_off_t offset, int whence) {
    ((shf_http_sync *)user)->sent = (uint64_t)offset;
    return whence == SEEK_SET ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_CANTSEEK;
}

static void set_method(shf_http_sync *http, const char *method) {
    CURL *easy = http->transfer.easy;
    http->sent = 0;
    shf_buf_cut(&http->response, 0);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_response_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, http);
    curl_easy_setopt(easy, CURLOPT_NOBODY, (long)(strcmp(method, "HEAD") == 0));
    if (method[0] == 'P') {
        curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)http->size);
        curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_request_body);
        curl_easy_setopt(easy, CURLOPT_READDATA, http);
        curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, rewind_body);
        curl_easy_setopt(easy, CURLOPT_SEEKDATA, http);
    }
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, method);
}

/* A stall is reported as CURLE_ABORTED_BY_CALLBACK. */
static CURLcode perform(shf_http_sync *http, const shf_io *io) {
    const shf_cancel *parent = io->cancel->parent;
    struct curl_waitfd cancels[] = {{io->cancel->fd, CURL_WAIT_POLLIN, 0},
                                    {parent ? parent->fd : -1, CURL_WAIT_POLLIN, 0}};
    uint64_t moved = 0, moved_at = shf_now();
    for (int running = 1, left; !shf_cancel_fired(io->cancel);) {
        if (curl_multi_perform(http->multi, &running))
            return CURLE_OUT_OF_MEMORY;
        const CURLMsg *message = curl_multi_info_read(http->multi, &left);
        if (message)
            return message->data.result;
        if (http->sent + http->response.size != moved)
            moved_at = shf_now();
        moved = http->sent + http->response.size;
        if (shf_now() - moved_at > (http->timeout ? http->timeout : io->config->stall_timeout))
            break;
        curl_multi_poll(http->multi, cancels, parent ? 2 : 1, 100, NULL);
        shf_wait_tick();
    }
    return CURLE_ABORTED_BY_CALLBACK;
}

static CURLcode perform_without_sigpipe(shf_http_sync *http, const shf_io *io) {
    sigset_t before;
    shf_block_sigpipe(&before);
    CURLcode result = CURLE_OUT_OF_MEMORY;
    if (!curl_multi_add_handle(http->multi, http->transfer.easy)) {
        result = perform(http, io);
        curl_multi_remove_handle(http->multi, http->transfer.easy);
    }
    shf_restore_sigpipe(&before);
    return result;
}

/* These redirects ask for a GET, so following one would seem to succeed and store nothing. */
static bool is_upload_redirected(const shf_http_sync *http) {
    long code = http->transfer.reply.code;
    return http->method && http->method[0] == 'P' && code >= 301 && code <= 303 &&
           !http->transfer.reply.region[0];
}

/* Waits out the pause before a retry, and then until the host's pace allows a request. */
static shf_status wait_for_turn(shf_http_sync *http, shf_io *io, const shf_request *request,
                                const shf_retry_state *retry, shf_error *err) {
    const char *url = shf_request_target(request, shf_buf_text(&retry->redirect_url));
    shf_host *host = shf_hosts_find(&http->client->hosts, url);
    if (!host)
        return shf_error_nomem(err);
    shf_notice_deliver(io->context);
    SHF_TRY(shf_cancel_sleep(io->cancel, retry->pause, err));
    for (;;) {
        uint64_t now = shf_now(), due = shf_host_take_turn(host, now);
        if (!due)
            return SHF_OK;
        SHF_TRY(shf_cancel_sleep(io->cancel, due - now, err));
    }
}

/* Makes one attempt. An error from here is final; other failures are in `*outcome`. */
static shf_status attempt(shf_http_outcome *outcome, shf_http_sync *http, shf_io *io,
                          const shf_request *request, shf_retry_state *retry, shf_error *err) {
    const char *method = http->method ? http->method : "GET";
    SHF_TRY(wait_for_turn(http, io, request, retry, err));
    SHF_TRY(shf_http_transfer_prepare(&http->transfer, io->context, request, method,
                                      shf_buf_text(&retry->redirect_url), NULL, err));
    set_method(http, method);
    CURLcode result = perform_without_sigpipe(http, io);
    if (result)
        SHF_TRY(shf_cancel_check(io->cancel, err));
    if (http->unreadable)
        return shf_fail(err, SHF_ERR_IO, "cannot read the temporary file in TMPDIR back");
    if (is_upload_redirected(http))
        return shf_fail(err, SHF_ERR_IO,
                        "the server redirected the upload (HTTP %ld), perhaps to a login "
                        "page; check the URL and the credentials",
                        http->transfer.reply.code);
    *outcome = shf_http_transfer_outcome(&http->transfer, result, io->context, request, retry, err);
    return SHF_OK;
}

shf_status shf_http_sync_send(shf_http_sync *http, shf_io *io, const shf_request *request,
                              shf_error *err) {
    shf_retry_state retry = {.fail_fast = http->fail_fast};
    shf_status status = shf_http_client_get(&http->client, io->context, err);
    if (!status && !http->multi && !(http->multi = shf_http_client_lend_multi(http->client)))
        status = shf_error_nomem(err);
    shf_http_outcome outcome = SHF_HTTP_AGAIN;
    while (!status && outcome == SHF_HTTP_AGAIN)
        status = attempt(&outcome, http, io, request, &retry, err);
    shf_buf_free(&retry.redirect_url);
    http->retried = retry.failures > 0;
    http->denied = outcome == SHF_HTTP_DENIED;
    return status || outcome == SHF_HTTP_DONE ? status : err->status;
}

void shf_http_sync_free(shf_http_sync *http) {
    sigset_t before;
    shf_block_sigpipe(&before);
    shf_http_transfer_free(&http->transfer);
    if (http->multi)
        shf_http_client_return_multi(http->client, http->multi);
    shf_restore_sigpipe(&before);
    shf_buf_free(&http->response);
}
