/* Counts entries, and checks that each of their members lies between the entry's two offsets. */
#include "tar/entry_counter.h"

void shf_entry_counter_restart(shf_entry_counter *counter, uint64_t entry) {
    counter->current = counter->begun = entry;
    counter->is_open = false;
    counter->mismatch = SHF_MISMATCH_NONE;
}

static void set_mismatch(shf_entry_counter *counter, shf_mismatch mismatch, uint64_t entry,
                         uint64_t offset) {
    counter->mismatch = mismatch;
    counter->mismatched_entry = entry;
    counter->mismatch_offset = offset;
}

static void check_member(shf_entry_counter *counter, uint64_t offset, bool is_first) {
    uint64_t entry = counter->current;
    if (entry >= counter->total) {
        set_mismatch(counter, SHF_MISMATCH_MORE_FOLLOW, entry - 1, offset);
        return;
    }
    if (!counter->offsets || entry < counter->first || entry > counter->end)
        return;
    const uint64_t *bounds = counter->offsets + (entry - counter->first);
    if (offset < bounds[0])
        set_mismatch(counter, SHF_MISMATCH_ENDS_EARLY, entry ? entry - 1 : 0, bounds[0]);
    else if (entry < counter->end && offset >= bounds[1] && is_first)
        set_mismatch(counter, SHF_MISMATCH_STARTS_LATE, entry, bounds[0]);
    else if (entry < counter->end && offset >= bounds[1])
        set_mismatch(counter, SHF_MISMATCH_ENDS_LATE, entry, bounds[1]);
}

bool shf_entry_counter_add(shf_entry_counter *counter, const shf_member *member,
                           size_t key_length) {
    shf_buf *key = &counter->key;
    if (member->kind == SHF_MEMBER_BOUNDARY) {
        if (counter->is_open)
            counter->marker_offset = member->offset;
        counter->is_open = false;
        return true;
    }
    bool is_first = !counter->is_open || key_length != key->size ||
                    memcmp(member->name, key->data, key_length) != 0;
    if (is_first) {
        counter->current = counter->begun++;
        counter->is_open = true;
        key->size = 0;
        shf_buf_add(key, member->name, key_length);
    }
    if (!counter->mismatch)
        check_member(counter, member->offset, is_first);
    return !key->failed;
}
