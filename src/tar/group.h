/* The grouper: reads one shard as samples. Streaming, reading by plan, indexing and checking all
 * use it, so they agree on what a sample is and on what is wrong with one. */
#pragma once

#include "io/mirrors.h"
#include "tar/builder.h"
#include "tar/entry_counter.h"
#include "tar/keyset.h"
#include "tar/links.h"

/* How far a shard has been read: the number of samples that it has yielded, and the ordinal, the
 * offset and the key's hash of the last of them. */
typedef struct shf_cursor {
    uint64_t given, ordinal, offset, check;
} shf_cursor;

typedef enum shf_grouper_state {
    SHF_GROUPER_NO_KEY,   /* at the start, or after a jump */
    SHF_GROUPER_BETWEEN,  /* after an end marker */
    SHF_GROUPER_BUILDING, /* a sample */
    SHF_GROUPER_SKIPPING  /* the rest of a sample that has failed, or that is not wanted */
} shf_grouper_state;

typedef struct shf_grouper {
    /* The user may set these before the first sample. */
    shf_cursor after;           /* where to resume */
    shf_entry_counter *entries; /* when reading by an index: chooses the samples; else NULL */
    shf_link_table *links;      /* `own_links`, unless other groupers read the shard too */
    bool may_borrow;            /* neighbours may share the block that they were read into */
    bool warned;                /* of a key that came back; setting it turns that check off */
    size_t max_keys;            /* that it remembers for that check */
    uint64_t pause_above; /* it pauses before a large payload takes a sample above this size */

    /* For a view, without `entries`: a sample's ordinal is that of its entry, whatever the options
     * do to members, and only the samples from `wanted_from` on are built. That may change. */
    uint64_t wanted_from;
    bool by_entry;

    /* Results. */
    shf_loss loss;                          /* what the last error cost */
    uint64_t ordinal;                       /* how many samples have begun, wanted or not */
    uint64_t hidden_members, other_members; /* for the user to take and reset */
    uint64_t paused_at; /* if not 0, the sample needs a `pause_above` of at least this */
    bool has_borrowed, has_renamed_keys;
    bool has_stray_bytes; /* after the compressed data; their warning has been returned */

    shf_shard *shard;
    uint64_t spare_refs; /* on the shard, for samples to come */
    shf_io *io;
    const char *url; /* that the archive was opened at */
    shf_archive *archive;
    shf_link_table own_links;
    shf_link_reader link_reader;
    shf_builder builder;
    shf_entry_counter own_entries; /* with `by_entry` */
    shf_keyset keys;
    shf_select_scratch scratch;

    /* The member that the archive stands on. */
    bool pending;     /* it has not been dealt with yet */
    bool is_ignored;  /* it belongs to no sample */
    const char *name; /* after `rename` */
    size_t name_length, key_length;

    shf_grouper_state state;
    uint64_t offset;        /* of the present sample */
    uint32_t check;         /* likewise */
    uint64_t marker_offset; /* of the last end marker */
    bool any_files, damaged;
} shf_grouper;

/* Borrows its arguments. It opens nothing until the first shf_grouper_next(). */
void shf_grouper_init(shf_grouper *grouper, shf_shard *shard, shf_io *io,
                      const shf_selector *selector, bool may_borrow);

/* May be called again. */
void shf_grouper_close(shf_grouper *grouper);

/* Opens the shard from its start, if that has not been done. */
shf_status shf_grouper_open(shf_grouper *self, shf_error *err);

/* Returns a sample; SHF_END; SHF_AGAIN where `entries` or `pause_above` asks for a pause; or an
 * error with its location, whose cost is in `loss`. Reading can go on unless that is
 * SHF_LOSS_SHARD. */
shf_status shf_grouper_next(shf_grouper *self, shf_sample **out, shf_error *err);

/* Moves to the start of an entry, and forgets what came before. It works after any error. */
shf_status shf_grouper_jump(shf_grouper *self, uint64_t entry, uint64_t offset, shf_error *err);

/* Returns the sample that is being built, for a user who knows from elsewhere that it is whole. */
shf_status shf_grouper_finish_sample(shf_grouper *self, shf_sample **out, shf_error *err);

/* shf_try_mirrors() on a shard's URLs. The shard remembers the one that worked. */
shf_status shf_shard_try_mirrors(shf_shard *shard, shf_io *io, shf_mirror_fn attempt, void *user,
                                 shf_error *err);

/* The warning for zeros, from this offset on, that no tar writer would have put there. */
void shf_error_unusual_zeros(shf_error *err, uint64_t from);
