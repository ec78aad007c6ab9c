/* The stage behind `sort`. It spills a shard's fields to a temporary file, sorts them by key, and
 * makes samples of them again. Only the keys and names stay in memory. */
#include "io/local.h"
#include "pipeline/stages/where.h"
#include "pipeline/streamed/interleave.h"
#include "tar/builder.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct spilled_field {
    size_t key_at, name_at; /* in the sorter's `names` */
    uint64_t file_offset, size;
    uint64_t offset; /* of its sample in the shard */
} spilled_field;

typedef struct sorter {
    shf_iter base;
    shf_selector selector;
    shf_builder builder;
    int fd;
    uint64_t size, ordinal; /* of the temporary file, and of the next sample */
    shf_buf names;
    spilled_field *fields;
    size_t count, capacity, taken;
    bool sorted;
    shf_shard *shard;              /* referenced */
    shf_sample *next_shard_sample; /* pulled already, which showed that `shard` had ended */
} sorter;

static shf_status spill_sample(sorter *self, const shf_sample *sample, shf_error *err) {
    size_t key_at = self->names.size;
    shf_buf_add(&self->names, sample->key, strlen(sample->key) + 1);
    if (!shf_array_reserve(&self->fields, &self->capacity, self->count + sample->count,
                           sizeof(spilled_field)))
        return shf_error_nomem(err);
    for (size_t i = 0; i < sample->count; i++) {
        const shf_field *field = &sample->fields[i].view;
        int code = shf_write_at(self->fd, field->data, field->size, self->size);
        if (code)
            return shf_error_os(err, code, "cannot write a temporary file in TMPDIR, for `sort`");
        self->fields[self->count++] =
            (spilled_field){key_at, self->names.size, self->size, field->size, sample->offset};
        shf_buf_add(&self->names, field->name, strlen(field->name) + 1);
        self->size += field->size;
    }
    return shf_buf_check(&self->names, err);
}

static int by_key(const void *a, const void *b, void *names) {
    const spilled_field *first = a, *second = b;
    int order = strcmp((char *)names + first->key_at, (char *)names + second->key_at);
    return order ? order : shf_compare(first->name_at, second->name_at);
}

static const char *key_of(const sorter *self, size_t field) {
    return self->names.data + self->fields[field].key_at;
}

/* A sample that was skipped for an error must not come back as its members from elsewhere in the
 * shard. Both lists are sorted, so one walk compares them. */
static void drop_skipped(sorter *self) {
    shf_strings *skipped = &self->shard->skipped_keys;
    size_t kept = 0, at = 0;
    shf_strings_sort(skipped);
    for (size_t i = 0; i < self->count; i++) {
        while (at < skipped->count && strcmp(skipped->items[at], key_of(self, i)) < 0)
            at++;
        if (at == skipped->count || strcmp(skipped->items[at], key_of(self, i)) != 0)
            self->fields[kept++] = self->fields[i];
    }
    self->count = kept;
}

/* Any sample may have had members in the part of the shard that could not be read. */
static void drop_all(sorter *self) {
    shf_context *context = self->base.context;
    shf_quote url;
    uint64_t samples = 0;
    for (size_t i = 0; i < self->count; i++)
        if (i == 0 || strcmp(key_of(self, i - 1), key_of(self, i)) != 0)
            samples++;
    self->count = 0;
    shf_count(context, SHF_COUNT_SKIPPED_SAMPLES, samples);
    if (samples && context->config->on_error == SHF_ON_ERROR_WARN)
        shf_warn(context, SHF_ERR_TRUNCATED,
                 "%s: skipped the %" PRIu64 " samples before the error too, since with `sort` any "
                 "may lack members; copy the shard again, or read it without `sort`",
                 shf_quoted_url(&url, shf_shard_url(self->shard)), samples);
}

/* Spills and sorts one shard. After an error the samples may lack fields, so none is yielded. */
static shf_status spill_shard(sorter *self, shf_wait wait, shf_error *err) {
    shf_status status = SHF_OK;
    while (!status) {
        void *pulled = self->next_shard_sample;
        if (!pulled && (status = shf_iter_pull(self->base.upstream, &pulled, wait, err)))
            break;
        shf_sample *sample = pulled;
        bool is_next_shard = self->shard && sample->shard != self->shard;
        self->next_shard_sample = is_next_shard ? sample : NULL;
        if (is_next_shard)
            break;
        if (!self->shard)
            shf_shard_ref(sample->shard, 1);
        self->shard = sample->shard;
        status = spill_sample(self, sample, err);
        shf_sample_free(sample);
    }
    if (status && (status != SHF_END || !self->count))
        return status;
    qsort_r(self->fields, self->count, sizeof(spilled_field), by_key, self->names.data);
    drop_skipped(self);
    if (self->shard->events & SHF_SHARD_DAMAGED)
        drop_all(self);
    self->sorted = true;
    return SHF_OK;
}

static shf_status add_field(sorter *self, const spilled_field *field, shf_error *err) {
    const char *name = self->names.data + field->name_at;
    SHF_TRY(shf_builder_add(&self->builder, &name, name, strlen(name), err));
    if (!shf_builder_keeps(&self->builder, name))
        return SHF_OK;
    void *payload = shf_builder_payload(&self->builder, field->size);
    if (!payload)
        return shf_error_nomem(err);
    int code = shf_read_at(self->fd, payload, field->size, field->file_offset);
    return code ? shf_error_os(err, code, "cannot read a temporary file") : SHF_OK;
}

static shf_status make_sample(sorter *self, shf_sample **out, shf_error *err) {
    const spilled_field *first = &self->fields[self->taken];
    const char *key = self->names.data + first->key_at;
    shf_status status = shf_builder_begin(&self->builder, key, strlen(key), err);
    for (; self->taken < self->count && strcmp(key_of(self, self->taken), key) == 0; self->taken++)
        if (!status)
            status = add_field(self, &self->fields[self->taken], err);
    if (status || (status = shf_builder_finish(&self->builder, out, err))) {
        shf_error_locate(err, shf_shard_url(self->shard), (int64_t)first->offset, key);
        shf_shard_add_event(self->shard, SHF_SHARD_LOSSY);
        return status;
    }
    shf_shard_ref(self->shard, 1);
    (*out)->shard = self->shard;
    (*out)->opens_shard = !self->ordinal;
    (*out)->ordinal = self->ordinal++;
    (*out)->offset = first->offset;
    (*out)->pass = self->shard->pass;
    return SHF_OK;
}

static shf_status sorter_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    sorter *self = (sorter *)base;
    for (;;) {
        if (self->sorted && self->taken == self->count) {
            shf_shard_free(self->shard);
            shf_buf_cut(&self->names, 0);
            self->shard = NULL;
            self->sorted = false;
            self->count = self->taken = self->size = self->ordinal = 0;
        }
        if (!self->sorted)
            SHF_TRY(spill_shard(self, wait, err));
        else if (make_sample(self, (shf_sample **)item, err))
            SHF_TRY(shf_apply_error_policy(base->context, SHF_LOSS_SAMPLE, err));
        else
            return SHF_OK;
    }
}

static void sorter_clear(shf_iter *base) {
    sorter *self = (sorter *)base;
    shf_sample_abandon(self->next_shard_sample);
    if (self->taken < self->count)
        shf_shard_add_event(self->shard, SHF_SHARD_ABANDONED);
    shf_shard_free(self->shard);
    shf_builder_free(&self->builder);
    shf_selector_destroy(&self->selector);
    shf_buf_free(&self->names);
    free(self->fields);
    if (self->fd >= 0)
        close(self->fd);
}

static shf_mark *sorter_mark(shf_iter *base) {
    (void)base;
    return shf_mark_unsupported("no state can be saved with `sort`; write sorted shards with "
                                "`shardfeed cat --sort`, and read those");
}

shf_status shf_sort_stage(shf_iter **iter, shf_error *err) {
    static const shf_iter_ops ops = {.next = sorter_next,
                                     .clear = sorter_clear,
                                     .mark = sorter_mark,
                                     .restore = shf_iter_cannot_restore};
    sorter *self = shf_iter_wrap(iter, sizeof *self, &ops, NULL);
    if (!self)
        return shf_error_nomem(err);
    self->builder.selector = &self->selector;
    SHF_TRY(shf_temporary_file(&self->fd, err));
    SHF_TRY(shf_selector_init(&self->selector, self->base.context->config, err));
    return shf_where_prepare_selector(&self->selector, self->base.context->config, err);
}
