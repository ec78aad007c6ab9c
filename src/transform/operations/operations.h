/* What the files of built-in operations share. */
#pragma once

#include "util/error.h"
#include "util/util.h"

#include <shardfeed/transform.h>

/* An image, whether or not `normalize` has come before. */
#define SHF_ANY_IMAGE (SHF_OPERAND_IMAGE | SHF_OPERAND_NORMALIZED)

#define SHF_ANY_OPERAND (SHF_ANY_IMAGE | SHF_OPERAND_WRITTEN | SHF_OPERAND_JSON | SHF_OPERAND_VALUE)

/* The start of a row of operations. */
#define SHF_OPERATION(signature_, help_, takes_)                                                   \
    .size = sizeof(shf_operation), .signature = (signature_), .help = (help_), .takes = (takes_)

#define SHF_SETTINGS(type, configure_) .settings_size = sizeof(type), .configure = (configure_)

enum { SHF_MAX_SIDE = 1 << 16 };

/* Reads N or (height, width) into `width` and `height`, and returns how many numbers there were: 0
 * for `none`. */
size_t shf_call_size(shf_box *out, shf_call *call, const char *name);

/* Crops the centre to `size`, and pads an image that is smaller. */
shf_status shf_crop_centre(shf_operand *operand, shf_box size, const uint8_t fill[3],
                           shf_error *err);

/* shf_call_interpolations(), without Lanczos. */
unsigned shf_call_warp_interpolations(shf_call *call, const char *name);

/* Reads the name of a dtype of real numbers. */
shf_dtype shf_call_dtype(shf_call *call, const char *name);
