/* Merges neighbouring samples into spans, and reads each span through one reused walker. */
#include "index/indexed_reader.h"

#include "index/offsets.h"
#include "io/cache/cache.h"
#include "tar/formats/header.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    /* What follows a span is read too, to see that another key starts there: as far as the name in
     * a header that has a PAX header before it. */
    PEEK = 3 * SHF_BLOCK,
    RECORD = 20 * SHF_BLOCK,

    /* A gap up to this size costs less to read than another request or system call. */
    REMOTE_GAP = 32 << 10,
    LOCAL_GAP = 8 << 10,

    /* Offsets are read in slices of at most so many, where they are not kept. */
    MAX_SLICE = 1 << 16
};

/* A view of a volume's open file, or of a stream that was opened for one span. */
typedef struct shf_span {
    shf_stream base;
    int fd;
    shf_stream *inner;
    uint64_t limit;
} span_stream;

static shf_status span_read(shf_stream *base, const struct iovec *parts, int count, size_t *got,
                            shf_error *err) {
    span_stream *self = (span_stream *)base;
    uint64_t position = base->position;
    struct iovec part = {
        parts->iov_base,
        shf_min(parts->iov_len, position < self->limit ? self->limit - position : LOCAL_GAP)};
    if (self->inner) {
        shf_status status =
            position < self->inner->position && !self->inner->seekable
                ? shf_fail(err, SHF_ERR_IO,
                           "the server ignores ranges, so it cannot go back; set `plan=none`")
                : shf_stream_seek(self->inner, position, err);
        return status ? status : shf_stream_read_uncounted(self->inner, &part, 1, got, err);
    }
    ssize_t size;
    do
        size = count > 1 ? preadv(self->fd, parts, count, (off_t)position)
                         : pread(self->fd, part.iov_base, part.iov_len, (off_t)position);
    while (size < 0 && errno == EINTR);
    *got = size < 0 ? 0 : (size_t)size;
    return size < 0 ? shf_error_os(err, errno, "cannot read") : SHF_OK;
}

static void span_close(shf_stream *base) {
    span_stream *self = (span_stream *)base;
    shf_stream_close(self->inner);
    self->inner = NULL;
}

shf_indexed_reader *shf_indexed_reader_new(shf_shard_table *table, const shf_cancel *cancel,
                                           bool small_buffers) {
    static const shf_stream_ops ops = {span_read, span_close, false};
    shf_context *context = table->source->context;
    shf_indexed_reader *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->io = shf_io_of(context);
    self->io.cancel = cancel;
    self->io.cache = &self->cache;
    self->io.cached = true;
    self->io.small_buffers = small_buffers;
    self->io.concurrent_shards = small_buffers ? context->config->connections : 0;
    self->cache.pool = context->pool;
    shf_grouper_init(&self->spans, NULL, &self->io, &table->selector, false);
    self->span = shf_stream_create(sizeof *self->span, &ops, &self->io);
    if (self->span) {
        shf_input input;
        self->span->base.seekable = self->span->base.rereadable = true;
        shf_input_init(&input, &self->span->base);
        if (!shf_tar_open(&self->spans.archive, &input, NULL))
            return self;
    }
    free(self);
    return NULL;
}

static void close_cursor(shf_indexed_reader *self) {
    shf_shard *shard = self->cursor.shard;
    shf_grouper_close(&self->cursor);
    shf_shard_free(shard);
}

void shf_indexed_reader_free(shf_indexed_reader *reader) {
    if (!reader)
        return;
    shf_grouper_close(&reader->spans);
    close_cursor(reader);
    shf_block_cache_flush(&reader->cache);
    free(reader->slice);
    free(reader);
}

void shf_sample_request_clear(shf_sample_request *request) {
    shf_sample_free(request->sample);
    if (request->fault && !--request->fault->refcount)
        free(request->fault);
    request->sample = NULL;
    request->fault = NULL;
}

static void fail_all(shf_sample_request *const *requests, size_t count, const shf_error *error) {
    shf_fault *fault = count ? malloc(sizeof *fault) : NULL;
    if (fault)
        *fault = (shf_fault){count, count, error == requests[0]->entry->fault, false, *error};
    for (size_t i = 0; i < count; i++) {
        shf_sample_request_clear(requests[i]);
        requests[i]->fault = fault;
        requests[i]->out_of_memory = !fault;
    }
}

static shf_status misplaced(const shf_grouper *grouper, uint64_t ordinal, uint64_t offset,
                            const char *fault, shf_error *err) {
    shf_error_set(err, SHF_ERR_FORMAT, "sample %" PRIu64 " of the index %s", ordinal, fault);
    shf_error_locate(err, shf_shard_url(grouper->shard), (int64_t)offset, NULL);
    return shf_index_is_stale(err);
}

/* A sample that ends at zeros is the last of one of several joined tars, or has been wiped. */
static shf_status check_zeros(shf_grouper *grouper, shf_sample_request *request, uint64_t end,
                              shf_error *err) {
    shf_archive *archive = grouper->archive;
    uint64_t from = archive->member.offset;
    if (!grouper->pending || archive->member.kind != SHF_MEMBER_BOUNDARY || from >= end)
        return SHF_OK;
    shf_status status = shf_grouper_find(grouper, err);
    uint64_t to = archive->member.offset;
    bool usual = !status && (to - from == 2 * (uint64_t)SHF_BLOCK || to % RECORD == 0);
    if (shf_failed(status) || (!archive->suspect && (usual || end == UINT64_MAX)))
        return shf_failed(status) && !shf_is_damage(status) ? status : SHF_OK;
    archive->suspect = false;
    if (!(request->fault = calloc(1, sizeof *request->fault)))
        return shf_error_nomem(err);
    request->fault->refcount = 1;
    shf_error_set(&request->fault->error, SHF_ERR_TRUNCATED,
                  "the zeros here are not a tar's usual padding, so members may have been wiped or "
                  "never written; compare the shard with its original");
    shf_error_locate(&request->fault->error, shf_shard_url(grouper->shard), (int64_t)from,
                     shf_buf_text(&grouper->plain_key));
    return SHF_OK;
}

/* Nothing may follow a shard's last sample, or it would be lost. */
static shf_status check_end(shf_grouper *grouper, const shf_sample_request *request,
                            shf_error *err) {
    if (request->ordinal + 1 < request->entry->info.samples)
        return SHF_OK;
    shf_status status = shf_grouper_find(grouper, err);
    if (status)
        return status == SHF_END ? SHF_OK : status;
    return misplaced(grouper, request->ordinal, grouper->archive->member.offset,
                     "should be the last, but more follow", err);
}

/* A mix may want one sample twice. */
static bool repeat(shf_sample_request *request, const shf_sample_request *same) {
    if (request->ordinal != same->ordinal)
        return false;
    request->out_of_memory =
        same->out_of_memory ||
        (same->sample && shf_sample_copy(&request->sample, same->sample, NULL));
    if ((request->fault = same->fault))
        request->fault->lost = ++request->fault->refcount;
    return true;
}

/* Takes the sample that should lie from `at[0]` to `at[1]`. */
static shf_status pick_at(shf_grouper *grouper, shf_sample **out, uint64_t ordinal,
                          const uint64_t *at, shf_error *err) {
    shf_archive *archive = grouper->archive;
    shf_status status = SHF_OK;
    if (ordinal &&
        (!grouper->pending || archive->member.offset < at[0] || archive->member.offset >= at[1])) {
        grouper->pending = false;
        status = archive->ops->jump(archive, at[0], err);
        if (status)
            shf_error_locate(err, shf_shard_url(grouper->shard), (int64_t)at[0], NULL);
    }
    if (!status)
        status = shf_grouper_find(grouper, err);
    if (status == SHF_END ||
        (!status && (archive->member.offset < at[0] || archive->member.offset >= at[1])))
        return misplaced(grouper, ordinal, at[0], "does not start here", err);
    grouper->ordinal = ordinal;
    grouper->last_offset = 0;
    if (!status)
        status = shf_grouper_pick(grouper, out, at[1], err);
    if (shf_failed(status) && grouper->loss == SHF_LOSS_SHARD) {
        grouper->pending = false;
        return shf_is_damage(status) ? shf_index_is_stale(err) : status;
    }
    if (grouper->last_offset >= at[1] ||
        (grouper->pending && archive->member.kind != SHF_MEMBER_BOUNDARY &&
         archive->member.offset < at[1]))
        return misplaced(grouper, ordinal, at[1], "does not end here", err);
    return status == SHF_SKIP ? SHF_OK : status;
}

static shf_status open_span(shf_indexed_reader *self, shf_shard_entry *entry, uint64_t from,
                            uint64_t to, shf_error *err) {
    const shf_strings *urls = &entry->shard->urls;
    shf_stream **inner = &self->span->inner;
    shf_io *io = &self->io;
    shf_error later;
    shf_status status = SHF_ERR_NOT_FOUND;
    for (size_t i = entry->shard->mirror; status && i < urls->count; i++) {
        shf_error *own = i > entry->shard->mirror ? &later : err;
        io->mirrors = urls->items + i + 1;
        io->mirror_count = urls->count - i - 1;
        io->fail_fast = io->mirror_count > 0;
        io->span_from = from;
        io->span_to = to;
        uint64_t start = shf_now() - io->read_time;
        status = shf_stream_open(inner, io, urls->items[i], own);
        io->read_time = shf_now() - start;
        io->span_to = io->fail_fast = 0;
        if (!status)
            status = SHF_OK;
    }
    if (status) {
        shf_error_locate(err, shf_shard_url(entry->shard), -1, NULL);
        return err->status;
    }
    entry->table->notes |= (*inner)->seekable || !(*inner)->size ? 0 : SHF_NOTE_NO_RANGES;
    entry->maybe_stale = shf_stream_may_be_newer(*inner, entry->offsets_time);
    self->span->base.size = (*inner)->size;
    return shf_shard_entry_check_size(entry, (*inner)->size, err);
}

/* Offsets that are stale can still fall on headers. Only the sample before shows whether the first
 * one is whole, so that is read too when there is reason to doubt. Its own damage is not ours. */
static shf_status check_start(shf_indexed_reader *self, uint64_t ordinal, const uint64_t *at,
                              shf_error *err) {
    shf_grouper *grouper = &self->spans;
    grouper->last_offset = 0;
    if (pick_at(grouper, NULL, ordinal - 1, at - 1, err))
        grouper->pending = false;
    return grouper->last_offset < at[0]
               ? SHF_OK
               : misplaced(grouper, ordinal, at[0], "starts in the middle of a sample", err);
}

static shf_status take(shf_indexed_reader *self, shf_sample_request *request, const uint64_t *at,
                       bool doubts, shf_error *err) {
    shf_status status = doubts ? check_start(self, request->ordinal, at, err) : SHF_OK;
    if (doubts && !status)
        request->entry->checked = true;
    if (!status)
        status = pick_at(&self->spans, &request->sample, request->ordinal, at, err);
    if (!status)
        status = check_zeros(&self->spans, request, at[1], err);
    return status ? status : check_end(&self->spans, request, err);
}

/* `offsets` is indexed by ordinal less `base`. */
static void read_span(shf_indexed_reader *self, shf_sample_request *const *requests, size_t count,
                      const uint64_t *offsets, uint64_t base) {
    shf_shard_entry *entry = requests[0]->entry;
    shf_grouper *grouper = &self->spans;
    uint64_t first = requests[0]->ordinal, last = requests[count - 1]->ordinal;
    bool looks_back = first && (entry->maybe_stale || !entry->checked);
    uint64_t from = first > looks_back ? offsets[first - looks_back - base] : 0;
    uint64_t to =
        offsets[last + 1 - base] + (last + 1 == entry->info.samples ? 22 * SHF_BLOCK : PEEK);
    shf_error error;
    self->span->limit = to;
    self->span->fd = entry->file ? shf_file_descriptor(entry->file) : -1;
    self->span->base.size = entry->file ? entry->file->size : 0;
    shf_status status = entry->file ? SHF_OK : open_span(self, entry, from, to, &error);
    bool alone = count == 1 && !looks_back;
    shf_tar_seek_span(grouper->archive, from, to - from, alone);
    shf_shard_ref(grouper->shard = entry->shard, grouper->spare_refs = count);
    grouper->may_borrow = alone || self->may_share;
    grouper->pending = false;
    grouper->last_offset = 0;
    size_t done = 0;
    for (; !status && done < count; done += !status) {
        shf_sample_request *request = requests[done];
        const shf_sample_request *before = done ? requests[done - 1] : NULL;
        if (before && repeat(request, before))
            continue;
        bool doubts =
            before ? before->fault || (entry->maybe_stale && before->ordinal + 1 < request->ordinal)
                   : looks_back;
        if (!take(self, request, offsets + (request->ordinal - base), doubts, &error))
            continue;
        if (error.status == SHF_ERR_IO || !shf_error_is_skippable(&error))
            status = error.status;
        else
            fail_all(&requests[done], 1, &error);
    }
    fail_all(requests + done, count - done, &error);
    span_close(&self->span->base);
    if (grouper->damaged || shf_is_damage(status) || (status && error.os_error == ESTALE))
        shf_cache_remove(&self->io, shf_shard_url(entry->shard));
    if (grouper->spare_refs)
        shf_shard_unref(entry->shard, grouper->spare_refs);
    shf_links_free(grouper->links);
    grouper->links = NULL;
    grouper->spare_refs = grouper->damaged = 0;
}

static void read_spans(shf_indexed_reader *self, shf_sample_request *const *requests, size_t count,
                       const uint64_t *offsets, uint64_t base) {
    const shf_shard_entry *entry = requests[0]->entry;
    uint64_t gap = entry->file ? LOCAL_GAP : REMOTE_GAP;
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(&offsets[requests[i]->ordinal - base]);
    for (size_t end; count; requests += end, count -= end) {
        for (end = 1; end < count && offsets[requests[end]->ordinal - base] <=
                                         offsets[requests[end - 1]->ordinal + 1 - base] + gap;)
            end++;
        read_span(self, requests, end, offsets, base);
    }
}

static void read_by_slices(shf_indexed_reader *self, shf_sample_request *const *requests,
                           size_t count) {
    const shf_shard_entry *entry = requests[0]->entry;
    shf_error error;
    for (size_t end; count; requests += end, count -= end) {
        uint64_t base = requests[0]->ordinal - (requests[0]->ordinal > 0);
        for (end = 1; end < count && requests[end]->ordinal < base + MAX_SLICE;)
            end++;
        size_t size = requests[end - 1]->ordinal + 2 - base;
        if (shf_array_reserve(&self->slice, &self->slice_capacity, size, 8)
                ? shf_offsets_read(self->slice, &self->io, entry->offsets_url.data,
                                   entry->info.samples, base, size, NULL, &error)
                : shf_error_nomem(&error))
            fail_all(requests, end, &error);
        else
            read_spans(self, requests, end, self->slice, base);
    }
}

/* Brings the cursor to the start of the pick's sample. It gets a shard of its own, since opening
 * one chooses its mirror. */
static shf_status wind(shf_indexed_reader *self, const shf_sample_request *request,
                       shf_error *err) {
    shf_grouper *cursor = &self->cursor;
    const shf_shard_entry *entry = request->entry;
    shf_status status = SHF_OK;
    if (!cursor->shard || cursor->shard->ordinal != entry->shard->ordinal ||
        cursor->ordinal > request->ordinal) {
        shf_shard *shard;
        close_cursor(self);
        if ((status =
                 shf_source_make_shard(&shard, entry->table->source, entry->shard->ordinal, err)))
            return status;
        shard->max_empty_shards = entry->shard->max_empty_shards;
        shf_grouper_init(cursor, shard, &self->io, &entry->table->selector, false);
        if (!(status = shf_grouper_open(cursor, err)))
            status = shf_shard_entry_check_size(entry, cursor->archive->stored_size, err);
    }
    while (!status && !(status = shf_grouper_find(cursor, err)) &&
           cursor->ordinal < request->ordinal)
        status = shf_grouper_pick(cursor, NULL, UINT64_MAX, err);
    return status == SHF_END ? misplaced(cursor, request->ordinal, cursor->archive->member.offset,
                                         "is past the shard's end", err)
                             : status;
}

static void read_in_order(shf_indexed_reader *self, shf_sample_request *const *requests,
                          size_t count) {
    shf_grouper *cursor = &self->cursor;
    shf_error error;
    size_t done = 0;
    for (; done < count; done++) {
        shf_sample_request *request = requests[done];
        if (done && repeat(request, requests[done - 1]))
            continue;
        if (wind(self, request, &error))
            break;
        shf_status status = shf_grouper_pick(cursor, &request->sample, UINT64_MAX, &error);
        if (shf_failed(status) && cursor->loss == SHF_LOSS_SHARD)
            break;
        if (shf_failed(status) || check_zeros(cursor, request, UINT64_MAX, &error) ||
            check_end(cursor, request, &error))
            fail_all(&requests[done], 1, &error);
    }
    fail_all(requests + done, count - done, &error);
    if (done < count || cursor->ordinal >= requests[0]->entry->info.samples)
        close_cursor(self);
}

void shf_indexed_reader_read(shf_indexed_reader *reader, shf_sample_request *const *requests,
                             size_t count) {
    shf_shard_entry *entry = requests[0]->entry;
    shf_error error;
    if (shf_shard_entry_prepare(entry, &reader->io, &error)) {
        fail_all(requests, count, &error);
        return;
    }
    size_t usable = count;
    while (usable && requests[usable - 1]->ordinal >= entry->usable)
        usable--;
    fail_all(requests + usable, count - usable, entry->fault);
    if (usable && entry->sequential)
        read_in_order(reader, requests, usable);
    else if (usable && entry->offsets)
        read_spans(reader, requests, usable, entry->offsets, 0);
    else
        read_by_slices(reader, requests, usable);
}
