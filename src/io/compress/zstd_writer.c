/* Drives libzstd's streaming compressor. */
#include "io/compress/zstd_writer.h"

#include "util/error.h"

#include <stdlib.h>
#include <zstd.h>
#include <zstd_errors.h>

struct shf_zstd_writer {
    ZSTD_CCtx *state;
    shf_sink *sink;
    uint64_t *stored;
    char block[256 << 10];
};

shf_zstd_writer *shf_zstd_writer_new(shf_sink *sink, uint64_t *stored) {
    shf_zstd_writer *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    self->sink = sink;
    self->stored = stored;
    if ((self->state = ZSTD_createCCtx()) &&
        !ZSTD_isError(ZSTD_CCtx_setParameter(self->state, ZSTD_c_checksumFlag, 1)))
        return self;
    shf_zstd_writer_free(self);
    return NULL;
}

void shf_zstd_writer_free(shf_zstd_writer *self) {
    if (self)
        ZSTD_freeCCtx(self->state);
    free(self);
}

static shf_status compress_to_sink(shf_zstd_writer *self, ZSTD_inBuffer in, ZSTD_EndDirective step,
                                   shf_error *err) {
    for (;;) {
        ZSTD_outBuffer out = {self->block, sizeof self->block, 0};
        size_t left = ZSTD_compressStream2(self->state, &out, &in, step);
        if (ZSTD_isError(left))
            return ZSTD_getErrorCode(left) == ZSTD_error_memory_allocation
                       ? shf_error_nomem(err)
                       : shf_fail(err, SHF_ERR_IO, "cannot compress: %s", ZSTD_getErrorName(left));
        *self->stored += out.pos;
        if (out.pos)
            SHF_TRY(self->sink->ops->write(self->sink, self->block, out.pos, err));
        if (step == ZSTD_e_end ? !left : in.pos == in.size)
            return SHF_OK;
    }
}

shf_status shf_zstd_writer_write(shf_zstd_writer *self, const void *data, size_t size,
                                 shf_error *err) {
    return compress_to_sink(self, (ZSTD_inBuffer){data, size, 0}, ZSTD_e_continue, err);
}

shf_status shf_zstd_writer_finish(shf_zstd_writer *self, shf_error *err) {
    return compress_to_sink(self, (ZSTD_inBuffer){"", 0, 0}, ZSTD_e_end, err);
}
