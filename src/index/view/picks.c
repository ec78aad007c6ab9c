/* Loads and checks a view's picks. */
#include "index/view/picks.h"

static shf_status check_order(const shf_side_file *picks, const shf_shard_view *view,
                              shf_error *err) {
    for (uint64_t i = 0; i < picks->rows; i++)
        if (shf_pick_entry(picks, i) >= view->entries ||
            (i && shf_pick_entry(picks, i) <= shf_pick_entry(picks, i - 1)))
            return shf_fail_at(err, view->picks_urls.items[0], SHF_ERR_FORMAT,
                               "these are not rising numbers of the shard's samples");
    return SHF_OK;
}

shf_status shf_picks_load(shf_side_file *out, const shf_shard_view *view, shf_io *io,
                          shf_error *err) {
    *out = (shf_side_file){
        .rows = view->picked, .columns = SHF_PICK_COLUMNS, .hash = view->picks_hash};
    if (!view->picked)
        return SHF_OK;
    shf_status status = shf_side_file_load(out, io, &view->picks_urls, err);
    if (!status)
        status = check_order(out, view, err);
    if (status)
        shf_side_file_free(out);
    if (status == SHF_ERR_FORMAT || status == SHF_ERR_NOT_FOUND)
        shf_error_append(err, "; copy a view together with its .view folder, or run `shardfeed "
                              "select` again");
    return status;
}

shf_status shf_error_not_picked(shf_error *err, const shf_sample *sample) {
    shf_error_set(err, SHF_ERR_FORMAT, "the view picked another key here" SHF_VIEW_IS_STALE);
    shf_error_locate_sample(err, sample);
    return SHF_ERR_FORMAT;
}
