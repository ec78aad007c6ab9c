/* Collects a reading job's counts on its own thread, to add to the context's counters later. */
#pragma once

#include "tar/group.h"

typedef struct shf_read_stats {
    uint64_t hidden, other; /* members that belong to no sample; see shf_name_kind */
    uint64_t bytes_read, read_time, inflate_time, walk_time;
} shf_read_stats;

/* These two move counts into `stats`, and zero their source. `elapsed` is the work's total time. */
static inline void shf_read_stats_io(shf_read_stats *stats, shf_io *io, uint64_t elapsed) {
    stats->walk_time += elapsed - io->read_time - io->inflate_time;
    stats->read_time += io->read_time;
    stats->inflate_time += io->inflate_time;
    stats->bytes_read += io->bytes_read;
    io->read_time = io->inflate_time = io->bytes_read = 0;
}

static inline void shf_read_stats_members(shf_read_stats *stats, shf_grouper *grouper) {
    stats->hidden += grouper->hidden_members;
    stats->other += grouper->other_members;
    grouper->hidden_members = grouper->other_members = 0;
}

/* Adds the counts to the context's, and zeroes them. Call it only on the user's thread. */
static inline void shf_read_stats_report(shf_read_stats *stats, shf_context *context) {
    shf_count(context, SHF_COUNT_BYTES_READ, stats->bytes_read);
    shf_count(context, SHF_COUNT_HIDDEN_MEMBERS, stats->hidden);
    shf_count(context, SHF_COUNT_OTHER_MEMBERS, stats->other);
    shf_count(context, SHF_TIME_READ, stats->read_time);
    shf_count(context, SHF_TIME_INFLATE, stats->inflate_time);
    shf_count(context, SHF_TIME_WALK, stats->walk_time);
    *stats = (shf_read_stats){0};
}
