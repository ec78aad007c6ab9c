/* Reads a shard to its end, whatever is wrong with its samples, and compares it with its index. */
#include "tools/check/check_shard.h"

#include "index/offsets.h"
#include "index/view/view_reader.h"
#include "io/url.h"
#include "tar/group.h"
#include "transform/decoder.h"
#include "util/util.h"

#include <stdio.h>
#include <stdlib.h>

#define MAX_FINDINGS (16 * SHF_MIB)

static shf_status add_finding(shf_shard_check *self, bool is_error, shf_error *err) {
    if (!shf_error_is_skippable(err))
        return err->status;
    size_t size = strlen(err->url) + strlen(err->member) + strlen(err->message) + 3;
    if ((self->memory += size) > MAX_FINDINGS) {
        self->omitted++;
        return SHF_OK;
    }
    shf_finding *fresh = malloc(sizeof *fresh + size);
    if (!fresh)
        return shf_error_nomem(err);
    *fresh = (shf_finding){NULL, err->status, err->offset, is_error};
    snprintf(fresh->text, size, "%s%c%s%c%s", err->url, 0, err->member, 0, err->message);
    if (self->first)
        self->last->next = fresh;
    else
        self->first = fresh;
    self->last = fresh;
    return SHF_OK;
}

void shf_finding_expand(shf_error *out, const shf_finding *finding) {
    const char *text = finding->text;
    *out = (shf_error){.status = finding->status, .offset = finding->offset};
    text += snprintf(out->url, sizeof out->url, "%s", text) + 1;
    text += snprintf(out->member, sizeof out->member, "%s", text) + 1;
    snprintf(out->message, sizeof out->message, "%s", text);
}

/* What the manifest and the offsets say of the shard. */
typedef struct shard_index {
    shf_shard_info info;
    bool counted;
    shf_buf url, offsets;
    uint64_t misplaced; /* the first sample that is not where its offset says, plus one */
    uint64_t misplaced_at;
} shard_index;

static shf_status read_index(shard_index *out, shf_shard_check *self, shf_io *io, shf_error *err) {
    const shf_source *source = self->base.loop->source;
    const char *url = shf_shard_url(self->base.shard);
    out->counted = source->ops->info(source, self->base.shard->ordinal, &out->info, &out->url);
    if (shf_url_is_sequential(url) || (!out->counted && !shf_url_is_local(url)))
        return SHF_OK;
    if (!out->url.size)
        shf_offsets_url(&out->url, url);
    shf_status status = out->url.failed
                            ? shf_error_nomem(err)
                            : shf_read_url(&out->offsets, io, out->url.data, 1000 * SHF_MIB, err);
    if (!status)
        return SHF_OK;
    shf_buf_free(&out->url);
    shf_buf_free(&out->offsets);
    return status == SHF_ERR_NOT_FOUND || status == SHF_ERR_PERMISSION
               ? SHF_OK
               : add_finding(self, true, err);
}

static void compare_offset(shard_index *index, const shf_sample *sample) {
    if (index->misplaced || !index->offsets.data || index->offsets.size / 8 < sample->ordinal + 2)
        return;
    const char *at = index->offsets.data + 8 * sample->ordinal;
    if (sample->offset < shf_little_endian(at, 8) ||
        sample->offset >= shf_little_endian(at + 8, 8)) {
        index->misplaced = sample->ordinal + 1;
        index->misplaced_at = sample->offset;
    }
}

/* Options that select members change what counts as a sample, so then only the size is compared. */
static shf_status compare_with_index(const shard_index *index, shf_shard_check *self, uint64_t size,
                                     shf_error *err) {
    shf_quote name;
    bool plain = !self->selector->rule_count;
    self->uncompared = !plain && (index->counted || index->url.size);
    if (index->counted && !index->info.is_view && /* a view's reader has done that */
        shf_check_against_manifest(self->base.shard, index->info,
                                   plain ? self->samples : SHF_UNKNOWN, size, err))
        return add_finding(self, true, err);
    if (!plain || !index->url.size ||
        (!index->misplaced && index->offsets.size == 8 * (self->samples + 1)))
        return SHF_OK;
    shf_error_set(err, SHF_ERR_FORMAT, "its samples are not where %s says",
                  shf_quoted_url(&name, index->url.data));
    shf_error_locate(err, shf_shard_url(self->base.shard),
                     index->misplaced ? (int64_t)index->misplaced_at : -1, NULL);
    shf_index_is_stale(err);
    return add_finding(self, true, err);
}

static shf_status decode_all(shf_shard_check *self, shf_sample *sample, shf_error *err) {
    size_t field = 0; /* after an error, the field that failed */
    while (shf_decode_sample(self->decoder, sample, 0, (shf_batch_row){0}, &field, err)) {
        SHF_TRY(add_finding(self, true, err));
        field++;
    }
    return SHF_OK;
}

static shf_status read_all(shf_shard_check *self, shf_grouper *grouper, shard_index *index,
                           shf_error *err) {
    SHF_CLEANUP(shf_view_reader_close) shf_view_reader view_reader = {0};
    for (;;) {
        shf_sample *sample;
        shf_status status = shf_view_reader_next(&view_reader, grouper, &sample, err);
        self->whole = status == SHF_END;
        if (self->whole)
            return SHF_OK;
        if (status) {
            bool is_error = grouper->loss != SHF_LOSS_NONE ||
                            (status != SHF_ERR_EMPTY && !grouper->has_stray_bytes);
            status = add_finding(self, is_error, err);
            if (grouper->loss == SHF_LOSS_SHARD)
                return status;
        } else {
            compare_offset(index, sample);
            status = shf_field_table_add(&self->fields, sample, err);
            if (!status && self->decoder)
                status = decode_all(self, sample, err);
            shf_sample_free(sample);
        }
        SHF_TRY(status);
        SHF_TRY(shf_cancel_check(grouper->io->cancel, err));
    }
}

shf_status shf_check_shard(shf_shard_task *task, shf_io *io, shf_error *err) {
    shf_shard_check *self = (shf_shard_check *)task;
    shf_block_cache cache = {.pool = io->context->pool};
    shf_grouper grouper;
    shard_index index = {0};
    io->cache = &cache;
    shf_grouper_init(&grouper, task->shard, io, self->selector, true);
    shf_status status = read_index(&index, self, io, err);
    if (!status)
        status = read_all(self, &grouper, &index, err);
    self->samples = grouper.ordinal;
    self->hidden_members = grouper.hidden_members;
    self->other_members = grouper.other_members;
    if (!status && self->whole && grouper.archive)
        status = compare_with_index(&index, self, grouper.archive->stored_size, err);
    if (index.info.is_view) {
        self->samples = index.info.samples;
    } else if (!status && self->whole && !self->samples && !self->first) {
        shf_error_set(err, SHF_ERR_EMPTY, "it has no sample; remove it, unless that is meant");
        shf_error_locate(err, shf_shard_url(task->shard), -1, NULL);
        status = add_finding(self, false, err);
    }
    shf_grouper_close(&grouper);
    shf_block_cache_flush(&cache);
    io->cache = NULL;
    shf_buf_free(&index.url);
    shf_buf_free(&index.offsets);
    return status;
}

void shf_shard_check_clear(shf_shard_task *task) {
    shf_shard_check *self = (shf_shard_check *)task;
    for (shf_finding *next, *each = self->first; each; each = next) {
        next = each->next;
        free(each);
    }
    shf_field_table_free(&self->fields);
}
