/* Takes the options that the caller has not set from environment variables. */
#include "core/options/config.h"
#include "util/text/shared_environment.h"
#include "util/util.h"

#include <stdio.h>
#include <stdlib.h>

/* These say where the job runs, and not what it reads, so they never change the order. */
static bool is_storage_option(const shf_option_info *info) {
    return strcmp(info->group, "remote") == 0 || strcmp(info->group, "cache") == 0 ||
           strcmp(info->name, "retries") == 0 || strcmp(info->name, "stall-timeout") == 0;
}

/* A list has an item on each line. */
static shf_status set_lines(shf_options *options, const char *name, const char *text,
                            shf_error *err) {
    SHF_AUTO_BUF line = {0};
    for (text += strspn(text, "\r\n"); *text; text += strspn(text, "\r\n")) {
        shf_buf_cut(&line, 0);
        shf_buf_add(&line, text, strcspn(text, "\r\n"));
        SHF_TRY(shf_buf_check(&line, err));
        SHF_TRY(shf_options_set(options, name, line.data, err));
        text += line.size;
    }
    return SHF_OK;
}

static shf_status apply_variable(shf_options *options, const char *variable, const char *name,
                                 bool is_list, shf_error *err) {
    const char *value = shf_getenv(variable);
    if (!value || !*value || shf_options_get(options, name))
        return SHF_OK;
    shf_status status =
        is_list ? set_lines(options, name, value, err) : shf_options_set(options, name, value, err);
    if (status)
        shf_error_prepend(err, "the environment variable %s: ", variable);
    return status;
}

shf_status shf_options_apply_environment(shf_options *options, shf_error *err) {
    static const char *const of_webdataset[][2] = {
        {"WDS_SEED", "seed"}, {"WDS_CACHE", "cache-dir"}, {"WDS_CACHE_SIZE", "cache-size"}};
    for (size_t i = 0; i < shf_option_count; i++) {
        const shf_option_row *row = &shf_option_rows[i];
        char variable[64];
        if (!is_storage_option(&row->info))
            continue;
        snprintf(variable, sizeof variable, "SHARDFEED_%s", row->info.name);
        for (char *at = variable; *at; at++)
            if (*at == '-')
                *at = '_';
            else if (*at >= 'a' && *at <= 'z')
                *at = (char)(*at - 'a' + 'A');
        SHF_TRY(
            apply_variable(options, variable, row->info.name, row->type == SHF_OPTION_LIST, err));
    }
    for (size_t i = 0; i < SHF_COUNT_OF(of_webdataset); i++)
        SHF_TRY(apply_variable(options, of_webdataset[i][0], of_webdataset[i][1], false, err));
    return SHF_OK;
}
