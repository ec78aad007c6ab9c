/* The codecs for integers and text. */
#include "util/text/text.h"
#include "codec/codec.h"

/* Python's int() has the same limit. A byte holds more than two digits. */
enum { MAX_DIGITS = 4300, MAX_LONG_SIZE = MAX_DIGITS / 2, DIGITS_IN_64_BITS = 18 };

/* The text of an integer. Single underscores may lie between its digits. */
typedef struct numeral {
    bool is_negative;
    const char *start, *end;
    size_t digit_count;
} numeral;

static const char *skip_blanks(const char *text) {
    while (*text == ' ' || (*text >= '\t' && *text <= '\r'))
        text++;
    return text;
}

/* Accepts what Python's int() does, and a byte-order mark before it. */
static bool find_numeral(numeral *out, const char *text, size_t size) {
    const char *at = skip_blanks(shf_skip_bom(text));
    *out = (numeral){.is_negative = *at == '-'};
    if (*at == '-' || *at == '+')
        at++;
    while (at[0] == '0' && shf_is_digit(at[1]))
        at++; /* leading zeros do not count towards the limit */
    out->start = at;
    while (shf_is_digit(*at)) {
        out->digit_count++;
        at += at[1] == '_' && shf_is_digit(at[2]) ? 2 : 1;
    }
    out->end = at;
    return at > out->start && skip_blanks(at) == text + size;
}

/* Writes the integer in two's complement, from its lowest byte, and returns the size. */
static size_t to_bytes(uint8_t *out, const numeral *number) {
    size_t size = shf_max(number->digit_count / 2, sizeof(int64_t) + 1);
    memset(out, 0, size);
    for (const char *at = number->start; at < number->end; at++) {
        unsigned carry = (unsigned)(*at - '0');
        for (size_t i = 0; i < size && *at != '_'; i++) {
            carry += out[i] * 10U;
            out[i] = (uint8_t)carry;
            carry >>= 8;
        }
    }
    unsigned carry = 1;
    for (size_t i = 0; i < size && number->is_negative; i++) {
        carry += (uint8_t)~out[i];
        out[i] = (uint8_t)carry;
        carry >>= 8;
    }
    /* A last byte that only repeats the sign is not needed. */
    while (size > sizeof(int64_t) && out[size - 1] == (out[size - 2] >= 0x80 ? 0xFF : 0))
        size--;
    return size;
}

static shf_status make_integer(shf_value **out, const numeral *number, shf_error *err) {
    shf_value model = {.kind = SHF_VALUE_INTEGER};
    if (number->digit_count <= DIGITS_IN_64_BITS) {
        for (const char *at = number->start; at < number->end; at++)
            if (*at != '_')
                model.integer = 10 * model.integer + (number->is_negative ? '0' - *at : *at - '0');
        return shf_value_new(out, &model, err);
    }
    uint8_t bytes[MAX_LONG_SIZE];
    size_t size = to_bytes(bytes, number);
    if (size > sizeof(int64_t))
        return shf_value_of_data(out, SHF_VALUE_LONG, bytes, size, err);
    model.integer = (int64_t)shf_little_endian(bytes, size);
    return shf_value_new(out, &model, err);
}

static shf_status decode_integer(shf_value **out, const shf_field *field, shf_codec_job *job,
                                 shf_error *err) {
    numeral number;
    (void)job;
    if (find_numeral(&number, field->data, field->size) && number.digit_count <= MAX_DIGITS)
        return make_integer(out, &number, err);
    shf_quote quote;
    return shf_fail(err, SHF_ERR_FORMAT,
                    "'%.60s' is not an integer of up to %d digits; to keep it as text, `rename` it "
                    "to end with .txt",
                    shf_quoted(&quote, field->data), MAX_DIGITS);
}

bool shf_integer_field_value(long double *out, const shf_field *field) {
    numeral number;
    if (!find_numeral(&number, field->data, field->size) || number.digit_count > MAX_DIGITS)
        return false;
    *out = 0;
    for (const char *at = number.start; at < number.end; at++)
        if (*at != '_')
            *out = 10 * *out + (number.is_negative ? '0' - *at : *at - '0');
    return true;
}

const shf_codec shf_integer_codec = {
    .size = sizeof(shf_codec),
    .extensions = (const char *const[]){"cls", "cls2", "index", "inx", "id", NULL},
    .decode = decode_integer,
};

static shf_status decode_text(shf_value **out, const shf_field *field, shf_codec_job *job,
                              shf_error *err) {
    size_t valid = shf_utf8_span(field->data, field->size);
    if (valid < field->size)
        return shf_fail(err, SHF_ERR_FORMAT,
                        "byte %zu is not UTF-8; convert the text, or `rename` it to end with .bin "
                        "to keep its bytes",
                        valid);
    return shf_codec_job_new_text(out, job, field->data, field->size, err);
}

const shf_codec shf_text_codec = {
    .size = sizeof(shf_codec),
    .extensions = (const char *const[]){"txt", "text", "transcript", NULL},
    .decode = decode_text,
};
