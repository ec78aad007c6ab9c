/* By plan: the pieces of the rows that have been requested, on their way from the look ahead to the
 * stage that packs. The documents take the way of any sample, through filters and decoding.
 *
 * A document that is cut is read once for all the rows of one window of one lane. */
#pragma once

#include "pipeline/batching/document.h"
#include "plan/batching/packing.h"
#include "util/hash_table.h"

/* One reading of a document, which its pieces share. */
typedef struct shf_reading {
    size_t refcount;
    uint64_t number, length;
    uint32_t sequence;      /* that its sample will have */
    bool is_settled;        /* its sample has come, or never will */
    shf_document *document; /* or NULL */
} shf_reading;

void shf_reading_release(shf_reading *reading);

typedef struct shf_queued_piece {
    shf_reading *reading; /* a reference */
    uint64_t start, count;
    uint64_t position; /* of its row */
    bool ends_row;
} shf_queued_piece;

/* Zeroed, it is empty. */
typedef struct shf_piece_queue {
    shf_queued_piece *items;
    size_t head, tail, capacity;
} shf_piece_queue;

/* Adds a reference to the piece's reading. */
shf_status shf_piece_queue_push(shf_piece_queue *queue, shf_queued_piece piece, shf_error *err);

/* Removes the first `count` pieces. */
void shf_piece_queue_pop(shf_piece_queue *queue, size_t count);
void shf_piece_queue_free(shf_piece_queue *queue);

/* The cut documents of a lane's present window. Zeroed, it is empty. */
typedef struct shf_cut_documents {
    uint64_t until; /* the window's last position */
    shf_reading **items;
    size_t count, capacity;
    shf_hash_table by_number;
} shf_cut_documents;

/* Begins the next window, which keeps only the last document, since rows may go on in that. */
shf_status shf_cut_documents_begin_window(shf_cut_documents *cut, uint64_t until, shf_error *err);

/* Returns a borrowed reading, or NULL. */
shf_reading *shf_cut_documents_find(const shf_cut_documents *cut, uint64_t number);

/* Adds a reference. */
shf_status shf_cut_documents_add(shf_cut_documents *cut, shf_reading *reading, shf_error *err);
void shf_cut_documents_free(shf_cut_documents *cut);
