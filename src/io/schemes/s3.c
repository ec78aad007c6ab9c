/* The s3:// scheme: AWS S3, and stores that speak its protocol. */
#include "io/cloud/cloud.h"
#include "io/url.h"
#include "util/util.h"

static shf_status resolve(shf_location *location, shf_io *io, const char *url, shf_error *err) {
    SHF_TRY(shf_bucket_resolve(location, url, err));
    return shf_aws_settings(location, io, err);
}

/* S3 names a bucket's region when it denies a request sent to another. The name is cached. */
static shf_status update_region(shf_location *location, shf_io *io, const shf_reply *denial,
                                shf_error *err) {
    SHF_AUTO_BUF key = {0};
    SHF_CLEANUP(shf_credentials_free) shf_credentials known = {0};
    shf_buf_printf(&key, "region of %s at %s", location->bucket.data,
                   shf_buf_text(&location->endpoint));
    SHF_TRY(shf_buf_check(&key, err));
    if (denial && denial->region[0] && shf_url_is_plain(denial->region) &&
        !strchr(denial->region, '.'))
        SHF_TRY(shf_credentials_store(io, key.data, denial->region, err));
    SHF_TRY(shf_credentials_cached(&known, io, key.data, NULL, false, err));
    if (known.id.size)
        shf_buf_set(&location->region, known.id.data);
    return shf_buf_check(&location->region, err);
}

/* AWS's certificates do not cover a bucket's name as a host if it has dots. */
static void add_aws_url(shf_buf *url, const char *bucket, const char *region) {
    const char *domain = shf_starts_with(region, "cn-") ? "amazonaws.com.cn" : "amazonaws.com";
    if (bucket[strspn(bucket, "abcdefghijklmnopqrstuvwxyz0123456789-")])
        shf_buf_printf(url, "https://s3.%s.%s/%s", region, domain, bucket);
    else
        shf_buf_printf(url, "https://%s.s3.%s.%s", bucket, region, domain);
}

static shf_status build_request(shf_request *request, shf_location *location, shf_io *io,
                                const shf_request_params *params, shf_error *err) {
    shf_credentials *keys = &request->credentials;
    SHF_TRY(update_region(location, io, params->denial, err));
    if (!location->endpoint.size)
        add_aws_url(&request->url, location->bucket.data, location->region.data);
    SHF_TRY(shf_bucket_request(request, location, params, "x-amz-meta-", err));
    if (!location->anonymous)
        SHF_TRY(shf_aws_credentials(keys, location, io, params->denial != NULL, err));
    request->advice = keys->id.size ? "check the AWS keys, and that they may use this bucket (S3 "
                                      "also says this of a missing object)"
                                    : "no credentials were sent; set AWS_ACCESS_KEY_ID and "
                                      "AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or `instance-role`";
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
                                      .build_request = build_request};
