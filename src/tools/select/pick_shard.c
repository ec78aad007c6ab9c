/* Goes through one shard, and notes the samples that meet the criteria. */
#include "index/offsets.h"
#include "index/view/view_reader.h"
#include "tools/select/key_set.h"
#include "tools/select/select.h"
#include "transform/decoder.h"
#include "transform/expression/expression.h"

#include <math.h>
#include <stdio.h>

enum { MAX_PROBLEMS = 100 };

typedef struct picker {
    shf_pick_task *task;
    const shf_criteria *criteria;
    shf_expression *where, *key; /* either may be NULL */
    shf_block_cache cache;
    shf_grouper grouper;
    shf_view_reader view_reader;
    char digits[48];
} picker;

/* Gives text, or null for a sample that has no such key. */
static shf_status find_key(shf_result *out, picker *self, const shf_sample *sample,
                           shf_error *err) {
    *out = (shf_result){SHF_RESULT_TEXT, 0, sample->key, strlen(sample->key)};
    if (self->key)
        SHF_TRY(shf_expression_evaluate(out, self->key, sample, err));
    if (out->kind == SHF_RESULT_NUMBER && fabsl(out->number) < 1e30L &&
        out->number == truncl(out->number)) {
        int size = snprintf(self->digits, sizeof self->digits, "%.0Lf", out->number);
        *out = (shf_result){SHF_RESULT_TEXT, 0, self->digits, (size_t)size};
    }
    if (out->kind == SHF_RESULT_TEXT || out->kind == SHF_RESULT_NULL)
        return SHF_OK;
    shf_error_set(err, SHF_ERR_FIELD, "`key` must give text or an integer, but gives %s; change it",
                  shf_result_kind_name(out->kind));
    shf_error_locate_sample(err, sample);
    return SHF_ERR_FIELD;
}

/* These tests return SHF_SKIP for a sample that is left out. */

static shf_status test_key(picker *self, const shf_sample *sample, shf_error *err) {
    const shf_criteria *criteria = self->criteria;
    shf_pick_task *task = self->task;
    shf_result key;
    SHF_TRY(find_key(&key, self, sample, err));
    if (key.kind == SHF_RESULT_NULL)
        return SHF_SKIP;
    if (criteria->selection.keys) {
        uint32_t slot = shf_key_set_find(criteria->selection.keys, key.text, key.size);
        if (slot == SHF_NO_SLOT)
            return SHF_SKIP;
        SHF_TRY(shf_side_file_add_row(&task->matches, &task->match_capacity, &slot, err));
    }
    double place = (double)(shf_hash(key.text, key.size) >> 11) * 0x1p-53;
    return place >= criteria->from && place < criteria->to ? SHF_OK : SHF_SKIP;
}

static shf_status ask_callback(const shf_criteria *criteria, shf_sample *sample, shf_error *err) {
    SHF_TRY(shf_selector_narrow(&criteria->selector, sample, err));
    if (criteria->decoder)
        SHF_TRY(shf_decoder_apply(criteria->decoder, sample, 0, err));
    return criteria->selection.keep(sample, criteria->selection.user) ? SHF_OK : SHF_SKIP;
}

/* It runs on a pool's thread, where the warnings of shf_decoder_apply() must not be given. */
static shf_status try_decoding(const shf_criteria *criteria, shf_sample *sample, shf_error *err) {
    size_t first_field = 0;
    SHF_TRY(shf_selector_narrow(&criteria->selector, sample, err));
    return shf_decode_sample(criteria->decoder, sample, 0, (shf_batch_row){0}, &first_field, err);
}

static shf_status test_sample(picker *self, shf_sample *sample, shf_error *err) {
    const shf_selection *selection = &self->criteria->selection;
    bool holds = true;
    if (selection->keys || selection->fraction)
        SHF_TRY(test_key(self, sample, err));
    if (self->where)
        SHF_TRY(shf_expression_holds(&holds, self->where, sample, err));
    if (!holds)
        return SHF_SKIP;
    if (selection->keep)
        return ask_callback(self->criteria, sample, err);
    return self->criteria->decoder ? try_decoding(self->criteria, sample, err) : SHF_OK;
}

/* Returns SHF_END if there is no use in reading on. */
static shf_status add_problem(shf_pick_task *task, shf_loss loss, const shf_config *config,
                              shf_error *err) {
    if (!shf_error_is_skippable(err))
        return err->status;
    if (task->problem_count >= MAX_PROBLEMS && loss != SHF_LOSS_SHARD) {
        task->more_lost_samples += loss == SHF_LOSS_SAMPLE;
        return SHF_OK;
    }
    if (!shf_array_reserve(&task->problems, &task->problem_capacity, task->problem_count + 1,
                           sizeof(shf_pick_problem)))
        return shf_error_nomem(err);
    task->problems[task->problem_count++] = (shf_pick_problem){loss, *err};
    bool is_fatal = config->on_error == SHF_ON_ERROR_FAIL && !config->error_callback;
    if (loss != SHF_LOSS_SHARD && (loss == SHF_LOSS_NONE || !is_fatal))
        return SHF_OK;
    task->picks.rows = task->matches.rows = 0;
    return SHF_END;
}

/* What is known of the shard once it has been read to its end. */
static shf_status measure_shard(picker *self, shf_error *err) {
    shf_pick_task *task = self->task;
    const shf_archive *archive = self->grouper.archive;
    if (!archive) /* a view picks nothing of it */
        return SHF_OK;
    task->outcome.entries = self->grouper.ordinal;
    task->outcome.size = archive->stored_size;
    task->outcome.uncompressed_size = archive->plain ? 0 : archive->uncompressed_size;
    if (task->outcome.entries >> 32)
        return shf_fail_at(err, shf_shard_url(task->base.shard), SHF_ERR_LIMIT,
                           "a view's shard may have 2^32 samples; split it with `shardfeed cat`");
    if (!task->is_listed || task->info.is_view)
        return SHF_OK;
    return shf_check_against_manifest(task->base.shard, task->info, task->outcome.entries,
                                      task->outcome.size, err);
}

static shf_status pick_next(picker *self, shf_io *io, shf_error *err) {
    shf_pick_task *task = self->task;
    shf_sample *sample;
    SHF_TRY(shf_cancel_check(io->cancel, err));
    shf_status status = shf_view_reader_next(&self->view_reader, &self->grouper, &sample, err);
    if (status == SHF_END)
        return measure_shard(self, err) ? add_problem(task, SHF_LOSS_SHARD, io->config, err)
                                        : SHF_END;
    if (status)
        return add_problem(task, self->grouper.loss, io->config, err);
    const uint32_t row[SHF_PICK_COLUMNS] = {(uint32_t)sample->ordinal, sample->check};
    task->outcome.samples++;
    status = test_sample(self, sample, err);
    shf_sample_free(sample);
    if (shf_failed(status))
        return add_problem(task, SHF_LOSS_SAMPLE, io->config, err);
    return status ? SHF_OK : shf_side_file_add_row(&task->picks, &task->pick_capacity, row, err);
}

shf_status shf_pick_shard(shf_pick_task *task, shf_io *io, shf_error *err) {
    const shf_criteria *criteria = task->criteria;
    const shf_config *config = io->config;
    if (task->base.shard->selector)
        return shf_fail(
            err, SHF_ERR_USAGE,
            "a view picks samples as they are stored, and this dataset has its own "
            "`fields`, `rename`, `include`, `exclude` or `where`; select from its shards, and "
            "name the view in the spec");
    picker self = {.task = task, .criteria = criteria, .cache.pool = io->context->pool};
    shf_status status = SHF_OK;
    task->outcome.entries = task->info.is_view ? task->info.entries : task->info.samples;
    task->outcome.size = task->is_listed ? task->info.size : SHF_UNKNOWN;
    task->outcome.uncompressed_size = task->info.uncompressed_size;
    io->cache = &self.cache;
    shf_grouper_init(&self.grouper, task->base.shard, io, &criteria->selector, true);
    if (config->where[0])
        status = shf_expression_compile(&self.where, config->where, "where", config, err);
    if (!status && criteria->selection.key)
        status = shf_expression_compile(&self.key, criteria->selection.key, "key", config, err);
    while (!status)
        status = pick_next(&self, io, err);
    shf_expression_free(self.where);
    shf_expression_free(self.key);
    shf_view_reader_close(&self.view_reader);
    shf_grouper_close(&self.grouper);
    shf_block_cache_flush(&self.cache);
    io->cache = NULL;
    return status == SHF_END ? SHF_OK : status;
}
