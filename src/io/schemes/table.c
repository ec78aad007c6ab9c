/* The table of URL schemes, built-in and registered. */
#include "io/location.h"
#include "io/url.h"
#include "util/error.h"
#include "util/util.h"

#include <strings.h>

static const shf_scheme_row built_in[] = {
    {.name = "file", .ops = &shf_file_scheme}, {.name = "pipe", .ops = &shf_pipe_scheme},
    {.name = "http", .ops = &shf_http_scheme}, {.name = "https", .ops = &shf_http_scheme},
    {.name = "s3", .ops = &shf_s3_scheme},     {.name = "gs", .ops = &shf_gcs_scheme},
    {.name = "hf", .ops = &shf_hub_scheme},    {.name = "msc", .ops = &shf_msc_scheme},
    {.name = "az", .ops = &shf_azure_scheme},
};

/* The registered schemes, newest first. Rows are only ever added, so readers need no lock. */
static _Atomic(shf_scheme_row *) registered;

void shf_scheme_add(shf_scheme_row *row) {
    row->next = atomic_load(&registered);
    while (!atomic_compare_exchange_weak(&registered, &row->next, row))
        continue;
}

static shf_status refuse(shf_location *location, shf_io *io, const char *url, shf_error *err) {
    static const char *const of_azure[] = {"abfs", "abfss", "wasb", "wasbs", "azure"};
    (void)location, (void)io;
    for (size_t i = 0; i < SHF_COUNT_OF(of_azure); i++)
        if (shf_url_has_scheme(url, of_azure[i]))
            return shf_fail(err, SHF_ERR_UNSUPPORTED,
                            "the scheme '%s' is not supported; write az://CONTAINER@ACCOUNT/PATH",
                            of_azure[i]);
    return shf_fail(err, SHF_ERR_UNSUPPORTED,
                    "the scheme '%.*s' is not known; fetch it with a command, as in "
                    "'pipe:COMMAND URL'",
                    (int)shf_min(shf_url_scheme_length(url), 32), url);
}

const shf_scheme_ops *shf_scheme_of(const char *url) {
    static const shf_scheme_ops unknown = {.resolve = refuse};
    size_t length = shf_url_scheme_length(url);
    if (!length)
        return &shf_path_scheme;
    for (const shf_scheme_row *row = atomic_load(&registered); row; row = row->next)
        if (strncasecmp(url, row->name, length) == 0 && !row->name[length])
            return row->ops;
    for (size_t i = 0; i < SHF_COUNT_OF(built_in); i++)
        if (strncasecmp(url, built_in[i].name, length) == 0 && !built_in[i].name[length])
            return built_in[i].ops;
    return &unknown;
}
