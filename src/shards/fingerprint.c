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
    row[SHF_FINGERPRINT_FOLDERS] =
        shf_random_at(row[SHF_FINGERPRINT_FOLDERS], shf_hash(text, folder));
    row[SHF_FINGERPRINT_NAMES] =
        shf_random_at(row[SHF_FINGERPRINT_NAMES], shf_hash(text + folder, scratch->size - folder));
}

shf_status shf_fingerprint_of(shf_fingerprint *out, const shf_source *source, uint64_t first,
                              uint64_t count, shf_error *err) {
    shf_fingerprint result = {.row[SHF_FINGERPRINT_SHARDS] = count, .known = true, .sized = true};
    uint64_t *row = result.row;
    SHF_AUTO_BUF working_dir = {0}, scratch = {0};
    SHF_TRY(shf_path_absolute(&working_dir, "", err));
    for (uint64_t i = first; i < first + count; i += count / MAX_HASHED + 1) {
        shf_shard *shard;
        shf_shard_info info;
        SHF_TRY(shf_source_make_shard(&shard, source, source->first_ordinal + i, err));
        add_url(row, shf_shard_url(shard), &working_dir, &scratch);
        bool counted = source->ops->info(source, shard->ordinal, &info, NULL);
        if (counted)
            row[SHF_FINGERPRINT_COUNTS] =
                shf_random_at(shf_random_at(row[SHF_FINGERPRINT_COUNTS], info.samples), info.size);
        if (counted && info.is_view)
            row[SHF_FINGERPRINT_COUNTS] =
                shf_random_at(row[SHF_FINGERPRINT_COUNTS], info.picks_hash);
        result.sized &= counted && info.size != SHF_UNKNOWN;
        shf_shard_free(shard);
    }
    for (size_t hash = SHF_FINGERPRINT_NAMES; hash < SHF_FINGERPRINT_COLUMNS; hash++)
        row[hash] >>= 11; /* 53 bits stay a number in JSON */
    SHF_TRY(shf_buf_check(&scratch, err));
    *out = result;
    return SHF_OK;
}

static shf_status compute_fingerprint(shf_source *source, shf_error *err) {
    if (source->fingerprint.known)
        return SHF_OK;
    return shf_fingerprint_of(&source->fingerprint, source, 0, source->count, err);
}

shf_status shf_source_describe(shf_source *source, json_t *state, shf_error *err) {
    SHF_TRY(compute_fingerprint(source, err));
    return shf_state_put(state, "dataset",
                         shf_json_numbers(source->fingerprint.row, SHF_FINGERPRINT_COLUMNS), err);
}

#define OTHER_DATASET "the state was saved from another dataset: "
#define USE_THE_SAME "; use the same source, or start afresh"

shf_status shf_source_compare(shf_source *source, const json_t *state, shf_error *err) {
    uint64_t saved[SHF_FINGERPRINT_COLUMNS];
    const uint64_t *now = source->fingerprint.row;
    SHF_TRY(shf_state_row(saved, SHF_FINGERPRINT_COLUMNS, state, "dataset", err));
    SHF_TRY(compute_fingerprint(source, err));
    if (saved[SHF_FINGERPRINT_SHARDS] != now[SHF_FINGERPRINT_SHARDS])
        return shf_fail(err, SHF_ERR_USAGE,
                        OTHER_DATASET "it had %" PRIu64
                                      " shards, and this has %" PRIu64 USE_THE_SAME,
                        saved[SHF_FINGERPRINT_SHARDS], now[SHF_FINGERPRINT_SHARDS]);
    if (saved[SHF_FINGERPRINT_NAMES] != now[SHF_FINGERPRINT_NAMES])
        return shf_fail(err, SHF_ERR_USAGE,
                        OTHER_DATASET "its shards had other names, or another order" USE_THE_SAME);
    if (saved[SHF_FINGERPRINT_COUNTS] != now[SHF_FINGERPRINT_COUNTS])
        return shf_fail(err, SHF_ERR_USAGE,
                        OTHER_DATASET "its manifest gave other counts or sizes" USE_THE_SAME);
    if (saved[SHF_FINGERPRINT_FOLDERS] != now[SHF_FINGERPRINT_FOLDERS] &&
        !source->fingerprint.sized && !source->context->config->dataset_moved)
        return shf_fail(err, SHF_ERR_USAGE,
                        OTHER_DATASET "its shards were in another folder or on another host; if "
                                      "these are the same shards, set `dataset-moved`");
    return SHF_OK;
}
