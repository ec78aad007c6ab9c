/* Opens the sink of a URL's scheme, and checks attributes. */
#include "io/sink/sink.h"

#include "io/cache/cache.h"
#include "io/url.h"
#include "util/error.h"

#include <errno.h>
#include <stdlib.h>

enum { MAX_VALUE = 128 };

static size_t count_characters(const char *text) {
    size_t count = 0;
    for (; *text; text++)
        if ((*text & 0xC0) != 0x80) /* not a UTF-8 continuation byte */
            count++;
    return count;
}

/* The limits are multi-storage-client's, so that it can read what we write. */
static shf_status add_attribute(shf_strings *out, const char *text, shf_error *err) {
    size_t length = strcspn(text, "=");
    const char *value = text[length] ? text + length + 1 : "";
    shf_quote quote;
    SHF_TRY(shf_strings_add(out, text, length, err));
    const char *name = out->items[out->count - 1];
    if (!text[length] || !length || length > SHF_MAX_ATTRIBUTE_NAME || !shf_url_is_plain(name) ||
        count_characters(value) > MAX_VALUE)
        return shf_fail(err, SHF_ERR_USAGE,
                        "the attribute '%s' must be NAME=VALUE, with a name of up to %d letters, "
                        "digits, '-', '_' or '.', and a value of up to %d characters",
                        shf_quoted(&quote, name), SHF_MAX_ATTRIBUTE_NAME, MAX_VALUE);
    return shf_strings_add(out, value, strlen(value), err);
}

shf_status shf_sink_open(shf_sink **out, shf_io *io, const char *url, const char *const *attributes,
                         shf_error *err) {
    shf_sink start = {.io = io, .raw_attributes = attributes};
    *out = NULL;
    shf_status status = shf_location_find(&start.location, io, url, err);
    for (size_t i = 0; attributes && attributes[i] && !status; i++)
        status = add_attribute(&start.attributes, attributes[i], err);
    bool is_stdout = strcmp(shf_buf_text(&start.location.key), "-") == 0;
    start.ops = start.location.scheme->is_local && is_stdout ? &shf_stdout_sink
                                                             : start.location.scheme->sink;
    if (!status && !start.ops)
        status = shf_fail(err, SHF_ERR_UNSUPPORTED,
                          "this kind of URL cannot be written to; write a file, and upload that");
    shf_sink *sink = status ? NULL : calloc(1, start.ops->size);
    if (!sink) {
        shf_location_free(&start.location);
        shf_strings_free(&start.attributes);
        return status ? status : shf_error_nomem(err);
    }
    *sink = start;
    shf_buf_set(&sink->url, url);
    status = sink->ops->open(sink, err);
    if (!status)
        status = shf_buf_check(&sink->url, err);
    if (status)
        shf_sink_close(sink);
    else
        *out = sink;
    return status;
}

shf_status shf_sink_commit(shf_sink *sink, shf_error *err) {
    SHF_TRY(sink->ops->commit(sink, err));
    shf_cache_remove(sink->io, sink->url.data);
    return SHF_OK;
}

void shf_sink_close(shf_sink *sink) {
    if (!sink)
        return;
    sink->ops->close(sink);
    shf_buf_free(&sink->url);
    shf_location_free(&sink->location);
    shf_strings_free(&sink->attributes);
    free(sink);
}

shf_status shf_store_whole(const shf_io *io, const char *url, const void *data, size_t size,
                           shf_error *err) {
    shf_config config = *io->config;
    shf_io replacing = {.context = io->context, .config = &config, .cancel = io->cancel};
    shf_sink *sink;
    config.overwrite = true;
    shf_status status = shf_sink_open(&sink, &replacing, url, NULL, err);
    if (!status)
        status = sink->ops->write(sink, data, size, err);
    if (!status)
        status = shf_sink_commit(sink, err);
    shf_sink_close(sink);
    if (status)
        shf_error_locate(err, url, -1, NULL);
    return status;
}

shf_status shf_sink_exists_error(shf_error *err) {
    shf_error_os(err, EEXIST, "cannot create");
    shf_error_append(err, "; choose another name or `first-shard`, or set `overwrite`");
    return SHF_ERR_IO;
}

/* Credentials that may only write are denied a HEAD, so only a success proves the object exists. */
shf_status shf_sink_check_absent(shf_sink *sink, shf_http_sync *http, shf_error *err) {
    if (sink->io->config->overwrite)
        return SHF_OK;
    http->method = "HEAD";
    shf_status status =
        shf_location_send(http, &sink->location, sink->io, (shf_request_params){0}, err);
    if (!status)
        return shf_sink_exists_error(err);
    long code = http->transfer.reply.code;
    bool inconclusive = code == 408 || code == 429 || (code == 400 && sink->location.bucket.size);
    return (code / 100 == 4 && !inconclusive) || code == 501 ? SHF_OK : status;
}
