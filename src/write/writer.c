/* The shard writer: names shards, rolls them over, and waits while too many are unclaimed. */
#include "io/url.h"
#include "tar/formats/header.h"
#include "tar/keyset.h"
#include "transform/expression/measure.h"
#include "util/util.h"
#include "write/dataset_output.h"
#include "write/encode.h"
#include "write/numbering.h"
#include "write/queue_output.h"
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
    shf_output_pattern pattern;
    shf_tar_writer *tar;
    shf_dataset_output output;
    shf_buf url, last_key;
    shf_keyset keys;        /* of this shard */
    shf_expression *length; /* or NULL */
    uint64_t written;
    uint64_t samples, shards; /* in this shard; published */
    uint64_t published;       /* samples */
    uint64_t number;          /* of this shard */
    bool numbers_itself;      /* with `first-shard=auto` */
    uint64_t warn_after;      /* see `wait-warning` */
    shf_error failure;        /* every call returns this once a shard is lost */
};

static bool is_set(const shf_writer *writer, const char *name, uint64_t value) {
    return shf_options_get(writer->context->options, name) && value != SHF_UNSET;
}

static shf_status check_retain(const shf_writer *writer, shf_error *err) {
    const shf_config *config = writer->io.config;
    if (config->retain == SHF_UNSET)
        return SHF_OK;
    if (!writer->pattern.numbered || !shf_output_pattern_is_local(&writer->pattern))
        return shf_fail(err, SHF_ERR_USAGE,
                        "`retain` needs numbered shards in a local directory, as in q/a-%%06d.tar");
    if (strcmp(config->manifest, "none") != 0)
        return shf_fail(
            err, SHF_ERR_USAGE,
            "`retain` would delete shards that the manifest lists; leave out `manifest`");
    return SHF_OK;
}

/* Replaces `first-shard=auto` with a number, which the manifest needs too. */
static shf_status find_first_number(shf_writer *writer, shf_error *err) {
    writer->number = writer->io.config->first_shard;
    writer->numbers_itself = writer->number == SHF_UNSET;
    if (!writer->numbers_itself)
        return SHF_OK;
    if (!writer->pattern.numbered)
        return shf_fail(err, SHF_ERR_USAGE,
                        "for `first-shard=auto`, the pattern needs a number, as in a-%%06d.tar");
    SHF_TRY(shf_numbering_find_next(&writer->number, writer->context, &writer->pattern, err));
    return shf_options_set_number(writer->context->options, "first-shard", writer->number, err);
}

static shf_status set_up(shf_writer *writer, const char *pattern, const shf_options *options,
                         shf_error *err) {
    SHF_TRY(shf_context_new(&writer->context, options, err));
    writer->io = shf_io_of(writer->context);
    SHF_TRY(shf_output_pattern_parse(&writer->pattern, pattern, err));
    const shf_config *config = writer->io.config;
    if (!writer->pattern.numbered && (is_set(writer, "max-count", config->max_count) ||
                                      is_set(writer, "max-size", config->max_size)))
        return shf_fail(err, SHF_ERR_USAGE,
                        "to roll over, the pattern needs a number, as in a-%%06d.tar");
    if (config->max_waiting != SHF_UNSET && !shf_url_is_local(pattern))
        return shf_fail(err, SHF_ERR_USAGE, "`max-waiting` needs a local directory");
    SHF_TRY(check_retain(writer, err));
    SHF_TRY(find_first_number(writer, err));
    writer->warn_after = config->wait_warning;
    writer->output.appends = writer->numbers_itself;
    SHF_TRY(shf_dataset_output_open(&writer->output, &writer->io, &writer->pattern, err));
    writer->io.drop_page_cache = writer->output.url.size > 0;
    if (!config->length[0])
        return SHF_OK;
    if (!writer->output.url.size)
        return shf_fail(err, SHF_ERR_USAGE,
                        "`length` is recorded in a manifest; name one in `manifest`");
    return shf_length_compile(&writer->length, config->length, config, err);
}

shf_status shf_writer_open(shf_writer **out, const char *pattern, const shf_options *options,
                           shf_error *err) {
    shf_writer *writer = calloc(1, sizeof *writer);
    shf_error own;
    err = err ? err : &own;
    *out = NULL;
    if (!writer)
        return shf_error_nomem(err);
    shf_status status = set_up(writer, pattern, options, err);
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
    shf_output_pattern_shard(&writer->url, &writer->pattern, writer->number);
    return shf_buf_check(&writer->url, err);
}

static shf_status record_offset(shf_writer *writer, shf_error *err) {
    return shf_dataset_output_add_offset(
        &writer->output, shf_tar_writer_size(writer->tar) - 2 * (uint64_t)SHF_BLOCK, err);
}

static shf_status publish(shf_writer *writer, shf_error *err) {
    if (!writer->tar)
        return SHF_OK;
    const char *url = writer->url.data;
    if (writer->io.config->max_waiting != SHF_UNSET)
        SHF_TRY(shf_wait_for_consumers(&writer->io, url, &writer->warn_after, err));
    bool is_new = shf_dataset_output_is_new(url);
    SHF_TRY(record_offset(writer, err));
    SHF_TRY(shf_dataset_output_invalidate_old_manifest(&writer->output, url, is_new, err));
    SHF_TRY(shf_tar_writer_publish(writer->tar, err));
    uint64_t size = shf_tar_writer_stored_size(writer->tar);
    shf_tar_writer_free(writer->tar);
    writer->tar = NULL;
    writer->published += writer->samples;
    writer->samples = 0;
    writer->shards++;
    writer->number++;
    shf_keyset_free(&writer->keys);
    SHF_TRY(shf_dataset_output_add_shard(&writer->output, &writer->io, url, is_new, size, err));
    uint64_t retain = writer->io.config->retain;
    return retain == SHF_UNSET ? SHF_OK : shf_retire_shards(&writer->pattern, retain, err);
}

static bool overflows(const shf_writer *writer, const shf_sample *sample) {
    return writer->pattern.numbered && writer->tar &&
           shf_tar_writer_size(writer->tar) + shf_tar_writer_bound(sample) >
               writer->io.config->max_size;
}

/* The set remembers as many keys as a reader's does, so no reader finds a repeat that the writer
 * missed. */
static shf_status add_key(shf_writer *writer, const char *key, shf_error *err) {
    shf_quote quote;
    shf_keyset_result result =
        writer->samples && strcmp(writer->last_key.data, key) == 0
            ? SHF_KEY_SEEN
            : shf_keyset_add(&writer->keys, shf_hash(key, strlen(key)), false, SHF_KEYS_REMEMBERED);
    if (result == SHF_KEY_SEEN)
        return shf_fail(err, SHF_ERR_USAGE,
                        "the shard being written has the key '%s' already, and readers take one "
                        "key for one sample; give each its own, or set `renumber`",
                        shf_quoted(&quote, key));
    return result == SHF_KEY_NEW ? SHF_OK : shf_error_nomem(err);
}

static shf_status add(shf_writer *writer, const shf_sample *sample, shf_error *err) {
    if (overflows(writer, sample)) {
        SHF_TRY(publish(writer, err));
        SHF_TRY(add_key(writer, sample->key, err));
    }
    if (!writer->tar) {
        if (writer->numbers_itself)
            SHF_TRY(shf_numbering_take(&writer->number, &writer->pattern, err));
        SHF_TRY(name_shard(writer, err));
        SHF_TRY(shf_tar_writer_open(&writer->tar, &writer->io, writer->url.data, err));
    }
    SHF_TRY(record_offset(writer, err));
    if (writer->length)
        SHF_TRY(shf_dataset_output_add_length(&writer->output, sample->length, err));
    SHF_TRY(shf_tar_writer_add(writer->tar, sample, err));
    writer->samples++;
    writer->written++;
    shf_buf_set(&writer->last_key, sample->key);
    SHF_TRY(shf_buf_check(&writer->last_key, err));
    bool is_full = writer->pattern.numbered && writer->samples == writer->io.config->max_count;
    return is_full ? publish(writer, err) : SHF_OK;
}

/* Ends a call whose steps reported into `failure`. After an error, the unpublished shard is
 * discarded. */
static shf_status finish_call(shf_writer *writer, shf_status status, shf_error *err) {
    if (!status) {
        writer->failure.status = SHF_OK; /* a step that succeeds may have tried something first */
        return SHF_OK;
    }
    shf_error_locate_output(&writer->failure, shf_buf_text(&writer->url));
    if (writer->samples)
        shf_error_append(&writer->failure, " (its %" PRIu64 " samples were not published)",
                         writer->samples);
    shf_tar_writer_free(writer->tar);
    writer->tar = NULL;
    writer->samples = 0;
    return shf_error_copy(err, &writer->failure);
}

static shf_status check_usable(shf_writer *writer, shf_error *err) {
    if (writer->failure.status)
        return shf_error_copy(err, &writer->failure);
    if (shf_context_is_from_parent(writer->context))
        return shf_context_check(writer->context, err);
    return finish_call(writer, shf_cancel_check(writer->io.cancel, &writer->failure), err);
}

/* Returns SHF_ERR_USAGE for a sample that cannot be written. */
static shf_status accept_sample(shf_writer *writer, const shf_sample *sample, shf_error *err) {
    if (!writer->pattern.numbered && writer->shards)
        return shf_fail(err, SHF_ERR_USAGE,
                        "the one shard has been published; for more, put a number in the "
                        "pattern, as in a-%%06d.tar");
    SHF_TRY(shf_tar_writer_check(sample, writer->io.config, err));
    return overflows(writer, sample) ? SHF_OK : add_key(writer, sample->key, err);
}

shf_status shf_writer_write(shf_writer *writer, const shf_sample *sample, shf_error *err) {
    shf_sample *encoded;
    SHF_TRY(check_usable(writer, err));
    shf_status status = shf_encode_sample(&encoded, sample, writer->io.config, err);
    shf_sample view = encoded ? *encoded : *sample;
    char number[24];
    if (writer->io.config->renumber) {
        snprintf(number, sizeof number, "%09" PRIu64, writer->written);
        view.key = number;
    }
    if (!status && writer->length)
        status = shf_measure(&view.length, writer->length, &view, err);
    if (!status)
        status = accept_sample(writer, &view, err);
    if (!status)
        status = finish_call(writer, add(writer, &view, &writer->failure), err);
    else if (status == SHF_ERR_NOMEM)
        status = finish_call(writer, shf_error_nomem(&writer->failure), err);
    else if (sample->shard)
        shf_error_locate(err, shf_sample_url(sample), (int64_t)sample->offset, NULL);
    shf_sample_free(encoded);
    return status;
}

shf_status shf_writer_flush(shf_writer *writer, shf_error *err) {
    SHF_TRY(check_usable(writer, err));
    SHF_TRY(finish_call(writer, publish(writer, &writer->failure), err));
    shf_quote next;
    if (writer->output.url.size && writer->pattern.numbered && !name_shard(writer, NULL) &&
        shf_url_is_local(writer->url.data) && !shf_dataset_output_is_new(writer->url.data))
        shf_warn(writer->context, SHF_ERR_USAGE,
                 "%s is left from before, and perhaps later shards too; the manifest leaves them "
                 "out, but a pattern would not",
                 shf_quoted_url(&next, writer->url.data));
    return finish_call(writer, shf_dataset_output_publish(&writer->output, &writer->failure), err);
}

void shf_writer_retract(shf_writer *writer) {
    if (shf_context_is_from_parent(writer->context))
        return;
    writer->samples = 0;
    finish_call(writer,
                shf_error_set(&writer->failure, SHF_ERR_USAGE, "the writer has been retracted"),
                NULL);
    shf_dataset_output_retract(&writer->output, writer->context);
}

const char *shf_writer_manifest(const shf_writer *writer) {
    return shf_buf_text(&writer->output.url);
}

shf_status shf_writer_attach(const char **url, shf_writer *writer, const char *suffix,
                             const void *data, size_t size, shf_error *err) {
    *url = NULL;
    SHF_TRY(check_usable(writer, err));
    return shf_dataset_output_attach(url, &writer->output, &writer->io, &writer->pattern, suffix,
                                     data, size, err);
}

/* Returns why `url` must not be read during writing, or NULL. */
static const char *find_conflict(const shf_writer *writer, const char *url) {
    SHF_AUTO_BUF shard = {0};
    shf_shard_info info;
    uint64_t number;
    shf_buf_add(&shard, url, strlen(url) - (shf_ends_with(url, ".idx") ? strlen(".idx") : 0));
    if (shf_output_pattern_find(&number, &writer->pattern, shf_buf_text(&shard)) ||
        shf_dataset_output_has_url(&writer->output, url))
        return "it is also one of the names being written";
    bool listed = shf_manifest_writer_find_old(&writer->output.manifest, url, &info);
    return listed ? "the manifest that lists it would be replaced" : NULL;
}

shf_status shf_writer_check_input(const shf_writer *writer, const char *url, shf_error *err) {
    SHF_AUTO_BUF path = {0};
    struct stat info;
    char real[PATH_MAX];
    const char *conflict = find_conflict(writer, url);
    if (strcmp(url, "-") == 0)
        shf_buf_set(&path, "/dev/stdin");
    else if (shf_url_is_local(url))
        shf_url_to_path(&path, url, NULL);
    /* Following links costs a call for each file, and only `overwrite` could harm their targets. */
    if (!conflict && writer->io.config->overwrite && path.size && lstat(path.data, &info) == 0 &&
        S_ISLNK(info.st_mode) && realpath(path.data, real))
        conflict = find_conflict(writer, real);
    if (!conflict)
        return SHF_OK;
    return shf_fail_at(
        err, url, SHF_ERR_USAGE,
        "this is being read, and %s; write under another name or in another folder, or "
        "leave this out of the input",
        conflict);
}

void shf_writer_free(shf_writer *writer) {
    if (!writer || (writer->context && shf_context_is_from_parent(writer->context)))
        return;
    shf_quote url;
    if (writer->samples)
        shf_warn(writer->context, SHF_ERR_USAGE,
                 "%s: discarded %" PRIu64
                 " samples; to publish them, flush the writer before it ends",
                 shf_quoted_url(&url, writer->url.data), writer->samples);
    shf_tar_writer_free(writer->tar);
    shf_dataset_output_free(&writer->output);
    shf_output_pattern_free(&writer->pattern);
    shf_expression_free(writer->length);
    shf_keyset_free(&writer->keys);
    shf_buf_free(&writer->url);
    shf_buf_free(&writer->last_key);
    shf_context_free(writer->context);
    free(writer);
}

uint64_t shf_writer_shard_count(const shf_writer *writer) {
    return writer->shards;
}

uint64_t shf_writer_sample_count(const shf_writer *writer) {
    return writer->published;
}

void shf_writer_cancel(shf_writer *writer) {
    shf_context_cancel(writer->context);
}
