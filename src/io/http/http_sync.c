/* Sends a request and waits for its whole answer: for listings, uploads and credentials. */
#include "io/http/http.h"
#include "util/error.h"
#include "util/util.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_ANSWER (64 * SHF_MIB)

static size_t take_answer(char *data, size_t one, size_t size, void *user) {
    shf_http_call *call = user;
    if (shf_reply_ok(&call->transfer.reply))
        shf_buf_add(&call->answer, data, one * size);
    else
        shf_reply_keep_excerpt(&call->transfer.reply, data, one * size);
    return call->answer.failed || call->answer.size > MAX_ANSWER ? 0 : one * size;
}

static size_t give_body(char *out, size_t one, size_t room, void *user) {
    shf_http_call *call = user;
    size_t size = shf_min(one * room, call->size - call->sent);
    if (size && call->data)
        memcpy(out, call->data + call->sent, size);
    else if (size && pread(call->fd, out, size, (off_t)call->sent) != (ssize_t)size)
        call->unreadable = true;
    if (call->unreadable)
        return CURL_READFUNC_ABORT;
    call->sent += size;
    return size;
}

static int rewind_body(void *user, curl_off_t offset, int whence) {
    ((shf_http_call *)user)->sent = (uint64_t)offset;
    return whence == SEEK_SET ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_CANTSEEK;
}

static void set_method(shf_http_call *call, const char *method) {
    CURL *easy = call->transfer.easy;
    call->sent = 0;
    shf_buf_cut(&call->answer, 0);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_answer);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, call);
    curl_easy_setopt(easy, CURLOPT_NOBODY, (long)(strcmp(method, "HEAD") == 0));
    if (method[0] == 'P') {
        curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)call->size);
        curl_easy_setopt(easy, CURLOPT_READFUNCTION, give_body);
        curl_easy_setopt(easy, CURLOPT_READDATA, call);
        curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, rewind_body);
        curl_easy_setopt(easy, CURLOPT_SEEKDATA, call);
    }
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, method);
}

/* A stall is reported as CURLE_ABORTED_BY_CALLBACK. */
static CURLcode drive(shf_http_call *call, const shf_io *io) {
    const shf_cancel *parent = io->cancel->parent;
    struct curl_waitfd cancels[] = {{io->cancel->fd, CURL_WAIT_POLLIN, 0},
                                    {parent ? parent->fd : -1, CURL_WAIT_POLLIN, 0}};
    uint64_t moved = 0, moved_at = shf_now();
    for (int running = 1, left; !shf_cancel_fired(io->cancel);) {
        if (curl_multi_perform(call->multi, &running))
            return CURLE_OUT_OF_MEMORY;
        const CURLMsg *message = curl_multi_info_read(call->multi, &left);
        if (message)
            return message->data.result;
        if (call->sent + call->answer.size != moved)
            moved_at = shf_now();
        moved = call->sent + call->answer.size;
        if (shf_now() - moved_at > io->config->stall_timeout)
            break;
        curl_multi_poll(call->multi, cancels, parent ? 2 : 1, 100, NULL);
    }
    return CURLE_ABORTED_BY_CALLBACK;
}

/* TLS libraries write to sockets, when closing them too, in a way that can raise SIGPIPE. */
static void hold_sigpipe(sigset_t *pipe_only, sigset_t *before) {
    sigemptyset(pipe_only);
    sigaddset(pipe_only, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, pipe_only, before);
}

static void drop_sigpipe(const sigset_t *pipe_only, const sigset_t *before) {
    if (!sigismember(before, SIGPIPE))
        sigtimedwait(pipe_only, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, before, NULL);
}

static CURLcode drive_without_sigpipe(shf_http_call *call, const shf_io *io) {
    sigset_t pipe_only, before;
    hold_sigpipe(&pipe_only, &before);
    CURLcode result = CURLE_OUT_OF_MEMORY;
    if (!curl_multi_add_handle(call->multi, call->transfer.easy)) {
        result = drive(call, io);
        curl_multi_remove_handle(call->multi, call->transfer.easy);
    }
    drop_sigpipe(&pipe_only, &before);
    return result;
}

/* These redirects ask for a GET, so following one would seem to succeed and store nothing. */
static bool turned_away(const shf_http_call *call) {
    long code = call->transfer.reply.code;
    return call->method && call->method[0] == 'P' && code >= 301 && code <= 303 &&
           !call->transfer.reply.region[0];
}

shf_status shf_http_call_send(shf_http_call *call, shf_io *io, const shf_request *request,
                              shf_error *err) {
    shf_http_client *client;
    const char *method = call->method ? call->method : "GET";
    shf_retry_state tries = {.fail_fast = call->fail_fast};
    shf_status status = shf_http_client_get(&client, io->context, err);
    if (!status && !call->multi && !(call->multi = curl_multi_init()))
        status = shf_error_nomem(err);
    shf_http_outcome outcome = SHF_HTTP_AGAIN;
    while (!status && outcome == SHF_HTTP_AGAIN) {
        status = shf_cancel_sleep(io->cancel, tries.pause, err);
        if (!status)
            status = shf_http_transfer_prepare(&call->transfer, io->context, request, method,
                                               shf_buf_text(&tries.location), NULL, err);
        if (status)
            break;
        set_method(call, method);
        CURLcode result = drive_without_sigpipe(call, io);
        status = result ? shf_cancel_check(io->cancel, err) : SHF_OK;
        if (!status && call->unreadable)
            status = shf_fail(err, SHF_ERR_IO, "cannot read the temporary file in TMPDIR back");
        if (!status && turned_away(call))
            status = shf_fail(err, SHF_ERR_IO,
                              "the server redirected the upload (HTTP %ld), perhaps to a login "
                              "page; check the URL and the credentials",
                              call->transfer.reply.code);
        if (!status)
            outcome =
                shf_http_transfer_judge(&call->transfer, result, io->context, request, &tries, err);
    }
    shf_buf_free(&tries.location);
    call->retried = tries.failures > 0;
    call->denied = outcome == SHF_HTTP_DENIED;
    return status || outcome == SHF_HTTP_DONE ? status : err->status;
}

void shf_http_call_free(shf_http_call *call) {
    sigset_t pipe_only, before;
    hold_sigpipe(&pipe_only, &before);
    shf_http_transfer_free(&call->transfer);
    if (call->multi)
        curl_multi_cleanup(call->multi);
    drop_sigpipe(&pipe_only, &before);
    shf_buf_free(&call->answer);
}
