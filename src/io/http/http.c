/* Sets libcurl up for a request, parses the reply's headers, and decides whether to retry. */
#include "io/http/http.h"

#include "io/url.h"
#include "util/error.h"
#include "util/util.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#define FIRST_PAUSE (100 * SHF_MILLISECOND)
#define MAX_PAUSE (20 * SHF_SECOND)

enum { MAX_REDIRECTS = 10, MAX_RETRY_AFTER = 600, RETRIES_UNREACHED = 3, RETRIES_FAIL_FAST = 1 };

void shf_request_free(shf_request *request) {
    shf_buf_free(&request->url);
    shf_strings_free(&request->headers);
    shf_buf_free(&request->region);
    shf_credentials_free(&request->credentials);
    *request = (shf_request){0};
}

shf_status shf_request_header(shf_request *request, const char *name, const char *value,
                              shf_error *err) {
    SHF_AUTO_BUF line = {0};
    shf_quote quote;
    shf_buf_printf(&line, *value ? "%s: %s" : "%s;%s", name, value);
    SHF_TRY(shf_buf_check(&line, err));
    if (strpbrk(line.data, "\r\n"))
        return shf_fail(err, SHF_ERR_USAGE,
                        "the header '%s' would have a line break in it; remove that from its "
                        "token or value",
                        shf_quoted(&quote, name));
    return shf_strings_add_buf(&request->headers, &line, err);
}

shf_status shf_request_add_bearer(shf_request *request, shf_error *err) {
    shf_buf *token = &request->credentials.token;
    SHF_AUTO_BUF value = {0};
    while (token->size && strchr(" \t\r\n", token->data[token->size - 1]))
        shf_buf_cut(token, token->size - 1);
    shf_buf_printf(&value, "Bearer %s", shf_buf_text(token));
    if (token->failed || value.failed)
        return shf_error_nomem(err);
    return token->size ? shf_request_header(request, "Authorization", value.data, err) : SHF_OK;
}

static bool same_text(const shf_buf *a, const shf_buf *b) {
    return strcmp(shf_buf_text(a), shf_buf_text(b)) == 0;
}

bool shf_request_same(const shf_request *a, const shf_request *b) {
    return same_text(&a->url, &b->url) && same_text(&a->region, &b->region) &&
           same_text(&a->credentials.secret, &b->credentials.secret) &&
           same_text(&a->credentials.token, &b->credentials.token);
}

static const char *header_value(const char *line, const char *name) {
    size_t length = strlen(name);
    return strncasecmp(line, name, length) == 0 ? line + length + strspn(line + length, " \t")
                                                : NULL;
}

static uint64_t number_at(const char *text) {
    return text && shf_is_digit(*text) ? strtoull(text, NULL, 10) : SHF_UNKNOWN;
}

static size_t on_header(char *data, size_t item_size, size_t size, void *user) {
    shf_reply *reply = user;
    char line[256];
    const char *value;
    snprintf(line, sizeof line, "%.*s", (int)shf_min(item_size * size, sizeof line), data);
    line[strcspn(line, "\r\n")] = '\0';
    if (shf_starts_with(line, "HTTP/")) {
        *reply = (shf_reply){.code = strtol(line + strcspn(line, " "), NULL, 10)};
        reply->length = reply->first = reply->total = SHF_UNKNOWN;
    } else if ((value = header_value(line, "content-length:"))) {
        reply->length = number_at(value);
    } else if ((value = header_value(line, "content-range:"))) {
        const char *slash = strchr(value, '/');
        reply->first = number_at(header_value(value, "bytes"));
        reply->total = number_at(slash ? slash + 1 : NULL);
    } else if ((value = header_value(line, "etag:"))) {
        snprintf(reply->etag, sizeof reply->etag, "%s",
                 value + (shf_starts_with(value, "W/") ? 2 : 0));
    } else if ((value = header_value(line, "last-modified:"))) {
        snprintf(reply->modified, sizeof reply->modified, "%s", value);
    } else if ((value = header_value(line, "ratelimit:")) && (value = strstr(value, ";t="))) {
        reply->limit_ends_in = strtoull(value + strlen(";t="), NULL, 10);
    } else if ((value = header_value(line, "x-amz-bucket-region:"))) {
        snprintf(reply->region, sizeof reply->region, "%s", value);
    }
    return item_size * size;
}

void shf_reply_keep_excerpt(shf_reply *reply, const char *data, size_t size) {
    size_t used = strlen(reply->excerpt);
    snprintf(reply->excerpt + used, sizeof reply->excerpt - used, "%.*s",
             (int)shf_min(size, sizeof reply->excerpt), data);
}

static bool same_part(CURLU *a, CURLU *b, CURLUPart part) {
    char *first = NULL, *second = NULL;
    bool same = !curl_url_get(a, part, &first, CURLU_DEFAULT_PORT) &&
                !curl_url_get(b, part, &second, CURLU_DEFAULT_PORT) &&
                strcasecmp(first, second) == 0;
    curl_free(first);
    curl_free(second);
    return same;
}

static bool same_origin(const char *first, const char *second) {
    CURLU *a = curl_url(), *b = curl_url();
    bool same = a && b && !curl_url_set(a, CURLUPART_URL, first, 0) &&
                !curl_url_set(b, CURLUPART_URL, second, 0) && same_part(a, b, CURLUPART_SCHEME) &&
                same_part(a, b, CURLUPART_HOST) && same_part(a, b, CURLUPART_PORT);
    curl_url_cleanup(a);
    curl_url_cleanup(b);
    return same;
}

static bool add_line(shf_http_transfer *transfer, const char *line) {
    struct curl_slist *longer = curl_slist_append(transfer->headers, line);
    transfer->headers = longer ? longer : transfer->headers;
    return longer != NULL;
}

#define SET(option, value) (curl_easy_setopt(easy, CURLOPT_##option, value) == CURLE_OK)

static shf_status add_request_headers(shf_http_transfer *transfer, const shf_request *request,
                                      const char *method, const char *url, shf_error *err) {
    SHF_AUTO_STRINGS signed_lines = {0};
    if (request->region.size)
        SHF_TRY(shf_sigv4(&signed_lines, request, method, url, err));
    const shf_strings *lines = request->region.size ? &signed_lines : &request->headers;
    for (size_t i = 0; i < lines->count; i++)
        if (!add_line(transfer, lines->items[i]))
            return shf_error_nomem(err);
    return SHF_OK;
}

static curl_socket_t open_socket(void *user, curlsocktype purpose, struct curl_sockaddr *address) {
    (void)purpose;
    int fd = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    if (fd < 0)
        ((shf_http_transfer *)user)->socket_error = errno;
    else /* Or a slow upload would sit in the kernel's buffer, and seem to have stalled. */
        setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){128 << 10}, sizeof(int));
    return fd;
}

/* HTTP/1.1, because object stores limit each connection, and HTTP/2 would use only one. Redirects
 * are followed by shf_http_transfer_outcome(), so that credentials stay with their origin. */
static bool set_transport(CURL *easy, const shf_config *config, bool direct) {
    const char *ca_file = config->ca_file[0]
                              ? config->ca_file
                              : SHF_GETENV("CURL_CA_BUNDLE", "SSL_CERT_FILE", "AWS_CA_BUNDLE");
    return SET(NOSIGNAL, 1L) && SET(PATH_AS_IS, 1L) && SET(TCP_KEEPALIVE, 1L) &&
           SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) && SET(BUFFERSIZE, 256L << 10) &&
           SET(USERAGENT, "shardfeed/" PACKAGE_VERSION) && SET(SUPPRESS_CONNECT_HEADERS, 1L) &&
           (!ca_file || SET(CAINFO, ca_file)) &&
           (!(direct || config->proxy[0]) || SET(PROXY, direct ? "" : config->proxy));
}

shf_status shf_http_transfer_prepare(shf_http_transfer *transfer, shf_context *context,
                                     const shf_request *request, const char *method,
                                     const char *redirect_url, const char *extra, shf_error *err) {
    if (transfer->easy)
        curl_easy_reset(transfer->easy);
    else
        transfer->easy = curl_easy_init();
    curl_slist_free_all(transfer->headers);
    transfer->headers = NULL;
    transfer->reply.code = transfer->socket_error = 0;
    transfer->reason[0] = '\0';
    CURL *easy = transfer->easy;
    const char *url = *redirect_url ? redirect_url : request->url.data;
    if (!*redirect_url || same_origin(request->url.data, redirect_url))
        SHF_TRY(add_request_headers(transfer, request, method, url, err));
    shf_count_shared(context, SHF_COUNT_REQUESTS, 1);
    bool ok = easy && set_transport(easy, context->config, request->direct) && SET(URL, url) &&
              SET(ERRORBUFFER, transfer->reason) && SET(HEADERFUNCTION, on_header) &&
              SET(HEADERDATA, &transfer->reply) && SET(OPENSOCKETFUNCTION, open_socket) &&
              SET(OPENSOCKETDATA, transfer) && (!extra || add_line(transfer, extra)) &&
              SET(HTTPHEADER, transfer->headers);
    return ok ? SHF_OK : shf_error_nomem(err);
}

void shf_http_transfer_free(shf_http_transfer *transfer) {
    curl_easy_cleanup(transfer->easy);
    curl_slist_free_all(transfer->headers);
}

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

static shf_http_outcome classify_reply(const shf_reply *reply, const shf_request *request,
                                       shf_error *err) {
    long code = reply->code;
    /* The reply to a HEAD has no body that could name an expired token. */
    bool expired = code == 400 && (strstr(reply->excerpt, "Token") ||
                                   (request->credentials.token.size && !reply->excerpt[0]));
    if (code == 401 || code == 403 || expired) {
        describe_reply(reply, SHF_ERR_PERMISSION, err);
        shf_error_append(err, ", so access is refused; %s",
                         strstr(reply->excerpt, "TimeTooSkewed") ? "set this machine's clock"
                                                                 : request->advice);
        return SHF_HTTP_DENIED;
    }
    if (code == 404 || code == 410) {
        describe_reply(reply, SHF_ERR_NOT_FOUND, err);
        shf_error_append(err, ", so it is not found; check the name and the ends of its range");
        return SHF_HTTP_FAILED;
    }
    describe_reply(reply, SHF_ERR_IO, err);
    if (code == 408 || code == 429 || (code >= 500 && code != 501) ||
        strstr(reply->excerpt, "<Code>RequestTimeout"))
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

/* Only attempts that receive no bytes count as failures. Before any server has answered, a mistyped
 * host is likelier than an outage, so by default there are fewer retries. */
static shf_http_outcome plan_retry(const shf_http_transfer *transfer, shf_context *context,
                                   shf_retry_state *retry, shf_error *err) {
    uint64_t allowed = context->config->retries;
    if (!atomic_load(&((shf_http_client *)context->http_client)->reached) &&
        !shf_options_get(context->options, "retries"))
        allowed = RETRIES_UNREACHED;
    curl_off_t retry_after = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_RETRY_AFTER, &retry_after);
    if (retry_after <= 0 && transfer->reply.code == 429)
        retry_after = (curl_off_t)shf_min(transfer->reply.limit_ends_in, MAX_RETRY_AFTER);
    if (retry->fail_fast)
        allowed = shf_min(allowed, retry_after > 1 ? 0 : RETRIES_FAIL_FAST);
    retry->failures = retry->progressed ? 0 : retry->failures + 1;
    retry->redirects = 0;
    if (!allowed || retry->failures > allowed) {
        shf_error_append(err,
                         ", after %" PRIu64 " retries; check the server and the network, or "
                         "raise `retries`",
                         allowed);
        return SHF_HTTP_FAILED;
    }
    retry->pause = shf_backoff(retry->failures);
    if (retry_after > 0)
        retry->pause += shf_min((uint64_t)retry_after, MAX_RETRY_AFTER) * SHF_SECOND;
    shf_count_shared(context, SHF_COUNT_RETRIES, 1);
    return SHF_HTTP_AGAIN;
}

shf_http_outcome shf_http_transfer_outcome(shf_http_transfer *transfer, CURLcode result,
                                           shf_context *context, const shf_request *request,
                                           shf_retry_state *retry, shf_error *err) {
    const shf_reply *reply = &transfer->reply;
    char *target = NULL;

    if (reply->code)
        atomic_store(&((shf_http_client *)context->http_client)->reached, true);
    if (!result && shf_reply_ok(reply))
        return SHF_HTTP_DONE;
    if (!result && reply->code / 100 == 3)
        curl_easy_getinfo(transfer->easy, CURLINFO_REDIRECT_URL, &target);
    if (target)
        return follow_redirect(target, request, retry, err);
    shf_http_outcome outcome = reply->code >= 400 || !result
                                   ? classify_reply(reply, request, err)
                                   : classify_transport_error(transfer, result, err);
    return outcome == SHF_HTTP_AGAIN ? plan_retry(transfer, context, retry, err) : outcome;
}
