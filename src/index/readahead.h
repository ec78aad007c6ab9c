/* Has the disk start on scattered samples all at once. Read one by one, they would keep only one
 * request for each thread in its queue. */
#pragma once

#include "index/sample_request.h"

/* How much this thread has had read from disks so far. Hits in the page cache do not count. */
uint64_t shf_disk_reads(void);

/* The requests are for one local shard, in order. It is only advice, so errors wait for the read.
 */
void shf_readahead(shf_io *io, shf_sample_request *const *requests, size_t count);
