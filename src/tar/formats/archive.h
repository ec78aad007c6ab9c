/* Reads the members of an archive, whatever its format. */
#pragma once

#include "io/buffered_reader.h"

typedef enum shf_member_kind {
    SHF_MEMBER_FILE,
    SHF_MEMBER_HARD_LINK,
    SHF_MEMBER_SYMLINK,
    SHF_MEMBER_OTHER,   /* a directory, a device, ... */
    SHF_MEMBER_BOUNDARY /* no member: the end of one archive, though another may be joined to it */
} shf_member_kind;

/* The strings are valid until the next member. */
typedef struct shf_member {
    shf_member_kind kind;
    const char *name;
    size_t name_length;
    const char *target; /* of a link */
    uint64_t size;      /* of a file, holes included */
    uint64_t offset;    /* of its first header */
} shf_member;

typedef struct shf_archive shf_archive;

/* After an error an archive can only be closed. Errors do not say where they arose; the caller adds
 * that, from `error_offset` and `member.name`. */
typedef struct shf_archive_ops {
    /* Skips the rest of this member and moves to the next. A boundary always comes before SHF_END.
     * If an error follows the end of an archive, the boundary is returned first. */
    shf_status (*next)(shf_archive *self, shf_error *err);

    /* Reads the whole of a file member, once. */
    shf_status (*read)(shf_archive *self, void *out, shf_error *err);

    /* An alternative to `read` without a copy, like shf_input_lend(). May be NULL. */
    shf_status (*lend)(shf_archive *self, void **block, const char **data, shf_error *err);

    /* Moves so that `next` finds the member at `offset`. Only forward, unless `seekable`. */
    shf_status (*jump)(shf_archive *self, uint64_t offset, shf_error *err);

    void (*close)(shf_archive *self);
} shf_archive_ops;

enum { SHF_MAX_COMPRESSION_LAYERS = 4 };

struct shf_archive {
    const shf_archive_ops *ops;
    shf_member member;
    uint64_t error_offset;
    uint64_t stored_size;  /* of the file, compressed or not; or SHF_UNKNOWN */
    shf_identity identity; /* of that file */

    /* Valid after SHF_END. For a zip, the members' sizes and a tar header for each. */
    uint64_t uncompressed_size;

    uint64_t held_bytes; /* about what its decompressors and a stream that cannot reopen hold */
    bool rereadable, seekable;
    bool plain;     /* an uncompressed tar that is not in a pipe, so that it can have offsets */
    bool may_wait;  /* for a pipe or a network */
    bool suspect;   /* it had zeros that no tar writer would have put there; the caller clears it */
    bool cut_short; /* the stream is known to end before this member does */
    shf_stream
        *decompressors[SHF_MAX_COMPRESSION_LAYERS]; /* borrowed; NULL where there are fewer */
};

/* Opens a URL, and recognises the compression and the format from the content. */
shf_status shf_archive_open(shf_archive **out, shf_io *io, const char *url, shf_error *err);
void shf_archive_close(shf_archive *archive);

/* At the archive's end: returns how many stray bytes followed its compressed data, once. */
uint64_t shf_archive_take_stray_bytes(shf_archive *archive);

/* Each takes over `*source`, which it zeroes, even on failure. */
shf_status shf_tar_open(shf_archive **out, shf_input *source, shf_error *err);
shf_status shf_zip_open(shf_archive **out, shf_input *source, shf_error *err);

/* Calls shf_input_seek_span() on the input of an archive from shf_tar_open(), and resets it. */
void shf_tar_seek_span(shf_archive *archive, uint64_t offset, size_t size, bool alone);

shf_status shf_name_too_long(const shf_config *config, shf_error *err);
