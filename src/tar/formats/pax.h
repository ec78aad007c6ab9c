/* What extended headers say about the member that follows them. */
#pragma once

#include "tar/formats/sparse.h"

/* An empty name or target overrides nothing. */
typedef struct shf_overrides {
    shf_buf name, target;
    uint64_t size;
    bool has_size;
    bool name_is_final; /* a sparse member's real name wins over `path` */
    shf_sparse sparse;
} shf_overrides;

static inline void shf_overrides_reset(shf_overrides *overrides) {
    overrides->name.size = overrides->target.size = 0;
    overrides->has_size = overrides->name_is_final = false;
    overrides->sparse.active = overrides->sparse.map_in_data = false;
    overrides->sparse.size = overrides->sparse.count = 0;
}

void shf_overrides_free(shf_overrides *overrides);

/* Whether a PAX header's only record is the time. Python's tarfile, and so webdataset, writes such
 * a header before every member. */
static inline bool shf_pax_is_only_time(const char *data, size_t size) {
    return size >= 10 && size < 100 && data[0] == (char)('0' + size / 10) &&
           data[1] == (char)('0' + size % 10) && memcmp(data + 2, " mtime=", 7) == 0 &&
           data[size - 1] == '\n';
}

/* Applies the records of a PAX header to `*out`. */
shf_status shf_pax_parse(shf_overrides *out, const char *data, size_t size, shf_error *err);
