/* Writes a manifest, naming shards relative to it where it can, so that the two can move together.
 */
#include "index/manifest_writer.h"

#include "io/local.h"
#include "io/sink/sink.h"
#include "io/url.h"
#include "util/error.h"
#include "util/text/redact.h"
#include "util/text/text.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

static shf_status remember(shf_manifest_writer *self, const shf_manifest *old, shf_error *err) {
    shf_buf url = {0}, canonical = {0};
    shf_status status = SHF_OK;
    for (size_t i = 0; i < old->count && !status; i++) {
        shf_buf_cut(&url, 0);
        shf_buf_cut(&canonical, 0);
        shf_manifest_url(&url, old, i);
        shf_url_canonical(&canonical, shf_buf_text(&url));
        size_t index = self->old_urls.count;
        if (shf_array_reserve(&self->old_shards, &self->old_capacity, index + 1,
                              sizeof(shf_shard_info)) &&
            shf_hash_table_add(&self->old_urls, shf_hash(canonical.data, canonical.size), index))
            self->old_shards[index] = shf_manifest_shard_info(old, i, NULL);
        else
            status = shf_error_nomem(err);
    }
    shf_buf_free(&url);
    shf_buf_free(&canonical);
    return status;
}

/* A manifest that cannot be read is just replaced. */
static shf_status read_old(shf_manifest_writer *self, shf_error *err) {
    shf_buf text = {0};
    shf_manifest *old = NULL;
    shf_status status = shf_json_fetch(&text, self->context, self->url, err);
    self->found = status != SHF_ERR_NOT_FOUND;
    bool foreign = !status && text.size && !shf_json_is_manifest(&text);
    if (!status && !foreign)
        shf_manifest_parse(&old, self->context, self->url, &text, err);
    shf_buf_free(&text);
    status = status && !shf_error_is_skippable(err) ? status : SHF_OK;
    for (; old; old = shf_manifest_free(old))
        status = status ? status : remember(self, old, err);
    if (!foreign || self->context->config->overwrite)
        return status;
    shf_error_set(err, SHF_ERR_IO,
                  "this exists and is not a manifest; choose another name, or set `overwrite`");
    shf_error_locate(err, self->url, -1, NULL);
    return SHF_ERR_IO;
}

shf_status shf_manifest_writer_open(shf_manifest_writer *manifest, shf_context *context,
                                    const char *url, shf_error *err) {
    struct stat info;
    *manifest = (shf_manifest_writer){.context = context, .url = url};
    if (!shf_url_has_suffix(url, ".json")) {
        shf_error_set(err, SHF_ERR_USAGE, "a manifest is known by its name; end it with .json");
        shf_error_locate(err, url, -1, NULL);
        return SHF_ERR_USAGE;
    }
    shf_url_canonical(&manifest->folder, url);
    if (manifest->folder.failed)
        return shf_error_nomem(err);
    if (shf_url_is_local(url) && stat(manifest->folder.data, &info) == 0)
        manifest->written_at = shf_nanoseconds(info.st_mtim);
    const char *slash = memrchr(manifest->folder.data, '/',
                                shf_url_is_local(url) ? manifest->folder.size
                                                      : strcspn(manifest->folder.data, "?"));
    shf_buf_cut(&manifest->folder, slash ? (size_t)(slash + 1 - manifest->folder.data) : 0);
    shf_buf_add_text(
        &manifest->text,
        "{\n  \"__kind__\": \"wids-shard-index-v1\",\n  \"wids_version\": 1,\n  \"shardlist\": [");
    return shf_url_has_scheme(url, "pipe") ? SHF_OK : read_old(manifest, err);
}

void shf_manifest_writer_free(shf_manifest_writer *manifest) {
    shf_buf_free(&manifest->folder);
    shf_buf_free(&manifest->text);
    shf_hash_table_free(&manifest->old_urls);
    free(manifest->old_shards);
}

bool shf_manifest_writer_find_old(const shf_manifest_writer *manifest, const char *url,
                                  shf_shard_info *out) {
    shf_buf canonical = {0};
    if (!manifest->old_urls.count)
        return false;
    shf_url_canonical(&canonical, url);
    const size_t *index = shf_hash_table_find(&manifest->old_urls,
                                              shf_hash(canonical.data, canonical.size), NULL, NULL);
    shf_buf_free(&canonical);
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
    size_t same = 0;
    while (url[same] && url[same] == plain[same])
        same++;
    bool secret = url[same] && same < strcspn(url, "?");
    for (size_t i = 0; url[same] && i < SHF_COUNT_OF(words); i++)
        secret |= strcasestr(url + same, words[i]) != NULL;
    if (!secret)
        return SHF_OK;
    shf_error_set(err, SHF_ERR_USAGE,
                  "this seems to hold a secret, which a manifest must not; give it through "
                  "`header` or the store's own credentials");
    shf_error_locate(err, url, -1, NULL);
    return SHF_ERR_USAGE;
}

/* A local path goes up at most one folder; one that is further away is unlikely to move along. */
static void add_name(shf_manifest_writer *self, const char *key, const char *url) {
    shf_buf whole = {0}, name = {0};
    const char *folder = shf_buf_text(&self->folder);
    size_t shared = self->folder.size;
    shf_url_canonical(&whole, url);
    const char *text = shf_buf_text(&whole);
    if (folder[0] == '/' && shared > 1 && strncmp(text, folder, shared) != 0) {
        shared = (size_t)((const char *)memrchr(folder, '/', shared - 1) + 1 - folder);
        shared = shared > 1 ? shared : 0;
    }
    shared = strncmp(text, folder, shared) == 0 ? shared : 0;
    shf_buf_add_text(&name, !shared                                ? ""
                            : shared < self->folder.size           ? "../"
                            : shf_url_scheme_length(text + shared) ? "./"
                                                                   : "");
    shf_buf_add_text(&name, text + shared);
    size_t length = shf_text_escape(NULL, 0, shf_buf_text(&name), SHF_ESCAPE_JSON);
    shf_buf_printf(&self->text, "\"%s\": \"", key);
    char *room = shf_buf_extend(&self->text, length);
    if (room)
        shf_text_escape(room, length + 1, shf_buf_text(&name), SHF_ESCAPE_JSON);
    shf_buf_add_char(&self->text, '"');
    self->text.failed |= whole.failed || name.failed;
    shf_buf_free(&whole);
    shf_buf_free(&name);
}

void shf_manifest_writer_add(shf_manifest_writer *manifest, const char *url, shf_shard_info info,
                             const char *offsets) {
    shf_buf *text = &manifest->text;
    shf_buf_add_text(text, manifest->count++ ? ",\n    {" : "\n    {");
    add_name(manifest, "url", url);
    shf_buf_printf(text, ", \"nsamples\": %" PRIu64, info.samples);
    if (info.size != SHF_UNKNOWN)
        shf_buf_printf(text, ", \"filesize\": %" PRIu64, info.size);
    if (offsets) {
        shf_buf_add_text(text, ", ");
        add_name(manifest, "offsets", offsets);
    }
    shf_buf_add_char(text, '}');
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
