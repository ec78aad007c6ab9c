/* Merges requests for neighbouring samples into spans, and reads each span through one grouper. A
 * shard with no offsets is read from its start instead. */
#include "index/indexed_reader.h"

#include "index/offsets.h"
#include "index/readahead.h"
#include "index/view/indexed_join.h"
#include "io/cache/cache.h"
#include "tar/formats/header.h"
#include "util/util.h"

#include <stdlib.h>

enum {
    /* What follows a span is read too, to see that another key starts there: as far as the name in
     * a header that has a PAX header before it. After the last sample come the end marker and the
     * padding. */
    NEXT_HEADER = 3 * SHF_BLOCK,
    END_OF_TAR = 22 * SHF_BLOCK,

    /* A gap up to this size costs less to read than another request or system call. */
    REMOTE_GAP = 32 << 10,
    LOCAL_GAP = 8 << 10,

    /* Where offsets are not kept, they are read in slices of at most so many. */
    MAX_SLICE = 1 << 16,

    /* Samples are joined in groups of at most this size, before their memory is counted. */
    JOIN_BYTES = 4 << 20,
    JOIN_SAMPLES = 1024
};

shf_indexed_reader *shf_indexed_reader_new(shf_shard_table *table, const shf_cancel *cancel,
                                           bool small_buffers) {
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
    self->spans.entries = &self->span_entries;
    self->spans.warned = true; /* a span shows too few keys; `shardfeed index` has seen them all */
    self->spans.link_reader.by_span = true;
    self->stream = shf_span_stream_new(&self->io);
    if (self->stream) {
        shf_input input;
        shf_input_init(&input, &self->stream->base);
        if (!shf_tar_open(&self->spans.archive, &input, NULL))
            return self;
    }
    free(self);
    return NULL;
}

static void close_sequential(shf_indexed_reader *self) {
    shf_shard *shard = self->sequential.shard;
    shf_grouper_close(&self->sequential);
    shf_shard_free(shard);
}

void shf_indexed_reader_free(shf_indexed_reader *reader) {
    if (!reader)
        return;
    shf_indexed_reader_free(reader->sidecars);
    shf_grouper_close(&reader->spans);
    close_sequential(reader);
    shf_buf_free(&reader->span_entries.key);
    shf_buf_free(&reader->sequential_entries.key);
    shf_block_cache_flush(&reader->cache);
    free(reader->slice);
    free(reader);
}

/* A mix may want one sample twice. Returns whether `request` was such a second one. */
static bool copy_if_same(shf_sample_request *request, const shf_sample_request *before) {
    if (request->ordinal != before->ordinal)
        return false;
    request->out_of_memory =
        before->out_of_memory ||
        (before->sample && shf_sample_copy(&request->sample, before->sample, NULL));
    request->error = before->error;
    if (request->error)
        request->error->refcount++;
    return true;
}

static void report_read_up_to(shf_indexed_reader *self, shf_sample_request *const *end) {
    for (; self->on_read && !self->is_joining && self->unreported < end; self->unreported++)
        self->on_read(*self->unreported, self->on_read_user);
}

static shf_status jump_to(shf_indexed_reader *self, const shf_indexed_shard *indexed,
                          uint64_t entry, shf_error *err) {
    const shf_entry_counter *entries = &self->span_entries;
    uint64_t offset = 0;
    if (entry && entry >= entries->first)
        offset = entries->offsets[entry - entries->first];
    else if (entry)
        SHF_TRY(shf_offsets_read(&offset, &self->io, indexed->offsets_url.data,
                                 indexed->info.samples, entry, 1, NULL, err));
    return shf_grouper_jump(&self->spans, entry, offset, err);
}

/* Brings the grouper to the request's entry by way of the `back` entries before it.
 *
 * There are two reasons to look back. Stale offsets can still fall on headers, and only the entry
 * before shows whether this one is whole. And with `rename`, `include` or `exclude`, this entry may
 * continue an earlier one's sample. Damage on the way costs this sample only with `rename`, which
 * makes that likely. */
static shf_status approach(shf_indexed_reader *self, const shf_sample_request *request,
                           uint64_t back, bool must_jump, shf_error *err) {
    const shf_entry_counter *entries = &self->span_entries;
    shf_indexed_shard *indexed = request->indexed;
    uint64_t entry = request->ordinal, start = entry - shf_min(back, entry);
    shf_status status = SHF_OK;
    if (must_jump || entries->begun <= start)
        status = jump_to(self, indexed, start, err);
    if (start == entry || (!status && entries->begun > entry))
        return status;
    if (!status)
        status = shf_skip_to_entry(&self->spans, entry, err);
    bool is_mismatched = entries->mismatch && entries->mismatched_entry < entry;
    if (is_mismatched && entries->mismatch != SHF_MISMATCH_STARTS_LATE)
        return shf_error_misplaced(err, request, entries->mismatch_offset,
                                   "starts in the middle of a sample");
    bool renames = self->io.config->rename->count > 0;
    if (shf_failed(status) && (!shf_is_damage(status) || renames))
        return status;
    indexed->offsets_checked = true;
    if ((!status && !is_mismatched) || renames)
        return SHF_OK;
    SHF_TRY(jump_to(self, indexed, entry, err));
    self->spans.state = SHF_GROUPER_BETWEEN; /* there is no looking further back */
    return SHF_OK;
}

/* Where the options leave nothing of the entries before, it looks further and further back, until
 * it knows which key came last. */
static shf_status read_by_offset(shf_indexed_reader *self, shf_sample_request *request,
                                 bool looks_back, bool must_jump, shf_error *err) {
    bool has_rules = request->indexed->table->selector.rule_count > 0;
    for (uint64_t back = looks_back || has_rules ? 1 : 0;; back *= 4) {
        shf_status status = approach(self, request, back, must_jump, err);
        bool knows_last_key = self->spans.state != SHF_GROUPER_NO_KEY;
        if (!status)
            status = shf_sample_request_read(request, &self->spans, err);
        if (status || !has_rules || knows_last_key || (!request->sample && !request->error))
            return status;
        shf_sample_request_clear(request);
        must_jump = true;
    }
}

/* A `rename` that changes keys can make a key come back, which the index cannot have shown. Whoever
 * reads a shard's first or last sample looks through its headers for that. */
static void check_renamed_keys(shf_indexed_reader *self, shf_sample_request *request) {
    shf_indexed_shard *indexed = request->indexed;
    bool is_at_edge = request->ordinal == 0 || request->ordinal + 1 == indexed->info.samples;
    if (!is_at_edge || request->error || atomic_exchange(&indexed->keys_checked, true))
        return;
    shf_io uncached = {
        .context = self->io.context, .config = self->io.config, .cancel = self->io.cancel};
    shf_shard_scan scan;
    shf_error ignored;
    shf_scan_shard(&scan, &uncached, indexed->shard, &indexed->table->selector, false, &ignored);
    free(scan.offsets);
    if (scan.key_warning.status == SHF_ERR_FORMAT)
        shf_sample_requests_fail(&request, 1, SHF_LOSS_NONE, &scan.key_warning);
}

static uint64_t offset_of(const shf_indexed_reader *self, uint64_t entry) {
    return self->span_entries.offsets[entry - self->span_entries.first];
}

static shf_status begin_span(shf_indexed_reader *self, shf_sample_request *const *requests,
                             size_t count, bool looks_back, shf_error *err) {
    shf_indexed_shard *indexed = requests[0]->indexed;
    shf_grouper *grouper = &self->spans;
    uint64_t first = requests[0]->ordinal, end = requests[count - 1]->ordinal + 1;
    if (first && (looks_back || indexed->table->selector.rule_count))
        first--;
    uint64_t from = first ? offset_of(self, first) : 0;
    uint64_t to = offset_of(self, end) + (end == indexed->info.samples ? END_OF_TAR : NEXT_HEADER);
    shf_status status = shf_span_stream_begin(self->stream, indexed, from, to, err);
    bool is_one_sample = end - first == 1;
    shf_tar_seek_span(grouper->archive, from, to - from, is_one_sample);
    grouper->archive->identity = self->stream->base.identity;
    grouper->url = self->stream->url;
    grouper->links = &indexed->links;
    grouper->may_borrow = is_one_sample || self->may_share;
    grouper->builder.prefix = indexed->prefix;
    grouper->shard = indexed->shard;
    grouper->spare_refs = count;
    shf_shard_ref(indexed->shard, count);
    return status;
}

static void end_span(shf_indexed_reader *self, bool is_outdated) {
    shf_grouper *grouper = &self->spans;
    shf_span_stream_end(self->stream);
    if (grouper->link_reader.archive)
        shf_link_reader_close(&grouper->link_reader);
    if (grouper->damaged || is_outdated)
        shf_cache_remove(&self->io, shf_shard_url(grouper->shard));
    if (grouper->spare_refs)
        shf_shard_unref(grouper->shard, grouper->spare_refs);
    grouper->spare_refs = 0;
    grouper->damaged = grouper->has_renamed_keys = false;
}

/* Damage costs one sample here, since the next has an offset of its own. */
static void read_span(shf_indexed_reader *self, shf_sample_request *const *requests, size_t count) {
    shf_indexed_shard *indexed = requests[0]->indexed;
    bool looks_back =
        !indexed->has_known_keys && (indexed->maybe_stale || !indexed->offsets_checked);
    bool must_jump = true;
    shf_error error;
    shf_status status = begin_span(self, requests, count, looks_back, &error);
    size_t done = 0;
    for (; !status && done < count; done++) {
        shf_sample_request *request = requests[done];
        if (done && copy_if_same(request, requests[done - 1]))
            continue;
        report_read_up_to(self, requests + done);
        status = read_by_offset(self, request, looks_back, must_jump, &error);
        if (status == SHF_ERR_IO || (status && !shf_error_is_skippable(&error)))
            break;
        if (status)
            shf_sample_requests_fail(&request, 1, SHF_LOSS_SAMPLE, &error);
        else if (self->spans.has_renamed_keys)
            check_renamed_keys(self, request);
        must_jump = status != SHF_OK;
        looks_back = must_jump || (indexed->maybe_stale && !indexed->has_known_keys);
        status = SHF_OK;
    }
    shf_sample_requests_fail(requests + done, count - done, SHF_LOSS_SHARD, &error);
    end_span(self, shf_is_damage(status) || (status && error.os_error == ESTALE));
}

/* offsets[0] is the start of entry `first`, and the last is the end of the entry before `end`. */
static void read_spans(shf_indexed_reader *self, shf_sample_request *const *requests, size_t count,
                       const uint64_t *offsets, uint64_t first, uint64_t end) {
    const shf_indexed_shard *indexed = requests[0]->indexed;
    uint64_t gap = indexed->file ? LOCAL_GAP : REMOTE_GAP;
    self->span_entries.offsets = offsets;
    self->span_entries.first = first;
    self->span_entries.end = end;
    self->span_entries.total = indexed->info.samples;
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(&offsets[requests[i]->ordinal - first]);
    size_t start = 0;
    for (size_t i = 1; i <= count; i++)
        if (i == count || offset_of(self, requests[i]->ordinal) >
                              offset_of(self, requests[i - 1]->ordinal + 1) + gap) {
            read_span(self, requests + start, i - start);
            start = i;
        }
}

static void read_by_slices(shf_indexed_reader *self, shf_sample_request *const *requests,
                           size_t count) {
    const shf_indexed_shard *indexed = requests[0]->indexed;
    shf_error error;
    while (count) {
        uint64_t first = shf_max(requests[0]->ordinal, 1) - 1;
        size_t taken = 1;
        while (taken < count && requests[taken]->ordinal < first + MAX_SLICE)
            taken++;
        uint64_t end = requests[taken - 1]->ordinal + 1, size = end + 1 - first;
        shf_status status =
            shf_array_reserve(&self->slice, &self->slice_capacity, size, sizeof(uint64_t))
                ? shf_offsets_read(self->slice, &self->io, indexed->offsets_url.data,
                                   indexed->info.samples, first, size, NULL, &error)
                : shf_error_nomem(&error);
        if (status)
            shf_sample_requests_fail(requests, taken, SHF_LOSS_SHARD, &error);
        else
            read_spans(self, requests, taken, self->slice, first, end);
        requests += taken;
        count -= taken;
    }
}

static shf_status reopen_sequential(shf_indexed_reader *self, shf_indexed_shard *indexed,
                                    shf_error *err) {
    shf_grouper *grouper = &self->sequential;
    close_sequential(self);
    shf_shard_ref(indexed->shard, 1);
    shf_grouper_init(grouper, indexed->shard, &self->io, &indexed->table->selector, false);
    grouper->builder.prefix = indexed->prefix;
    grouper->entries = &self->sequential_entries;
    grouper->entries->total = indexed->info.samples;
    shf_entry_counter_restart(grouper->entries, 0);
    SHF_TRY(shf_grouper_open(grouper, err));
    return shf_indexed_shard_check(indexed, grouper->url, grouper->archive->identity, err);
}

/* As in a stream, damage costs the rest of the shard. */
static void read_sequential(shf_indexed_reader *self, shf_sample_request *const *requests,
                            size_t count, shf_read_stats *stats) {
    shf_indexed_shard *indexed = requests[0]->indexed;
    shf_grouper *grouper = &self->sequential;
    shf_error error;
    shf_status status = SHF_OK;
    if (grouper->shard != indexed->shard || grouper->entries->pause_at > requests[0]->ordinal)
        status = reopen_sequential(self, indexed, &error);
    size_t done = 0;
    for (; !status && done < count; done++) {
        shf_sample_request *request = requests[done];
        if (done && copy_if_same(request, requests[done - 1]))
            continue;
        report_read_up_to(self, requests + done);
        if (grouper->entries->current < request->ordinal)
            status = shf_skip_to_entry(grouper, request->ordinal, &error);
        /* Only an error on the way is sure to stop every later request too. A zip's checksum, for
         * one, stops only the reader that wants that member. */
        if (shf_failed(status))
            shf_indexed_shard_fail_from(indexed, request->ordinal, &error);
        else
            status = shf_sample_request_read(request, grouper, &error);
        if (status)
            break;
    }
    shf_sample_requests_fail(requests + done, count - done, SHF_LOSS_SHARD, &error);
    shf_read_stats_members(stats, grouper);
    if (status || shf_sample_request_is_last(requests[count - 1]))
        close_sequential(self);
}

/* The requests are for one shard, in order. */
static void read_from_shard(shf_indexed_reader *self, shf_sample_request *const *requests,
                            size_t count, shf_read_stats *stats) {
    shf_indexed_shard *indexed = requests[0]->indexed;
    shf_error error;
    if (shf_indexed_shard_prepare(indexed, &self->io, &error)) {
        shf_sample_requests_fail(requests, count, SHF_LOSS_SHARD, &error);
        return;
    }
    for (size_t i = 0; indexed->picks.values && i < count; i++) {
        requests[i]->check = shf_pick_check(&indexed->picks, requests[i]->ordinal);
        requests[i]->ordinal = shf_pick_entry(&indexed->picks, requests[i]->ordinal);
    }
    uint64_t end = indexed->readable;
    size_t readable = count;
    while (readable && requests[readable - 1]->ordinal >= end)
        readable--;
    if (readable < count)
        shf_sample_requests_fail(requests + readable, count - readable, SHF_LOSS_SHARD,
                                 indexed->error);
    if (readable && indexed->sequential)
        read_sequential(self, requests, readable, stats);
    else if (readable && indexed->offsets)
        read_spans(self, requests, readable, indexed->offsets, 0, end);
    else
        read_by_slices(self, requests, readable);
}

/* `on_read` must not have a sample until that has been joined. */
static void read_and_join(shf_indexed_reader *self, shf_sample_request *const *requests,
                          size_t count, shf_read_stats *stats) {
    size_t group = shf_min(JOIN_BYTES / requests[0]->indexed->sample_bytes + 1, JOIN_SAMPLES);
    for (size_t done = 0, size; done < count; done += size) {
        size = shf_min(group, count - done);
        report_read_up_to(self, requests + done);
        self->is_joining = true;
        read_from_shard(self, requests + done, size, stats);
        shf_indexed_join(self, requests + done, size, stats);
        self->is_joining = false;
    }
}

static int by_storage_order(const void *a, const void *b) {
    const shf_sample_request *first = *(shf_sample_request *const *)a;
    const shf_sample_request *second = *(shf_sample_request *const *)b;
    if (first->indexed == second->indexed)
        return shf_compare(first->ordinal, second->ordinal);
    int order = shf_compare(first->indexed->shard->ordinal, second->indexed->shard->ordinal);
    /* They are equal if the table let the shard go, and acquired it again. */
    return order ? order : shf_compare((uintptr_t)first->indexed, (uintptr_t)second->indexed);
}

/* How many of the first requests are for one shard. */
static size_t same_shard_count(shf_sample_request *const *requests, size_t count) {
    size_t same = 1;
    while (same < count && requests[same]->indexed == requests[0]->indexed)
        same++;
    return same;
}

void shf_indexed_reader_read(shf_indexed_reader *reader, shf_sample_request **requests,
                             size_t count, shf_read_stats *stats) {
    uint64_t start = shf_now();
    size_t sorted = 1, same;
    while (sorted < count && by_storage_order(&requests[sorted - 1], &requests[sorted]) <= 0)
        sorted++;
    if (sorted < count)
        qsort((void *)requests, count, sizeof(shf_sample_request *), by_storage_order);
    for (size_t i = 0; reader->uses_readahead && i < count; i += same) {
        same = same_shard_count(requests + i, count - i);
        shf_readahead(&reader->io, requests + i, same);
    }
    reader->unreported = requests;
    for (size_t i = 0; i < count; i += same) {
        same = same_shard_count(requests + i, count - i);
        if (requests[i]->indexed->joiners)
            read_and_join(reader, requests + i, same, stats);
        else
            read_from_shard(reader, requests + i, same, stats);
    }
    report_read_up_to(reader, requests + count);
    shf_read_stats_members(stats, &reader->spans);
    shf_read_stats_io(stats, &reader->io, shf_now() - start);
}
