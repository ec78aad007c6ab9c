/* What a codec is given, and the built-in ones. Their errors say what is wrong; the caller adds
 * where. */
#ifndef SHF_CODEC_CODEC_H
#define SHF_CODEC_CODEC_H

#include "core/context.h"
#include "data/batch_buffer.h"
#include "data/value.h"
#include "util/error.h"
#include "util/util.h"

#include <shardfeed/decode.h>

/* One field being decoded. */
typedef struct shf_decode_job {
    shf_decoder *decoder;
    shf_context *context;
    shf_batch_row batch_row;
    uint64_t key; /* of the sample's random choices */
    bool is_own;  /* the bytes are the field's, so text may point into them */
    bool cropped; /* and then `crop` has been set */
    double crop[5];
} shf_decode_job;

typedef shf_status (*shf_codec)(shf_value **out, shf_decode_job *job, const shf_field *field,
                                shf_error *err);

shf_status shf_decode_integer(shf_value **out, shf_decode_job *job, const shf_field *field,
                              shf_error *err);
shf_status shf_decode_text(shf_value **out, shf_decode_job *job, const shf_field *field,
                           shf_error *err);
shf_status shf_decode_gzip(shf_value **out, shf_decode_job *job, const shf_field *field,
                           shf_error *err);
shf_status shf_decode_npy(shf_value **out, shf_decode_job *job, const shf_field *field,
                          shf_error *err);
shf_status shf_decode_npz(shf_value **out, shf_decode_job *job, const shf_field *field,
                          shf_error *err);
shf_status shf_decode_ten(shf_value **out, shf_decode_job *job, const shf_field *field,
                          shf_error *err);
shf_status shf_decode_torch(shf_value **out, shf_decode_job *job, const shf_field *field,
                            shf_error *err);
shf_status shf_decode_image(shf_value **out, shf_decode_job *job, const shf_field *field,
                            shf_error *err);

/* By the field's last extension. SHF_SKIP if there is no codec for it. */
shf_status shf_decode_field(shf_value **out, shf_decode_job *job, const shf_field *field,
                            shf_error *err);

/* shf_decoder_apply(), into a row, from field `*index` on. It leaves that at any field that fails.
 */
shf_status shf_decode_sample(shf_decoder *decoder, shf_sample *sample, uint64_t epoch,
                             shf_batch_row row, size_t *index, shf_error *err);

static inline bool shf_config_decodes(const shf_config *config) {
    return config->decode || config->image[0];
}

/* From a NumPy type code such as "f4". */
shf_status shf_dtype_of_code(shf_dtype *out, const char *code, size_t length, shf_error *err);

/* Reverses the bytes of each number. */
void shf_swap_bytes(void *data, size_t size, shf_dtype dtype);

#define shf_too_large(err)                                                                         \
    shf_fail(err, SHF_ERR_LIMIT,                                                                   \
             "it grows beyond `max-decoded-size`; raise that if the data is sound")

#endif
