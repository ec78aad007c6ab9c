/* Decodes audio from memory through libsndfile. */
#include "codec/audio/audio.h"
#include "codec/codec.h"

#ifdef HAVE_SNDFILE

#include <sndfile.h>

#include <stdio.h>

/* Samples that are decoded only to be counted or passed over go through a buffer of this many. */
enum { DISCARDED_SAMPLES = 4 * SHF_MAX_AUDIO_CHANNELS };

static sf_count_t file_size(void *user) {
    const shf_audio_container *container = &((const shf_audio *)user)->container;
    return (sf_count_t)shf_max(container->size, container->apparent_size);
}

static sf_count_t file_tell(void *user) {
    return ((const shf_audio *)user)->offset;
}

static sf_count_t file_seek(sf_count_t distance, int whence, void *user) {
    shf_audio *self = user;
    sf_count_t from = whence == SEEK_CUR ? self->offset : 0, to;
    if (whence == SEEK_END)
        from = file_size(self);
    if (__builtin_add_overflow(from, distance, &to) || to < 0)
        return -1;
    self->offset = to;
    return to;
}

static sf_count_t file_read(void *out, sf_count_t wanted, void *user) {
    shf_audio *self = user;
    const shf_audio_container *container = &self->container;
    size_t at = (size_t)self->offset, count = 0;
    if (wanted <= 0)
        return 0;
    if (at < container->size) {
        count = shf_min((size_t)wanted, container->size - at);
        memcpy(out, container->data + at, count);
    } else if (at > container->size && at < container->apparent_size) {
        /* Only a seek gets past the true end. It is looking for a tag at the apparent one. */
        count = shf_min((size_t)wanted, container->apparent_size - at);
        memset(out, 0, count);
    }
    /* The largest length means "up to the end of the file". */
    for (size_t i = container->unset_length_at; i && i < container->unset_length_at + 4; i++)
        if (i >= at && i < at + count)
            ((uint8_t *)out)[i - at] = 0xFF;
    self->offset += (int64_t)count;
    return (sf_count_t)count;
}

static void note_damage(shf_audio *self, const char *damage) {
    if (!self->damage)
        self->damage = damage;
}

/* libsndfile keeps the reason for a failure in a global, which other threads overwrite. */
static shf_status header_error(const shf_audio *self, shf_error *err) {
    static const char *const names[] = {[SHF_AUDIO_WAV] = "WAV",
                                        [SHF_AUDIO_FLAC] = "FLAC",
                                        [SHF_AUDIO_OGG] = "Ogg",
                                        [SHF_AUDIO_MP3] = "MP3"};
    return shf_fail(err, SHF_ERR_FORMAT,
                    "its %s header is damaged or cut short, or has an encoding that %s does not "
                    "read; write the sample again, or set `on-error`",
                    names[self->container.format], sf_version_string());
}

static shf_status open_file(shf_audio *self, shf_error *err) {
    SF_VIRTUAL_IO io = {
        .get_filelen = file_size, .seek = file_seek, .read = file_read, .tell = file_tell};
    SF_INFO info = {0};
    shf_audio_close(self);
    self->offset = 0;
    self->position = 0;
    self->file = sf_open_virtual(&io, SFM_READ, &info, self);
    if (!self->file || info.samplerate < 1 || info.frames < 0 || info.channels < 1 ||
        info.channels > SHF_MAX_AUDIO_CHANNELS)
        return header_error(self, err);
    self->frames = self->container.frames ? self->container.frames : (uint64_t)info.frames;
    self->rate = (uint32_t)info.samplerate;
    self->channels = (uint32_t)info.channels;
    /* After a seek in a sound MP3, libmpg123 may print errors. */
    self->can_seek = info.seekable && self->container.format != SHF_AUDIO_MP3;
    return SHF_OK;
}

/* Returns fewer than `count` at the end, which damage brings forward. */
static size_t decode(float *out, shf_audio *self, size_t count) {
    if (!self->file)
        return 0;
    sf_count_t got = sf_readf_float(self->file, out, (sf_count_t)count);
    size_t decoded = got > 0 ? (size_t)got : 0;
    self->position += decoded;
    if (sf_error(self->file)) {
        note_damage(self, "is damaged or cut short");
        shf_audio_close(self);
    }
    return decoded;
}

static shf_status count_frames(shf_audio *self, uint64_t max_decoded_size, shf_error *err) {
    float discarded[DISCARDED_SAMPLES];
    while (decode(discarded, self, DISCARDED_SAMPLES / self->channels))
        if (self->position * self->channels * sizeof(float) > max_decoded_size)
            return shf_too_large(err);
    uint64_t frames = self->position;
    SHF_TRY(open_file(self, err));
    self->frames = frames;
    self->can_seek = false;
    return SHF_OK;
}

shf_status shf_audio_open(shf_audio *audio, const void *data, size_t size,
                          uint64_t max_decoded_size, shf_error *err) {
    *audio = (shf_audio){0};
    if (!shf_audio_container_read(&audio->container, data, size))
        return shf_fail(err, SHF_ERR_FORMAT,
                        "it is not a WAV, FLAC, Ogg Vorbis, Opus or MP3; check the field's name, "
                        "convert the sample, or set `on-error`");
    audio->damage = audio->container.damage;
    SHF_TRY(open_file(audio, err));
    return audio->frames == SF_COUNT_MAX ? count_frames(audio, max_decoded_size, err) : SHF_OK;
}

void shf_audio_close(shf_audio *audio) {
    if (audio->file)
        sf_close(audio->file);
    audio->file = NULL;
}

size_t shf_audio_read(float *out, shf_audio *audio, size_t count) {
    count = shf_min(count, audio->frames - audio->position);
    size_t decoded = count ? decode(out, audio, count) : 0;
    if (decoded < count) {
        note_damage(audio, "is damaged or cut short");
        shf_audio_close(audio);
    }
    return decoded;
}

/* A Vorbis or Opus packet depends on those before it, so a seek stops this many frames early. */
static uint64_t lead_in(const shf_audio *self) {
    return self->container.format == SHF_AUDIO_OGG ? 2 * (uint64_t)self->rate : 0;
}

void shf_audio_skip_to(shf_audio *audio, uint64_t frame, bool decodes_all) {
    float discarded[DISCARDED_SAMPLES];
    if (audio->file && audio->can_seek && !decodes_all &&
        frame > audio->position + lead_in(audio)) {
        audio->position = frame - lead_in(audio);
        if (sf_seek(audio->file, (sf_count_t)audio->position, SEEK_SET) < 0) {
            note_damage(audio, "is damaged or cut short");
            shf_audio_close(audio);
        }
    }
    while (audio->position < frame) {
        size_t count = shf_min(DISCARDED_SAMPLES / audio->channels, frame - audio->position);
        if (!shf_audio_read(discarded, audio, count))
            break;
    }
}

/* The walk of the container has found any other format's cut. FLAC's shows in its last frame. */
void shf_audio_check_rest(shf_audio *audio, bool decodes_all) {
    float last[SHF_MAX_AUDIO_CHANNELS];
    if (audio->position < audio->frames &&
        (decodes_all || audio->container.format == SHF_AUDIO_FLAC)) {
        shf_audio_skip_to(audio, audio->frames - 1, decodes_all);
        shf_audio_read(last, audio, 1);
    }
}

#else

shf_status shf_audio_open(shf_audio *audio, const void *data, size_t size,
                          uint64_t max_decoded_size, shf_error *err) {
    (void)data;
    (void)size;
    (void)max_decoded_size;
    *audio = (shf_audio){0};
    return shf_fail(err, SHF_ERR_USAGE, SHF_AUDIO_IS_ABSENT);
}

/* With no open file, these have nothing to do. */

void shf_audio_close(shf_audio *audio) {
    (void)audio;
}

size_t shf_audio_read(float *out, shf_audio *audio, size_t count) {
    (void)out;
    (void)audio;
    (void)count;
    return 0;
}

void shf_audio_skip_to(shf_audio *audio, uint64_t frame, bool decodes_all) {
    (void)audio;
    (void)frame;
    (void)decodes_all;
}

void shf_audio_check_rest(shf_audio *audio, bool decodes_all) {
    (void)audio;
    (void)decodes_all;
}

#endif

shf_status shf_audio_seconds(double *out, const void *data, size_t size, uint64_t max_decoded_size,
                             shf_error *err) {
    SHF_CLEANUP(shf_audio_close) shf_audio audio = {0};
    *out = 0;
    SHF_TRY(shf_audio_open(&audio, data, size, max_decoded_size, err));
    *out = (double)audio.frames / audio.rate;
    return SHF_OK;
}
