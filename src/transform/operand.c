/* Serves the operations that work on any kind of operand: random draws, values and fields. */
#include "transform/operand.h"

#include "data/sample.h"
#include "transform/json/json_value.h"

unsigned shf_operand_kind(const shf_operand *operand) {
    return operand->kind;
}

bool shf_operand_is_mask(const shf_operand *operand) {
    return operand->run.is_mask;
}

uint64_t shf_operand_random_bits(shf_operand *operand) {
    return shf_random_at(operand->key, operand->draws++);
}

double shf_operand_random_uniform(shf_operand *operand, double low, double high) {
    return low + (high - low) * (double)(shf_operand_random_bits(operand) >> 11) * 0x1p-53;
}

uint64_t shf_operand_random_below(shf_operand *operand, uint64_t bound) {
    return shf_operand_random_bits(operand) % shf_max(bound, 1);
}

shf_interpolation shf_operand_interpolation(shf_operand *operand, unsigned set) {
    unsigned count = (unsigned)__builtin_popcount(set);
    for (uint64_t skipped = count > 1 ? shf_operand_random_below(operand, count) : 0; skipped;
         skipped--)
        set &= set - 1; /* clears the lowest bit */
    if (operand->run.is_mask || !set)
        return SHF_INTERPOLATION_NEAREST;
    return (shf_interpolation)__builtin_ctz(set);
}

static shf_status apply(shf_operand *operand, const shf_call *call, shf_error *err) {
    bool is_chosen = call->chance == 1 || shf_operand_random_uniform(operand, 0, 1) < call->chance;
    if (!is_chosen || !call->operation->apply)
        return SHF_OK;
    unsigned kinds = operand->kind;
    if (kinds == SHF_OPERAND_IMAGE)
        kinds |= SHF_OPERAND_NORMALIZED | SHF_OPERAND_WRITTEN;
    if (!(call->operation->takes & kinds))
        return shf_fail(err, SHF_ERR_USAGE,
                        "the operation before `%s` did not give what its `gives` says",
                        shf_call_name(call));
    shf_error_before_callback(err);
    shf_status status = call->operation->apply(operand, call->settings, err);
    if (status == SHF_OK ||
        (status == SHF_AGAIN && !operand->source.pixels && operand->kind == SHF_OPERAND_IMAGE))
        return status;
    shf_error_after_callback(err, status, "an operation");
    if (!call->nested_count && !operand->run.transform->is_preset)
        shf_error_prepend(err, "`%s`: ", shf_call_name(call));
    return err->status;
}

shf_status shf_operand_run(shf_operand *operand, const shf_call *call, shf_error *err) {
    if (operand->run.is_mask && !call->operation->is_geometric)
        return SHF_OK;
    if (operand->run.transform->is_preset)
        return apply(operand, call, err);
    uint64_t outer_key = operand->key, outer_draws = operand->draws;
    operand->key = shf_random_at(operand->transform_key, call->salt);
    operand->draws = 0;
    shf_status status = apply(operand, call, err);
    operand->key = outer_key;
    operand->draws = outer_draws;
    return status;
}

/* Appends `value` to the tuple in the field `name`, which the first copy starts. */
static shf_status add_to_tuple(shf_operand *operand, const char *name, shf_value *value,
                               shf_error *err) {
    shf_sample *sample = operand->run.job->sample;
    const shf_stored_field *field = (const shf_stored_field *)shf_sample_find(sample, name);
    shf_value *tuple =
        field && operand->copy && sample->values ? sample->values[field - sample->fields] : NULL;
    shf_status status = SHF_OK;
    if (!tuple || tuple->kind != SHF_VALUE_TUPLE) {
        status = shf_value_new(&tuple, &(shf_value){.kind = SHF_VALUE_TUPLE}, err);
        status = status ? status : shf_sample_set_value(sample, name, tuple, err);
    }
    if (!status)
        return shf_value_add(tuple, NULL, value, err);
    shf_value_free(value);
    return status;
}

shf_status shf_operand_add_field(shf_operand *operand, const char *name, shf_value *value,
                                 shf_error *err) {
    const shf_run *run = &operand->run;
    if (run->is_mask || (operand->kind == SHF_OPERAND_IMAGE && !operand->source.pixels)) {
        shf_value_free(value);
        return SHF_OK;
    }
    if (run->transform->is_preset)
        return shf_codec_job_add_field(run->job, name, value, err);
    SHF_AUTO_BUF full_name = {0};
    shf_buf_set(&full_name, name[0] == '.' ? run->transform->name : "");
    shf_buf_add_text(&full_name, name);
    if (full_name.failed) {
        shf_value_free(value);
        return shf_error_nomem(err);
    }
    if (run->transform->copies)
        return add_to_tuple(operand, full_name.data, value, err);
    return shf_sample_set_value(run->job->sample, full_name.data, value, err);
}

void *shf_operand_scratch(shf_operand *operand, size_t size) {
    return shf_scratch_reserve(&operand->run.workspace->operation, size);
}

shf_status shf_operand_json(const char **text, size_t *size, shf_operand *operand, shf_error *err) {
    if (operand->kind != SHF_OPERAND_JSON)
        return shf_fail(err, SHF_ERR_USAGE, "the operand is not JSON; set the operation's `takes`");
    *text = operand->json;
    *size = operand->json_size;
    return SHF_OK;
}

void shf_operand_set_json(shf_operand *operand, const char *text, size_t size) {
    operand->kind = SHF_OPERAND_JSON;
    operand->json = text;
    operand->json_size = size;
}

void shf_operand_set_value(shf_operand *operand, shf_value *value) {
    shf_value_free(operand->owned_value);
    operand->kind = SHF_OPERAND_VALUE;
    operand->value = operand->owned_value = value;
}

shf_status shf_operand_value(const shf_value **out, shf_operand *operand, shf_error *err) {
    const shf_tensor *image;
    shf_value *parsed;
    if (operand->kind == SHF_OPERAND_IMAGE)
        SHF_TRY(shf_operand_write_image(&image, operand, err));
    if (operand->kind == SHF_OPERAND_JSON) {
        SHF_TRY(shf_json_to_value(&parsed, operand->json, operand->json_size,
                                  shf_operand_config(operand)->max_decoded_size, err));
        shf_operand_set_value(operand, parsed);
    }
    *out = operand->value;
    return SHF_OK;
}

shf_status shf_operand_make_tensor(shf_value **out, shf_operand *operand, const shf_shape *shape,
                                   bool is_result, shf_error *err) {
    const shf_run *run = &operand->run;
    *out = NULL;
    if (run->transform->is_preset || run->is_mask) /* the column goes by the field */
        return shf_codec_job_new_tensor(out, run->job, shape->dtype, shape->ndim, shape->dims, 0,
                                        err);
    shf_batch_row row = is_result ? run->job->row : (shf_batch_row){0};
    uint64_t name = shf_hash(run->transform->name, strlen(run->transform->name));
    row.column = shf_random_at(shf_random_at(name, operand->copy), operand->tensors++);
    shf_tensor *tensor;
    shf_status status = shf_batch_row_tensor(&tensor, row, shape, err);
    return status ? status : shf_value_of_tensor(out, tensor, SHF_OK, err);
}

shf_status shf_operand_new_tensor(shf_value **out, shf_operand *operand, shf_dtype dtype,
                                  size_t ndim, const int64_t *shape, shf_error *err) {
    shf_shape checked;
    *out = NULL;
    SHF_TRY(shf_shape_init(&checked, dtype, ndim, shape, err));
    if (shf_shape_bytes(&checked) > shf_operand_config(operand)->max_decoded_size)
        return shf_too_large(err);
    return shf_operand_make_tensor(out, operand, &checked, operand->is_last_call, err);
}
