/* The image codec: decodes a whole image into a tensor, or the part that a sink asks for. */
#include "codec/image/image.h"

#include "io/stream.h"

#include <inttypes.h>
#include <stdlib.h>

#define MAX_KEPT_SCRATCH (64 * SHF_MIB)

shf_status shf_image_select_region(shf_image *image, shf_error *err) {
    const shf_image_settings *settings = image->settings;
    shf_image_info info = image->info;
    shf_image_sink *sink = image->job->image_sink;
    if (settings->stops_after_header)
        return shf_fail(err, SHF_ERR_CANCELLED, "only the header is wanted");
    if ((uint64_t)info.width * info.height > settings->max_pixels)
        return shf_fail(err, SHF_ERR_LIMIT,
                        "its header claims %" PRIu32 " by %" PRIu32
                        " pixels, more than `max-pixels`; raise that if the image is sound",
                        info.width, info.height);
    image->orientation = info.orientation ? info.orientation : 1;
    image->region = (shf_region){0, 0, info.width, info.height, 1};
    if (!sink || image->orientation != 1)
        return SHF_OK;
    return sink->select(sink, &image->region, info.shrink_penalty, err);
}

static shf_dtype dtype_of(const shf_image *self) {
    return self->info.depth == 2 ? SHF_DTYPE_UINT16 : SHF_DTYPE_UINT8;
}

/* Points `pixels` at memory for the region: the result's if that will be all, and else `scratch`.
 */
static shf_status alloc_region(shf_image *self, shf_scratch *scratch, bool is_upright,
                               shf_error *err) {
    shf_region region = self->region;
    unsigned channels = self->info.channels;
    if (self->job->image_sink || !is_upright) {
        size_t size = (size_t)region.width * region.height * channels * self->info.depth;
        self->pixels = shf_scratch_reserve(scratch, size);
        return self->pixels ? SHF_OK : shf_error_nomem(err);
    }
    const int64_t shape[] = {region.height, region.width, channels};
    if (!self->result) /* after a restart, it has the right shape already */
        SHF_TRY(shf_codec_job_new_tensor(&self->result, self->job, dtype_of(self),
                                         channels > 1 ? 3 : 2, shape, SHF_TENSOR_IMAGE, err));
    self->pixels = self->result->tensor->data;
    return SHF_OK;
}

shf_status shf_image_alloc_pixels(shf_image *image, shf_error *err) {
    return alloc_region(image, &image->scratch->pixels, image->orientation == 1, err);
}

void shf_image_restart(shf_image *image) {
    image->info = (shf_image_info){0};
    image->pixels = NULL;
}

static shf_status turn_upright(shf_image *self, shf_error *err) {
    shf_region *region = &self->region;
    const uint8_t *stored = self->pixels;
    if (self->orientation > 4)
        *region = (shf_region){0, 0, region->height, region->width, 1};
    self->info.width = region->width;
    self->info.height = region->height;
    SHF_TRY(alloc_region(self, &self->scratch->upright, true, err));
    shf_orient(self->pixels, stored, region->width, region->height,
               (size_t)self->info.channels * self->info.depth, self->orientation);
    return SHF_OK;
}

static shf_status give_to_sink(const shf_image *self, shf_image_sink *sink, shf_error *err) {
    const shf_decoded_image decoded = {.pixels = self->pixels,
                                       .width = self->info.width,
                                       .height = self->info.height,
                                       .region = self->region,
                                       .channels = self->info.channels,
                                       .has_channel_axis = self->info.channels > 1,
                                       .dtype = dtype_of(self)};
    SHF_TRY(sink->consume(sink, &decoded, err));
    return SHF_SKIP;
}

void shf_image_scratch_free(shf_image_scratch *scratch) {
    free(scratch->pixels.data);
    free(scratch->upright.data);
    free(scratch->input.data);
    free(scratch->rows.data);
    free(scratch->jpeg);
    shf_stream_close(scratch->inflater);
    *scratch = (shf_image_scratch){0};
}

static void clear_scratch(void *state) {
    shf_image_scratch_free(state);
}

static shf_status decode_image(shf_value **out, const shf_field *field, shf_codec_job *job,
                               shf_error *err) {
    shf_image_sink *sink = job->image_sink;
    shf_image_settings settings = *(const shf_image_settings *)shf_codec_job_settings(job);
    if (sink) {
        settings.as_stored = sink->as_stored;
        settings.coarse = sink->coarse;
    }
    shf_image self = {.job = job, .settings = &settings, .scratch = shf_codec_job_state(job)};
    shf_status status = shf_image_decode_by_content(&self, field->data, field->size, err);
    if (!status && self.orientation != 1)
        status = turn_upright(&self, err);
    if (!status && sink)
        status = give_to_sink(&self, sink, err);
    if (self.scratch->pixels.size + self.scratch->input.size + self.scratch->rows.size >
        MAX_KEPT_SCRATCH)
        clear_scratch(self.scratch);
    if (status)
        shf_value_free(self.result);
    else
        *out = self.result;
    return status;
}

static shf_status configure(void *settings, const shf_options *options, void *user,
                            shf_error *err) {
    const shf_config *config = shf_options_config(options);
    (void)user;
    (void)err;
    *(shf_image_settings *)settings =
        (shf_image_settings){.max_pixels = config->max_pixels,
                             .exif = config->exif,
                             .has_fast_paths = config->image_decoder == SHF_DECODER_AUTO,
                             .keeps_damaged = config->image_damaged == SHF_DAMAGED_KEEP,
                             .as_stored = config->image_color == SHF_COLOR_STORED};
    return SHF_OK;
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
