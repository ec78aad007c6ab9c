/* Looks at how an audio file is put together, before libsndfile reads it.
 *
 * libsndfile takes most files that are cut short for shorter sounds, and guesses the length of some
 * MP3s, dropping whatever lies beyond its guess. Walking the chunks, pages or frames settles both,
 * and decodes nothing. It also keeps other data from libsndfile's many other parsers. */
#pragma once

#include "util/error.h"
#include "util/util.h"

#define SHF_AUDIO_CUT_SHORT "is cut short"
#define SHF_AUDIO_DAMAGED "is damaged"

typedef enum shf_audio_format {
    SHF_AUDIO_WAV,
    SHF_AUDIO_FLAC,
    SHF_AUDIO_OGG,
    SHF_AUDIO_MP3
} shf_audio_format;

typedef struct shf_audio_container {
    shf_audio_format format;
    const uint8_t *data; /* the file, without the tags around it */
    size_t size;
    const char *damage; /* as in shf_audio */

    /* For a WAV whose header was never finished: the offset of the data's length, which is 0. */
    size_t unset_length_at;

    /* For an MP3 that does not state its length: that length, and a size of file from which
     * libsndfile would guess no less. */
    uint64_t frames, apparent_size;
} shf_audio_container;

/* Returns false if the data is in none of the formats. */
bool shf_audio_container_read(shf_audio_container *out, const uint8_t *data, size_t size);

/* The same for MP3 alone. `self` has the data, after its ID3 tags. */
bool shf_mp3_walk(shf_audio_container *self, bool had_tag);

/* The size of the ID3v2 tags that the data starts with, which is at most `size`. */
size_t shf_id3_size(const uint8_t *data, size_t size);
