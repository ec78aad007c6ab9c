/* Decodes and transforms the fields of one sample. */
#pragma once

#include "transform/mask_suspicion.h"
#include "transform/run.h"
#include "transform/transform_set.h"

/* Both act as shf_decode_sample(). The first is for a sample with nothing to transform. */
shf_status shf_decode_fields(shf_codec_job *job, size_t *index, shf_error *err);

/* `suspicion` may be NULL. */
shf_status shf_transform_fields(shf_codec_job *job, const shf_transform_set *set,
                                shf_workspace *workspace, shf_mask_suspicion *suspicion,
                                size_t *index, shf_error *err);
