/* The table of codecs, and how they are run. shardfeed/decode.h has the interface
 * that every codec is written against. */
#pragma once

#include "core/context.h"
#include "data/batch_buffer.h"
#include "data/value.h"
#include "util/error.h"
#include "util/util.h"

#include <shardfeed/decode.h>

typedef struct shf_codec_row {
    const shf_codec *codec;
    const struct shf_codec_row *older;
} shf_codec_row;

/* Returns the newest row. Rows are only ever added, so any thread may walk the table. */
const shf_codec_row *shf_codec_table(void);

/* Returns an error unless each `codec-option` is NAME=VALUE, with a name that a codec accepts. */
shf_status shf_codec_check_parameters(const shf_config *config, shf_error *err);

/* All codecs, configured from one context's options. The set borrows the context. */
typedef struct shf_codec_set shf_codec_set;
shf_status shf_codec_set_new(shf_codec_set **out, shf_context *context, shf_error *err);
void shf_codec_set_free(shf_codec_set *set);

struct shf_codec_job {
    shf_codec_set *codecs;
    shf_sample *sample;
    uint64_t epoch;
    shf_batch_row row;
    size_t index;                      /* of the sample's field */
    uint64_t tensors;                  /* how many have been made for that field */
    struct shf_image_sink *image_sink; /* or NULL */

    bool is_thorough; /* codecs look for all damage, even where that is slow */

    /* Zeroed by the caller. */
    unsigned depth; /* 0 for that field itself, and more for inner fields */
    struct shf_codec_instance *instance;
    struct shf_codec_state *state;
};

/* Decodes the job's field. Returns SHF_SKIP if it stays bytes. */
shf_status shf_codec_job_run(shf_value **out, shf_codec_job *job, shf_error *err);

shf_context *shf_codec_job_context(const shf_codec_job *job);

static inline bool shf_config_decodes(const shf_config *config) {
    return config->decode || config->image[0] || config->transform->count || config->masks[0] ||
           shf_config_has_shapes(config);
}

static inline uint64_t shf_max_decoded_size(const shf_codec_job *job) {
    return shf_options_config(shf_codec_job_options(job))->max_decoded_size;
}

#define shf_too_large(err)                                                                         \
    shf_fail(err, SHF_ERR_LIMIT,                                                                   \
             "it grows beyond `max-decoded-size`; raise that if the data is sound")

/* Reads what the codec of `cls` accepts. The result is exact up to 64 bits. */
bool shf_integer_field_value(long double *out, const shf_field *field);

/* Finds the dtype for a NumPy type code such as "f4". */
shf_status shf_dtype_of_code(shf_dtype *out, const char *code, size_t length, shf_error *err);

/* Reverses the byte order of each element. */
void shf_swap_bytes(void *data, size_t size, shf_dtype dtype);
