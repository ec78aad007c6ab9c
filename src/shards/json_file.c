/* Fetches a JSON file as UTF-8, and tells whether it can be a manifest. */
#include "shards/json_file.h"

#include "io/cache/cache.h"
#include "io/cloud/cloud.h"
#include "io/compress/decompress.h"
#include "io/local.h"
#include "io/url.h"
#include "util/util.h"

#include <iconv.h>

#define MAX_TEXT (500 * SHF_MIB)

bool shf_names_json(const char *url) {
    return shf_url_has_suffix(url, ".json") || shf_url_has_suffix(url, ".json.gz");
}

/* Windows PowerShell writes UTF-16. */
static shf_status convert_utf16(shf_buf *text, const char *url, shf_error *err) {
    shf_buf plain = {0};
    size_t left = text->size, available = left / 2 * 3;
    char *from = text->data, *to = shf_buf_extend(&plain, available);
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    bool opened = (intptr_t)converter != -1;
    bool done = to && opened && iconv(converter, &from, &left, &to, &available) != (size_t)-1;
    if (opened)
        iconv_close(converter);
    shf_buf_free(text);
    *text = plain;
    if (!done)
        return shf_fail_at(err, url, SHF_ERR_FORMAT,
                           "this cannot be read as UTF-16; save it as UTF-8");
    shf_buf_cut(text, text->size - available);
    return SHF_OK;
}

static shf_status open_inflated(shf_stream **out, shf_io *io, const char *url, shf_error *err) {
    *out = NULL;
    SHF_TRY(shf_sas_share(io, url, err));
    SHF_TRY(shf_stream_open(out, io, url, err));
    if (!shf_url_has_suffix(url, ".gz"))
        return SHF_OK;
    SHF_CLEANUP(shf_input_close) shf_input input;
    shf_input_init(&input, *out);
    *out = NULL;
    SHF_TRY(shf_input_peek(&input, 16, err));
    const shf_decompressor *decompressor =
        shf_decompressor_detect(shf_input_data(&input), shf_input_available(&input));
    if (!decompressor)
        return shf_fail(err, SHF_ERR_FORMAT, "this is not compressed; take .gz off its name");
    return decompressor->open(out, decompressor, &input, err);
}

shf_status shf_json_fetch(shf_buf *out, shf_context *context, const char *url, shf_error *err) {
    shf_io io = shf_io_of(context);
    return shf_json_fetch_with(out, &io, url, err);
}

shf_status shf_json_fetch_with(shf_buf *out, shf_io *io, const char *url, shf_error *err) {
    shf_stream *stream;
    shf_status status = open_inflated(&stream, io, url, err);
    status = shf_stream_read_all(out, stream, status, url, MAX_TEXT, err);
    /* After a quick try, the other mirrors and the retries come before the cache's copy. */
    if (!status || !io->fail_fast || !shf_url_is_remote(url))
        status = shf_cache_fallback(out, io, url, status, err);
    const char *text = shf_buf_text(out);
    bool is_utf16 = shf_starts_with(text, "\xFF\xFE") || shf_starts_with(text, "\xFE\xFF");
    return !status && is_utf16 ? convert_utf16(out, url, err) : status;
}

bool shf_json_is_manifest(const shf_buf *text) {
    static const char *const keys[] = {"\"wids_version\"", "\"shardlist\"", "\"source_url\""};
    for (size_t i = 0; i < SHF_COUNT_OF(keys); i++)
        if (strstr(shf_buf_text(text), keys[i]))
            return true;
    return false;
}

shf_status shf_json_check_form(const shf_buf *text, const char *url, shf_error *err) {
    const char *start = shf_skip_bom(shf_buf_text(text));
    start += strspn(start, " \t\r\n");
    if (start == shf_buf_text(text) + text->size)
        return shf_fail_at(err, url, SHF_ERR_FORMAT,
                           "this file is empty; write the manifest again with `shardfeed index`");
    if (*start == '[')
        return shf_fail_at(err, url, SHF_ERR_FORMAT,
                           "this is a JSON array, and a manifest is an object with a `shardlist`; "
                           "if it lists shards, give those to `shardfeed index`, and if it holds "
                           "samples, put one on each line for `shardfeed pack`");
    return SHF_OK;
}
