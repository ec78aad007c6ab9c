/* Stores the options that a caller has set, as text and in parsed form. */
#include "core/options/config.h"
#include "util/util.h"

#include <shardfeed/text.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct shf_options {
    shf_config config;
    shf_strings texts[]; /* one for each row; only a list option has several items */
};

const shf_option_info *shf_option_at(size_t index) {
    return index < shf_option_count ? &shf_option_rows[index].info : NULL;
}

static bool same_name(const char *ours, const char *theirs) {
    for (; *ours && (*ours == *theirs || (*ours == '-' && *theirs == '_')); ours++)
        theirs++;
    return !*ours && !*theirs;
}

static shf_status find_row(size_t *out, const char *name, shf_error *err) {
    const char *names[SHF_MAX_OPTIONS];
    for (size_t i = 0; i < shf_option_count; i++) {
        names[i] = shf_option_rows[i].info.name;
        if (same_name(names[i], name)) {
            *out = i;
            return SHF_OK;
        }
    }
    shf_quote quote;
    const char *nearest = shf_text_nearest(name, names, shf_option_count);
    shf_error_set(err, SHF_ERR_USAGE, "there is no option `%s`", shf_quoted(&quote, name));
    if (nearest)
        shf_error_append(err, "; did you mean `%s`?", nearest);
    else
        shf_error_append(err, "; `shardfeed help options` lists them");
    return SHF_ERR_USAGE;
}

shf_status shf_option_find(const shf_option_info **out, const char *name, shf_error *err) {
    size_t index;
    shf_status status = find_row(&index, name, err);
    *out = status ? NULL : &shf_option_rows[index].info;
    return status;
}

/* Updates a row's member of the config from its text, which has been checked. */
static void update_config(shf_options *options, size_t index) {
    const shf_option_row *row = &shf_option_rows[index];
    const shf_strings *texts = &options->texts[index];
    const char *text = texts->count ? texts->items[0] : row->info.default_value;
    void *member = (char *)&options->config + row->offset;
    if (row->type == SHF_OPTION_LIST)
        *(const shf_strings **)member = texts;
    else if (row->type == SHF_OPTION_TEXT)
        *(const char **)member = text;
    else
        shf_option_parse(member, row, text, NULL);
}

static shf_status set_row(shf_options *options, size_t index, const char *value, shf_error *err) {
    const shf_option_row *row = &shf_option_rows[index];
    shf_strings *texts = &options->texts[index];
    if (value && row->type == SHF_OPTION_LIST)
        return shf_strings_add(texts, value, strlen(value), err);

    uint64_t number;
    if (value && row->type != SHF_OPTION_TEXT)
        SHF_TRY(shf_option_parse(&number, row, value, err));
    /* The copy comes first, since `value` may be the text that it replaces. */
    shf_strings replacement = {0};
    if (value && shf_strings_add(&replacement, value, strlen(value), err)) {
        shf_strings_free(&replacement);
        return SHF_ERR_NOMEM;
    }
    shf_strings_free(texts);
    *texts = replacement;
    update_config(options, index);
    return SHF_OK;
}

shf_status shf_options_set(shf_options *options, const char *name, const char *value,
                           shf_error *err) {
    size_t index;
    SHF_TRY(find_row(&index, name, err));
    return set_row(options, index, value, err);
}

shf_status shf_options_set_number(shf_options *options, const char *name, uint64_t value,
                                  shf_error *err) {
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, value);
    return shf_options_set(options, name, text, err);
}

static shf_status apply_setting(shf_options *options, const char *setting, shf_error *err) {
    char name[64];
    size_t length = strcspn(setting, "="), index;
    snprintf(name, sizeof name, "%.*s", (int)shf_min(length, sizeof name), setting);
    SHF_TRY(find_row(&index, name, err));
    const char *form = shf_option_rows[index].info.value;
    if (!setting[length] && form)
        return shf_fail(err, SHF_ERR_USAGE, "`%s` needs a value: write %s=%s", name, name, form);
    return set_row(options, index, setting[length] ? setting + length + 1 : "true", err);
}

shf_status shf_options_new(shf_options **out, const char *const *settings, shf_error *err) {
    shf_options *options = calloc(1, sizeof *options + shf_option_count * sizeof(shf_strings));
    *out = NULL;
    if (!options)
        return shf_error_nomem(err);
    for (size_t i = 0; i < shf_option_count; i++)
        update_config(options, i);
    shf_status status = SHF_OK;
    for (; settings && *settings && !status; settings++)
        status = apply_setting(options, *settings, err);
    if (status)
        shf_options_free(options);
    else
        *out = options;
    return status;
}

shf_status shf_options_copy(shf_options **out, const shf_options *options, shf_error *err) {
    shf_status status = shf_options_new(out, NULL, err);
    if (status || !options)
        return status;
    shf_options_on_warning(*out, options->config.on_warning, options->config.warning_user);
    shf_options_on_error(*out, options->config.error_callback, options->config.error_user);
    shf_options_filter_spec(*out, options->config.spec_filter, options->config.spec_filter_user);
    for (size_t i = 0; i < shf_option_count; i++)
        for (size_t j = 0; j < options->texts[i].count && !status; j++)
            status = set_row(*out, i, options->texts[i].items[j], err);
    if (status) {
        shf_options_free(*out);
        *out = NULL;
    }
    return status;
}

void shf_options_free(shf_options *options) {
    for (size_t i = 0; options && i < shf_option_count; i++)
        shf_strings_free(&options->texts[i]);
    free(options);
}

const char *shf_options_get(const shf_options *options, const char *name) {
    size_t index;
    if (find_row(&index, name, NULL))
        return NULL;
    const shf_strings *texts = &options->texts[index];
    return texts->count ? texts->items[texts->count - 1] : NULL;
}

uint64_t shf_options_get_number(const shf_options *options, const char *name) {
    size_t index;
    uint64_t value = 0;
    if (!find_row(&index, name, NULL) && shf_option_rows[index].type < SHF_OPTION_TEXT)
        memcpy(&value, (const char *)&options->config + shf_option_rows[index].offset,
               sizeof value);
    return value;
}

void shf_options_on_warning(shf_options *options, shf_warning_fn callback, void *user) {
    options->config.on_warning = callback;
    options->config.warning_user = user;
}

void shf_options_on_error(shf_options *options, shf_error_fn callback, void *user) {
    options->config.error_callback = callback;
    options->config.error_user = user;
}

void shf_options_filter_spec(shf_options *options, shf_option_filter_fn accepts, void *user) {
    options->config.spec_filter = accepts;
    options->config.spec_filter_user = user;
}

const shf_strings *shf_options_texts(const shf_options *options, size_t row) {
    return &options->texts[row];
}

const shf_config *shf_options_config(const shf_options *options) {
    return &options->config;
}
