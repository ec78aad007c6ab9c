/* Sets libcurl up for a request, and parses the reply's headers. */
#include "io/http/http.h"

#include "io/url.h"
#include "util/error.h"
#include "util/util.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

void shf_request_free(shf_request *request) {
    shf_buf_free(&request->url);
    shf_strings_free(&request->headers);
    shf_buf_free(&request->region);
    shf_buf_free(&request->ca_file);
    shf_buf_free(&request->search_failure);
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

shf_status shf_request_user_header(shf_request *request, const char *line, shf_error *err) {
    const char *colon = strchrnul(line, ':');
    SHF_AUTO_BUF name = {0}, value = {0};
    shf_buf_add(&name, line, (size_t)(colon - line));
    SHF_TRY(shf_buf_check(&name, err));
    if (!*colon || !name.size || !shf_url_is_plain(name.data))
        return shf_fail(err, SHF_ERR_USAGE, "write each `header` as 'Name: value'");
    shf_buf_set(&value, colon + 1 + strspn(colon + 1, " "));
    SHF_TRY(shf_buf_check(&value, err));
    while (value.size && value.data[value.size - 1] == ' ')
        shf_buf_cut(&value, value.size - 1);
    return shf_request_header(request, name.data, shf_buf_text(&value), err);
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
           same_text(&a->credentials.id, &b->credentials.id) &&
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

/* A Link header is a list of `<URL>; rel="NAME"`. */
static void parse_link(shf_reply *reply, const char *value) {
    const char *relation = strstr(value, "rel=\"next\"");
    const char *start = relation ? memrchr(value, '<', (size_t)(relation - value)) : NULL;
    const char *query = start ? start + strcspn(start, "?>") : "";
    if (*query == '?')
        snprintf(reply->next_page, sizeof reply->next_page, "%.*s", (int)strcspn(query + 1, ">"),
                 query + 1);
}

static size_t on_header(char *data, size_t item_size, size_t size, void *user) {
    shf_reply *reply = user;
    char line[2048];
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
    } else if ((value = header_value(line, "link:"))) {
        parse_link(reply, value);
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

bool shf_same_origin(const char *first, const char *second) {
    CURLU *a = curl_url(), *b = curl_url();
    bool same = a && b && !curl_url_set(a, CURLUPART_URL, first, 0) &&
                !curl_url_set(b, CURLUPART_URL, second, 0) && same_part(a, b, CURLUPART_SCHEME) &&
                same_part(a, b, CURLUPART_HOST) && same_part(a, b, CURLUPART_PORT);
    curl_url_cleanup(a);
    curl_url_cleanup(b);
    return same;
}

static bool is_aws_s3(const char *url) {
    const char *host = strstr(url, "://") + 3, *domain = ".amazonaws.com";
    size_t length = strcspn(host, "/:?@"), tail = strlen(domain);
    return host[length] != '@' && length > tail &&
           strncmp(host + length - tail, domain, tail) == 0 &&
           (shf_starts_with(host, "s3") || memmem(host, length, ".s3", 3));
}

/* While a new bucket's name spreads, AWS redirects to another of its hosts, with a 307. */
static bool may_send_credentials(const shf_request *request, const char *url) {
    return url == request->url.data || shf_same_origin(request->url.data, url) ||
           (request->is_s3 && is_aws_s3(request->url.data) && is_aws_s3(url));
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
    return SET(NOSIGNAL, 1L) && SET(PATH_AS_IS, 1L) && SET(TCP_KEEPALIVE, 1L) &&
           SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) && SET(BUFFERSIZE, 256L << 10) &&
           SET(USERAGENT, "shardfeed/" PACKAGE_VERSION) && SET(SUPPRESS_CONNECT_HEADERS, 1L) &&
           (!(direct || config->proxy[0]) || SET(PROXY, direct ? "" : config->proxy));
}

/* libcurl keeps a parsed CA file for later connections only if no CA folder is set. So the system's
 * folder is left out, until a certificate fails without it. */
static bool set_trust(shf_http_transfer *transfer, const shf_config *config,
                      const shf_request *request) {
    CURL *easy = transfer->easy;
    const char *ca_file = config->ca_file[0]
                              ? config->ca_file
                              : SHF_GETENV("CURL_CA_BUNDLE", "SSL_CERT_FILE", "AWS_CA_BUNDLE");
    if (!ca_file && request->ca_file.size)
        ca_file = request->ca_file.data;
    if (transfer->skips_ca_folder)
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    return !ca_file || SET(CAINFO, ca_file);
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
    transfer->reply = (shf_reply){0};
    transfer->socket_error = 0;
    transfer->reason[0] = '\0';
    CURL *easy = transfer->easy;
    shf_http_client *client = context->http_client;
    const char *url = shf_request_target(request, redirect_url);
    transfer->host = shf_hosts_find(&client->hosts, url);
    transfer->began_at = shf_now();
    transfer->skips_ca_folder = !client->needs_ca_folder;
    if (may_send_credentials(request, url))
        SHF_TRY(add_request_headers(transfer, request, method, url, err));
    shf_count_shared(context, SHF_COUNT_REQUESTS, 1);
    bool ok = easy && transfer->host && set_trust(transfer, context->config, request) &&
              set_transport(easy, context->config, request->direct) && SET(URL, url) &&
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
