/* A transform: one value of the `transform` option, parsed and checked. It is immutable, so threads
 * share it. */
#pragma once

#include "core/options/config.h"
#include "transform/language/call.h"

typedef struct shf_transform {
    shf_syntax syntax; /* its `fields` are alternatives, of which the first present is read */
    const char *name;  /* of the field that gets the result */
    bool is_in_place;  /* that is the field that it reads */
    unsigned input;    /* how the field is read: SHF_OPERAND_IMAGE, _JSON or _VALUE */
    shf_call **calls;
    size_t call_count;
    size_t copies; /* the result is a tuple of this many; or 0 */
    shf_image_format format;
    const char *draws_as; /* the name that `same_draws_as` gives, or NULL */
    uint64_t salt;        /* tells its random draws from those of other transforms */

    /* It stands for the `image` options. Its calls then take their draws one after another,
     * straight from the sample's key, so images of one size in one sample get the same crop. */
    bool is_preset;
} shf_transform;

/* `format` is that of an image unless a call changes it. A field among `masks` is read as a value.
 */
shf_status shf_transform_new(shf_transform **out, const char *text, const shf_image_format *format,
                             const shf_strings *masks, shf_error *err);
void shf_transform_free(shf_transform *transform);

/* Parses the options that give images' default format. */
shf_status shf_preset_format(shf_image_format *out, const shf_config *config, shf_error *err);

/* Makes the transform that the `image` options stand for. `*out` is NULL if they leave images as
 * the codec decodes them. */
shf_status shf_preset_new(shf_transform **out, const shf_config *config, shf_error *err);
