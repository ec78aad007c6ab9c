/* Prepares a scan's data for reading bits: removes the zero byte that is stuffed after each 0xFF,
 * and the restart markers, which cut the scan into *intervals* that can be read on their own. */
#pragma once

#include "codec/image/jpeg/header.h"

/* Zeros after the data. They are more than one block can take, so that a reader need check for the
 * end only between blocks. */
enum { SHF_SCAN_PADDING = 256 };

typedef struct shf_jpeg_scan {
    const uint8_t *data;
    const size_t *starts; /* of each interval, and then the end of the last */
} shf_jpeg_scan;

/* The result is in `memory`. Returns SHF_SKIP unless the scan has this many intervals, in order,
 * and the end of the image follows it. */
shf_status shf_jpeg_scan_prepare(shf_jpeg_scan *out, const shf_jpeg_header *header,
                                 size_t intervals, shf_scratch *memory, shf_error *err);
