/* The s3:// scheme: AWS S3, and stores that speak its protocol. */
#include "io/cloud/multipart.h"
#include "io/url.h"
#include "util/util.h"

static shf_status resolve(shf_location *location, shf_io *io, const char *url, shf_error *err) {
    if (shf_starts_with(strstr(url, "://"), "://arn:"))
        return shf_fail(err, SHF_ERR_UNSUPPORTED,
                        "an ARN is not supported as a bucket; name the bucket, or the access "
                        "point's alias");
    SHF_TRY(shf_bucket_resolve(location, url, err));
    const char *bucket = location->bucket.data;
    if (shf_ends_with(bucket, "--x-s3") || shf_ends_with(bucket, "--xa-s3") ||
        shf_ends_with(bucket, ".mrap"))
        return shf_fail(err, SHF_ERR_UNSUPPORTED,
                        "S3 Express buckets and multi-region access points are not supported; use "
                        "a general purpose bucket, or 'pipe:aws s3 cp URL -'");
    return shf_aws_settings(location, io, err);
}

/* S3 names a bucket's region when it denies a request sent to another. The name is kept. */
static shf_status update_region(shf_location *location, shf_io *io, const shf_reply *denial,
                                shf_error *err) {
    SHF_AUTO_BUF name = {0};
    shf_buf_printf(&name, "%s at %s", location->bucket.data, shf_buf_text(&location->endpoint));
    SHF_TRY(shf_buf_check(&name, err));
    if (denial && denial->region[0] && shf_url_is_plain(denial->region) &&
        !strchr(denial->region, '.'))
        SHF_TRY(shf_setting_store_text(io, "region", name.data, denial->region, err));
    return shf_setting_load_text(&location->region, io, "region", name.data, err);
}

/* CoreWeave's hosts take no bucket in the path. */
static bool is_virtual_only(const char *endpoint) {
    static const char *const domains[] = {"cwobject.com", "cwlota.com"};
    const char *host = strstr(endpoint, "://") + 3;
    size_t length = strcspn(host, ":/");
    for (size_t i = 0; i < SHF_COUNT_OF(domains); i++)
        if (length == strlen(domains[i]) && shf_starts_with(host, domains[i]))
            return true;
    return false;
}

/* AWS's certificates do not cover a bucket's name as a host if it has dots. */
static bool has_bucket_in_host(const shf_location *location) {
    const char *bucket = location->bucket.data;
    if (location->addressing != SHF_ADDRESSING_AUTO)
        return location->addressing == SHF_ADDRESSING_VIRTUAL;
    if (location->endpoint.size)
        return is_virtual_only(location->endpoint.data);
    return !bucket[strspn(bucket, "abcdefghijklmnopqrstuvwxyz0123456789-")];
}

static shf_status set_bucket_url(shf_buf *url, const shf_location *location, shf_error *err) {
    SHF_AUTO_BUF endpoint = {0};
    const char *region = location->region.data, *bucket = location->bucket.data;
    if (location->endpoint.size)
        shf_buf_set(&endpoint, location->endpoint.data);
    else
        shf_buf_printf(&endpoint, "https://s3.%s.amazonaws.com%s", region,
                       shf_starts_with(region, "cn-") ? ".cn" : "");
    SHF_TRY(shf_buf_check(&endpoint, err));
    if (shf_ends_with(endpoint.data, "/") && !shf_ends_with(endpoint.data, "://"))
        shf_buf_cut(&endpoint, endpoint.size - 1);
    const char *host = strstr(endpoint.data, "://") + 3;
    /* An address has no subdomains, so AWS's tools use the path whatever the setting. */
    bool is_address = *host == '[' || strspn(host, "0123456789.") >= strcspn(host, ":/");
    if (has_bucket_in_host(location) && !is_address)
        shf_buf_printf(url, "%.*s%s.%s", (int)(host - endpoint.data), endpoint.data, bucket, host);
    else
        shf_buf_printf(url, "%s/%s", endpoint.data, bucket);
    return SHF_OK;
}

static shf_status build_request(shf_request *request, shf_location *location, shf_io *io,
                                const shf_request_params *params, shf_error *err) {
    const shf_credentials *keys = &request->credentials;
    request->is_s3 = true;
    shf_buf_set(&request->ca_file, shf_buf_text(&location->ca_file));
    SHF_TRY(shf_buf_check(&request->ca_file, err));
    SHF_TRY(update_region(location, io, params->denial, err));
    SHF_TRY(set_bucket_url(&request->url, location, err));
    SHF_TRY(shf_bucket_request(request, location, io, params, "x-amz-", err));
    if (!location->anonymous)
        SHF_TRY(shf_aws_credentials(request, location, io, params->denial, err));
    request->advice = keys->id.size ? "check the AWS keys, and that they may use this bucket (S3 "
                                      "also says this of a missing object)"
                                    : "no credentials were sent; set AWS_ACCESS_KEY_ID and "
                                      "AWS_SECRET_ACCESS_KEY, or log in with `aws`";
    if (!keys->id.size)
        return SHF_OK;
    shf_buf_set(&request->region, location->region.data);
    request->body_hash = shf_sha256(params->body ? params->body : "", params->body_size);
    if (keys->token.size)
        SHF_TRY(shf_request_header(request, "x-amz-security-token", keys->token.data, err));
    return shf_buf_check(&request->region, err);
}

const shf_scheme_ops shf_s3_scheme = {.has_wildcards = true,
                                      .resolve = resolve,
                                      .open = shf_download_open,
                                      .list = shf_bucket_list,
                                      .sink = &shf_bucket_sink,
                                      .multipart = &shf_s3_multipart,
                                      .build_request = build_request};
