/* Reads manifests. docs/indexes.md has the format. */
#include "shards/manifest.h"

#include "io/cache/cache.h"
#include "io/compress/decompress.h"
#include "io/local.h"
#include "io/url.h"
#include "util/text/json_reader.h"
#include "util/util.h"

#include <iconv.h>
#include <stdlib.h>
#include <sys/mman.h>

#define MAX_TEXT (500 * SHF_MIB)
#define MAX_SAMPLES ((uint64_t)1 << 32)
#define MAX_SIZE ((uint64_t)1 << 53)

enum { MAX_DEPTH = 8, MAX_FILES = 10000, MAX_PAGE = 64 << 10, SPOILED_AT_ONCE = 4 << 20 };

typedef struct shf_manifest_entry {
    shf_shard_info info;
    uint32_t name_at, offsets_at; /* in the names; 0 for none */
} listed;

bool shf_names_json(const char *url) {
    return shf_url_has_suffix(url, ".json") || shf_url_has_suffix(url, ".json.gz");
}

/* As Windows PowerShell writes it. */
static shf_status convert_utf16(shf_buf *text, const char *url, shf_error *err) {
    shf_buf plain = {0};
    size_t left = text->size, room = left / 2 * 3;
    char *from = text->data, *to = shf_buf_extend(&plain, room);
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    bool opened = (intptr_t)converter != -1;
    bool done = to && opened && iconv(converter, &from, &left, &to, &room) != (size_t)-1;
    if (opened)
        iconv_close(converter);
    shf_buf_free(text);
    *text = plain;
    if (done) {
        shf_buf_cut(text, text->size - room);
        return SHF_OK;
    }
    shf_error_set(err, SHF_ERR_FORMAT, "this cannot be read as UTF-16; save it as UTF-8");
    shf_error_locate(err, url, -1, NULL);
    return SHF_ERR_FORMAT;
}

static shf_status open_inflated(shf_stream **out, shf_io *io, const char *url, shf_error *err) {
    shf_input input;
    shf_status status = shf_stream_open(out, io, url, err);
    if (status || !shf_url_has_suffix(url, ".gz"))
        return status;
    shf_input_init(&input, *out);
    *out = NULL;
    status = shf_input_peek(&input, 16, err);
    const shf_decompressor *filter =
        status ? NULL
               : shf_decompressor_detect(shf_input_data(&input), shf_input_available(&input));
    if (filter)
        status = filter->open(out, filter, &input, err);
    else if (!status)
        status = shf_fail(err, SHF_ERR_FORMAT, "this is not compressed; take .gz off its name");
    shf_input_close(&input);
    return status;
}

shf_status shf_json_fetch(shf_buf *out, shf_context *context, const char *url, shf_error *err) {
    shf_io io = shf_io_of(context);
    shf_stream *stream;
    shf_status status = open_inflated(&stream, &io, url, err);
    status = shf_stream_read_all(out, stream, status, url, MAX_TEXT, err);
    status = shf_cache_fallback(out, &io, url, status, err);
    const char *text = shf_buf_text(out);
    bool wide = shf_starts_with(text, "\xFF\xFE") || shf_starts_with(text, "\xFE\xFF");
    return !status && wide ? convert_utf16(out, url, err) : status;
}

bool shf_json_is_manifest(const shf_buf *text) {
    static const char *const keys[] = {"\"wids_version\"", "\"shardlist\"", "\"source_url\""};
    for (size_t i = 0; i < SHF_COUNT_OF(keys); i++)
        if (strstr(shf_buf_text(text), keys[i]))
            return true;
    return false;
}

shf_manifest *shf_manifest_free(shf_manifest *listing) {
    shf_manifest *next = listing->next;
    shf_buf_free(&listing->base);
    shf_buf_free(&listing->names);
    free(listing->entries);
    free(listing);
    return next;
}

void shf_manifest_url(shf_buf *out, const shf_manifest *listing, size_t index) {
    shf_url_join(out, shf_buf_text(&listing->base),
                 listing->names.data + listing->entries[index].name_at);
}

shf_shard_info shf_manifest_shard_info(const shf_manifest *listing, size_t index,
                                       shf_buf *offsets) {
    const listed *entry = &listing->entries[index];
    if (offsets && entry->offsets_at)
        shf_url_join(offsets, shf_buf_text(&listing->base),
                     listing->names.data + entry->offsets_at);
    shf_shard_info info = entry->info;
    info.sequential = shf_url_is_sequential(listing->names.data + entry->name_at) ||
                      shf_starts_with(shf_buf_text(&listing->base), "pipe:");
    return info;
}

typedef struct parser {
    shf_json_reader scan;
    shf_context *context;
    bool sealed; /* it came from a network, so it may not run commands */
    char *unspoiled;
    unsigned depth;
    size_t *files;
} parser;

static void check_memory(parser *p, bool enough) {
    if (!enough && !p->scan.status)
        p->scan.status = shf_error_nomem(p->scan.err);
}

static void take_url(parser *p, shf_buf *out, const char *what) {
    size_t at = out->size;
    shf_json_reader_text(&p->scan, out, what);
    check_memory(p, !out->failed);
    if (p->sealed && !p->scan.status && shf_url_has_scheme(shf_buf_text(out) + at, "pipe"))
        shf_json_reader_fail(&p->scan,
                             "a manifest from a network names a pipe: command, which is "
                             "refused; if you trust the manifest, set `trust-remote-specs`");
}

static uint32_t take_name(parser *p, shf_manifest *listing, const char *what) {
    shf_buf_add_char(&listing->names, '\0');
    size_t at = listing->names.size;
    take_url(p, &listing->names, what);
    return listing->names.size > at ? (uint32_t)at : 0;
}

/* Gives the pages that have been read back to the system. */
static void spoil(parser *p) {
    char *from = p->unspoiled + -(uintptr_t)p->unspoiled % MAX_PAGE;
    if (p->scan.at - from < SPOILED_AT_ONCE)
        return;
    madvise(from, SPOILED_AT_ONCE, MADV_DONTNEED);
    p->unspoiled = from + SPOILED_AT_ONCE;
}

static void parse_shard(parser *p, shf_manifest *listing) {
    listed entry = {{UINT64_MAX, SHF_UNKNOWN, false}, 0, 0};
    shf_json_reader *scan = &p->scan;
    shf_json_reader_enter(scan, '{', "a shard");
    const shf_json_reader start = *scan;
    while (shf_json_reader_member(scan)) {
        if (shf_json_reader_null(scan))
            continue;
        if (shf_json_reader_key_is(scan, "url"))
            entry.name_at = take_name(p, listing, "`url`");
        else if (shf_json_reader_key_is(scan, "nsamples"))
            entry.info.samples = shf_json_reader_count(scan, MAX_SAMPLES, "`nsamples`");
        else if (shf_json_reader_key_is(scan, "filesize"))
            entry.info.size = shf_json_reader_count(scan, MAX_SIZE, "`filesize`");
        else if (shf_json_reader_key_is(scan, "offsets"))
            entry.offsets_at = take_name(p, listing, "`offsets`");
        else
            shf_json_reader_skip(scan);
    }
    if (!scan->status && (!entry.name_at || entry.info.samples == UINT64_MAX)) {
        scan->at = start.at; /* the error is reported at the shard's start */
        scan->line = start.line;
        scan->line_start = start.line_start;
        shf_json_reader_fail(scan, "this shard has no `%s`; add it, or run `shardfeed index`",
                             entry.name_at ? "nsamples" : "url");
    }
    check_memory(p, shf_array_reserve(&listing->entries, &listing->capacity, listing->count + 1,
                                      sizeof entry));
    if (!scan->status)
        listing->entries[listing->count++] = entry;
    spoil(p);
}

static void parse_dataset(parser *p, shf_manifest **at);

static shf_manifest **chain_end(shf_manifest **at) {
    while (*at)
        at = &(*at)->next;
    return at;
}

static void parse_member(parser *p, shf_manifest *own, shf_buf *base) {
    shf_json_reader *scan = &p->scan;
    if (shf_json_reader_key_is(scan, "shardlist")) {
        for (shf_json_reader_enter(scan, '[', "`shardlist`"); shf_json_reader_item(scan);)
            parse_shard(p, own);
    } else if (shf_json_reader_key_is(scan, "datasets")) {
        shf_json_reader_enter(scan, '[', "`datasets`");
        for (shf_manifest **at = &own->next; shf_json_reader_item(scan);)
            parse_dataset(p, at = chain_end(at));
    } else if (shf_json_reader_key_is(scan, "base")) {
        take_url(p, base, "`base`");
    } else if (shf_json_reader_key_is(scan, "source_url") && !own->names.size) {
        take_name(p, own, "`source_url`");
    } else if (shf_json_reader_key_is(scan, "unfinished")) {
        shf_json_reader_fail(
            scan, "a run that overwrites this dataset has not finished, so its shards may "
                  "be a mix of old and new; wait for it, or run it again");
    } else if (!shf_json_reader_key_is(scan, "wids_version")) {
        shf_json_reader_skip(scan);
    } else if (shf_json_reader_count(scan, UINT32_MAX, "`wids_version`") != 1) {
        shf_json_reader_fail(scan,
                             "only `wids_version` 1 is known; run `shardfeed index` on the shards");
    }
}

/* Puts `base` before the base of each listing in a chain. */
static bool rebase(shf_manifest *listing, const char *base) {
    for (; listing && *base; listing = listing->next) {
        shf_buf joined = {0};
        shf_url_join(&joined, base, shf_buf_text(&listing->base));
        shf_buf_free(&listing->base);
        listing->base = joined;
        if (joined.failed)
            return false;
    }
    return true;
}

/* A dataset's own shards come before those of its `datasets`. Until its base is known, a listing
 * with a name and no entry stands for a `source_url`. */
static void parse_dataset(parser *p, shf_manifest **at) {
    shf_buf base = {0};
    shf_manifest *own = *at = calloc(1, sizeof *own);
    check_memory(p, own != NULL);
    if (++p->depth > MAX_DEPTH)
        shf_json_reader_fail(
            &p->scan, "manifests are nested more than %d deep; does one name itself?", MAX_DEPTH);
    for (shf_json_reader_enter(&p->scan, '{', "a dataset");
         own && shf_json_reader_member(&p->scan);)
        if (!shf_json_reader_null(&p->scan))
            parse_member(p, own, &base);
    check_memory(p, rebase(own, shf_buf_text(&base)));
    shf_buf_free(&base);
    p->depth--;
}

static shf_status parse_file(shf_manifest **out, parser outer, const char *url, shf_buf *text,
                             shf_error *err);

static shf_status follow_sources(shf_manifest *listing, parser outer, shf_error *err) {
    shf_status status = SHF_OK;
    outer.depth++;
    for (shf_manifest *next; listing && !status; listing = next) {
        shf_buf url = {0}, text = {0};
        next = listing->next;
        if (listing->count || listing->names.size < 2)
            continue;
        shf_url_join(&url, shf_buf_text(&listing->base), listing->names.data + 1);
        shf_buf_free(&listing->names);
        status = ++*outer.files > MAX_FILES
                     ? shf_fail(err, SHF_ERR_LIMIT,
                                "a manifest names over %d others; join them with `shardfeed index`",
                                MAX_FILES)
                     : shf_buf_check(&url, err);
        listing->next = NULL;
        if (!status && !(status = shf_json_fetch(&text, outer.context, url.data, err)))
            status = parse_file(&listing->next, outer, url.data, &text, err);
        *chain_end(&listing->next) = next;
        shf_buf_free(&url);
        shf_buf_free(&text);
    }
    return status;
}

/* Any syntax error at the very end of the text means that the file is truncated. */
static shf_status locate_error(const shf_json_reader *scan, const char *url, shf_error *err) {
    shf_status status = SHF_ERR_FORMAT;
    if (scan->at == scan->end)
        status = shf_fail(err, SHF_ERR_TRUNCATED, "the file stops short; copy or write it again");
    shf_error_locate_line(err, url, scan->line, (size_t)(scan->at - scan->line_start) + 1);
    return status;
}

static shf_status parse_file(shf_manifest **out, parser outer, const char *url, shf_buf *text,
                             shf_error *err) {
    shf_io io = shf_io_of(outer.context);
    shf_buf folder = {0};
    parser p = outer;
    const char *start = shf_skip_bom(shf_buf_text(text));
    size_t size = text->size - (size_t)(start - shf_buf_text(text));
    shf_json_reader_init(&p.scan, start, size, SHF_JSON_LENIENT, err);
    p.sealed |= !io.config->trust_remote_specs && !shf_stream_is_local(&io, url);
    p.unspoiled = text->data;
    if (!shf_json_is_manifest(text)) {
        shf_error_set(err, SHF_ERR_FORMAT,
                      "this is not a manifest, since it has no `shardlist`; `shardfeed index` "
                      "writes one, and a spec must be the only source");
        shf_error_locate(err, url, -1, NULL);
        return SHF_ERR_FORMAT;
    }
    parse_dataset(&p, out);
    shf_status status = shf_json_reader_end(&p.scan);
    if (status == SHF_ERR_FORMAT)
        status = locate_error(&p.scan, url, err);
    if (!status)
        status = shf_url_folder(&folder, url, err);
    if (!status && !rebase(*out, shf_buf_text(&folder)))
        status = shf_error_nomem(err);
    shf_buf_free(&folder);
    return status ? status : follow_sources(*out, p, err);
}

shf_status shf_manifest_parse(shf_manifest **out, shf_context *context, const char *url,
                              shf_buf *text, shf_error *err) {
    size_t files = 0;
    *out = NULL;
    return parse_file(out, (parser){.context = context, .files = &files}, url, text, err);
}

uint64_t shf_shard_estimated_bytes(shf_shard_info info) {
    if (info.size == SHF_UNKNOWN)
        return shf_mul_capped(info.samples, 128 * SHF_KIB);
    return shf_mul_capped(info.size, info.sequential ? 4 : 1);
}
