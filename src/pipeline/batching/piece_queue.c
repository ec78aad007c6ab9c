/* Queues pieces, and counts the references to their documents. */
#include "pipeline/batching/piece_queue.h"

#include <stdlib.h>

void shf_reading_release(shf_reading *reading) {
    if (!reading || --reading->refcount)
        return;
    shf_document_free(reading->document);
    free(reading);
}

shf_status shf_piece_queue_push(shf_piece_queue *queue, shf_queued_piece piece, shf_error *err) {
    if (queue->tail == queue->capacity && queue->head > queue->capacity / 2) {
        queue->tail -= queue->head;
        memmove(queue->items, queue->items + queue->head, queue->tail * sizeof piece);
        queue->head = 0;
    }
    if (queue->tail == queue->capacity &&
        !shf_array_reserve(&queue->items, &queue->capacity, queue->tail + 1, sizeof piece))
        return shf_error_nomem(err);
    piece.reading->refcount++;
    queue->items[queue->tail++] = piece;
    return SHF_OK;
}

void shf_piece_queue_pop(shf_piece_queue *queue, size_t count) {
    for (; count; count--)
        shf_reading_release(queue->items[queue->head++].reading);
}

void shf_piece_queue_free(shf_piece_queue *queue) {
    shf_piece_queue_pop(queue, queue->tail - queue->head);
    free(queue->items);
}

static void release_all(shf_cut_documents *cut) {
    for (; cut->count; cut->count--)
        shf_reading_release(cut->items[cut->count - 1]);
    shf_hash_table_free(&cut->by_number);
}

shf_status shf_cut_documents_begin_window(shf_cut_documents *cut, uint64_t until, shf_error *err) {
    cut->until = until;
    if (cut->count < 2)
        return SHF_OK;
    shf_reading *last = cut->items[0];
    for (size_t i = 1; i < cut->count; i++)
        if (cut->items[i]->number > last->number)
            last = cut->items[i];
    last->refcount++;
    release_all(cut);
    shf_status status = shf_cut_documents_add(cut, last, err);
    shf_reading_release(last);
    return status;
}

/* No two numbers have the same hash. */
shf_reading *shf_cut_documents_find(const shf_cut_documents *cut, uint64_t number) {
    const size_t *index = shf_hash_table_find(&cut->by_number, shf_mix64(number), NULL, NULL);
    return index ? cut->items[*index] : NULL;
}

shf_status shf_cut_documents_add(shf_cut_documents *cut, shf_reading *reading, shf_error *err) {
    if (!shf_array_reserve(&cut->items, &cut->capacity, cut->count + 1, sizeof(shf_reading *)) ||
        !shf_hash_table_add(&cut->by_number, shf_mix64(reading->number), cut->count))
        return shf_error_nomem(err);
    reading->refcount++;
    cut->items[cut->count++] = reading;
    return SHF_OK;
}

void shf_cut_documents_free(shf_cut_documents *cut) {
    release_all(cut);
    free((void *)cut->items);
}
