/* Parses `pad-value`, finds a field's, and encodes it. */
#include "data/padding.h"

#include "util/util.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <strings.h>

typedef struct shf_named_pad_values {
    atomic_size_t refcount;
    shf_strings names;
    shf_pad_value values[]; /* one for each name */
} named_pad_values;

static bool parse_number(shf_pad_value *out, const char *text) {
    bool negative = text[strspn(text, " \t\n\v\f\r")] == '-';
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, 10); /* negated, modulo 2^64, after a minus sign */
    *out = (shf_pad_value){.magnitude = negative ? -value : value, .negative = negative && value};
    return !errno && !*end && end != text;
}

/* `capacity` is the most fields that may be named. */
static shf_status add_setting(shf_padding *padding, const char *text, size_t capacity,
                              const char *option, shf_error *err) {
    const char *equals = strrchr(text, '=');
    size_t name_length = equals ? (size_t)(equals - text) : 0;
    shf_pad_value value;
    shf_quote quote;
    if (equals == text || memchr(text, ',', name_length) ||
        !parse_number(&value, equals ? equals + 1 : text))
        return shf_fail(err, SHF_ERR_USAGE,
                        "`%s` cannot be '%s': it takes a whole number of at most 64 bits, "
                        "such as 0, or one field and its number, such as labels=-100",
                        option, shf_quoted(&quote, text));
    if (!equals) {
        padding->value = value;
        return SHF_OK;
    }
    if (!padding->fields) {
        padding->fields = calloc(1, sizeof(named_pad_values) + capacity * sizeof value);
        if (!padding->fields)
            return shf_error_nomem(err);
        atomic_init(&padding->fields->refcount, 1);
    }
    padding->fields->values[padding->fields->names.count] = value;
    return shf_strings_add(&padding->fields->names, text, name_length, err);
}

shf_status shf_padding_add_settings(shf_padding *padding, const shf_strings *settings,
                                    const char *option, shf_error *err) {
    for (size_t i = 0; i < settings->count; i++)
        SHF_TRY(add_setting(padding, settings->items[i], settings->count, option, err));
    return SHF_OK;
}

shf_status shf_padding_parse(shf_padding *out, const shf_config *config, shf_error *err) {
    *out = (shf_padding){.axis = config->pad_axis};
    shf_status status = shf_padding_add_settings(out, config->pad_value, "pad-value", err);
    if (status)
        shf_padding_clear(out);
    return status;
}

shf_padding shf_padding_share(const shf_padding *padding) {
    if (padding->fields)
        atomic_fetch_add(&padding->fields->refcount, 1);
    return *padding;
}

void shf_padding_clear(shf_padding *padding) {
    if (padding->fields && atomic_fetch_sub(&padding->fields->refcount, 1) == 1) {
        shf_strings_free(&padding->fields->names);
        free(padding->fields);
    }
    padding->fields = NULL;
}

/* Field names are in lower case, however the user spells them; members' names are as stored. */
static bool is_for(const char *setting, const char *names, const char *path) {
    for (size_t length; *names; names += length + (names[length] == ';')) {
        length = strcspn(names, ";");
        if (strncasecmp(setting, names, length) == 0 && strcmp(setting + length, path) == 0)
            return true;
    }
    return false;
}

/* "labels" also stands for the field "labels.npy". */
static bool is_short_for(const char *setting, const char *names, const char *path) {
    size_t stem = strlen(setting);
    for (size_t length; *names && !*path; names += length + (names[length] == ';')) {
        length = strcspn(names, ";");
        if (length == stem + strlen(".npy") && strncasecmp(setting, names, stem) == 0 &&
            shf_starts_with(names + stem, ".npy"))
            return true;
    }
    return false;
}

shf_pad_value shf_padding_find(const shf_padding *padding, const char *names, const char *path,
                               shf_pad_value fallback) {
    const named_pad_values *fields = padding->fields;
    shf_pad_value found = fallback;
    for (size_t i = 0; fields && i < fields->names.count; i++)
        if (is_short_for(fields->names.items[i], names, path))
            found = fields->values[i];
    for (size_t i = 0; fields && i < fields->names.count; i++)
        if (is_for(fields->names.items[i], names, path))
            found = fields->values[i];
    return found;
}

const char *shf_padding_unused_name(const shf_padding *padding, const char *names) {
    const named_pad_values *fields = padding->fields;
    for (size_t i = 0; fields && i < fields->names.count; i++) {
        const char *setting = fields->names.items[i];
        if (!is_for(setting, names, "") && !is_short_for(setting, names, ""))
            return setting;
    }
    return NULL;
}

/* Encodes the pad value as a binary float. Returns false unless that is exact. */
static bool encode_float(uint64_t *bits, shf_pad_value pad, unsigned exponent_bits,
                         unsigned fraction_bits, uint64_t largest) {
    *bits = 0;
    if (!pad.magnitude)
        return true;
    unsigned exponent = 63 - (unsigned)__builtin_clzll(pad.magnitude);
    uint64_t fraction = pad.magnitude << (63 - exponent) << 1; /* without the leading 1 */
    uint64_t bias = (1U << (exponent_bits - 1)) - 1, sign = pad.negative;
    *bits = (sign << exponent_bits | (bias + exponent)) << fraction_bits |
            fraction >> (64 - fraction_bits);
    return pad.magnitude <= largest && !(fraction << fraction_bits);
}

bool shf_pad_value_encode(uint64_t *bits, shf_pad_value pad, shf_dtype dtype) {
    switch (dtype) {
    case SHF_DTYPE_FLOAT8_E4M3FN:
        return encode_float(bits, pad, 4, 3, 448);
    case SHF_DTYPE_FLOAT8_E5M2:
        return encode_float(bits, pad, 5, 2, 57344);
    case SHF_DTYPE_FLOAT16:
        return encode_float(bits, pad, 5, 10, 65504);
    case SHF_DTYPE_BFLOAT16:
        return encode_float(bits, pad, 8, 7, UINT64_MAX);
    case SHF_DTYPE_FLOAT32:
    case SHF_DTYPE_COMPLEX64:
        return encode_float(bits, pad, 8, 23, UINT64_MAX);
    case SHF_DTYPE_FLOAT64:
    case SHF_DTYPE_COMPLEX128:
        return encode_float(bits, pad, 11, 52, UINT64_MAX);
    default:
        break;
    }
    *bits = pad.negative ? -pad.magnitude : pad.magnitude;
    uint64_t all_ones =
        dtype == SHF_DTYPE_BOOL ? 1 : UINT64_MAX >> (64 - 8 * shf_dtype_size(dtype));
    if (dtype < SHF_DTYPE_INT8)
        return !pad.negative && pad.magnitude <= all_ones;
    return pad.magnitude <= all_ones / 2 + (pad.negative ? 1 : 0);
}
