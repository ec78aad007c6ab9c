/* Reads WAV, FLAC, Ogg Vorbis, Opus and MP3. No extension has this as its codec: audio stays bytes
 * unless the `audio` operation reads it. */
#pragma once

#include "codec/audio/container.h"
#include "codec/audio/resampler.h"

/* As in libsndfile. */
enum { SHF_MAX_AUDIO_CHANNELS = 1024 };

/* An open file. A *frame* is one sample of each channel. */
typedef struct shf_audio {
    uint64_t frames;
    uint32_t rate, channels;

    /* The first damage that has been found, as in "is cut short"; or NULL. Damage after the header
     * fails no call. It ends the sound early, and the caller decides what that is worth. */
    const char *damage;

    /* Private to reader.c. */
    shf_audio_container container;
    struct sf_private_tag *file;
    int64_t offset;    /* of libsndfile's next read, in bytes */
    uint64_t position; /* of the next frame */
    bool can_seek;
} shf_audio;

#define SHF_AUDIO_IS_ABSENT                                                                        \
    "audio needs libsndfile, which shardfeed was built without; install libsndfile1-dev (conda: "  \
    "libsndfile) and build again"

/* Reads the header. `audio` borrows `data`, must not move, and is to be closed even after an error.
 * A file that does not state its length, such as FLAC from a pipe, is decoded to find it, up to
 * `max_decoded_size`. */
shf_status shf_audio_open(shf_audio *audio, const void *data, size_t size,
                          uint64_t max_decoded_size, shf_error *err);
void shf_audio_close(shf_audio *audio);

/* A file's duration, which is that of what `audio` gives for it. Only a damaged header is an error.
 * It decodes nothing, except as shf_audio_open() does. */
shf_status shf_audio_seconds(double *out, const void *data, size_t size, uint64_t max_decoded_size,
                             shf_error *err);

/* Reads interleaved frames, and returns how many. Fewer than `count` means damage or the end. */
size_t shf_audio_read(float *out, shf_audio *audio, size_t count);

/* Moves forward to a frame. With `decodes_all`, it looks for damage in every frame on the way. */
void shf_audio_skip_to(shf_audio *audio, uint64_t frame, bool decodes_all);

/* Looks for a cut in the part that has not been read. No more can be read afterwards. */
void shf_audio_check_rest(shf_audio *audio, bool decodes_all);

/* Where decoded sound goes: `frames` samples of the first channel, then of the second, and so on.
 */
typedef struct shf_waveform {
    float *samples;
    uint64_t frames;
    uint32_t rate, channels;
} shf_waveform;

/* Fills `out` from the next `count` frames, and with silence where those end too soon. `out` has as
 * many channels as the file, unless one of the two has a single channel. */
shf_status shf_audio_convert(const shf_waveform *out, shf_audio *audio, uint64_t count,
                             shf_resampling quality, shf_error *err);
