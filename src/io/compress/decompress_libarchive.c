/* Decompresses every format but gzip, through libarchive. */
#include "io/compress/decompress.h"
#include "io/compress/libarchive_input.h"
#include "util/error.h"

typedef struct decompress_stream {
    shf_stream base;
    const shf_decompressor *format;
    shf_libarchive_input adapter;
    const char *block; /* libarchive's output that has not been read yet */
    size_t block_size;
    bool ended;
} decompress_stream;

/* Returns to the source what libarchive has read and not used. It looks only a few bytes ahead, so
 * more than fit in `tail` came with the last block. */
static shf_status take_back_unused(shf_libarchive_input *adapter, shf_error *err) {
    shf_input *source = &adapter->source;
    uint64_t used = (uint64_t)archive_filter_bytes(adapter->archive, -1);
    uint64_t unused = shf_input_position(source) - used;
    if (unused <= sizeof adapter->tail)
        return shf_input_unread(source, adapter->tail + sizeof adapter->tail - unused, unused, err);
    source->at -= shf_min(unused, adapter->block_size);
    return SHF_OK;
}

/* Some of libarchive's filters stop quietly at bytes that they do not recognise. */
static shf_status check_nothing_follows(decompress_stream *stream, shf_error *err) {
    shf_input *source = &stream->adapter.source;
    if (stream->adapter.source_error.status)
        return shf_error_copy(err, &stream->adapter.source_error);
    SHF_TRY(take_back_unused(&stream->adapter, err));
    shf_status status = shf_decompressor_next_frame(&stream->base, stream->format, source, err);
    if (status == SHF_OK)
        return shf_decompressor_damaged(stream->format->name, "a later frame cannot be read", err);
    return status == SHF_END ? SHF_OK : status;
}

static shf_status decompress_read(shf_stream *self, const struct iovec *parts, int count,
                                  size_t *got, shf_error *err) {
    decompress_stream *stream = (decompress_stream *)self;
    (void)count;
    while (!stream->block_size && !stream->ended) {
        const void *block;
        la_int64_t offset;
        int result =
            archive_read_data_block(stream->adapter.archive, &block, &stream->block_size, &offset);
        stream->block = block;
        if (result != ARCHIVE_OK) {
            stream->ended = true;
            stream->block_size = 0;
            return result == ARCHIVE_EOF
                       ? check_nothing_follows(stream, err)
                       : shf_libarchive_input_error(&stream->adapter, stream->format->name, err);
        }
    }
    *got = shf_min(stream->block_size, parts->iov_len);
    if (*got) {
        memcpy(parts->iov_base, stream->block, *got);
        stream->block += *got;
        stream->block_size -= *got;
    }
    return SHF_OK;
}

static void decompress_close(shf_stream *self) {
    shf_libarchive_input_close(&((decompress_stream *)self)->adapter);
}

static shf_status open_archive(decompress_stream *stream, shf_error *err) {
    struct archive *archive = stream->adapter.archive;
    struct archive_entry *entry;
    /* Anything less than ARCHIVE_OK means that libarchive would run an outside program. */
    int result = stream->format->enable(archive);
    if (result == ARCHIVE_WARN)
        return shf_decompressor_unsupported(stream->format, err);
    if (result != ARCHIVE_OK || archive_read_support_format_raw(archive) != ARCHIVE_OK ||
        shf_libarchive_input_open(&stream->adapter, false) != ARCHIVE_OK ||
        archive_read_next_header(archive, &entry) != ARCHIVE_OK)
        return shf_libarchive_input_error(&stream->adapter, stream->format->name, err);
    if (archive_filter_count(archive) > 1)
        return SHF_OK;
    return stream->adapter.source.ended
               ? shf_decompressor_truncated(stream->format->name, err)
               : shf_decompressor_damaged(stream->format->name, "its header is wrong", err);
}

shf_status shf_libarchive_decompress_open(shf_stream **out, const shf_decompressor *format,
                                          shf_input *source, shf_error *err) {
    static const shf_stream_ops ops = {decompress_read, decompress_close, true};
    decompress_stream *stream = shf_decompressor_stream_new(sizeof *stream, &ops, source);
    if (!stream)
        return shf_error_nomem(err);
    stream->format = format;
    shf_status status = shf_libarchive_input_init(&stream->adapter, source, err);
    if (!status)
        status = open_archive(stream, err);
    return shf_stream_finish_open(out, &stream->base, status);
}
