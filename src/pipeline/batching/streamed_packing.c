/* Packs a stream of documents, a *window* at a time.
 *
 * Under `best-fit`, a window is the next few thousand documents of one pass. Under `concat` it is
 * one row's, and its last document may go on in the next. A state is the upstream's from before the
 * window's first document, so a restore reads that window again and skips what was yielded of it.
 */
#include "pipeline/batching/row_builder.h"
#include "pipeline/batching/stages.h"
#include "pipeline/stages/empty_guard.h"
#include "plan/batching/length_blocks.h"
#include "util/util.h"

#include <stdlib.h>

typedef struct streamed_packer {
    shf_iter base;
    shf_document_reader reader;
    shf_row_builder builder;
    uint64_t max_bytes; /* of a window under `best-fit` */
    shf_filtered_streak left_out;
    uint32_t next_sequence;
    bool has_yielded;

    shf_document **documents;
    double *lengths;
    size_t count, capacity, length_capacity;
    uint64_t tokens, bytes; /* of those documents */

    /* The upstream's marks from before the first document, and the last. */
    shf_mark *before_first, *before_last;

    /* What has been yielded of the window: rows, or under `concat` its first document's tokens. */
    uint64_t done;

    shf_fit *fit; /* NULL until the window is whole */
    shf_pieces pieces;
} streamed_packer;

/* Whether the last document is only there to show that the pass has ended. */
static bool has_next_pass(const streamed_packer *self) {
    return self->count &&
           self->documents[self->count - 1]->sample->pass != self->documents[0]->sample->pass;
}

static bool is_full(const streamed_packer *self) {
    const shf_packing *packing = &self->builder.packing;
    if (packing->best_fit)
        return self->count == SHF_BLOCK_SAMPLES ||
               (self->count && self->bytes >= self->max_bytes) || has_next_pass(self);
    return self->tokens >= self->done + packing->row_length;
}

static bool reserve_one_more(streamed_packer *self) {
    size_t count = self->count + 1;
    return shf_array_reserve(&self->documents, &self->capacity, count, sizeof(shf_document *)) &&
           shf_array_reserve(&self->lengths, &self->length_capacity, count, sizeof(double));
}

/* Takes over `sample`, and leaves it out if it has no token, or after an error that is skipped. */
static shf_status add_document(streamed_packer *self, shf_sample *sample, shf_error *err) {
    shf_document *document = NULL;
    shf_status status = reserve_one_more(self)
                            ? shf_document_new(&document, &self->reader, sample, err)
                            : shf_error_nomem(err);
    if (status && (status = shf_apply_error_policy(self->base.context, SHF_LOSS_SAMPLE, err))) {
        shf_sample_abandon(sample);
        return status;
    }
    if (!document)
        shf_sample_add_event(sample, SHF_SHARD_LOSSY);
    uint64_t size = document ? document->length + self->builder.packing.separator : 0;
    if (!size) {
        free(document);
        return shf_filtered_streak_drop(&self->left_out, sample, err);
    }
    shf_filtered_streak_keep(&self->left_out, sample);
    self->lengths[self->count] = (double)document->length;
    self->documents[self->count++] = document;
    self->tokens += size;
    self->bytes += sample->cost;
    return SHF_OK;
}

/* The upstream's end is no failure here; it leaves the window less than full. */
static shf_status fill_window(streamed_packer *self, shf_wait wait, shf_error *err) {
    shf_iter *upstream = self->base.upstream;
    while (!is_full(self)) {
        void *document;
        if (!self->count)
            shf_mark_replace(&self->before_first, shf_iter_mark(upstream));
        shf_mark *before = shf_iter_mark(upstream);
        size_t count = self->count;
        shf_status status = shf_iter_pull(upstream, &document, wait, err);
        if (!status)
            status = add_document(self, document, err);
        if (self->count > count)
            shf_mark_replace(&self->before_last, before);
        else
            shf_mark_free(before);
        if (status)
            return status == SHF_END ? SHF_OK : status;
    }
    return SHF_OK;
}

static void empty_window(streamed_packer *self) {
    for (size_t i = 0; i < self->count; i++)
        shf_document_free(self->documents[i]);
    free(self->fit);
    self->fit = NULL;
    self->count = self->tokens = self->bytes = self->done = 0;
}

/* Keeps only the last document, of which `done` tokens have been yielded. */
static void keep_last(streamed_packer *self, uint64_t done) {
    shf_document *last = self->documents[--self->count];
    double length = self->lengths[self->count];
    empty_window(self);
    self->documents[0] = last;
    self->lengths[0] = length;
    self->count = 1;
    self->tokens = (uint64_t)length + self->builder.packing.separator;
    self->bytes = last->sample->cost;
    self->done = done;
    shf_mark_replace(&self->before_first, shf_mark_ref(self->before_last));
}

static shf_status finish_row(void **out, streamed_packer *self, shf_error *err) {
    shf_sample *row;
    SHF_TRY(shf_row_builder_finish(&row, &self->builder, self->next_sequence++, err));
    self->has_yielded = true;
    *out = row;
    return SHF_OK;
}

static shf_status next_fitted_row(void **out, streamed_packer *self, shf_wait wait,
                                  shf_error *err) {
    const shf_packing *packing = &self->builder.packing;
    if (!self->fit) {
        SHF_TRY(fill_window(self, wait, err));
        if (!self->count)
            return SHF_END;
        if (!(self->fit = shf_fit_new(packing, self->lengths, self->count - has_next_pass(self))))
            return shf_error_nomem(err);
        if (self->done >= shf_fit_row_count(self->fit))
            return shf_state_damaged("count", err);
    }
    SHF_TRY(shf_fit_row(&self->pieces, self->fit, packing, self->lengths, 0, self->done, err));
    for (size_t i = 0; i < self->pieces.count; i++) {
        shf_piece piece = self->pieces.items[i];
        SHF_TRY(shf_row_builder_add(
            &self->builder,
            (shf_row_part){self->documents[piece.document], piece.start, piece.count}, err));
    }
    SHF_TRY(finish_row(out, self, err));
    if (++self->done < shf_fit_row_count(self->fit))
        return SHF_OK;
    if (has_next_pass(self))
        keep_last(self, 0);
    else
        empty_window(self);
    return SHF_OK;
}

static shf_status next_concatenated_row(void **out, streamed_packer *self, shf_wait wait,
                                        shf_error *err) {
    const shf_packing *packing = &self->builder.packing;
    SHF_TRY(fill_window(self, wait, err));
    if (self->count && self->done >= (uint64_t)self->lengths[0] + packing->separator)
        return shf_state_damaged("count", err);
    /* At the end, a token that only repeats the last row's makes no row. */
    if (self->tokens <= self->done + (self->has_yielded ? packing->overlap : 0)) {
        empty_window(self);
        return SHF_END;
    }
    uint64_t room = packing->row_length, end = 0, size = 0; /* the last two are of a document */
    for (size_t i = 0; i < self->count; i++) {
        uint64_t start = i ? 0 : self->done;
        size = (uint64_t)self->lengths[i] + packing->separator;
        end = shf_min(size, start + room);
        room -= end - start;
        SHF_TRY(shf_row_builder_add(&self->builder,
                                    (shf_row_part){self->documents[i], start, end - start}, err));
    }
    SHF_TRY(finish_row(out, self, err));
    if (!room && end - packing->overlap < size)
        keep_last(self, end - packing->overlap);
    else
        empty_window(self);
    return SHF_OK;
}

static shf_status packer_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    streamed_packer *self = (streamed_packer *)base;
    return self->builder.packing.best_fit ? next_fitted_row(item, self, wait, err)
                                          : next_concatenated_row(item, self, wait, err);
}

static void packer_connect(shf_iter *base, shf_consumer consumer) {
    shf_row_builder_connect(&((streamed_packer *)base)->builder, base->upstream, consumer);
}

static shf_status packer_look_ahead(shf_iter *base, shf_ahead *ahead) {
    const streamed_packer *self = (streamed_packer *)base;
    uint64_t waiting = self->fit ? shf_fit_row_count(self->fit) - self->done : 0;
    return shf_row_builder_look_ahead(&self->builder, base->upstream, ahead, waiting);
}

/* The outer count is `done` plus one, or 0 if no row has been yielded. The inner is `max_bytes`,
 * which a restore keeps although the dataset's share of a mix may have changed. */
static shf_mark *packer_mark(shf_iter *base) {
    const streamed_packer *self = (streamed_packer *)base;
    shf_mark *from = self->count ? shf_mark_ref(self->before_first) : shf_iter_mark(base->upstream);
    if (self->builder.packing.best_fit)
        from = shf_mark_count("packing-window", self->max_bytes, from);
    return shf_mark_count("packing", self->has_yielded ? self->done + 1 : 0, from);
}

static shf_status packer_restore(shf_iter *base, const json_t *state, shf_error *err) {
    streamed_packer *self = (streamed_packer *)base;
    const json_t *from = json_object_get(state, "from");
    uint64_t count = 0, most_bytes = base->context->config->batch_window;
    SHF_TRY(shf_state_expect(state, "packing", err));
    SHF_TRY(shf_state_number(&count, state, "count", UINT64_MAX / 2, err));
    if (self->builder.packing.best_fit)
        SHF_TRY(shf_iter_restore_count(&self->max_bytes, most_bytes, base, from, "packing-window",
                                       err));
    else
        SHF_TRY(shf_iter_restore_state(base->upstream, from, err));
    self->has_yielded = count > 0;
    self->done = count - self->has_yielded;
    return SHF_OK;
}

static void packer_clear(shf_iter *base) {
    streamed_packer *self = (streamed_packer *)base;
    for (size_t i = 0; i < self->count; i++) {
        shf_sample_abandon(self->documents[i]->sample);
        free(self->documents[i]);
    }
    free((void *)self->documents);
    free(self->lengths);
    free(self->fit);
    free(self->pieces.items);
    shf_mark_free(self->before_first);
    shf_mark_free(self->before_last);
    shf_document_reader_clear(&self->reader);
    shf_row_builder_clear(&self->builder);
}

shf_status shf_streamed_packing_stage(shf_iter **iter, const shf_source *source, uint64_t epoch,
                                      bool decodes, double share, shf_error *err) {
    static const shf_iter_ops ops = {.next = packer_next,
                                     .clear = packer_clear,
                                     .connect = packer_connect,
                                     .look_ahead = packer_look_ahead,
                                     .mark = packer_mark,
                                     .restore = packer_restore,
                                     .stateless_if_watched = true};
    streamed_packer *self = shf_iter_wrap(iter, sizeof *self, &ops, NULL);
    if (!self)
        return shf_error_nomem(err);
    self->max_bytes = (uint64_t)((double)source->context->config->batch_window * share);
    SHF_TRY(shf_document_reader_init(&self->reader, source, epoch, decodes, err));
    return shf_row_builder_init(&self->builder, source->context, err);
}
