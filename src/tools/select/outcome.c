/* Stores what came of each shard, so that a selection can be interrupted or split over ranks.
 *
 * The file is a side file of one column: the outcome's numbers in two halves each, and the matches.
 */
#include "io/mirrors.h"
#include "io/url.h"
#include "tools/select/select.h"

#include <inttypes.h>

enum { NUMBERS = sizeof(shf_outcome) / sizeof(uint64_t), HALVES = 2 * NUMBERS };

static uint64_t add_text(uint64_t hash, const char *text) {
    return shf_random_at(hash, shf_hash(text, strlen(text)));
}

/* A file that cannot be opened fails again when it is read, and is reported then. */
static shf_status add_file(shf_outcome *outcome, shf_io *io, const char *url, shf_error *err) {
    shf_identity identity = SHF_NO_IDENTITY;
    shf_stream *stream = NULL;
    if (shf_url_is_local(url) || shf_url_is_remote(url)) {
        if (!shf_open_span(&stream, io, url, 0, 1, err))
            identity = stream->identity;
        else if (!shf_error_is_skippable(err))
            return err->status;
    }
    shf_stream_close(stream);
    const char *slash = strrchr(url, '/');
    outcome->inputs = add_text(outcome->inputs, slash ? slash + 1 : url);
    outcome->inputs =
        shf_random_at(shf_random_at(outcome->inputs, identity.size), identity.version);
    outcome->is_reusable &= identity.version != 0;
    return SHF_OK;
}

shf_status shf_outcome_identify(shf_pick_task *task, shf_io *io, shf_error *err) {
    const shf_shard *shard = task->base.shard;
    const shf_selection *selection = &task->criteria->selection;
    shf_outcome *outcome = &task->outcome;
    outcome->inputs = shf_random_at(task->criteria->hash, task->info.picks_hash);
    outcome->inputs = shf_random_at(outcome->inputs, task->info.is_view);
    outcome->is_reusable = !selection->keep || selection->keep_version;
    SHF_TRY(add_file(outcome, io, shard->urls.items[0], err));
    for (size_t i = 0; i < shf_view_sidecar_count(shard->view); i++) {
        const shf_sidecar *sidecar = &shard->view->sidecars[i];
        outcome->inputs = add_text(add_text(outcome->inputs, sidecar->name), sidecar->key_member);
        outcome->inputs = shf_random_at(outcome->inputs, sidecar->is_optional);
        SHF_TRY(add_file(outcome, io, sidecar->urls.items[0], err));
    }
    return SHF_OK;
}

void shf_outcome_picks_url(shf_buf *out, const shf_pick_task *task) {
    shf_side_file_url(out, task->criteria->folder.data, task->base.shard->ordinal,
                      task->outcome.picks_hash);
}

static shf_status outcome_url(shf_buf *out, const shf_pick_task *task, shf_error *err) {
    shf_buf_printf(out, "%s/progress/%06" PRIu64 ".npy", task->criteria->folder.data,
                   task->base.shard->ordinal);
    return shf_buf_check(out, err);
}

static shf_status check_picks(const shf_pick_task *task, const shf_outcome *stored, shf_io *io,
                              shf_error *err) {
    SHF_CLEANUP(shf_side_file_free) shf_side_file picks = {.columns = SHF_PICK_COLUMNS};
    SHF_AUTO_BUF url = {0};
    shf_side_file_url(&url, task->criteria->folder.data, task->base.shard->ordinal,
                      stored->picks_hash);
    SHF_TRY(shf_buf_check(&url, err));
    SHF_TRY(shf_side_file_read(&picks, io, url.data, err));
    return picks.hash == stored->picks_hash && picks.rows == stored->picked ? SHF_OK : SHF_SKIP;
}

static shf_status load(shf_pick_task *task, bool is_fresh, shf_io *io, shf_error *err) {
    SHF_CLEANUP(shf_side_file_free) shf_side_file file = {.columns = 1};
    SHF_AUTO_BUF url = {0};
    uint64_t numbers[NUMBERS];
    shf_outcome stored;
    SHF_TRY(outcome_url(&url, task, err));
    SHF_TRY(shf_side_file_read(&file, io, url.data, err));
    if (file.rows < HALVES)
        return SHF_SKIP;
    for (size_t i = 0; i < NUMBERS; i++)
        numbers[i] = file.values[2 * i] | (uint64_t)file.values[2 * i + 1] << 32;
    memcpy(&stored, numbers, sizeof stored);
    if (stored.inputs != task->outcome.inputs || (!is_fresh && !stored.is_reusable))
        return SHF_SKIP;
    if (stored.picked && !is_fresh)
        SHF_TRY(check_picks(task, &stored, io, err));
    task->outcome = stored;
    for (uint64_t i = HALVES; i < file.rows; i++)
        SHF_TRY(shf_side_file_add_row(&task->matches, &task->match_capacity, &file.values[i], err));
    return SHF_OK;
}

shf_status shf_outcome_load(shf_pick_task *task, bool is_fresh, shf_io *io, shf_error *err) {
    shf_status status = load(task, is_fresh, io, err);
    bool is_absent = status == SHF_ERR_NOT_FOUND || status == SHF_ERR_PERMISSION;
    return is_absent || shf_is_damage(status) ? SHF_SKIP : status;
}

shf_status shf_outcome_store(shf_pick_task *task, shf_io *io, shf_error *err) {
    SHF_CLEANUP(shf_side_file_free) shf_side_file file = {.columns = 1};
    SHF_AUTO_BUF url = {0};
    uint64_t numbers[NUMBERS];
    size_t capacity = 0;
    task->outcome.picked = task->picks.rows;
    if (task->picks.rows) {
        SHF_TRY(shf_side_file_compute_hash(&task->picks, err));
        task->outcome.picks_hash = task->picks.hash;
        shf_outcome_picks_url(&url, task);
        SHF_TRY(shf_buf_check(&url, err));
        SHF_TRY(shf_side_file_write(&task->picks, io, url.data, err));
        shf_buf_cut(&url, 0);
    }
    memcpy(numbers, &task->outcome, sizeof numbers);
    for (size_t i = 0; i < HALVES; i++) {
        uint32_t half = (uint32_t)(numbers[i / 2] >> (i % 2 * 32));
        SHF_TRY(shf_side_file_add_row(&file, &capacity, &half, err));
    }
    for (uint64_t i = 0; i < task->matches.rows; i++)
        SHF_TRY(shf_side_file_add_row(&file, &capacity, &task->matches.values[i], err));
    SHF_TRY(outcome_url(&url, task, err));
    return shf_side_file_write(&file, io, url.data, err);
}
