/* Inflates gzip, in any number of frames, with ISA-L if it is present and else with zlib.
 * libarchive's gzip filter is not an option: it does not check the CRC. */
#include "io/compress/decompress.h"
#include "util/error.h"
#include "util/util.h"

#ifdef HAVE_ISAL
#include <isa-l/igzip_lib.h>
typedef struct inflate_state inflater;
#else
#define ZLIB_CONST
#include <zlib.h>
typedef z_stream inflater;
#endif

typedef struct gzip_stream {
    shf_stream base;
    const shf_decompressor *filter;
    shf_input source;
    const char *damage; /* found, and to be reported once the bytes before it have been taken */
    bool between_frames;
    inflater state;
} gzip_stream;

#ifdef HAVE_ISAL

static bool inflater_init(inflater *state) {
    isal_inflate_init(state);
    return true;
}

static void inflater_begin_frame(inflater *state) {
    isal_inflate_reset(state);
    state->crc_flag = ISAL_GZIP;
}

static void inflater_step(gzip_stream *stream) {
    int result = isal_inflate(&stream->state);
    if (result == ISAL_INCORRECT_CHECKSUM)
        stream->damage = "its CRC checksum is wrong";
    else if (result < 0)
        stream->damage = "it does not inflate";
    stream->between_frames = stream->state.block_state == ISAL_BLOCK_FINISH;
}

static void inflater_destroy(inflater *state) {
    (void)state;
}

#else

static bool inflater_init(inflater *state) {
    return inflateInit2(state, 16 + MAX_WBITS) == Z_OK;
}

static void inflater_begin_frame(inflater *state) {
    inflateReset(state);
}

static void inflater_step(gzip_stream *stream) {
    int result = inflate(&stream->state, Z_NO_FLUSH);
    const char *reason = stream->state.msg;
    if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
        stream->damage =
            reason && strstr(reason, "check") ? "its CRC checksum is wrong" : "it does not inflate";
    stream->between_frames = result == Z_STREAM_END;
}

static void inflater_destroy(inflater *state) {
    inflateEnd(state);
}

#endif

/* Inflates what is buffered. With no input it still drains what the inflater holds. */
static size_t inflate_some(gzip_stream *stream, const struct iovec *out) {
    inflater *state = &stream->state;
    uint32_t offered = (uint32_t)shf_input_available(&stream->source);
    uint32_t room = (uint32_t)shf_min(out->iov_len, 1 << 30);
    state->next_in = (uint8_t *)shf_input_data(&stream->source);
    state->avail_in = offered;
    state->next_out = out->iov_base;
    state->avail_out = room;
    inflater_step(stream);
    shf_input_consume(&stream->source, offered - state->avail_in);
    return room - state->avail_out;
}

static shf_status gzip_read(shf_stream *self, const struct iovec *parts, int count, size_t *got,
                            shf_error *err) {
    gzip_stream *stream = (gzip_stream *)self;
    shf_input *source = &stream->source;
    (void)count;
    while (!stream->damage) {
        if (stream->between_frames) {
            shf_status status = shf_decompressor_next_frame(stream->filter, source, err);
            if (status)
                return status == SHF_END ? SHF_OK : status;
            inflater_begin_frame(&stream->state);
        }
        *got = inflate_some(stream, parts);
        if (*got)
            return SHF_OK;
        if (!stream->damage && !stream->between_frames) {
            size_t before = shf_input_available(source);
            shf_status status = shf_input_peek(source, before + 1, err);
            if (status || shf_input_available(source) == before)
                return status ? status : shf_decompressor_truncated(stream->filter, err);
        }
    }
    return shf_decompressor_damaged(stream->filter, stream->damage, err);
}

static void gzip_close(shf_stream *self) {
    gzip_stream *stream = (gzip_stream *)self;
    inflater_destroy(&stream->state);
    shf_input_close(&stream->source);
}

shf_status shf_gzip_open(shf_stream **out, const shf_decompressor *filter, shf_input *source,
                         shf_error *err) {
    static const shf_stream_ops ops = {gzip_read, gzip_close, true};
    gzip_stream *stream = shf_stream_create(sizeof *stream, &ops, source->stream->io);
    if (!stream || !inflater_init(&stream->state)) {
        shf_stream_close(stream ? &stream->base : NULL);
        shf_input_close(source);
        return shf_error_nomem(err);
    }
    stream->base.rereadable = source->stream->rereadable;
    stream->base.remote = source->stream->remote;
    stream->filter = filter;
    stream->between_frames = true;
    stream->source = *source;
    *source = (shf_input){0};
    *out = &stream->base;
    return SHF_OK;
}
