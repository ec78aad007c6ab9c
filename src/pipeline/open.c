/* Opens a source by its form. */
#include "shards/source.h"
#include "shards/urls.h"

shf_status shf_source_open_list(shf_source **out, shf_context *context, const char *const *sources,
                                size_t count, shf_error *err) {
    shf_strings patterns = {0};
    shf_status status = SHF_OK;
    *out = NULL;
    for (size_t i = 0; i < count && !status; i++)
        status = shf_split_source(&patterns, sources[i], err);
    if (!status)
        status = shf_list_open(out, context, &patterns, err);
    shf_strings_free(&patterns);
    return status;
}

shf_status shf_source_open(shf_source **out, shf_context *context, const char *source,
                           shf_error *err) {
    return shf_source_open_list(out, context, &source, 1, err);
}
