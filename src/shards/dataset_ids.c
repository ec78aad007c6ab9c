/* Makes an id of each dataset's fingerprint, and matches ids with a state's. */
#include "shards/dataset_ids.h"

#include <stdlib.h>

/* An id has these bits for the folders, below as many for the rest. It stays a number in JSON. */
enum { HALF_BITS = 26 };

static uint64_t id_of(const uint64_t *row) {
    uint64_t content = shf_random_at(row[SHF_FINGERPRINT_NAMES], row[SHF_FINGERPRINT_COUNTS]);
    return content >> (64 - HALF_BITS) << HALF_BITS |
           row[SHF_FINGERPRINT_FOLDERS] % (1 << HALF_BITS);
}

static uint64_t shards_of(const shf_source *source, size_t dataset) {
    return source->dataset_count ? source->datasets[dataset].shards : source->count;
}

static shf_status compute_ids(uint64_t *ids, const shf_source *source, shf_error *err) {
    uint64_t first = 0;
    for (size_t i = 0; i < shf_source_dataset_count(source); i++) {
        shf_fingerprint fingerprint;
        SHF_TRY(shf_fingerprint_of(&fingerprint, source, first, shards_of(source, i), err));
        ids[i] = id_of(fingerprint.row);
        first += shards_of(source, i);
    }
    return SHF_OK;
}

shf_status shf_source_dataset_ids(const uint64_t **out, shf_source *source, shf_error *err) {
    if (!source->dataset_ids) {
        uint64_t *ids = calloc(shf_source_dataset_count(source), sizeof *ids);
        shf_status status = ids ? compute_ids(ids, source, err) : shf_error_nomem(err);
        if (status) {
            free(ids);
            return status;
        }
        source->dataset_ids = ids;
    }
    *out = source->dataset_ids;
    return SHF_OK;
}

static uint64_t column_of(const json_t *rows, size_t row, size_t column) {
    return (uint64_t)json_integer_value(json_array_get(json_array_get(rows, row), column));
}

/* Gives each dataset without a row the first free row whose id is equal but for `ignored_bits`. */
static void match(size_t *matches, bool *is_taken, const shf_source *source, const json_t *rows,
                  unsigned ignored_bits) {
    for (size_t i = 0; i < shf_source_dataset_count(source); i++)
        for (size_t row = 0; row < json_array_size(rows) && matches[i] == SHF_NEW_DATASET; row++) {
            uint64_t difference = source->dataset_ids[i] ^ column_of(rows, row, SHF_DATASET_ID);
            if (is_taken[row] || difference >> ignored_bits)
                continue;
            is_taken[row] = true;
            matches[i] = row;
        }
}

shf_status shf_source_match_datasets(size_t **out, shf_source *source, const json_t *rows,
                                     shf_error *err) {
    const uint64_t *ids;
    size_t count = shf_source_dataset_count(source);
    *out = NULL;
    SHF_TRY(shf_source_dataset_ids(&ids, source, err));
    size_t *matches = malloc(count * sizeof *matches);
    bool *is_taken = calloc(json_array_size(rows) + 1, sizeof *is_taken);
    if (matches && is_taken) {
        for (size_t i = 0; i < count; i++)
            matches[i] = SHF_NEW_DATASET;
        match(matches, is_taken, source, rows, 0);
        if (source->context->config->dataset_moved)
            match(matches, is_taken, source, rows, HALF_BITS);
        *out = matches;
    } else {
        free(matches);
    }
    free(is_taken);
    return *out ? SHF_OK : shf_error_nomem(err);
}

/* Whether `count` shards from `first` on have the id, wherever they now are. */
static shf_status starts_as_before(bool *out, const shf_source *source, uint64_t first,
                                   uint64_t count, uint64_t id, shf_error *err) {
    shf_fingerprint now;
    SHF_TRY(shf_fingerprint_of(&now, source, first, count, err));
    bool may_move = now.sized || source->context->config->dataset_moved;
    *out = (id_of(now.row) ^ id) >> (may_move ? HALF_BITS : 0) == 0;
    return SHF_OK;
}

shf_status shf_source_has_grown(bool *out, shf_source *source, const json_t *state,
                                const json_t *rows, shf_error *err) {
    uint64_t saved[SHF_FINGERPRINT_COLUMNS], first = 0, old_total = 0;
    *out = false;
    if (!rows) {
        SHF_TRY(shf_state_row(saved, SHF_FINGERPRINT_COLUMNS, state, "dataset", err));
        uint64_t count = saved[SHF_FINGERPRINT_SHARDS];
        return count < source->count ? starts_as_before(out, source, 0, count, id_of(saved), err)
                                     : SHF_OK;
    }
    bool is_same = json_array_size(rows) == shf_source_dataset_count(source);
    for (size_t i = 0; is_same && i < json_array_size(rows); i++) {
        uint64_t count = column_of(rows, i, SHF_DATASET_SHARDS);
        if (count > shards_of(source, i))
            return SHF_OK;
        SHF_TRY(starts_as_before(&is_same, source, first, count, column_of(rows, i, SHF_DATASET_ID),
                                 err));
        first += shards_of(source, i);
        old_total += count;
    }
    *out = is_same && old_total < source->count;
    return SHF_OK;
}

void shf_warn_of_changed_mix(shf_context *context, size_t continued, size_t started) {
    shf_warn(context, SHF_OK,
             "going on with another mix: %zu of its datasets from their saved places, and %zu from "
             "their starts",
             continued, started);
}
