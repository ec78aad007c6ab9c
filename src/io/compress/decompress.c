/* Recognises compressed data by its first bytes, and has what all decompressors share. */
#include "io/compress/decompress.h"

#include "util/error.h"
#include "util/util.h"

#include <archive.h>

enum { LZMA_SIGNATURE_SIZE = 14, LONGEST_SIGNATURE = LZMA_SIGNATURE_SIZE };

#define THROUGH_LIBARCHIVE(name, command, filter, mebibytes)                                       \
    {                                                                                              \
        name, command, shf_libarchive_decompress_open, archive_read_support_filter_##filter,       \
            (mebibytes)*SHF_MIB                                                                    \
    }

static const shf_decompressor bzip2 = THROUGH_LIBARCHIVE("bzip2", "bzip2 -dc", bzip2, 4);
static const shf_decompressor xz = THROUGH_LIBARCHIVE("xz", "xz -dc", xz, 8);
static const shf_decompressor lzma = THROUGH_LIBARCHIVE("lzma", "xz -dc", lzma, 8);
static const shf_decompressor lzip = THROUGH_LIBARCHIVE("lzip", "lzip -dc", lzip, 8);
static const shf_decompressor zstd = THROUGH_LIBARCHIVE("zstd", "zstd -dc", zstd, 2);
static const shf_decompressor lz4 = THROUGH_LIBARCHIVE("lz4", "lz4 -dc", lz4, 8);
static const shf_decompressor lzop = THROUGH_LIBARCHIVE("lzop", "lzop -dc", lzop, 1);
static const shf_decompressor lzw = THROUGH_LIBARCHIVE("compress", "gzip -dc", compress, 1);
static const shf_decompressor uuencode = THROUGH_LIBARCHIVE("uuencode", "uudecode -o -", uu, 1);

static shf_status refuse(shf_stream **out, const shf_decompressor *format, shf_input *source,
                         shf_error *err) {
    *out = NULL;
    shf_input_close(source);
    return shf_decompressor_unsupported(format, err);
}

/* These are only recognised. For the first two, libarchive would run a program. */
static const shf_decompressor lrzip = {"lrzip", "lrzcat", refuse, NULL, 0};
static const shf_decompressor grzip = {"grzip", "grzip -d <", refuse, NULL, 0};
static const shf_decompressor bzip3 = {"bzip3", "bzip3 -dc", refuse, NULL, 0};
static const shf_decompressor snappy = {"Snappy or S2", "s2d -c", refuse, NULL, 0};
static const shf_decompressor lzfse = {"LZFSE", "lzfse -decode -i", refuse, NULL, 0};
static const shf_decompressor pack = {"pack", "gzip -dc", refuse, NULL, 0};
static const shf_decompressor bare_zlib = {"zlib", "pigz -dc <", refuse, NULL, 0};

#define MAGIC(text) text, sizeof(text) - 1

static const struct {
    const char *bytes;
    size_t size;
    const shf_decompressor *format;
} magics[] = {
    {MAGIC("\x1F\x8B"), &shf_gzip},
    {MAGIC("BZh"), &bzip2},
    {MAGIC("\xFD\x37\x7A\x58\x5A\x00"), &xz},
    {MAGIC("\x28\xB5\x2F\xFD"), &zstd},
    {MAGIC("\x04\x22\x4D\x18"), &lz4},
    {MAGIC("\x02\x21\x4C\x18"), &lz4},
    {MAGIC("LZIP"), &lzip},
    {MAGIC("\x89LZO\0\r\n\x1A\n"), &lzop},
    {MAGIC("\x1F\x9D"), &lzw},
    {MAGIC("begin "), &uuencode},
    {MAGIC("begin-base64 "), &uuencode},
    {MAGIC("LRZI"), &lrzip},
    {MAGIC("GRZipII"), &grzip},
    {MAGIC("BZ3v1"), &bzip3},
    {MAGIC("\xFF\6\0\0sNaPpY"), &snappy},
    {MAGIC("\xFF\6\0\0S2sTwO"), &snappy},
    {MAGIC("bvx"), &lzfse},
    {MAGIC("\x1F\x1E"), &pack},
    {MAGIC("\x78\x01"), &bare_zlib},
    {MAGIC("\x78\x5E"), &bare_zlib},
    {MAGIC("\x78\x9C"), &bare_zlib},
    {MAGIC("\x78\xDA"), &bare_zlib},
};

/* lzma has no magic number. It starts with a byte of parameters, the size of its dictionary, the
 * size of its contents or else all ones, and a zero. */
static bool is_lzma(const char *data, size_t size) {
    if (size < LZMA_SIGNATURE_SIZE)
        return false;
    uint64_t dictionary = shf_little_endian(data + 1, 4), contents = shf_little_endian(data + 5, 8);
    return (uint8_t)data[0] < 9 * 5 * 5 && dictionary && dictionary % (2 * SHF_KIB) == 0 &&
           (contents == UINT64_MAX || (contents && contents >> 48 == 0)) && !data[13];
}

const shf_decompressor *shf_decompressor_detect(const char *data, size_t size) {
    for (size_t i = 0; i < SHF_COUNT_OF(magics); i++)
        if (size >= magics[i].size && memcmp(data, magics[i].bytes, magics[i].size) == 0)
            return magics[i].format;
    /* pzstd starts with a skippable frame. */
    if (size >= 4 && (data[0] & 0xF0) == 0x50 && memcmp(data + 1, "*M\x18", 3) == 0)
        return &zstd;
    return is_lzma(data, size) ? &lzma : NULL;
}

/* Whether the data ends inside a magic number of this format. */
static bool is_cut_magic(const shf_decompressor *format, const char *data, size_t size) {
    for (size_t i = 0; i < SHF_COUNT_OF(magics); i++)
        if (magics[i].format == format && size < magics[i].size &&
            memcmp(data, magics[i].bytes, size) == 0)
            return true;
    return format == &lzma && size < LZMA_SIGNATURE_SIZE && data[0] == '\x5D';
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

static shf_status skip_stray_bytes(shf_stream *stream, shf_input *source, shf_error *err) {
    while (shf_input_available(source)) {
        stream->stray_bytes += shf_input_available(source);
        shf_input_consume(source, shf_input_available(source));
        SHF_TRY(shf_input_peek(source, 1, err));
    }
    return SHF_END;
}

shf_status shf_decompressor_next_frame(shf_stream *stream, const shf_decompressor *format,
                                       shf_input *source, shf_error *err) {
    size_t size, zeros;
    do {
        if (!source->ended)
            SHF_TRY(shf_input_peek(source, LONGEST_SIGNATURE, err));
        size = shf_input_available(source);
        zeros = 0;
        while (zeros < size && !shf_input_data(source)[zeros])
            zeros++;
        shf_input_consume(source, zeros);
    } while (zeros);
    if (!size)
        return SHF_END;
    const shf_decompressor *next = shf_decompressor_detect(shf_input_data(source), size);
    if (next == format)
        return SHF_OK;
    if (is_cut_magic(format, shf_input_data(source), size))
        return shf_decompressor_truncated(format->name, err);
    /* Data in another format is likely to hold samples. After lz4, libarchive has swallowed the
     * bytes that would tell. */
    if (stream->allows_stray_bytes && format != &lz4 && (!next || next->open == refuse))
        return skip_stray_bytes(stream, source, err);
    return shf_decompressor_damaged(format->name, "other bytes follow its end", err);
}

shf_status shf_decompressor_unsupported(const shf_decompressor *format, shf_error *err) {
    return shf_fail(err, SHF_ERR_UNSUPPORTED,
                    "it is compressed with %s, which %s; read it as 'pipe:%s FILE'", format->name,
                    format->enable ? "libarchive was built without" : "is not read",
                    format->command);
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
