/* Makes views: manifests that pick some of a source's samples. docs/views.md describes them. */
#ifndef SHARDFEED_VIEW_H
#define SHARDFEED_VIEW_H

#include <shardfeed/source.h>
#include <shardfeed/stages.h>

/* The keys to pick. Their text waits in a temporary file, and during a selection each takes 15
 * bytes of memory. One thread uses a set at a time. */
typedef struct shf_key_set shf_key_set;

SHF_API shf_status shf_key_set_new(shf_key_set **out, shf_error *err);
SHF_API void shf_key_set_free(shf_key_set *set);
SHF_API shf_status shf_key_set_add(shf_key_set *set, const char *key, shf_error *err);

/* Adds a number in decimal digits. It also matches a key that has zeros before those. */
SHF_API shf_status shf_key_set_add_number(shf_key_set *set, const char *digits, shf_error *err);

/* Adds the keys of a text file with one on each line, or of an npy file. Either may be compressed.
 */
SHF_API shf_status shf_key_set_read(shf_key_set *set, shf_context *context, const char *url,
                                    shf_error *err);

/* Only the library makes these. With several ranks, the numbers are this rank's until the view has
 * been written, and then those of the whole view. */
typedef struct shf_view_progress {
    uint64_t shards; /* to go through */
    uint64_t done;   /* of those */
    uint64_t kept;   /* of those, how many an earlier run had finished */
    uint64_t samples, picked, bytes;
    bool is_written;         /* the view's manifest exists now */
    uint64_t unmatched_keys; /* once it does: the keys of the set that no sample has */
} shf_view_progress;

/* Which samples to pick: those that pass all that is set here, and the option `where`. All of it is
 * borrowed, and anything but `size` may be NULL. */
typedef struct shf_selection {
    size_t size; /* sizeof(shf_selection) */
    shf_key_set *keys;
    const char *fraction; /* "FROM,TO": the keys whose hash, from 0 to 1, lies in that range */
    const char *key;      /* an expression that those two use in place of the sample's key */

    /* It gets samples as `fields` and the decoding options make them, on the caller's thread, so
     * shards are then read one at a time. An earlier run's work is reused only if that run had the
     * same `keep_version`, and that is not NULL. */
    shf_filter_fn keep;
    const char *keep_version;

    /* Runs on the caller's thread, after each shard and at the end. The progress is lent. */
    void (*progress)(const shf_view_progress *progress, void *user);
    void *user;
} shf_selection;

/* Writes the view NAME.json, whole or not at all, and its files in the folder NAME.view. It follows
 * `threads`, `on-error` and `join`. With `decode`, a sample that cannot be decoded is an error. It
 * does not read again what an interrupted run had finished. Ranks divide the shards and never wait
 * for each other: the last to finish writes the manifest. A view that is at `url` already is
 * replaced; anything else only with `overwrite`. */
SHF_API shf_status shf_view_write(shf_source *source, const char *url,
                                  const shf_selection *selection, shf_error *err);

/* Whether a view or a `join` applies to the shard, so that its URL alone gives other samples. */
SHF_API bool shf_shard_has_view(const shf_shard *shard);

#endif
