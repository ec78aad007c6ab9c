/* Reads one shard as samples. */
#ifndef SHF_TAR_GROUP_H
#define SHF_TAR_GROUP_H

#include "tar/builder.h"
#include "tar/keyset.h"
#include "tar/links.h"

/* How far a shard has been read: the number of samples that it has given, and the last of them. */
typedef struct shf_cursor {
    uint64_t given, ordinal, offset, check;
} shf_cursor;

typedef struct shf_grouper {
    shf_cursor after; /* where to start; the caller may set it before the first sample */
    shf_loss loss;
    uint64_t hidden_members, other_members; /* for the caller to take and reset */
    bool has_borrowed;
    uint64_t ordinal; /* samples begun, this reader's or not */

    shf_shard *shard;
    uint64_t spare_refs;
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
    uint32_t check;  /* likewise */
    bool warned, any_files, damaged;

    /* For picking. */
    shf_buf plain_key;
    uint64_t last_offset; /* of the sample's last member */
} shf_grouper;

/* Borrows its arguments. It opens nothing until the first shf_grouper_next(). */
void shf_grouper_init(shf_grouper *grouper, shf_shard *shard, shf_io *io,
                      const shf_selector *selector, bool may_borrow);

/* May be called again. */
void shf_grouper_close(shf_grouper *grouper);

/* A sample, SHF_END, or an error with its place, whose cost is in `loss`. */
shf_status shf_grouper_next(shf_grouper *self, shf_sample **out, shf_error *err);

/* Opens the shard from its start, if that has not been done. */
shf_status shf_grouper_open(shf_grouper *self, shf_error *err);

/* An index counts samples by the members' own names, whatever the options select or rename. These
 * two go by that rule, on an open archive.
 *
 * The first moves to the next sample's first member, or gives SHF_END. The second takes that
 * sample; or passes over it, if `out` is NULL. SHF_SKIP means that the options leave nothing of it.
 * Damage from `end` on is not its concern, and comes again with the next call. */
shf_status shf_grouper_find(shf_grouper *self, shf_error *err);
shf_status shf_grouper_pick(shf_grouper *self, shf_sample **out, uint64_t end, shf_error *err);

#endif
