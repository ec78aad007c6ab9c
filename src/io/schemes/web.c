/* The http:// and https:// schemes. */
#include "io/sink/sink.h"
#include "io/url.h"
#include "util/error.h"

#include <strings.h>

static shf_status resolve(shf_location *location, shf_io *io, const char *url, shf_error *err) {
    (void)io;
    shf_buf_cut(&location->key, 0);
    shf_url_encode(&location->key, url, "!#$%&'()*+,/:;=?@[]{}|^");
    return shf_buf_check(&location->key, err);
}

static bool starts_with_any_case(const char *text, const char *prefix) {
    return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

/* Leaves out the user and a store's signature, which change between runs while the object does not.
 * Any other parameter or header may select the object. */
static shf_status cache_key(shf_buf *out, const shf_location *location, const shf_config *config,
                            shf_error *err) {
    const char *url = location->key.data;
    const char *host = strstr(url, "://") + 3, *query = url + strcspn(url, "?");
    const char *user_end = memrchr(host, '@', strcspn(host, "/?"));
    shf_buf_add(out, url, (size_t)(host - url));
    host = user_end ? user_end + 1 : host;
    shf_buf_add(out, host, (size_t)(query - host));
    for (size_t length; *query; query += length) {
        length = 1 + strcspn(query + 1, "&");
        if (!starts_with_any_case(query + 1, "x-amz-") &&
            !starts_with_any_case(query + 1, "x-goog-"))
            shf_buf_printf(out, "\n%.*s", (int)length - 1, query + 1);
    }
    for (size_t i = 0; i < config->header->count; i++)
        if (!starts_with_any_case(config->header->items[i], "authorization:"))
            shf_buf_printf(out, "\n%s", config->header->items[i]);
    return shf_buf_check(out, err);
}

static shf_status build_request(shf_request *request, shf_location *location, shf_io *io,
                                const shf_request_params *params, shf_error *err) {
    (void)params;
    request->advice = "check the credentials in `header` or the URL; a signed URL may have expired";
    shf_buf_set(&request->url, location->key.data);
    SHF_TRY(shf_buf_check(&request->url, err));
    for (size_t i = 0; i < io->config->header->count; i++) {
        const char *line = io->config->header->items[i], *colon = strchrnul(line, ':');
        SHF_AUTO_BUF name = {0};
        shf_buf_add(&name, line, (size_t)(colon - line));
        SHF_TRY(shf_buf_check(&name, err));
        if (!*colon || !name.size || !shf_url_is_plain(name.data))
            return shf_fail(err, SHF_ERR_USAGE, "write each `header` as 'Name: value'");
        SHF_TRY(shf_request_header(request, name.data, colon + 1 + strspn(colon + 1, " "), err));
    }
    return SHF_OK;
}

const shf_scheme_ops shf_http_scheme = {.resolve = resolve,
                                        .open = shf_download_open,
                                        .sink = &shf_http_sink,
                                        .cache_key = cache_key,
                                        .build_request = build_request};
