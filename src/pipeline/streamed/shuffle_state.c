/* Describes a place in a shuffle's window, and begins that window again. */
#include "pipeline/streamed/shuffle_state.h"

#include <stdlib.h>

enum { NUMBER, GIVEN, COUNT, CHECK, OLD_PASS, COLUMNS };

static void clear_window(shf_mark *base) {
    free(((shf_shuffle_block *)base)->strands);
}

shf_shuffle_block *shf_shuffle_block_new(uint64_t number, uint64_t key, shf_mark *start,
                                         uint64_t old_pass) {
    static const shf_mark_kind kind = {"", NULL, clear_window};
    if (!start)
        return NULL; /* the layout depends on it */
    shf_shuffle_block *window = shf_mark_after(sizeof *window, &kind, start);
    if (window)
        *window = (shf_shuffle_block){window->base, number, shf_random_at(key, number),
                                      .old_pass = old_pass, .beyond = UINT64_MAX};
    return window;
}

bool shf_shuffle_block_add(shf_shuffle_block *window, size_t strand, uint64_t count,
                           uint32_t check) {
    if (strand >= window->strand_count) {
        if (!shf_array_reserve(&window->strands, &window->capacity, strand + 1,
                               sizeof(shf_shard_run)))
            return false;
        while (window->strand_count <= strand)
            window->strands[window->strand_count++] = (shf_shard_run){0};
    }
    window->strands[strand].count += count;
    window->strands[strand].check += check;
    window->count += count;
    return true;
}

/* Finds where each strand's last sample comes, by permuting the strands' numbers. */
static shf_status trace(shf_shuffle_block *window, shf_error *err) {
    uint32_t *places = calloc(window->count + 1, sizeof *places);
    size_t at = 0;
    if (!places)
        return shf_error_nomem(err);
    for (size_t strand = 0; strand < window->strand_count; strand++) {
        window->strands[strand].end = 0;
        for (size_t end = at + window->strands[strand].count; at < end; at++) {
            size_t other = shf_shuffle_block_partner(window, at);
            places[at] = places[other];
            places[other] = (uint32_t)strand;
        }
    }
    for (size_t i = 0; i < at; i++)
        window->strands[places[i]].end = i + 1;
    free(places);
    window->traced = true;
    return SHF_OK;
}

typedef struct place_mark {
    shf_mark base;
    shf_shuffle_block *window;
    uint64_t given;
} place_mark;

static uint32_t check_of(const shf_shuffle_block *window) {
    uint32_t check = 0;
    for (size_t i = 0; i < window->strand_count; i++)
        check += window->strands[i].check;
    return check;
}

/* Lists the shards that ended in the window and are spent or were cut, and takes the spent ones out
 * of `*check`. */
static shf_status describe_ended(const place_mark *self, json_t *list, uint32_t *check,
                                 shf_error *err) {
    shf_shuffle_block *window = self->window;
    const shf_read_mark *start = shf_read_mark_of(window->base.from);
    shf_status status = !start || window->traced ? SHF_OK : trace(window, err);
    for (const shf_shard_progress *each = start ? start->oldest : NULL;
         each && each->number < window->beyond && !status; each = each->next) {
        if (!each->ended || each->ended_at > window->horizon || !shf_read_mark_awaits(start, each))
            continue;
        size_t index = each->number - start->oldest->number;
        shf_shard_run strand =
            index < window->strand_count ? window->strands[index] : (shf_shard_run){0};
        bool spent = strand.end <= self->given;
        *check -= spent ? strand.check : 0;
        if (spent || each->cut)
            status = shf_ended_add(list, each, spent, spent ? strand.count : 0, err);
    }
    return status;
}

static shf_status describe(shf_mark *base, json_t *state, shf_error *err) {
    const place_mark *self = (place_mark *)base;
    const shf_shuffle_block *window = self->window;
    uint32_t check = check_of(window);
    shf_status status = shf_state_put(state, "ended", json_array(), err);
    if (!status && window->count)
        status = describe_ended(self, json_object_get(state, "ended"), &check, err);
    uint64_t row[] = {window->number, self->given, window->count, check, window->old_pass};
    return status ? status : shf_state_put(state, "window", shf_json_numbers(row, COLUMNS), err);
}

static void clear_place(shf_mark *base) {
    shf_mark_free(&((place_mark *)base)->window->base);
}

shf_mark *shf_shuffle_block_mark(shf_shuffle_block *window, uint64_t given) {
    static const shf_mark_kind kind = {"shuffle", describe, clear_place};
    place_mark *mark = shf_mark_after(sizeof *mark, &kind, shf_mark_ref(window->base.from));
    if (mark) {
        mark->window = (shf_shuffle_block *)shf_mark_ref(&window->base);
        mark->given = given;
    }
    return (shf_mark *)mark;
}

static shf_status add_holes(shf_shuffle_block *window, uint64_t most, const json_t *state,
                            shf_error *err) {
    const shf_read_mark *start = shf_read_mark_of(window->base.from);
    const json_t *list = json_object_get(state, "ended");
    if (!start)
        return json_array_size(list) ? shf_state_damaged("ended", err) : SHF_OK;
    shf_status status = shf_ended_foretell(start->oldest, state, err);
    for (size_t i = 0; i < json_array_size(list) && !status; i++) {
        uint64_t row[SHF_ENDED_COLUMNS];
        status = shf_state_numbers(row, SHF_ENDED_COLUMNS, json_array_get(list, i), "ended", err);
        if (!status && row[SHF_ENDED_HOLES] > most - window->count)
            return shf_state_damaged("ended", err);
        if (!status && !shf_shuffle_block_add(window, row[SHF_ENDED_TICKET] - start->oldest->number,
                                              row[SHF_ENDED_HOLES], 0))
            return shf_error_nomem(err);
    }
    return status;
}

shf_status shf_shuffle_block_restore(shf_shuffle_block **out, shf_shuffle_block_replay *replay,
                                     uint64_t key, shf_mark *start, const json_t *state,
                                     shf_error *err) {
    uint64_t row[COLUMNS];
    if (shf_state_numbers(row, COLUMNS, json_object_get(state, "window"), "window", err) ||
        row[GIVEN] > row[COUNT] || row[COUNT] > UINT32_MAX) {
        shf_mark_free(start);
        return shf_state_damaged("window", err);
    }
    *replay = (shf_shuffle_block_replay){row[GIVEN], row[COUNT], row[CHECK]};
    *out = shf_shuffle_block_new(row[NUMBER], key, start, row[OLD_PASS]);
    return *out ? add_holes(*out, row[GIVEN], state, err) : shf_error_nomem(err);
}

bool shf_shuffle_block_matches(const shf_shuffle_block *window,
                               const shf_shuffle_block_replay *replay) {
    return window->count == replay->count && check_of(window) == replay->check;
}
