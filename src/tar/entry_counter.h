/* Follows a shard's entries while the grouper walks it, and checks them against their offsets.
 *
 * An entry is what an index counts: a run of members whose own names have one key. Each entry is a
 * sample, unless `rename`, `include` or `exclude` join entries or leave nothing of one. A sample
 * then belongs to the entry in which its first member lies. */
#pragma once

#include "tar/formats/archive.h"

#define SHF_NO_ENTRY UINT64_MAX

/* How an entry can disagree with the index. */
typedef enum shf_mismatch {
    SHF_MISMATCH_NONE,
    SHF_MISMATCH_STARTS_LATE,
    SHF_MISMATCH_ENDS_EARLY,
    SHF_MISMATCH_ENDS_LATE,
    SHF_MISMATCH_MORE_FOLLOW
} shf_mismatch;

typedef struct shf_entry_counter {
    /* What the grouper's user wants: the sample of this entry, or of SHF_NO_ENTRY; and a pause once
     * the entry `pause_at` has been reached. */
    uint64_t wanted, pause_at;

    /* What the index says. offsets[0] is the start of entry `first`, and the last offset is the end
     * of the entry before `end`. Other entries are not checked. */
    const uint64_t *offsets;
    uint64_t first, end;
    uint64_t total; /* of the shard, or SHF_UNKNOWN */

    uint64_t current;     /* the entry that the archive stands in */
    uint64_t begun;       /* the number of the next entry to begin */
    bool is_open;         /* the current entry has a member, and no end marker has followed it */
    bool at_first_member; /* of the current entry */
    shf_buf key;
    uint64_t current_end;   /* its members must start before this offset */
    uint64_t marker_offset; /* of the end marker that closed an entry last */

    /* The first disagreement. */
    shf_mismatch mismatch;
    uint64_t mismatched_entry, mismatch_offset;
} shf_entry_counter;

/* The archive has moved to the start of `entry`. */
void shf_entry_counter_restart(shf_entry_counter *counter, uint64_t entry);

/* Counts an end marker. */
void shf_entry_counter_close(shf_entry_counter *counter, uint64_t offset);

/* The two slow cases of shf_entry_counter_add(). */
bool shf_entry_counter_begin(shf_entry_counter *counter, const shf_member *member,
                             size_t key_length);
void shf_entry_counter_set_mismatch(shf_entry_counter *counter, shf_mismatch mismatch,
                                    uint64_t entry, uint64_t offset);

/* Counts a member whose own key is so long. Returns false when out of memory. */
static inline bool shf_entry_counter_add(shf_entry_counter *counter, const shf_member *member,
                                         size_t key_length) {
    counter->at_first_member = !counter->is_open || key_length != counter->key.size ||
                               memcmp(member->name, counter->key.data, key_length) != 0;
    if (counter->at_first_member)
        return shf_entry_counter_begin(counter, member, key_length);
    if (member->offset >= counter->current_end)
        shf_entry_counter_set_mismatch(counter, SHF_MISMATCH_ENDS_LATE, counter->current,
                                       counter->current_end);
    return true;
}
