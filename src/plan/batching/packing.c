/* Packs by best fit decreasing.
 *
 * A document fills as many whole rows as it can, and its *rest* is packed with those of the others:
 * longest first, each into the fullest row that has room. A row then takes the place of the
 * document that opened it, so the rows follow the order of storage, and not that of length. */
#include "plan/batching/packing.h"

#include "plan/batching/length_blocks.h"
#include "plan/window_order.h"
#include "util/util.h"

#include <stdlib.h>

uint64_t shf_packing_rows_of(const shf_packing *packing, uint64_t tokens) {
    if (tokens <= packing->row_length)
        return tokens > 0;
    return shf_divide_up(tokens - packing->overlap, shf_packing_stride(packing));
}

shf_status shf_pieces_add(shf_pieces *pieces, shf_piece piece, shf_error *err) {
    if (pieces->count == pieces->capacity &&
        !shf_array_reserve(&pieces->items, &pieces->capacity, pieces->count + 1, sizeof piece))
        return shf_error_nomem(err);
    pieces->items[pieces->count++] = piece;
    return SHF_OK;
}

typedef struct split {
    uint64_t whole_rows, rest;
} split;

static split split_document(const shf_packing *packing, double length) {
    uint64_t size = (uint64_t)length + packing->separator, stride = shf_packing_stride(packing);
    if (size < packing->row_length)
        return (split){0, size};
    uint64_t whole_rows = (size - packing->overlap) / stride, rest = size - whole_rows * stride;
    return (split){whole_rows, rest > packing->overlap ? rest : 0};
}

/* An entry is a number of tokens above a document's index, so entries sort by the tokens. */
static uint64_t entry_of(uint64_t tokens, uint64_t document) {
    return tokens << 32 | document;
}

/* A stable radix sort by the tokens, which are at most `most`. Returns the array with the result.
 */
static uint64_t *sort_entries(uint64_t *entries, uint64_t *spare, size_t count, uint64_t most) {
    for (unsigned shift = 32; most; most >>= 8, shift += 8) {
        size_t starts[257] = {0};
        for (size_t i = 0; i < count; i++)
            starts[(entries[i] >> shift & 255) + 1]++;
        for (size_t digit = 1; digit < 256; digit++)
            starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < count; i++)
            spare[starts[entries[i] >> shift & 255]++] = entries[i];
        uint64_t *sorted = spare;
        spare = entries;
        entries = sorted;
    }
    return entries;
}

/* The rows that have room, as sorted entries of the room and the row's last document. */
typedef struct open_rows {
    uint64_t *entries;
    size_t count;
} open_rows;

/* The index of the first entry that is at least `value`, which is not 0; or the count. */
static size_t first_at_least(const open_rows *rows, uint64_t value) {
    if (!rows->count || rows->entries[0] >= value)
        return 0;
    return shf_last_at_most(rows->entries, rows->count, value - 1) + 1;
}

static void place_rest(shf_fit *fit, open_rows *rows, uint64_t row_length, uint32_t document,
                       uint64_t rest) {
    size_t chosen = first_at_least(rows, entry_of(rest, 0));
    uint64_t *entries = rows->entries, room = row_length;
    if (chosen < rows->count) {
        room = entries[chosen] >> 32;
        fit->next[(uint32_t)entries[chosen]] = document;
    } else {
        fit->rows_before[document + 1]++;
    }
    if (room == rest) { /* no rest fills a new row */
        memmove(entries + chosen, entries + chosen + 1, (--rows->count - chosen) * sizeof *entries);
        return;
    }
    uint64_t entry = entry_of(room - rest, document);
    size_t place = first_at_least(rows, entry);
    memmove(entries + place + 1, entries + place, (chosen - place) * sizeof *entries);
    entries[place] = entry;
    rows->count += chosen == rows->count;
}

shf_fit *shf_fit_new(const shf_packing *packing, const double *lengths, size_t count) {
    uint64_t row_length = packing->row_length;
    shf_fit *fit = calloc(1, sizeof *fit + (count + 1) * (sizeof(uint64_t) + sizeof(uint32_t)));
    uint64_t *work = calloc(2 * count + 1, sizeof *work);
    if (!fit || !work) {
        free(fit);
        free(work);
        return NULL;
    }
    fit->count = count;
    fit->next = (uint32_t *)(fit->rows_before + count + 1);
    size_t rests = 0;
    for (size_t i = 0; i < count; i++) {
        split parts = split_document(packing, lengths[i]);
        fit->next[i] = (uint32_t)count;
        fit->rows_before[i + 1] = parts.whole_rows;
        if (parts.rest)
            work[rests++] = entry_of(row_length - parts.rest, i);
    }
    const uint64_t *sorted = sort_entries(work, work + count, rests, row_length);
    open_rows rows = {.entries = sorted == work ? work + count : work};
    for (size_t i = 0; i < rests; i++)
        place_rest(fit, &rows, row_length, (uint32_t)sorted[i], row_length - (sorted[i] >> 32));
    for (size_t i = 0; i < count; i++)
        fit->rows_before[i + 1] += fit->rows_before[i];
    free(work);
    return fit;
}

shf_status shf_fit_row(shf_pieces *out, const shf_fit *fit, const shf_packing *packing,
                       const double *lengths, uint64_t first_document, uint64_t row,
                       shf_error *err) {
    uint64_t stride = shf_packing_stride(packing);
    uint64_t document = shf_last_at_most(fit->rows_before, fit->count, row);
    uint64_t nth = row - fit->rows_before[document];
    out->count = 0;
    if (nth < split_document(packing, lengths[document]).whole_rows)
        return shf_pieces_add(out,
                              (shf_piece){first_document + document, (uint64_t)lengths[document],
                                          nth * stride, packing->row_length},
                              err);
    for (; document < fit->count; document = fit->next[document]) {
        split parts = split_document(packing, lengths[document]);
        SHF_TRY(shf_pieces_add(out,
                               (shf_piece){first_document + document, (uint64_t)lengths[document],
                                           parts.whole_rows * stride, parts.rest},
                               err));
    }
    return SHF_OK;
}
