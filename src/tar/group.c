/* Groups neighbouring members with one key into a sample. A sample is returned only once a
 * different key or an end marker proves that it is whole. */
#include "tar/group.h"

#include "io/cache/cache.h"
#include "tar/member_name.h"

#include <inttypes.h>

/* References on the shard are taken in bulk, since other threads are dropping theirs. */
enum { REFS_AT_ONCE = 1 << 20 };

void shf_grouper_init(shf_grouper *grouper, shf_shard *shard, shf_io *io,
                      const shf_selector *selector, bool may_borrow) {
    *grouper = (shf_grouper){.shard = shard,
                             .io = io,
                             .may_borrow = may_borrow,
                             .max_keys = SHF_KEYS_REMEMBERED,
                             .pause_above = UINT64_MAX,
                             .links = &grouper->own_links,
                             .own_links = SHF_NO_LINKS,
                             .own_entries.total = SHF_UNKNOWN,
                             .builder = {.selector = selector, .cache = io->cache}};
}

void shf_grouper_close(shf_grouper *grouper) {
    shf_archive_close(grouper->archive);
    shf_link_reader_close(&grouper->link_reader);
    shf_link_table_free(&grouper->own_links);
    if (grouper->damaged)
        shf_cache_remove(grouper->io, shf_shard_url(grouper->shard));
    shf_builder_free(&grouper->builder);
    shf_buf_free(&grouper->own_entries.key);
    shf_keyset_free(&grouper->keys);
    shf_select_scratch_free(&grouper->scratch);
    if (grouper->spare_refs)
        shf_shard_unref(grouper->shard, grouper->spare_refs);
    *grouper = (shf_grouper){0};
}

/* Locates an error at the archive's member, and records its cost. */
static shf_status fail_member(shf_grouper *self, shf_loss loss, shf_error *err) {
    const shf_archive *archive = self->archive;
    self->loss = err->os_error == ESTALE ? SHF_LOSS_SHARD : loss;
    if (loss == SHF_LOSS_SAMPLE)
        self->state = SHF_GROUPER_SKIPPING;
    if (loss == SHF_LOSS_SHARD && shf_is_damage(err->status))
        self->damaged = true;
    shf_error_locate(err, shf_shard_url(self->shard), (int64_t)archive->error_offset,
                     archive->member.name);
    return err->status;
}

shf_status shf_shard_try_mirrors(shf_shard *shard, shf_io *io, shf_mirror_fn attempt, void *user,
                                 shf_error *err) {
    shf_mirrors mirrors = {shard->urls.items, shard->urls.count, shard->mirror};
    shf_quote dataset;
    shf_status status = shf_try_mirrors(&mirrors, io, attempt, user, err);
    if (!status && mirrors.current != shard->mirror)
        shard->mirror = mirrors.current;
    if (status && shard->dataset)
        shf_error_append(err, " (in the spec's dataset '%s'; $SPEC_DIR is the spec's own folder)",
                         shf_quoted(&dataset, shard->dataset));
    return status;
}

static shf_status open_mirror(shf_io *io, const char *url, size_t index, void *user,
                              shf_error *err) {
    shf_grouper *self = user;
    (void)index;
    self->url = self->shard->location ? self->shard->location : url;
    shf_status status = shf_archive_open(&self->archive, io, self->url, err);
    if (shf_is_damage(status)) {
        shf_cache_remove(io, url);
        shf_error_locate(err, url, 0, NULL);
    }
    return status;
}

shf_status shf_grouper_open(shf_grouper *self, shf_error *err) {
    self->loss = SHF_LOSS_SHARD;
    return self->archive ? SHF_OK
                         : shf_shard_try_mirrors(self->shard, self->io, open_mirror, self, err);
}

/* Applies `rename`, `include` and `exclude` to the member's name. SHF_SKIP leaves it out. */
static shf_status apply_selector(shf_grouper *self, shf_name_kind *kind, shf_error *err) {
    const char *own_name = self->name;
    size_t own_key_length = self->key_length;
    SHF_TRY(shf_selector_apply(self->builder.selector, &self->scratch, &self->name,
                               &self->name_length, err));
    *kind = shf_name_split(&self->key_length, self->name, self->name_length);
    if (self->key_length != own_key_length || memcmp(self->name, own_name, own_key_length) != 0)
        self->has_renamed_keys = true;
    return SHF_OK;
}

/* Finds the key of a file or a link, or returns SHF_SKIP if it belongs to no sample. */
static SHF_ALWAYS_INLINE shf_status classify(shf_grouper *self, shf_error *err) {
    const shf_member *member = &self->archive->member;
    shf_entry_counter *entries = self->entries;
    self->name = member->name;
    self->name_length = member->name_length;
    self->any_files = true;
    shf_name_kind kind = shf_name_split(&self->key_length, self->name, self->name_length);
    if (entries && kind == SHF_NAME_FIELD &&
        !shf_entry_counter_add(entries, member, self->key_length))
        return shf_error_nomem(err);
    if (SHF_UNLIKELY(self->by_entry) && kind == SHF_NAME_FIELD &&
        !shf_entry_counter_add(&self->own_entries, member, self->key_length))
        return shf_error_nomem(err);
    if (SHF_UNLIKELY(self->builder.selector->rule_count) && kind != SHF_NAME_HIDDEN &&
        !shf_name_is_meta(self->name))
        SHF_TRY(apply_selector(self, &kind, err));
    if (kind == SHF_NAME_FIELD)
        return SHF_OK;
    if (entries && entries->current != entries->wanted)
        return SHF_SKIP; /* it is counted when its own entry is read */
    if (kind == SHF_NAME_HIDDEN)
        self->hidden_members++;
    else
        self->other_members++;
    return SHF_SKIP;
}

/* Moves to the next member, which may be an end marker. */
static SHF_ALWAYS_INLINE shf_status advance(shf_grouper *self, shf_error *err) {
    const shf_member *member = &self->archive->member;
    shf_status status = self->archive->ops->next(self->archive, err);
    if (!status && member->kind == SHF_MEMBER_OTHER)
        status = SHF_SKIP;
    else if (!status && member->kind != SHF_MEMBER_BOUNDARY)
        status = classify(self, err);
    else if (!status)
        shf_entry_counter_close(self->entries ? self->entries : &self->own_entries, member->offset);
    self->is_ignored = status == SHF_SKIP;
    self->pending = !status || self->is_ignored;
    if (shf_failed(status))
        return fail_member(self, SHF_LOSS_SHARD, err);
    return self->pending ? SHF_OK : SHF_END;
}

shf_status shf_grouper_finish_sample(shf_grouper *self, shf_sample **out, shf_error *err) {
    shf_status status = shf_builder_finish(&self->builder, out, err);
    self->state = SHF_GROUPER_SKIPPING;
    if (status) {
        self->loss = SHF_LOSS_SAMPLE;
        shf_error_locate(err, shf_shard_url(self->shard), (int64_t)self->offset,
                         self->builder.text.data);
        return status;
    }
    if (!self->spare_refs) {
        self->spare_refs = REFS_AT_ONCE;
        shf_shard_ref(self->shard, REFS_AT_ONCE);
    }
    self->spare_refs--;
    shf_sample *sample = *out;
    sample->shard = self->shard;
    sample->ordinal = self->entries ? self->entries->wanted : self->ordinal - 1;
    sample->offset = self->offset;
    sample->pass = self->shard->pass;
    sample->check = self->check;
    sample->ends_archive = self->archive->member.kind == SHF_MEMBER_BOUNDARY;
    return SHF_OK;
}

/* Whether the sample that begins at this member is to be built. */
static bool is_wanted(const shf_grouper *self) {
    if (self->entries)
        return self->entries->current == self->entries->wanted;
    return self->by_entry ? self->ordinal >= self->wanted_from
                          : shf_shard_takes(self->shard, self->ordinal);
}

/* `ascending` says that the new key sorts after the last one. */
static SHF_ALWAYS_INLINE shf_status begin_sample(shf_grouper *self, bool ascending,
                                                 shf_error *err) {
    if (SHF_UNLIKELY(self->by_entry))
        self->ordinal = self->own_entries.current;
    self->state = is_wanted(self) ? SHF_GROUPER_BUILDING : SHF_GROUPER_SKIPPING;
    self->offset = self->archive->member.offset;
    self->ordinal++;
    uint64_t hash = shf_hash(self->name, self->key_length);
    self->check = (uint32_t)hash;
    shf_keyset_result result =
        self->warned ? SHF_KEY_NEW : shf_keyset_add(&self->keys, hash, ascending, self->max_keys);
    shf_status status = result == SHF_KEY_NOMEM
                            ? shf_error_nomem(err)
                            : shf_builder_begin(&self->builder, self->name, self->key_length, err);
    if (status)
        return fail_member(self, SHF_LOSS_SHARD, err);
    if (result == SHF_KEY_NEW)
        return SHF_OK;
    shf_quote key;
    self->warned = true;
    shf_error_set(err, SHF_ERR_FORMAT,
                  "the key '%s' came back after other keys, so its members are separate samples; "
                  "repack the shard sorted (shardfeed cat --sort)",
                  shf_quoted(&key, self->builder.text.data));
    return fail_member(self, SHF_LOSS_NONE, err);
}

static SHF_ALWAYS_INLINE shf_status check_size(const shf_grouper *self, uint64_t size,
                                               shf_error *err) {
    const shf_config *config = self->io->config;
    if (size > config->max_member_size)
        return shf_fail(err, SHF_ERR_LIMIT,
                        "its size, %" PRIu64 " bytes, is above the limit of %" PRIu64
                        "; if that size is right, raise `max-member-size`",
                        size, config->max_member_size);
    if (self->builder.bytes + size > config->max_sample_size)
        return shf_fail(err, SHF_ERR_LIMIT,
                        "it takes the sample above the limit of %" PRIu64
                        " bytes; raise `max-sample-size`",
                        config->max_sample_size);
    return SHF_OK;
}

static shf_status take_link_payload(shf_grouper *self, shf_error *err) {
    shf_link link = {0};
    SHF_TRY(shf_link_table_find(&link, self->links, self->archive, self->io, self->url, err));
    SHF_TRY(check_size(self, link.size, err));
    void *payload = shf_builder_payload(&self->builder, link.size);
    if (!payload)
        return shf_error_nomem(err);
    return shf_link_read(payload, &self->link_reader, self->links, link, self->io, self->url, err);
}

/* For a large payload. SHF_SKIP if it has to be copied, and SHF_AGAIN if it has to wait. */
static shf_status borrow_or_pause(shf_grouper *self, shf_error *err) {
    shf_archive *archive = self->archive;
    void *block;
    const char *data;
    if (self->builder.bytes + archive->member.size > self->pause_above) {
        self->paused_at = self->builder.bytes + archive->member.size;
        return SHF_AGAIN;
    }
    if (!self->may_borrow || !archive->ops->lend)
        return SHF_SKIP;
    SHF_TRY(archive->ops->lend(archive, &block, &data, err));
    self->has_borrowed = true;
    shf_builder_adopt(&self->builder, block, data, archive->member.size);
    return SHF_OK;
}

static SHF_ALWAYS_INLINE shf_status take_file_payload(shf_grouper *self, shf_error *err) {
    shf_archive *archive = self->archive;
    if (check_size(self, archive->member.size, err))
        return fail_member(self, SHF_LOSS_SAMPLE, err);
    if (SHF_UNLIKELY(archive->cut_short))
        return SHF_OK; /* allocate nothing: the move to the next member will report it */
    shf_status status =
        archive->member.size < SHF_LARGE_PAYLOAD ? SHF_SKIP : borrow_or_pause(self, err);
    if (status == SHF_SKIP) {
        void *payload = shf_builder_payload(&self->builder, archive->member.size);
        status = payload ? archive->ops->read(archive, payload, err) : shf_error_nomem(err);
    }
    if (status == SHF_OK || status == SHF_AGAIN)
        return status;
    return fail_member(self, SHF_LOSS_SHARD, err);
}

static SHF_ALWAYS_INLINE shf_status add_field(shf_grouper *self, shf_error *err) {
    shf_builder *builder = &self->builder;
    const char *field;
    if (SHF_UNLIKELY(builder->count == self->io->config->max_fields)) {
        shf_error_set(err, SHF_ERR_LIMIT,
                      "this sample has over %zu fields; if its members should not share a key, "
                      "take the dots out of their names, or else raise `max-fields`",
                      builder->count);
        return fail_member(self, SHF_LOSS_SAMPLE, err);
    }
    if (shf_builder_add(builder, &field, self->name + self->key_length + 1,
                        self->name_length - self->key_length - 1, err))
        return fail_member(self, SHF_LOSS_SAMPLE, err);
    if (!shf_builder_keeps(builder, field))
        return SHF_OK;
    if (self->archive->member.kind == SHF_MEMBER_FILE)
        return take_file_payload(self, err);
    return take_link_payload(self, err) ? fail_member(self, SHF_LOSS_SAMPLE, err) : SHF_OK;
}

/* Compares the member's key with the present sample's, shorter keys first so that 9 comes before
 * 10. It returns 0 only if the member continues that sample. */
static int compare_key(const shf_grouper *self) {
    const shf_builder *builder = &self->builder;
    if (self->state < SHF_GROUPER_BUILDING || self->archive->member.kind == SHF_MEMBER_BOUNDARY)
        return 1;
    if (self->entries && !self->entries->at_first_member && !builder->selector->rule_count)
        return 0; /* the entry counter has just made the same comparison */
    if (self->key_length != builder->key_length)
        return self->key_length > builder->key_length ? 1 : -1;
    return memcmp(self->name, builder->text.data, self->key_length);
}

/* Deals with a member that does not end a sample which is being built. */
static SHF_ALWAYS_INLINE shf_status take_member(shf_grouper *self, int key_order, shf_error *err) {
    if (self->archive->member.kind == SHF_MEMBER_BOUNDARY) {
        self->state = SHF_GROUPER_BETWEEN;
        self->marker_offset = self->archive->member.offset;
        shf_keyset_free(&self->keys);
    } else if (key_order != 0 && begin_sample(self, key_order > 0, err)) {
        return err->status; /* after a warning, the member is taken by the next call */
    }
    self->pending = false;
    return self->state == SHF_GROUPER_BUILDING ? add_field(self, err) : SHF_OK;
}

/* A shard that has files but yields nothing is most likely not what the user meant. */
static shf_status warn_if_empty(shf_grouper *self, shf_error *err) {
    if (!self->any_files || self->ordinal)
        return SHF_END;
    self->any_files = false;
    self->loss = SHF_LOSS_NONE;
    return shf_fail_at(err, shf_shard_url(self->shard), SHF_ERR_EMPTY,
                       "it has files, but none is part of a sample; %s",
                       self->builder.selector->rule_count
                           ? "check `include`, `exclude` and `rename`"
                           : "names must be like KEY.EXTENSION");
}

/* Stray bytes could be a damaged frame, so a watched directory must not delete the shard. */
static shf_status end_shard(shf_grouper *self, shf_error *err) {
    uint64_t stray_bytes = shf_archive_take_stray_bytes(self->archive);
    if (!stray_bytes)
        return warn_if_empty(self, err);
    shf_shard_add_event(self->shard, SHF_SHARD_LOSSY);
    self->has_stray_bytes = true;
    self->loss = SHF_LOSS_NONE;
    return shf_fail_at(err, shf_shard_url(self->shard), SHF_ERR_FORMAT,
                       "%" PRIu64
                       " stray bytes follow its compressed data, and are ignored; if they "
                       "should hold samples, copy or download the shard again",
                       stray_bytes);
}

void shf_error_unusual_zeros(shf_error *err, uint64_t from) {
    shf_error_set(err, SHF_ERR_TRUNCATED,
                  "the zeros from offset %" PRIu64
                  " on are not a tar's usual padding, so members may "
                  "have been wiped or never written; compare the shard with its original",
                  from);
}

/* Goes to the sample that was yielded last, checks that it is the same one, and skips it. */
static shf_status resume(shf_grouper *self, shf_error *err) {
    shf_archive *archive = self->archive;
    shf_entry_counter_restart(&self->own_entries, self->after.ordinal);
    shf_status status = archive->ops->jump(archive, self->after.offset, err);
    if (status)
        fail_member(self, SHF_LOSS_SHARD, err);
    while (!status && (!self->pending || self->is_ignored))
        status = advance(self, err);
    if (shf_failed(status) && !shf_is_damage(status))
        return status;
    self->ordinal = self->after.ordinal;
    bool found = !status && archive->member.kind != SHF_MEMBER_BOUNDARY;
    if (found && begin_sample(self, true, err))
        return err->status;
    if (!found || self->check != self->after.check) {
        shf_error_set(err, SHF_ERR_FORMAT,
                      "the sample at which the state was saved is no longer here, so the shard has "
                      "changed; put the old shard back, or start the epoch afresh");
        archive->error_offset = self->after.offset;
        return fail_member(self, SHF_LOSS_SHARD, err);
    }
    self->state = SHF_GROUPER_SKIPPING;
    return SHF_OK;
}

static __attribute__((noinline)) shf_status take_paused_payload(shf_grouper *self, shf_error *err) {
    self->paused_at = 0;
    return take_file_payload(self, err);
}

shf_status shf_grouper_next(shf_grouper *self, shf_sample **out, shf_error *err) {
    if (!self->archive && (shf_grouper_open(self, err) || (self->after.given && resume(self, err))))
        return err->status;
    if (SHF_UNLIKELY(self->paused_at))
        SHF_TRY(take_paused_payload(self, err));
    const shf_entry_counter *entries = self->entries;
    for (;;) {
        shf_status status = self->pending ? SHF_OK : advance(self, err);
        if (SHF_UNLIKELY(self->archive->suspect) && !shf_failed(status)) {
            self->archive->suspect = false;
            shf_error_unusual_zeros(err, self->marker_offset);
            return fail_member(self, SHF_LOSS_NONE, err);
        }
        if (status)
            return status == SHF_END ? end_shard(self, err) : status;
        bool is_building = self->state == SHF_GROUPER_BUILDING;
        if (entries && !is_building && entries->begun > entries->pause_at)
            return SHF_AGAIN;
        if (self->is_ignored) {
            self->pending = false;
            continue;
        }
        int key_order = compare_key(self);
        if (key_order != 0 && is_building)
            return shf_grouper_finish_sample(self, out, err);
        SHF_TRY(take_member(self, key_order, err));
    }
}

shf_status shf_grouper_jump(shf_grouper *self, uint64_t entry, uint64_t offset, shf_error *err) {
    shf_entry_counter_restart(self->entries, entry);
    self->state = entry ? SHF_GROUPER_NO_KEY : SHF_GROUPER_BETWEEN;
    self->pending = false;
    shf_status status = self->archive->ops->jump(self->archive, offset, err);
    return status ? fail_member(self, SHF_LOSS_SHARD, err) : SHF_OK;
}
