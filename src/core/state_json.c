/* Writes and reads the numbers in a saved state. */
#include "core/state_json.h"

#include "util/util.h"

#include <inttypes.h>
#include <stdlib.h>

shf_status shf_state_put(json_t *state, const char *name, json_t *value, shf_error *err) {
    return json_object_set_new(state, name, value) ? shf_error_nomem(err) : SHF_OK;
}

shf_status shf_state_append(json_t *list, json_t *value, shf_error *err) {
    return json_array_append_new(list, value) ? shf_error_nomem(err) : SHF_OK;
}

json_t *shf_json_number(uint64_t number) {
    return number >> 53 ? json_sprintf("%" PRIu64, number) : json_integer((json_int_t)number);
}

json_t *shf_json_numbers(const uint64_t *numbers, size_t count) {
    json_t *row = json_array();
    for (size_t i = 0; i < count; i++)
        if (json_array_append_new(row, shf_json_number(numbers[i]))) {
            json_decref(row);
            return NULL;
        }
    return row;
}

static bool parse_number(uint64_t *out, const json_t *value) {
    const char *text = json_string_value(value);
    if (!text) {
        *out = (uint64_t)json_integer_value(value);
        return json_is_integer(value) && json_integer_value(value) >= 0;
    }
    char *end;
    errno = 0;
    *out = strtoull(text, &end, 10);
    return shf_is_digit(*text) && !*end && !errno;
}

shf_status shf_state_number(uint64_t *out, const json_t *state, const char *name, uint64_t max,
                            shf_error *err) {
    uint64_t number;
    if (!parse_number(&number, json_object_get(state, name)) || number > max)
        return shf_state_damaged(name, err);
    *out = number;
    return SHF_OK;
}

shf_status shf_state_numbers(uint64_t *out, size_t count, const json_t *row, const char *name,
                             shf_error *err) {
    for (size_t i = 0; i < count; i++)
        if (!parse_number(&out[i], json_array_get(row, i)))
            return shf_state_damaged(name, err);
    return SHF_OK;
}

shf_status shf_state_expect(const json_t *state, const char *stage, shf_error *err) {
    const char *saved = json_string_value(json_object_get(state, "stage"));
    shf_quote quote;
    if (!saved)
        return shf_state_damaged("stage", err);
    if (strcmp(saved, stage) != 0)
        return shf_fail(err, SHF_ERR_USAGE,
                        "the state was saved from other stages: it has '%s' where this chain has "
                        "'%s'; use the source and the stages that it was saved with",
                        shf_quoted(&quote, saved), stage);
    return SHF_OK;
}
