/* Names shards, rolls them over, and holds back while too many wait. */
#include "base/util.h"
#include "io/url.h"
#include "shards/glob.h"
#include "tar/pack.h"

#include <shardfeed/writer.h>

#include <inttypes.h>
#include <stdlib.h>

struct shf_writer {
    shf_context *context;
    shf_io io;
    shf_buf before, after; /* the pattern, on each side of its number */
    bool numbered;
    int width;
    shf_pack *pack;
    shf_buf url, last_key;
    uint64_t samples, shards; /* in this shard; published */
    shf_error failure;        /* what every call repeats, once a shard is lost */
};

/* The pattern is never handed to printf(). Any % that is not %%, %d or %0Nd is plain text. */
static shf_status parse_pattern(shf_writer *writer, const char *pattern, shf_error *err) {
    shf_buf *out = &writer->before;
    for (const char *at = pattern; *at; at++) {
        size_t digits = *at == '%' ? strspn(at + 1, "0123456789") : 0;
        if (*at != '%' || at[1 + digits] != 'd') {
            shf_buf_add_char(out, *at);
            at += shf_starts_with(at, "%%");
            continue;
        }
        if (writer->numbered || digits > 3 || (digits && at[1] != '0') ||
            (strchr(at, '/') && shf_url_is_local(pattern)))
            return shf_fail(err, SHF_ERR_USAGE,
                            "a pattern takes one number, in the file's name, as in a-%%06d.tar");
        writer->numbered = true;
        writer->width = (int)strtol(at + 1, NULL, 10);
        out = &writer->after;
        at += 1 + digits;
    }
    const shf_options *options = writer->context->options;
    if (!writer->numbered &&
        (shf_options_get(options, "max-count") || shf_options_get(options, "max-size")))
        return shf_fail(err, SHF_ERR_USAGE,
                        "to roll over, the pattern needs a number, as in a-%%06d.tar");
    if (writer->io.config->max_waiting != SHF_WORD && !shf_url_is_local(pattern))
        return shf_fail(err, SHF_ERR_USAGE, "`max-waiting` needs a local directory");
    if (strstr(pattern, "%s") && !writer->numbered)
        return shf_fail(err, SHF_ERR_USAGE, "write the shard's number as %%06d, not %%s");
    if (shf_url_has_suffix(pattern, ".zip") || strcmp(pattern, "-") == 0)
        return shf_fail(err, SHF_ERR_USAGE, "shards are written as tars; name one, as in a.tar");
    if (!pattern[0] || shf_ends_with(pattern, "/"))
        return shf_fail(err, SHF_ERR_USAGE, "name the shards, as in out/a-%%06d.tar");
    return writer->before.failed || writer->after.failed ? shf_error_nomem(err) : SHF_OK;
}

shf_status shf_writer_open(shf_writer **out, const char *pattern, const shf_options *options,
                           shf_error *err) {
    shf_writer *writer = calloc(1, sizeof *writer);
    *out = NULL;
    if (!writer)
        return shf_error_nomem(err);
    shf_status status = shf_context_new(&writer->context, options, err);
    if (!status) {
        writer->io = shf_io_of(writer->context);
        status = parse_pattern(writer, pattern, err);
    }
    if (status) {
        shf_error_place(err, pattern, -1, NULL);
        shf_writer_free(writer);
    } else {
        *out = writer;
    }
    return status;
}

static shf_status begin_shard(shf_writer *writer, shf_error *err) {
    shf_buf *url = &writer->url;
    shf_buf_cut(url, 0);
    shf_buf_add_text(url, shf_buf_text(&writer->before));
    if (writer->numbered)
        shf_buf_printf(url, "%0*" PRIu64 "%s", writer->width,
                       writer->io.config->first_shard + writer->shards,
                       shf_buf_text(&writer->after));
    shf_status status = shf_buf_check(url, err);
    return status ? status : shf_pack_open(&writer->pack, &writer->io, url->data, err);
}

typedef struct census {
    const char *suffix;
    uint64_t count;
} census;

static shf_status count_one(const char *name, void *user, shf_error *err) {
    census *seen = user;
    (void)err;
    seen->count += name[0] != '.' && shf_ends_with(name, seen->suffix) && !shf_ends_with(name, "_");
    return SHF_OK;
}

/* Any producer's file with our extension counts. A claimed or finished one has another ending. */
static shf_status wait_for_room(shf_writer *writer, shf_error *err) {
    shf_buf folder = {0};
    shf_status status = shf_url_to_path(&folder, writer->url.data, err);
    const char *slash = strrchr(shf_buf_text(&folder), '/'), *dot = strrchr(writer->url.data, '.');
    shf_buf_cut(&folder, slash ? (size_t)(slash + 1 - folder.data) : 0);
    for (uint64_t pause = SHF_MILLISECOND; !status; pause = shf_min(2 * pause, SHF_SECOND / 10)) {
        census seen = {dot && !strchr(dot, '/') ? dot : "", 0};
        uint64_t start = shf_now();
        status = shf_directory_visit(folder.size ? folder.data : ".", count_one, &seen, err);
        if (status || seen.count < writer->io.config->max_waiting)
            break;
        status = shf_cancel_poll(writer->io.cancel, NULL, 0,
                                 shf_max(pause, 10 * (shf_now() - start)), err);
    }
    shf_buf_free(&folder);
    return status;
}

static shf_status publish(shf_writer *writer, shf_error *err) {
    if (!writer->pack)
        return SHF_OK;
    shf_status status = writer->io.config->max_waiting == SHF_WORD ? 0 : wait_for_room(writer, err);
    if (!status)
        status = shf_pack_publish(writer->pack, err);
    if (status)
        return status;
    shf_pack_free(writer->pack);
    writer->pack = NULL;
    writer->samples = 0;
    writer->shards++;
    return SHF_OK;
}

static shf_status add(shf_writer *writer, const shf_sample *sample, shf_error *err) {
    const shf_config *config = writer->io.config;
    shf_status status = SHF_OK;
    if (writer->numbered && writer->pack &&
        shf_pack_size(writer->pack) + shf_pack_bound(sample) > config->max_size)
        status = publish(writer, err);
    if (!status && !writer->pack)
        status = begin_shard(writer, err);
    if (!status)
        status = shf_pack_add(writer->pack, sample, err);
    if (status)
        return status;
    writer->samples++;
    shf_buf_cut(&writer->last_key, 0);
    shf_buf_add_text(&writer->last_key, sample->key);
    status = shf_buf_check(&writer->last_key, err);
    return !status && writer->numbered && writer->samples == config->max_count
               ? publish(writer, err)
               : status;
}

/* Ends a call that did its work into `failure`. An error there has cost the unpublished shard. */
static shf_status conclude(shf_writer *writer, shf_status status, shf_error *err) {
    if (!status)
        return SHF_OK;
    shf_error_place(&writer->failure, shf_buf_text(&writer->url), -1, NULL);
    if (writer->samples)
        shf_error_append(&writer->failure, " (its %" PRIu64 " samples were not published)",
                         writer->samples);
    shf_pack_free(writer->pack);
    writer->pack = NULL;
    writer->samples = 0;
    return shf_error_copy(err, &writer->failure);
}

static shf_status check_usable(shf_writer *writer, shf_error *err) {
    if (writer->failure.status)
        return shf_error_copy(err, &writer->failure);
    if (shf_context_inherited(writer->context))
        return shf_context_check(writer->context, err);
    return conclude(writer, shf_cancel_check(writer->io.cancel, &writer->failure), err);
}

shf_status shf_writer_write(shf_writer *writer, const shf_sample *sample, shf_error *err) {
    shf_quote key;
    shf_status status = check_usable(writer, err);
    if (!status)
        status = shf_pack_check(sample, writer->io.config, err);
    if (!status && writer->samples && strcmp(writer->last_key.data, sample->key) == 0)
        status = shf_fail(err, SHF_ERR_USAGE,
                          "the key '%s' is the same as the last, so the two would read back as one "
                          "sample; give each its own",
                          shf_quoted(&key, sample->key));
    if (!status && !writer->numbered && writer->shards)
        status = shf_fail(err, SHF_ERR_USAGE,
                          "the one shard has been published; for more, put a number in the "
                          "pattern, as in a-%%06d.tar");
    return status ? status : conclude(writer, add(writer, sample, &writer->failure), err);
}

shf_status shf_writer_flush(shf_writer *writer, shf_error *err) {
    shf_status status = check_usable(writer, err);
    return status ? status : conclude(writer, publish(writer, &writer->failure), err);
}

void shf_writer_free(shf_writer *writer) {
    if (!writer || (writer->context && shf_context_inherited(writer->context)))
        return;
    shf_quote url;
    if (writer->samples)
        shf_warn(writer->context, SHF_ERR_USAGE,
                 "%s: discarded %" PRIu64 " samples; call shf_writer_flush() to publish them",
                 shf_quoted_url(&url, writer->url.data), writer->samples);
    shf_pack_free(writer->pack);
    shf_buf_free(&writer->before);
    shf_buf_free(&writer->after);
    shf_buf_free(&writer->url);
    shf_buf_free(&writer->last_key);
    shf_context_free(writer->context);
    free(writer);
}

uint64_t shf_writer_shards(const shf_writer *writer) {
    return writer->shards;
}

void shf_writer_cancel(shf_writer *writer) {
    shf_context_cancel(writer->context);
}
