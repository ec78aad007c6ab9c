/* Reads a call's arguments, for an operation's `configure`. */
#include "transform/language/call.h"

#include "util/util.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define INTERPOLATIONS "nearest|bilinear|bicubic|lanczos"

void shf_call_fail(shf_call *call, const char *name, const char *format, ...) {
    const shf_argument *argument = shf_call_find(call, name);
    char message[512];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    size_t offset = argument && argument->is_given ? argument->node->offset : call->offset;
    if (name)
        shf_mistake_set(&call->chain->mistake, offset, "`%s` of `%s`: %s", name,
                        shf_call_name(call), message);
    else
        shf_mistake_set(&call->chain->mistake, offset, "`%s`: %s", shf_call_name(call), message);
}

void *shf_call_user(const shf_call *call) {
    return call->operation->user;
}

shf_image_format *shf_call_image_format(shf_call *call) {
    return &call->chain->format;
}

unsigned shf_call_operand_kinds(const shf_call *call) {
    return call->chain->kinds;
}

bool shf_call_has(const shf_call *call, const char *name) {
    const shf_argument *argument = shf_call_find(call, name);
    return argument && argument->is_given;
}

const shf_value *shf_call_value(shf_call *call, const char *name) {
    static const shf_value none = {.kind = SHF_VALUE_NONE};
    const shf_argument *argument = shf_call_find(call, name);
    if (!argument)
        shf_call_fail(call, name, "it is not in the operation's signature");
    else if (argument->node && argument->node->has_arguments)
        shf_call_fail(call, name, "it takes a value, not a call");
    else
        return argument->value;
    return &none;
}

bool shf_call_flag(shf_call *call, const char *name) {
    const shf_value *value = shf_call_value(call, name);
    if (value->kind != SHF_VALUE_BOOL)
        shf_call_fail(call, name, "it takes true or false");
    return value->integer != 0;
}

/* Returns NaN for anything but a number. */
static double number_of(const shf_value *value) {
    if (value->kind == SHF_VALUE_INTEGER)
        return (double)value->integer;
    return value->kind == SHF_VALUE_REAL ? value->real : NAN;
}

double shf_call_number(shf_call *call, const char *name, double min, double max) {
    double number = number_of(shf_call_value(call, name));
    if (number >= min && number <= max)
        return number;
    shf_call_fail(call, name, "it takes a number from %g to %g", min, max);
    return min;
}

int64_t shf_call_integer(shf_call *call, const char *name, int64_t min, int64_t max) {
    const shf_value *value = shf_call_value(call, name);
    if (value->kind == SHF_VALUE_INTEGER && value->integer >= min && value->integer <= max)
        return value->integer;
    shf_call_fail(call, name, "it takes a whole number from %" PRId64 " to %" PRId64, min, max);
    return min;
}

const char *shf_call_text(shf_call *call, const char *name) {
    const shf_value *value = shf_call_value(call, name);
    if (value->kind == SHF_VALUE_TEXT)
        return value->data;
    shf_call_fail(call, name, "it takes a word, or a string in quotes");
    return "";
}

/* Returns SIZE_MAX if the value is none of the words. */
static size_t index_among(const shf_value *value, const char *words) {
    for (size_t index = 0; value->kind == SHF_VALUE_TEXT && *words; index++) {
        size_t length = strcspn(words, "|");
        if (length == value->size && memcmp(words, value->data, length) == 0)
            return index;
        words += length + (words[length] == '|');
    }
    return SIZE_MAX;
}

size_t shf_call_choice(shf_call *call, const char *name, const char *words) {
    size_t index = index_among(shf_call_value(call, name), words);
    if (index != SIZE_MAX)
        return index;
    shf_call_fail(call, name, "it takes one of %s", words);
    return 0;
}

/* A value that is no list counts as a list of itself. */
static size_t item_count(const shf_value *value) {
    return value->kind == SHF_VALUE_LIST ? value->count : 1;
}

static const shf_value *item_at(const shf_value *value, size_t index) {
    return value->kind == SHF_VALUE_LIST ? value->items[index] : value;
}

size_t shf_call_numbers(double *out, size_t most, shf_call *call, const char *name, double min,
                        double max) {
    const shf_value *value = shf_call_value(call, name);
    size_t count = item_count(value);
    bool valid = count >= 1 && count <= most;
    for (size_t i = 0; i < most && valid; i++) {
        out[i] = number_of(item_at(value, shf_min(i, count - 1)));
        valid = out[i] >= min && out[i] <= max;
    }
    if (valid)
        return count;
    for (size_t i = 0; i < most; i++)
        out[i] = min;
    if (value->kind != SHF_VALUE_NONE)
        shf_call_fail(call, name, "it takes a number, or up to %zu in brackets, from %g to %g",
                      most, min, max);
    return 0;
}

void shf_call_range(double out[2], shf_call *call, const char *name, double min, double max) {
    if (!shf_call_numbers(out, 2, call, name, min, max) || out[0] > out[1])
        shf_call_fail(call, name, "it takes a range, as in (low, high)");
}

void shf_call_color(uint8_t out[3], shf_call *call, const char *name) {
    double levels[3];
    if (shf_call_numbers(levels, 3, call, name, 0, 255) == 2)
        shf_call_fail(call, name, "it takes one level, or (red, green, blue)");
    for (size_t c = 0; c < 3; c++)
        out[c] = (uint8_t)levels[c];
}

unsigned shf_call_interpolations(shf_call *call, const char *name) {
    const shf_value *value = shf_call_value(call, name);
    if (index_among(value, "random") == 0)
        return 1U << SHF_INTERPOLATION_BILINEAR | 1U << SHF_INTERPOLATION_BICUBIC;
    unsigned set = 0;
    bool valid = item_count(value) > 0;
    for (size_t i = 0; i < item_count(value) && valid; i++) {
        size_t index = index_among(item_at(value, i), INTERPOLATIONS);
        valid = index != SIZE_MAX;
        set |= valid ? 1U << index : 0;
    }
    if (valid)
        return set;
    shf_call_fail(call, name, "it takes one of " INTERPOLATIONS "|random, or a list to draw from");
    return 1U << SHF_INTERPOLATION_NEAREST;
}

size_t shf_call_calls(const shf_call *const **out, shf_call *call, const char *name) {
    const shf_argument *argument = shf_call_find(call, name);
    *out = NULL;
    if (!argument || !argument->node || argument->takes_rest || call->nested ||
        argument->value->kind != SHF_VALUE_LIST || !argument->value->count) {
        shf_call_fail(call, name, "it takes a list of operations, as in [invert, equalize]");
        return 0;
    }
    call->nested = (shf_call **)calloc(argument->value->count, sizeof(shf_call *));
    if (!call->nested) {
        shf_mistake_check(&call->chain->mistake, SHF_ERR_NOMEM);
        return 0;
    }
    for (const shf_node *node = argument->node->first; node; node = node->next)
        call->nested[call->nested_count++] = shf_call_new(node, call->chain, true);
    *out = (const shf_call *const *)call->nested;
    return call->nested_count;
}
