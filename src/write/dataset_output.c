/* Builds a writer's manifest and offsets, publishes attachments, and retracts a dataset. */
#include "write/dataset_output.h"

#include "index/lengths.h"
#include "index/offsets.h"
#include "io/local.h"
#include "io/sink/sink.h"
#include "io/url.h"
#include "tar/formats/header.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct shf_attachment {
    struct shf_attachment *next;
    shf_buf url;
    shf_sink *sink; /* NULL once published */
} attachment;

/* Keeps the old manifest's shards that are numbered below `first-shard`, and counts in `*foreign`
 * those that do not match the pattern. */
static shf_status keep_listed(shf_dataset_output *output, uint64_t *foreign,
                              const shf_manifest *old, const shf_output_pattern *pattern,
                              shf_error *err) {
    SHF_AUTO_BUF url = {0}, offsets = {0};
    for (size_t i = 0; i < old->count; i++) {
        uint64_t number;
        shf_buf_cut(&url, 0);
        shf_buf_cut(&offsets, 0);
        shf_manifest_url(&url, old, i);
        shf_shard_info info = shf_manifest_shard_info(old, i, &offsets);
        if (!shf_output_pattern_find(&number, pattern, shf_buf_text(&url)))
            ++*foreign;
        else if (number < output->manifest.context->config->first_shard)
            shf_manifest_writer_add(&output->manifest, url.data, info,
                                    offsets.size ? offsets.data : NULL);
    }
    return url.failed || offsets.failed ? shf_error_nomem(err) : SHF_OK;
}

static shf_status keep_earlier(shf_dataset_output *output, const shf_output_pattern *pattern,
                               shf_error *err) {
    shf_context *context = output->manifest.context;
    SHF_AUTO_BUF text = {0};
    shf_manifest *old = NULL;
    uint64_t foreign = 0;
    shf_quote name;
    shf_status status = shf_json_fetch(&text, context, output->url.data, err);
    if (!status)
        status = shf_manifest_parse(&old, context, output->url.data, &text, err);
    for (; old; old = shf_manifest_free(old))
        status = status ? status : keep_listed(output, &foreign, old, pattern, err);
    output->listed = output->kept = output->manifest.count;
    if (status && !shf_error_is_skippable(err))
        return status;
    if (status || foreign)
        shf_warn(context, SHF_ERR_USAGE,
                 "%s %s, so the new manifest leaves out earlier shards; to list them all, run "
                 "`shardfeed index` afterwards",
                 shf_quoted_url(&name, output->url.data),
                 status ? "cannot be read" : "lists shards under other names");
    return SHF_OK;
}

shf_status shf_dataset_output_open(shf_dataset_output *output, shf_io *io,
                                   const shf_output_pattern *pattern, shf_error *err) {
    const shf_config *config = io->config;
    shf_manifest_writer *manifest = &output->manifest;
    bool automatic = strcmp(config->manifest, "auto") == 0;
    if (strcmp(config->manifest, "none") == 0 || (automatic && !pattern->stem.size))
        return SHF_OK;
    if (pattern->to_pipe)
        return shf_fail(err, SHF_ERR_USAGE,
                        "a manifest cannot name shards that go to a pipe; leave out `manifest`");
    if (automatic)
        shf_buf_printf(&output->url, "%s.json%s", pattern->stem.data,
                       shf_buf_text(&pattern->query));
    else
        shf_buf_set(&output->url, config->manifest);
    SHF_TRY(shf_buf_check(&output->url, err));
    SHF_TRY(shf_manifest_writer_check(shf_buf_text(&pattern->before), err));
    SHF_TRY(shf_manifest_writer_open(manifest, io->context, shf_buf_text(&output->url), err));
    const char *old_length = shf_buf_text(&manifest->old_length);
    if (config->first_shard && *old_length && strcmp(old_length, config->length) != 0)
        shf_warn(io->context, SHF_ERR_USAGE,
                 "the earlier shards were measured with another `length`, so the new manifest "
                 "leaves out their lengths; to record them again, run `shardfeed index --length`");
    shf_manifest_writer_set_length(manifest, config->length);
    bool may_replace = config->overwrite || (!manifest->old_urls.count && !manifest->old_is_view);
    if (manifest->found && config->first_shard && pattern->numbered &&
        (may_replace || output->appends))
        SHF_TRY(keep_earlier(output, pattern, err));
    bool only_adds = output->kept && output->kept == manifest->old_urls.count;
    if (!may_replace && !only_adds) {
        shf_error_os(err, EEXIST, "cannot create");
        shf_error_append(err, "; choose another name or `manifest`, or set `overwrite`");
        return shf_located(err, output->url.data, SHF_ERR_IO);
    }
    output->old_at_risk = manifest->found && config->overwrite && !only_adds;
    return SHF_OK;
}

static void free_attachment(attachment *self) {
    shf_sink_close(self->sink);
    shf_buf_free(&self->url);
    free(self);
}

void shf_dataset_output_free(shf_dataset_output *output) {
    for (attachment *next, *each = output->attachments; each; each = next) {
        next = each->next;
        free_attachment(each);
    }
    shf_manifest_writer_free(&output->manifest);
    shf_buf_free(&output->url);
    shf_strings_free(&output->created);
    free(output->offsets);
    free(output->lengths);
}

static void name_attachment(shf_buf *out, const shf_dataset_output *output,
                            const shf_output_pattern *pattern, const char *suffix) {
    const char *manifest = output->url.data;
    if (!output->url.size || shf_url_has_scheme(manifest, "pipe")) {
        shf_buf_printf(out, "%s%s%s", pattern->stem.data, suffix, shf_buf_text(&pattern->query));
        return;
    }
    size_t end = shf_url_is_remote(manifest) ? strcspn(manifest, "?") : output->url.size;
    shf_buf_printf(out, "%.*s%s%s", (int)(end - strlen(".json")), manifest, suffix, manifest + end);
}

shf_status shf_dataset_output_attach(const char **url, shf_dataset_output *output, shf_io *io,
                                     const shf_output_pattern *pattern, const char *suffix,
                                     const void *data, size_t size, shf_error *err) {
    uint64_t number;
    if (!pattern->stem.size)
        return shf_fail(err, SHF_ERR_UNSUPPORTED, "these shards have no folder to put it in");
    attachment *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return shf_error_nomem(err);
    name_attachment(&fresh->url, output, pattern, suffix);
    const char *name = shf_buf_text(&fresh->url);
    shf_status status = shf_buf_check(&fresh->url, err);
    if (!status && (shf_dataset_output_has_url(output, name) ||
                    shf_output_pattern_find(&number, pattern, name)))
        status =
            shf_fail(err, SHF_ERR_USAGE, "two of the files would have this name; choose another");
    if (!status && !(status = shf_sink_open(&fresh->sink, io, name, NULL, err)))
        status = fresh->sink->ops->write(fresh->sink, data, size, err);
    if (status) {
        shf_error_locate(err, name, -1, NULL);
        free_attachment(fresh);
        return status;
    }
    fresh->next = output->attachments;
    output->attachments = fresh;
    *url = name;
    return SHF_OK;
}

static bool is_same_file(const char *first, const char *second) {
    SHF_AUTO_BUF a = {0}, b = {0};
    if (shf_names_differ(first, second))
        return false;
    shf_url_canonical(&a, first);
    shf_url_canonical(&b, second);
    size_t length = shf_url_bare_length(shf_buf_text(&a));
    return length && length == shf_url_bare_length(shf_buf_text(&b)) &&
           memcmp(a.data, b.data, length) == 0;
}

bool shf_dataset_output_has_url(const shf_dataset_output *output, const char *url) {
    for (const attachment *each = output->attachments; each; each = each->next)
        if (is_same_file(each->url.data, url))
            return true;
    return output->url.size && is_same_file(output->url.data, url);
}

shf_status shf_dataset_output_invalidate_old_manifest(shf_dataset_output *output, const char *url,
                                                      bool is_new, shf_error *err) {
    shf_shard_info info;
    if (!output->old_at_risk ||
        (is_new && !shf_manifest_writer_find_old(&output->manifest, url, &info)))
        return SHF_OK;
    shf_status status = shf_manifest_writer_invalidate(&output->manifest, err);
    output->old_at_risk = false;
    output->old_invalidated = !status;
    return status;
}

shf_status shf_dataset_output_add_offset(shf_dataset_output *output, uint64_t offset,
                                         shf_error *err) {
    if (!output->url.size)
        return SHF_OK;
    if (!shf_array_reserve(&output->offsets, &output->capacity, output->count + 1, sizeof offset))
        return shf_error_nomem(err);
    output->offsets[output->count++] = offset;
    return SHF_OK;
}

shf_status shf_dataset_output_add_length(shf_dataset_output *output, double length,
                                         shf_error *err) {
    if (!shf_array_reserve(&output->lengths, &output->lengths_capacity, output->count,
                           sizeof length))
        return shf_error_nomem(err);
    output->lengths[output->count - 1] = length;
    return SHF_OK;
}

bool shf_dataset_output_is_new(const char *url) {
    SHF_AUTO_BUF path = {0};
    return shf_url_is_local(url) && !shf_url_to_path(&path, url, NULL) &&
           access(shf_buf_text(&path), F_OK) != 0;
}

/* A secret in the URL's query is needed for writing, but must not go into the manifest. */
static void list_shard(shf_dataset_output *output, const char *url, shf_shard_info info) {
    SHF_AUTO_BUF name = {0};
    shf_buf_add(&name, url,
                shf_manifest_writer_check(url, NULL) ? shf_url_bare_length(url) : strlen(url));
    shf_manifest_writer_add(&output->manifest, shf_buf_text(&name), info, NULL);
    output->manifest.text.failed |= name.failed;
}

/* Forgets the files that consumers have taken, so that a daemon's memory stays flat. */
static void prune_created(shf_dataset_output *output) {
    enum { MIN_PRUNED = 256 };
    shf_strings *created = &output->created;
    if (created->count < shf_max(output->prune_at, MIN_PRUNED))
        return;
    size_t kept = 0;
    for (size_t i = 0; i < created->count; i++) {
        if (shf_dataset_output_is_new(created->items[i]))
            free(created->items[i]);
        else
            created->items[kept++] = created->items[i];
    }
    created->items[kept] = NULL;
    created->count = kept;
    output->prune_at = 2 * kept;
}

/* Leaves their URL in `name`, without any secret, and has `info` borrow that. */
static shf_status write_lengths(shf_shard_info *info, shf_buf *name, shf_dataset_output *output,
                                shf_io *io, const char *shard_url, shf_error *err) {
    SHF_AUTO_BUF offsets_url = {0};
    shf_offsets_url(&offsets_url, shard_url);
    SHF_TRY(shf_buf_check(&offsets_url, err));
    shf_lengths_url(name, offsets_url.data, io->config->length);
    SHF_TRY(shf_buf_check(name, err));
    if (shf_dataset_output_is_new(name->data))
        SHF_TRY(shf_strings_add_buf(&output->created, name, err));
    SHF_TRY(shf_lengths_write(io, name->data, output->lengths, info->samples, err));
    if (shf_manifest_writer_check(name->data, NULL))
        shf_buf_cut(name, shf_url_bare_length(name->data));
    info->lengths =
        (shf_listed_lengths){.base = "",
                             .name = name->data,
                             .expression = io->config->length,
                             .total = shf_lengths_total(output->lengths, info->samples)};
    return SHF_OK;
}

shf_status shf_dataset_output_add_shard(shf_dataset_output *output, shf_io *io, const char *url,
                                        bool is_new, uint64_t size, shf_error *err) {
    SHF_AUTO_BUF offsets_url = {0}, lengths_url = {0};
    shf_shard_scan scan = {.offsets = output->offsets, .samples = output->count - 1};
    bool sequential = shf_url_is_sequential(url);
    if (!is_new && strcmp(url, "-") != 0)
        output->irreversible_shards++;
    output->count = 0;
    prune_created(output);
    if (is_new)
        SHF_TRY(shf_strings_add(&output->created, url, strlen(url), err));
    if (!output->url.size)
        return SHF_OK;
    shf_shard_info info = {.samples = scan.samples, .size = size};
    if (sequential) /* the last offset is that of the end marker, which is two blocks long */
        info.uncompressed_size = scan.offsets[scan.samples] + 2 * (uint64_t)SHF_BLOCK;
    if (io->config->length[0])
        SHF_TRY(write_lengths(&info, &lengths_url, output, io, url, err));
    list_shard(output, url, info);
    if (sequential)
        return SHF_OK;
    shf_offsets_url(&offsets_url, url);
    SHF_TRY(shf_buf_check(&offsets_url, err));
    if (is_new)
        SHF_TRY(shf_strings_add_buf(&output->created, &offsets_url, err));
    return shf_offsets_write(io, offsets_url.data, &scan, err);
}

static shf_status publish_attachment(shf_dataset_output *output, attachment *self, shf_error *err) {
    bool is_new = shf_dataset_output_is_new(self->url.data);
    SHF_TRY(shf_dataset_output_invalidate_old_manifest(output, self->url.data, is_new, err));
    SHF_TRY(shf_sink_commit(self->sink, err));
    return is_new ? shf_strings_add_buf(&output->created, &self->url, err) : SHF_OK;
}

shf_status shf_dataset_output_publish(shf_dataset_output *output, shf_error *err) {
    for (attachment *each = output->attachments; each; each = each->next) {
        shf_status status = each->sink ? publish_attachment(output, each, err) : SHF_OK;
        shf_sink_close(each->sink);
        each->sink = NULL;
        SHF_TRY(shf_located(err, each->url.data, status));
    }
    if (output->listed == output->manifest.count)
        return SHF_OK;
    if (shf_dataset_output_is_new(output->url.data))
        SHF_TRY(shf_strings_add_buf(&output->created, &output->url, err));
    SHF_TRY(shf_manifest_writer_publish(&output->manifest, err));
    output->listed = output->manifest.count;
    output->old_at_risk = output->old_invalidated = false;
    return SHF_OK;
}

void shf_dataset_output_retract(shf_dataset_output *output, shf_context *context) {
    for (size_t i = output->created.count; i--;) {
        SHF_AUTO_BUF path = {0};
        if (!shf_url_to_path(&path, output->created.items[i], NULL))
            unlink(shf_buf_text(&path));
    }
    shf_strings_free(&output->created);
    if (output->irreversible_shards)
        shf_warn(context, SHF_ERR_IO,
                 "%" PRIu64 " finished shards stay, since they are remote or replaced others; each "
                 "is whole, but the dataset is not",
                 output->irreversible_shards);
    shf_quote name;
    if (output->old_invalidated)
        shf_warn(context, SHF_ERR_IO, "%s is marked as unfinished; run this again to mend it",
                 shf_quoted_url(&name, output->url.data));
    output->irreversible_shards = 0;
    output->old_invalidated = false;
}
