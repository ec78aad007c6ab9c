/* Reads a shard from its start as its view has it: only the picked samples, with their side-cars'
 * fields. Streaming, checking and selecting use it. Zeroed, it is ready. */
#pragma once

#include "index/view/join.h"
#include "index/view/picks.h"

typedef struct shf_view_reader {
    bool has_begun, has_checked_size;
    shf_side_file picks;
    uint64_t next; /* the next pick that is wanted; or without picks, the next entry */
    shf_joiner *joiners;
    size_t joiner_count;
} shf_view_reader;

shf_status shf_view_reader_next_in_view(shf_view_reader *reader, shf_grouper *grouper,
                                        shf_sample **out, shf_error *err);

/* shf_grouper_next(), for a shard that may have a view. In a view, a sample's ordinal is that of
 * its entry. A shard of which nothing is picked is not opened. */
static inline shf_status shf_view_reader_next(shf_view_reader *reader, shf_grouper *grouper,
                                              shf_sample **out, shf_error *err) {
    if (SHF_UNLIKELY(grouper->shard->view))
        return shf_view_reader_next_in_view(reader, grouper, out, err);
    return shf_grouper_next(grouper, out, err);
}

/* May be called again. */
void shf_view_reader_close(shf_view_reader *reader);
