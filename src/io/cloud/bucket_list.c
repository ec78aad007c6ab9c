/* Matches a glob against a bucket, a page at a time, with ListObjectsV2. */
#include "io/cloud/xml.h"
#include "io/location.h"
#include "io/url.h"
#include "util/error.h"

#include <fnmatch.h>

#define ROOT "ListBucketResult"

static shf_status take_page(shf_strings *out, const shf_buf *page, const char *pattern,
                            shf_error *err) {
    shf_strings keys = {0};
    shf_buf encoding = {0}, key = {0};
    shf_status status = shf_xml_first(&encoding, page, ROOT, "EncodingType", err);
    if (!status)
        status = shf_xml_collect(&keys, page, ROOT, "Key", err);
    for (size_t i = 0; i < keys.count && !status; i++) {
        shf_buf_cut(&key, 0);
        if (encoding.size)
            shf_url_decode(&key, keys.items[i], true);
        else
            shf_buf_add_text(&key, keys.items[i]);
        status = shf_buf_check(&key, err);
        const char *name = shf_buf_text(&key);
        /* As on a disk, a name that is there as it is written need not be a pattern. */
        if (!status && key.size && name[key.size - 1] != '/' &&
            (fnmatch(pattern, name, FNM_PATHNAME | FNM_PERIOD | FNM_NOESCAPE) == 0 ||
             strcmp(pattern, name) == 0))
            status = shf_strings_add(out, name, key.size, err);
    }
    shf_strings_free(&keys);
    shf_buf_free(&encoding);
    shf_buf_free(&key);
    return status;
}

/* Leaves `*token` empty after the last page. A page may be empty without being the last. */
static shf_status find_next_page(shf_buf *token, const shf_buf *page, shf_error *err) {
    shf_buf more = {0}, next = {0};
    shf_status status = shf_xml_first(&more, page, ROOT, "IsTruncated", err);
    if (!status && strcmp(shf_buf_text(&more), "true") == 0) {
        status = shf_xml_first(&next, page, ROOT, "NextContinuationToken", err);
        if (!status && (!next.size || strcmp(next.data, shf_buf_text(token)) == 0))
            status = shf_fail(err, SHF_ERR_IO,
                              "the server cut its listing short, with no way to go on; name the "
                              "shards with braces instead");
    }
    shf_buf_free(&more);
    shf_buf_free(token);
    *token = next;
    return status;
}

shf_status shf_bucket_list(shf_strings *out, shf_location *location, shf_io *io, shf_error *err) {
    const char *pattern = location->key.data;
    shf_buf prefix = {0}, token = {0}, query = {0};
    shf_http_sync http = {0};
    shf_status status;
    shf_buf_add(&prefix, pattern, strcspn(pattern, SHF_WILDCARDS));
    do {
        shf_buf_set(&query, token.size ? "continuation-token=" : "");
        shf_url_encode(&query, shf_buf_text(&token), "");
        shf_buf_printf(&query, "%s%sencoding-type=url&list-type=2&prefix=", token.size ? "&" : "",
                       strchr(pattern + prefix.size, '/') ? "" : "delimiter=%2F&");
        shf_url_encode(&query, shf_buf_text(&prefix), "");
        status = prefix.failed ? shf_error_nomem(err) : shf_buf_check(&query, err);
        if (!status)
            status = shf_location_send(
                &http, location, io,
                (shf_request_params){.query = query.data, .whole_bucket = true}, err);
        if (!status)
            status = take_page(out, &http.response, pattern, err);
        if (!status)
            status = find_next_page(&token, &http.response, err);
    } while (!status && token.size);
    shf_http_sync_free(&http);
    shf_buf_free(&prefix);
    shf_buf_free(&token);
    shf_buf_free(&query);
    return status;
}
