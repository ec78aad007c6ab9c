/* Makes a row out of pieces of documents, for both paths.
 *
 * A row is a sample with the key of its first document. It has that document's arrays, each of
 * `sequence-length` items, and the fields `__segments__` and `__positions__`. It keeps all its
 * documents' shards claimed. */
#pragma once

#include "data/batch_buffer.h"
#include "data/padding.h"
#include "pipeline/batching/document.h"
#include "plan/batching/packing.h"

/* A piece, and the document that it is from. */
typedef struct shf_row_part {
    const shf_document *document;
    uint64_t start, count;
} shf_row_part;

typedef struct shf_row_builder {
    shf_context *context;
    shf_packing packing;
    shf_padding padding, separators;

    shf_row_part *parts; /* of the row that is being gathered */
    size_t part_count, part_capacity;
    uint64_t documents, rows; /* so far, to tell how many documents a row takes */

    /* For writing straight into batches. */
    shf_consumer consumer;
    shf_batch_buffer *buffer; /* of the batch whose first row has the sequence `buffer_start` */
    uint32_t buffer_start;
    _Atomic uint64_t irregular;
} shf_row_builder;

/* Call shf_row_builder_clear() even if this fails. */
shf_status shf_row_builder_init(shf_row_builder *builder, shf_context *context, shf_error *err);
void shf_row_builder_clear(shf_row_builder *builder);

/* Adds a part to the next row. Its document is borrowed until then. */
shf_status shf_row_builder_add(shf_row_builder *builder, shf_row_part part, shf_error *err);

/* Makes the row of the parts that were added, of which there is at least one. `sequence` is as in
 * shf_sample. */
shf_status shf_row_builder_finish(shf_sample **out, shf_row_builder *builder, uint32_t sequence,
                                  shf_error *err);

/* The `connect` and the `look_ahead` of a stage that packs. `waiting` rows need no more documents.
 */
void shf_row_builder_connect(shf_row_builder *builder, shf_iter *upstream, shf_consumer consumer);
shf_status shf_row_builder_look_ahead(const shf_row_builder *builder, shf_iter *upstream,
                                      shf_ahead *ahead, uint64_t waiting);

/* If `sample` is a row, sets all its segments to 0. For the copies that pad a batch. */
void shf_row_clear_segments(shf_sample *sample);
