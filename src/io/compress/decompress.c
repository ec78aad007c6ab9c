/* Recognises compressed data by its first bytes, and words the errors that all filters share. */
#include "io/compress/decompress.h"

#include "util/error.h"
#include "util/util.h"

#include <archive.h>

enum { GZIP, BZIP2, XZ, ZSTD, LZ4, LONGEST_MAGIC = 6 };

static const shf_decompressor filters[] = {
    [GZIP] = {"gzip", shf_gzip_open, NULL},
    [BZIP2] = {"bzip2", shf_libarchive_decompress_open, archive_read_support_filter_bzip2},
    [XZ] = {"xz", shf_libarchive_decompress_open, archive_read_support_filter_xz},
    [ZSTD] = {"zstd", shf_libarchive_decompress_open, archive_read_support_filter_zstd},
    [LZ4] = {"lz4", shf_libarchive_decompress_open, archive_read_support_filter_lz4},
};

static const struct {
    const char *bytes;
    size_t size;
    int filter;
} magics[] = {
    {"\x1F\x8B", 2, GZIP},
    {"BZh", 3, BZIP2},
    {"\xFD\x37\x7A\x58\x5A\x00", 6, XZ},
    {"\x28\xB5\x2F\xFD", 4, ZSTD},
    {"\x04\x22\x4D\x18", 4, LZ4},
    {"\x02\x21\x4C\x18", 4, LZ4},
};

const shf_decompressor *shf_decompressor_detect(const char *data, size_t size) {
    for (size_t i = 0; i < SHF_COUNT_OF(magics); i++)
        if (size >= magics[i].size && memcmp(data, magics[i].bytes, magics[i].size) == 0)
            return &filters[magics[i].filter];
    bool skippable = size >= 4 && (data[0] & 0xF0) == 0x50 && memcmp(data + 1, "*M\x18", 3) == 0;
    return skippable ? &filters[ZSTD] : NULL; /* pzstd starts with a skippable frame */
}

shf_status shf_decompressor_next_frame(const shf_decompressor *filter, shf_input *source,
                                       shf_error *err) {
    for (;;) {
        shf_status status = shf_input_peek(source, LONGEST_MAGIC, err);
        size_t size = shf_input_available(source), zeros = 0;
        if (status || !size)
            return status ? status : SHF_END;
        const char *data = shf_input_data(source);
        while (zeros < size && !data[zeros])
            zeros++;
        if (!zeros && shf_decompressor_detect(data, size) == filter)
            return SHF_OK;
        if (!zeros && size < LONGEST_MAGIC)
            return shf_decompressor_truncated(filter, err);
        if (!zeros)
            return shf_decompressor_damaged(filter, "other bytes follow its end", err);
        shf_input_consume(source, zeros);
    }
}

shf_status shf_decompressor_truncated(const shf_decompressor *filter, shf_error *err) {
    return shf_fail(err, SHF_ERR_TRUNCATED,
                    "the %s data is truncated; copy or download the shard again", filter->name);
}

shf_status shf_decompressor_damaged(const shf_decompressor *filter, const char *reason,
                                    shf_error *err) {
    return shf_fail(err, SHF_ERR_FORMAT,
                    "the %s data is damaged (%s), and samples before this point may be too; copy "
                    "or download the shard again",
                    filter->name, reason);
}
