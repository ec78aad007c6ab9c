/* Decodes just the part of an image that is wanted, and makes the tensor from it. */
#include "codec/image/image.h"

#include <inttypes.h>
#include <stdlib.h>

/* The DCT's own downscaling filters differently from a bilinear resize. With at least this much
 * left to do after it, the difference stays within the tolerance in docs/decoding.md. */
#define SHRINK_LEAVES 2.5

#define SCRATCH_KEPT (64 * SHF_MIB)

static shf_axis shrunk(shf_axis axis, unsigned by) {
    return (shf_axis){axis.start / by, axis.step / by, axis.low / by, axis.high / by,
                      axis.mirrored};
}

shf_status shf_image_select_region(shf_picture *picture, shf_error *err) {
    const shf_image_rules *rules = picture->rules;
    shf_picture_info info = picture->info;
    shf_image_scratch *room = picture->room;
    if ((uint64_t)info.width * info.height > rules->max_pixels)
        return shf_fail(err, SHF_ERR_LIMIT,
                        "its header claims %" PRIu32 " by %" PRIu32
                        " pixels, more than `max-pixels`; raise that if the image is sound",
                        info.width, info.height);
    picture->orientation =
        rules->exif && info.exif ? shf_exif_orientation(info.exif, info.exif_size) : 1;
    picture->region = (shf_region){0, 0, info.width, info.height, 1};
    if (!rules->mode)
        return SHF_OK;
    bool turned = picture->orientation > 4;
    shf_crop crop =
        shf_crop_choose(rules, turned ? info.height : info.width, turned ? info.width : info.height,
                        shf_codec_job_random_key(picture->job));
    picture->crop = crop;
    unsigned by = 1;
    double leaves = rules->coarse ? 1 : SHRINK_LEAVES * info.shrinks;
    while (info.shrinks && picture->orientation == 1 && by < 8 &&
           crop.across.step >= 2 * by * leaves && crop.down.step >= 2 * by * leaves)
        by *= 2;
    if (!shf_taps_make(&room->across, shrunk(crop.across, by), rules->size) ||
        !shf_taps_make(&room->down, shrunk(crop.down, by), rules->size))
        return shf_error_nomem(err);
    if (picture->orientation == 1)
        picture->region = (shf_region){room->across.first, room->down.first,
                                       room->across.end - room->across.first,
                                       room->down.end - room->down.first, by};
    return SHF_OK;
}

/* A stored grey image has no axis for channels, as in Pillow. */
static shf_status make_result(shf_picture *self, uint32_t width, uint32_t height, shf_error *err) {
    shf_pixel_form form = self->rules->form;
    int64_t channels = self->info.channels;
    shf_dtype dtype = self->info.depth == 2 ? SHF_DTYPE_UINT16 : SHF_DTYPE_UINT8;
    const int64_t planar[] = {channels, height, width}, interleaved[] = {height, width, channels};
    return shf_codec_job_new_tensor(&self->result, self->job,
                                    form.is_float ? SHF_DTYPE_FLOAT32 : dtype,
                                    form.is_planar || channels > 1 ? 3 : 2,
                                    form.is_planar ? planar : interleaved, SHF_TENSOR_IMAGE, err);
}

shf_status shf_image_alloc_pixels(shf_picture *picture, shf_error *err) {
    const shf_image_rules *rules = picture->rules;
    shf_region region = picture->region;
    if (rules->mode || rules->form.is_float || rules->form.is_planar || picture->orientation != 1) {
        size_t size =
            (size_t)region.width * region.height * picture->info.channels * picture->info.depth;
        picture->pixels = shf_scratch_reserve(&picture->room->pixels, size);
        return picture->pixels ? SHF_OK : shf_error_nomem(err);
    }
    shf_status status = make_result(picture, region.width, region.height, err);
    picture->pixels = status ? NULL : picture->result->tensor->data;
    return status;
}

static shf_status turn_upright(shf_picture *self, shf_error *err) {
    shf_region *region = &self->region;
    size_t size = (size_t)self->info.channels * self->info.depth;
    if (self->orientation > 4)
        *region = (shf_region){0, 0, region->height, region->width, 1};
    uint8_t *upright =
        shf_scratch_reserve(&self->room->upright, size * region->width * region->height);
    if (!upright)
        return shf_error_nomem(err);
    shf_orient(upright, self->pixels, region->width, region->height, size, self->orientation);
    self->pixels = upright;
    return SHF_OK;
}

static void copy_whole(const shf_picture *self, shf_pixel_form form) {
    size_t count = (size_t)self->region.width * self->region.height, channels = self->info.channels,
           depth = self->info.depth;
    size_t pixel_step = form.is_planar ? 1 : channels, channel_step = form.is_planar ? count : 1;
    for (size_t c = 0; c < channels; c++)
        for (size_t i = 0, from = c, to = c * channel_step; i < count;
             i++, from += channels, to += pixel_step)
            if (form.is_float)
                ((float *)self->result->tensor->data)[to] =
                    shf_pixel_normalise(&form, c, self->pixels[from]);
            else if (depth == 1)
                ((uint8_t *)self->result->tensor->data)[to] = self->pixels[from];
            else
                memcpy((uint16_t *)self->result->tensor->data + to, self->pixels + 2 * from, 2);
}

static shf_status develop(shf_picture *self, shf_error *err) {
    const shf_image_rules *rules = self->rules;
    shf_image_scratch *room = self->room;
    shf_status status = self->orientation == 1 ? SHF_OK : turn_upright(self, err);
    shf_region region = self->region;
    if (status || (status = make_result(self, rules->mode ? rules->size : region.width,
                                        rules->mode ? rules->size : region.height, err)))
        return status;
    if (!rules->mode) {
        copy_whole(self, rules->form);
        return SHF_OK;
    }
    size_t stride = 3 * (size_t)region.width;
    const uint8_t *corner = self->pixels + (room->down.first - region.top) * stride +
                            3 * (size_t)(room->across.first - region.left);
    shf_resizing work = {corner,      stride,       &room->across,
                         &room->down, &rules->form, self->result->tensor->data,
                         &room->rows};
    return shf_resize(&work, shf_resize_has_vectors()) ? SHF_OK : shf_error_nomem(err);
}

static shf_status decode_by_content(shf_picture *self, const uint8_t *data, size_t size,
                                    shf_error *err) {
    if (size >= 3 && memcmp(data, "\xFF\xD8\xFF", 3) == 0)
        return shf_jpeg_decode(self, data, size, err);
    if (size >= 4 && memcmp(data, "\x89PNG", 4) == 0)
        return shf_png_decode(self, data, size, err);
    if (size >= 12 && memcmp(data, "RIFF", 4) == 0 && memcmp(data + 8, "WEBP", 4) == 0)
        return shf_webp_decode(self, data, size, err);
    const char *kind = !size                                         ? "empty"
                       : data[0] == '<'                              ? "a web page"
                       : shf_starts_with((const char *)data, "GIF8") ? "a GIF"
                       : shf_starts_with((const char *)data, "BM")   ? "a BMP"
                                                                     : "something else";
    return shf_fail(err, SHF_ERR_FORMAT,
                    "it is not a JPEG, a PNG or a WebP, but %s" SHF_IMAGE_REMEDY, kind);
}

static shf_status report_crop(const shf_picture *self, shf_error *err) {
    shf_axis across = self->crop.across, down = self->crop.down;
    const double box[] = {across.start, down.start, across.step * self->rules->size,
                          down.step * self->rules->size, across.mirrored};
    shf_value *value;
    shf_status status = shf_codec_job_new_tensor(&value, self->job, SHF_DTYPE_FLOAT64, 1,
                                                 (int64_t[]){SHF_COUNT_OF(box)}, 0, err);
    if (status)
        return status;
    memcpy(value->tensor->data, box, sizeof box);
    return shf_codec_job_add_field(self->job, ".crop", value, err);
}

static void clear_scratch(void *state) {
    shf_image_scratch *room = state;
    free(room->pixels.data);
    free(room->upright.data);
    free(room->rows.data);
    free(room->across.memory.data);
    free(room->down.memory.data);
    *room = (shf_image_scratch){0};
}

static shf_status decode_image(shf_value **out, const shf_field *field, shf_codec_job *job,
                               shf_error *err) {
    shf_picture self = {
        .job = job, .rules = shf_codec_job_settings(job), .room = shf_codec_job_state(job)};
    shf_status status = decode_by_content(&self, field->data, field->size, err);
    if (!status && !self.result)
        status = develop(&self, err);
    if (!status && self.rules->report_crop)
        status = report_crop(&self, err);
    if (self.room->pixels.size > SCRATCH_KEPT)
        clear_scratch(self.room);
    if (status)
        shf_value_free(self.result);
    else
        *out = self.result;
    return status;
}

static shf_status configure(void *settings, const shf_options *options, void *user,
                            shf_error *err) {
    (void)user;
    return shf_image_rules_parse(settings, shf_options_config(options), err);
}

const shf_codec shf_image_codec = {
    .size = sizeof(shf_codec),
    .extensions =
        (const char *const[]){"jpg", "png", "jpeg", "webp", "img", "image", "jpe", "jfif", NULL},
    .decode = decode_image,
    .settings_size = sizeof(shf_image_rules),
    .configure = configure,
    .state_size = sizeof(shf_image_scratch),
    .clear_state = clear_scratch,
};
