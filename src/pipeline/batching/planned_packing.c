/* Matches the documents that come from upstream with the plan's pieces, and yields rows.
 *
 * A document that was left out leaves padding in its rows, so no other row changes. A row with no
 * document at all leaves a gap in the sequence, as a missing sample does. */
#include "index/offsets.h"
#include "pipeline/batching/row_builder.h"
#include "pipeline/batching/stages.h"
#include "pipeline/planned/planned_read.h"
#include "pipeline/stages/empty_guard.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct planned_packer {
    shf_iter base;
    shf_document_reader reader;
    shf_row_builder builder;
    shf_piece_queue *queue; /* the reader's */
    size_t settled;         /* of the queue's first pieces, which are all of one row */
    shf_sample *early;      /* pulled, and not yet matched with its document */
    uint32_t next_sequence;
    shf_filtered_streak left_out;
    uint64_t tokens, lost_tokens;
    bool has_warned;
} planned_packer;

/* Takes over `sample` on success. */
static shf_status make_document(planned_packer *self, shf_reading *reading, shf_sample *sample,
                                shf_error *err) {
    shf_document *document;
    SHF_TRY(shf_document_new(&document, &self->reader, sample, err));
    if (document->length == reading->length) {
        reading->document = document;
        return SHF_OK;
    }
    shf_error_set(err, SHF_ERR_FORMAT,
                  "it has %" PRIu64 " tokens, but the manifest's `length` gave %" PRIu64,
                  document->length, reading->length);
    shf_error_locate_sample(err, sample);
    free(document);
    return shf_index_is_stale(err);
}

static shf_status take_early(planned_packer *self, shf_reading *reading, shf_error *err) {
    shf_sample *sample = self->early;
    self->early = NULL;
    if (!make_document(self, reading, sample, err)) {
        self->left_out.shards = 0;
        return SHF_OK;
    }
    bool is_silent = self->base.searches && shf_error_is_skippable(err);
    shf_status status =
        is_silent ? SHF_OK : shf_apply_error_policy(self->base.context, SHF_LOSS_SAMPLE, err);
    if (!status)
        return shf_filtered_streak_drop(&self->left_out, sample, err);
    shf_sample_abandon(sample);
    return status;
}

/* A pull may add to the queue, and so move its pieces. */
static shf_status pull(planned_packer *self, shf_wait wait, shf_error *err) {
    void *sample = self->early;
    if (!sample)
        SHF_TRY(shf_iter_pull(self->base.upstream, &sample, wait, err));
    self->early = sample;
    return SHF_OK;
}

static shf_status settle(planned_packer *self, shf_reading *reading, shf_wait wait,
                         shf_error *err) {
    shf_status status = pull(self, wait, err);
    if (status && status != SHF_END)
        return status;
    reading->is_settled = true;
    if (status == SHF_END || self->early->sequence != reading->sequence)
        return SHF_OK;
    return take_early(self, reading, err);
}

/* Waits for the documents of the queue's first row. */
static shf_status settle_row(planned_packer *self, shf_wait wait, shf_error *err) {
    const shf_piece_queue *queue = self->queue;
    while (!self->settled || !queue->items[queue->head + self->settled - 1].ends_row) {
        shf_status status = queue->head == queue->tail ? pull(self, wait, err) : SHF_OK;
        if (status && (status != SHF_END || queue->head == queue->tail))
            return status;
        if (queue->head + self->settled == queue->tail)
            return shf_fail(err, SHF_ERR_USAGE,
                            "a stage before packing must pass samples on in order, each at most "
                            "once; add others after shf_plan_read()");
        shf_reading *reading = queue->items[queue->head + self->settled].reading;
        if (!reading->is_settled)
            SHF_TRY(settle(self, reading, wait, err));
        self->settled++;
    }
    return SHF_OK;
}

/* Errors leave padding too, but those have been reported already. */
static void warn_of_padding(planned_packer *self) {
    enum { MIN_FILTERED = 16, MAX_PERCENT = 3 };
    shf_context *context = self->base.context;
    if (self->has_warned || self->base.searches ||
        self->lost_tokens <= self->tokens / 100 * MAX_PERCENT ||
        shf_context_counter(context, SHF_COUNT_FILTERED) < MIN_FILTERED)
        return;
    self->has_warned = true;
    shf_warn(context, SHF_ERR_USAGE,
             "over %d%% of the rows is padding, in place of documents that were filtered out; for "
             "full rows, filter once with `shardfeed select`, and read the view that it writes",
             MAX_PERCENT);
}

/* Sets `*out` to NULL for a row with no document. */
static shf_status make_row(shf_sample **out, planned_packer *self, shf_error *err) {
    const shf_queued_piece *pieces = self->queue->items + self->queue->head;
    uint32_t sequence = self->next_sequence++;
    bool opens_shard = false;
    *out = NULL;
    for (const shf_queued_piece *each = pieces; each < pieces + self->settled; each++) {
        const shf_document *document = each->reading->document;
        self->tokens += each->count;
        if (!document) {
            self->lost_tokens += each->count;
            warn_of_padding(self);
            continue;
        }
        opens_shard |= document->sample->opens_shard;
        SHF_TRY(shf_row_builder_add(&self->builder,
                                    (shf_row_part){document, each->start, each->count}, err));
    }
    if (!self->builder.part_count)
        return SHF_OK;
    SHF_TRY(shf_row_builder_finish(out, &self->builder, sequence, err));
    (*out)->planned = true;
    (*out)->position = pieces->position;
    (*out)->opens_shard = opens_shard;
    return SHF_OK;
}

/* These were allocated a whole window ago. */
static void prefetch_readings(const shf_piece_queue *queue, size_t count) {
    enum { DISTANCE = 8 };
    for (size_t i = queue->head + DISTANCE; count && i + DISTANCE < queue->tail; i++, count--) {
        __builtin_prefetch(queue->items[i + DISTANCE].reading);
        __builtin_prefetch(queue->items[i].reading->document);
    }
}

static shf_status packer_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    planned_packer *self = (planned_packer *)base;
    shf_sample *row = NULL;
    while (!row) {
        SHF_TRY(settle_row(self, wait, err));
        prefetch_readings(self->queue, self->settled);
        SHF_TRY(make_row(&row, self, err));
        shf_piece_queue_pop(self->queue, self->settled);
        self->settled = 0;
    }
    *item = row;
    return SHF_OK;
}

static void packer_connect(shf_iter *base, shf_consumer consumer) {
    shf_row_builder_connect(&((planned_packer *)base)->builder, base->upstream, consumer);
}

static shf_status packer_look_ahead(shf_iter *base, shf_ahead *ahead) {
    return shf_row_builder_look_ahead(&((planned_packer *)base)->builder, base->upstream, ahead, 0);
}

static void packer_clear(shf_iter *base) {
    planned_packer *self = (planned_packer *)base;
    shf_sample_abandon(self->early);
    shf_document_reader_clear(&self->reader);
    shf_row_builder_clear(&self->builder);
}

static const shf_iter_ops ops = {.next = packer_next,
                                 .clear = packer_clear,
                                 .connect = packer_connect,
                                 .look_ahead = packer_look_ahead,
                                 .per_sample = true};

bool shf_has_planned_packing(const shf_iter *iter) {
    while (iter && iter->ops != &ops)
        iter = iter->upstream;
    return iter != NULL;
}

shf_status shf_planned_packing_stage(shf_iter **iter, const shf_source *source, uint64_t epoch,
                                     bool decodes, shf_error *err) {
    shf_iter *reader = *iter;
    while (reader->upstream)
        reader = reader->upstream;
    planned_packer *self = shf_iter_wrap(iter, sizeof *self, &ops, NULL);
    if (!self)
        return shf_error_nomem(err);
    self->queue = shf_planned_read_pieces(reader);
    SHF_TRY(shf_document_reader_init(&self->reader, source, epoch, decodes, err));
    return shf_row_builder_init(&self->builder, source->context, err);
}
