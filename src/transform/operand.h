/* The inside of an operand. shardfeed/transform.h has what operations do with one. */
#pragma once

#include "transform/run.h"

/* Where one axis of the image lies on the image as it was decoded, for `report-crop`. */
typedef struct shf_origin {
    double start, step;
    bool mirrored;
} shf_origin;

/* Enough for a mask of four 64-bit channels. */
enum { SHF_MAX_PIXEL_SIZE = 32 };

struct shf_operand {
    shf_run run;
    size_t copy; /* which of the transform's `copies` this is */
    unsigned kind;
    bool is_last_call;
    uint64_t tensors; /* how many it has put in the batch */

    uint64_t transform_key;
    uint64_t key, draws; /* of the call that is running */

    /* An image is `source` as the two axes see it. `source.pixels` is NULL while the chain runs
     * only to request a region. */
    shf_decoded_image source;
    shf_axis across, down;
    shf_interpolation interpolation; /* if an axis is scaled */
    shf_scratch *buffer; /* that `source` is in, or NULL if it is not the operand's own */
    shf_box last_crop;
    shf_origin origin[2];
    uint8_t mask_fill[SHF_MAX_PIXEL_SIZE];

    const char *json;
    size_t json_size;

    const shf_value *value; /* or a written image */
    shf_value *owned_value; /* the same, or NULL if it is borrowed */
};

static inline const shf_config *shf_operand_config(const shf_operand *operand) {
    return shf_options_config(shf_codec_job_options(operand->run.job));
}

/* Makes the operand the whole of `image`. */
void shf_operand_set_image(shf_operand *operand, const shf_decoded_image *image);

/* Returns SHF_AGAIN if there are no pixels yet, and else checks a size against `max-pixels`. */
shf_status shf_operand_check_size(const shf_operand *operand, int64_t width, int64_t height,
                                  shf_error *err);

/* Carries out the crop, resize and flips, into `out`. */
shf_status shf_operand_render(shf_operand *operand, void *out, const shf_image_format *format,
                              shf_error *err);

/* Makes the image the box `box` of itself, which may reach outside it. */
shf_status shf_operand_extend(shf_operand *operand, shf_box box, shf_padding_mode mode,
                              const uint8_t color[3], shf_error *err);

/* Moves `origin` as a crop does. */
void shf_operand_move_origin(shf_operand *operand, shf_box box);

/* shf_operand_new_tensor(), in the batch if `is_result`. */
shf_status shf_operand_make_tensor(shf_value **out, shf_operand *operand, const shf_shape *shape,
                                   bool is_result, shf_error *err);
