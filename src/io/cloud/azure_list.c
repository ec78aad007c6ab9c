/* Lists an Azure container, a page at a time. */
#include "io/cloud/cloud.h"
#include "io/url.h"
#include "util/util.h"

#define ROOT "EnumerationResults"

/* Leaves `*marker` empty after the last page. A folder's name ends with a slash, so it never
 * matches. */
static shf_status add_page(shf_listing *listing, shf_buf *marker, const shf_buf *page,
                           shf_error *err) {
    SHF_AUTO_STRINGS names = {0};
    SHF_AUTO_BUF previous = *marker;
    *marker = (shf_buf){0};
    SHF_TRY(shf_xml_collect(&names, page, ROOT, "Name", err));
    for (size_t i = 0; i < names.count; i++)
        SHF_TRY(shf_listing_add(listing, names.items[i], err));
    SHF_TRY(shf_xml_first(marker, page, ROOT, "NextMarker", err));
    if (marker->size && strcmp(marker->data, shf_buf_text(&previous)) == 0)
        return shf_fail(err, SHF_ERR_IO,
                        "the server's listing does not advance; name the shards with braces");
    return SHF_OK;
}

shf_status shf_azure_list(shf_listing *listing, shf_location *location, shf_io *io,
                          shf_error *err) {
    bool needs_subfolders = strchr(listing->pattern + strlen(listing->prefix), '/');
    SHF_AUTO_BUF marker = {0}, query = {0};
    SHF_AUTO_HTTP_SYNC http = {0};
    do {
        shf_buf_set(&query, "restype=container&comp=list&prefix=");
        shf_url_encode(&query, listing->prefix, "");
        shf_buf_printf(&query, "%s%s", needs_subfolders ? "" : "&delimiter=%2F",
                       marker.size ? "&marker=" : "");
        shf_url_encode(&query, shf_buf_text(&marker), "");
        SHF_TRY(shf_buf_check(&query, err));
        shf_request_params params = {.query = query.data, .whole_bucket = true};
        SHF_TRY(shf_location_send(&http, location, io, params, err));
        SHF_TRY(add_page(listing, &marker, &http.response, err));
    } while (marker.size);
    return SHF_OK;
}
