/* Joins side-cars to samples that were read by offset. */
#pragma once

#include "index/indexed_reader.h"

/* The requests are for one shard, in order, and have been read. Those that fail lose their sample.
 */
void shf_indexed_join(shf_indexed_reader *reader, shf_sample_request *const *requests, size_t count,
                      shf_read_stats *stats);
