/* Keeps the read stage's records of its shards, and saves and queries that stage's marks. */
#include "pipeline/streamed/shard_progress.h"

#include <stdlib.h>

/* Far more shards than any shuffle block has. It keeps a damaged state from taking all memory. */
enum { MAX_SEQUENCE_GAP = 1 << 23 };

shf_shard_progress *shf_shard_progress_new(uint64_t sequence) {
    shf_shard_progress *progress = malloc(sizeof *progress);
    if (progress)
        *progress = (shf_shard_progress){.refcount = 1, .sequence = sequence};
    return progress;
}

shf_shard_progress *shf_shard_progress_next(shf_shard_progress *progress) {
    if (!progress->next)
        progress->next = shf_shard_progress_new(progress->sequence + 1);
    return progress->next;
}

void shf_shard_progress_free(shf_shard_progress *progress) {
    while (progress && --progress->refcount == 0) {
        shf_shard_progress *next = progress->next;
        shf_mark_free(progress->before);
        free(progress);
        progress = next;
    }
}

shf_status shf_shard_progress_set_ends(shf_shard_progress *progress, const json_t *rows,
                                       shf_error *err) {
    for (size_t i = 0; i < json_array_size(rows); i++) {
        uint64_t row[SHF_ENDED_COLUMNS];
        /* If the rows are out of order, the difference wraps round and is too large as well. */
        if (shf_state_numbers(row, SHF_ENDED_COLUMNS, json_array_get(rows, i), "ended", err) ||
            row[SHF_ENDED_SEQUENCE] - progress->sequence > MAX_SEQUENCE_GAP)
            return shf_state_damaged("ended", err);
        while (progress && progress->sequence < row[SHF_ENDED_SEQUENCE])
            progress = shf_shard_progress_next(progress);
        if (!progress)
            return shf_error_nomem(err);
        progress->ended = progress->end_from_state = true;
        progress->samples = row[SHF_ENDED_SAMPLES];
        progress->fully_delivered |= row[SHF_ENDED_DELIVERED] != 0;
        progress->ended_by_error = !progress->fully_delivered;
    }
    return json_is_array(rows) ? SHF_OK : shf_state_damaged("ended", err);
}

/* The shard's cursor at the mark, or NULL if the shard was not active then. */
static const shf_cursor *cursor_at(const shf_read_mark *mark, const shf_shard_progress *shard) {
    for (size_t i = 0; i < mark->open_count; i++)
        if (mark->open[i].progress == shard)
            return &mark->open[i].cursor;
    return NULL;
}

static bool is_unfinished_at(const shf_read_mark *mark, const shf_shard_progress *shard) {
    return shard->sequence >= mark->first_waiting || cursor_at(mark, shard);
}

/* Lists the unfinished shards that have no sample left at the mark, so that a restore does not open
 * them, and carries over the ends that came from an earlier state. */
static shf_status describe_ended(const shf_read_mark *self, json_t *rows, shf_error *err) {
    for (const shf_shard_progress *shard = self->oldest; shard; shard = shard->next) {
        if (!shard->ended || !is_unfinished_at(self, shard))
            continue;
        const shf_cursor *cursor = cursor_at(self, shard);
        bool delivered = shard->fully_delivered || (cursor && cursor->given == shard->samples);
        uint64_t row[SHF_ENDED_COLUMNS] = {shard->sequence, shard->samples, delivered, 0};
        if (delivered || shard->end_from_state)
            SHF_TRY(shf_state_append(rows, shf_json_numbers(row, SHF_ENDED_COLUMNS), err));
    }
    return SHF_OK;
}

static shf_status describe(shf_mark *base, json_t *state, shf_error *err) {
    const shf_read_mark *self = (shf_read_mark *)base;
    uint64_t range[SHF_TICKETS_COLUMNS] = {self->oldest->sequence, self->first_waiting};
    SHF_TRY(shf_state_put(state, "tickets", shf_json_numbers(range, SHF_TICKETS_COLUMNS), err));
    SHF_TRY(shf_state_put(state, "open", json_array(), err));
    SHF_TRY(shf_state_put(state, "ended", json_array(), err));
    json_t *open = json_object_get(state, "open");
    for (size_t i = 0; i < self->open_count; i++) {
        shf_cursor at = self->open[i].cursor;
        uint64_t row[SHF_OPEN_COLUMNS] = {self->open[i].progress->sequence, at.given, at.ordinal,
                                          at.offset, at.check};
        SHF_TRY(shf_state_append(open, shf_json_numbers(row, SHF_OPEN_COLUMNS), err));
    }
    return describe_ended(self, json_object_get(state, "ended"), err);
}

static void clear_mark(shf_mark *base) {
    shf_shard_progress_free(((shf_read_mark *)base)->oldest);
}

static const shf_mark_kind read_kind = {"read", describe, clear_mark};

shf_read_mark *shf_read_mark_new(shf_shard_progress *oldest, size_t open_count) {
    shf_read_mark *mark = shf_mark_after(sizeof *mark + open_count * sizeof(shf_open_shard),
                                         &read_kind, shf_mark_ref(oldest->before));
    if (mark) {
        mark->oldest = shf_shard_progress_ref(oldest);
        mark->open_count = open_count;
    }
    return mark;
}

shf_read_position shf_mark_read_position(const shf_mark *mark) {
    if (!mark || mark->kind != &read_kind)
        return (shf_read_position){0};
    const shf_read_mark *self = (const shf_read_mark *)mark;
    return (shf_read_position){true, self->oldest->sequence, self->samples_read};
}

bool shf_mark_next_shard_end(shf_shard_end *end, const shf_mark *mark) {
    if (!shf_mark_read_position(mark).has_history)
        return false;
    const shf_read_mark *self = (const shf_read_mark *)mark;
    const shf_shard_progress *shard = end->found ? end->found->next : self->oldest;
    while (shard && !(shard->ended && is_unfinished_at(self, shard)))
        shard = shard->next;
    if (shard)
        *end = (shf_shard_end){shard->sequence, shard->samples, shard->samples_read,
                               shard->ended_by_error, shard};
    return shard != NULL;
}
