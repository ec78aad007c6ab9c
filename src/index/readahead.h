/* Asks the disk for many scattered samples at once. Reading them one by one would keep only one
 * request for each thread in the disk's queue. */
#pragma once

#include "index/sample_request.h"

/* How many blocks this thread has read from disks. Hits in the page cache do not count. */
uint64_t shf_disk_reads(void);

/* The requests are for one local shard, in order. Errors are ignored; the read reports them. */
void shf_readahead(shf_io *io, shf_sample_request *const *requests, size_t count);
