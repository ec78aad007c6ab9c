/* The image codec: decodes only the part of an image that is needed, and makes the tensor. */
#include "codec/image/image.h"

#include <inttypes.h>
#include <stdlib.h>

/* The DCT's own downscaling filters differently from a bilinear resize. If the resize still has
 * this factor left to do, the difference stays within the tolerance in docs/decoding.md. */
#define MIN_FILTER_FACTOR 2.5

#define MAX_KEPT_SCRATCH (64 * SHF_MIB)

static shf_axis shrunk(shf_axis axis, unsigned shrink) {
    return (shf_axis){axis.start / shrink, axis.step / shrink, axis.low / shrink,
                      axis.high / shrink, axis.mirrored};
}

shf_status shf_image_select_region(shf_image *image, shf_error *err) {
    const shf_image_settings *settings = image->settings;
    shf_image_info info = image->info;
    shf_image_scratch *scratch = image->scratch;
    if ((uint64_t)info.width * info.height > settings->max_pixels)
        return shf_fail(err, SHF_ERR_LIMIT,
                        "its header claims %" PRIu32 " by %" PRIu32
                        " pixels, more than `max-pixels`; raise that if the image is sound",
                        info.width, info.height);
    image->orientation = info.orientation ? info.orientation : 1;
    image->region = (shf_region){0, 0, info.width, info.height, 1};
    if (!settings->mode)
        return SHF_OK;
    bool transposed = image->orientation > 4;
    shf_crop crop = shf_crop_choose(settings, transposed ? info.height : info.width,
                                    transposed ? info.width : info.height,
                                    shf_codec_job_random_key(image->job));
    image->crop = crop;
    unsigned shrink = 1;
    double min_factor = settings->coarse ? 1 : MIN_FILTER_FACTOR * info.shrink_penalty;
    while (info.shrink_penalty && image->orientation == 1 && shrink < 8 &&
           crop.across.step >= 2 * shrink * min_factor && crop.down.step >= 2 * shrink * min_factor)
        shrink *= 2;
    if (!shf_taps_make(&scratch->across, shrunk(crop.across, shrink), settings->size) ||
        !shf_taps_make(&scratch->down, shrunk(crop.down, shrink), settings->size))
        return shf_error_nomem(err);
    if (image->orientation == 1)
        image->region = (shf_region){scratch->across.first, scratch->down.first,
                                     scratch->across.end - scratch->across.first,
                                     scratch->down.end - scratch->down.first, shrink};
    return SHF_OK;
}

/* A stored grey image has no axis for channels, as in Pillow. */
static shf_status make_result(shf_image *self, uint32_t width, uint32_t height, shf_error *err) {
    shf_pixel_format format = self->settings->format;
    int64_t channels = self->info.channels;
    shf_dtype dtype = self->info.depth == 2 ? SHF_DTYPE_UINT16 : SHF_DTYPE_UINT8;
    const int64_t planar[] = {channels, height, width}, interleaved[] = {height, width, channels};
    return shf_codec_job_new_tensor(&self->result, self->job,
                                    format.is_float ? SHF_DTYPE_FLOAT32 : dtype,
                                    format.is_planar || channels > 1 ? 3 : 2,
                                    format.is_planar ? planar : interleaved, SHF_TENSOR_IMAGE, err);
}

shf_status shf_image_alloc_pixels(shf_image *image, shf_error *err) {
    const shf_image_settings *settings = image->settings;
    shf_region region = image->region;
    if (settings->mode || settings->format.is_float || settings->format.is_planar ||
        image->orientation != 1) {
        size_t size =
            (size_t)region.width * region.height * image->info.channels * image->info.depth;
        image->pixels = shf_scratch_reserve(&image->scratch->pixels, size);
        return image->pixels ? SHF_OK : shf_error_nomem(err);
    }
    SHF_TRY(make_result(image, region.width, region.height, err));
    image->pixels = image->result->tensor->data;
    return SHF_OK;
}

static shf_status turn_upright(shf_image *self, shf_error *err) {
    shf_region *region = &self->region;
    size_t size = (size_t)self->info.channels * self->info.depth;
    if (self->orientation > 4)
        *region = (shf_region){0, 0, region->height, region->width, 1};
    uint8_t *upright =
        shf_scratch_reserve(&self->scratch->upright, size * region->width * region->height);
    if (!upright)
        return shf_error_nomem(err);
    shf_orient(upright, self->pixels, region->width, region->height, size, self->orientation);
    self->pixels = upright;
    return SHF_OK;
}

static void copy_whole(const shf_image *self, shf_pixel_format format) {
    size_t count = (size_t)self->region.width * self->region.height, channels = self->info.channels,
           depth = self->info.depth;
    size_t pixel_step = format.is_planar ? 1 : channels,
           channel_step = format.is_planar ? count : 1;
    for (size_t c = 0; c < channels; c++)
        for (size_t i = 0, from = c, to = c * channel_step; i < count;
             i++, from += channels, to += pixel_step)
            if (format.is_float)
                ((float *)self->result->tensor->data)[to] =
                    shf_pixel_normalise(&format, c, self->pixels[from]);
            else if (depth == 1)
                ((uint8_t *)self->result->tensor->data)[to] = self->pixels[from];
            else
                memcpy((uint16_t *)self->result->tensor->data + to, self->pixels + 2 * from, 2);
}

static shf_status finish_image(shf_image *self, shf_error *err) {
    const shf_image_settings *settings = self->settings;
    shf_image_scratch *scratch = self->scratch;
    if (self->orientation != 1)
        SHF_TRY(turn_upright(self, err));
    shf_region region = self->region;
    if (!settings->mode) {
        SHF_TRY(make_result(self, region.width, region.height, err));
        copy_whole(self, settings->format);
        return SHF_OK;
    }
    SHF_TRY(make_result(self, settings->size, settings->size, err));
    size_t stride = 3 * (size_t)region.width;
    const uint8_t *corner = self->pixels + (scratch->down.first - region.top) * stride +
                            3 * (size_t)(scratch->across.first - region.left);
    shf_resize_args args = {.source = corner,
                            .stride = stride,
                            .across = &scratch->across,
                            .down = &scratch->down,
                            .format = &settings->format,
                            .result = self->result->tensor->data,
                            .scratch = &scratch->rows};
    return shf_resize(&args, shf_resize_has_vectors()) ? SHF_OK : shf_error_nomem(err);
}

static shf_status report_crop(const shf_image *self, shf_error *err) {
    shf_axis across = self->crop.across, down = self->crop.down;
    const double box[] = {across.start, down.start, across.step * self->settings->size,
                          down.step * self->settings->size, across.mirrored};
    shf_value *value;
    SHF_TRY(shf_codec_job_new_tensor(&value, self->job, SHF_DTYPE_FLOAT64, 1,
                                     (int64_t[]){SHF_COUNT_OF(box)}, 0, err));
    memcpy(value->tensor->data, box, sizeof box);
    return shf_codec_job_add_field(self->job, ".crop", value, err);
}

static void clear_scratch(void *state) {
    shf_image_scratch *scratch = state;
    free(scratch->pixels.data);
    free(scratch->upright.data);
    free(scratch->rows.data);
    free(scratch->across.memory.data);
    free(scratch->down.memory.data);
    *scratch = (shf_image_scratch){0};
}

static shf_status decode_image(shf_value **out, const shf_field *field, shf_codec_job *job,
                               shf_error *err) {
    shf_image self = {
        .job = job, .settings = shf_codec_job_settings(job), .scratch = shf_codec_job_state(job)};
    shf_status status = shf_image_decode_by_content(&self, field->data, field->size, err);
    if (!status && !self.result)
        status = finish_image(&self, err);
    if (!status && self.settings->report_crop)
        status = report_crop(&self, err);
    if (self.scratch->pixels.size > MAX_KEPT_SCRATCH)
        clear_scratch(self.scratch);
    if (status)
        shf_value_free(self.result);
    else
        *out = self.result;
    return status;
}

static shf_status configure(void *settings, const shf_options *options, void *user,
                            shf_error *err) {
    (void)user;
    return shf_image_settings_parse(settings, shf_options_config(options), err);
}

const shf_codec shf_image_codec = {
    .size = sizeof(shf_codec),
    .extensions =
        (const char *const[]){"jpg", "png", "jpeg", "webp", "img", "image", "jpe", "jfif", NULL},
    .decode = decode_image,
    .settings_size = sizeof(shf_image_settings),
    .configure = configure,
    .state_size = sizeof(shf_image_scratch),
    .clear_state = clear_scratch,
};
