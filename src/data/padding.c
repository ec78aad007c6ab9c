/* Parses `pad-value`, and finds a field's. */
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
                              shf_error *err) {
    const char *equals = strrchr(text, '=');
    size_t name_length = equals ? (size_t)(equals - text) : 0;
    shf_pad_value value;
    shf_quote quote;
    if (equals == text || memchr(text, ',', name_length) ||
        !parse_number(&value, equals ? equals + 1 : text))
        return shf_fail(err, SHF_ERR_USAGE,
                        "`pad-value` cannot be '%s': it takes a whole number of at most 64 bits, "
                        "such as 0, or one field and its number, such as labels=-100",
                        shf_quoted(&quote, text));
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

shf_status shf_padding_parse(shf_padding *out, const shf_config *config, shf_error *err) {
    const shf_strings *settings = config->pad_value;
    shf_status status = SHF_OK;
    *out = (shf_padding){.axis = config->pad_axis};
    for (size_t i = 0; i < settings->count && !status; i++)
        status = add_setting(out, settings->items[i], settings->count, err);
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

shf_pad_value shf_padding_find(const shf_padding *padding, const char *names, const char *path,
                               shf_pad_value fallback) {
    const named_pad_values *fields = padding->fields;
    shf_pad_value found = fallback;
    for (size_t i = 0; fields && i < fields->names.count; i++)
        if (is_for(fields->names.items[i], names, path))
            found = fields->values[i];
    return found;
}
