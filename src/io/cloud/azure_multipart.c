/* Writes a blob as blocks, and then their list. Azure deletes unlisted blocks after a week. */
#include "io/cloud/multipart.h"
#include "util/util.h"

#include <inttypes.h>

static shf_status check_attribute(const char *name, shf_error *err) {
    if (shf_is_digit(*name) || strpbrk(name, "-.~"))
        return shf_fail(err, SHF_ERR_USAGE,
                        "on Azure, the name of the attribute '%s' may have only letters, digits "
                        "and '_', and cannot start with a digit",
                        name);
    return SHF_OK;
}

/* Azure has no id for an upload. Ours keeps the blocks of two writers apart. */
static shf_status begin(shf_multipart *upload, shf_error *err) {
    shf_buf_printf(&upload->id, "%016" PRIx64, shf_fresh_seed());
    return shf_buf_check(&upload->id, err);
}

/* A block's id must be base64 of a fixed length, which any 24 letters and digits are. */
#define BLOCK_ID "%s%08u"

static void add_query(shf_buf *query, const shf_multipart *upload, unsigned part) {
    shf_buf_printf(query, "comp=block&blockid=" BLOCK_ID, upload->id.data, part);
}

static shf_status list_part(shf_multipart *upload, unsigned part, const shf_reply *reply,
                            shf_error *err) {
    (void)reply;
    shf_buf_printf(&upload->part_list, "<Latest>" BLOCK_ID "</Latest>", upload->id.data, part);
    return shf_buf_check(&upload->part_list, err);
}

static shf_status complete(shf_multipart *upload, shf_error *err) {
    shf_sink *sink = upload->sink;
    SHF_AUTO_BUF body = {0};
    shf_buf_printf(&body, "<?xml version=\"1.0\" encoding=\"utf-8\"?><BlockList>%s</BlockList>",
                   upload->part_list.data);
    shf_request_params params = {.query = "comp=blocklist", .attributes = &sink->attributes};
    return shf_bucket_send(&upload->http, &sink->location, sink->io, "PUT", &body, params, err);
}

const shf_multipart_ops shf_azure_multipart = {.max_parts = 50000,
                                               .check_attribute = check_attribute,
                                               .begin = begin,
                                               .add_query = add_query,
                                               .list_part = list_part,
                                               .complete = complete};
