/* Lists a repository or a bucket on the Hugging Face Hub, a page at a time. */
#include "io/cloud/cloud.h"
#include "util/util.h"

#include <jansson.h>

shf_status shf_hub_add_page(shf_listing *listing, const shf_buf *page, shf_error *err) {
    json_auto_t *entries = json_loadb(shf_buf_text(page), page->size, 0, NULL);
    if (!json_is_array(entries))
        return shf_fail(err, SHF_ERR_IO,
                        "the server's answer is not a list of files; check HF_ENDPOINT, or try "
                        "again");
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const char *type, *path;
        if (!json_unpack(json_array_get(entries, i), "{s:s, s:s}", "type", &type, "path", &path) &&
            strcmp(type, "file") == 0)
            SHF_TRY(shf_listing_add(listing, path, err));
    }
    return SHF_OK;
}

/* Only the query of the next page's link is used, so the token stays with the Hub. */
shf_status shf_hub_list(shf_listing *listing, shf_location *location, shf_io *io, shf_error *err) {
    bool needs_subfolders = strchr(listing->pattern + strlen(listing->prefix), '/');
    SHF_AUTO_BUF query = {0};
    SHF_AUTO_HTTP_SYNC http = {0};
    shf_buf_set(&query, needs_subfolders ? "recursive=true" : "recursive=false");
    do {
        SHF_TRY(shf_buf_check(&query, err));
        shf_request_params params = {.query = query.data, .whole_bucket = true};
        SHF_TRY(shf_location_send(&http, location, io, params, err));
        SHF_TRY(shf_hub_add_page(listing, &http.response, err));
        if (strcmp(query.data, http.transfer.reply.next_page) == 0)
            return shf_fail(err, SHF_ERR_IO,
                            "the server's listing does not advance; name the shards with braces");
        shf_buf_set(&query, http.transfer.reply.next_page);
    } while (query.size || query.failed);
    return SHF_OK;
}
