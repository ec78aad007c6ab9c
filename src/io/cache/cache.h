/* The cache of remote shards, which all of a machine's processes share. docs/storage.md describes
 * its files and its policy. */
#pragma once

#include "io/location.h"

#include <limits.h>

#define SHF_CACHE_WHOLE ".whole"
#define SHF_CACHE_PARTIAL ".partial"
#define SHF_CACHE_TOTAL ".total" /* after the name of the entries' folder */

/* A name is FAMILY-IDENTITY, in hex. A family is the shards whose names differ only in numbers. */
enum { SHF_FAMILY_DIGITS = 8, SHF_CACHE_NAME_LENGTH = SHF_FAMILY_DIGITS + 1 + 64 };

typedef struct shf_cache_entry {
    /* A path that has been cut to fit is still too long for the system, so it names nothing. */
    char folder[PATH_MAX + 1], whole[PATH_MAX + 1], partial[PATH_MAX + 1];
    char name[SHF_CACHE_NAME_LENGTH + 1];
} shf_cache_entry;

/* Computes an entry's paths. `kind` separates one URL's entries: "shard", "spans", "offsets" or
 * "text". */
shf_status shf_cache_entry_init(shf_cache_entry *entry, const shf_location *location,
                                const char *kind, const shf_config *config, shf_error *err);

/* Returns the partial file's descriptor, locked and empty; or -1 with errno, which is EWOULDBLOCK
 * if another reader has the lock. A process that dies releases the lock, and the next reader takes
 * over. */
int shf_cache_lock_partial(shf_cache_entry *entry);

/* The same for an entry that is quick to write, waiting up to a second for the lock. Besides
 * another writer, a scan may hold it, and may remove a new partial file that is not locked yet. */
int shf_cache_wait_for_partial(shf_cache_entry *entry);

/* Syncs the partial file `fd` and renames it to the whole entry, if `code` is 0. Otherwise, or if
 * that fails, removes the file. Returns `code` or the new errno. */
int shf_cache_publish(const shf_cache_entry *entry, int fd, int code);

/* Writes `tail` at `offset` of the empty partial file `fd`, and publishes it. No scan sees the file
 * in between, when its size would overstate its space. Returns 0 or an errno. */
int shf_cache_publish_sparse(const shf_cache_entry *entry, int fd, const void *tail, size_t size,
                             uint64_t offset);

/* Reads at least one byte of an entry, from `position` and before `end`. */
shf_status shf_cache_read(int fd, const struct iovec *iov, uint64_t position, uint64_t end,
                          size_t *got, shf_error *err);

/* Opens a complete entry. Returns whether it exists. */
bool shf_cache_open_whole(shf_stream **out, shf_io *io, const shf_cache_entry *entry,
                          const shf_location *location);

/* Takes the space for `size` more bytes at `offset` of the entry's file `fd`, evicting other
 * entries to keep within the limit. Returns 0, an errno, or -1 if the policy keeps the existing
 * entries instead. */
int shf_cache_reserve(shf_context *context, const shf_cache_entry *entry, int fd, uint64_t offset,
                      uint64_t size);

/* If `code` is an errno, records it; the user's thread then warns once that the cache failed. */
void shf_cache_report_error(shf_context *context, int code);

/* Opens a location through the cache. If the cache fails, the object is read without it. */
shf_status shf_cache_open(shf_stream **out, shf_io *io, shf_location *location, shf_error *err);

/* The same for `io`'s span: only the blocks that are read are fetched, from `url`, and stored. */
shf_status shf_cache_open_span(shf_stream **out, shf_io *io, const shf_location *location,
                               const char *url, shf_error *err);

/* Streams an object while storing it. Takes over `*location` and `fd`, the locked partial file. */
shf_status shf_cache_fill(shf_stream **out, shf_io *io, const shf_cache_entry *entry,
                          shf_location *location, int fd, shf_error *err);

/* Removes a shard that has been replaced or turned out to be damaged, so that it is fetched again
 * next time. */
void shf_cache_remove(shf_io *io, const char *url);

/* Store and load small data about a URL that is not local. Each returns whether it succeeded. */
bool shf_cache_store(shf_io *io, const char *url, const char *kind, const void *data, size_t size);
bool shf_cache_load(shf_buf *out, shf_io *io, const char *url, const char *kind);

/* If `status` is SHF_OK, stores `text`, a remote spec or listing. If `status` says that the server
 * could not be reached, loads the stored copy into `text`, warns, and returns SHF_OK. */
shf_status shf_cache_fallback(shf_buf *text, shf_io *io, const char *url, shf_status status,
                              shf_error *err);
