/* Steers a grouper from one picked entry to the next, and reads the side-cars in step with it. */
#include "index/view/view_reader.h"

#include "index/offsets.h"

void shf_view_reader_close(shf_view_reader *reader) {
    shf_side_file_free(&reader->picks);
    shf_joiners_free(reader->joiners, reader->joiner_count);
    *reader = (shf_view_reader){0};
}

static uint64_t next_entry(const shf_view_reader *self, const shf_shard *shard) {
    if (!shard->view->picks)
        return self->next;
    return self->next < self->picks.rows ? shf_pick_entry(&self->picks, self->next) : SHF_NO_ENTRY;
}

/* Moves to this reader's first wanted entry from `entry` on. Readers that share a shard divide its
 * picks, not its entries, so that each gets its part however the picks lie. */
static void skip_to(shf_view_reader *self, shf_grouper *grouper, uint64_t entry) {
    const shf_shard *shard = grouper->shard;
    if (!shard->view->picks)
        self->next = shf_max(self->next, entry);
    while (next_entry(self, shard) < entry || !shf_shard_takes(shard, self->next))
        self->next++;
    grouper->wanted_from = next_entry(self, shard);
}

static shf_status begin(shf_view_reader *self, shf_grouper *grouper, shf_error *err) {
    const shf_shard_view *view = grouper->shard->view;
    self->has_begun = grouper->by_entry = true;
    if (grouper->io->config->sort)
        return shf_fail(
            err, SHF_ERR_USAGE,
            "`sort` regroups samples, so it cannot read a view or a `join`; write sorted "
            "shards with `shardfeed cat --sort`, and use those");
    if (view->picks)
        SHF_TRY(shf_picks_load(&self->picks, view, grouper->io, err));
    skip_to(self, grouper, grouper->after.given ? shf_add_capped(grouper->after.ordinal, 1) : 0);
    if (!view->sidecar_count)
        return SHF_OK;
    grouper->builder.prefix = "";
    self->joiners = shf_joiners_new(view, grouper->builder.selector);
    self->joiner_count = view->sidecar_count;
    return self->joiners ? SHF_OK : shf_error_nomem(err);
}

/* `entries` may be SHF_UNKNOWN. */
static shf_status compare_with_view(shf_grouper *grouper, uint64_t entries, shf_error *err) {
    const shf_shard_view *view = grouper->shard->view;
    shf_shard_info listed = {.samples = view->entries, .size = view->size};
    if (!view->picks || !shf_check_against_manifest(grouper->shard, listed, entries,
                                                    grouper->archive->stored_size, err))
        return SHF_OK;
    grouper->loss = SHF_LOSS_SHARD;
    grouper->damaged = true; /* a cached copy may be the old one */
    return err->status;
}

/* What is wrong with a side-car is reported when it is copied, so it is only a reason to do that.
 */
static shf_status join_one(shf_joiner *joiner, shf_grouper *grouper, shf_sample *sample,
                           shf_error *err) {
    shf_sample *offered = NULL;
    shf_status status = SHF_OK;
    if (!joiner->copy && !joiner->reader)
        status = shf_sidecar_reader_open(&joiner->reader, joiner->sidecar, joiner->selector,
                                         grouper->io, err);
    if (joiner->reader)
        status =
            shf_sidecar_reader_next(&offered, joiner->reader, sample->ordinal, grouper->io, err);
    grouper->loss = SHF_LOSS_SHARD;
    if (shf_failed(status) && !shf_error_is_skippable(err))
        return status;
    if (!offered || offered->ordinal != sample->ordinal || strcmp(offered->key, sample->key) != 0) {
        /* The copy must not wait for a cache entry that this reader is filling. */
        shf_sidecar_reader_free(joiner->reader);
        joiner->reader = NULL;
    }
    status = shf_joiner_join(joiner, sample, offered, grouper->io, &grouper->loss, err);
    shf_sample_free(offered);
    return status;
}

/* Only a side-car that has been read to its end stays in the cache. */
static void finish_sidecars(const shf_view_reader *self, shf_io *io) {
    shf_sample *none;
    shf_error ignored;
    for (size_t i = 0; io->cached && i < self->joiner_count; i++)
        if (self->joiners[i].reader)
            shf_sidecar_reader_next(&none, self->joiners[i].reader, SHF_NO_ENTRY, io, &ignored);
}

/* For the sample of the wanted entry. */
static shf_status complete(shf_view_reader *self, shf_grouper *grouper, shf_sample *sample,
                           shf_error *err) {
    const shf_selector *selector = grouper->builder.selector;
    if (grouper->shard->view->picks && !grouper->has_renamed_keys &&
        sample->check != shf_pick_check(&self->picks, self->next)) {
        grouper->loss = SHF_LOSS_SHARD;
        return shf_error_not_picked(err, sample);
    }
    for (size_t i = 0; i < self->joiner_count; i++)
        SHF_TRY(join_one(&self->joiners[i], grouper, sample, err));
    grouper->loss = SHF_LOSS_SAMPLE;
    return self->joiner_count && !selector->defers ? shf_selector_narrow(selector, sample, err)
                                                   : SHF_OK;
}

/* If the options leave nothing of a wanted entry, the grouper goes on to one that may not be
 * wanted. That is SHF_SKIP. */
static shf_status read_entry(shf_view_reader *self, shf_grouper *grouper, shf_sample **out,
                             shf_error *err) {
    shf_sample *sample = NULL;
    shf_status status = shf_grouper_next(grouper, &sample, err);
    if (status == SHF_END) {
        SHF_TRY(compare_with_view(grouper, grouper->own_entries.begun, err));
        finish_sidecars(self, grouper->io);
    }
    if (status && (!shf_failed(status) || grouper->loss != SHF_LOSS_SAMPLE))
        return status;
    uint64_t entry = grouper->ordinal - 1;
    skip_to(self, grouper, entry);
    if (grouper->wanted_from != entry)
        status = SHF_SKIP;
    if (!status && !self->has_checked_size)
        status = compare_with_view(grouper, SHF_UNKNOWN, err);
    if (!status) {
        self->has_checked_size = true;
        status = complete(self, grouper, sample, err);
    }
    skip_to(self, grouper, entry + 1);
    if (status)
        shf_sample_free(sample);
    else
        *out = sample;
    return status;
}

shf_status shf_view_reader_next_in_view(shf_view_reader *reader, shf_grouper *grouper,
                                        shf_sample **out, shf_error *err) {
    const shf_shard_view *view = grouper->shard->view;
    if (view->picks && !view->picked)
        return SHF_END;
    grouper->loss = SHF_LOSS_SHARD;
    if (!reader->has_begun)
        SHF_TRY(begin(reader, grouper, err));
    shf_status status;
    do
        status = read_entry(reader, grouper, out, err);
    while (status == SHF_SKIP);
    return status;
}
