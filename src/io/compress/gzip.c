/* Inflates gzip, in any number of frames, from a stream or from memory. It also inflates zlib's
 * format, which PNG has. It uses ISA-L if that is present, and else zlib. libarchive's gzip filter
 * is not an option: it does not check the CRC. */
#include "io/compress/decompress.h"
#include "util/error.h"
#include "util/util.h"

#include <stdlib.h>
#include <zlib.h>
#ifdef HAVE_ISAL
#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>
#endif

enum {
    MAGIC_SIZE = 2,
    MAX_STEP = 1 << 30, /* both libraries count in 32 bits */
    MIN_ISAL_SIZE = 160 /* for less data, setting up ISA-L's tables costs more than it saves */
};

/* What zlib allocates for its state and its window, where it does the inflating. */
#ifdef HAVE_ISAL
enum { ZLIB_MEMORY = 0 };
#else
enum { ZLIB_MEMORY = 40 << 10 };
#endif

#define BAD_CRC "its CRC checksum is wrong"
#define BAD_DATA "it does not inflate"

typedef struct gzip_stream {
    shf_stream base;
    shf_input source;
    const char *damage; /* reported once the bytes before the damage have been returned */
    bool between_frames, out_of_memory;
    bool has_zlib_header; /* and not gzip's */
    bool use_zlib;        /* even if ISA-L is present */
    z_stream zlib;
#ifdef HAVE_ISAL
    struct inflate_state isal;
#endif
} gzip_stream;

/* Inflates the buffered input, and returns the size of the output. With no input, it still drains
 * the library's own buffer. */
static size_t inflate_some(gzip_stream *self, uint8_t *out, uint32_t capacity) {
    uint8_t *in = (uint8_t *)shf_input_data(&self->source);
    uint32_t offered = (uint32_t)shf_min(shf_input_available(&self->source), MAX_STEP);
#ifdef HAVE_ISAL
    if (!self->use_zlib) {
        struct inflate_state *isal = &self->isal;
        if (self->between_frames) {
            isal_inflate_init(isal);
            isal->crc_flag = self->has_zlib_header ? ISAL_ZLIB : ISAL_GZIP;
        }
        isal->next_in = in;
        isal->avail_in = offered;
        isal->next_out = out;
        isal->avail_out = capacity;
        int result = isal_inflate(isal);
        if (result < 0)
            self->damage = result == ISAL_INCORRECT_CHECKSUM ? BAD_CRC : BAD_DATA;
        self->between_frames = isal->block_state == ISAL_BLOCK_FINISH;
        shf_input_consume(&self->source, offered - isal->avail_in);
        return capacity - isal->avail_out;
    }
#endif
    z_stream *zlib = &self->zlib;
    if (self->between_frames)
        inflateReset(zlib);
    zlib->next_in = in;
    zlib->avail_in = offered;
    zlib->next_out = out;
    zlib->avail_out = capacity;
    int result = inflate(zlib, Z_NO_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
        self->damage = zlib->msg && strstr(zlib->msg, "check") ? BAD_CRC : BAD_DATA;
    self->out_of_memory = result == Z_MEM_ERROR;
    self->between_frames = result == Z_STREAM_END;
    shf_input_consume(&self->source, offered - zlib->avail_in);
    return capacity - zlib->avail_out;
}

static shf_status gzip_read(shf_stream *base, const struct iovec *parts, int count, size_t *got,
                            shf_error *err) {
    gzip_stream *self = (gzip_stream *)base;
    shf_input *source = &self->source;
    (void)count;
    while (!self->damage) {
        if (self->between_frames) {
            shf_status status = shf_decompressor_next_frame(base, &shf_gzip, source, err);
            if (status)
                return status == SHF_END ? SHF_OK : status;
        }
        size_t before = shf_input_available(source);
        *got = inflate_some(self, parts->iov_base, (uint32_t)shf_min(parts->iov_len, MAX_STEP));
        if (*got)
            return SHF_OK;
        if (self->damage || self->between_frames || shf_input_available(source) < before)
            continue;
        if (source->ended)
            return shf_decompressor_truncated(shf_gzip.name, err);
        SHF_TRY(shf_input_peek(source, before + 1, err));
    }
    return self->out_of_memory ? shf_error_nomem(err)
                               : shf_decompressor_damaged(shf_gzip.name, self->damage, err);
}

static void end_zlib(shf_stream *base) {
    inflateEnd(&((gzip_stream *)base)->zlib);
}

static void gzip_close(shf_stream *base) {
    end_zlib(base);
    shf_input_close(&((gzip_stream *)base)->source);
}

static const shf_stream_ops ops = {.read = gzip_read, .close = gzip_close, .is_decompressor = true};

static shf_status gzip_open(shf_stream **out, const shf_decompressor *format, shf_input *source,
                            shf_error *err) {
    (void)format;
    gzip_stream *self = shf_decompressor_stream_new(sizeof *self, &ops, source);
    if (!self)
        return shf_error_nomem(err);
    self->source = *source;
    *source = (shf_input){0};
    self->between_frames = true;
    if (inflateInit2(&self->zlib, 16 + MAX_WBITS) != Z_OK) {
        shf_stream_close(&self->base);
        return shf_error_nomem(err);
    }
    *out = &self->base;
    return SHF_OK;
}

const shf_decompressor shf_gzip = {
    .name = "gzip", .open = gzip_open, .memory = sizeof(gzip_stream) + ZLIB_MEMORY};

/* The stream's source is then always the caller's memory. */
static shf_status make_reusable(shf_stream **reusable, int window_bits, shf_error *err) {
    static const shf_stream_ops borrowing = {
        .read = gzip_read, .close = end_zlib, .is_decompressor = true};
    if (*reusable)
        return SHF_OK;
    gzip_stream *self = shf_stream_create(sizeof *self, &borrowing, NULL);
    if (!self || inflateInit2(&self->zlib, window_bits) != Z_OK) {
        free(self);
        return shf_error_nomem(err);
    }
    *reusable = &self->base;
    return SHF_OK;
}

static void start_on_memory(gzip_stream *self, const void *data, size_t size) {
    self->source = (shf_input){.buffer = (char *)data, .end = size, .ended = true};
    self->damage = NULL;
    self->between_frames = true;
}

static shf_status inflate_all(shf_buf *out, gzip_stream *self, const void *data, size_t size,
                              uint64_t limit, shf_error *err) {
    start_on_memory(self, data, size);
    shf_buf_cut(out, 0);
    shf_status status = SHF_OK;
    for (size_t got = 1; got && !status && out->size <= limit;) {
        got = 0;
        if (shf_array_reserve(&out->data, &out->capacity, shf_max(out->size + 64, 4 * size), 1)) {
            struct iovec space = {out->data + out->size,
                                  shf_min(out->capacity - 1, limit + 1) - out->size};
            status = gzip_read(&self->base, &space, 1, &got, err);
            shf_buf_cut(out, out->size + got);
        } else {
            status = shf_error_nomem(err);
        }
    }
    return out->size > limit ? SHF_ERR_LIMIT : status;
}

shf_status shf_gzip_inflate(shf_buf *out, shf_stream **reusable, const void *data, size_t size,
                            uint64_t limit, shf_error *err) {
    if (size < MAGIC_SIZE)
        return SHF_ERR_TRUNCATED;
    if (shf_decompressor_detect(data, size) != &shf_gzip)
        return SHF_ERR_FORMAT;
    SHF_TRY(make_reusable(reusable, 16 + MAX_WBITS, err));
    gzip_stream *self = (gzip_stream *)*reusable;
    self->use_zlib = size < MIN_ISAL_SIZE;
    shf_status status = inflate_all(out, self, data, size, limit, err);
    if (!shf_is_damage(status))
        return status;
    /* ISA-L takes some damage for a cut, so zlib decides which error it is. */
    self->use_zlib = true;
    return inflate_all(out, self, data, size, limit, err);
}

shf_status shf_zlib_start(shf_stream **reusable, const void *data, size_t size, shf_error *err) {
    SHF_TRY(make_reusable(reusable, MAX_WBITS, err));
    gzip_stream *self = (gzip_stream *)*reusable;
    self->has_zlib_header = true;
    start_on_memory(self, data, size);
    return SHF_OK;
}

bool shf_zlib_read(shf_stream *stream, void *out, uint32_t size, bool is_last) {
    gzip_stream *self = (gzip_stream *)stream;
    uint8_t extra;
    if (inflate_some(self, out, size) < size || self->damage)
        return false;
    if (is_last && !self->between_frames && inflate_some(self, &extra, 1))
        return false;
    return !self->damage && self->between_frames == is_last;
}

uint32_t shf_crc32(const void *data, size_t size) {
#ifdef HAVE_ISAL
    return crc32_gzip_refl(0, data, size);
#else
    return (uint32_t)crc32_z(0, data, size);
#endif
}
