/* The operations that choose a result's dtype and layout, and those that report on an image.
 *
 * For an image the first kind only changes the chain's format, which is applied as the pixels are
 * written to the batch. A tensor is converted at once. */
#include "data/value.h"
#include "transform/numbers.h"
#include "transform/operations/operations.h"

#include <math.h>

static void set_float(shf_image_format *format, shf_dtype dtype, float scale) {
    format->dtype = dtype;
    for (size_t c = 0; c < 3; c++) {
        format->scale[c] = scale;
        format->bias[c] = 0;
    }
}

typedef struct named_statistics {
    double mean[3], deviation[3];
} named_statistics;

static named_statistics read_statistics(shf_call *call) {
    static const named_statistics named[] = {
        {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}},
        {{0.48145466, 0.4578275, 0.40821073}, {0.26862954, 0.26130258, 0.27577711}},
        {{0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}}};
    named_statistics given;
    if (shf_call_value(call, "mean")->kind == SHF_VALUE_TEXT) {
        if (shf_call_has(call, "std"))
            shf_call_fail(call, "std", "a named mean brings its own; leave it out");
        return named[shf_call_choice(call, "mean", "imagenet|clip|inception")];
    }
    if (shf_call_numbers(given.mean, 3, call, "mean", -1e6, 1e6) % 2 == 0)
        shf_call_fail(call, "mean", "it takes one number or three; or imagenet, clip or inception");
    if (shf_call_numbers(given.deviation, 3, call, "std", 1e-6, 1e6) % 2 == 0)
        shf_call_fail(call, "std", "it takes one number or three");
    return given;
}

static void configure_normalize(void *settings, shf_call *call) {
    shf_image_format *format = shf_call_image_format(call);
    named_statistics statistics = read_statistics(call);
    bool is_float = format->dtype != SHF_DTYPE_UINT8;
    /* After `to_dtype` without `scale`, pixels run up to 255, and else up to 1. */
    double range = is_float && format->scale[0] == 1 ? 1 : 255;
    (void)settings;
    format->dtype = is_float ? format->dtype : SHF_DTYPE_FLOAT32;
    for (size_t c = 0; c < 3; c++) {
        format->scale[c] = (float)(1 / (range * statistics.deviation[c]));
        format->bias[c] = (float)(-statistics.mean[c] / statistics.deviation[c]);
    }
}

static void configure_to_tensor(void *settings, shf_call *call) {
    (void)settings;
    set_float(shf_call_image_format(call), SHF_DTYPE_FLOAT32, (float)(1.0 / 255));
    shf_call_image_format(call)->is_planar = true;
}

typedef struct conversion {
    enum { KEEP_LAYOUT, TO_CHW, TO_HWC } layout;
    shf_dtype dtype; /* unless the layout changes */
    bool scales;
} conversion;

static bool is_image_dtype(shf_dtype dtype) {
    return dtype == SHF_DTYPE_UINT8 || (shf_dtype_is_float(dtype) && dtype != SHF_DTYPE_FLOAT64);
}

#define IMAGE_DTYPES "an image is uint8, float16, bfloat16 or float32"

static void configure_dtype(void *settings, shf_call *call) {
    conversion *self = settings;
    shf_image_format *format = shf_call_image_format(call);
    unsigned kinds = shf_call_operand_kinds(call);
    self->dtype = shf_call_dtype(call, "dtype");
    self->scales = shf_call_flag(call, "scale");
    if (!is_image_dtype(self->dtype) && !(kinds & SHF_OPERAND_VALUE))
        shf_call_fail(call, "dtype", IMAGE_DTYPES "; for labels, name the field in `masks`");
    else if (self->dtype == SHF_DTYPE_UINT8 && !(kinds & (SHF_OPERAND_IMAGE | SHF_OPERAND_VALUE)))
        shf_call_fail(call, "dtype", "a normalised image needs a float dtype");
    else if (self->dtype != SHF_DTYPE_UINT8 && format->dtype == SHF_DTYPE_UINT8)
        set_float(format, self->dtype, self->scales ? (float)(1.0 / 255) : 1);
    else
        format->dtype = self->dtype;
}

static void configure_chw(void *settings, shf_call *call) {
    ((conversion *)settings)->layout = TO_CHW;
    shf_call_image_format(call)->is_planar = true;
}

static void configure_hwc(void *settings, shf_call *call) {
    ((conversion *)settings)->layout = TO_HWC;
    shf_call_image_format(call)->is_planar = false;
}

/* `chw` gives a tensor of two axes a first one, as it does a grey image. */
static shf_status move_channels(shf_value **out, shf_operand *operand, const shf_tensor *from,
                                const conversion *self, shf_error *err) {
    if (from->ndim != 2 && from->ndim != 3)
        return shf_fail(err, SHF_ERR_FORMAT, "it takes two or three axes, not %zu", from->ndim);
    const int64_t in[] = {from->shape[0], from->shape[1], from->ndim == 3 ? from->shape[2] : 1};
    bool to_chw = self->layout == TO_CHW;
    const int64_t chw[] = {in[2], in[0], in[1]}, chw_strides[] = {in[1], 1, in[0] * in[1]};
    const int64_t hwc[] = {in[1], in[2], in[0]}, hwc_strides[] = {1, in[2] * in[0], in[0]};
    const int64_t *shape = from->ndim == 3 ? hwc : in;
    SHF_TRY(shf_operand_new_tensor(out, operand, from->dtype, 3, to_chw ? chw : shape, err));
    if (from->ndim == 2)
        shf_tensor_copy_to((*out)->tensor->data, from);
    else
        shf_tensor_copy_strided((*out)->tensor->data, to_chw ? chw_strides : hwc_strides, from);
    return SHF_OK;
}

static void scale_to_one(const shf_tensor *to, const char *numbers, shf_dtype from) {
    size_t from_size = shf_dtype_size(from), to_size = shf_dtype_size(to->dtype);
    double largest = ldexp(1, (int)(8 * from_size) - (from >= SHF_DTYPE_INT8)) - 1;
    for (size_t i = 0, count = shf_tensor_element_count(to); i < count; i++)
        shf_store_real((char *)to->data + i * to_size, to->dtype,
                       shf_load_real(numbers + i * from_size, from) / largest);
}

static shf_status change_dtype(shf_value **out, shf_operand *operand, const shf_tensor *from,
                               const conversion *self, shf_error *err) {
    size_t count = shf_tensor_element_count(from), size = shf_dtype_size(from->dtype);
    const char *numbers = from->data;
    if (!shf_dtype_is_real(from->dtype))
        return shf_fail(err, SHF_ERR_UNSUPPORTED, "it cannot convert %s",
                        shf_dtype_name(from->dtype));
    if (!shf_tensor_is_dense(from)) {
        numbers = shf_operand_scratch(operand, count * size);
        if (!numbers)
            return shf_error_nomem(err);
        shf_tensor_copy_to((void *)numbers, from);
    }
    SHF_TRY(shf_operand_new_tensor(out, operand, self->dtype, from->ndim, from->shape, err));
    if (self->scales && shf_dtype_is_float(self->dtype) && !shf_dtype_is_float(from->dtype) &&
        from->dtype != SHF_DTYPE_BOOL) {
        scale_to_one((*out)->tensor, numbers, from->dtype);
        return SHF_OK;
    }
    size_t done =
        shf_convert_numbers((*out)->tensor->data, self->dtype, numbers, from->dtype, count);
    if (done == count)
        return SHF_OK;
    return shf_fail(err, SHF_ERR_FORMAT, "%s cannot hold %.17g, at index %zu; choose another dtype",
                    shf_dtype_name(self->dtype), shf_load_real(numbers + done * size, from->dtype),
                    done);
}

/* A number becomes a tensor with no axis. */
static shf_status convert_number(shf_value **out, shf_operand *operand, const shf_value *number,
                                 shf_dtype dtype, shf_error *err) {
    SHF_TRY(shf_operand_new_tensor(out, operand, dtype, 0, (const int64_t[]){0}, err));
    void *data = (*out)->tensor->data;
    if (shf_store_json_number(data, dtype, number))
        return SHF_OK;
    return shf_fail(err, SHF_ERR_FORMAT, "%s cannot hold the number; choose another dtype",
                    shf_dtype_name(dtype));
}

/* After an error, the caller still frees `*out`. */
static shf_status convert_value(shf_value **out, shf_operand *operand, const shf_value *value,
                                const conversion *self, shf_error *err) {
    if (value->kind == SHF_VALUE_LIST || value->kind == SHF_VALUE_TUPLE) {
        SHF_TRY(shf_value_new(out, value, err));
        for (size_t i = 0; i < value->count; i++) {
            shf_value *item = NULL;
            shf_status status = convert_value(&item, operand, value->items[i], self, err);
            if (status) {
                shf_value_free(item);
                return status;
            }
            SHF_TRY(shf_value_add(*out, NULL, item, err));
        }
        return SHF_OK;
    }
    if (value->kind >= SHF_VALUE_BOOL && value->kind <= SHF_VALUE_REAL && !self->layout)
        return convert_number(out, operand, value, self->dtype, err);
    if (!value->tensor)
        return shf_fail(err, SHF_ERR_FORMAT,
                        "it takes an image or an array; check the field's name");
    SHF_TRY((self->layout ? move_channels : change_dtype)(out, operand, value->tensor, self, err));
    shf_tensor_impl *to = shf_tensor_impl_of((*out)->tensor),
                    *from = shf_tensor_impl_of(value->tensor);
    to->is_image = from->is_image;
    to->encoding = from->encoding;
    to->encoding.is_planar = self->layout ? self->layout == TO_CHW : from->encoding.is_planar;
    return SHF_OK;
}

static shf_status convert(shf_operand *operand, const void *settings, shf_error *err) {
    const conversion *self = settings;
    const shf_value *value;
    shf_value *result = NULL;
    if (shf_operand_kind(operand) != SHF_OPERAND_VALUE)
        return self->layout || is_image_dtype(self->dtype)
                   ? SHF_OK
                   : shf_fail(err, SHF_ERR_USAGE, IMAGE_DTYPES);
    SHF_TRY(shf_operand_value(&value, operand, err));
    shf_status status = convert_value(&result, operand, value, self, err);
    if (status)
        shf_value_free(result);
    else
        shf_operand_set_value(operand, result);
    return status;
}

static void configure_report(void *settings, shf_call *call) {
    *(const char **)settings = shf_call_text(call, "name");
}

static shf_status report(shf_operand *operand, const void *settings, const int64_t *numbers,
                         int64_t count, shf_error *err) {
    shf_tensor *tensor;
    shf_value *value;
    SHF_TRY(shf_tensor_new(&tensor, SHF_DTYPE_INT64, 1, &count, err));
    memcpy(tensor->data, numbers, (size_t)count * sizeof *numbers);
    SHF_TRY(shf_value_of_tensor(&value, tensor, SHF_OK, err));
    return shf_operand_add_field(operand, *(const char *const *)settings, value, err);
}

static shf_status report_size(shf_operand *operand, const void *settings, shf_error *err) {
    shf_box size = shf_operand_size(operand);
    return report(operand, settings, (const int64_t[]){size.height, size.width}, 2, err);
}

static shf_status report_box(shf_operand *operand, const void *settings, shf_error *err) {
    shf_box box = shf_operand_last_crop(operand);
    return report(operand, settings, (const int64_t[]){box.top, box.left, box.height, box.width}, 4,
                  err);
}

#define CONVERTIBLE (SHF_ANY_IMAGE | SHF_OPERAND_WRITTEN | SHF_OPERAND_VALUE)

const shf_operation shf_output_operations[] = {
    {SHF_OPERATION(
         "normalize(mean, std=1)",
         "Gives floats: (pixel / 255 - mean) / std. `normalize(imagenet)`, `normalize(clip)` "
         "and `normalize(inception)`, which gives -1 to 1, have their usual numbers.",
         SHF_OPERAND_IMAGE),
     .gives = SHF_OPERAND_NORMALIZED, .configure = configure_normalize},
    {SHF_OPERATION("to_tensor()", "Gives float32 from 0 to 1, with channels first.",
                   SHF_OPERAND_IMAGE),
     .configure = configure_to_tensor},
    {SHF_OPERATION(
         "to_dtype(dtype, scale=false)",
         "Sets the dtype of an image, an array or a number. With `scale`, integers become "
         "floats from 0 to 1. A number that the dtype cannot hold is an error.",
         CONVERTIBLE),
     SHF_SETTINGS(conversion, configure_dtype), .apply = convert},
    {SHF_OPERATION("chw()", "Puts the channels first.", CONVERTIBLE),
     SHF_SETTINGS(conversion, configure_chw), .apply = convert},
    {SHF_OPERATION("hwc()", "Puts the channels last.", CONVERTIBLE),
     SHF_SETTINGS(conversion, configure_hwc), .apply = convert},
    {SHF_OPERATION(
         "report_size(name='.size')",
         "Adds a field with the image's height and width at this point of the chain. A name "
         "that starts with a dot is appended to the chain's.",
         SHF_ANY_IMAGE),
     SHF_SETTINGS(const char *, configure_report), .apply = report_size},
    {SHF_OPERATION(
         "report_box(name='.box')",
         "Adds a field with the top, left, height and width of the last crop, on the image "
         "that it was taken from.",
         SHF_ANY_IMAGE),
     SHF_SETTINGS(const char *, configure_report), .apply = report_box},
    {0},
};
