/* Goes through a sample's fields, and gives each to its codec and to the transforms that read it.
 *
 * A field is decoded once, however many transforms read it. They all read the stored field, so
 * their results join the sample only at the end. Masks come after the other fields, when the size
 * of the image that they follow is known. */
#include "transform/sample_job.h"

#include "data/sample.h"

enum { PRESET = SHF_MAX_TRANSFORMS, NOT_FOUND = -1 };

typedef struct sample_job {
    shf_image_sink sink; /* first, so that its callbacks can cast it */
    shf_codec_job *codec_job;
    const shf_transform_set *set;
    shf_workspace *workspace;
    shf_mask_suspicion *suspicion;

    /* For each transform, and then for the preset: */
    ptrdiff_t field[PRESET + 1]; /* the index of the field that it reads */
    shf_value *result[PRESET + 1];

    /* Masks follow the first transform of an image, or else the preset. */
    size_t leader;
    shf_box leader_size; /* of that image; zeroed until it has been decoded */
    bool is_mask;        /* the field that is being decoded is one */
    bool has_consumed;   /* the sink has had that field's pixels */
    shf_value *mask;     /* its result */
} sample_job;

static shf_status field_error(const shf_codec_job *job, shf_status status, shf_error *err) {
    shf_quote name;
    shf_error_prepend(err, "cannot decode the field '%s': ",
                      shf_quoted(&name, job->sample->fields[job->index].view.name));
    shf_error_locate_sample(err, job->sample);
    return status;
}

static shf_status run_codec(shf_codec_job *job, shf_error *err) {
    shf_value *value;
    job->tensors = 0;
    shf_status status = shf_codec_job_run(&value, job, err);
    if (status)
        return status == SHF_SKIP ? SHF_OK : status;
    return shf_sample_adopt(job->sample, job->index, value, err);
}

shf_status shf_decode_fields(shf_codec_job *job, size_t *index, shf_error *err) {
    /* Fields that a codec adds are not decoded. */
    for (size_t count = job->sample->count; *index < count; ++*index) {
        job->index = *index;
        shf_status status = shf_sample_value(job->sample, *index) ? SHF_OK : run_codec(job, err);
        if (status)
            return field_error(job, status, err);
    }
    return SHF_OK;
}

static const shf_transform *transform_at(const sample_job *self, size_t index) {
    return index == PRESET ? self->set->preset : self->set->transforms[index];
}

/* Returns the next transform, from `index` on, that reads the current field as one of `inputs`; or
 * more than PRESET. */
static size_t next_reader(const sample_job *self, size_t index, unsigned inputs) {
    for (; index <= PRESET; index++) {
        if (index == self->set->count)
            index = PRESET;
        if (self->field[index] == (ptrdiff_t)self->codec_job->index &&
            (transform_at(self, index)->input & inputs))
            break;
    }
    return index;
}

#define FOR_EACH_READER(index, self, inputs)                                                       \
    for (size_t index = next_reader(self, 0, inputs); (index) <= PRESET;                           \
         (index) = next_reader(self, (index) + 1, inputs))

static shf_run run_of(const sample_job *self, size_t index) {
    return (shf_run){.transform = transform_at(self, index),
                     .job = self->codec_job,
                     .workspace = self->workspace};
}

static shf_status select_region(shf_image_sink *sink, shf_region *region, unsigned shrink_penalty,
                                shf_error *err) {
    sample_job *self = (sample_job *)sink;
    shf_region_request request = {.width = region->width,
                                  .height = region->height,
                                  .shrink_penalty = shrink_penalty,
                                  .coarse = sink->coarse};
    if (self->is_mask)
        return SHF_OK;
    FOR_EACH_READER (i, self, SHF_OPERAND_IMAGE)
        SHF_TRY(shf_run_request_region(&request, run_of(self, i), err));
    *region = shf_region_request_finish(&request);
    return SHF_OK;
}

static shf_status follow_leader(sample_job *self, const shf_decoded_image *mask, shf_error *err) {
    static const shf_transform unchanged = {.input = SHF_OPERAND_IMAGE};
    shf_run run = run_of(self, self->leader);
    run.transform = run.transform ? run.transform : &unchanged;
    run.is_mask = true;
    run.mask_fill = self->set->mask_fill;
    run.image_size = self->leader_size;
    return shf_run_on_image(&self->mask, run, mask, err);
}

static shf_status consume_image(shf_image_sink *sink, const shf_decoded_image *image,
                                shf_error *err) {
    sample_job *self = (sample_job *)sink;
    self->has_consumed = true;
    self->workspace->has_blended = false;
    if (self->is_mask)
        return follow_leader(self, image, err);
    FOR_EACH_READER (i, self, SHF_OPERAND_IMAGE) {
        SHF_TRY(shf_run_on_image(&self->result[i], run_of(self, i), image, err));
        if (i == self->leader && !self->leader_size.width && transform_at(self, i)->call_count)
            self->leader_size = (shf_box){0, 0, image->width, image->height};
    }
    if (self->suspicion && self->workspace->has_blended)
        shf_mask_suspicion_check(self->suspicion, self->codec_job, image);
    return SHF_OK;
}

/* For pixels that another codec has decoded, such as an `npy` array. */
static shf_status consume_value(sample_job *self, const shf_value *value, shf_error *err) {
    shf_decoded_image image;
    SHF_TRY(shf_image_of_value(&image, value, self->is_mask, self->workspace, err));
    return consume_image(&self->sink, &image, err);
}

/* Decodes the current field. If `to_sink`, an image goes to the sink, and the field stays bytes. */
static shf_status decode_field(sample_job *self, bool to_sink, bool is_replaced, shf_error *err) {
    shf_codec_job *job = self->codec_job;
    self->has_consumed = false;
    if (shf_sample_value(job->sample, job->index))
        return SHF_OK;
    shf_codec_job own = *job;
    own.image_sink = to_sink ? &self->sink : NULL;
    own.row = is_replaced ? (shf_batch_row){0} : job->row;
    job->tensors = 0;
    return run_codec(&own, err);
}

static shf_status run_on_values(sample_job *self, const shf_value *value, shf_error *err) {
    FOR_EACH_READER (i, self, SHF_OPERAND_JSON | SHF_OPERAND_VALUE)
        SHF_TRY(shf_run_on_value(&self->result[i], run_of(self, i), value, err));
    return SHF_OK;
}

/* Makes `*value` that of a field, which then counts as decoded unless the user had assigned it. */
static shf_status replace_value(shf_sample *sample, size_t index, shf_value **value,
                                shf_error *err) {
    shf_value *taken = *value;
    *value = NULL;
    if (shf_value_is_assigned(shf_sample_value(sample, index)))
        shf_value_mark_assigned(taken);
    return taken ? shf_sample_adopt(sample, index, taken, err) : SHF_OK;
}

static shf_status transform_field(sample_job *self, shf_error *err) {
    shf_codec_job *job = self->codec_job;
    const shf_config *config = shf_options_config(shf_codec_job_options(job));
    bool is_read_as_image = false, is_replaced = false;
    self->field[PRESET] = NOT_FOUND;
    FOR_EACH_READER (i, self, ~0U) {
        is_read_as_image |= transform_at(self, i)->input == SHF_OPERAND_IMAGE;
        is_replaced |= transform_at(self, i)->is_in_place;
    }
    /* Without `image`, an image that is only read into new fields stays bytes. */
    bool has_preset = self->set->preset && !is_replaced && (config->image[0] || !is_read_as_image);
    self->field[PRESET] = has_preset ? (ptrdiff_t)job->index : NOT_FOUND;
    self->sink.any_extension = is_read_as_image;
    self->sink.as_stored = !is_read_as_image && config->image_color == SHF_COLOR_STORED;
    self->sink.coarse = config->image_fast && (is_read_as_image || config->image[0]);
    SHF_TRY(decode_field(self, is_read_as_image || has_preset, is_replaced, err));
    const shf_value *value = shf_sample_value(job->sample, job->index);
    if (is_read_as_image && !self->has_consumed) {
        self->field[PRESET] = NOT_FOUND;
        SHF_TRY(consume_value(self, value, err));
    }
    SHF_TRY(run_on_values(self, value, err));
    return replace_value(job->sample, job->index, &self->result[PRESET], err);
}

static shf_status transform_mask(sample_job *self, shf_error *err) {
    shf_codec_job *job = self->codec_job;
    self->field[PRESET] = NOT_FOUND;
    self->is_mask = self->sink.any_extension = self->sink.as_stored = true;
    self->sink.coarse = false;
    SHF_TRY(decode_field(self, true, true, err));
    if (!self->has_consumed)
        SHF_TRY(consume_value(self, shf_sample_value(job->sample, job->index), err));
    SHF_TRY(run_on_values(self, self->mask, err));
    return replace_value(job->sample, job->index, &self->mask, err);
}

static ptrdiff_t find_field(const shf_sample *sample, const shf_strings *alternatives) {
    for (size_t each = 0; each < alternatives->count; each++)
        for (size_t i = 0; i < sample->count; i++)
            if (strcmp(sample->fields[i].view.name, alternatives->items[each]) == 0)
                return (ptrdiff_t)i;
    return NOT_FOUND;
}

static shf_status missing_field(const shf_sample *sample, const shf_transform *transform,
                                shf_error *err) {
    shf_quote quote;
    shf_error_set(err, SHF_ERR_FIELD, "a transform reads the field '%s', but this sample has",
                  shf_quoted(&quote, transform->syntax.fields.items[0]));
    for (size_t i = 0; i < shf_min(sample->count, 8); i++)
        shf_error_append(err, "%s '%.40s'", i ? "," : " only",
                         shf_quoted(&quote, sample->fields[i].view.name));
    shf_error_append(err, "%s; give alternatives as in `jpg;png | ...`, or set `on-error`",
                     sample->count ? "" : " none");
    shf_error_locate_sample(err, sample);
    return SHF_ERR_FIELD;
}

/* Finds each transform's field, and the leader. Returns a transform that has no field, or NULL. */
static const shf_transform *find_fields(sample_job *self) {
    const shf_transform *missing = NULL;
    self->leader = PRESET;
    for (size_t i = self->set->count; i--;) {
        const shf_transform *transform = self->set->transforms[i];
        self->field[i] = find_field(self->codec_job->sample, &transform->syntax.fields);
        if (self->field[i] == NOT_FOUND)
            missing = transform;
        if (transform->input == SHF_OPERAND_IMAGE)
            self->leader = i;
    }
    return missing;
}

/* Goes through the masks, or the other fields, from `*index` up to `count`. */
static shf_status transform_some(sample_job *self, bool masks, size_t *index, size_t count,
                                 shf_error *err) {
    shf_codec_job *job = self->codec_job;
    for (; *index < count; ++*index) {
        const shf_value *value = shf_sample_value(job->sample, *index);
        const char *name = job->sample->fields[*index].view.name;
        bool is_decoded = value && !shf_value_is_assigned(value);
        if (is_decoded || shf_strings_has(&self->set->masks, name) != masks)
            continue;
        job->index = *index;
        shf_status status = masks ? transform_mask(self, err) : transform_field(self, err);
        if (status)
            return field_error(job, status, err);
    }
    return SHF_OK;
}

/* Without `fields`, the result of `jpg;png | ...` is "jpg" in every sample, and so one column. */
static shf_status store_under_first_name(sample_job *self, size_t index, shf_error *err) {
    shf_sample *sample = self->codec_job->sample;
    const shf_transform *transform = self->set->transforms[index];
    ptrdiff_t found = find_field(sample, &transform->syntax.fields);
    if (found == NOT_FOUND) { /* an earlier transform has read the same field, and renamed it */
        shf_value *result = self->result[index];
        self->result[index] = NULL;
        return shf_sample_set_value(sample, transform->name, result, err);
    }
    shf_field stored = sample->fields[found].view;
    if (strcmp(stored.name, transform->name) != 0) {
        SHF_TRY(shf_sample_set(sample, transform->name, stored.data, stored.size, err));
        shf_sample_remove(sample, stored.name);
    }
    size_t field = (size_t)find_field(sample, &transform->syntax.fields);
    return replace_value(sample, field, &self->result[index], err);
}

static shf_status store_results(sample_job *self, shf_error *err) {
    shf_sample *sample = self->codec_job->sample;
    bool has_fields = shf_options_config(shf_codec_job_options(self->codec_job))->fields[0];
    for (size_t i = 0; i < self->set->count; i++) {
        const shf_transform *transform = self->set->transforms[i];
        shf_value *result = self->result[i];
        if (result && !transform->is_in_place) {
            self->result[i] = NULL;
            SHF_TRY(shf_sample_set_value(sample, transform->name, result, err));
        } else if (result && has_fields) {
            SHF_TRY(replace_value(sample, (size_t)self->field[i], &self->result[i], err));
        } else if (result) {
            SHF_TRY(store_under_first_name(self, i, err));
        }
    }
    return SHF_OK;
}

static shf_status transform_all(sample_job *self, size_t *index, shf_error *err) {
    const shf_sample *sample = self->codec_job->sample;
    size_t count = sample->count, mask_index = 0; /* fields that are added later are not decoded */
    const shf_transform *missing = find_fields(self);
    if (*index > count)
        return SHF_OK;
    if (missing) {
        *index = count;
        return missing_field(sample, missing, err);
    }
    SHF_TRY(transform_some(self, false, index, count, err));
    *index = sample->count;
    for (size_t i = 0; i < self->set->masks.count; i++)
        shf_matches_add(&shf_codec_job_context(self->codec_job)->masks, i,
                        shf_sample_find(sample, self->set->masks.items[i]) != NULL);
    if (self->set->masks.count)
        SHF_TRY(transform_some(self, true, &mask_index, count, err));
    return store_results(self, err);
}

shf_status shf_transform_fields(shf_codec_job *job, const shf_transform_set *set,
                                shf_workspace *workspace, shf_mask_suspicion *suspicion,
                                size_t *index, shf_error *err) {
    sample_job self = {.sink = {.select = select_region, .consume = consume_image},
                       .codec_job = job,
                       .set = set,
                       .workspace = workspace,
                       .suspicion = suspicion};
    shf_status status = transform_all(&self, index, err);
    for (size_t i = 0; i < set->count; i++)
        shf_value_free(self.result[i]);
    shf_value_free(self.result[PRESET]);
    shf_value_free(self.mask);
    return status;
}
