/* Checks the options for packing and buckets against each other. */
#include "plan/batching/check_options.h"

#include "util/util.h"

shf_status shf_check_batching_options(const shf_config *config, shf_error *err) {
    bool packs = config->sequence_length > 0, has_budget = config->batch_budget != SHF_UNSET;
    if (packs && shf_config_has_buckets(config))
        return shf_fail(err, SHF_ERR_USAGE,
                        "rows of `sequence-length` all have one length, so they need no `buckets`; "
                        "leave one of the two out");
    if (has_budget && !shf_config_has_buckets(config))
        return shf_fail(err, SHF_ERR_USAGE, "`batch-budget` needs `buckets`, such as 20");
    if (shf_config_has_buckets(config) && !has_budget && !config->batch_size)
        return shf_fail(err, SHF_ERR_USAGE, "`buckets` needs `batch-budget`, or `batch-size`");
    if (shf_config_has_shapes(config) && config->image[0])
        return shf_fail(err, SHF_ERR_USAGE,
                        "`image` and the shapes in `buckets` both set the images' size; leave out "
                        "`image`");
    if (packs && config->overlap && config->sequence_length < 2)
        return shf_fail(err, SHF_ERR_USAGE, "`overlap` needs a `sequence-length` of at least 2");
    if (!packs &&
        (config->overlap || config->separator->count || config->token_field[0] ||
         config->packing != SHF_PACKING_CONCAT || config->token_dtype != SHF_TOKENS_INT64))
        return shf_fail(err, SHF_ERR_USAGE,
                        "`packing`, `separator`, `overlap`, `token-field` and `token-dtype` need "
                        "`sequence-length`; set that, or leave them out");
    return SHF_OK;
}
