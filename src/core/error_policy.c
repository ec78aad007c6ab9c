/* Delivers warnings, and decides which errors are skipped. Every reader of data comes here, so
 * `on-error`, `max-errors` and the error callback mean the same on both reading paths. */
#include "core/deferred.h"

#include <inttypes.h>

void shf_warn_about(shf_context *context, const shf_error *warning) {
    if (shf_deferring()) {
        shf_deferred_add_warning(shf_deferring(), warning);
        return;
    }
    shf_count(context, SHF_COUNT_WARNINGS, 1);
    if (context->config->on_warning)
        context->config->on_warning(warning, context->config->warning_user);
}

void shf_warn(shf_context *context, shf_status status, const char *format, ...) {
    shf_error warning;
    va_list args;
    va_start(args, format);
    shf_error_vset(&warning, status, format, args);
    va_end(args);
    shf_warn_about(context, &warning);
}

void shf_warn_of_repeats(shf_context *context, const char *dataset) {
    shf_quote name;
    shf_warn(context, SHF_OK,
             "the dataset '%s' has run out, and repeats to keep its share (see `exhausted`)",
             shf_quoted(&name, dataset));
}

bool shf_error_policy_skips(shf_context *context, shf_loss loss, shf_error *err) {
    const shf_config *config = context->config;
    if (!shf_error_is_skippable(err))
        return false;
    bool skips = config->error_callback ? config->error_callback(err, loss, config->error_user)
                                        : config->on_error != SHF_ON_ERROR_FAIL;
    if (!skips)
        return false;
    shf_deferred *deferred = shf_deferring();
    uint64_t errors = deferred ? context->errors + ++deferred->errors : ++context->errors;
    if (errors > config->max_errors) {
        shf_error_append(err, " (this is error %" PRIu64 ", and `max-errors` is %" PRIu64 ")",
                         errors, config->max_errors);
        return false;
    }
    return true;
}

void shf_record_skip(shf_context *context, shf_loss loss, shf_error *err) {
    shf_deferred *deferred = shf_deferring();
    bool is_sample = loss == SHF_LOSS_SAMPLE;
    shf_count(context, is_sample ? SHF_COUNT_SKIPPED_SAMPLES : SHF_COUNT_SKIPPED_SHARDS, 1);
    if (context->config->error_callback)
        return;
    if (context->config->on_error == SHF_ON_ERROR_WARN) {
        shf_error_append(err, " (skipped %s)",
                         is_sample ? "this sample" : "the rest of this shard");
        shf_warn_about(context, err);
    } else if (deferred) {
        if (deferred->errors_unreported++ == 0)
            deferred->first_unreported = *err;
    } else if (context->errors_unreported++ == 0) {
        context->first_unreported = *err;
    }
}

shf_status shf_apply_error_policy(shf_context *context, shf_loss loss, shf_error *err) {
    if (!shf_error_policy_skips(context, loss, err))
        return err->status;
    shf_record_skip(context, loss, err);
    return SHF_OK;
}

bool shf_has_skipped_errors(const shf_context *context) {
    return context->errors || (shf_deferring() && shf_deferring()->errors);
}

static void warn_of_unmatched(shf_context *context) {
    if (shf_matches_should_warn(&context->joins))
        shf_warn(
            context, SHF_ERR_FIELD,
            "a `join` matched none of the samples that were read; check that its side-cars have "
            "the shards' keys, and are listed in the shards' order");
    if (shf_matches_should_warn(&context->masks))
        shf_warn(
            context, SHF_ERR_FIELD,
            "`masks` names a field that none of the samples had; check it against what "
            "`shardfeed inspect` shows, since only the named fields follow their image's crop");
}

void shf_report_skips(shf_context *context) {
    shf_quote folder;
    shf_notice_deliver(context);
    warn_of_unmatched(context);
    int trouble = atomic_load(&context->cache_trouble);
    if (trouble > 0) {
        atomic_store(&context->cache_trouble, -1);
        shf_warn(context, SHF_ERR_IO, "some shards were read without the cache in '%s': %s",
                 shf_quoted(&folder, context->config->cache_dir),
                 trouble == EFBIG ? "they are larger than `cache-size`" : strerror(trouble));
    }
    if (!context->errors_unreported)
        return;
    shf_error_prepend(&context->first_unreported,
                      "skipped data after %" PRIu64 " error%s (`on-error=warn` shows each), first ",
                      context->errors_unreported, context->errors_unreported == 1 ? "" : "s");
    context->errors_unreported = 0;
    shf_warn_about(context, &context->first_unreported);
}
