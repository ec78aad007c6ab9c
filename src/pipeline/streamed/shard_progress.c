/* Keeps tickets, and describes a reader's marks. */
#include "pipeline/streamed/shard_progress.h"

#include <stdlib.h>

/* Far more shards than any window holds. It keeps a damaged state from taking all memory. */
enum { MAX_FORETOLD = 1 << 23 };

shf_shard_progress *shf_shard_progress_new(uint64_t number) {
    shf_shard_progress *ticket = calloc(1, sizeof *ticket);
    if (ticket) {
        ticket->refcount = 1;
        ticket->number = number;
    }
    return ticket;
}

shf_shard_progress *shf_shard_progress_next(shf_shard_progress *ticket) {
    if (!ticket->next)
        ticket->next = shf_shard_progress_new(ticket->number + 1);
    return ticket->next;
}

void shf_shard_progress_free(shf_shard_progress *ticket) {
    while (ticket && !--ticket->refcount) {
        shf_shard_progress *next = ticket->next;
        shf_mark_free(ticket->before);
        free(ticket);
        ticket = next;
    }
}

static const shf_open_shard *find_open(const shf_read_mark *mark,
                                       const shf_shard_progress *ticket) {
    for (size_t i = 0; i < mark->count; i++)
        if (mark->open[i].ticket == ticket)
            return &mark->open[i];
    return NULL;
}

bool shf_read_mark_awaits(const shf_read_mark *mark, const shf_shard_progress *ticket) {
    return ticket->number >= mark->waiting->number || find_open(mark, ticket);
}

shf_status shf_ended_add(json_t *list, const shf_shard_progress *ticket, bool spent, uint64_t holes,
                         shf_error *err) {
    uint64_t row[] = {ticket->number, ticket->samples, spent, holes};
    return shf_state_append(list, shf_json_numbers(row, SHF_ENDED_COLUMNS), err);
}

shf_status shf_ended_foretell(shf_shard_progress *oldest, const json_t *state, shf_error *err) {
    const json_t *list = json_object_get(state, "ended");
    shf_shard_progress *ticket = oldest;
    for (size_t i = 0; i < json_array_size(list); i++) {
        uint64_t row[SHF_ENDED_COLUMNS];
        if (shf_state_numbers(row, SHF_ENDED_COLUMNS, json_array_get(list, i), "ended", err) ||
            row[SHF_ENDED_TICKET] - ticket->number > MAX_FORETOLD)
            return shf_state_damaged("ended", err);
        while (ticket && ticket->number < row[SHF_ENDED_TICKET])
            ticket = shf_shard_progress_next(ticket);
        if (!ticket)
            return shf_error_nomem(err);
        ticket->ended = ticket->end_from_state = true;
        ticket->samples = row[SHF_ENDED_SAMPLES];
        ticket->spent |= row[SHF_ENDED_SPENT] != 0;
        ticket->cut = !ticket->spent;
    }
    return json_is_array(list) ? SHF_OK : shf_state_damaged("ended", err);
}

static shf_status describe_ended(const shf_read_mark *self, json_t *list, shf_error *err) {
    shf_status status = SHF_OK;
    for (const shf_shard_progress *each = self->oldest; each && !status; each = each->next) {
        if (each->number >= self->waiting->number && !each->end_from_state)
            continue;
        const shf_open_shard *open = find_open(self, each);
        bool spent = each->spent || (open && each->ended && open->cursor.given == each->samples);
        if ((spent || each->end_from_state) && shf_read_mark_awaits(self, each))
            status = shf_ended_add(list, each, spent, 0, err);
    }
    return status;
}

static shf_status describe(shf_mark *base, json_t *state, shf_error *err) {
    const shf_read_mark *self = (shf_read_mark *)base;
    uint64_t tickets[] = {self->oldest->number, self->waiting->number};
    shf_status status = shf_state_put(state, "tickets", shf_json_numbers(tickets, 2), err);
    if (!status)
        status = shf_state_put(state, "open", json_array(), err);
    for (size_t i = 0; i < self->count && !status; i++) {
        shf_cursor at = self->open[i].cursor;
        uint64_t row[] = {self->open[i].ticket->number, at.given, at.ordinal, at.offset, at.check};
        status = shf_state_append(json_object_get(state, "open"), shf_json_numbers(row, 5), err);
    }
    if (!status)
        status = shf_state_put(state, "ended", json_array(), err);
    return status ? status : describe_ended(self, json_object_get(state, "ended"), err);
}

static void clear(shf_mark *base) {
    shf_shard_progress_free(((shf_read_mark *)base)->oldest);
}

static const shf_mark_kind kind = {"read", describe, clear};

shf_read_mark *shf_read_mark_new(shf_shard_progress *oldest, size_t count) {
    shf_read_mark *mark = shf_mark_after(sizeof *mark + count * sizeof(shf_open_shard), &kind,
                                         shf_mark_ref(oldest->before));
    if (mark) {
        mark->oldest = shf_shard_progress_ref(oldest);
        mark->count = count;
    }
    return mark;
}

const shf_read_mark *shf_read_mark_of(const shf_mark *mark) {
    return mark && mark->kind == &kind ? (const shf_read_mark *)mark : NULL;
}
