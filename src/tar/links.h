/* Finds the data of a link by reading the shard again. A shard with no link pays nothing. */
#pragma once

#include "tar/formats/archive.h"
#include "util/hash_table.h"

/* A link, and the earlier file that it stands for. Offsets are those of headers. */
typedef struct shf_link {
    uint64_t offset, target_offset, size;
} shf_link;

/* All of a shard's links, found in one scan when the first is met. Threads may share it. */
typedef struct shf_link_table {
    pthread_mutex_t lock;
    const char *url; /* borrowed; NULL until the scan, after which nothing changes */
    shf_identity identity;
    shf_link *links; /* by offset */
    size_t count, capacity;
    uint64_t scanned_to;
    shf_error *error; /* what stopped the scan there, or NULL */
} shf_link_table;

#define SHF_NO_LINKS ((shf_link_table){.lock = PTHREAD_MUTEX_INITIALIZER})
void shf_link_table_free(shf_link_table *table);

/* Finds the link that `archive`, which was opened at `url`, stands on. The file system is never
 * consulted. */
shf_status shf_link_table_find(shf_link *out, shf_link_table *table, const shf_archive *archive,
                               shf_io *io, const char *url, shf_error *err);

/* One thread's means of reading targets from one shard. Zeroed, it is ready. */
typedef struct shf_link_reader {
    bool by_span; /* the shard is a plain tar, of which only each target is to be fetched */
    shf_archive *archive;
    uint64_t next_offset; /* the archive can reach members from here on without seeking */
    shf_buf kept;         /* targets, which in a compressed shard are costly to reach twice */
    shf_hash_table kept_at;
} shf_link_reader;

/* Leaves it ready for another shard. */
void shf_link_reader_close(shf_link_reader *reader);

/* `url` may be another mirror than the one that was scanned. */
shf_status shf_link_read(void *out, shf_link_reader *reader, const shf_link_table *table,
                         shf_link link, shf_io *io, const char *url, shf_error *err);
