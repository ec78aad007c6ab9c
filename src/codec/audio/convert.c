/* Mixes and resamples audio a block at a time, so that only the result is ever held whole. */
#include "codec/audio/audio.h"

#include <stdlib.h>

#ifdef HAVE_SOXR
#include <soxr.h>
#endif

enum { BLOCK_SAMPLES = 16384 };

typedef struct conversion {
    const shf_waveform *out;
    shf_audio *audio;
    uint64_t unread, written; /* frames of the file, and of `out` */
    uint32_t channels;        /* after mixing down, and before a single one is repeated */
    float *decoded, *resampled;
} conversion;

static void mix_down(float *samples, size_t frames, size_t channels) {
    if (channels == 2) { /* the usual case, in a loop that is much faster */
        for (size_t i = 0; i < frames; i++)
            samples[i] = (samples[2 * i] + samples[2 * i + 1]) / 2;
        return;
    }
    for (size_t i = 0; i < frames; i++) {
        float sum = 0;
        for (size_t c = 0; c < channels; c++)
            sum += samples[i * channels + c];
        samples[i] = sum / (float)channels;
    }
}

/* Fills `decoded`, and returns its number of frames: 0 at the end. */
static size_t read_block(conversion *self) {
    size_t stored_channels = self->audio->channels;
    size_t count = shf_audio_read(self->decoded, self->audio,
                                  shf_min(self->unread, BLOCK_SAMPLES / stored_channels));
    self->unread -= count;
    if (self->channels < stored_channels)
        mix_down(self->decoded, count, stored_channels);
    return count;
}

static void write_block(conversion *self, const float *block, size_t count) {
    const shf_waveform *out = self->out;
    count = shf_min(count, out->frames - self->written);
    for (size_t c = 0; c < out->channels; c++) {
        float *row = out->samples + c * out->frames + self->written;
        if (self->channels == 1)
            memcpy(row, block, count * sizeof *row);
        else
            for (size_t i = 0; i < count; i++)
                row[i] = block[i * self->channels + c];
    }
    self->written += count;
}

#ifdef HAVE_SOXR

/* A NULL `block` marks the end, and gets what the filter still holds. */
static soxr_error_t resample_block(conversion *self, soxr_t resampler, const float *block,
                                   size_t count) {
    size_t used = 0, made;
    do {
        soxr_error_t error = soxr_process(resampler, block, count, block ? &used : NULL,
                                          self->resampled, BLOCK_SAMPLES / self->channels, &made);
        if (error)
            return error;
        write_block(self, self->resampled, made);
        if (block) {
            block += used * self->channels;
            count -= used;
        }
    } while (block ? count > 0 : made > 0);
    return NULL;
}

static shf_status resample(conversion *self, shf_resampling quality, shf_error *err) {
    static const unsigned long recipes[] = {SOXR_QQ, SOXR_LQ, SOXR_MQ, SOXR_HQ, SOXR_VHQ};
    soxr_quality_spec_t filter = soxr_quality_spec(recipes[quality], 0);
    soxr_runtime_spec_t one_thread = soxr_runtime_spec(1);
    soxr_error_t error = NULL;
    soxr_t resampler = soxr_create(self->audio->rate, self->out->rate, self->channels, &error, NULL,
                                   &filter, &one_thread);
    for (size_t count; !error && (count = read_block(self));)
        error = resample_block(self, resampler, self->decoded, count);
    if (!error)
        error = resample_block(self, resampler, NULL, 0);
    soxr_delete(resampler);
    /* Its arguments are all valid, so only an allocation can fail. */
    return error ? shf_fail(err, SHF_ERR_NOMEM, "libsoxr failed: %s", error) : SHF_OK;
}

#else

static shf_status resample(conversion *self, shf_resampling quality, shf_error *err) {
    (void)self;
    (void)quality;
    return shf_fail(err, SHF_ERR_USAGE, "to change the rate, %s", shf_audio_missing_library(true));
}

#endif

shf_status shf_audio_convert(const shf_waveform *out, shf_audio *audio, uint64_t count,
                             shf_resampling quality, shf_error *err) {
    if (!out->frames)
        return SHF_OK;
    float *blocks = malloc(sizeof(float) * 2 * BLOCK_SAMPLES);
    if (!blocks)
        return shf_error_nomem(err);
    conversion self = {.out = out,
                       .audio = audio,
                       .unread = count,
                       .channels = (uint32_t)shf_min(audio->channels, out->channels),
                       .decoded = blocks,
                       .resampled = blocks + BLOCK_SAMPLES};
    shf_status status = SHF_OK;
    if (out->rate != audio->rate)
        status = resample(&self, quality, err);
    else
        for (size_t frames; (frames = read_block(&self));)
            write_block(&self, self.decoded, frames);
    for (size_t c = 0; c < out->channels; c++)
        memset(out->samples + c * out->frames + self.written, 0,
               (out->frames - self.written) * sizeof(float));
    free(blocks);
    return status;
}
