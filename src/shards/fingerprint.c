/* Fingerprints a source, so that a saved state is never applied to other shards. It opens no shard,
 * since those that are finished may be gone. */
#include "io/local.h"
#include "io/url.h"
#include "shards/source.h"
#include "util/text/redact.h"
#include "util/util.h"

#include <inttypes.h>

/* Of a longer list, so many evenly spaced shards stand for all. */
enum { MAX_HASHED = 1 << 20 };

/* The columns of a state's "dataset": the number of shards, and hashes of their names, of their
 * folders, and of a manifest's counts and sizes. */
enum { SHARDS, NAMES, FOLDERS, COUNTS, COLUMNS };

/* A query is left out, since a signature in it changes from run to run. */
static void add_url(uint64_t *row, const char *url, const shf_buf *working_dir, shf_buf *scratch) {
    char plain[2048];
    if (shf_url_scheme_length(url)) {
        shf_redact(plain, sizeof plain, url);
        url = plain;
    }
    shf_buf_set(scratch, url == plain || url[0] == '/' ? "" : shf_buf_text(working_dir));
    while (shf_starts_with(url, "./"))
        url += 2;
    shf_buf_add_text(scratch, url);
    const char *text = shf_buf_text(scratch), *slash = strrchr(text, '/');
    size_t folder = slash ? (size_t)(slash - text) : 0;
    row[FOLDERS] = shf_random_at(row[FOLDERS], shf_hash(text, folder));
    row[NAMES] = shf_random_at(row[NAMES], shf_hash(text + folder, scratch->size - folder));
}

static shf_status compute_fingerprint(shf_source *source, shf_error *err) {
    if (source->fingerprint.known)
        return SHF_OK;
    shf_fingerprint result = {.row[SHARDS] = source->count, .known = true, .sized = true};
    uint64_t *row = result.row;
    SHF_AUTO_BUF working_dir = {0}, scratch = {0};
    SHF_TRY(shf_path_absolute(&working_dir, "", err));
    for (uint64_t i = 0; i < source->count; i += source->count / MAX_HASHED + 1) {
        shf_shard *shard;
        shf_shard_info info;
        SHF_TRY(shf_source_make_shard(&shard, source, source->first_ordinal + i, err));
        add_url(row, shf_shard_url(shard), &working_dir, &scratch);
        bool counted = source->ops->info(source, shard->ordinal, &info, NULL);
        if (counted)
            row[COUNTS] = shf_random_at(shf_random_at(row[COUNTS], info.samples), info.size);
        if (counted && info.is_view)
            row[COUNTS] = shf_random_at(row[COUNTS], info.picks_hash);
        result.sized &= counted && info.size != SHF_UNKNOWN;
        shf_shard_free(shard);
    }
    for (size_t hash = NAMES; hash < COLUMNS; hash++)
        row[hash] >>= 11; /* 53 bits stay a number in JSON */
    SHF_TRY(shf_buf_check(&scratch, err));
    source->fingerprint = result;
    return SHF_OK;
}

shf_status shf_source_describe(shf_source *source, json_t *state, shf_error *err) {
    SHF_TRY(compute_fingerprint(source, err));
    return shf_state_put(state, "dataset", shf_json_numbers(source->fingerprint.row, COLUMNS), err);
}

#define OTHER_DATASET "the state was saved from another dataset: "
#define USE_THE_SAME "; use the same source, or start afresh"

shf_status shf_source_compare(shf_source *source, const json_t *state, shf_error *err) {
    uint64_t saved[COLUMNS];
    const uint64_t *now = source->fingerprint.row;
    SHF_TRY(shf_state_row(saved, COLUMNS, state, "dataset", err));
    SHF_TRY(compute_fingerprint(source, err));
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
    if (saved[FOLDERS] != now[FOLDERS] && !source->fingerprint.sized &&
        !source->context->config->dataset_moved)
        return shf_fail(err, SHF_ERR_USAGE,
                        OTHER_DATASET "its shards were in another folder or on another host; if "
                                      "these are the same shards, set `dataset-moved`");
    return SHF_OK;
}
