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

void shf_bucket_path_url(shf_buf *url, const shf_location *location) {
    shf_buf_set(url, location->endpoint.data);
    shf_buf_add_path(url, location->bucket.data);
}

/* Whether a header, after its service's prefix, describes a new object. Stores refuse such a header
 * on a read, and on an upload's parts. A customer's own key goes with every request. */
static bool describes_new_object(const char *name) {
    static const char *const starts[] = {"server-side-encryption",
                                         "encryption-kms-",
                                         "storage-class",
                                         "access-tier",
                                         "acl",
                                         "grant-",
                                         "tagging",
                                         "tags",
                                         "object-lock-",
                                         "legal-hold",
                                         "immutability-",
                                         "meta-",
                                         "blob-"};
    if (shf_starts_with_any_case(name, "server-side-encryption-customer-"))
        return false;
    for (size_t i = 0; i < SHF_COUNT_OF(starts); i++)
        if (shf_starts_with_any_case(name, starts[i]))
            return true;
    return false;
}

/* Other headers may hold the secrets of a web mirror, so a bucket does not get them. */
static shf_status warn_of_header(shf_io *io, const char *line, const char *prefix, shf_error *err) {
    shf_http_client *client;
    SHF_TRY(shf_http_client_get(&client, io->context, err));
    if (atomic_exchange(&client->warned_of_header, true))
        return SHF_OK;
    char name[64];
    shf_quote quote;
    shf_error warning;
    snprintf(name, sizeof name, "%.*s", (int)strcspn(line, ": "), line);
    shf_error_set(&warning, SHF_ERR_USAGE,
                  "the header '%s' is not sent to this bucket, which gets only those that start "
                  "with %s",
                  shf_quoted(&quote, name), prefix);
    shf_notice_post(io->context, &warning);
    shf_notice_deliver(io->context);
    return SHF_OK;
}

static shf_status add_user_header(shf_request *request, shf_io *io, const char *line,
                                  bool makes_object, const char *prefix, shf_error *err) {
    bool is_own = shf_starts_with_any_case(line, prefix);
    bool is_about_content = shf_starts_with_any_case(line, "content-type:") ||
                            shf_starts_with_any_case(line, "content-disposition:") ||
                            shf_starts_with_any_case(line, "cache-control:");
    if (!is_own && !is_about_content)
        return warn_of_header(io, line, prefix, err);
    if (!makes_object && (is_about_content || describes_new_object(line + strlen(prefix))))
        return SHF_OK;
    return shf_request_user_header(request, line, err);
}

shf_status shf_bucket_request(shf_request *request, const shf_location *location, shf_io *io,
                              const shf_request_params *params, const char *prefix,
                              shf_error *err) {
    shf_buf_add_char(&request->url, '/');
    if (!params->whole_bucket)
        shf_url_encode(&request->url, location->key.data, "/");
    if (params->query)
        shf_buf_printf(&request->url, "?%s", params->query);
    SHF_TRY(shf_buf_check(&request->url, err));
    const shf_strings *attributes = params->attributes, *headers = io->config->header;
    for (size_t i = 0; attributes && i < attributes->count; i += 2) {
        char name[2 * SHF_MAX_ATTRIBUTE_NAME];
        snprintf(name, sizeof name, "%smeta-%s", prefix, attributes->items[i]);
        SHF_TRY(shf_request_header(request, name, attributes->items[i + 1], err));
    }
    for (size_t i = 0; i < headers->count; i++)
        SHF_TRY(add_user_header(request, io, headers->items[i], attributes != NULL, prefix, err));
    return params->checksum ? shf_request_header(request, "Content-MD5", params->checksum, err)
                            : SHF_OK;
}

static shf_status add_page(shf_listing *listing, const shf_buf *page, shf_error *err) {
    SHF_AUTO_STRINGS keys = {0};
    SHF_AUTO_BUF encoding = {0}, key = {0};
    SHF_TRY(shf_xml_first(&encoding, page, ROOT, "EncodingType", err));
    SHF_TRY(shf_xml_collect(&keys, page, ROOT, "Key", err));
    for (size_t i = 0; i < keys.count; i++) {
        shf_buf_cut(&key, 0);
        if (encoding.size)
            shf_url_decode(&key, keys.items[i], true);
        else
            shf_buf_add_text(&key, keys.items[i]);
        SHF_TRY(shf_buf_check(&key, err));
        SHF_TRY(shf_listing_add(listing, shf_buf_text(&key), err));
    }
    return SHF_OK;
}

/* Leaves `*token` empty after the last page. A page may be empty without being the last. */
static shf_status find_next_page(shf_buf *token, const shf_buf *page, shf_error *err) {
    SHF_AUTO_BUF more = {0}, previous = *token;
    *token = (shf_buf){0};
    SHF_TRY(shf_xml_first(&more, page, ROOT, "IsTruncated", err));
    if (strcmp(shf_buf_text(&more), "true") != 0)
        return SHF_OK;
    SHF_TRY(shf_xml_first(token, page, ROOT, "NextContinuationToken", err));
    if (!token->size || strcmp(token->data, shf_buf_text(&previous)) == 0)
        return shf_fail(err, SHF_ERR_IO,
                        "the server cut its listing short, with no way to go on; name the "
                        "shards with braces instead");
    return SHF_OK;
}

shf_status shf_bucket_list(shf_listing *listing, shf_location *location, shf_io *io,
                           shf_error *err) {
    bool needs_subfolders = strchr(listing->pattern + strlen(listing->prefix), '/');
    SHF_AUTO_BUF token = {0}, query = {0};
    SHF_AUTO_HTTP_SYNC http = {0};
    do {
        shf_buf_set(&query, token.size ? "continuation-token=" : "");
        shf_url_encode(&query, shf_buf_text(&token), "");
        shf_buf_printf(&query, "%s%sencoding-type=url&list-type=2&prefix=", token.size ? "&" : "",
                       needs_subfolders ? "" : "delimiter=%2F&");
        shf_url_encode(&query, listing->prefix, "");
        shf_request_params params = {.query = query.data, .whole_bucket = true};
        SHF_TRY(shf_buf_check(&query, err));
        SHF_TRY(shf_location_send(&http, location, io, params, err));
        SHF_TRY(add_page(listing, &http.response, err));
        SHF_TRY(find_next_page(&token, &http.response, err));
    } while (token.size);
    return SHF_OK;
}
