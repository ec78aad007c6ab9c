/* Indexes shards as they are written. */
#include "write/dataset_output.h"

#include "index/offsets.h"
#include "io/local.h"
#include "io/sink/sink.h"
#include "io/url.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct shf_attachment {
    struct shf_attachment *next;
    shf_buf url;
    shf_sink *sink; /* NULL once published */
} attachment;

/* Enters the old manifest's shards that are numbered below `first-shard`, and counts those that
 * the pattern does not stand for. */
static shf_status keep_listed(shf_dataset_output *record, uint64_t *foreign,
                              const shf_manifest *listing, const shf_output_pattern *naming,
                              shf_error *err) {
    shf_buf url = {0}, offsets = {0};
    for (size_t i = 0; i < listing->count; i++) {
        uint64_t number;
        shf_buf_cut(&url, 0);
        shf_buf_cut(&offsets, 0);
        shf_manifest_url(&url, listing, i);
        shf_shard_info info = shf_manifest_shard_info(listing, i, &offsets);
        if (!shf_output_pattern_find(&number, naming, shf_buf_text(&url)))
            ++*foreign;
        else if (number < record->catalog.context->config->first_shard)
            shf_manifest_writer_add(&record->catalog, url.data, info,
                                    offsets.size ? offsets.data : NULL);
    }
    shf_status status = url.failed || offsets.failed ? shf_error_nomem(err) : SHF_OK;
    shf_buf_free(&url);
    shf_buf_free(&offsets);
    return status;
}

static shf_status keep_earlier(shf_dataset_output *record, const shf_output_pattern *naming,
                               shf_error *err) {
    shf_context *context = record->catalog.context;
    shf_buf text = {0};
    shf_manifest *listing = NULL;
    uint64_t foreign = 0;
    shf_quote name;
    shf_status status = shf_json_fetch(&text, context, record->url.data, err);
    if (!status)
        status = shf_manifest_parse(&listing, context, record->url.data, &text, err);
    for (; listing; listing = shf_manifest_free(listing))
        status = status ? status : keep_listed(record, &foreign, listing, naming, err);
    shf_buf_free(&text);
    record->listed = record->kept = record->catalog.count;
    if (status && !shf_error_is_skippable(err))
        return status;
    if (status || foreign)
        shf_warn(context, SHF_ERR_USAGE,
                 "%s %s, so the new manifest leaves out earlier shards; to list them all, run "
                 "`shardfeed index` afterwards",
                 shf_quoted_url(&name, record->url.data),
                 status ? "cannot be read" : "lists shards under other names");
    return SHF_OK;
}

shf_status shf_dataset_output_open(shf_dataset_output *record, shf_io *io,
                                   const shf_output_pattern *naming, shf_error *err) {
    const shf_config *config = io->config;
    shf_manifest_writer *catalog = &record->catalog;
    bool automatic = strcmp(config->manifest, "auto") == 0;
    if (strcmp(config->manifest, "none") == 0 || (automatic && !naming->stem.size))
        return SHF_OK;
    if (naming->streams)
        return shf_fail(err, SHF_ERR_USAGE,
                        "a manifest cannot name shards that go to a pipe; leave out `manifest`");
    if (automatic)
        shf_buf_printf(&record->url, "%s.json%s", naming->stem.data, shf_buf_text(&naming->query));
    else
        shf_buf_set(&record->url, config->manifest);
    shf_status status = record->url.failed
                            ? shf_error_nomem(err)
                            : shf_manifest_writer_check(shf_buf_text(&naming->before), err);
    if (status ||
        (status = shf_manifest_writer_open(catalog, io->context, shf_buf_text(&record->url), err)))
        return status;
    if (catalog->old_urls.count && !config->overwrite) {
        shf_error_os(err, EEXIST, "cannot create");
        shf_error_append(err, "; choose another name or `manifest`, or set `overwrite`");
        shf_error_locate(err, record->url.data, -1, NULL);
        return SHF_ERR_IO;
    }
    if (catalog->found && config->first_shard && naming->numbered)
        status = keep_earlier(record, naming, err);
    bool only_adds = record->kept && record->kept == catalog->old_urls.count;
    record->outdated = catalog->found && config->overwrite && !only_adds;
    return status;
}

static void free_attachment(attachment *self) {
    shf_sink_close(self->sink);
    shf_buf_free(&self->url);
    free(self);
}

void shf_dataset_output_free(shf_dataset_output *record) {
    for (attachment *next, *each = record->attachments; each; each = next) {
        next = each->next;
        free_attachment(each);
    }
    shf_manifest_writer_free(&record->catalog);
    shf_buf_free(&record->url);
    shf_strings_free(&record->created);
    free(record->offsets);
}

static void name_attachment(shf_buf *out, const shf_dataset_output *record,
                            const shf_output_pattern *naming, const char *suffix) {
    const char *manifest = record->url.data;
    if (!record->url.size || shf_url_has_scheme(manifest, "pipe")) {
        shf_buf_printf(out, "%s%s%s", naming->stem.data, suffix, shf_buf_text(&naming->query));
        return;
    }
    size_t end = shf_url_is_remote(manifest) ? strcspn(manifest, "?") : record->url.size;
    shf_buf_printf(out, "%.*s%s%s", (int)(end - strlen(".json")), manifest, suffix, manifest + end);
}

shf_status shf_dataset_output_attach(const char **url, shf_dataset_output *record, shf_io *io,
                                     const shf_output_pattern *naming, const char *suffix,
                                     const void *data, size_t size, shf_error *err) {
    uint64_t number;
    if (!naming->stem.size)
        return shf_fail(err, SHF_ERR_UNSUPPORTED, "these shards have no folder to put it in");
    attachment *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return shf_error_nomem(err);
    name_attachment(&fresh->url, record, naming, suffix);
    const char *name = shf_buf_text(&fresh->url);
    shf_status status = shf_buf_check(&fresh->url, err);
    if (!status &&
        (shf_dataset_output_names(record, name) || shf_output_pattern_find(&number, naming, name)))
        status =
            shf_fail(err, SHF_ERR_USAGE, "two of the files would have this name; choose another");
    if (!status && !(status = shf_sink_open(&fresh->sink, io, name, NULL, err)))
        status = fresh->sink->ops->write(fresh->sink, data, size, err);
    if (status) {
        shf_error_locate(err, name, -1, NULL);
        free_attachment(fresh);
        return status;
    }
    fresh->next = record->attachments;
    record->attachments = fresh;
    *url = name;
    return SHF_OK;
}

static bool is_same_place(const char *first, const char *second) {
    shf_buf a = {0}, b = {0};
    if (shf_names_differ(first, second))
        return false;
    shf_url_canonical(&a, first);
    shf_url_canonical(&b, second);
    size_t length = shf_url_bare_length(shf_buf_text(&a));
    bool same = length && length == shf_url_bare_length(shf_buf_text(&b)) &&
                memcmp(a.data, b.data, length) == 0;
    shf_buf_free(&a);
    shf_buf_free(&b);
    return same;
}

bool shf_dataset_output_names(const shf_dataset_output *record, const char *url) {
    for (const attachment *each = record->attachments; each; each = each->next)
        if (is_same_place(each->url.data, url))
            return true;
    return record->url.size && is_same_place(record->url.data, url);
}

shf_status shf_dataset_output_invalidate_old_manifest(shf_dataset_output *record, const char *url,
                                                      bool is_new, shf_error *err) {
    shf_shard_info info;
    if (!record->outdated ||
        (is_new && !shf_manifest_writer_find_old(&record->catalog, url, &info)))
        return SHF_OK;
    shf_status status = shf_manifest_writer_invalidate(&record->catalog, err);
    record->outdated = false;
    record->voided = !status;
    return status;
}

shf_status shf_dataset_output_offset(shf_dataset_output *record, uint64_t offset, shf_error *err) {
    if (!record->url.size)
        return SHF_OK;
    if (!shf_array_reserve(&record->offsets, &record->capacity, record->count + 1, sizeof offset))
        return shf_error_nomem(err);
    record->offsets[record->count++] = offset;
    return SHF_OK;
}

bool shf_dataset_output_is_new(const char *url) {
    shf_buf path = {0};
    bool is_new = shf_url_is_local(url) && !shf_url_to_path(&path, url, NULL) &&
                  access(shf_buf_text(&path), F_OK) != 0;
    shf_buf_free(&path);
    return is_new;
}

/* A query that holds a secret is needed for writing, but must not go into a file. */
static void list_shard(shf_dataset_output *record, const char *url, shf_shard_info info) {
    shf_buf name = {0};
    shf_buf_add(&name, url,
                shf_manifest_writer_check(url, NULL) ? shf_url_bare_length(url) : strlen(url));
    shf_manifest_writer_add(&record->catalog, shf_buf_text(&name), info, NULL);
    record->catalog.text.failed |= name.failed;
    shf_buf_free(&name);
}

shf_status shf_dataset_output_add_shard(shf_dataset_output *record, shf_io *io, const char *url,
                                        bool is_new, uint64_t size, shf_error *err) {
    shf_buf beside = {0};
    shf_shard_scan scan = {.offsets = record->offsets, .samples = record->count - 1};
    bool sequential = shf_url_is_sequential(url);
    record->lasting += !is_new && strcmp(url, "-") != 0;
    record->count = 0;
    shf_status status = is_new ? shf_strings_add(&record->created, url, strlen(url), err) : SHF_OK;
    if (status || !record->url.size)
        return status;
    list_shard(record, url, (shf_shard_info){scan.samples, size, sequential});
    shf_offsets_url(&beside, url);
    if (!sequential && !(status = shf_buf_check(&beside, err)) && is_new)
        status = shf_strings_add(&record->created, beside.data, beside.size, err);
    if (!sequential && !status)
        status = shf_offsets_write(io, beside.data, &scan, err);
    shf_buf_free(&beside);
    return status;
}

static shf_status publish_attachment(shf_dataset_output *record, attachment *self, shf_error *err) {
    bool is_new = shf_dataset_output_is_new(self->url.data);
    shf_status status =
        shf_dataset_output_invalidate_old_manifest(record, self->url.data, is_new, err);
    if (!status && !(status = shf_sink_commit(self->sink, err)) && is_new)
        status = shf_strings_add(&record->created, self->url.data, self->url.size, err);
    if (status)
        shf_error_locate(err, self->url.data, -1, NULL);
    shf_sink_close(self->sink);
    self->sink = NULL;
    return status;
}

shf_status shf_dataset_output_publish(shf_dataset_output *record, shf_error *err) {
    for (attachment *each = record->attachments; each; each = each->next)
        if (each->sink && publish_attachment(record, each, err))
            return err->status;
    if (record->listed == record->catalog.count)
        return SHF_OK;
    shf_status status =
        shf_dataset_output_is_new(record->url.data)
            ? shf_strings_add(&record->created, record->url.data, record->url.size, err)
            : SHF_OK;
    if (status || (status = shf_manifest_writer_publish(&record->catalog, err)))
        return status;
    record->listed = record->catalog.count;
    record->outdated = record->voided = false;
    return SHF_OK;
}

void shf_dataset_output_retract(shf_dataset_output *record, shf_context *context) {
    for (size_t i = record->created.count; i--;) {
        shf_buf path = {0};
        if (!shf_url_to_path(&path, record->created.items[i], NULL))
            unlink(shf_buf_text(&path));
        shf_buf_free(&path);
    }
    shf_strings_free(&record->created);
    if (record->lasting)
        shf_warn(context, SHF_ERR_IO,
                 "%" PRIu64 " finished shards stay, since they are remote or replaced others; each "
                 "is whole, but the dataset is not",
                 record->lasting);
    shf_quote name;
    if (record->voided)
        shf_warn(context, SHF_ERR_IO, "%s is marked as unfinished; run this again to mend it",
                 shf_quoted_url(&name, record->url.data));
    record->lasting = 0;
    record->voided = false;
}
