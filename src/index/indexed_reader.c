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
    SLICE_MOST = 1 << 16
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
                : shf_stream_move(self->inner, position, err);
        return status ? status : shf_stream_relay(self->inner, &part, 1, got, err);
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

shf_picker *shf_picker_new(shf_shelf *shelf, const shf_cancel *cancel, bool crowded) {
    static const shf_stream_ops ops = {span_read, span_close, false};
    shf_context *context = shelf->source->context;
    shf_picker *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->io = shf_io_of(context);
    self->io.cancel = cancel;
    self->io.cache = &self->cache;
    self->io.cached = true;
    self->io.crowded = crowded;
    self->io.rivals = crowded ? context->config->connections : 0;
    self->cache.pool = context->pool;
    shf_grouper_init(&self->spans, NULL, &self->io, &shelf->selector, false);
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

static void close_cursor(shf_picker *self) {
    shf_shard *shard = self->cursor.shard;
    shf_grouper_close(&self->cursor);
    shf_shard_free(shard);
}

void shf_picker_free(shf_picker *picker) {
    if (!picker)
        return;
    shf_grouper_close(&picker->spans);
    close_cursor(picker);
    shf_pool_cache_flush(&picker->cache);
    free(picker->slice);
    free(picker);
}

void shf_pick_clear(shf_pick *pick) {
    shf_sample_free(pick->sample);
    if (pick->fault && !--pick->fault->holds)
        free(pick->fault);
    pick->sample = NULL;
    pick->fault = NULL;
}

static void fail_all(shf_pick *const *picks, size_t count, const shf_error *error) {
    shf_fault *fault = count ? malloc(sizeof *fault) : NULL;
    if (fault)
        *fault = (shf_fault){count, count, error == picks[0]->volume->fault, false, *error};
    for (size_t i = 0; i < count; i++) {
        shf_pick_clear(picks[i]);
        picks[i]->fault = fault;
        picks[i]->starved = !fault;
    }
}

static shf_status misplaced(const shf_grouper *grouper, uint64_t ordinal, uint64_t offset,
                            const char *fault, shf_error *err) {
    shf_error_set(err, SHF_ERR_FORMAT, "sample %" PRIu64 " of the index %s", ordinal, fault);
    shf_error_place(err, shf_shard_url(grouper->shard), (int64_t)offset, NULL);
    return shf_index_is_stale(err);
}

/* A sample that ends at zeros is the last of one of several joined tars, or has been wiped. */
static shf_status check_zeros(shf_grouper *grouper, shf_pick *pick, uint64_t end, shf_error *err) {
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
    if (!(pick->fault = calloc(1, sizeof *pick->fault)))
        return shf_error_nomem(err);
    pick->fault->holds = 1;
    shf_error_set(&pick->fault->error, SHF_ERR_TRUNCATED,
                  "the zeros here are not a tar's usual padding, so members may have been wiped or "
                  "never written; compare the shard with its original");
    shf_error_place(&pick->fault->error, shf_shard_url(grouper->shard), (int64_t)from,
                    shf_buf_text(&grouper->plain_key));
    return SHF_OK;
}

/* Nothing may follow a shard's last sample, or it would be lost. */
static shf_status check_end(shf_grouper *grouper, const shf_pick *pick, shf_error *err) {
    if (pick->ordinal + 1 < pick->volume->facts.samples)
        return SHF_OK;
    shf_status status = shf_grouper_find(grouper, err);
    if (status)
        return status == SHF_END ? SHF_OK : status;
    return misplaced(grouper, pick->ordinal, grouper->archive->member.offset,
                     "should be the last, but more follow", err);
}

/* A mix may want one sample twice. */
static bool repeat(shf_pick *pick, const shf_pick *same) {
    if (pick->ordinal != same->ordinal)
        return false;
    pick->starved =
        same->starved || (same->sample && shf_sample_copy(&pick->sample, same->sample, NULL));
    if ((pick->fault = same->fault))
        pick->fault->lost = ++pick->fault->holds;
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
            shf_error_place(err, shf_shard_url(grouper->shard), (int64_t)at[0], NULL);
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

static shf_status open_span(shf_picker *self, shf_volume *volume, uint64_t from, uint64_t to,
                            shf_error *err) {
    const shf_strings *urls = &volume->shard->urls;
    shf_stream **inner = &self->span->inner;
    shf_io *io = &self->io;
    shf_error later;
    shf_status status = SHF_ERR_NOT_FOUND;
    for (size_t i = volume->shard->mirror; status && i < urls->count; i++) {
        shf_error *own = i > volume->shard->mirror ? &later : err;
        io->mirrors = urls->items + i + 1;
        io->mirror_count = urls->count - i - 1;
        io->hurried = io->mirror_count > 0;
        io->span_from = from;
        io->span_to = to;
        uint64_t start = shf_now() - io->read_time;
        status = shf_stream_open(inner, io, urls->items[i], own);
        io->read_time = shf_now() - start;
        io->span_to = io->hurried = 0;
        if (!status)
            status = shf_failover_wrap(inner, own);
    }
    if (status) {
        shf_error_place(err, shf_shard_url(volume->shard), -1, NULL);
        return err->status;
    }
    volume->shelf->notes |= (*inner)->seekable || !(*inner)->size ? 0 : SHF_NOTE_NO_RANGES;
    volume->doubted = shf_stream_may_be_newer(*inner, volume->offsets_time);
    self->span->base.size = (*inner)->size;
    return shf_volume_check_size(volume, (*inner)->size, err);
}

/* Offsets that are stale can still fall on headers. Only the sample before shows whether the first
 * one is whole, so that is read too when there is reason to doubt. Its own damage is not ours. */
static shf_status check_start(shf_picker *self, uint64_t ordinal, const uint64_t *at,
                              shf_error *err) {
    shf_grouper *grouper = &self->spans;
    grouper->last_offset = 0;
    if (pick_at(grouper, NULL, ordinal - 1, at - 1, err))
        grouper->pending = false;
    return grouper->last_offset < at[0]
               ? SHF_OK
               : misplaced(grouper, ordinal, at[0], "starts in the middle of a sample", err);
}

static shf_status take(shf_picker *self, shf_pick *pick, const uint64_t *at, bool doubts,
                       shf_error *err) {
    shf_status status = doubts ? check_start(self, pick->ordinal, at, err) : SHF_OK;
    if (doubts && !status)
        pick->volume->checked = true;
    if (!status)
        status = pick_at(&self->spans, &pick->sample, pick->ordinal, at, err);
    if (!status)
        status = check_zeros(&self->spans, pick, at[1], err);
    return status ? status : check_end(&self->spans, pick, err);
}

/* `offsets` is indexed by ordinal less `base`. */
static void read_span(shf_picker *self, shf_pick *const *picks, size_t count,
                      const uint64_t *offsets, uint64_t base) {
    shf_volume *volume = picks[0]->volume;
    shf_grouper *grouper = &self->spans;
    uint64_t first = picks[0]->ordinal, last = picks[count - 1]->ordinal;
    bool looks_back = first && (volume->doubted || !volume->checked);
    uint64_t from = first > looks_back ? offsets[first - looks_back - base] : 0;
    uint64_t to =
        offsets[last + 1 - base] + (last + 1 == volume->facts.samples ? 22 * SHF_BLOCK : PEEK);
    shf_error error;
    self->span->limit = to;
    self->span->fd = volume->file ? shf_file_descriptor(volume->file) : -1;
    self->span->base.size = volume->file ? volume->file->size : 0;
    shf_status status = volume->file ? SHF_OK : open_span(self, volume, from, to, &error);
    bool alone = count == 1 && !looks_back;
    shf_tar_aim(grouper->archive, from, to - from, alone);
    shf_shard_hold(grouper->shard = volume->shard, grouper->spare_holds = count);
    grouper->may_borrow = alone || self->may_share;
    grouper->pending = false;
    grouper->last_offset = 0;
    size_t done = 0;
    for (; !status && done < count; done += !status) {
        shf_pick *pick = picks[done];
        const shf_pick *before = done ? picks[done - 1] : NULL;
        if (before && repeat(pick, before))
            continue;
        bool doubts =
            before ? before->fault || (volume->doubted && before->ordinal + 1 < pick->ordinal)
                   : looks_back;
        if (!take(self, pick, offsets + (pick->ordinal - base), doubts, &error))
            continue;
        if (error.status == SHF_ERR_IO || !shf_is_about_data(&error))
            status = error.status;
        else
            fail_all(&picks[done], 1, &error);
    }
    fail_all(picks + done, count - done, &error);
    span_close(&self->span->base);
    if (grouper->damaged || shf_is_damage(status) || (status && error.os_error == ESTALE))
        shf_cache_forget(&self->io, shf_shard_url(volume->shard));
    if (grouper->spare_holds)
        shf_shard_drop(volume->shard, grouper->spare_holds);
    shf_links_free(grouper->links);
    grouper->links = NULL;
    grouper->spare_holds = grouper->damaged = 0;
}

static void read_spans(shf_picker *self, shf_pick *const *picks, size_t count,
                       const uint64_t *offsets, uint64_t base) {
    const shf_volume *volume = picks[0]->volume;
    uint64_t gap = volume->file ? LOCAL_GAP : REMOTE_GAP;
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(&offsets[picks[i]->ordinal - base]);
    for (size_t end; count; picks += end, count -= end) {
        for (end = 1; end < count && offsets[picks[end]->ordinal - base] <=
                                         offsets[picks[end - 1]->ordinal + 1 - base] + gap;)
            end++;
        read_span(self, picks, end, offsets, base);
    }
}

static void read_by_slices(shf_picker *self, shf_pick *const *picks, size_t count) {
    const shf_volume *volume = picks[0]->volume;
    shf_error error;
    for (size_t end; count; picks += end, count -= end) {
        uint64_t base = picks[0]->ordinal - (picks[0]->ordinal > 0);
        for (end = 1; end < count && picks[end]->ordinal < base + SLICE_MOST;)
            end++;
        size_t size = picks[end - 1]->ordinal + 2 - base;
        if (shf_array_reserve(&self->slice, &self->slice_capacity, size, 8)
                ? shf_offsets_read(self->slice, &self->io, volume->offsets_url.data,
                                   volume->facts.samples, base, size, NULL, &error)
                : shf_error_nomem(&error))
            fail_all(picks, end, &error);
        else
            read_spans(self, picks, end, self->slice, base);
    }
}

/* Brings the cursor to the start of the pick's sample. It gets a shard of its own, since opening
 * one chooses its mirror. */
static shf_status wind(shf_picker *self, const shf_pick *pick, shf_error *err) {
    shf_grouper *cursor = &self->cursor;
    const shf_volume *volume = pick->volume;
    shf_status status = SHF_OK;
    if (!cursor->shard || cursor->shard->ordinal != volume->shard->ordinal ||
        cursor->ordinal > pick->ordinal) {
        shf_shard *shard;
        close_cursor(self);
        if ((status =
                 shf_source_make_shard(&shard, volume->shelf->source, volume->shard->ordinal, err)))
            return status;
        shard->patience = volume->shard->patience;
        shf_grouper_init(cursor, shard, &self->io, &volume->shelf->selector, false);
        if (!(status = shf_grouper_open(cursor, err)))
            status = shf_volume_check_size(volume, cursor->archive->stored_size, err);
    }
    while (!status && !(status = shf_grouper_find(cursor, err)) && cursor->ordinal < pick->ordinal)
        status = shf_grouper_pick(cursor, NULL, UINT64_MAX, err);
    return status == SHF_END ? misplaced(cursor, pick->ordinal, cursor->archive->member.offset,
                                         "is past the shard's end", err)
                             : status;
}

static void read_in_order(shf_picker *self, shf_pick *const *picks, size_t count) {
    shf_grouper *cursor = &self->cursor;
    shf_error error;
    size_t done = 0;
    for (; done < count; done++) {
        shf_pick *pick = picks[done];
        if (done && repeat(pick, picks[done - 1]))
            continue;
        if (wind(self, pick, &error))
            break;
        shf_status status = shf_grouper_pick(cursor, &pick->sample, UINT64_MAX, &error);
        if (shf_failed(status) && cursor->loss == SHF_LOSS_SHARD)
            break;
        if (shf_failed(status) || check_zeros(cursor, pick, UINT64_MAX, &error) ||
            check_end(cursor, pick, &error))
            fail_all(&picks[done], 1, &error);
    }
    fail_all(picks + done, count - done, &error);
    if (done < count || cursor->ordinal >= picks[0]->volume->facts.samples)
        close_cursor(self);
}

void shf_picker_read(shf_picker *picker, shf_pick *const *picks, size_t count) {
    shf_volume *volume = picks[0]->volume;
    shf_error error;
    if (shf_volume_prepare(volume, &picker->io, &error)) {
        fail_all(picks, count, &error);
        return;
    }
    size_t usable = count;
    while (usable && picks[usable - 1]->ordinal >= volume->usable)
        usable--;
    fail_all(picks + usable, count - usable, volume->fault);
    if (usable && volume->sequential)
        read_in_order(picker, picks, usable);
    else if (usable && volume->offsets)
        read_spans(picker, picks, usable, volume->offsets, 0);
    else
        read_by_slices(picker, picks, usable);
}
