/* Parses the text of an option into a number. */
#include "core/options/config.h"
#include "util/text/text.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

/* The position of `word` among the choices "a|b|c", or -1. */
static int choice_index(const char *choices, const char *word) {
    for (int index = 0; *choices; index++) {
        size_t length = strcspn(choices, "|");
        if (length == strlen(word) && strncasecmp(choices, word, length) == 0)
            return index;
        choices += length + (choices[length] == '|');
    }
    return -1;
}

/* What a suffix multiplies by, or 0. As in GNU's tools, "M" and "MiB" are binary, "MB" decimal. */
static uint64_t unit_of(const char *suffix, shf_option_type type) {
    if (type == SHF_OPTION_SECONDS) {
        static const uint64_t units[] = {SHF_MILLISECOND, SHF_SECOND, 60 * SHF_SECOND,
                                         3600 * SHF_SECOND};
        int index = *suffix ? choice_index("ms|s|m|h", suffix) : 1;
        return index < 0 ? 0 : units[index];
    }
    bool bytes = type == SHF_OPTION_BYTES;
    if (!*suffix || (bytes && strcasecmp(suffix, "B") == 0))
        return 1;
    static const char letters[] = "kmgtp";
    const char *letter = shf_is_letter(*suffix) ? strchr(letters, *suffix | 32) : NULL;
    int rest = choice_index("b|ib|i", suffix + 1);
    if (!letter || (suffix[1] && (!bytes || rest < 0)))
        return 0;
    uint64_t unit = 1;
    for (const char *at = letters; at <= letter; at++)
        unit *= bytes && rest != 0 ? 1024 : 1000;
    return unit;
}

/* Whole numbers are exact at any size; other forms go through a double. */
static bool parse_number(uint64_t *out, const char *text, shf_option_type type) {
    if (!shf_is_digit(text[0]) && !(text[0] == '.' && shf_is_digit(text[1])))
        return false;
    char *end;
    uint64_t whole = strtoull(text, &end, 10), unit;
    if (*end != '.' && *end != 'e' && *end != 'E') {
        unit = unit_of(end + (*end == ' '), type);
        *out = shf_mul_capped(whole, unit);
        return unit != 0;
    }
    double value = shf_parse_double(text, &end);
    unit = unit_of(end + (*end == ' '), type);
    value *= (double)unit;
    if (value >= 0x1p64) {
        *out = UINT64_MAX;
        return true;
    }
    *out = (uint64_t)(value + 0.5);
    double fraction = value - (double)*out;
    return unit != 0 && (type != SHF_OPTION_COUNT || (fraction > -1e-6 && fraction < 1e-6));
}

static shf_status wrong_form(const shf_option_row *row, const char *text, shf_error *err) {
    static const char *const forms[] = {
        [SHF_OPTION_COUNT] = "a whole number that is not negative, such as 64 or 1e6",
        [SHF_OPTION_BYTES] = "a size such as 512M, 10G or 1e9",
        [SHF_OPTION_SECONDS] = "seconds, such as 30 or 0.5",
        [SHF_OPTION_CHOICE] = "one of ",
        [SHF_OPTION_SWITCH] = "true or false",
    };
    shf_quote quote;
    shf_error_set(err, SHF_ERR_USAGE, "`%s` cannot be '%s': it takes %s", row->info.name,
                  shf_quoted(&quote, text), forms[row->type]);
    const char *word = row->info.value ? strchr(row->info.value, '|') : NULL;
    if (row->type == SHF_OPTION_CHOICE)
        shf_error_append(err, "%s", row->info.value);
    else if (word)
        shf_error_append(err, ", or `%s`", word + 1);
    return SHF_ERR_USAGE;
}

static shf_status out_of_range(const shf_option_row *row, const char *text, uint64_t value,
                               shf_error *err) {
    bool low = value < row->min;
    uint64_t bound = low ? row->min : row->max;
    shf_quote quote;
    shf_error_set(err, SHF_ERR_USAGE, "`%s` cannot be '%s': it must be at %s ", row->info.name,
                  shf_quoted(&quote, text), low ? "least" : "most");
    if (row->type == SHF_OPTION_SECONDS)
        shf_error_append(err, "%g", (double)bound / (double)SHF_SECOND);
    else
        shf_error_append(err, "%" PRIu64, bound);
    return SHF_ERR_USAGE;
}

shf_status shf_option_parse(uint64_t *out, const shf_option_row *row, const char *text,
                            shf_error *err) {
    bool is_switch = row->type == SHF_OPTION_SWITCH;
    int index = choice_index(is_switch ? "false|true|no|yes|0|1|off|on" : row->info.value, text);
    uint64_t value;
    if (is_switch || row->type == SHF_OPTION_CHOICE) {
        if (index < 0)
            return wrong_form(row, text, err);
        value = (uint64_t)(is_switch ? index % 2 : index);
    } else if (index == 1) { /* the word in a form such as "N|auto" */
        value = SHF_UNSET;
    } else if (!parse_number(&value, text, row->type)) {
        return wrong_form(row, text, err);
    } else if (row->type == SHF_OPTION_SECONDS && value > row->max) {
        value = row->max; /* over a century: a way of saying "never" */
    } else if (value < row->min || value > row->max) {
        return out_of_range(row, text, value, err);
    }
    *out = value;
    return SHF_OK;
}
