/* Reads one shard as samples. */
#ifndef SHF_TAR_GROUP_H
#define SHF_TAR_GROUP_H

#include "tar/builder.h"
#include "tar/keyset.h"
#include "tar/links.h"

/* What an error from shf_grouper_next() has cost. */
typedef enum shf_loss {
    SHF_LOSS_NONE,   /* it is only a warning */
    SHF_LOSS_SAMPLE, /* reading can go on */
    SHF_LOSS_SHARD
} shf_loss;

typedef struct shf_grouper {
    shf_loss loss;
    uint64_t hidden_members, other_members; /* for the caller to take and reset */
    bool has_borrowed;
    uint64_t ordinal; /* samples begun, this reader's or not */

    shf_shard *shard;
    uint64_t spare_holds;
    shf_io *io;
    bool may_borrow; /* neighbouring samples may share the block that they were read into */
    shf_archive *archive;
    shf_links *links;
    shf_builder builder;
    shf_keyset keys;
    shf_select_scratch scratch;

    /* The member that the archive stands on, if it has not been taken yet. */
    const char *name;
    size_t name_length, key_length;
    bool pending;

    enum { SHF_NO_SAMPLE, SHF_BUILDING, SHF_PASSING } state;
    uint64_t offset; /* of the sample */
    bool warned, any_files, damaged;
} shf_grouper;

/* Borrows its arguments. It opens nothing until the first shf_grouper_next(). */
void shf_grouper_init(shf_grouper *grouper, shf_shard *shard, shf_io *io,
                      const shf_selector *selector, bool may_borrow);

/* May be called again. */
void shf_grouper_close(shf_grouper *grouper);

/* A sample, SHF_END, or an error with its place, whose cost is in `loss`. */
shf_status shf_grouper_next(shf_grouper *self, shf_sample **out, shf_error *err);

#endif
