/* The http:// and https:// schemes. */
#include "io/cloud/cloud.h"
#include "io/url.h"
#include "util/error.h"
#include "util/util.h"

static shf_status resolve(shf_location *location, shf_io *io, const char *url, shf_error *err) {
    (void)io;
    shf_buf_cut(&location->key, 0);
    shf_url_encode(&location->key, url, "!#$%&'()*+,/:;=?@[]{}|^");
    return shf_buf_check(&location->key, err);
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
    bool has_sas = shf_sas_is_in(url);
    for (size_t length; *query; query += length) {
        length = 1 + strcspn(query + 1, "&");
        if (!shf_starts_with_any_case(query + 1, "x-amz-") &&
            !shf_starts_with_any_case(query + 1, "x-goog-") &&
            !(has_sas && shf_sas_has_parameter(query + 1)))
            shf_buf_printf(out, "\n%.*s", (int)length - 1, query + 1);
    }
    for (size_t i = 0; i < config->header->count; i++)
        if (!shf_starts_with_any_case(config->header->items[i], "authorization:"))
            shf_buf_printf(out, "\n%s", config->header->items[i]);
    return shf_buf_check(out, err);
}

static shf_status build_request(shf_request *request, shf_location *location, shf_io *io,
                                const shf_request_params *params, shf_error *err) {
    request->advice = "check the credentials in `header` or the URL; a signed URL may have expired";
    shf_buf_set(&request->url, location->key.data);
    SHF_TRY(shf_buf_check(&request->url, err));
    SHF_TRY(shf_sas_apply(&request->url, io, params->denial, err));
    request->links_to_range = shf_hub_is_download(location->key.data);
    for (size_t i = 0; i < io->config->header->count; i++)
        SHF_TRY(shf_request_user_header(request, io->config->header->items[i], err));
    return SHF_OK;
}

const shf_scheme_ops shf_http_scheme = {.resolve = resolve,
                                        .open = shf_download_open,
                                        .sink = &shf_http_sink,
                                        .cache_key = cache_key,
                                        .build_request = build_request};
