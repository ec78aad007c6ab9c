/* Mixes and resamples audio a block at a time, so that only the result is ever held whole. */
#include "codec/audio/audio.h"

#include <stdlib.h>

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

/* `block` is NULL at the end. */
static shf_status resample_block(conversion *self, shf_resampler *resampler, const float *block,
                                 size_t count, shf_error *err) {
    for (bool has_more = true; has_more;) {
        shf_resampler_step step = {block, count, self->resampled, BLOCK_SAMPLES / self->channels};
        SHF_TRY(shf_resampler_run(resampler, &step, err));
        write_block(self, self->resampled, step.output_count);
        if (block) {
            block += step.input_count * self->channels;
            count -= step.input_count;
        }
        has_more = block ? count > 0 : step.output_count > 0;
    }
    return SHF_OK;
}

static shf_status resample(conversion *self, shf_resampling quality, shf_error *err) {
    shf_resampler *resampler;
    shf_status status = shf_resampler_new(&resampler, self->audio->rate, self->out->rate,
                                          self->channels, quality, err);
    for (size_t count; !status && (count = read_block(self));)
        status = resample_block(self, resampler, self->decoded, count, err);
    if (!status)
        status = resample_block(self, resampler, NULL, 0, err);
    shf_resampler_free(resampler);
    return status;
}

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
    else if (audio->channels == 1 && out->channels == 1)
        self.written = shf_audio_read(out->samples, audio, shf_min(count, out->frames));
    else
        for (size_t frames; (frames = read_block(&self));)
            write_block(&self, self.decoded, frames);
    for (size_t c = 0; c < out->channels; c++)
        memset(out->samples + c * out->frames + self.written, 0,
               (out->frames - self.written) * sizeof(float));
    free(blocks);
    return status;
}
