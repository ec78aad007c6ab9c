/* The length of a recording, from its headers alone. */
#pragma once

#include "util/error.h"

/* For WAV, FLAC, Ogg Vorbis, Opus and MP3, which it tells apart by their content. */
shf_status shf_audio_length(double *seconds, const uint8_t *data, size_t size, shf_error *err);
