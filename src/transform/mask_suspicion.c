/* A mask is a lossless image of a few colours, that is named like one or comes with another image.
 */
#include "transform/mask_suspicion.h"

#include "data/sample.h"

enum { PROBES = 1024, MAX_COLORS = 24 };

static bool has_few_colors(const shf_decoded_image *image) {
    uint64_t colors[MAX_COLORS], pixels = (uint64_t)image->region.width * image->region.height;
    size_t count = 0;
    for (uint64_t probe = 0; probe < PROBES; probe++) {
        uint64_t color =
            shf_little_endian(image->pixels + 3 * shf_random_below(0, probe, pixels), 3);
        size_t known = 0;
        while (known < count && colors[known] != color)
            known++;
        if (known == MAX_COLORS)
            return false;
        colors[known] = color;
        count += known == count;
    }
    return count > 1 && pixels > (uint64_t)4 * MAX_COLORS;
}

static bool has_another_image(const shf_sample *sample, size_t index) {
    for (size_t i = 0; i < sample->count; i++) {
        const char *name = sample->fields[i].view.name, *dot = strrchr(name, '.');
        if (i != index && shf_is_image_extension(dot ? dot + 1 : name))
            return true;
    }
    return false;
}

void shf_mask_suspicion_check(shf_mask_suspicion *self, const shf_codec_job *job,
                              const shf_decoded_image *image) {
    const shf_field *field = &job->sample->fields[job->index].view;
    bool is_jpeg = shf_starts_with(field->data, "\xFF\xD8");
    if (is_jpeg || self->is_claimed)
        return;
    bool is_named_so =
        strstr(field->name, "mask") || strstr(field->name, "seg") || strstr(field->name, "label");
    if ((is_named_so || has_another_image(job->sample, job->index)) && has_few_colors(image) &&
        !atomic_exchange(&self->is_claimed, true)) {
        shf_quoted(&self->field, field->name);
        self->is_ready = true;
    }
}

void shf_mask_suspicion_warn(shf_mask_suspicion *self, shf_context *context) {
    if (self->is_ready && !atomic_exchange(&context->has_warned_of_mask, true))
        shf_warn(context, SHF_ERR_USAGE,
                 "the field '%s' looks like a mask, and resizing it as a photograph blends its "
                 "labels; name it in `masks`, or set `masks=none` if it is no mask",
                 self->field.text);
}
