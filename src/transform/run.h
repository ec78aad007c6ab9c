/* Runs one transform on one field. */
#pragma once

#include "codec/image/image.h"
#include "transform/transform.h"
#include "transform/workspace.h"

typedef struct shf_run {
    const shf_transform *transform;
    shf_codec_job *job; /* at the field */
    shf_workspace *workspace;

    /* A mask goes through the geometric calls of its image's transform. */
    bool is_mask;
    int64_t mask_fill;
    shf_box image_size; /* zeroed if the sample has no such image */
} shf_run;

/* What several transforms need of one image. Fill in the first four members, and zero the rest. */
typedef struct shf_region_request {
    uint32_t width, height;
    unsigned shrink_penalty; /* as in shf_image_info */
    bool coarse;             /* `image-fast` */

    /* For each power of two up to 8 that the image can be divided by: the pixels that are needed.
     */
    struct shf_extent {
        int64_t left, top, right, bottom;
    } needed[4];
    unsigned too_coarse; /* a bit for each of those that some transform cannot use */
} shf_region_request;

/* Runs the chain as far as it goes without pixels, and adds what it will need. */
shf_status shf_run_request_region(shf_region_request *request, shf_run run, shf_error *err);
shf_region shf_region_request_finish(const shf_region_request *request);

/* `image` has at least the region that the run has requested. */
shf_status shf_run_on_image(shf_value **out, shf_run run, const shf_decoded_image *image,
                            shf_error *err);

/* `value` is the field's, or NULL if it has stayed bytes. */
shf_status shf_run_on_value(shf_value **out, shf_run run, const shf_value *value, shf_error *err);

/* Copies a tensor's pixels into the workspace. An image must be 8-bit RGB; a mask may be anything.
 */
shf_status shf_image_of_value(shf_decoded_image *out, const shf_value *value, bool is_mask,
                              shf_workspace *workspace, shf_error *err);
