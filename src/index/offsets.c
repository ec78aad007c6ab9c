/* Reads, builds and writes offsets. */
#include "index/offsets.h"

#include "io/sink/sink.h"
#include "io/url.h"
#include "tar/formats/header.h"
#include "tar/group.h"
#include "util/util.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>

void shf_offsets_url(shf_buf *out, const char *shard_url) {
    bool is_web = shf_url_has_scheme(shard_url, "http") || shf_url_has_scheme(shard_url, "https");
    size_t length = is_web ? strcspn(shard_url, "?") : strlen(shard_url);
    shf_buf_add(out, shard_url, length);
    shf_buf_printf(out, ".idx%s", shard_url + length);
}

shf_status shf_index_is_stale(shf_error *err) {
    shf_error_append(err, "; the index is stale, or the shard is damaged: run `shardfeed index` "
                          "again, with `--reindex`");
    return err->status = SHF_ERR_FORMAT;
}

void shf_offsets_swap(uint64_t *offsets, size_t count) {
    for (size_t i = 0; i < count; i++)
        offsets[i] = le64toh(offsets[i]);
}

static shf_status read_numbers(uint64_t *out, shf_stream *stream, uint64_t samples, uint64_t first,
                               uint64_t count, shf_error *err) {
    uint64_t size = stream->size;
    shf_status status = shf_stream_seek(stream, 8 * first, err);
    size_t done = 0;
    for (size_t got = 1; !status && got && done < 8 * count; done += got)
        status = shf_stream_read(stream, &(struct iovec){(char *)out + done, 8 * count - done}, 1,
                                 &got, err);
    if (status)
        return status;
    if (done < 8 * count || (size != SHF_UNKNOWN && size != 8 * (samples + 1))) {
        shf_error_set(err, SHF_ERR_FORMAT,
                      "these are not the offsets of %" PRIu64 " samples, as the manifest has it",
                      samples);
        return shf_index_is_stale(err);
    }
    shf_offsets_swap(out, count);
    for (size_t i = 0; i < count; i++)
        if (out[i] % SHF_BLOCK || out[i] >> 62 || (i && out[i] <= out[i - 1])) {
            shf_error_set(err, SHF_ERR_FORMAT,
                          "offset %" PRIu64 " is not the place of a tar header", first + i);
            return shf_index_is_stale(err);
        }
    return SHF_OK;
}

shf_status shf_offsets_read(uint64_t *out, shf_io *io, const char *url, uint64_t samples,
                            uint64_t first, uint64_t count, uint64_t *written_at, shf_error *err) {
    shf_io own = {.context = io->context,
                  .config = io->config,
                  .cancel = io->cancel,
                  .span_from = 8 * first,
                  .span_to = 8 * (first + count)};
    shf_stream *stream;
    shf_status status = shf_stream_open(&stream, &own, url, err);
    if (!status)
        status = read_numbers(out, stream, samples, first, count, err);
    if (!status && written_at)
        *written_at = stream->changed_at - (stream->remote && stream->changed_at ? SHF_SECOND : 0);
    shf_stream_close(stream);
    if (status)
        shf_error_locate(err, url, -1, NULL);
    return status;
}

typedef struct shard_scanner {
    shf_shard_scan *found;
    shf_grouper grouper;
    size_t capacity;
} shard_scanner;

/* The same two warnings as reading the shard in order would give. */
static shf_status check_key(shard_scanner *self, shf_error *err) {
    shf_grouper *grouper = &self->grouper;
    const shf_member *member = &grouper->archive->member;
    const shf_buf *last = &grouper->plain_key;
    shf_error *warning = &self->found->warning;
    size_t length = grouper->key_length;
    bool ascending = length != last->size ? length > last->size
                                          : memcmp(member->name, shf_buf_text(last), length) > 0;
    shf_keyset_result news =
        shf_keyset_add(&grouper->keys, shf_hash(member->name, length), ascending);
    if (news == SHF_KEY_NOMEM)
        return shf_error_nomem(err);
    if (news == SHF_KEY_SEEN && !warning->status) {
        shf_error_set(warning, SHF_ERR_FORMAT,
                      "this key came back after other keys, so its members are separate samples; "
                      "repack the shard sorted (shardfeed cat --sort)");
        shf_error_locate(warning, shf_shard_url(grouper->shard), (int64_t)member->offset,
                         member->name);
    }
    return SHF_OK;
}

static shf_status take_sample(shard_scanner *self, bool with_offsets, shf_error *err) {
    shf_shard_scan *found = self->found;
    const shf_member *member = &self->grouper.archive->member;
    if (with_offsets && !shf_array_reserve(&found->offsets, &self->capacity, found->samples + 2, 8))
        return shf_error_nomem(err);
    if (with_offsets)
        found->offsets[found->samples] = member->offset;
    shf_status status = check_key(self, err);
    if (status || (status = shf_grouper_pick(&self->grouper, NULL, UINT64_MAX, err)))
        return status;
    found->samples++;
    if (with_offsets)
        found->offsets[found->samples] = member->offset;
    if (member->kind == SHF_MEMBER_BOUNDARY)
        shf_keyset_free(&self->grouper.keys);
    return SHF_OK;
}

shf_status shf_scan_shard(shf_shard_scan *out, shf_io *io, shf_shard *shard, bool offsets_only,
                          shf_error *err) {
    static const shf_selector everything;
    shard_scanner self = {.found = out};
    *out = (shf_shard_scan){0};
    shf_grouper_init(&self.grouper, shard, io, &everything, false);
    shf_status status = shf_grouper_open(&self.grouper, err);
    const shf_archive *archive = self.grouper.archive;
    if (!status) {
        out->size = archive->stored_size;
        if (archive->plain && !(out->offsets = calloc(self.capacity = 1, 8)))
            status = shf_error_nomem(err);
    }
    while (!status && (archive->plain || !offsets_only) &&
           !(status = shf_grouper_find(&self.grouper, err)))
        status = take_sample(&self, archive->plain, err);
    if (archive && archive->suspect) {
        shf_error_set(&out->warning, SHF_ERR_TRUNCATED,
                      "it has zeros that are not a tar's usual padding, so members may have been "
                      "wiped or never written; compare the shard with its original");
        shf_error_locate(&out->warning, shf_shard_url(shard), -1, NULL);
    }
    shf_grouper_close(&self.grouper);
    return status == SHF_END ? SHF_OK : status;
}

shf_status shf_offsets_write(shf_io *io, const char *url, const shf_shard_scan *scan,
                             shf_error *err) {
    shf_offsets_swap(scan->offsets, scan->samples + 1);
    shf_status status = shf_store_whole(io, url, scan->offsets, 8 * (scan->samples + 1), err);
    shf_offsets_swap(scan->offsets, scan->samples + 1);
    return status;
}
