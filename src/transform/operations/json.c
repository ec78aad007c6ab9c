/* The operations that pick parts of JSON, and turn them into values. */
#include "transform/json/json_value.h"
#include "transform/numbers.h"
#include "transform/operations/operations.h"
#include "util/text/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_NAMES = 32 };

/* The text of one value. */
typedef struct json_text {
    const char *data;
    size_t size;
} json_text;

static json_text skip_value(shf_json_reader *reader) {
    shf_json_reader_peek(reader);
    const char *start = reader->at;
    shf_json_reader_skip(reader);
    return (json_text){start, (size_t)(reader->at - start)};
}

/* Moves to the next member or item of the container that `bracket` opened. */
static bool next_child(shf_json_reader *reader, char bracket) {
    return bracket == '{' ? shf_json_reader_member(reader) : shf_json_reader_item(reader);
}

/* Returns what is left of `path` after the name of the current member or item, or NULL if the path
 * does not start with that. So "a.b" finds a member "b" of "a", or a member named "a.b". */
static const char *rest_of_path(const char *path, const shf_json_reader *reader, char bracket,
                                size_t index) {
    char *end = NULL;
    if (bracket == '[' && shf_is_digit(*path) && strtoull(path, &end, 10) != index)
        return NULL;
    if (bracket == '{' && strnlen(path, reader->key_size) == reader->key_size &&
        memcmp(path, reader->key, reader->key_size) == 0)
        end = (char *)path + reader->key_size;
    return end && (*end == '.' || !*end) ? end : NULL;
}

/* Goes through one value, and sets `*found` to what lies at `path`, unless that is null. */
static void find_path(json_text *found, shf_json_reader *reader, const char *path) {
    char bracket = shf_json_reader_peek(reader);
    if (bracket != '{' && bracket != '[') {
        shf_json_reader_skip(reader);
        return;
    }
    shf_json_reader_enter(reader, bracket, "");
    for (size_t index = 0; next_child(reader, bracket); index++) {
        const char *rest = rest_of_path(path, reader, bracket, index);
        if (rest && *rest)
            find_path(found, reader, rest + 1);
        else if (rest && shf_json_reader_peek(reader) != 'n')
            *found = skip_value(reader);
        else
            shf_json_reader_skip(reader);
    }
}

typedef struct member_settings {
    size_t count;
    char paths[MAX_NAMES][128];
    char fallback[1024]; /* the JSON of `default`, or "" */
} member_settings;

/* Writes a number, text, true, false or none as JSON. Returns false for anything else, and if it
 * does not fit. */
static bool print_json(char *out, size_t capacity, const shf_value *value) {
    if (value->kind == SHF_VALUE_TEXT) {
        size_t length = shf_text_escape(out + 1, capacity - 2, value->data, SHF_ESCAPE_JSON);
        out[0] = '"';
        return length < capacity - 2 && memcpy(out + 1 + length, "\"", 2);
    }
    locale_t previous = uselocale(shf_utf8_locale()); /* for the decimal point */
    if (value->kind == SHF_VALUE_INTEGER)
        snprintf(out, capacity, "%" PRId64, value->integer);
    else if (value->kind == SHF_VALUE_REAL)
        snprintf(out, capacity, "%.17e", value->real);
    else if (value->kind == SHF_VALUE_BOOL)
        snprintf(out, capacity, value->integer ? "true" : "false");
    else if (value->kind == SHF_VALUE_NONE || !value->count)
        snprintf(out, capacity, value->kind == SHF_VALUE_NONE ? "null" : "[]");
    uselocale(previous);
    return out[0] != '\0';
}

static void configure_member(void *settings, shf_call *call) {
    member_settings *self = settings;
    const shf_value *names = shf_call_value(call, "names");
    self->count = shf_min(names->count, MAX_NAMES);
    bool valid = names->count <= MAX_NAMES;
    for (size_t i = 0; i < self->count; i++) {
        const shf_value *name = names->items[i];
        if (name->kind == SHF_VALUE_TEXT && name->size < sizeof self->paths[i])
            memcpy(self->paths[i], name->data, name->size);
        else
            valid &= name->kind == SHF_VALUE_INTEGER && print_json(self->paths[i], 32, name);
    }
    if (!valid)
        shf_call_fail(call, "names",
                      "it takes up to %d names of under %zu bytes, such as caption or size.width",
                      MAX_NAMES, sizeof self->paths[0]);
    if (shf_call_has(call, "default") &&
        !print_json(self->fallback, sizeof self->fallback, shf_call_value(call, "default")))
        shf_call_fail(call, "default",
                      "it takes a number, a short string, true, false, none or []");
}

static shf_status no_member(shf_operand *operand, const member_settings *self, shf_error *err) {
    shf_quote quote;
    if (self->fallback[0]) {
        shf_operand_set_json(operand, self->fallback, strlen(self->fallback));
        return SHF_OK;
    }
    return shf_fail(err, SHF_ERR_FIELD,
                    "the member '%s'%s is absent or null; check the name, give `default=`, or set "
                    "`on-error`",
                    shf_quoted(&quote, self->paths[0]),
                    self->count > 1 ? ", like the others," : "");
}

/* Chooses among the first `most` members that are present. */
static shf_status choose_member(shf_operand *operand, const member_settings *self, size_t most,
                                shf_error *err) {
    json_text whole, found[MAX_NAMES] = {{0}};
    size_t count = 0;
    SHF_TRY(shf_operand_json(&whole.data, &whole.size, operand, err));
    for (size_t i = 0; i < self->count && count < most; i++) {
        shf_json_reader reader;
        shf_json_reader_init(&reader, whole.data, whole.size, SHF_JSON_STRICT, err);
        find_path(&found[count], &reader, self->paths[i]);
        SHF_TRY(shf_json_finish(&reader));
        count += found[count].data != NULL;
    }
    if (!count)
        return no_member(operand, self, err);
    json_text chosen = found[shf_operand_random_below(operand, count)];
    shf_operand_set_json(operand, chosen.data, chosen.size);
    return SHF_OK;
}

static shf_status get(shf_operand *operand, const void *settings, shf_error *err) {
    return choose_member(operand, settings, 1, err);
}

static shf_status random_member(shf_operand *operand, const void *settings, shf_error *err) {
    return choose_member(operand, settings, MAX_NAMES, err);
}

static shf_status start_reading(shf_json_reader *reader, shf_operand *operand, shf_error *err) {
    json_text whole;
    SHF_TRY(shf_operand_json(&whole.data, &whole.size, operand, err));
    shf_json_reader_init(reader, whole.data, whole.size, SHF_JSON_STRICT, err);
    return SHF_OK;
}

/* The Nth item replaces the choice so far with a chance of 1 in N, which makes all equally likely.
 */
static shf_status random_item(shf_operand *operand, const void *settings, shf_error *err) {
    shf_json_reader reader;
    json_text chosen = {0};
    (void)settings;
    SHF_TRY(start_reading(&reader, operand, err));
    char bracket = shf_json_reader_peek(&reader);
    if (bracket != '[' && bracket != '{')
        return SHF_OK;
    shf_json_reader_enter(&reader, bracket, "");
    for (uint64_t count = 1; next_child(&reader, bracket); count++) {
        json_text item = skip_value(&reader);
        chosen = shf_operand_random_below(operand, count) == 0 ? item : chosen;
    }
    SHF_TRY(shf_json_finish(&reader));
    if (!chosen.data)
        return shf_fail(err, SHF_ERR_FIELD,
                        "the list is empty; mend the sample, or set `on-error`");
    shf_operand_set_json(operand, chosen.data, chosen.size);
    return SHF_OK;
}

static shf_status set_value(shf_operand *operand, const shf_value *model, shf_error *err) {
    shf_value *value;
    SHF_TRY(shf_value_new(&value, model, err));
    shf_operand_set_value(operand, value);
    return SHF_OK;
}

static shf_status text(shf_operand *operand, const void *settings, shf_error *err) {
    SHF_AUTO_BUF unescaped = {0};
    shf_json_reader reader;
    json_text result = {0};
    (void)settings;
    SHF_TRY(start_reading(&reader, operand, err));
    char first = shf_json_reader_peek(&reader);
    if (first == '-' || shf_is_digit(first)) {
        result = skip_value(&reader);
    } else {
        shf_json_reader_text(&reader, &unescaped, "the value");
        result = (json_text){unescaped.data, unescaped.size};
    }
    SHF_TRY(shf_json_finish(&reader));
    SHF_TRY(shf_buf_check(&unescaped, err));
    return set_value(operand,
                     &(shf_value){.kind = SHF_VALUE_TEXT, .data = result.data, .size = result.size},
                     err);
}

/* Reads one number, which may be in quotes, as `dtype`. */
static shf_status read_scalar(void *out, shf_dtype dtype, shf_operand *operand, shf_error *err) {
    SHF_AUTO_BUF unquoted = {0};
    shf_json_reader reader;
    shf_shape shape = {.dtype = dtype};
    SHF_TRY(start_reading(&reader, operand, err));
    json_text number = {reader.at, (size_t)(reader.end - reader.at)};
    if (shf_json_reader_peek(&reader) == '"') {
        shf_json_reader_text(&reader, &unquoted, "");
        SHF_TRY(shf_json_finish(&reader));
        SHF_TRY(shf_buf_check(&unquoted, err));
        number = (json_text){shf_buf_text(&unquoted), unquoted.size};
    }
    SHF_TRY(reader.status);
    if (number.data[strspn(number.data, " \t\r\n")] == '[')
        return shf_fail(err, SHF_ERR_FORMAT, "the value is a list; use `array`, or `get(0)`");
    return shf_json_to_numbers(out, &shape, number.data, number.size, err);
}

static shf_status integer(shf_operand *operand, const void *settings, shf_error *err) {
    shf_value model = {.kind = SHF_VALUE_INTEGER};
    (void)settings;
    SHF_TRY(read_scalar(&model.integer, SHF_DTYPE_INT64, operand, err));
    return set_value(operand, &model, err);
}

static shf_status number(shf_operand *operand, const void *settings, shf_error *err) {
    shf_value model = {.kind = SHF_VALUE_REAL};
    (void)settings;
    SHF_TRY(read_scalar(&model.real, SHF_DTYPE_FLOAT64, operand, err));
    return set_value(operand, &model, err);
}

static void configure_array(void *settings, shf_call *call) {
    *(shf_dtype *)settings = shf_call_dtype(call, "dtype");
}

static shf_status array(shf_operand *operand, const void *settings, shf_error *err) {
    shf_shape shape = {.dtype = *(const shf_dtype *)settings};
    json_text whole;
    shf_value *value;
    SHF_TRY(shf_operand_json(&whole.data, &whole.size, operand, err));
    void *numbers =
        shf_operand_scratch(operand, (whole.size / 2 + 1) * shf_dtype_size(shape.dtype));
    if (!numbers)
        return shf_error_nomem(err);
    SHF_TRY(shf_json_to_numbers(numbers, &shape, whole.data, whole.size, err));
    SHF_TRY(shf_operand_new_tensor(&value, operand, shape.dtype, shape.ndim, shape.dims, err));
    if (shf_shape_bytes(&shape))
        memcpy(value->tensor->data, numbers, shf_shape_bytes(&shape));
    shf_operand_set_value(operand, value);
    return SHF_OK;
}

static shf_status parse(shf_operand *operand, const void *settings, shf_error *err) {
    const shf_value *value;
    (void)settings;
    return shf_operand_value(&value, operand, err);
}

const shf_operation shf_json_operations[] = {
    {SHF_OPERATION(
         "get(*names, default=none)",
         "Takes the first of these members that is present and not null. `a.b.0` goes into "
         "objects and lists. Without `default`, it is an error if there is none.",
         SHF_OPERAND_JSON),
     SHF_SETTINGS(member_settings, configure_member), .apply = get},
    {SHF_OPERATION("random_member(*names, default=none)",
                   "Like `get`, but takes any of the members that are present, at random.",
                   SHF_OPERAND_JSON),
     SHF_SETTINGS(member_settings, configure_member), .apply = random_member},
    {SHF_OPERATION(
         "random_item()",
         "Takes an item of a list or an object at random. Any other value stays as it is.",
         SHF_OPERAND_JSON),
     .apply = random_item},
    {SHF_OPERATION("text()", "Gives a string as text, or a number's digits.", SHF_OPERAND_JSON),
     .gives = SHF_OPERAND_VALUE, .apply = text},
    {SHF_OPERATION("integer()", "Gives a 64-bit integer, from 3, 3.0, \"3\" or true.",
                   SHF_OPERAND_JSON),
     .gives = SHF_OPERAND_VALUE, .apply = integer},
    {SHF_OPERATION("number()", "Gives a 64-bit float, from 0.5, 1, \"0.5\" or true.",
                   SHF_OPERAND_JSON),
     .gives = SHF_OPERAND_VALUE, .apply = number},
    {SHF_OPERATION("array(dtype=int64)",
                   "Gives a tensor, from a list of numbers or from nested lists. A number that the "
                   "dtype cannot hold is an error.",
                   SHF_OPERAND_JSON),
     .gives = SHF_OPERAND_VALUE, SHF_SETTINGS(shf_dtype, configure_array), .apply = array},
    {SHF_OPERATION(
         "parse()",
         "Gives what Python's `json.loads` gives. A chain that ends with JSON does this by "
         "itself.",
         SHF_OPERAND_JSON),
     .gives = SHF_OPERAND_VALUE, .apply = parse},
    {0},
};
