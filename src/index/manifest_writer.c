/* Writes a manifest, with relative names where it can, so that a dataset can be moved whole. */
#include "index/manifest_writer.h"

#include "io/local.h"
#include "io/sink/sink.h"
#include "io/url.h"
#include "util/text/redact.h"
#include "util/text/text.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

/* The old manifest is about to be freed. Of several expressions, only the first is remembered. */
static void detach_lengths(shf_manifest_writer *self, shf_listed_lengths *lengths) {
    if (lengths->name && !self->old_length.size)
        shf_buf_set(&self->old_length, lengths->expression);
    bool is_known =
        lengths->name && strcmp(lengths->expression, shf_buf_text(&self->old_length)) == 0;
    *lengths = (shf_listed_lengths){.expression = is_known ? self->old_length.data : NULL,
                                    .total = lengths->total};
}

static shf_status add_old_shards(shf_manifest_writer *self, const shf_manifest *old,
                                 shf_error *err) {
    SHF_AUTO_BUF url = {0}, canonical = {0};
    self->old_is_view |= old->views != NULL;
    for (size_t i = 0; i < old->count && !old->views; i++) {
        shf_buf_cut(&url, 0);
        shf_buf_cut(&canonical, 0);
        shf_manifest_url(&url, old, i);
        shf_url_canonical(&canonical, shf_buf_text(&url));
        size_t index = self->old_urls.count;
        if (!shf_array_reserve(&self->old_shards, &self->old_capacity, index + 1,
                               sizeof(shf_shard_info)) ||
            !shf_hash_table_add(&self->old_urls, shf_hash(canonical.data, canonical.size), index))
            return shf_error_nomem(err);
        self->old_shards[index] = shf_manifest_shard_info(old, i, NULL);
        detach_lengths(self, &self->old_shards[index].lengths);
    }
    return SHF_OK;
}

/* A manifest that cannot be read is just replaced. */
static shf_status read_old(shf_manifest_writer *self, shf_error *err) {
    SHF_AUTO_BUF text = {0};
    shf_manifest *old;
    shf_status status = shf_json_fetch(&text, self->context, self->url, err);
    self->found = status != SHF_ERR_NOT_FOUND;
    if (status)
        return shf_error_is_skippable(err) ? SHF_OK : status;
    if (text.size && !shf_json_is_manifest(&text) && !self->context->config->overwrite)
        return shf_fail_at(
            err, self->url, SHF_ERR_IO,
            "this exists and is not a manifest; choose another name, or set `overwrite`");
    /* Whatever could be parsed is kept, so the status is not needed. */
    shf_manifest_parse(&old, self->context, self->url, &text, err);
    shf_buf_free(&text); /* it may be large */
    for (; old; old = shf_manifest_free(old))
        status = status ? status : add_old_shards(self, old, err);
    return status;
}

shf_status shf_manifest_writer_open(shf_manifest_writer *manifest, shf_context *context,
                                    const char *url, shf_error *err) {
    struct stat info;
    *manifest = (shf_manifest_writer){.context = context, .url = url};
    if (!shf_url_has_suffix(url, ".json"))
        return shf_fail_at(err, url, SHF_ERR_USAGE,
                           "a manifest is known by its name; end it with .json");
    shf_buf *folder = &manifest->folder;
    shf_url_canonical(folder, url);
    SHF_TRY(shf_buf_check(folder, err));
    if (shf_url_is_local(url) && stat(folder->data, &info) == 0)
        manifest->written_at = shf_nanoseconds(info.st_mtim);
    size_t length = shf_url_is_local(url) ? folder->size : strcspn(folder->data, "?");
    const char *slash = memrchr(folder->data, '/', length);
    shf_buf_cut(folder, slash ? (size_t)(slash + 1 - folder->data) : 0);
    shf_buf_add_text(
        &manifest->text,
        "{\n  \"__kind__\": \"wids-shard-index-v1\",\n  \"wids_version\": 1,\n  \"shardlist\": [");
    return shf_url_has_scheme(url, "pipe") ? SHF_OK : read_old(manifest, err);
}

void shf_manifest_writer_free(shf_manifest_writer *manifest) {
    shf_buf_free(&manifest->folder);
    shf_buf_free(&manifest->text);
    shf_buf_free(&manifest->length);
    shf_buf_free(&manifest->old_length);
    shf_hash_table_free(&manifest->old_urls);
    free(manifest->old_shards);
}

bool shf_manifest_writer_find_old(const shf_manifest_writer *manifest, const char *url,
                                  shf_shard_info *out) {
    SHF_AUTO_BUF canonical = {0};
    if (!manifest->old_urls.count)
        return false;
    shf_url_canonical(&canonical, url);
    const size_t *index = shf_hash_table_find(&manifest->old_urls,
                                              shf_hash(canonical.data, canonical.size), NULL, NULL);
    if (index)
        *out = manifest->old_shards[*index];
    return index != NULL;
}

shf_status shf_manifest_writer_check(const char *url, shf_error *err) {
    static const char *const words[] = {"sig",        "token", "key", "secret",
                                        "credential", "auth",  "pass"};
    char plain[8192];
    if (!shf_url_scheme_length(url))
        return SHF_OK;
    shf_redact(plain, sizeof plain, url);
    size_t same = 0; /* how much of the URL comes before the first redaction */
    while (url[same] && url[same] == plain[same])
        same++;
    bool secret = url[same] && same < strcspn(url, "?");
    for (size_t i = 0; url[same] && i < SHF_COUNT_OF(words); i++)
        secret |= strcasestr(url + same, words[i]) != NULL;
    if (!secret)
        return SHF_OK;
    return shf_fail_at(err, url, SHF_ERR_USAGE,
                       "this seems to hold a secret, which a manifest must not; give it through "
                       "`header` or the store's own credentials");
}

static void add_member(shf_buf *text, const char *key, const char *value) {
    size_t length = shf_text_escape(NULL, 0, value, SHF_ESCAPE_JSON);
    shf_buf_printf(text, "\"%s\": \"", key);
    char *escaped = shf_buf_extend(text, length);
    if (escaped)
        shf_text_escape(escaped, length + 1, value, SHF_ESCAPE_JSON);
    shf_buf_add_char(text, '"');
}

/* The expression goes on a line before the one that opens the list of shards. */
void shf_manifest_writer_set_length(shf_manifest_writer *manifest, const char *expression) {
    SHF_AUTO_BUF last_line = {0};
    const char *text = shf_buf_text(&manifest->text), *line_end = strrchr(text, '\n');
    if (!*expression || !line_end)
        return;
    shf_buf_set(&manifest->length, expression);
    shf_buf_set(&last_line, line_end);
    shf_buf_cut(&manifest->text, (size_t)(line_end - text));
    shf_buf_add_text(&manifest->text, "\n  ");
    add_member(&manifest->text, "length", expression);
    shf_buf_printf(&manifest->text, ",%s", shf_buf_text(&last_line));
    manifest->text.failed |= last_line.failed || manifest->length.failed;
}

/* A relative path goes up at most one folder; a file further away is unlikely to move along. */
static void add_name(shf_manifest_writer *self, const char *key, const char *url) {
    SHF_AUTO_BUF whole = {0}, name = {0};
    const char *folder = shf_buf_text(&self->folder);
    size_t shared = self->folder.size; /* how much of `folder` the URL starts with */
    shf_url_canonical(&whole, url);
    const char *text = shf_buf_text(&whole);
    if (folder[0] == '/' && shared > 1 && strncmp(text, folder, shared) != 0) {
        shared = (size_t)((const char *)memrchr(folder, '/', shared - 1) + 1 - folder);
        shared = shared > 1 ? shared : 0;
    }
    shared = strncmp(text, folder, shared) == 0 ? shared : 0;
    if (shared && shared < self->folder.size)
        shf_buf_add_text(&name, "../");
    else if (shared && shf_url_scheme_length(text + shared))
        shf_buf_add_text(&name, "./"); /* or the name would be taken for a URL */
    shf_buf_add_text(&name, text + shared);
    add_member(&self->text, key, shf_buf_text(&name));
    self->text.failed |= whole.failed || name.failed;
}

static void add_lengths(shf_manifest_writer *self, shf_listed_lengths lengths) {
    SHF_AUTO_BUF url = {0};
    if (!lengths.name || strcmp(lengths.expression, shf_buf_text(&self->length)) != 0)
        return;
    shf_url_join(&url, lengths.base, lengths.name);
    shf_buf_add_text(&self->text, ", ");
    add_name(self, "lengths", shf_buf_text(&url));
    if (lengths.total != SHF_UNKNOWN)
        shf_buf_printf(&self->text, ", \"total_length\": %" PRIu64, lengths.total);
    self->text.failed |= url.failed;
}

void shf_manifest_writer_add(shf_manifest_writer *manifest, const char *url, shf_shard_info info,
                             const char *offsets) {
    shf_buf *text = &manifest->text;
    shf_buf_add_text(text, manifest->count++ ? ",\n    {" : "\n    {");
    add_name(manifest, "url", url);
    shf_buf_printf(text, ", \"nsamples\": %" PRIu64, info.samples);
    if (info.size != SHF_UNKNOWN)
        shf_buf_printf(text, ", \"filesize\": %" PRIu64, info.size);
    if (info.uncompressed_size)
        shf_buf_printf(text, ", \"uncompressed_size\": %" PRIu64,
                       shf_min(info.uncompressed_size, SHF_MAX_LISTED_SIZE));
    add_lengths(manifest, info.lengths);
    if (offsets) {
        shf_buf_add_text(text, ", ");
        add_name(manifest, "offsets", offsets);
    }
    shf_buf_add_char(text, '}');
}

void shf_manifest_writer_begin_view(shf_manifest_writer *manifest) {
    shf_buf_set(&manifest->text, "{\n  \"__kind__\": \"shardfeed-view\",\n  \"wids_version\": 0,\n"
                                 "  \"view_version\": 1,\n  \"viewlist\": [");
}

static void add_sidecar(shf_manifest_writer *self, const shf_sidecar *sidecar) {
    shf_buf *text = &self->text;
    add_name(self, "url", sidecar->urls.items[0]);
    if (*sidecar->offsets) {
        shf_buf_add_text(text, ", ");
        add_name(self, "offsets", sidecar->offsets);
    }
    if (*sidecar->name) {
        shf_buf_add_text(text, ", ");
        add_member(text, "name", sidecar->name);
    }
    if (*sidecar->key_member) {
        shf_buf_add_text(text, ", ");
        add_member(text, "key", sidecar->key_member);
    }
    if (sidecar->is_optional)
        shf_buf_add_text(text, ", \"optional\": true");
}

void shf_manifest_writer_add_view(shf_manifest_writer *manifest, shf_shard_info info,
                                  const char *picks, const shf_shard_view *view) {
    shf_buf *text = &manifest->text;
    size_t sidecars = shf_view_sidecar_count(view);
    if (text->failed)
        return;
    shf_buf_cut(text, text->size - strlen("}"));
    shf_buf_printf(text, ", \"entries\": %" PRIu64, info.entries);
    if (info.samples) {
        shf_buf_add_text(text, ", ");
        add_name(manifest, "picks", picks);
        shf_buf_printf(text, ", \"picks_hash\": %" PRIu64, info.picks_hash);
    }
    for (size_t i = 0; i < sidecars; i++) {
        shf_buf_add_text(text, i ? "}, {" : ", \"join\": [{");
        add_sidecar(manifest, &view->sidecars[i]);
    }
    shf_buf_add_text(text, sidecars ? "}]}" : "}");
}

shf_status shf_manifest_writer_publish(shf_manifest_writer *manifest, shf_error *err) {
    shf_io io = shf_io_of(manifest->context);
    size_t open_size = manifest->text.size;
    shf_buf_add_text(&manifest->text, "\n  ]\n}\n");
    shf_status status = shf_buf_check(&manifest->text, err);
    if (!status)
        status = shf_store_whole(&io, manifest->url, manifest->text.data, manifest->text.size, err);
    shf_buf_cut(&manifest->text, open_size);
    return status;
}

shf_status shf_manifest_writer_invalidate(shf_manifest_writer *manifest, shf_error *err) {
    static const char text[] = "{\"wids_version\": 1, \"unfinished\": true}\n";
    shf_io io = shf_io_of(manifest->context);
    return shf_store_whole(&io, manifest->url, text, strlen(text), err);
}
