/* Reads, builds and writes offsets. */
#include "index/offsets.h"

#include "index/view/picks.h"
#include "io/sink/sink.h"
#include "io/url.h"
#include "tar/formats/header.h"
#include "tar/group.h"
#include "util/util.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>

void shf_offsets_url(shf_buf *out, const char *shard_url) {
    size_t length = shf_url_bare_length(shard_url);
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
    SHF_TRY(shf_stream_seek(stream, 8 * first, err));
    size_t done = 0;
    for (size_t got = 1; got && done < 8 * count; done += got) {
        struct iovec rest = {(char *)out + done, 8 * count - done};
        SHF_TRY(shf_stream_read(stream, &rest, 1, &got, err));
    }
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
                  .fail_fast = io->fail_fast,
                  .span_from = 8 * first,
                  .span_to = 8 * (first + count)};
    shf_stream *stream;
    uint64_t start = shf_now();
    shf_status status = shf_stream_open(&stream, &own, url, err);
    if (!status)
        status = read_numbers(out, stream, samples, first, count, err);
    /* A server dates a file only to the second. */
    if (!status && written_at)
        *written_at = stream->changed_at - (stream->remote && stream->changed_at ? SHF_SECOND : 0);
    shf_stream_close(stream);
    io->read_time += shf_now() - start;
    return shf_located(err, url, status);
}

shf_status shf_check_against_manifest(const shf_shard *shard, shf_shard_info listed,
                                      uint64_t samples, uint64_t size, shf_error *err) {
    if (samples != SHF_UNKNOWN && samples != listed.samples)
        shf_error_set(err, SHF_ERR_FORMAT,
                      "it has %" PRIu64 " samples, but the manifest says %" PRIu64, samples,
                      listed.samples);
    else if (size != SHF_UNKNOWN && listed.size != SHF_UNKNOWN && size != listed.size)
        shf_error_set(err, SHF_ERR_FORMAT,
                      "it has %" PRIu64 " bytes, but the manifest says %" PRIu64, size,
                      listed.size);
    else
        return SHF_OK;
    shf_error_locate(err, shf_shard_url(shard), -1, NULL);
    if (!shf_view_picks(shard->view))
        return shf_index_is_stale(err);
    shf_error_append(err, SHF_VIEW_IS_STALE);
    return SHF_ERR_FORMAT;
}

typedef struct visitor {
    shf_entry_fn visit; /* or NULL */
    void *user;
} visitor;

/* Returns what the grouper does, but SHF_AGAIN once the visitor has had a sample or its loss. */
static shf_status visit_next(shf_grouper *grouper, visitor with, shf_error *err) {
    shf_sample *sample = NULL;
    if (with.visit)
        grouper->entries->wanted = grouper->entries->current;
    shf_status status = shf_grouper_next(grouper, &sample, err);
    if (!with.visit || (status && (!shf_failed(status) || grouper->loss != SHF_LOSS_SAMPLE)))
        return status;
    status = with.visit(grouper->entries->wanted, sample, with.user, err);
    shf_sample_free(sample);
    if (status)
        grouper->loss = SHF_LOSS_SHARD;
    return status ? status : SHF_AGAIN;
}

/* The grouper pauses at the first member of each entry, and builds samples only for a visitor. */
static shf_status scan_entries(shf_shard_scan *out, shf_grouper *grouper, visitor with,
                               shf_error *err) {
    shf_entry_counter *entries = grouper->entries;
    size_t capacity = 1;
    shf_status status;
    do {
        entries->pause_at = entries->begun;
        status = visit_next(grouper, with, err);
        if (shf_failed(status) && grouper->loss == SHF_LOSS_NONE) {
            bool is_about_end = status == SHF_ERR_TRUNCATED || grouper->has_stray_bytes;
            shf_error_copy(is_about_end ? &out->end_warning : &out->key_warning, err);
            status = SHF_AGAIN;
        }
        if (entries->begun == entries->pause_at || !out->offsets)
            continue;
        if (!shf_array_reserve(&out->offsets, &capacity, entries->begun + 1, sizeof(uint64_t)))
            return shf_error_nomem(err);
        out->offsets[entries->current] = grouper->archive->member.offset;
    } while (status == SHF_AGAIN);
    out->samples = entries->is_open ? entries->current : entries->begun;
    out->uncompressed_size = grouper->archive->uncompressed_size;
    if (out->offsets && !entries->is_open)
        out->offsets[out->samples] = entries->marker_offset;
    return status == SHF_END ? SHF_OK : status;
}

static shf_status scan_shard(shf_shard_scan *out, shf_io *io, shf_shard *shard,
                             const shf_selector *selector, bool offsets_only, visitor with,
                             shf_error *err) {
    static const shf_selector everything;
    shf_entry_counter entries = {.wanted = SHF_NO_ENTRY, .total = SHF_UNKNOWN};
    shf_grouper grouper;
    *out = (shf_shard_scan){0};
    shf_grouper_init(&grouper, shard, io, selector ? selector : &everything, false);
    grouper.entries = &entries;
    shf_status status = shf_grouper_open(&grouper, err);
    if (!status) {
        out->size = grouper.archive->stored_size;
        if (grouper.archive->plain && !(out->offsets = calloc(1, sizeof(uint64_t))))
            status = shf_error_nomem(err);
    }
    if (!status && (out->offsets || !offsets_only))
        status = scan_entries(out, &grouper, with, err);
    shf_grouper_close(&grouper);
    shf_buf_free(&entries.key);
    return status;
}

shf_status shf_scan_shard(shf_shard_scan *out, shf_io *io, shf_shard *shard,
                          const shf_selector *selector, bool offsets_only, shf_error *err) {
    return scan_shard(out, io, shard, selector, offsets_only, (visitor){0}, err);
}

shf_status shf_scan_samples(shf_shard_scan *out, shf_io *io, shf_shard *shard,
                            const shf_selector *selector, shf_entry_fn visit, void *user,
                            shf_error *err) {
    return scan_shard(out, io, shard, selector, false, (visitor){visit, user}, err);
}

shf_status shf_offsets_write(shf_io *io, const char *url, const shf_shard_scan *scan,
                             shf_error *err) {
    shf_offsets_swap(scan->offsets, scan->samples + 1);
    shf_status status = shf_store_whole(io, url, scan->offsets, 8 * (scan->samples + 1), err);
    shf_offsets_swap(scan->offsets, scan->samples + 1);
    return status;
}
