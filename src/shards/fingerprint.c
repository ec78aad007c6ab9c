/* Fingerprints a source, so that a saved state is never applied to other shards. It looks at no
 * shard: those that are finished may be gone. */
#include "io/local.h"
#include "io/url.h"
#include "shards/source.h"
#include "util/text/redact.h"
#include "util/util.h"

#include <inttypes.h>

/* Of a longer list, so many evenly spaced shards stand for all. */
enum { MAX_NAMED = 1 << 20 };

enum { SHARDS, NAMES, FOLDERS, COUNTS, PARTS };

/* A query is left out, since a signature in it changes from run to run. */
static void add_url(shf_fingerprint *print, const char *url, const shf_buf *here,
                    shf_buf *scratch) {
    char plain[2048];
    if (shf_url_scheme_length(url)) {
        shf_redact(plain, sizeof plain, url);
        url = plain;
    }
    shf_buf_set(scratch, url == plain || url[0] == '/' ? "" : shf_buf_text(here));
    while (shf_starts_with(url, "./"))
        url += 2;
    shf_buf_add_text(scratch, url);
    const char *text = shf_buf_text(scratch), *slash = strrchr(text, '/');
    size_t folder = slash ? (size_t)(slash - text) : 0;
    print->folders = shf_random_at(print->folders, shf_hash(text, folder));
    print->names = shf_random_at(print->names, shf_hash(text + folder, scratch->size - folder));
}

static shf_status take_print(shf_source *source, shf_error *err) {
    shf_fingerprint print = {.known = true, .sized = true};
    shf_buf here = {0}, scratch = {0};
    shf_status status = shf_path_absolute(&here, "", err);
    for (uint64_t i = 0; i < source->count && !status; i += source->count / MAX_NAMED + 1) {
        shf_shard *shard;
        shf_shard_info info;
        status = shf_source_make_shard(&shard, source, source->first_ordinal + i, err);
        if (status)
            break;
        add_url(&print, shf_shard_url(shard), &here, &scratch);
        bool counted = source->ops->info(source, shard->ordinal, &info, NULL);
        if (counted)
            print.counts = shf_random_at(shf_random_at(print.counts, info.samples), info.size);
        print.sized &= counted && info.size != SHF_UNKNOWN;
        shf_shard_free(shard);
    }
    if (!status && !(status = shf_buf_check(&scratch, err)))
        source->print = print;
    shf_buf_free(&here);
    shf_buf_free(&scratch);
    return status;
}

static shf_status list_parts(uint64_t *parts, shf_source *source, shf_error *err) {
    shf_status status = source->print.known ? SHF_OK : take_print(source, err);
    parts[SHARDS] = source->count;
    parts[NAMES] = source->print.names >> 11;
    parts[FOLDERS] = source->print.folders >> 11;
    parts[COUNTS] = source->print.counts >> 11;
    return status;
}

shf_status shf_source_describe(shf_source *source, json_t *state, shf_error *err) {
    uint64_t parts[PARTS];
    shf_status status = list_parts(parts, source, err);
    return status ? status : shf_state_put(state, "dataset", shf_json_numbers(parts, PARTS), err);
}

#define OTHER_DATASET "the state was saved from another dataset: "
#define USE_THE_SAME "; use the same source, or start afresh"

shf_status shf_source_compare(shf_source *source, const json_t *state, shf_error *err) {
    uint64_t saved[PARTS], now[PARTS];
    shf_status status =
        shf_state_numbers(saved, PARTS, json_object_get(state, "dataset"), "dataset", err);
    if (status || (status = list_parts(now, source, err)))
        return status;
    if (saved[SHARDS] != now[SHARDS])
        return shf_fail(err, SHF_ERR_USAGE,
                        OTHER_DATASET "it had %" PRIu64
                                      " shards, and this has %" PRIu64 USE_THE_SAME,
                        saved[SHARDS], now[SHARDS]);
    if (saved[NAMES] != now[NAMES])
        return shf_fail(err, SHF_ERR_USAGE,
                        OTHER_DATASET "its shards had other names, or another order" USE_THE_SAME);
    if (saved[COUNTS] != now[COUNTS])
        return shf_fail(err, SHF_ERR_USAGE,
                        OTHER_DATASET "its manifest gave other counts or sizes" USE_THE_SAME);
    if (saved[FOLDERS] != now[FOLDERS] && !source->print.sized &&
        !source->context->config->dataset_moved)
        return shf_fail(err, SHF_ERR_USAGE,
                        OTHER_DATASET "its shards were in another folder or on another host; if "
                                      "these are the same shards, set `dataset-moved`");
    return SHF_OK;
}
