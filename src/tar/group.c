/* Groups neighbouring members with one key into a sample. A sample is handed over only once a
 * different key or an end marker proves that it is whole. */
#include "tar/group.h"

#include "io/cache/cache.h"
#include "io/url.h"
#include "tar/member_name.h"

#include <inttypes.h>

enum { REFS_AT_ONCE = 1 << 20 };

void shf_grouper_init(shf_grouper *grouper, shf_shard *shard, shf_io *io,
                      const shf_selector *selector, bool may_borrow) {
    *grouper = (shf_grouper){.shard = shard, .io = io, .may_borrow = may_borrow};
    grouper->builder.selector = selector;
    grouper->builder.cache = io->cache;
}

void shf_grouper_close(shf_grouper *grouper) {
    shf_archive_close(grouper->archive);
    shf_links_free(grouper->links);
    if (grouper->damaged)
        shf_cache_remove(grouper->io, shf_shard_url(grouper->shard));
    shf_builder_free(&grouper->builder);
    shf_keyset_free(&grouper->keys);
    shf_buf_free(&grouper->plain_key);
    shf_select_scratch_free(&grouper->scratch);
    if (grouper->spare_refs)
        shf_shard_unref(grouper->shard, grouper->spare_refs);
    *grouper = (shf_grouper){0};
}

/* Gives an error the place of the archive's member, and notes its cost. */
static shf_status fail_member(shf_grouper *self, shf_loss loss, shf_error *err) {
    const shf_archive *archive = self->archive;
    self->loss = loss;
    if (loss == SHF_LOSS_SAMPLE)
        self->state = SHF_PASSING;
    self->damaged |= loss == SHF_LOSS_SHARD && shf_is_damage(err->status);
    shf_error_locate(err, shf_shard_url(self->shard), (int64_t)archive->fault_offset,
                     archive->member.name);
    return err->status;
}

/* Tries each mirror in turn. `*passing` says whether any failure might not last. */
static bool try_mirrors(shf_grouper *self, bool *passing, shf_error *err) {
    shf_shard *shard = self->shard;
    shf_error later;
    for (size_t i = 0; i < shard->urls.count; i++) {
        shard->mirror = i;
        shf_error *own = i ? &later : err;
        self->io->mirrors = shard->urls.items + i + 1;
        self->io->mirror_count = shard->urls.count - i - 1;
        shf_status status =
            shf_archive_open(&self->archive, self->io, shf_shard_location(shard), own);
        if (!status)
            return true;
        if (shf_is_damage(status))
            shf_cache_remove(self->io, shf_shard_url(shard));
        shf_error_locate(own, shf_shard_url(shard), shf_is_damage(status) ? 0 : -1, NULL);
        *passing |= status == SHF_ERR_IO && shf_url_is_remote(shf_shard_url(shard));
        if (status == SHF_ERR_CANCELLED || status == SHF_ERR_NOMEM) {
            *passing = false;
            shf_error_copy(err, own);
            break;
        }
        if (i)
            shf_error_append(err, ". Its mirror failed too: %s", later.message);
    }
    shard->mirror = 0;
    return false;
}

/* With mirrors, a quick round comes first, and only then one with all the retries. */
static bool open_any_mirror(shf_grouper *self, shf_error *err) {
    bool passing = false, several = self->shard->urls.count > 1;
    self->io->fail_fast = several;
    bool opened = try_mirrors(self, &passing, err);
    self->io->fail_fast = false;
    if (opened || (several && passing && try_mirrors(self, &passing, err)))
        return true;
    shf_quote dataset;
    if (self->shard->dataset)
        shf_error_append(err, " (in the spec's dataset '%s'; $SPEC_DIR is the spec's own folder)",
                         shf_quoted(&dataset, self->shard->dataset));
    self->loss = SHF_LOSS_SHARD;
    return false;
}

/* Decides whether the archive's member belongs to a sample. SHF_SKIP if it does not. */
static shf_status classify(shf_grouper *self, shf_error *err) {
    const shf_member *member = &self->archive->member;
    const shf_selector *selector = self->builder.selector;
    self->name = member->name;
    self->name_length = member->name_length;
    shf_name_kind kind = shf_name_split(&self->key_length, self->name, self->name_length);
    if (SHF_UNLIKELY(selector->rule_count) && kind != SHF_NAME_HIDDEN &&
        !shf_name_is_meta(self->name)) {
        shf_status status =
            shf_selector_apply(selector, &self->scratch, &self->name, &self->name_length, err);
        self->any_files |= status == SHF_SKIP;
        if (status)
            return status;
        kind = shf_name_split(&self->key_length, self->name, self->name_length);
    }
    if (kind == SHF_NAME_FIELD)
        return SHF_OK;
    self->any_files = true;
    self->hidden_members += kind == SHF_NAME_HIDDEN;
    self->other_members += kind == SHF_NAME_OTHER;
    return SHF_SKIP;
}

/* Moves to the next member that belongs to a sample, or to a boundary. */
static shf_status advance(shf_grouper *self, shf_error *err) {
    shf_archive *archive = self->archive;
    shf_status status;
    do {
        status = archive->ops->next(archive, err);
        if (!status && archive->member.kind != SHF_MEMBER_BOUNDARY)
            status = archive->member.kind == SHF_MEMBER_OTHER ? SHF_SKIP : classify(self, err);
    } while (status == SHF_SKIP);
    self->pending = !status;
    return shf_failed(status) ? fail_member(self, SHF_LOSS_SHARD, err) : status;
}

static shf_status finish_sample(shf_grouper *self, shf_sample **out, shf_error *err) {
    shf_status status = shf_builder_finish(&self->builder, out, err);
    self->state = SHF_PASSING;
    if (status) {
        self->loss = SHF_LOSS_SAMPLE;
        shf_error_locate(err, shf_shard_url(self->shard), (int64_t)self->offset,
                         self->builder.text.data);
        return status;
    }
    if (!self->spare_refs)
        shf_shard_ref(self->shard, self->spare_refs = REFS_AT_ONCE);
    self->spare_refs--;
    shf_sample *sample = *out;
    sample->shard = self->shard;
    sample->ordinal = self->ordinal - 1;
    sample->offset = self->offset;
    sample->pass = self->shard->pass;
    sample->check = self->check;
    sample->ends_archive = self->archive->member.kind == SHF_MEMBER_BOUNDARY;
    return SHF_OK;
}

/* `order` compares the new key with the last, shorter keys first so that 9 comes before 10. */
static shf_status begin_sample(shf_grouper *self, int order, shf_error *err) {
    const shf_shard *shard = self->shard;
    bool ours =
        shard->stride == 1 || self->ordinal % shard->stride - shard->from < shard->to - shard->from;
    self->state = ours ? SHF_BUILDING : SHF_PASSING;
    self->offset = self->archive->member.offset;
    self->ordinal++;
    uint64_t hash = shf_hash(self->name, self->key_length);
    self->check = (uint32_t)hash;
    shf_keyset_result news =
        self->warned ? SHF_KEY_NEW : shf_keyset_add(&self->keys, hash, order > 0);
    shf_status status = news == SHF_KEY_NOMEM
                            ? shf_error_nomem(err)
                            : shf_builder_begin(&self->builder, self->name, self->key_length, err);
    if (status)
        return fail_member(self, SHF_LOSS_SHARD, err);
    if (news == SHF_KEY_NEW)
        return SHF_OK;
    shf_quote key;
    self->warned = true;
    shf_error_set(err, SHF_ERR_FORMAT,
                  "the key '%s' came back after other keys, so its members are separate samples; "
                  "repack the shard sorted (shardfeed cat --sort)",
                  shf_quoted(&key, self->builder.text.data));
    return fail_member(self, SHF_LOSS_NONE, err);
}

static shf_status find_link(shf_grouper *self, uint64_t *size, shf_error *err) {
    const shf_member *member = &self->archive->member;
    shf_quote target;
    if (!self->archive->rereadable)
        return shf_fail(err, SHF_ERR_UNSUPPORTED,
                        "this is a link to '%s', and a pipe cannot be read again to find it; read "
                        "the shard as a file, or pack it with tar --dereference --hard-dereference",
                        shf_quoted(&target, member->target));
    if (!self->links && !(self->links = shf_links_new(self->io, shf_shard_location(self->shard))))
        return shf_error_nomem(err);
    return shf_links_find(self->links, member, size, err);
}

static shf_status check_size(const shf_grouper *self, uint64_t size, shf_error *err) {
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

/* SHF_SKIP if the payload has to be copied. */
static shf_status borrow_payload(shf_grouper *self, shf_error *err) {
    shf_archive *archive = self->archive;
    void *block;
    const char *data;
    if (!self->may_borrow || !archive->ops->lend)
        return SHF_SKIP;
    shf_status status = archive->ops->lend(archive, &block, &data, err);
    self->has_borrowed |= !status;
    if (!status)
        shf_builder_adopt(&self->builder, block, data, archive->member.size);
    return status;
}

static shf_status take_payload(shf_grouper *self, shf_error *err) {
    shf_archive *archive = self->archive;
    bool is_link = archive->member.kind != SHF_MEMBER_FILE;
    uint64_t size = archive->member.size;
    if ((is_link && find_link(self, &size, err)) || check_size(self, size, err))
        return fail_member(self, SHF_LOSS_SAMPLE, err);
    if (SHF_UNLIKELY(archive->cut_short))
        return SHF_OK; /* allocate nothing: the move to the next member will report it */
    shf_status status =
        size >= SHF_LARGE_PAYLOAD && !is_link ? borrow_payload(self, err) : SHF_SKIP;
    if (status != SHF_SKIP)
        return status ? fail_member(self, SHF_LOSS_SHARD, err) : SHF_OK;
    void *room = shf_builder_payload(&self->builder, size);
    status = !room     ? shf_error_nomem(err)
             : is_link ? shf_links_read(self->links, room, err)
                       : archive->ops->read(archive, room, err);
    return status ? fail_member(self, is_link ? SHF_LOSS_SAMPLE : SHF_LOSS_SHARD, err) : SHF_OK;
}

static shf_status take_member(shf_grouper *self, shf_error *err) {
    shf_builder *builder = &self->builder;
    const char *field;
    self->pending = false;
    if (self->state == SHF_PASSING)
        return SHF_OK;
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
    if (builder->selector->field_count && !shf_selector_wants(builder->selector, field))
        return SHF_OK;
    return take_payload(self, err);
}

static int compare_key(const shf_grouper *self) {
    const shf_builder *builder = &self->builder;
    if (self->state == SHF_NO_SAMPLE || self->archive->member.kind == SHF_MEMBER_BOUNDARY)
        return 1;
    if (self->key_length != builder->key_length)
        return self->key_length > builder->key_length ? 1 : -1;
    return memcmp(self->name, builder->text.data, self->key_length);
}

/* A shard that has files but gives nothing is most likely not what the user meant. */
static shf_status warn_of_no_samples(shf_grouper *self, shf_error *err) {
    self->any_files = false;
    self->loss = SHF_LOSS_NONE;
    shf_error_set(err, SHF_ERR_EMPTY, "it has files, but none is part of a sample; %s",
                  self->builder.selector->rule_count ? "check `include`, `exclude` and `rename`"
                                                     : "names must be like KEY.EXTENSION");
    shf_error_locate(err, shf_shard_url(self->shard), -1, NULL);
    return SHF_ERR_EMPTY;
}

static shf_status warn_of_zeros(shf_grouper *self, shf_error *err) {
    self->archive->suspect = false;
    shf_error_set(err, SHF_ERR_TRUNCATED,
                  "the zeros before this point are not a tar's usual padding, so members may have "
                  "been wiped or never written; compare the shard with its original");
    return fail_member(self, SHF_LOSS_NONE, err);
}

/* Goes to the sample that was given last, checks that it is the same one, and passes over it. */
static shf_status resume(shf_grouper *self, shf_error *err) {
    shf_archive *archive = self->archive;
    shf_status status = archive->ops->jump(archive, self->after.offset, err);
    if (status)
        fail_member(self, SHF_LOSS_SHARD, err);
    else
        status = advance(self, err);
    if (shf_failed(status) && !shf_is_damage(status))
        return status;
    self->ordinal = self->after.ordinal;
    if (!status && archive->member.kind != SHF_MEMBER_BOUNDARY &&
        (status = begin_sample(self, 1, err)))
        return status;
    if (status || self->state == SHF_NO_SAMPLE || self->check != self->after.check) {
        shf_error_set(err, SHF_ERR_FORMAT,
                      "the sample at which the state was saved is no longer here, so the shard has "
                      "changed; put the old shard back, or start the epoch afresh");
        archive->fault_offset = self->after.offset;
        return fail_member(self, SHF_LOSS_SHARD, err);
    }
    self->state = SHF_PASSING;
    return SHF_OK;
}

shf_status shf_grouper_next(shf_grouper *self, shf_sample **out, shf_error *err) {
    if (!self->archive && (!open_any_mirror(self, err) || (self->after.given && resume(self, err))))
        return err->status;
    shf_status status = SHF_OK;
    while (!status) {
        status = self->pending ? SHF_OK : advance(self, err);
        if (SHF_UNLIKELY(self->archive->suspect) && !shf_failed(status))
            return warn_of_zeros(self, err);
        if (status)
            break;
        int order = compare_key(self);
        if (order && self->state == SHF_BUILDING)
            return finish_sample(self, out, err);
        if (self->archive->member.kind == SHF_MEMBER_BOUNDARY) {
            self->state = SHF_NO_SAMPLE;
            self->pending = false;
            shf_keyset_free(&self->keys);
            continue;
        }
        status = order ? begin_sample(self, order, err) : SHF_OK;
        if (!status)
            status = take_member(self, err);
    }
    if (status == SHF_END && self->any_files && !self->ordinal)
        return warn_of_no_samples(self, err);
    return status;
}

shf_status shf_grouper_open(shf_grouper *self, shf_error *err) {
    return self->archive || open_any_mirror(self, err) ? SHF_OK : err->status;
}

/* Moves to the next member that has a key of its own, or to a boundary. Only a sample that is taken
 * `counts` those that it passes, since a span may be walked more than once. */
static shf_status advance_plainly(shf_grouper *self, bool counts, shf_error *err) {
    const shf_member *member = &self->archive->member;
    shf_status status;
    while (!(status = self->archive->ops->next(self->archive, err)) &&
           member->kind != SHF_MEMBER_BOUNDARY) {
        if (member->kind == SHF_MEMBER_OTHER)
            continue;
        shf_name_kind kind = shf_name_split(&self->key_length, member->name, member->name_length);
        if (kind == SHF_NAME_FIELD)
            break;
        self->hidden_members += counts && kind == SHF_NAME_HIDDEN;
        self->other_members += counts && kind == SHF_NAME_OTHER;
    }
    self->pending = !status;
    return status;
}

shf_status shf_grouper_find(shf_grouper *self, shf_error *err) {
    shf_status status = SHF_OK;
    while (!status && (!self->pending || self->archive->member.kind == SHF_MEMBER_BOUNDARY))
        status = advance_plainly(self, false, err);
    return shf_failed(status) ? fail_member(self, SHF_LOSS_SHARD, err) : status;
}

static shf_status pick_member(shf_grouper *self, shf_error *err) {
    self->name = self->archive->member.name;
    self->name_length = self->archive->member.name_length;
    shf_status status = self->builder.selector->rule_count ? classify(self, err) : SHF_OK;
    if (status == SHF_SKIP)
        return SHF_OK;
    if (!status && self->state == SHF_NO_SAMPLE) {
        self->state = SHF_BUILDING;
        status = shf_builder_begin(&self->builder, self->name, self->key_length, err);
    } else if (!status && self->builder.selector->rule_count && compare_key(self)) {
        status = shf_fail(err, SHF_ERR_UNSUPPORTED,
                          "`rename` splits a sample that the index counts as one; set `plan=none`");
    }
    return status ? fail_member(self, SHF_LOSS_SAMPLE, err) : take_member(self, err);
}

shf_status shf_grouper_pick(shf_grouper *self, shf_sample **out, uint64_t end, shf_error *err) {
    const shf_member *member = &self->archive->member;
    shf_buf *key = &self->plain_key;
    shf_status status = SHF_OK, moved;
    shf_error later;
    shf_buf_cut(key, 0);
    shf_buf_add(key, member->name, self->key_length);
    if (key->failed && shf_error_nomem(err))
        return fail_member(self, SHF_LOSS_SHARD, err);
    self->offset = member->offset;
    self->ordinal++;
    self->state = SHF_NO_SAMPLE;
    do {
        self->last_offset = member->offset;
        if (out && !status && (status = pick_member(self, err)) && self->loss == SHF_LOSS_SHARD)
            return status;
        moved = advance_plainly(self, out != NULL, &later);
    } while (!moved && member->kind != SHF_MEMBER_BOUNDARY && self->key_length == key->size &&
             memcmp(member->name, key->data, key->size) == 0);
    if (shf_failed(moved) && !(shf_is_damage(moved) && member->offset >= end)) {
        shf_error_copy(err, &later);
        return fail_member(self, SHF_LOSS_SHARD, err);
    }
    if (status || !out)
        return status;
    return self->state == SHF_BUILDING ? finish_sample(self, out, err) : SHF_SKIP;
}
