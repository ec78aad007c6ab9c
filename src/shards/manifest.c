/* Reads manifests. docs/indexes.md has the format. */
#include "shards/manifest.h"

#include "io/local.h"
#include "io/url.h"
#include "util/text/json_reader.h"
#include "util/util.h"

#include <archive.h>
#include <stdlib.h>
#include <sys/mman.h>

#define MAX_SAMPLES ((uint64_t)1 << 32)

enum { MAX_DEPTH = 8, MAX_FILES = 10000, MAX_PAGE = 64 << 10, RELEASE_STEP = 4 << 20 };

typedef struct shf_manifest_entry {
    uint64_t samples, size, uncompressed_size;
    uint32_t name_at, offsets_at; /* offsets into `names`; 0 for none */
} manifest_entry;

typedef struct shf_lengths_entry {
    uint64_t total;
    uint32_t name_at;
} lengths_entry;

typedef struct shf_view_entry {
    uint64_t entries, picks_hash;
    uint32_t picks_at, first_sidecar, sidecar_count;
} view_entry;

typedef struct shf_sidecar_entry {
    uint32_t url_at, offsets_at, name_at, key_at;
    bool is_optional;
} sidecar_entry;

shf_manifest *shf_manifest_free(shf_manifest *manifest) {
    shf_manifest *next = manifest->next;
    shf_buf_free(&manifest->length);
    free(manifest->lengths);
    shf_buf_free(&manifest->base);
    shf_buf_free(&manifest->names);
    free(manifest->entries);
    free(manifest->views);
    free(manifest->sidecars);
    free(manifest);
    return next;
}

void shf_manifest_url(shf_buf *out, const shf_manifest *manifest, size_t index) {
    shf_url_join(out, shf_buf_text(&manifest->base),
                 manifest->names.data + manifest->entries[index].name_at);
}

static shf_listed_lengths lengths_of(const shf_manifest *manifest, size_t index) {
    if (index >= manifest->lengths_count || !manifest->lengths[index].name_at ||
        !manifest->length.size)
        return (shf_listed_lengths){0};
    return (shf_listed_lengths){.base = shf_buf_text(&manifest->base),
                                .name = manifest->names.data + manifest->lengths[index].name_at,
                                .expression = manifest->length.data,
                                .total = manifest->lengths[index].total};
}

shf_shard_info shf_manifest_shard_info(const shf_manifest *manifest, size_t index,
                                       shf_buf *offsets) {
    const manifest_entry *entry = &manifest->entries[index];
    if (offsets && entry->offsets_at)
        shf_url_join(offsets, shf_buf_text(&manifest->base),
                     manifest->names.data + entry->offsets_at);
    const char *name = manifest->names.data + entry->name_at;
    bool sequential =
        shf_url_is_sequential(name) || shf_starts_with(shf_buf_text(&manifest->base), "pipe:");
    view_entry view = manifest->views ? manifest->views[index] : (view_entry){0};
    return (shf_shard_info){.samples = entry->samples,
                            .lengths = lengths_of(manifest, index),
                            .is_view = manifest->views != NULL,
                            .entries = view.entries,
                            .picks_hash = view.picks_hash,
                            .size = entry->size,
                            .uncompressed_size = entry->uncompressed_size,
                            .sequential = sequential,
                            .compression =
                                sequential ? shf_url_compression(name) : ARCHIVE_FILTER_NONE};
}

static shf_status add_url(shf_strings *out, const shf_manifest *manifest, uint32_t name_at,
                          shf_error *err) {
    SHF_AUTO_BUF url = {0};
    shf_url_join(&url, shf_buf_text(&manifest->base), manifest->names.data + name_at);
    return shf_strings_add_buf(out, &url, err);
}

shf_status shf_manifest_shard_view(shf_shard_view **out, const shf_manifest *manifest, size_t index,
                                   shf_error *err) {
    if (!manifest->views)
        return SHF_OK;
    const view_entry *entry = &manifest->views[index];
    const char *names = manifest->names.data;
    SHF_TRY(shf_shard_view_ensure(out, err));
    shf_shard_view *view = *out;
    view->picks = true;
    view->picked = manifest->entries[index].samples;
    view->size = manifest->entries[index].size;
    view->entries = entry->entries;
    view->picks_hash = entry->picks_hash;
    if (view->picked)
        SHF_TRY(add_url(&view->picks_urls, manifest, entry->picks_at, err));
    for (size_t i = 0; i < entry->sidecar_count; i++) {
        const sidecar_entry *each = &manifest->sidecars[entry->first_sidecar + i];
        SHF_AUTO_BUF offsets = {0};
        shf_sidecar *added;
        if (each->offsets_at)
            shf_url_join(&offsets, shf_buf_text(&manifest->base), names + each->offsets_at);
        SHF_TRY(shf_buf_check(&offsets, err));
        SHF_TRY(shf_shard_view_add_sidecar(&added, out, shf_buf_text(&offsets),
                                           names + each->name_at, names + each->key_at, err));
        added->is_optional = each->is_optional;
        SHF_TRY(add_url(&added->urls, manifest, each->url_at, err));
    }
    return SHF_OK;
}

typedef struct parser {
    shf_json_reader reader;
    shf_context *context;
    bool untrusted; /* the manifest came from a network, so it may not run commands */
    char *unreleased;
    unsigned depth;
    size_t *file_count;
    bool has_view;
} parser;

static void check_memory(parser *self, bool enough) {
    if (!enough && !self->reader.status)
        self->reader.status = shf_error_nomem(self->reader.err);
}

static void read_url(parser *self, shf_buf *out, const char *what) {
    size_t at = out->size;
    shf_json_reader_text(&self->reader, out, what);
    check_memory(self, !out->failed);
    if (self->untrusted && !self->reader.status &&
        shf_url_has_scheme(shf_buf_text(out) + at, "pipe"))
        shf_json_reader_fail(&self->reader,
                             "a manifest from a network names a pipe: command, which is "
                             "refused; if you trust the manifest, set `trust-remote-specs`");
}

static uint32_t read_name(parser *self, shf_manifest *manifest, const char *what) {
    shf_buf_add_char(&manifest->names, '\0');
    size_t at = manifest->names.size;
    read_url(self, &manifest->names, what);
    return manifest->names.size > at ? (uint32_t)at : 0;
}

/* Reads `lengths` or `total_length` of the shard that is being parsed. A manifest without them
 * pays nothing. */
static void parse_lengths_member(parser *self, shf_manifest *manifest) {
    check_memory(self, shf_array_reserve(&manifest->lengths, &manifest->lengths_capacity,
                                         manifest->count + 1, sizeof(lengths_entry)));
    if (self->reader.status)
        return;
    while (manifest->lengths_count <= manifest->count)
        manifest->lengths[manifest->lengths_count++] = (lengths_entry){.total = SHF_UNKNOWN};
    lengths_entry *entry = &manifest->lengths[manifest->count];
    if (shf_json_reader_key_is(&self->reader, "lengths"))
        entry->name_at = read_name(self, manifest, "`lengths`");
    else if (entry->name_at)
        entry->total = shf_json_reader_count(&self->reader, SHF_MAX_LISTED_SIZE, "`total_length`");
    else
        shf_json_reader_skip(&self->reader); /* another tool's, which may be a duration */
}

/* Another tool may use the name `lengths` for a list. */
static bool is_lengths_member(shf_json_reader *reader) {
    return (shf_json_reader_key_is(reader, "lengths") && shf_json_reader_peek(reader) == '"') ||
           shf_json_reader_key_is(reader, "total_length");
}

/* Returns the pages of text that have been parsed to the system. */
static void release_parsed_text(parser *self) {
    char *from = self->unreleased + -(uintptr_t)self->unreleased % MAX_PAGE;
    if (self->reader.at - from < RELEASE_STEP)
        return;
    madvise(from, RELEASE_STEP, MADV_DONTNEED);
    self->unreleased = from + RELEASE_STEP;
}

static void parse_sidecar(parser *self, shf_manifest *manifest) {
    sidecar_entry entry = {0};
    shf_json_reader *reader = &self->reader;
    shf_json_reader_enter(reader, '{', "a side-car");
    while (shf_json_reader_member(reader)) {
        if (shf_json_reader_key_is(reader, "url")) {
            entry.url_at = read_name(self, manifest, "`url`");
        } else if (shf_json_reader_key_is(reader, "offsets")) {
            entry.offsets_at = read_name(self, manifest, "`offsets`");
        } else if (shf_json_reader_key_is(reader, "name")) {
            entry.name_at = read_name(self, manifest, "`name`");
        } else if (shf_json_reader_key_is(reader, "key")) {
            entry.key_at = read_name(self, manifest, "`key`");
        } else {
            if (shf_json_reader_key_is(reader, "optional"))
                entry.is_optional = shf_json_reader_peek(reader) == 't';
            shf_json_reader_skip(reader);
        }
    }
    if (!entry.url_at)
        shf_json_reader_fail(reader, "this side-car has no `url`; run `shardfeed select` again");
    check_memory(self, shf_array_reserve(&manifest->sidecars, &manifest->sidecar_capacity,
                                         manifest->sidecar_count + 1, sizeof entry));
    if (!reader->status)
        manifest->sidecars[manifest->sidecar_count++] = entry;
}

static void parse_view_member(parser *self, shf_manifest *manifest, view_entry *view) {
    shf_json_reader *reader = &self->reader;
    if (shf_json_reader_key_is(reader, "entries")) {
        view->entries = shf_json_reader_count(reader, MAX_SAMPLES, "`entries`");
    } else if (shf_json_reader_key_is(reader, "picks")) {
        view->picks_at = read_name(self, manifest, "`picks`");
    } else if (shf_json_reader_key_is(reader, "picks_hash")) {
        view->picks_hash = shf_json_reader_count(reader, SHF_MAX_LISTED_SIZE, "`picks_hash`");
    } else if (shf_json_reader_key_is(reader, "join")) {
        shf_json_reader_enter(reader, '[', "`join`");
        while (shf_json_reader_item(reader))
            parse_sidecar(self, manifest);
    } else {
        shf_json_reader_skip(reader);
    }
}

static void add_view(parser *self, shf_manifest *manifest, view_entry view, uint64_t samples) {
    view.sidecar_count = (uint32_t)manifest->sidecar_count - view.first_sidecar;
    if (samples > view.entries || (samples && !view.picks_at))
        shf_json_reader_fail(&self->reader,
                             "this shard of a view needs `picks`, and `entries` of at "
                             "least its `nsamples`; run `shardfeed select` again");
    check_memory(self, shf_array_reserve(&manifest->views, &manifest->view_capacity,
                                         manifest->count + 1, sizeof view));
    if (!self->reader.status)
        manifest->views[manifest->count] = view;
}

static void parse_shard(parser *self, shf_manifest *manifest, bool is_view) {
    view_entry view = {.first_sidecar = (uint32_t)manifest->sidecar_count};
    manifest_entry entry = {.samples = UINT64_MAX, .size = SHF_UNKNOWN};
    shf_json_reader *reader = &self->reader;
    shf_json_reader_enter(reader, '{', "a shard");
    const shf_json_reader start = *reader;
    while (shf_json_reader_member(reader)) {
        if (shf_json_reader_null(reader))
            continue;
        if (shf_json_reader_key_is(reader, "url"))
            entry.name_at = read_name(self, manifest, "`url`");
        else if (shf_json_reader_key_is(reader, "nsamples"))
            entry.samples = shf_json_reader_count(reader, MAX_SAMPLES, "`nsamples`");
        else if (is_lengths_member(reader))
            parse_lengths_member(self, manifest);
        else if (shf_json_reader_key_is(reader, "filesize"))
            entry.size = shf_json_reader_count(reader, SHF_MAX_LISTED_SIZE, "`filesize`");
        else if (shf_json_reader_key_is(reader, "uncompressed_size"))
            entry.uncompressed_size =
                shf_json_reader_count(reader, SHF_MAX_LISTED_SIZE, "`uncompressed_size`");
        else if (shf_json_reader_key_is(reader, "offsets"))
            entry.offsets_at = read_name(self, manifest, "`offsets`");
        else if (is_view)
            parse_view_member(self, manifest, &view);
        else
            shf_json_reader_skip(reader);
    }
    if (!reader->status && (!entry.name_at || entry.samples == UINT64_MAX)) {
        reader->at = start.at; /* the error is reported at the shard's start */
        reader->line = start.line;
        reader->line_start = start.line_start;
        shf_json_reader_fail(reader, "this shard has no `%s`; add it, or run `shardfeed index`",
                             entry.name_at ? "nsamples" : "url");
    }
    if (is_view)
        add_view(self, manifest, view, entry.samples);
    check_memory(self, shf_array_reserve(&manifest->entries, &manifest->capacity,
                                         manifest->count + 1, sizeof entry));
    if (!reader->status)
        manifest->entries[manifest->count++] = entry;
    release_parsed_text(self);
}

static void parse_dataset(parser *self, shf_manifest **at);

static shf_manifest **chain_end(shf_manifest **at) {
    while (*at)
        at = &(*at)->next;
    return at;
}

/* A view has the version 0, which readers that know nothing of views refuse. */
static void parse_version(parser *self) {
    uint64_t version = shf_json_reader_count(&self->reader, UINT32_MAX, "`wids_version`");
    if (version != 1 && (version || !self->has_view))
        shf_json_reader_fail(&self->reader,
                             "only `wids_version` 1 is known; run `shardfeed index` on the shards");
}

static void parse_member(parser *self, shf_manifest *own, shf_buf *base) {
    shf_json_reader *reader = &self->reader;
    bool is_view = shf_json_reader_key_is(reader, "viewlist");
    if (is_view || shf_json_reader_key_is(reader, "shardlist")) {
        if (own->count && is_view != (own->views != NULL))
            shf_json_reader_fail(reader, "a dataset has a `shardlist` or a `viewlist`, not both");
        shf_json_reader_enter(reader, '[', "`shardlist`");
        while (shf_json_reader_item(reader))
            parse_shard(self, own, is_view);
    } else if (shf_json_reader_key_is(reader, "datasets")) {
        shf_json_reader_enter(reader, '[', "`datasets`");
        for (shf_manifest **at = chain_end(&own->next); shf_json_reader_item(reader);
             at = chain_end(at))
            parse_dataset(self, at);
    } else if (shf_json_reader_key_is(reader, "length") && shf_json_reader_peek(reader) == '"') {
        shf_buf_cut(&own->length, 0);
        shf_json_reader_text(reader, &own->length, "`length`");
        check_memory(self, !own->length.failed);
    } else if (shf_json_reader_key_is(reader, "base")) {
        read_url(self, base, "`base`");
    } else if (shf_json_reader_key_is(reader, "source_url") && !own->names.size) {
        read_name(self, own, "`source_url`");
    } else if (shf_json_reader_key_is(reader, "unfinished")) {
        shf_json_reader_fail(
            reader, "a run that overwrites this dataset has not finished, so its shards may "
                    "be a mix of old and new; wait for it, or run it again");
    } else if (shf_json_reader_key_is(reader, "wids_version")) {
        parse_version(self);
    } else if (shf_json_reader_key_is(reader, "view_version")) {
        if (shf_json_reader_count(reader, UINT32_MAX, "`view_version`") != 1)
            shf_json_reader_fail(reader, "only `view_version` 1 is known; upgrade shardfeed");
    } else {
        shf_json_reader_skip(reader);
    }
}

/* Puts `base` before the base of each manifest in a chain. */
static bool rebase(shf_manifest *manifest, const char *base) {
    for (; manifest && *base; manifest = manifest->next) {
        shf_buf joined = {0};
        shf_url_join(&joined, base, shf_buf_text(&manifest->base));
        shf_buf_free(&manifest->base);
        manifest->base = joined;
        if (joined.failed)
            return false;
    }
    return true;
}

/* A dataset's own shards come before those of its `datasets`. A manifest with a name but no entry
 * stands for a `source_url`, which follow_sources() reads once the base is known. */
static void parse_dataset(parser *self, shf_manifest **at) {
    SHF_AUTO_BUF base = {0};
    shf_manifest *own = *at = calloc(1, sizeof *own);
    check_memory(self, own != NULL);
    if (++self->depth > MAX_DEPTH)
        shf_json_reader_fail(&self->reader,
                             "manifests are nested more than %d deep; does one name itself?",
                             MAX_DEPTH);
    shf_json_reader_enter(&self->reader, '{', "a dataset");
    while (own && shf_json_reader_member(&self->reader))
        if (!shf_json_reader_null(&self->reader))
            parse_member(self, own, &base);
    check_memory(self, rebase(own, shf_buf_text(&base)));
    self->depth--;
}

static shf_status parse_file(shf_manifest **out, parser outer, const char *url, shf_buf *text,
                             shf_error *err);

static shf_status follow_sources(shf_manifest *manifest, parser outer, shf_error *err) {
    outer.depth++;
    for (shf_manifest *next; manifest; manifest = next) {
        SHF_AUTO_BUF url = {0}, text = {0};
        next = manifest->next;
        if (manifest->count || manifest->names.size < 2)
            continue;
        shf_url_join(&url, shf_buf_text(&manifest->base), manifest->names.data + 1);
        shf_buf_free(&manifest->names);
        if (++*outer.file_count > MAX_FILES)
            return shf_fail(err, SHF_ERR_LIMIT,
                            "a manifest names over %d others; join them with `shardfeed index`",
                            MAX_FILES);
        SHF_TRY(shf_buf_check(&url, err));
        SHF_TRY(shf_json_fetch(&text, outer.context, url.data, err));
        manifest->next = NULL;
        shf_status status = parse_file(&manifest->next, outer, url.data, &text, err);
        *chain_end(&manifest->next) = next; /* even on failure, so that the caller frees all */
        SHF_TRY(status);
    }
    return SHF_OK;
}

/* Any syntax error at the very end of the text means that the file is truncated. */
static shf_status locate_error(const shf_json_reader *reader, const char *url, shf_error *err) {
    shf_status status = SHF_ERR_FORMAT;
    if (reader->at == reader->end)
        status = shf_fail(err, SHF_ERR_TRUNCATED, "the file stops short; copy or write it again");
    else if (*reader->at == '#' || shf_starts_with(reader->at, "//") ||
             shf_starts_with(reader->at, "/*"))
        shf_error_set(err, SHF_ERR_FORMAT,
                      "a manifest is JSON, which has no comments; remove this one, or make it a "
                      "member such as \"comment\": \"...\"");
    shf_error_locate_line(err, url, reader->line, (size_t)(reader->at - reader->line_start) + 1);
    return status;
}

static shf_status parse_file(shf_manifest **out, parser outer, const char *url, shf_buf *text,
                             shf_error *err) {
    shf_io io = shf_io_of(outer.context);
    SHF_AUTO_BUF folder = {0};
    parser self = outer;
    const char *start = shf_skip_bom(shf_buf_text(text));
    size_t size = text->size - (size_t)(start - shf_buf_text(text));
    shf_json_reader_init(&self.reader, start, size, SHF_JSON_LENIENT, err);
    self.untrusted |= !io.config->trust_remote_specs && !shf_stream_is_local(&io, url);
    self.unreleased = text->data;
    self.has_view = strstr(start, "\"viewlist\"") != NULL;
    SHF_TRY(shf_json_check_form(text, url, err));
    if (!shf_json_is_manifest(text))
        return shf_fail_at(
            err, url, SHF_ERR_FORMAT,
            "this is not a manifest, since it has no `shardlist`; `shardfeed index` "
            "writes one, and a spec must be the only source, or another spec's `spec`");
    parse_dataset(&self, out);
    shf_status status = shf_json_reader_end(&self.reader);
    if (status)
        return status == SHF_ERR_FORMAT ? locate_error(&self.reader, url, err) : status;
    SHF_TRY(shf_url_folder(&folder, url, err));
    if (!rebase(*out, shf_buf_text(&folder)))
        return shf_error_nomem(err);
    return follow_sources(*out, self, err);
}

shf_status shf_manifest_parse(shf_manifest **out, shf_context *context, const char *url,
                              shf_buf *text, shf_error *err) {
    size_t file_count = 0;
    *out = NULL;
    return parse_file(out, (parser){.context = context, .file_count = &file_count}, url, text, err);
}
