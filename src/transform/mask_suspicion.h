/* Notices a field that is being resized as a photograph, but looks like a mask. A decoding thread
 * finds it, and the caller's thread warns, once for each context. */
#pragma once

#include "codec/image/image.h"

/* Zeroed, it is ready. */
typedef struct shf_mask_suspicion {
    atomic_bool is_claimed, is_ready;
    shf_quote field;
} shf_mask_suspicion;

/* Looks at the image in the job's field. */
void shf_mask_suspicion_check(shf_mask_suspicion *self, const shf_codec_job *job,
                              const shf_decoded_image *image);

void shf_mask_suspicion_warn(shf_mask_suspicion *self, shf_context *context);
