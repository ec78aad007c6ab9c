/* Decides what follows an attempt at a request: a redirect, a retry, or an error. */
#include "io/http/http.h"

#include "io/url.h"
#include "util/error.h"
#include "util/util.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define FIRST_PAUSE (100 * SHF_MILLISECOND)
#define MAX_PAUSE (20 * SHF_SECOND)
#define MAX_OUTAGE (600 * SHF_SECOND)
#define NOTICE_AFTER (5 * SHF_SECOND)

enum { MAX_REDIRECTS = 10, MAX_RETRY_AFTER = 600 };
enum { RETRIES_USUAL = 10, RETRIES_UNREACHED = 3, RETRIES_FAIL_FAST = 1 };

static shf_http_outcome follow_redirect(const char *target, const shf_request *request,
                                        shf_retry_state *retry, shf_error *err) {
    bool secure = shf_url_has_scheme(target, "https");
    const char *reason = NULL;
    if (++retry->redirects > MAX_REDIRECTS)
        reason = "over and over; check the URL";
    else if (!shf_url_is_http(target))
        reason = "to something other than a web address; check the URL";
    else if (!secure && shf_url_has_scheme(request->url.data, "https"))
        reason = "from HTTPS to plain HTTP; if you trust that, name the http:// URL yourself";
    if (reason) {
        shf_error_set(err, SHF_ERR_IO, "the server redirects %s", reason);
        return SHF_HTTP_FAILED;
    }
    shf_buf_cut(&retry->redirect_url, 0);
    for (; *target; target++)
        if (*target == ' ')
            shf_buf_add_text(&retry->redirect_url, "%20");
        else
            shf_buf_add_char(&retry->redirect_url, *target);
    retry->pause = 0;
    return shf_buf_check(&retry->redirect_url, err) ? SHF_HTTP_FAILED : SHF_HTTP_AGAIN;
}

/* Shows only an object store's error code, since the rest of the body may echo credentials. */
static void describe_reply(const shf_reply *reply, shf_status status, shf_error *err) {
    const char *code = strstr(reply->excerpt, "<Code>");
    int length = 0;
    while (code && length < 64 && shf_is_letter(code[strlen("<Code>") + (size_t)length]))
        length++;
    shf_error_set(err, status, "the server answered HTTP %ld", reply->code);
    if (length)
        shf_error_append(err, " (%.*s)", length, code + strlen("<Code>"));
}

static bool has_code(const shf_reply *reply, const char *start) {
    const char *code = strstr(reply->excerpt, "<Code>");
    return code && shf_starts_with(code + strlen("<Code>"), start);
}

static bool asks_to_slow_down(const shf_reply *reply) {
    return reply->code == 429 || has_code(reply, "SlowDown") || has_code(reply, "Throttl") ||
           has_code(reply, "RequestLimitExceeded") || has_code(reply, "ServerBusy");
}

/* Some stores name a bucket's region only in the body of their error. */
static void find_region(shf_reply *reply) {
    const char *region = strstr(reply->excerpt, "<Region>");
    if (!region || reply->region[0])
        return;
    region += strlen("<Region>");
    snprintf(reply->region, sizeof reply->region, "%.*s", (int)strcspn(region, "<"), region);
}

static shf_http_outcome classify_reply(const shf_reply *reply, const shf_request *request,
                                       shf_error *err) {
    long code = reply->code;
    /* The reply to a HEAD has no body that could name an expired token. */
    bool expired = code == 400 && (strstr(reply->excerpt, "Token") ||
                                   (request->credentials.token.size && !reply->excerpt[0]));
    if (asks_to_slow_down(reply)) {
        describe_reply(reply, SHF_ERR_IO, err);
        return SHF_HTTP_AGAIN;
    }
    if (code == 401 || code == 403 || expired || has_code(reply, "PublicAccessNotPermitted")) {
        describe_reply(reply, SHF_ERR_PERMISSION, err);
        shf_error_append(err, ", so access is refused; %s",
                         strstr(reply->excerpt, "TimeTooSkewed") ? "set this machine's clock"
                                                                 : request->advice);
        if (request->search_failure.size)
            shf_error_append(err, " (%s)", request->search_failure.data);
        return SHF_HTTP_DENIED;
    }
    if (code == 404 || code == 410) {
        describe_reply(reply, SHF_ERR_NOT_FOUND, err);
        shf_error_append(err, ", so it is not found; check the name and the ends of its range");
        return SHF_HTTP_FAILED;
    }
    describe_reply(reply, SHF_ERR_IO, err);
    if (code == 408 || (code >= 500 && code != 501) || has_code(reply, "RequestTimeout"))
        return SHF_HTTP_AGAIN;
    shf_error_append(err, code == 407 ? "; check the proxy's credentials"
                                      : "; check the URL, the endpoint and the region");
    return reply->region[0] ? SHF_HTTP_DENIED : SHF_HTTP_FAILED;
}

/* Returns EMFILE or ENFILE if descriptors have run out, or else 0. It probes for that, because name
 * look-ups and certificate loading need descriptors too, and do not say why they fail. */
static int descriptor_shortage(const shf_http_transfer *transfer) {
    int code = transfer->socket_error;
    if (!code) {
        int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
        code = probe < 0 ? errno : close(probe);
    }
    return code == EMFILE || code == ENFILE ? code : 0;
}

static shf_http_outcome classify_transport_error(const shf_http_transfer *transfer, CURLcode result,
                                                 shf_error *err) {
    shf_quote quote;
    const char *reason =
        shf_quoted_url(&quote, transfer->reason[0] ? transfer->reason : curl_easy_strerror(result));
    int shortage = descriptor_shortage(transfer);
    if (shortage) {
        shf_error_os(err, shortage, "cannot connect");
        return SHF_HTTP_AGAIN;
    }
    switch (result) {
    case CURLE_OUT_OF_MEMORY:
        shf_error_set(err, SHF_ERR_NOMEM, "out of memory");
        return SHF_HTTP_FAILED;
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        shf_error_set(err, SHF_ERR_PERMISSION,
                      "the server's certificate cannot be trusted (%s); check the host's name, or "
                      "give its authority's certificate as `ca-file`",
                      reason);
        return SHF_HTTP_FAILED;
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_READ_ERROR:
    case CURLE_WRITE_ERROR:
        shf_error_set(err, SHF_ERR_IO, "the request failed (%s); check the URL and the endpoint",
                      curl_easy_strerror(result));
        return SHF_HTTP_FAILED;
    case CURLE_ABORTED_BY_CALLBACK:
        shf_error_set(err, SHF_ERR_IO, "the connection stalled for longer than `stall-timeout`");
        return SHF_HTTP_AGAIN;
    default:
        shf_error_set(err, SHF_ERR_IO, "the connection failed (%s)", reason);
        return SHF_HTTP_AGAIN;
    }
}

uint64_t shf_backoff(unsigned failures) {
    uint64_t half = shf_min(FIRST_PAUSE << shf_min(failures, 16) >> 1, MAX_PAUSE) / 2;
    return failures ? half + shf_fresh_seed() % half : 0;
}

uint64_t shf_retry_count(const shf_config *config) {
    return config->retries == SHF_UNSET ? RETRIES_USUAL : config->retries;
}

/* Returns SHF_UNSET if the limit is MAX_OUTAGE instead. Before any server has answered, a mistyped
 * host is likelier than an outage. A lack of descriptors is no outage either. */
static uint64_t allowed_retries(const shf_http_transfer *transfer, const shf_context *context,
                                const shf_retry_state *retry, const shf_error *failure) {
    const shf_http_client *client = context->http_client;
    if (context->config->retries != SHF_UNSET)
        return context->config->retries;
    if (!client->reached)
        return RETRIES_UNREACHED;
    if (retry->has_mirror || failure->os_error || !shf_host_is_reached(transfer->host))
        return RETRIES_USUAL;
    return SHF_UNSET;
}

static uint64_t pause_asked_for(const shf_http_transfer *transfer) {
    curl_off_t retry_after = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_RETRY_AFTER, &retry_after);
    uint64_t seconds = retry_after > 0 ? (uint64_t)retry_after : 0;
    if (!seconds && transfer->reply.code == 429)
        seconds = transfer->reply.limit_ends_in;
    return shf_min(seconds, MAX_RETRY_AFTER) * SHF_SECOND;
}

static void post_outage(shf_context *context, const shf_request *request, uint64_t failing_for,
                        const shf_error *failure) {
    shf_error notice = *failure;
    shf_error_append(&notice, "; still trying after %" PRIu64 " s", failing_for / SHF_SECOND);
    if (context->config->retries == SHF_UNSET)
        shf_error_append(&notice, ", for up to 10 minutes (set `retries` to give up sooner)");
    shf_error_locate(&notice, request->url.data, -1, NULL);
    shf_notice_post(context, &notice);
}

/* Only attempts that receive no bytes count as failures. While a host that throttles is serving
 * other requests, its pace alone decides when this one is sent again. */
static shf_http_outcome plan_retry(const shf_http_transfer *transfer, shf_context *context,
                                   const shf_request *request, shf_retry_state *retry,
                                   shf_error *err) {
    uint64_t allowed = allowed_retries(transfer, context, retry, err);
    uint64_t asked = pause_asked_for(transfer), now = shf_now();
    bool is_paced = asks_to_slow_down(&transfer->reply) &&
                    shf_host_throttled(transfer->host, transfer->began_at);
    if (retry->fail_fast)
        allowed = shf_min(allowed, asked > SHF_SECOND ? 0 : RETRIES_FAIL_FAST);
    if (retry->progressed || !retry->failures)
        retry->failing_since = now;
    retry->failures = retry->progressed ? 0 : retry->failures + 1;
    retry->redirects = 0;
    uint64_t failing_for = now - retry->failing_since;
    if (allowed == SHF_UNSET ? failing_for >= MAX_OUTAGE : !allowed || retry->failures > allowed) {
        shf_error_append(err,
                         ", after %u retries; check the server and the network, or raise "
                         "`retries`",
                         retry->failures ? retry->failures - 1 : 0);
        return SHF_HTTP_FAILED;
    }
    retry->pause = asked + (is_paced && allowed == SHF_UNSET ? 0 : shf_backoff(retry->failures));
    bool is_long =
        failing_for + retry->pause >= NOTICE_AFTER && (!is_paced || asked >= NOTICE_AFTER);
    if (is_long && shf_host_take_notice(transfer->host))
        post_outage(context, request, failing_for, err);
    shf_count_shared(context, SHF_COUNT_RETRIES, 1);
    return SHF_HTTP_AGAIN;
}

/* A server that takes a connection and then breaks it exists too, unless a proxy did that. */
static bool has_reached_server(const shf_http_transfer *transfer, CURLcode result) {
    long proxy_code = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_HTTP_CONNECTCODE, &proxy_code);
    bool was_broken =
        result == CURLE_RECV_ERROR || result == CURLE_SEND_ERROR || result == CURLE_GOT_NOTHING;
    return transfer->reply.code || (was_broken && proxy_code < 300);
}

/* S3's redirect to another region cannot be followed with the same signature. */
static bool names_another_region(const shf_reply *reply, const shf_request *request) {
    return request->is_s3 && request->region.size && reply->region[0] &&
           strcmp(reply->region, request->region.data) != 0;
}

shf_http_outcome shf_http_transfer_outcome(shf_http_transfer *transfer, CURLcode result,
                                           shf_context *context, const shf_request *request,
                                           shf_retry_state *retry, shf_error *err) {
    shf_http_client *client = context->http_client;
    shf_reply *reply = &transfer->reply;
    char *target = NULL;

    if (has_reached_server(transfer, result)) {
        client->reached = true;
        shf_host_set_reached(transfer->host);
    }
    if (reply->code && reply->code < 400)
        shf_host_served(transfer->host);
    if (!result && shf_reply_ok(reply))
        return SHF_HTTP_DONE;
    if (transfer->skips_ca_folder &&
        (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE)) {
        client->needs_ca_folder = true;
        retry->pause = 0;
        return SHF_HTTP_AGAIN;
    }
    find_region(reply);
    if (!result && reply->code / 100 == 3 && !names_another_region(reply, request))
        curl_easy_getinfo(transfer->easy, CURLINFO_REDIRECT_URL, &target);
    if (target)
        return follow_redirect(target, request, retry, err);
    shf_http_outcome outcome = reply->code >= 400 || !result
                                   ? classify_reply(reply, request, err)
                                   : classify_transport_error(transfer, result, err);
    return outcome == SHF_HTTP_AGAIN ? plan_retry(transfer, context, request, retry, err) : outcome;
}
