/* What a reading job has counted, on its way to the context's counters. */
#ifndef SHF_TAR_READ_STATS_H
#define SHF_TAR_READ_STATS_H

#include "tar/group.h"

typedef struct shf_tally {
    uint64_t bytes_read, hidden, other, read_time, inflate_time, walk_time;
} shf_tally;

/* These two take the counts, and leave zeros. `elapsed` is all the time that the work took. */
static inline void shf_tally_io(shf_tally *tally, shf_io *io, uint64_t elapsed) {
    tally->walk_time += elapsed - io->read_time - io->inflate_time;
    tally->read_time += io->read_time;
    tally->inflate_time += io->inflate_time;
    tally->bytes_read += io->bytes_read;
    io->read_time = io->inflate_time = io->bytes_read = 0;
}

static inline void shf_tally_members(shf_tally *tally, shf_grouper *grouper) {
    tally->hidden += grouper->hidden_members;
    tally->other += grouper->other_members;
    grouper->hidden_members = grouper->other_members = 0;
}

/* On the caller's thread. */
static inline void shf_tally_report(shf_tally *tally, shf_context *context) {
    shf_count(context, SHF_COUNT_BYTES_READ, tally->bytes_read);
    shf_count(context, SHF_COUNT_HIDDEN_MEMBERS, tally->hidden);
    shf_count(context, SHF_COUNT_OTHER_MEMBERS, tally->other);
    shf_count(context, SHF_TIME_READ, tally->read_time);
    shf_count(context, SHF_TIME_INFLATE, tally->inflate_time);
    shf_count(context, SHF_TIME_WALK, tally->walk_time);
    *tally = (shf_tally){0};
}

#endif
