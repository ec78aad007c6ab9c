/* Reads and writes whole objects, such as checkpoints, at any URL; and adds URL schemes.
 * docs/storage.md lists the schemes. Options and cancellation come from the context. */
#ifndef SHARDFEED_OBJECT_H
#define SHARDFEED_OBJECT_H

#include <shardfeed/context.h>

/* Each is used by one thread at a time, and keeps its context alive. */
typedef struct shf_object shf_object;
typedef struct shf_upload shf_upload;

/* `url` is taken as it is, not as a pattern. The cache is not used, so the bytes are current. */
SHF_API shf_status shf_object_open(shf_object **out, shf_context *context, const char *url,
                                   shf_error *err);
SHF_API void shf_object_free(shf_object *object);

/* Returns the size in bytes, or SHF_UNKNOWN. */
SHF_API uint64_t shf_object_size(const shf_object *object);

/* Reads `size` bytes from `offset`; `*got` is fewer only at the end. Reading in order is fastest.
 * A pipe, or a server that ignores ranges, cannot go back. */
SHF_API shf_status shf_object_read(shf_object *object, uint64_t offset, void *out, size_t size,
                                   size_t *got, shf_error *err);

/* `attributes` is NULL, or a NULL-terminated list of "NAME=VALUE" to store with the object. An
 * existing object is replaced only with the `overwrite` option. */
SHF_API shf_status shf_upload_open(shf_upload **out, shf_context *context, const char *url,
                                   const char *const *attributes, shf_error *err);

/* After an error, every later call returns the same error. */
SHF_API shf_status shf_upload_write(shf_upload *upload, const void *data, size_t size,
                                    shf_error *err);

/* Makes the object appear, whole. */
SHF_API shf_status shf_upload_commit(shf_upload *upload, shf_error *err);

/* Without a commit, leaves no object. */
SHF_API void shf_upload_free(shf_upload *upload);

/* Collects the objects that match a wildcard. It is borrowed for one call of a scheme's `list`. */
typedef struct shf_listing shf_listing;

/* Offers an object's whole URL, which is copied if it matches. */
SHF_API shf_status shf_listing_add(shf_listing *listing, const char *url, shf_error *err);

/* A scheme of your own. Its functions may run on any thread, for several handles at once. `err` is
 * never NULL. */
typedef struct shf_scheme {
    size_t size;      /* sizeof(shf_scheme) */
    const char *name; /* the NAME of "NAME://...", in lower case */
    void *user;

    /* Opens the whole `url`. If it sets `*size`, reads may come at any offset; if not, in order. */
    shf_status (*open)(void **handle, uint64_t *size, const char *url, void *user, shf_error *err);

    /* Reads up to `size` bytes, and sets `*got`. 0 bytes means the end. */
    shf_status (*read)(void *handle, uint64_t offset, void *out, size_t size, size_t *got,
                       shf_error *err);

    /* These three are NULL in a scheme that cannot be written. */
    shf_status (*create)(void **handle, const char *url, const char *const *attributes, void *user,
                         shf_error *err);
    shf_status (*write)(void *handle, const void *data, size_t size, shf_error *err);
    shf_status (*commit)(void *handle, shf_error *err);

    /* Frees a handle from `open` or `create`. An uncommitted write must leave no object. */
    void (*close)(void *handle);

    /* Each of the rest may be NULL. */

    /* Calls shf_listing_add() for every object whose URL starts with `prefix`, at any depth and in
     * any order; offering others does no harm. Without it, *, ? and [ are plain characters. */
    shf_status (*list)(shf_listing *listing, const char *prefix, void *user, shf_error *err);

    /* Returns text that changes whenever the object is replaced, as an ETag does; or NULL. It is
     * called right after `open`, and need be valid only until the next call with that handle.
     * Without it, a replaced object is noticed only if its size differs. */
    const char *(*version)(void *handle);

    /* Returns when the opened object was last written, in seconds since 1970; or 0. Reading by plan
     * rereads the preceding sample unless this shows that a shard is older than its offsets. */
    int64_t (*modified)(void *handle);

    /* Called before `create`, unless `overwrite` is set. Without it, nothing stops `create` from
     * replacing an object. */
    shf_status (*exists)(bool *out, const char *url, void *user, shf_error *err);
} shf_scheme;

/* Copies the scheme, for the rest of the process's life. It replaces any other scheme of the same
 * name, built in or not. Safe from any thread. */
SHF_API shf_status shf_scheme_register(const shf_scheme *scheme, shf_error *err);

#endif
