/* The operation that decodes audio: it chooses a stretch, and applies the limits and the policy for
 * damage. */
#include "codec/audio/audio.h"
#include "transform/operand.h"
#include "transform/operations/operations.h"

#include <inttypes.h>
#include <math.h>

#define MAX_SECONDS 1e7

typedef enum placement { START_RANDOM, START_CENTER, START_FIXED } placement;

typedef struct audio_settings {
    uint32_t rate, channels; /* 0 for the file's own */
    double seconds;          /* 0 for all that there is */
    placement placement;
    double start;
    bool pads, reports;
    shf_resampling quality;
} audio_settings;

/* A run of a file's frames. */
typedef struct stretch {
    uint64_t first, count;
    bool is_full; /* it lasts all of `seconds` */
} stretch;

static bool is_none(shf_call *call, const char *name) {
    return shf_call_value(call, name)->kind == SHF_VALUE_NONE;
}

static void configure_stretch(audio_settings *self, shf_call *call) {
    if (!is_none(call, "seconds"))
        self->seconds = shf_call_number(call, "seconds", 0.001, MAX_SECONDS);
    self->placement = START_FIXED;
    if (shf_call_value(call, "start")->kind == SHF_VALUE_TEXT)
        self->placement = (placement)shf_call_choice(call, "start", "random|center");
    else
        self->start = shf_call_number(call, "start", 0, MAX_SECONDS);
    self->pads = shf_call_flag(call, "pad");
    if (self->seconds == 0 && (self->pads || self->placement != START_FIXED))
        shf_call_fail(call, self->pads ? "pad" : "start",
                      "it needs the stretch's length; add `seconds`");
}

static void configure(void *settings, shf_call *call) {
    audio_settings *self = settings;
    if (!is_none(call, "rate"))
        self->rate =
            (uint32_t)shf_call_integer(call, "rate", SHF_MIN_AUDIO_RATE, SHF_MAX_AUDIO_RATE);
    if (!is_none(call, "channels"))
        self->channels = (uint32_t)shf_call_integer(call, "channels", 1, SHF_MAX_AUDIO_CHANNELS);
    configure_stretch(self, call);
    self->quality =
        (shf_resampling)shf_call_choice(call, "quality", "quick|low|medium|high|very_high");
    self->reports = shf_call_flag(call, "report");
    if (shf_call_number(call, "p", 0, 1) < 1)
        shf_call_fail(call, "p", "decoding cannot be left to chance; remove it");
#ifndef HAVE_SNDFILE
    shf_call_fail(call, NULL, SHF_AUDIO_IS_ABSENT);
#endif
}

static uint64_t frames_in(double seconds, uint32_t rate) {
    return (uint64_t)llround(seconds * rate);
}

static stretch choose_stretch(shf_operand *operand, const audio_settings *self,
                              const shf_audio *audio) {
    uint64_t wanted = self->seconds > 0 ? frames_in(self->seconds, audio->rate) : UINT64_MAX;
    uint64_t spare = audio->frames - shf_min(wanted, audio->frames);
    uint64_t first = shf_min(frames_in(self->start, audio->rate), audio->frames);
    if (self->placement == START_RANDOM)
        first = shf_operand_random_below(operand, spare + 1);
    else if (self->placement == START_CENTER)
        first = spare / 2;
    uint64_t count = shf_min(wanted, audio->frames - first);
    return (stretch){first, count, .is_full = count == wanted};
}

static shf_status check_conversion(const shf_waveform *out, const shf_audio *audio,
                                   shf_error *err) {
    if (out->channels != audio->channels && out->channels != 1 && audio->channels != 1)
        return shf_fail(err, SHF_ERR_FORMAT,
                        "it has %" PRIu32 " channels, which can be kept or mixed into one, but not "
                        "into %" PRIu32 "; change `channels`, or set `on-error`",
                        audio->channels, out->channels);
    if (out->rate != audio->rate &&
        (audio->rate < SHF_MIN_AUDIO_RATE || audio->rate > SHF_MAX_AUDIO_RATE))
        return shf_fail(err, SHF_ERR_LIMIT,
                        "its rate is %" PRIu32 " Hz, and only %d to %d Hz can be resampled; leave "
                        "out `rate`, or set `on-error`",
                        audio->rate, SHF_MIN_AUDIO_RATE, SHF_MAX_AUDIO_RATE);
    return SHF_OK;
}

/* Every full stretch has the same length, whatever the rate that it was stored at. */
static uint64_t result_frames(const audio_settings *self, stretch part, uint32_t stored_rate,
                              uint32_t rate) {
    if (part.is_full || self->pads)
        return frames_in(self->seconds, rate);
    return (uint64_t)llround((double)part.count * rate / stored_rate);
}

static shf_status judge_damage(const shf_operand *operand, const shf_audio *audio, shf_error *err) {
    if (!audio->damage || shf_operand_config(operand)->audio_damaged == SHF_DAMAGED_KEEP)
        return SHF_OK;
    bool is_cut = strcmp(audio->damage, SHF_AUDIO_CUT_SHORT) == 0;
    return shf_fail(err, is_cut ? SHF_ERR_TRUNCATED : SHF_ERR_FORMAT,
                    "the audio %s; write the sample again, or set `on-error` or "
                    "`audio-damaged=keep`",
                    audio->damage);
}

static shf_status add_number(shf_operand *operand, const char *name, shf_value model,
                             shf_error *err) {
    shf_value *value;
    SHF_TRY(shf_value_new(&value, &model, err));
    return shf_operand_add_field(operand, name, value, err);
}

static shf_status report(shf_operand *operand, const shf_audio *audio, stretch part, uint32_t rate,
                         shf_error *err) {
    double start = (double)part.first / audio->rate, seconds = (double)part.count / audio->rate;
    SHF_TRY(
        add_number(operand, ".rate", (shf_value){.kind = SHF_VALUE_INTEGER, .integer = rate}, err));
    SHF_TRY(add_number(operand, ".start", (shf_value){.kind = SHF_VALUE_REAL, .real = start}, err));
    return add_number(operand, ".seconds", (shf_value){.kind = SHF_VALUE_REAL, .real = seconds},
                      err);
}

/* After an error, the caller still frees `*out`. */
static shf_status decode_stretch(shf_value **out, shf_operand *operand, const audio_settings *self,
                                 shf_audio *audio, shf_error *err) {
    const shf_codec_job *job = operand->run.job;
    stretch part = choose_stretch(operand, self, audio);
    shf_waveform wave = {.rate = self->rate ? self->rate : audio->rate,
                         .channels = self->channels ? self->channels : audio->channels};
    SHF_TRY(judge_damage(operand, audio, err));
    SHF_TRY(check_conversion(&wave, audio, err));
    if (shf_mul_capped(part.count, audio->channels * sizeof(float)) > shf_max_decoded_size(job))
        return shf_too_large(err);
    wave.frames = result_frames(self, part, audio->rate, wave.rate);
    const int64_t shape[] = {wave.channels, (int64_t)wave.frames};
    size_t ndim = self->channels == 1 ? 1 : 2;
    SHF_TRY(shf_operand_new_tensor(out, operand, SHF_DTYPE_FLOAT32, ndim, shape + 2 - ndim, err));
    wave.samples = (*out)->tensor->data;

    if (part.count)
        shf_audio_skip_to(audio, part.first, job->is_thorough);
    SHF_TRY(shf_audio_convert(&wave, audio, part.count, self->quality, err));
    shf_audio_check_rest(audio, job->is_thorough);
    SHF_TRY(judge_damage(operand, audio, err));
    if (audio->damage)
        shf_count_shared(shf_codec_job_context(job), SHF_COUNT_DAMAGED_AUDIO, 1);
    return self->reports ? report(operand, audio, part, wave.rate, err) : SHF_OK;
}

static shf_status decode_audio(shf_operand *operand, const void *settings, shf_error *err) {
    SHF_CLEANUP(shf_audio_close) shf_audio audio = {0};
    const shf_value *file;
    shf_value *result = NULL;
    SHF_TRY(shf_operand_value(&file, operand, err));
    if (file->kind != SHF_VALUE_BYTES)
        return shf_fail(err, SHF_ERR_FORMAT,
                        "it takes an audio file, but the field has been decoded to something "
                        "else; check the field's name, and put `audio` first");
    SHF_TRY(shf_audio_open(&audio, file->data, file->size, shf_max_decoded_size(operand->run.job),
                           err));
    shf_status status = decode_stretch(&result, operand, settings, &audio, err);
    shf_audio_close(&audio); /* it borrows `file`, which is freed when the result takes its place */
    if (status)
        shf_value_free(result);
    else
        shf_operand_set_value(operand, result);
    return status;
}

const shf_operation shf_audio_operations[] = {
    {SHF_OPERATION(
         "audio(rate=none, channels=none, seconds=none, start=0, pad=false, quality=high, "
         "report=false)",
         "Decodes WAV, FLAC, Ogg Vorbis, Opus or MP3 to float32 [channels, frames], or to [frames] "
         "with `channels=1`. `seconds` takes a stretch from `start`, which may be `random` or "
         "`center`.",
         SHF_OPERAND_VALUE),
     .gives = SHF_OPERAND_VALUE, SHF_SETTINGS(audio_settings, configure), .apply = decode_audio},
    {0},
};
