/* Estimates the memory that a listed shard takes. */
#include "shards/shard_info.h"

#include "util/util.h"

#include <archive.h>

uint64_t shf_shard_picked_bytes(shf_shard_info info, uint64_t bytes) {
    if (!info.is_view)
        return bytes;
    return __extension__(uint64_t)((unsigned __int128)bytes * info.samples /
                                   shf_max(info.entries, 1));
}

uint64_t shf_shard_estimated_bytes(shf_shard_info info) {
    if (info.size == SHF_UNKNOWN)
        return shf_mul_capped(info.samples, 128 * SHF_KIB);
    return shf_shard_picked_bytes(info, shf_mul_capped(info.size, info.sequential ? 4 : 1));
}

uint64_t shf_shard_real_bytes(shf_shard_info info) {
    return info.uncompressed_size ? shf_shard_picked_bytes(info, info.uncompressed_size)
                                  : shf_shard_estimated_bytes(info);
}

/* A decompressor's buffers for its output, at the format's default level. */
static uint64_t history_bytes(int compression) {
    switch (compression) {
    case ARCHIVE_FILTER_NONE:
    case ARCHIVE_FILTER_GZIP:
        return 0;
    case ARCHIVE_FILTER_ZSTD:
        return 2816 * SHF_KIB;
    default:
        return 8 * SHF_MIB;
    }
}

uint64_t shf_shard_open_bytes(shf_shard_info info) {
    if (!info.sequential)
        return 0;
    uint64_t buffers = 256 * SHF_KIB;
    return buffers + shf_min(history_bytes(info.compression), shf_shard_real_bytes(info));
}
