/* Writes a view: picks from each shard on the context's threads, and lists the shards in order.
 *
 * A lone rank lists each shard as it is done. One of several goes through its own shards, and then
 * tries to list all from their stored outcomes, which succeeds once the other ranks have finished.
 */
#include "tools/select/select.h"

#include "index/lengths.h"
#include "index/manifest_writer.h"
#include "io/url.h"
#include "tools/select/key_set.h"
#include "transform/decoder.h"
#include "transform/expression/expression.h"
#include "util/text/text.h"

#include <stdlib.h>

typedef struct view_writer {
    shf_source *source;
    shf_criteria criteria;
    shf_manifest_writer manifest;
    shf_view_progress progress;
    bool picks, lists; /* what the present loop over the shards does */
} view_writer;

static bool is_in_loop(const view_writer *self, const shf_shard *shard) {
    shf_topology at = self->source->context->topology;
    return self->lists || shard->ordinal % at.world_size == at.rank;
}

static shf_status begin_task(shf_shard_task *base, shf_error *err) {
    const view_writer *self = base->loop->user;
    shf_pick_task *task = (shf_pick_task *)base;
    const shf_shard *shard = base->shard;
    task->criteria = &self->criteria;
    task->picks.columns = SHF_PICK_COLUMNS;
    task->matches.columns = 1;
    if (strcmp(shf_shard_url(shard), "-") == 0)
        return shf_fail(err, SHF_ERR_USAGE,
                        "a view cannot refer to standard input; save it to a file");
    SHF_TRY(shf_manifest_writer_check(shf_shard_url(shard), err));
    for (size_t i = 0; i < shf_view_sidecar_count(shard->view); i++)
        SHF_TRY(shf_manifest_writer_check(shard->view->sidecars[i].urls.items[0], err));
    task->is_listed =
        self->source->ops->info(self->source, shard->ordinal, &task->info, &task->offsets_url);
    return shf_buf_check(&task->offsets_url, err);
}

/* A shard with problems is stored only once the error policy has accepted them. */
static shf_status pick_and_store(shf_pick_task *task, shf_io *io, shf_error *err) {
    SHF_TRY(shf_pick_shard(task, io, err));
    return task->problem_count ? SHF_OK : shf_outcome_store(task, io, err);
}

/* Returns SHF_SKIP for a shard that is left to the caller's thread or to another rank. */
static shf_status work(shf_shard_task *base, shf_io *io, shf_error *err) {
    const view_writer *self = base->loop->user;
    shf_pick_task *task = (shf_pick_task *)base;
    if (!is_in_loop(self, base->shard))
        return SHF_SKIP;
    SHF_TRY(shf_outcome_identify(task, io, err));
    shf_status status = SHF_SKIP;
    if (!self->picks || task->outcome.is_reusable)
        status = shf_outcome_load(task, !self->picks, io, err);
    task->is_kept = self->picks && status == SHF_OK;
    if (status != SHF_SKIP || !self->picks || self->criteria.selection.keep)
        return status;
    return pick_and_store(task, io, err);
}

static shf_status report_problems(shf_pick_task *task, shf_io *io, shf_error *err) {
    for (size_t i = 0; i < task->problem_count; i++) {
        const shf_pick_problem *problem = &task->problems[i];
        *err = problem->error;
        if (problem->loss == SHF_LOSS_NONE) {
            shf_warn_about(io->context, err);
            continue;
        }
        if (!shf_error_policy_skips(io->context, problem->loss, err))
            return err->status;
        if (problem->loss == SHF_LOSS_SHARD)
            shf_error_append(err, "; the whole shard is left out of the view");
        shf_record_skip(io->context, problem->loss, err);
        task->outcome.is_reusable = false;
    }
    for (uint64_t i = 0; i < task->more_lost_samples; i++) {
        shf_error_set(err, SHF_ERR_FORMAT, "one more of its samples cannot be read or tested");
        shf_error_locate(err, shf_shard_url(task->base.shard), -1, NULL);
        SHF_TRY(shf_apply_error_policy(io->context, SHF_LOSS_SAMPLE, err));
    }
    return shf_outcome_store(task, io, err);
}

static void list_shard(view_writer *self, const shf_pick_task *task) {
    const shf_outcome *outcome = &task->outcome;
    const shf_shard *shard = task->base.shard;
    SHF_AUTO_BUF picks_url = {0};
    shf_shard_info info = {.samples = outcome->picked,
                           .lengths = task->info.lengths,
                           .size = outcome->size,
                           .uncompressed_size = outcome->uncompressed_size,
                           .entries = outcome->entries,
                           .picks_hash = outcome->picks_hash};
    info.lengths.total = SHF_UNKNOWN; /* the lengths stay those of the whole shard */
    shf_outcome_picks_url(&picks_url, task);
    self->manifest.text.failed |= picks_url.failed;
    shf_manifest_writer_add(&self->manifest, shard->urls.items[0], info, task->offsets_url.data);
    shf_manifest_writer_add_view(&self->manifest, info, shf_buf_text(&picks_url), shard->view);
    for (uint64_t i = 0; self->criteria.selection.keys && i < task->matches.rows; i++)
        shf_key_set_mark(self->criteria.selection.keys, task->matches.values[i]);
}

static void show_progress(const view_writer *self) {
    const shf_selection *selection = &self->criteria.selection;
    if (selection->progress)
        selection->progress(&self->progress, selection->user);
}

/* Returns SHF_END if another rank has not finished. */
static shf_status finish_task(shf_shard_task *base, shf_error *err) {
    view_writer *self = base->loop->user;
    shf_pick_task *task = (shf_pick_task *)base;
    shf_io io = shf_io_of(self->source->context);
    if (!is_in_loop(self, base->shard))
        return SHF_OK;
    if (shf_failed(base->status))
        return shf_error_copy(err, &base->error);
    if (base->status == SHF_SKIP)
        SHF_TRY(self->picks ? pick_and_store(task, &io, err) : SHF_END);
    if (task->problem_count)
        SHF_TRY(report_problems(task, &io, err));
    if (self->lists)
        list_shard(self, task);
    self->progress.done++;
    self->progress.kept += task->is_kept;
    self->progress.samples += task->outcome.samples;
    self->progress.picked += task->outcome.picked;
    self->progress.bytes += task->outcome.size == SHF_UNKNOWN ? 0 : task->outcome.size;
    if (self->picks)
        show_progress(self);
    return SHF_OK;
}

static void clear_task(shf_shard_task *base) {
    shf_pick_task *task = (shf_pick_task *)base;
    shf_buf_free(&task->offsets_url);
    shf_side_file_free(&task->picks);
    shf_side_file_free(&task->matches);
    free(task->problems);
}

static shf_status run_loop(view_writer *self, bool picks, bool lists, shf_error *err) {
    shf_topology at = self->source->context->topology;
    uint64_t count = self->source->count;
    shf_shard_loop loop = {.source = self->source,
                           .user = self,
                           .task_size = sizeof(shf_pick_task),
                           .begin = begin_task,
                           .work = work,
                           .finish = finish_task,
                           .clear = clear_task};
    self->picks = picks;
    self->lists = lists;
    self->progress = (shf_view_progress){
        .shards = lists ? count : count / at.world_size + (at.rank < count % at.world_size)};
    return shf_for_each_shard(&loop, err);
}

static shf_status parse_fraction(shf_criteria *self, shf_error *err) {
    const char *text = self->selection.fraction;
    char *comma, *end = NULL;
    shf_quote quote;
    self->to = 1;
    if (!text)
        return SHF_OK;
    self->from = shf_parse_double(text, &comma);
    if (comma > text && *comma == ',')
        self->to = shf_parse_double(comma + 1, &end);
    if (end && !*end && self->from >= 0 && self->from < self->to && self->to <= 1)
        return SHF_OK;
    return shf_fail(err, SHF_ERR_USAGE,
                    "`fraction` cannot be '%s': it takes a range within 0 and 1, such as 0,0.1 for "
                    "a tenth and 0.1,1 for the rest",
                    shf_quoted(&quote, text));
}

/* Checks an expression, and has its fields read. */
static shf_status add_expression(shf_criteria *self, const char *text, const char *option,
                                 const shf_config *config, shf_error *err) {
    shf_expression *expression;
    SHF_TRY(shf_expression_compile(&expression, text, option, config, err));
    shf_status status = shf_selector_defer(&self->selector, shf_expression_fields(expression), err);
    shf_expression_free(expression);
    return status;
}

/* What decides whether a sample can be decoded, and what a callback then sees of it. */
static uint64_t hash_decoding(const shf_context *context) {
    const uint64_t limits[] = {context->config->max_pixels, context->config->max_decoded_size};
    uint64_t hash = shf_hash(limits, sizeof limits);
    const shf_option_info *option;
    for (size_t row = 0; (option = shf_option_at(row)); row++) {
        if (strcmp(option->group, "decoding") != 0)
            continue;
        const shf_strings *texts = shf_options_texts(context->options, row);
        for (size_t i = 0; i < texts->count; i++) {
            hash = shf_random_at(hash, shf_hash(option->name, strlen(option->name)));
            hash = shf_random_at(hash, shf_hash(texts->items[i], strlen(texts->items[i])));
        }
    }
    return hash;
}

static uint64_t hash_criteria(const shf_criteria *self, const shf_context *context) {
    const shf_config *config = context->config;
    const shf_selection *selection = &self->selection;
    const char *texts[] = {config->where, selection->key, selection->fraction,
                           selection->keep || self->decoder ? config->fields : NULL,
                           selection->keep_version};
    uint64_t hash = selection->keys ? shf_key_set_digest(selection->keys) : 0;
    for (size_t i = 0; i < SHF_COUNT_OF(texts); i++)
        hash = shf_random_at(hash, texts[i] ? shf_hash(texts[i], strlen(texts[i])) + 1 : 0);
    return self->decoder ? shf_random_at(hash, hash_decoding(context)) : hash;
}

static shf_status set_up_criteria(shf_criteria *self, shf_source *source, shf_error *err) {
    const shf_config *config = source->context->config;
    const shf_selection *selection = &self->selection;
    SHF_TRY(parse_fraction(self, err));
    SHF_TRY(shf_selector_init(&self->selector, config, err));
    if (self->selector.rule_count || config->sort)
        return shf_fail(err, SHF_ERR_USAGE,
                        "a view picks samples as they are stored; give `rename`, `include` and "
                        "`exclude` when reading it, and leave out `sort`");
    if (selection->key && !selection->keys && !selection->fraction)
        return shf_fail(err, SHF_ERR_USAGE, "`key` does nothing without `keys` or `fraction`");
    bool decodes = selection->keep ? shf_source_decodes(source) : shf_config_decodes(config);
    self->selector.defers = true;
    self->selector.keeps_only_more = !selection->keep && !decodes;
    if (config->where[0])
        SHF_TRY(add_expression(self, config->where, "where", config, err));
    if (selection->key)
        SHF_TRY(add_expression(self, selection->key, "key", config, err));
    if (decodes)
        SHF_TRY(shf_decoder_new(&self->decoder, source->context, err));
    if (decodes && !selection->keep)
        shf_decoder_make_thorough(self->decoder);
    self->hash = hash_criteria(self, source->context);
    return SHF_OK;
}

static shf_status open_output(view_writer *self, const char *url, shf_error *err) {
    shf_context *context = self->source->context;
    size_t stem = strlen(url) - shf_min(strlen(url), strlen(".json"));
    if (strcasecmp(url + stem, ".json") != 0 || shf_url_has_scheme(url, "pipe"))
        return shf_fail_at(err, url, SHF_ERR_USAGE,
                           "a view is known by its name, and has a folder beside it; give a path "
                           "or a URL that ends with .json");
    shf_buf_printf(&self->criteria.folder, "%.*s.view", (int)stem, url);
    SHF_TRY(shf_buf_check(&self->criteria.folder, err));
    SHF_TRY(shf_manifest_writer_open(&self->manifest, context, url, err));
    if (self->manifest.old_urls.count && !context->config->overwrite)
        return shf_fail_at(err, url, SHF_ERR_IO,
                           "this is a manifest, and not a view; choose another name, or set "
                           "`overwrite`");
    const char *length = shf_source_length_expression(self->source);
    if (context->config->length[0] && strcmp(context->config->length, length) != 0)
        return shf_fail(err, SHF_ERR_USAGE,
                        "a view has the lengths of its source; record them there first, with "
                        "`shardfeed index --length`");
    shf_manifest_writer_begin_view(&self->manifest);
    shf_manifest_writer_set_length(&self->manifest, length);
    return SHF_OK;
}

static shf_status publish(view_writer *self, shf_error *err) {
    shf_context *context = self->source->context;
    shf_key_set *keys = self->criteria.selection.keys;
    if (keys)
        SHF_TRY(shf_key_set_report(&self->progress.unmatched_keys, keys, context, err));
    if (!self->progress.picked) {
        shf_error_set(err, SHF_ERR_EMPTY,
                      "no sample was picked; check the criteria, and the names of fields and "
                      "members, since a missing one passes no test (`empty-check=false` accepts an "
                      "empty view)");
        if (context->config->empty_check)
            return SHF_ERR_EMPTY;
    }
    SHF_TRY(shf_manifest_writer_publish(&self->manifest, err));
    self->progress.is_written = true;
    return SHF_OK;
}

static shf_status write_view(view_writer *self, const char *url, shf_error *err) {
    shf_context *context = self->source->context;
    bool is_alone = context->topology.world_size == 1;
    SHF_TRY(shf_context_check(context, err));
    SHF_TRY(set_up_criteria(&self->criteria, self->source, err));
    SHF_TRY(open_output(self, url, err));
    if (self->criteria.selection.keys)
        SHF_TRY(shf_key_set_prepare(self->criteria.selection.keys, &context->cancel, err));
    shf_context_use_cores(context);
    shf_status status = run_loop(self, true, is_alone, err);
    shf_report_skips(context);
    shf_view_progress own = self->progress;
    if (!status && !is_alone)
        status = run_loop(self, false, true, err);
    if (status == SHF_END)
        self->progress = own;
    else
        SHF_TRY(status ? status : publish(self, err));
    show_progress(self);
    return SHF_OK;
}

shf_status shf_view_write(shf_source *source, const char *url, const shf_selection *selection,
                          shf_error *err) {
    shf_error own;
    err = err ? err : &own;
    if (selection->size < sizeof *selection)
        return shf_fail(err, SHF_ERR_USAGE, "a selection needs .size = sizeof(shf_selection)");
    if (source->ops->watch || !source->count)
        return shf_fail(err, source->count ? SHF_ERR_USAGE : SHF_ERR_EMPTY,
                        "there is no shard to select from; name some, and do not set `mode`");
    if (source->weighted)
        shf_warn(
            source->context, SHF_ERR_USAGE,
            "a view keeps no weights; select from each dataset, and name the views in the spec");
    view_writer self = {.source = source, .criteria.selection = *selection};
    shf_status status = write_view(&self, url, err);
    shf_manifest_writer_free(&self.manifest);
    shf_selector_destroy(&self.criteria.selector);
    shf_decoder_free(self.criteria.decoder);
    shf_buf_free(&self.criteria.folder);
    return status;
}
