/* Counts entries, and checks that each of their members lies between the entry's two offsets. */
#include "tar/entry_counter.h"

void shf_entry_counter_restart(shf_entry_counter *counter, uint64_t entry) {
    counter->current = counter->begun = entry;
    counter->is_open = false;
    counter->mismatch = SHF_MISMATCH_NONE;
}

void shf_entry_counter_set_mismatch(shf_entry_counter *counter, shf_mismatch mismatch,
                                    uint64_t entry, uint64_t offset) {
    if (counter->mismatch)
        return;
    counter->mismatch = mismatch;
    counter->mismatched_entry = entry;
    counter->mismatch_offset = offset;
}

void shf_entry_counter_close(shf_entry_counter *counter, uint64_t offset) {
    if (counter->is_open)
        counter->marker_offset = offset;
    counter->is_open = false;
}

bool shf_entry_counter_begin(shf_entry_counter *counter, const shf_member *member,
                             size_t key_length) {
    uint64_t entry = counter->current = counter->begun++, offset = member->offset;
    counter->is_open = true;
    counter->current_end = UINT64_MAX;
    if (entry >= counter->total) {
        shf_entry_counter_set_mismatch(counter, SHF_MISMATCH_MORE_FOLLOW, entry - 1, offset);
    } else if (counter->offsets && entry >= counter->first && entry <= counter->end) {
        const uint64_t *bounds = counter->offsets + (entry - counter->first);
        if (entry < counter->end)
            counter->current_end = bounds[1];
        if (offset < bounds[0])
            shf_entry_counter_set_mismatch(counter, SHF_MISMATCH_ENDS_EARLY, entry ? entry - 1 : 0,
                                           bounds[0]);
        else if (offset >= counter->current_end)
            shf_entry_counter_set_mismatch(counter, SHF_MISMATCH_STARTS_LATE, entry, bounds[0]);
    }
    counter->key.size = 0;
    shf_buf_add(&counter->key, member->name, key_length);
    return !counter->key.failed;
}
