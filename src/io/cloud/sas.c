/* Recognises Azure's shared access signatures, and passes a manifest's on to its shards.
 *
 * The signature is added to each request and not to the shards' URLs. It changes between runs, and
 * a URL goes into states, messages and samples. */
#include "io/cloud/cloud.h"
#include "io/url.h"
#include "util/util.h"

static bool has_parameter(const char *url, const char *start) {
    for (const char *at = url + strcspn(url, "?"); *at; at += 1 + strcspn(at + 1, "&"))
        if (shf_starts_with(at + 1, start))
            return true;
    return false;
}

bool shf_sas_is_in(const char *url) {
    return has_parameter(url, "sig=") && has_parameter(url, "sv=");
}

bool shf_sas_has_parameter(const char *parameter) {
    static const char *const starts[] = {
        "sig=",  "sv=",   "ss=",   "srt=",   "sp=",    "st=",    "se=",     "sip=",
        "spr=",  "sr=",   "si=",   "sdd=",   "ses=",   "skoid=", "sktid=",  "skt=",
        "ske=",  "sks=",  "skv=",  "saoid=", "suoid=", "scid=",  "sduoid=", "skdutid=",
        "rscc=", "rscd=", "rsce=", "rscl=",  "rsct="};
    for (size_t i = 0; i < SHF_COUNT_OF(starts); i++)
        if (shf_starts_with(parameter, starts[i]))
            return true;
    return false;
}

/* Sets `*out` to the URL's origin, followed by its container if that is wanted. */
static shf_status scope_of(shf_buf *out, const char *url, bool with_container, shf_error *err) {
    const char *end = strstr(url, "://") + 3;
    end += strcspn(end, "/?");
    if (with_container && *end == '/')
        end += 1 + strcspn(end + 1, "/?");
    shf_buf_cut(out, 0);
    shf_buf_add(out, url, (size_t)(end - url));
    return shf_buf_check(out, err);
}

/* A signature for one blob, or for one of its snapshots or versions, is of no use for others. */
shf_status shf_sas_share(shf_io *io, const char *url, shf_error *err) {
    if (!shf_sas_is_in(url))
        return SHF_OK;
    SHF_AUTO_LOCATION location = {0};
    SHF_AUTO_BUF sas = {0}, scope = {0};
    SHF_TRY(shf_location_find(&location, io, url, err));
    url = location.key.data;
    if (location.scheme != &shf_http_scheme || has_parameter(url, "sr=b"))
        return SHF_OK;
    for (const char *at = url + strcspn(url, "?"); *at; at += 1 + strcspn(at + 1, "&"))
        if (shf_sas_has_parameter(at + 1))
            shf_buf_printf(&sas, "%s%.*s", sas.size ? "&" : "", (int)strcspn(at + 1, "&"), at + 1);
    SHF_TRY(shf_buf_check(&sas, err));
    SHF_TRY(scope_of(&scope, url, true, err));
    SHF_TRY(shf_setting_store_text(io, "SAS", scope.data, shf_buf_text(&sas), err));
    SHF_TRY(scope_of(&scope, url, false, err));
    return shf_setting_store_text(io, "SAS", scope.data, shf_buf_text(&sas), err);
}

shf_status shf_sas_apply(shf_buf *url, shf_io *io, const shf_reply *denial, shf_error *err) {
    SHF_AUTO_BUF sas = {0}, scope = {0};
    if (has_parameter(url->data, "sig="))
        return SHF_OK;
    SHF_TRY(scope_of(&scope, url->data, true, err));
    SHF_TRY(shf_setting_load_text(&sas, io, "SAS", scope.data, err));
    if (!sas.size && !denial) {
        SHF_TRY(scope_of(&scope, url->data, false, err));
        SHF_TRY(shf_setting_load_text(&sas, io, "SAS", scope.data, err));
    }
    if (sas.size)
        shf_buf_printf(url, "%c%s", strchr(url->data, '?') ? '&' : '?', sas.data);
    return shf_buf_check(url, err);
}
