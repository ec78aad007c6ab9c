/* Compiles and applies users' patterns for members, with PCRE2. */
#include "tar/select.h"

#include "util/error.h"
#include "util/text/text.h"
#include "util/util.h"

#include <stdlib.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum { MAX_GROUPS = 64 };

typedef enum rule_kind { RENAME, INCLUDE, EXCLUDE } rule_kind;
static const char *const option_names[] = {"rename", "include", "exclude"};

typedef struct shf_path_rule {
    rule_kind kind;
    pcre2_code *code;
    const char *text, *replacement; /* in the options */
} rule;

static shf_status rule_error(const rule *self, int code, shf_error *err) {
    if (code == PCRE2_ERROR_NOMEMORY || code == PCRE2_ERROR_HEAP_FAILED)
        return shf_error_nomem(err);
    PCRE2_UCHAR reason[160];
    shf_quote quote;
    pcre2_get_error_message(code, reason, sizeof reason);
    return shf_fail(err, SHF_ERR_USAGE, "`%s` '%s': %s", option_names[self->kind],
                    shf_quoted(&quote, self->text), (const char *)reason);
}

/* The first "=" that is not escaped and not part of (?= or (?<=. */
static const char *find_equals(const char *at) {
    for (; *at && *at != '='; at++) {
        if (shf_starts_with(at, "(?<="))
            at += 3;
        else if (shf_starts_with(at, "(?="))
            at += 2;
        else if (*at == '\\' && at[1])
            at++;
    }
    return *at ? at : NULL;
}

static shf_status compile(rule *self, shf_error *err) {
    size_t length = strlen(self->text);
    shf_quote quote;
    if (self->kind == RENAME) {
        const char *equals = find_equals(self->text);
        if (!equals)
            return shf_fail(err, SHF_ERR_USAGE,
                            "`rename` '%s' has no '='; write REGEX=TEXT, as in \\.jpeg$=.jpg",
                            shf_quoted(&quote, self->text));
        length = (size_t)(equals - self->text);
        self->replacement = equals + 1;
    }
    int code;
    PCRE2_SIZE offset;
    self->code = pcre2_compile((PCRE2_SPTR)self->text, length,
                               PCRE2_UTF | PCRE2_UCP | PCRE2_MATCH_INVALID_UTF |
                                   PCRE2_DOLLAR_ENDONLY | PCRE2_DOTALL,
                               &code, &offset, NULL);
    if (!self->code) {
        shf_status status = rule_error(self, code, err);
        shf_error_append(err, ", at column %zu%s", shf_max(offset, 1),
                         self->text[0] == '*' ? "; this is a regular expression, so write "
                                                "\\.jpg$ and not *.jpg"
                                              : "");
        return status;
    }
    pcre2_jit_compile(self->code, PCRE2_JIT_COMPLETE); /* without it, only slower */
    return SHF_OK;
}

static shf_status add_rules(shf_selector *selector, const shf_config *config, shf_error *err) {
    const shf_strings *lists[] = {config->rename, config->include, config->exclude};
    size_t total = lists[RENAME]->count + lists[INCLUDE]->count + lists[EXCLUDE]->count;
    selector->rules = calloc(total + 1, sizeof(rule));
    if (!selector->rules)
        return shf_error_nomem(err);
    for (rule_kind kind = RENAME; kind <= EXCLUDE; kind++)
        for (size_t i = 0; i < lists[kind]->count; i++) {
            rule *added = &selector->rules[selector->rule_count++];
            *added = (rule){.kind = kind, .text = lists[kind]->items[i]};
            SHF_TRY(compile(added, err));
        }
    return SHF_OK;
}

/* Spaces around a name and a dot before it are not part of it. */
static shf_status add_name(shf_selector *selector, const char *at, size_t length, shf_error *err) {
    for (; length && (*at == ' ' || *at == '.'); length--)
        at++;
    while (length && at[length - 1] == ' ')
        length--;
    if (!length)
        return shf_fail(err, SHF_ERR_USAGE,
                        "`fields` has an empty name; write it like jpg;png,cls");
    SHF_AUTO_BUF name = {0};
    shf_quote quote;
    shf_buf_add_lower(&name, at, length);
    SHF_TRY(shf_buf_check(&name, err));
    if (selector->names.count && shf_selector_wants(selector, name.data))
        return shf_fail(err, SHF_ERR_USAGE, "`fields` names '%s' twice; remove one",
                        shf_quoted(&quote, name.data));
    return shf_strings_add_buf(&selector->names, &name, err);
}

/* Commas separate the fields, and semicolons a field's alternatives. */
static shf_status add_fields(shf_selector *selector, const char *at, shf_error *err) {
    selector->positions = calloc(strlen(at) + 1, sizeof *selector->positions);
    if (!selector->positions)
        return shf_error_nomem(err);
    for (bool more = *at; more; at++) {
        size_t length = strcspn(at, ",;");
        selector->positions[selector->names.count] = selector->field_count;
        SHF_TRY(add_name(selector, at, length, err));
        at += length;
        if (*at != ';')
            selector->field_count++;
        more = *at != '\0';
    }
    return SHF_OK;
}

shf_status shf_selector_init(shf_selector *selector, const shf_config *config, shf_error *err) {
    *selector = (shf_selector){0};
    SHF_TRY(add_rules(selector, config, err));
    return add_fields(selector, config->fields, err);
}

void shf_selector_destroy(shf_selector *selector) {
    for (size_t i = 0; i < selector->rule_count; i++)
        pcre2_code_free(selector->rules[i].code);
    free(selector->rules);
    free(selector->positions);
    shf_strings_free(&selector->names);
    shf_strings_free(&selector->more_names);
}

void shf_select_scratch_free(shf_select_scratch *scratch) {
    pcre2_match_data_free(scratch->match);
    shf_buf_free(&scratch->names[0]);
    shf_buf_free(&scratch->names[1]);
}

/* Returns PCRE2's result. A second try has the capacity that the first asked for. */
static int substitute(const rule *self, void *match, const char *name, size_t length,
                      shf_buf *out) {
    int result = PCRE2_ERROR_NOMEMORY;
    PCRE2_SIZE capacity = length + 64;
    for (int tries = 0; tries < 2 && result == PCRE2_ERROR_NOMEMORY; tries++) {
        shf_buf_cut(out, 0);
        if (!shf_buf_extend(out, capacity))
            break;
        result = pcre2_substitute(self->code, (PCRE2_SPTR)name, length, 0,
                                  PCRE2_SUBSTITUTE_OVERFLOW_LENGTH | PCRE2_SUBSTITUTE_UNSET_EMPTY,
                                  match, NULL, (PCRE2_SPTR)self->replacement, PCRE2_ZERO_TERMINATED,
                                  (PCRE2_UCHAR *)out->data, &capacity);
    }
    if (result >= 0)
        shf_buf_cut(out, capacity);
    return result;
}

shf_status shf_selector_apply(const shf_selector *selector, shf_select_scratch *scratch,
                              const char **name, size_t *length, shf_error *err) {
    if (!scratch->match && !(scratch->match = pcre2_match_data_create(MAX_GROUPS, NULL)))
        return shf_error_nomem(err);
    bool matched[SHF_COUNT_OF(option_names)] = {false}, must_include = false;
    for (size_t i = 0; i < selector->rule_count; i++) {
        const rule *self = &selector->rules[i];
        int result;
        if (self->kind == RENAME) {
            shf_buf *out =
                *name == scratch->names[0].data ? &scratch->names[1] : &scratch->names[0];
            result = substitute(self, scratch->match, *name, *length, out);
            if (result >= 0) {
                *name = out->data;
                *length = out->size;
            }
        } else {
            result =
                pcre2_match(self->code, (PCRE2_SPTR)*name, *length, 0, 0, scratch->match, NULL);
        }
        if (result < 0 && result != PCRE2_ERROR_NOMATCH)
            return rule_error(self, result, err);
        matched[self->kind] |= result >= 0;
        must_include |= self->kind == INCLUDE;
    }
    return matched[EXCLUDE] || (must_include && !matched[INCLUDE]) ? SHF_SKIP : SHF_OK;
}

bool shf_selector_wants(const shf_selector *selector, const char *field) {
    return !selector->names.count || shf_strings_has(&selector->names, field);
}

shf_status shf_selector_defer(shf_selector *selector, const shf_strings *more_names,
                              shf_error *err) {
    selector->defers = true;
    for (size_t i = 0; i < more_names->count; i++)
        SHF_TRY(shf_strings_add(&selector->more_names, more_names->items[i],
                                strlen(more_names->items[i]), err));
    return SHF_OK;
}

static bool has_name(const shf_strings *names, const char *prefix, const char *field) {
    size_t length = strlen(prefix);
    if (!length)
        return shf_strings_has(names, field);
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        if (shf_starts_with(name, prefix) && name[length] == '.' &&
            strcmp(name + length + 1, field) == 0)
            return true;
    }
    return false;
}

bool shf_selector_keeps(const shf_selector *selector, const char *prefix, const char *field) {
    if (!selector->keeps_only_more &&
        (!selector->names.count || has_name(&selector->names, prefix, field)))
        return true;
    return has_name(&selector->more_names, prefix, field);
}

void shf_selector_describe_field(shf_buf *out, const shf_selector *selector, size_t position) {
    for (size_t i = 0; i < selector->names.count; i++)
        if (selector->positions[i] == position)
            shf_buf_printf(out, "%s%s", out->size ? ";" : "", selector->names.items[i]);
}

shf_status shf_selector_narrow(const shf_selector *selector, shf_sample *sample, shf_error *err) {
    size_t placed = 0;
    for (size_t i = 0; i < selector->names.count; i++)
        for (size_t at = placed; selector->positions[i] == placed && at < sample->count; at++) {
            shf_stored_field found = sample->fields[at];
            if (strcmp(found.view.name, selector->names.items[i]) != 0)
                continue;
            sample->fields[at] = sample->fields[placed];
            sample->fields[placed++] = found;
        }
    if (placed < selector->field_count) {
        SHF_AUTO_BUF wanted = {0};
        shf_quote quote;
        shf_selector_describe_field(&wanted, selector, placed);
        shf_error_set(err, SHF_ERR_FIELD,
                      "this sample has no field '%s'; change `fields`, or set `on-error` to pass "
                      "over such samples",
                      shf_quoted(&quote, shf_buf_text(&wanted)));
        shf_error_locate_sample(err, sample);
        return SHF_ERR_FIELD;
    }
    while (placed && sample->count > placed)
        shf_sample_remove(sample, sample->fields[placed].view.name);
    return SHF_OK;
}
