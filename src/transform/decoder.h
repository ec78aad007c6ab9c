/* The private side of the decoder, which runs codecs and transforms on samples. */
#pragma once

#include "codec/codec.h"

#include <shardfeed/source.h>

/* shf_decoder_apply(), into a batch's row, from the field `*index` on. After an error, `*index` is
 * the field that failed, and a call from the next one goes on with the rest. */
shf_status shf_decode_sample(shf_decoder *decoder, shf_sample *sample, uint64_t epoch,
                             shf_batch_row row, size_t *index, shf_error *err);

/* Gives the warnings that decoding threads have left. It runs on the caller's thread. */
void shf_decoder_warn(shf_decoder *decoder);

/* Returns the first mistake in the transforms of a spec's datasets. */
shf_status shf_source_check_transforms(const shf_source *source, shf_error *err);
