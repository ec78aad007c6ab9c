/* libsoxr's resampler, for interleaved floats.
 *
 * The library is loaded at its first use, and not linked. It brings in OpenMP's runtime, which
 * under OMP_PROC_BIND ties the thread that loads it to one core. Linked, it would do that to the
 * main thread of every program that uses shardfeed, and so to all threads that start later. */
#pragma once

#include "util/error.h"

typedef enum shf_resampling {
    SHF_RESAMPLING_QUICK,
    SHF_RESAMPLING_LOW,
    SHF_RESAMPLING_MEDIUM,
    SHF_RESAMPLING_HIGH,
    SHF_RESAMPLING_VERY_HIGH
} shf_resampling;

/* The rates that can be resampled, in hertz. */
enum { SHF_MIN_AUDIO_RATE = 1000, SHF_MAX_AUDIO_RATE = 768000 };

typedef struct soxr shf_resampler;

shf_status shf_resampler_new(shf_resampler **out, uint32_t from_rate, uint32_t to_rate,
                             uint32_t channels, shf_resampling quality, shf_error *err);
void shf_resampler_free(shf_resampler *resampler);

/* The counts are of frames. They start as what is offered, and end as what was used. */
typedef struct shf_resampler_step {
    const float *input; /* NULL marks the end, and gets what the filter still holds */
    size_t input_count;
    float *output;
    size_t output_count;
} shf_resampler_step;

shf_status shf_resampler_run(shf_resampler *resampler, shf_resampler_step *step, shf_error *err);
