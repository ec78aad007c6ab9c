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

typedef struct shf_named {
    uint64_t hash;
    shf_shard_info info;
} named;

shf_status shf_name_table_add(shf_name_table *table, const char *name, shf_shard_info info,
                              shf_error *err) {
    if (!shf_array_reserve(&table->items, &table->capacity, table->count + 1, sizeof(named)))
        return shf_error_nomem(err);
    table->items[table->count++] = (named){shf_hash(name, strlen(name)), info};
    return SHF_OK;
}

static int by_hash(const void *a, const void *b) {
    uint64_t first = ((const named *)a)->hash, second = ((const named *)b)->hash;
    return (first > second) - (first < second);
}

void shf_name_table_sort(shf_name_table *table) {
    if (table->count)
        qsort(table->items, table->count, sizeof(named), by_hash);
}

size_t shf_name_table_find(const shf_name_table *table, const char *name, shf_shard_info *out) {
    named key = {.hash = shf_hash(name, strlen(name))};
    const named *found =
        table->count ? bsearch(&key, table->items, table->count, sizeof key, by_hash) : NULL;
    if (!found)
        return 0;
    *out = found->info;
    return 1U + ((found > table->items && found[-1].hash == key.hash) ||
                 (found + 1 < table->items + table->count && found[1].hash == key.hash));
}

static shf_status remember(shf_manifest_writer *self, const shf_manifest *listing, shf_error *err) {
    shf_buf url = {0}, canonical = {0};
    shf_status status = SHF_OK;
    for (size_t i = 0; i < listing->count && !status; i++) {
        shf_buf_cut(&url, 0);
        shf_buf_cut(&canonical, 0);
        shf_manifest_url(&url, listing, i);
        shf_url_canonical(&canonical, shf_buf_text(&url));
        status = shf_name_table_add(&self->before, shf_buf_text(&canonical),
                                    shf_manifest_shard_info(listing, i, NULL), err);
    }
    shf_buf_free(&url);
    shf_buf_free(&canonical);
    return status;
}

/* A manifest that cannot be read is just replaced. */
static shf_status read_old(shf_manifest_writer *self, shf_error *err) {
    shf_buf text = {0};
    shf_manifest *listing = NULL;
    shf_status status = shf_json_fetch(&text, self->context, self->url, err);
    self->found = status != SHF_ERR_NOT_FOUND;
    bool foreign = !status && text.size && !shf_json_is_manifest(&text);
    if (!status && !foreign)
        shf_manifest_parse(&listing, self->context, self->url, &text, err);
    shf_buf_free(&text);
    status = status && !shf_error_is_skippable(err) ? status : SHF_OK;
    for (; listing; listing = shf_manifest_free(listing))
        status = status ? status : remember(self, listing, err);
    shf_name_table_sort(&self->before);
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
    free(manifest->before.items);
}

bool shf_manifest_writer_find_old(const shf_manifest_writer *manifest, const char *url,
                                  shf_shard_info *out) {
    shf_buf canonical = {0};
    if (manifest->before.count)
        shf_url_canonical(&canonical, url);
    bool found = shf_name_table_find(&manifest->before, shf_buf_text(&canonical), out);
    shf_buf_free(&canonical);
    return found;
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
