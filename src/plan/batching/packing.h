/* The arithmetic of packing, for both paths: which pieces of which documents make a row.
 *
 * A document's *size* is its length, and one more if a separator follows it. */
#pragma once

#include "core/options/config.h"

typedef struct shf_packing {
    uint64_t row_length;
    uint64_t overlap;   /* 1 if a row repeats the last token before a cut; else 0 */
    uint64_t separator; /* 1 if one follows each document; else 0 */
    bool best_fit;
} shf_packing;

static inline shf_packing shf_packing_of(const shf_config *config) {
    return (shf_packing){.row_length = config->sequence_length,
                         .overlap = config->overlap,
                         .separator = config->separator->count > 0,
                         .best_fit = config->packing == SHF_PACKING_BEST_FIT};
}

/* From the start of one row to that of the next, where tokens are cut. */
static inline uint64_t shf_packing_stride(const shf_packing *packing) {
    return packing->row_length - packing->overlap;
}

/* How many rows so many consecutive tokens take. */
uint64_t shf_packing_rows_of(const shf_packing *packing, uint64_t tokens);

typedef struct shf_piece {
    uint64_t document;     /* its number */
    uint64_t length;       /* of the whole document */
    uint64_t start, count; /* the token at `length` is the separator */
} shf_piece;

/* A row. Zeroed, it is empty. */
typedef struct shf_pieces {
    shf_piece *items;
    size_t count, capacity;
} shf_pieces;

shf_status shf_pieces_add(shf_pieces *pieces, shf_piece piece, shf_error *err);

/* Documents packed by best fit. It is one allocation, for free(). */
typedef struct shf_fit {
    size_t count;
    uint32_t *next;         /* the document whose rest follows this one's in a row; or `count` */
    uint64_t rows_before[]; /* for each document, and then the total */
} shf_fit;

/* The lengths are whole numbers, and fewer than 2^32. NULL when out of memory. */
shf_fit *shf_fit_new(const shf_packing *packing, const double *lengths, size_t count);

static inline uint64_t shf_fit_row_count(const shf_fit *fit) {
    return fit->rows_before[fit->count];
}

/* Replaces `out` with a row's pieces. The documents are numbered from `first_document`. */
shf_status shf_fit_row(shf_pieces *out, const shf_fit *fit, const shf_packing *packing,
                       const double *lengths, uint64_t first_document, uint64_t row,
                       shf_error *err);
