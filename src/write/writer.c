/* Names shards, rolls them over, and holds back while too many wait. */
#include "io/local.h"
#include "io/url.h"
#include "shards/patterns/glob.h"
#include "tar/formats/header.h"
#include "tar/keyset.h"
#include "util/util.h"
#include "write/dataset_output.h"
#include "write/tar_writer.h"

#include <shardfeed/writer.h>

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

struct shf_writer {
    shf_context *context;
    shf_io io;
    shf_output_pattern naming;
    shf_tar_writer *pack;
    shf_dataset_output record;
    shf_buf url, last_key;
    shf_keyset keys; /* of this shard */
    uint64_t written;
    uint64_t samples, shards; /* in this shard; published */
    shf_error failure;        /* what every call repeats, once a shard is lost */
};

static bool is_set(const shf_writer *writer, const char *name, uint64_t value) {
    return shf_options_get(writer->context->options, name) && value != SHF_UNSET;
}

static shf_status check_options(const shf_writer *writer, const char *pattern, shf_error *err) {
    const shf_config *config = writer->io.config;
    if (!writer->naming.numbered && (is_set(writer, "max-count", config->max_count) ||
                                     is_set(writer, "max-size", config->max_size)))
        return shf_fail(err, SHF_ERR_USAGE,
                        "to roll over, the pattern needs a number, as in a-%%06d.tar");
    if (config->max_waiting != SHF_UNSET && !shf_url_is_local(pattern))
        return shf_fail(err, SHF_ERR_USAGE, "`max-waiting` needs a local directory");
    return SHF_OK;
}

shf_status shf_writer_open(shf_writer **out, const char *pattern, const shf_options *options,
                           shf_error *err) {
    shf_writer *writer = calloc(1, sizeof *writer);
    shf_error own;
    err = err ? err : &own;
    *out = NULL;
    if (!writer)
        return shf_error_nomem(err);
    shf_status status = shf_context_new(&writer->context, options, err);
    if (!status) {
        writer->io = shf_io_of(writer->context);
        status = shf_output_pattern_parse(&writer->naming, pattern, err);
    }
    if (!status && !(status = check_options(writer, pattern, err)))
        status = shf_dataset_output_open(&writer->record, &writer->io, &writer->naming, err);
    writer->io.drop_page_cache = writer->record.url.size > 0;
    if (status) {
        shf_error_locate_output(err, pattern);
        shf_writer_free(writer);
    } else {
        *out = writer;
    }
    return status;
}

static shf_status name_shard(shf_writer *writer, shf_error *err) {
    shf_buf_cut(&writer->url, 0);
    shf_output_pattern_shard(&writer->url, &writer->naming,
                             writer->io.config->first_shard + writer->shards);
    return shf_buf_check(&writer->url, err);
}

static shf_status begin_shard(shf_writer *writer, shf_error *err) {
    shf_status status = name_shard(writer, err);
    return status ? status : shf_tar_writer_open(&writer->pack, &writer->io, writer->url.data, err);
}

static shf_status note_offset(shf_writer *writer, shf_error *err) {
    return shf_dataset_output_offset(
        &writer->record, shf_tar_writer_size(writer->pack) - 2 * (uint64_t)SHF_BLOCK, err);
}

typedef struct counts {
    const char *suffix;
    uint64_t count;
} counts;

static shf_status count_one(const char *name, void *user, shf_error *err) {
    counts *seen = user;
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
        counts seen = {dot && !strchr(dot, '/') ? dot : "", 0};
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
    shf_status status =
        writer->io.config->max_waiting == SHF_UNSET ? 0 : wait_for_room(writer, err);
    bool is_new = shf_dataset_output_is_new(writer->url.data);
    if (status || (status = note_offset(writer, err)) ||
        (status = shf_dataset_output_invalidate_old_manifest(&writer->record, writer->url.data,
                                                             is_new, err)) ||
        (status = shf_tar_writer_publish(writer->pack, err)))
        return status;
    uint64_t size = shf_tar_writer_stored(writer->pack);
    shf_tar_writer_free(writer->pack);
    writer->pack = NULL;
    writer->samples = 0;
    writer->shards++;
    shf_keyset_free(&writer->keys);
    return shf_dataset_output_add_shard(&writer->record, &writer->io, writer->url.data, is_new,
                                        size, err);
}

static bool overflows(const shf_writer *writer, const shf_sample *sample) {
    return writer->naming.numbered && writer->pack &&
           shf_tar_writer_size(writer->pack) + shf_tar_writer_bound(sample) >
               writer->io.config->max_size;
}

/* The set remembers as many keys as a reader's does, so no reader finds a repeat that it missed. */
static shf_status note_key(shf_writer *writer, const char *key, shf_error *err) {
    shf_quote quote;
    shf_keyset_result news = writer->samples && strcmp(writer->last_key.data, key) == 0
                                 ? SHF_KEY_SEEN
                                 : shf_keyset_add(&writer->keys, shf_hash(key, strlen(key)), false);
    if (news == SHF_KEY_SEEN)
        return shf_fail(err, SHF_ERR_USAGE,
                        "the shard being written has the key '%s' already, and readers take one "
                        "key for one sample; give each its own, or set `renumber`",
                        shf_quoted(&quote, key));
    return news == SHF_KEY_NEW ? SHF_OK : shf_error_nomem(err);
}

static shf_status add(shf_writer *writer, const shf_sample *sample, shf_error *err) {
    const shf_config *config = writer->io.config;
    shf_status status = SHF_OK;
    if (overflows(writer, sample) && !(status = publish(writer, err)))
        status = note_key(writer, sample->key, err);
    if (!status && !writer->pack)
        status = begin_shard(writer, err);
    if (!status && !(status = note_offset(writer, err)))
        status = shf_tar_writer_add(writer->pack, sample, err);
    if (status)
        return status;
    writer->samples++;
    writer->written++;
    shf_buf_cut(&writer->last_key, 0);
    shf_buf_add_text(&writer->last_key, sample->key);
    status = shf_buf_check(&writer->last_key, err);
    return !status && writer->naming.numbered && writer->samples == config->max_count
               ? publish(writer, err)
               : status;
}

/* Ends a call that did its work into `failure`. An error there has cost the unpublished shard. */
static shf_status conclude(shf_writer *writer, shf_status status, shf_error *err) {
    if (!status) {
        writer->failure.status = SHF_OK; /* a step that succeeds may have tried something first */
        return SHF_OK;
    }
    shf_error_locate_output(&writer->failure, shf_buf_text(&writer->url));
    if (writer->samples)
        shf_error_append(&writer->failure, " (its %" PRIu64 " samples were not published)",
                         writer->samples);
    shf_tar_writer_free(writer->pack);
    writer->pack = NULL;
    writer->samples = 0;
    return shf_error_copy(err, &writer->failure);
}

static shf_status check_usable(shf_writer *writer, shf_error *err) {
    if (writer->failure.status)
        return shf_error_copy(err, &writer->failure);
    if (shf_context_is_from_parent(writer->context))
        return shf_context_check(writer->context, err);
    return conclude(writer, shf_cancel_check(writer->io.cancel, &writer->failure), err);
}

/* SHF_ERR_USAGE for a sample that cannot be written. */
static shf_status admit(shf_writer *writer, const shf_sample *sample, shf_error *err) {
    if (!writer->naming.numbered && writer->shards)
        return shf_fail(err, SHF_ERR_USAGE,
                        "the one shard has been published; for more, put a number in the "
                        "pattern, as in a-%%06d.tar");
    shf_status status = shf_tar_writer_check(sample, writer->io.config, err);
    if (!status && !overflows(writer, sample))
        status = note_key(writer, sample->key, err);
    if (status == SHF_ERR_USAGE && sample->shard)
        shf_error_locate(err, shf_sample_url(sample), (int64_t)sample->offset, NULL);
    return status;
}

shf_status shf_writer_write(shf_writer *writer, const shf_sample *sample, shf_error *err) {
    shf_sample view = *sample;
    char number[24];
    if (writer->io.config->renumber) {
        snprintf(number, sizeof number, "%09" PRIu64, writer->written);
        view.key = number;
    }
    shf_status status = check_usable(writer, err);
    if (status || (status = admit(writer, &view, err)))
        return status == SHF_ERR_NOMEM && !writer->failure.status
                   ? conclude(writer, shf_error_nomem(&writer->failure), err)
                   : status;
    return conclude(writer, add(writer, &view, &writer->failure), err);
}

shf_status shf_writer_flush(shf_writer *writer, shf_error *err) {
    shf_status status = check_usable(writer, err);
    if (status || (status = conclude(writer, publish(writer, &writer->failure), err)))
        return status;
    shf_quote next;
    if (writer->record.url.size && writer->naming.numbered && !name_shard(writer, NULL) &&
        shf_url_is_local(writer->url.data) && !shf_dataset_output_is_new(writer->url.data))
        shf_warn(writer->context, SHF_ERR_USAGE,
                 "%s is left from before, and perhaps later shards too; the manifest leaves them "
                 "out, but a pattern would not",
                 shf_quoted_url(&next, writer->url.data));
    return conclude(writer, shf_dataset_output_publish(&writer->record, &writer->failure), err);
}

void shf_writer_retract(shf_writer *writer) {
    if (shf_context_is_from_parent(writer->context))
        return;
    writer->samples = 0;
    conclude(writer,
             shf_error_set(&writer->failure, SHF_ERR_USAGE, "the writer has been retracted"), NULL);
    shf_dataset_output_retract(&writer->record, writer->context);
}

const char *shf_writer_manifest(const shf_writer *writer) {
    return shf_buf_text(&writer->record.url);
}

shf_status shf_writer_attach(const char **url, shf_writer *writer, const char *suffix,
                             const void *data, size_t size, shf_error *err) {
    shf_status status = check_usable(writer, err);
    *url = NULL;
    return status ? status
                  : shf_dataset_output_attach(url, &writer->record, &writer->io, &writer->naming,
                                              suffix, data, size, err);
}

/* How writing would harm `url`, or NULL. */
static const char *find_harm(const shf_writer *writer, const char *url) {
    shf_buf shard = {0};
    shf_shard_info info;
    uint64_t number;
    shf_buf_add(&shard, url, strlen(url) - (shf_ends_with(url, ".idx") ? strlen(".idx") : 0));
    bool ours = shf_output_pattern_find(&number, &writer->naming, shf_buf_text(&shard)) ||
                shf_dataset_output_names(&writer->record, url);
    shf_buf_free(&shard);
    return ours ? "it is also one of the names being written"
           : shf_manifest_writer_find_old(&writer->record.catalog, url, &info)
               ? "the manifest that lists it would be replaced"
               : NULL;
}

shf_status shf_writer_check_input(const shf_writer *writer, const char *url, shf_error *err) {
    shf_buf path = {0};
    struct stat info;
    char real[PATH_MAX];
    const char *harm = find_harm(writer, url);
    if (strcmp(url, "-") == 0)
        shf_buf_set(&path, "/dev/stdin");
    else if (shf_url_is_local(url))
        shf_url_to_path(&path, url, NULL);
    /* Following links costs a call for each file, and only `overwrite` could harm their targets. */
    if (!harm && writer->io.config->overwrite && path.size && lstat(path.data, &info) == 0 &&
        S_ISLNK(info.st_mode) && realpath(path.data, real))
        harm = find_harm(writer, real);
    shf_buf_free(&path);
    if (!harm)
        return SHF_OK;
    shf_error_set(err, SHF_ERR_USAGE,
                  "this is being read, and %s; write under another name or in another folder, or "
                  "leave this out of the input",
                  harm);
    shf_error_locate(err, url, -1, NULL);
    return SHF_ERR_USAGE;
}

void shf_writer_free(shf_writer *writer) {
    if (!writer || (writer->context && shf_context_is_from_parent(writer->context)))
        return;
    shf_quote url;
    if (writer->samples)
        shf_warn(writer->context, SHF_ERR_USAGE,
                 "%s: discarded %" PRIu64 " samples; call shf_writer_flush() to publish them",
                 shf_quoted_url(&url, writer->url.data), writer->samples);
    shf_tar_writer_free(writer->pack);
    shf_dataset_output_free(&writer->record);
    shf_output_pattern_free(&writer->naming);
    shf_keyset_free(&writer->keys);
    shf_buf_free(&writer->url);
    shf_buf_free(&writer->last_key);
    shf_context_free(writer->context);
    free(writer);
}

uint64_t shf_writer_shard_count(const shf_writer *writer) {
    return writer->shards;
}

void shf_writer_cancel(shf_writer *writer) {
    shf_context_cancel(writer->context);
}
