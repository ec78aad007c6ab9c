/* Recognises compressed data by its first bytes, and has what all decompressors share. */
#include "io/compress/decompress.h"

#include "util/error.h"
#include "util/util.h"

#include <archive.h>

enum { LONGEST_MAGIC = 6 };

static const shf_decompressor bzip2 = {"bzip2", shf_libarchive_decompress_open,
                                       archive_read_support_filter_bzip2, 4 * SHF_MIB},
                              xz = {"xz", shf_libarchive_decompress_open,
                                    archive_read_support_filter_xz, 8 * SHF_MIB},
                              zstd = {"zstd", shf_libarchive_decompress_open,
                                      archive_read_support_filter_zstd, 2 * SHF_MIB},
                              lz4 = {"lz4", shf_libarchive_decompress_open,
                                     archive_read_support_filter_lz4, 8 * SHF_MIB};

static const struct {
    const char *bytes;
    size_t size;
    const shf_decompressor *format;
} magics[] = {
    {"\x1F\x8B", 2, &shf_gzip},           {"BZh", 3, &bzip2},
    {"\xFD\x37\x7A\x58\x5A\x00", 6, &xz}, {"\x28\xB5\x2F\xFD", 4, &zstd},
    {"\x04\x22\x4D\x18", 4, &lz4},        {"\x02\x21\x4C\x18", 4, &lz4},
};

const shf_decompressor *shf_decompressor_detect(const char *data, size_t size) {
    for (size_t i = 0; i < SHF_COUNT_OF(magics); i++)
        if (size >= magics[i].size && memcmp(data, magics[i].bytes, magics[i].size) == 0)
            return magics[i].format;
    bool skippable = size >= 4 && (data[0] & 0xF0) == 0x50 && memcmp(data + 1, "*M\x18", 3) == 0;
    return skippable ? &zstd : NULL; /* pzstd starts with a skippable frame */
}

void *shf_decompressor_stream_new(size_t size, const shf_stream_ops *ops, shf_input *source) {
    shf_stream *stream = shf_stream_create(size, ops, source->stream->io);
    if (!stream) {
        shf_input_close(source);
        return NULL;
    }
    stream->rereadable = source->stream->rereadable;
    stream->remote = source->stream->remote;
    return stream;
}

shf_status shf_decompressor_next_frame(const shf_decompressor *format, shf_input *source,
                                       shf_error *err) {
    size_t size, zeros;
    do {
        if (!source->ended)
            SHF_TRY(shf_input_peek(source, LONGEST_MAGIC, err));
        size = shf_input_available(source);
        zeros = 0;
        while (zeros < size && !shf_input_data(source)[zeros])
            zeros++;
        shf_input_consume(source, zeros);
    } while (zeros);
    if (!size)
        return SHF_END;
    if (shf_decompressor_detect(shf_input_data(source), size) == format)
        return SHF_OK;
    if (size < LONGEST_MAGIC)
        return shf_decompressor_truncated(format->name, err);
    return shf_decompressor_damaged(format->name, "other bytes follow its end", err);
}

shf_status shf_decompressor_truncated(const char *name, shf_error *err) {
    return shf_fail(err, SHF_ERR_TRUNCATED,
                    "the %s data is truncated; copy or download the shard again", name);
}

shf_status shf_decompressor_damaged(const char *name, const char *reason, shf_error *err) {
    return shf_fail(err, SHF_ERR_FORMAT,
                    "the %s data is damaged (%s), and samples before this point may be too; copy "
                    "or download the shard again",
                    name, reason);
}
