/* Starts an operand from a field, passes it along the chain, and takes the result. */
#include "transform/operand.h"

#include "data/sample.h"
#include "transform/numbers.h"

#include <inttypes.h>
#include <stdlib.h>

/* The DCT's own downscaling filters differently from a resize. If the resize still has this factor
 * left to do, the difference stays within the tolerance in docs/transforms.md. */
#define MIN_FILTER_FACTOR 2.5

static void clear_operand(shf_operand *operand) {
    shf_value_free(operand->owned_value);
}

static shf_operand start_operand(shf_run run, size_t copy) {
    uint64_t sample_key = shf_codec_job_seed(run.job);
    return (shf_operand){.run = run,
                         .copy = copy,
                         .transform_key =
                             shf_random_at(shf_random_at(sample_key, run.transform->salt), copy),
                         .key = sample_key};
}

static shf_status run_calls(shf_operand *operand, shf_error *err) {
    const shf_transform *transform = operand->run.transform;
    for (size_t i = 0; i < transform->call_count; i++) {
        operand->is_last_call = i + 1 == transform->call_count;
        SHF_TRY(shf_operand_run(operand, transform->calls[i], err));
    }
    return SHF_OK;
}

static void add_to_request(shf_region_request *request, const shf_operand *operand) {
    double min_factor = request->coarse ? 1 : MIN_FILTER_FACTOR * request->shrink_penalty;
    bool can_shrink =
        request->shrink_penalty && operand->interpolation != SHF_INTERPOLATION_NEAREST;
    for (unsigned i = 0, shrink = 1; i < SHF_COUNT_OF(request->needed); i++, shrink *= 2) {
        if (i && (!can_shrink || shf_axis_step(&operand->across) < shrink * min_factor ||
                  shf_axis_step(&operand->down) < shrink * min_factor))
            request->too_coarse |= 1U << i;
        shf_span across = shf_axis_span(&operand->across, shrink, operand->interpolation),
                 down = shf_axis_span(&operand->down, shrink, operand->interpolation);
        struct shf_extent *needed = &request->needed[i];
        bool is_first = !needed->right;
        needed->left = is_first || across.from < needed->left ? across.from : needed->left;
        needed->top = is_first || down.from < needed->top ? down.from : needed->top;
        needed->right = across.to > needed->right ? across.to : needed->right;
        needed->bottom = down.to > needed->bottom ? down.to : needed->bottom;
    }
}

shf_status shf_run_request_region(shf_region_request *request, shf_run run, shf_error *err) {
    const shf_decoded_image no_pixels = {.width = request->width, .height = request->height};
    for (size_t copy = 0; copy < shf_max(run.transform->copies, 1); copy++) {
        SHF_CLEANUP(clear_operand) shf_operand operand = start_operand(run, copy);
        shf_operand_set_image(&operand, &no_pixels);
        shf_status status = run_calls(&operand, err);
        if (shf_failed(status) && status != SHF_AGAIN)
            return status;
        add_to_request(request, &operand);
    }
    return SHF_OK;
}

shf_region shf_region_request_finish(const shf_region_request *request) {
    unsigned level = 0;
    while (level + 1 < SHF_COUNT_OF(request->needed) && !(request->too_coarse >> (level + 1) & 1))
        level++;
    struct shf_extent needed = request->needed[level];
    return (shf_region){(uint32_t)needed.left, (uint32_t)needed.top,
                        (uint32_t)(needed.right - needed.left),
                        (uint32_t)(needed.bottom - needed.top), 1U << level};
}

static shf_status report_crop(shf_operand *operand, shf_error *err) {
    shf_origin across = operand->origin[0], down = operand->origin[1];
    const double box[] = {across.start, down.start, across.step * (double)operand->across.size,
                          down.step * (double)operand->down.size,
                          across.mirrored + 2 * down.mirrored};
    shf_tensor *tensor;
    shf_value *value;
    SHF_TRY(shf_tensor_new(&tensor, SHF_DTYPE_FLOAT64, 1, (int64_t[]){SHF_COUNT_OF(box)}, err));
    memcpy(tensor->data, box, sizeof box);
    SHF_TRY(shf_value_of_tensor(&value, tensor, SHF_OK, err));
    return shf_operand_add_field(operand, ".crop", value, err);
}

/* A mask may be smaller or larger than its image, but must have the same shape. */
static shf_status start_mask(shf_operand *operand, shf_error *err) {
    const shf_decoded_image *mask = &operand->source;
    shf_box image = operand->run.image_size;
    size_t size = shf_dtype_size(mask->dtype);
    for (size_t c = 0; c < mask->channels; c++)
        if (!shf_store_integer(operand->mask_fill + c * size, mask->dtype, operand->run.mask_fill))
            return shf_fail(err, SHF_ERR_USAGE,
                            "it is a mask of %s, which cannot hold `mask-fill` %" PRId64
                            "; choose a value that it can",
                            shf_dtype_name(mask->dtype), operand->run.mask_fill);
    if (!image.width)
        return SHF_OK;
    int64_t skew = mask->width * image.height - mask->height * image.width;
    if (llabs(skew) > image.width + image.height + mask->width + mask->height)
        return shf_fail(err, SHF_ERR_FORMAT,
                        "the mask is %" PRIu32 " by %" PRIu32 ", but its image is %" PRId64
                        " by %" PRId64 "; give them one shape (`exif` turns images upright)",
                        mask->width, mask->height, image.width, image.height);
    return shf_operand_resize(operand, image.width, image.height, SHF_INTERPOLATION_NEAREST, err);
}

static shf_status start_json(shf_operand *operand, const shf_value *value, shf_error *err) {
    const shf_field *field = shf_sample_field(operand->run.job->sample, operand->run.job->index);
    if (value && value->kind != SHF_VALUE_TEXT && value->kind != SHF_VALUE_BYTES)
        return shf_fail(err, SHF_ERR_FORMAT,
                        "a transform reads it as JSON, but it decodes to something else; `rename` "
                        "it to end with .json");
    const char *text = value ? value->data : field->data, *start = shf_skip_bom(text);
    shf_operand_set_json(operand, start,
                         (value ? value->size : field->size) - (size_t)(start - text));
    return SHF_OK;
}

static shf_status start_value(shf_operand *operand, const shf_value *value, shf_error *err) {
    const shf_field *field = shf_sample_field(operand->run.job->sample, operand->run.job->index);
    operand->kind = SHF_OPERAND_VALUE;
    operand->value = value;
    if (value)
        return SHF_OK;
    SHF_TRY(
        shf_value_of_data(&operand->owned_value, SHF_VALUE_BYTES, field->data, field->size, err));
    operand->value = operand->owned_value;
    return SHF_OK;
}

/* The input is `image` if there is one, and else `value`. */
static shf_status run_copy(shf_value **out, shf_run run, size_t copy,
                           const shf_decoded_image *image, const shf_value *value, shf_error *err) {
    SHF_CLEANUP(clear_operand) shf_operand operand = start_operand(run, copy);
    const shf_value *result;
    if (image)
        shf_operand_set_image(&operand, image);
    else if (run.transform->input == SHF_OPERAND_JSON)
        SHF_TRY(start_json(&operand, value, err));
    else
        SHF_TRY(start_value(&operand, value, err));
    if (run.is_mask)
        SHF_TRY(start_mask(&operand, err));
    SHF_TRY(run_calls(&operand, err));
    SHF_TRY(shf_operand_value(&result, &operand, err));
    if (image && run.transform->call_count && shf_operand_config(&operand)->report_crop)
        SHF_TRY(report_crop(&operand, err));
    if (!operand.owned_value)
        return shf_value_copy(out, result, err);
    *out = operand.owned_value;
    operand.owned_value = NULL;
    return SHF_OK;
}

/* After an error, the caller still frees `*out`. */
static shf_status run_copies(shf_value **out, shf_run run, const shf_decoded_image *image,
                             const shf_value *value, shf_error *err) {
    if (!run.transform->copies)
        return run_copy(out, run, 0, image, value, err);
    SHF_TRY(shf_value_new(out, &(shf_value){.kind = SHF_VALUE_TUPLE}, err));
    for (size_t copy = 0; copy < run.transform->copies; copy++) {
        shf_value *result = NULL;
        SHF_TRY(run_copy(&result, run, copy, image, value, err));
        SHF_TRY(shf_value_add(*out, NULL, result, err));
    }
    return SHF_OK;
}

shf_status shf_run_on_image(shf_value **out, shf_run run, const shf_decoded_image *image,
                            shf_error *err) {
    return run_copies(out, run, image, NULL, err);
}

shf_status shf_run_on_value(shf_value **out, shf_run run, const shf_value *value, shf_error *err) {
    return run_copies(out, run, NULL, value, err);
}

shf_status shf_image_of_value(shf_decoded_image *out, const shf_value *value, bool is_mask,
                              shf_workspace *workspace, shf_error *err) {
    const shf_tensor *tensor = value ? value->tensor : NULL;
    bool has_pixels = tensor && (tensor->ndim == 2 || tensor->ndim == 3) &&
                      shf_tensor_element_count(tensor) && tensor->shape[0] <= INT32_MAX &&
                      tensor->shape[1] <= INT32_MAX;
    size_t channels = has_pixels && tensor->ndim == 3 ? (size_t)tensor->shape[2] : 1;
    if (is_mask && (!has_pixels || channels * shf_dtype_size(tensor->dtype) > SHF_MAX_PIXEL_SIZE))
        return shf_fail(
            err, SHF_ERR_FORMAT,
            "a mask must be an image, or an array of height by width with at most a few "
            "channels last; check `masks`");
    if (!has_pixels || (!is_mask && (channels != 3 || tensor->dtype != SHF_DTYPE_UINT8)))
        return shf_fail(err, SHF_ERR_FORMAT,
                        "a transform reads it as an image, but it is neither an image file nor an "
                        "array of uint8[height, width, 3]; check the field's name");
    void *pixels = shf_scratch_reserve(&workspace->input, shf_tensor_element_count(tensor) *
                                                              shf_dtype_size(tensor->dtype));
    if (!pixels)
        return shf_error_nomem(err);
    shf_tensor_copy_to(pixels, tensor);
    uint32_t width = (uint32_t)tensor->shape[1], height = (uint32_t)tensor->shape[0];
    *out = (shf_decoded_image){pixels,
                               width,
                               height,
                               {0, 0, width, height, 1},
                               (unsigned)channels,
                               tensor->ndim == 3,
                               tensor->dtype};
    return SHF_OK;
}
