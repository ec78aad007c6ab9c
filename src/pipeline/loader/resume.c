/* Saves and restores a loader, as text and at a URL. */
#include "io/sink/sink.h"
#include "pipeline/loader/background.h"
#include "pipeline/loader/state.h"
#include "pipeline/loader/stream_change.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdlib.h>

#define MAX_STATE (256 * SHF_MIB)

/* The columns of a state's "loader". Batches are counted over a rank's workers, so that their
 * number may change. */
enum { EPOCH, FIRST_EPOCH, STREAM_EPOCH, BATCHES, FILTERS, COLUMNS };

struct shf_bookmark {
    shf_mark *mark;
    uint64_t epoch, batches, chain_number;
    shf_background *background; /* referenced, for its lock */
    shf_edge edge;
};

static bool filters_before_shuffle(const shf_loader *loader) {
    return loader->callbacks.filter || loader->callbacks.early_map.finish;
}

static void free_mark(const shf_bookmark *bookmark) {
    SHF_LOCK_CHAIN(bookmark->background);
    shf_mark_free(bookmark->mark);
}

static void clear_bookmark(const shf_bookmark *bookmark) {
    if (!bookmark->background) {
        shf_mark_free(bookmark->mark);
    } else if (shf_background_is_usable(bookmark->background)) {
        free_mark(bookmark);
        shf_background_free(bookmark->background);
    }
}

shf_status shf_loader_bookmark(shf_bookmark **bookmark, shf_loader *loader, shf_error *err) {
    if (loader->background && shf_context_is_from_parent(loader->context))
        return shf_context_check(loader->context, err);
    if (!*bookmark)
        *bookmark = calloc(1, sizeof **bookmark);
    if (!*bookmark)
        return shf_error_nomem(err);
    clear_bookmark(*bookmark);
    SHF_LOCK_CHAIN(loader->background);
    **bookmark = (shf_bookmark){shf_iter_mark(loader->chain.last),
                                loader->epoch,
                                loader->batches,
                                loader->chain_number,
                                shf_background_ref(loader->background),
                                shf_loader_edge(loader)};
    return (*bookmark)->mark ? SHF_OK : shf_error_nomem(err);
}

void shf_bookmark_free(shf_bookmark *bookmark) {
    if (bookmark)
        clear_bookmark(bookmark);
    free(bookmark);
}

shf_status shf_loader_save_at(char **out, shf_loader *loader, const shf_bookmark *bookmark,
                              shf_error *err) {
    SHF_LOCK_CHAIN(loader->background);
    shf_bookmark at =
        bookmark
            ? *bookmark
            : (shf_bookmark){NULL, loader->epoch,          loader->batches, loader->chain_number,
                             NULL, shf_loader_edge(loader)};
    *out = NULL;
    if (at.chain_number != loader->chain_number)
        return shf_fail(
            err, SHF_ERR_USAGE,
            "this bookmark is from before an epoch was begun or a state restored; take a new one");
    uint64_t row[] = {at.epoch, loader->context->config->epoch, loader->chain.epoch,
                      at.batches * loader->context->topology.workers,
                      filters_before_shuffle(loader)};
    json_auto_t *state = NULL;
    shf_error own;
    SHF_TRY(shf_state_build(&state, loader->chain.last, at.mark, err ? err : &own));
    SHF_TRY(shf_state_put(state, "loader", shf_json_numbers(row, COLUMNS), err));
    SHF_TRY(shf_stream_change_describe(state, loader, at.edge, err));
    return shf_state_to_text(out, state, err);
}

shf_status shf_loader_save(char **out, shf_loader *loader, shf_error *err) {
    return shf_loader_save_at(out, loader, NULL, err);
}

static shf_status read_row(uint64_t *row, const shf_loader *loader, const json_t *state,
                           shf_error *err) {
    const shf_context *context = loader->context;
    if (!json_object_get(state, "loader"))
        return shf_fail(err, SHF_ERR_USAGE,
                        "the state is not a loader's; restore it with shf_iter_restore()");
    SHF_TRY(shf_state_row(row, COLUMNS, state, "loader", err));
    uint64_t first = context->config->epoch;
    if (shf_options_get(context->options, "epoch") && first != row[EPOCH] &&
        first != row[FIRST_EPOCH])
        return shf_fail(err, SHF_ERR_USAGE,
                        "the state was saved in `epoch` %" PRIu64
                        ", and this run starts at %" PRIu64
                        "; leave `epoch` out, since the state has it",
                        row[EPOCH], first);
    if (!loader->plan && row[FILTERS] != filters_before_shuffle(loader))
        return shf_fail(err, SHF_ERR_USAGE,
                        "the state was saved %s; set the same callbacks before restoring",
                        row[FILTERS] ? "with a filter" : "without a filter");
    return SHF_OK;
}

/* The plan's current segment has keys from the old seed, so it is emptied. */
static void set_seed(shf_loader *loader, uint64_t seed) {
    loader->context->seed = seed;
    if (loader->plan)
        loader->plan->segment_length = 0;
}

/* The caller frees the chain even on failure. */
static shf_status restore_chain(shf_chain *out, shf_loader *loader, json_t *state,
                                const uint64_t *row, shf_error *err) {
    if (!loader->plan)
        return shf_stream_change_restore(out, loader, state, row[EPOCH], row[STREAM_EPOCH], err);
    SHF_TRY(shf_chain_build(out, loader, row[STREAM_EPOCH], err));
    return shf_state_apply(out->last, state, err);
}

shf_status shf_loader_restore(shf_loader *loader, const char *text, shf_error *err) {
    SHF_LOCK_CHAIN(loader->background);
    shf_context *context = loader->context;
    uint64_t seed = 0, drawn = context->seed, row[COLUMNS];
    uint64_t order_version = loader->plan ? loader->plan->order_version : 0;
    shf_chain chain = {0};
    json_auto_t *state = NULL;
    shf_error own;
    err = err ? err : &own;
    SHF_TRY(shf_state_open(&state, &seed, context, text, loader->plan, err));
    SHF_TRY(read_row(row, loader, state, err));
    set_seed(loader, seed);
    shf_status status = restore_chain(&chain, loader, state, row, err);
    if (status) {
        shf_chain_free(&chain);
        set_seed(loader, drawn);
        if (loader->plan)
            loader->plan->order_version = order_version;
        return status;
    }
    shf_loader_use_chain(loader, chain);
    loader->epoch = row[EPOCH];
    loader->batches = row[BATCHES] / context->topology.workers;
    loader->restored = true;
    if (seed != drawn)
        shf_warn(context, SHF_OK, "going on with the state's seed, %" PRIu64, seed);
    return SHF_OK;
}

/* A job saves as it is being stopped, so the write does not heed the context's cancel. */
shf_status shf_loader_save_to(shf_loader *loader, const char *url, shf_error *err) {
    shf_io io = shf_io_of(loader->context);
    SHF_CLEANUP(shf_cancel_destroy) shf_cancel own_cancel;
    char *text = NULL;
    shf_error own;
    err = err ? err : &own;
    io.cancel = &own_cancel;
    SHF_TRY(shf_cancel_init(&own_cancel, NULL, err));
    SHF_TRY(shf_loader_save(&text, loader, err));
    shf_status status = shf_store_whole(&io, url, text, strlen(text), err);
    free(text);
    return status;
}

shf_status shf_loader_restore_from(shf_loader *loader, const char *url, shf_error *err) {
    shf_io io = shf_io_of(loader->context);
    SHF_AUTO_BUF text = {0};
    shf_error own;
    err = err ? err : &own;
    SHF_TRY(shf_context_check(loader->context, err));
    SHF_TRY(shf_read_url(&text, &io, url, MAX_STATE, err));
    shf_status status = shf_loader_restore(loader, shf_buf_text(&text), err);
    if (status)
        shf_error_locate(err, url, -1, NULL);
    return status;
}
