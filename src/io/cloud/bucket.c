/* Parses and addresses buckets' URLs, and lists a bucket a page at a time with ListObjectsV2. */
#include "io/cloud/cloud.h"
#include "io/url.h"
#include "util/error.h"
#include "util/util.h"

#include <stdio.h>

#define ROOT "ListBucketResult"

shf_status shf_bucket_resolve(shf_location *location, const char *url, shf_error *err) {
    const char *bucket = strstr(url, "://") + 3, *end = strchrnul(bucket, '/');
    shf_buf_add(&location->bucket, bucket, (size_t)(end - bucket));
    shf_buf_set(&location->key, *end ? end + 1 : "");
    if (location->bucket.failed || location->key.failed)
        return shf_error_nomem(err);
    if (!location->bucket.size || !shf_url_is_plain(location->bucket.data))
        return shf_fail(err, SHF_ERR_FORMAT,
                        "the bucket's name is missing or has odd characters; write it as in "
                        "s3://bucket/key");
    if (!location->key.size || shf_ends_with(location->key.data, "/"))
        return shf_fail(err, SHF_ERR_FORMAT, "this names no object; add a name, or *.tar");
    return SHF_OK;
}

shf_status shf_bucket_request(shf_request *request, const shf_location *location,
                              const shf_request_params *params, const char *attribute_prefix,
                              shf_error *err) {
    if (location->endpoint.size) {
        shf_buf_set(&request->url, location->endpoint.data);
        shf_buf_add_path(&request->url, location->bucket.data);
    }
    shf_buf_add_char(&request->url, '/');
    if (!params->whole_bucket)
        shf_url_encode(&request->url, location->key.data, "/");
    if (params->query)
        shf_buf_printf(&request->url, "?%s", params->query);
    shf_status status = shf_buf_check(&request->url, err);
    const shf_strings *attributes = params->attributes;
    for (size_t i = 0; attributes && i < attributes->count && !status; i += 2) {
        char name[2 * SHF_MAX_ATTRIBUTE_NAME];
        snprintf(name, sizeof name, "%s%s", attribute_prefix, attributes->items[i]);
        status = shf_request_header(request, name, attributes->items[i + 1], err);
    }
    return status;
}

static shf_status add_page(shf_listing *listing, const shf_buf *page, shf_error *err) {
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
        if (!status)
            status = shf_listing_add(listing, shf_buf_text(&key), err);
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

shf_status shf_bucket_list(shf_listing *listing, shf_location *location, shf_io *io,
                           shf_error *err) {
    bool needs_subfolders = strchr(listing->pattern + strlen(listing->prefix), '/');
    shf_buf token = {0}, query = {0};
    shf_http_sync http = {0};
    shf_status status;
    do {
        shf_buf_set(&query, token.size ? "continuation-token=" : "");
        shf_url_encode(&query, shf_buf_text(&token), "");
        shf_buf_printf(&query, "%s%sencoding-type=url&list-type=2&prefix=", token.size ? "&" : "",
                       needs_subfolders ? "" : "delimiter=%2F&");
        shf_url_encode(&query, listing->prefix, "");
        shf_request_params params = {.query = query.data, .whole_bucket = true};
        status = shf_buf_check(&query, err);
        if (!status)
            status = shf_location_send(&http, location, io, params, err);
        if (!status)
            status = add_page(listing, &http.response, err);
        if (!status)
            status = find_next_page(&token, &http.response, err);
    } while (!status && token.size);
    shf_http_sync_free(&http);
    shf_buf_free(&token);
    shf_buf_free(&query);
    return status;
}
