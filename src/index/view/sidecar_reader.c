/* Reads side-cars: archives through a grouper, and JSON Lines a line at a time. */
#include "index/view/sidecar_reader.h"

#include "io/url.h"
#include "tar/member_name.h"
#include "util/text/json_reader.h"

#include <stdlib.h>

#define MAX_LINE (256 * SHF_MIB)

bool shf_sidecar_has_lines(const shf_sidecar *sidecar) {
    const char *url = sidecar->urls.items[0], *name = url;
    size_t length = shf_url_bare_length(url);
    for (size_t i = 0; i < length; i++)
        if (url[i] == '/')
            name = url + i + 1;
    return !shf_url_is_archive(url) && (strcasestr(name, ".json") || strcasestr(name, ".ndjson"));
}

shf_status shf_sidecar_make_shard(shf_shard **out, const shf_sidecar *sidecar, shf_error *err) {
    shf_status status = shf_shard_new(out, sidecar->urls.items[0], 0, err);
    for (size_t i = 1; i < sidecar->urls.count && !status; i++)
        status = shf_shard_add_mirror(*out, sidecar->urls.items[i], err);
    if (status) {
        shf_shard_free(*out);
        *out = NULL;
    }
    return status;
}

static shf_status open_lines(shf_io *io, const char *url, size_t index, void *user,
                             shf_error *err) {
    shf_sidecar_reader *self = user;
    shf_stream *stream;
    (void)index;
    shf_line_reader_close(&self->lines);
    SHF_TRY(shf_open_with_failover(&stream, io, url, err));
    return shf_line_reader_open(&self->lines, stream, MAX_LINE, err);
}

shf_status shf_sidecar_reader_open(shf_sidecar_reader **out, const shf_sidecar *sidecar,
                                   const shf_selector *selector, const shf_io *io, shf_error *err) {
    shf_sidecar_reader *self = *out = calloc(1, sizeof *self);
    if (!self)
        return shf_error_nomem(err);
    self->sidecar = sidecar;
    self->io = (shf_io){.context = io->context,
                        .config = io->config,
                        .cancel = io->cancel,
                        .small_buffers = true,
                        .cached = io->cached,
                        .concurrent_shards = io->concurrent_shards + 1};
    shf_status status = shf_sidecar_make_shard(&self->shard, sidecar, err);
    if (!status && shf_sidecar_has_lines(sidecar)) {
        status = shf_shard_try_mirrors(self->shard, &self->io, open_lines, self, err);
    } else if (!status) {
        shf_grouper_init(&self->grouper, self->shard, &self->io, selector, false);
        self->grouper.by_entry = self->grouper.warned = true;
        self->grouper.builder.prefix = sidecar->name;
    }
    if (status) {
        shf_sidecar_reader_free(self);
        *out = NULL;
    }
    return status;
}

void shf_sidecar_reader_free(shf_sidecar_reader *reader) {
    if (!reader)
        return;
    shf_grouper_close(&reader->grouper);
    shf_line_reader_close(&reader->lines);
    shf_shard_free(reader->shard);
    free(reader);
}

/* Reads text, or a number as it is written. */
static void read_key(shf_buf *out, bool is_number, shf_json_reader *reader) {
    const char *start = reader->at;
    shf_buf_cut(out, 0);
    if (!is_number) {
        shf_json_reader_text(reader, out, "the key");
        return;
    }
    shf_json_reader_skip(reader);
    shf_buf_add(out, start, (size_t)(reader->at - start));
}

/* Of the members that may have the key, the first in the list wins. NeMo's is a member's name, and
 * Lhotse's is `id`. */
static shf_status find_key(shf_buf *out, bool *is_number, const char *line, size_t size,
                           const char *key_member, shf_error *err) {
    static const char *const usual[] = {"__key__", "key", "audio_filepath", "id"};
    const char *const *names = *key_member ? &key_member : usual;
    size_t count = *key_member ? 1 : SHF_COUNT_OF(usual), best = count;
    shf_json_reader reader;
    shf_json_reader_init(&reader, line, size, SHF_JSON_STRICT, err);
    shf_json_reader_enter(&reader, '{', "a line");
    while (shf_json_reader_member(&reader)) {
        char first = shf_json_reader_peek(&reader);
        size_t rank = 0;
        while (rank < best && !shf_json_reader_key_is(&reader, names[rank]))
            rank++;
        if (rank < best && (first == '"' || shf_is_digit(first))) {
            best = rank;
            *is_number = first != '"';
            read_key(out, *is_number, &reader);
        } else {
            shf_json_reader_skip(&reader);
        }
    }
    shf_status status = shf_json_reader_end(&reader);
    shf_quote quote;
    if (status == SHF_ERR_FORMAT)
        shf_error_append(err, "; each line must be one JSON object");
    if (status || best < count)
        return status ? status : shf_buf_check(out, err);
    return shf_fail(
        err, SHF_ERR_FORMAT,
        "this line has no `%s` to join it by; name the member with the key as `join-key`",
        *key_member ? shf_quoted(&quote, key_member) : "__key__`, `key`, `audio_filepath` or `id");
}

/* Makes the sample of a zero-terminated JSON line. `key_member` is as in shf_sidecar. */
static shf_status parse_line(shf_sample **out, const char *line, size_t size,
                             const char *key_member, shf_error *err) {
    SHF_AUTO_BUF key = {0};
    size_t length;
    bool is_number;
    *out = NULL;
    SHF_TRY(find_key(&key, &is_number, line, size, key_member, err));
    shf_name_split(&length, shf_buf_text(&key), key.size);
    shf_buf_cut(&key, length);
    SHF_TRY(shf_sample_new(out, shf_buf_text(&key), err));
    shf_status status = shf_sample_set(*out, "json", line, size, err);
    if (status) {
        shf_sample_free(*out);
        *out = NULL;
    }
    return status;
}

bool shf_sidecar_key_is_number(const shf_sample *line, const char *key_member) {
    SHF_AUTO_BUF key = {0};
    shf_error ignored;
    bool is_number = false;
    const shf_field *json = shf_sample_field(line, 0);
    (void)find_key(&key, &is_number, json->data, json->size, key_member, &ignored);
    return is_number;
}

static shf_status next_line(shf_sample **out, shf_sidecar_reader *self, uint64_t from,
                            shf_error *err) {
    const shf_buf *line = &self->lines.line;
    shf_status status;
    do
        status = shf_line_reader_next(&self->lines, err);
    while (!status && self->lines_read++ < from);
    if (!status)
        status = parse_line(out, line->data, line->size, self->sidecar->key_member, err);
    if (!status)
        (*out)->ordinal = self->lines_read - 1;
    if (shf_failed(status))
        shf_error_locate_line(err, shf_shard_url(self->shard), self->lines.number, 1);
    return status;
}

static shf_status next_in_archive(shf_sample **out, shf_grouper *grouper, uint64_t from,
                                  shf_error *err) {
    shf_status status;
    grouper->wanted_from = from;
    do
        status = shf_grouper_next(grouper, out, err);
    while (shf_failed(status) && grouper->loss == SHF_LOSS_NONE);
    return status;
}

shf_status shf_sidecar_reader_next(shf_sample **out, shf_sidecar_reader *reader, uint64_t from,
                                   shf_io *io, shf_error *err) {
    *out = NULL;
    shf_status status = reader->grouper.shard ? next_in_archive(out, &reader->grouper, from, err)
                                              : next_line(out, reader, from, err);
    shf_io_move_counters(io, &reader->io);
    return status;
}
