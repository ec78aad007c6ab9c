/* The check of one shard. */
#pragma once

#include "index/for_each_shard.h"
#include "tar/select.h"
#include "tools/check/fields.h"

#include <shardfeed/decode.h>

/* An error in compact form, since a shard may have one for every sample. */
typedef struct shf_finding {
    struct shf_finding *next;
    shf_status status;
    int64_t offset;
    bool is_error;
    char text[]; /* the URL, the member and the message, each with a zero byte after it */
} shf_finding;

typedef struct shf_shard_check {
    shf_shard_task base;
    const shf_selector *selector;
    shf_decoder *decoder; /* may be NULL */

    shf_finding *first, *last;
    uint64_t memory, omitted; /* the findings' bytes; how many were dropped at the limit */
    shf_field_table fields;
    bool whole;
    bool uncompared; /* it has a count or offsets, which the options make useless */
    uint64_t hidden_members, other_members;
    uint64_t samples; /* those with an error included */
} shf_shard_check;

/* Its problems become findings. It fails only if the check cannot go on. */
shf_status shf_check_shard(shf_shard_task *task, shf_io *io, shf_error *err);
void shf_shard_check_clear(shf_shard_task *task);
void shf_finding_expand(shf_error *out, const shf_finding *finding);
