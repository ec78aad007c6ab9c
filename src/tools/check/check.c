/* Reports each shard's problems in order, and then those that only the whole dataset shows. */
#include "tar/dataset_selector.h"
#include "tools/check/check_shard.h"
#include "transform/decoder.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct dataset_check {
    shf_checker checker;
    shf_selector selector;
    shf_decoder *decoder;
    shf_field_table fields;
    shf_summary summary;
    shf_shard *previous;          /* a reference */
    shf_shard *first_with_strays; /* a reference; the first with members outside any sample */
    uint64_t hidden_members, other_members, uncompared;
} dataset_check;

static void report(dataset_check *self, const shf_error *problem, bool is_error) {
    if (is_error)
        self->summary.errors++;
    else
        self->summary.warnings++;
    if (self->checker.problem)
        self->checker.problem(problem, is_error, self->checker.user);
}

/* Reports a warning about a shard, or about the whole dataset if `url` is "". */
SHF_PRINTF(4, 5)
static void warn(dataset_check *self, const char *url, shf_status status, const char *format, ...) {
    shf_error problem;
    va_list args;
    va_start(args, format);
    shf_error_vset(&problem, status, format, args);
    va_end(args);
    shf_error_locate(&problem, url, -1, NULL);
    report(self, &problem, false);
}

/* A wildcard or a directory cannot show that a shard is missing, but a gap in the numbers can. */
static void look_for_gap(dataset_check *self, const char *previous_url, const char *url) {
    size_t at = 0;
    while (previous_url[at] && previous_url[at] == url[at])
        at++;
    while (at && shf_is_digit(url[at - 1]))
        at--;
    if (!shf_is_digit(previous_url[at]) || !shf_is_digit(url[at]) || strchr(url + at, '/'))
        return;
    char *old_end, *new_end;
    uint64_t old = strtoull(previous_url + at, &old_end, 10),
             new = strtoull(url + at, &new_end, 10);
    bool padded = old_end - previous_url == new_end - url &&
                  (previous_url[at] == '0' || url[at] == '0' || new - old < 10);
    if (padded && strcmp(old_end, new_end) == 0 && new > old + 1)
        warn(self, url, SHF_ERR_NOT_FOUND,
             "the shards numbered %" PRIu64 " to %" PRIu64
             " are missing before this one; copy them, unless the gap is meant",
             old + 1, new - 1);
}

static shf_status begin_shard(shf_shard_task *task, shf_error *err) {
    const dataset_check *self = task->loop->user;
    (void)err;
    ((shf_shard_check *)task)->selector = shf_selector_for(task->shard, &self->selector);
    ((shf_shard_check *)task)->decoder = self->decoder;
    return SHF_OK;
}

static shf_status finish_shard(shf_shard_task *task, shf_error *err) {
    dataset_check *self = task->loop->user;
    shf_shard_check *result = (shf_shard_check *)task;
    shf_summary *summary = &self->summary;
    shf_error problem;
    if (task->status)
        return shf_error_copy(err, &task->error);
    if (self->previous)
        look_for_gap(self, shf_shard_url(self->previous), shf_shard_url(task->shard));
    shf_shard_free(self->previous);
    self->previous = task->shard;
    shf_shard_ref(task->shard, 1);
    for (const shf_finding *each = result->first; each; each = each->next) {
        shf_finding_expand(&problem, each);
        report(self, &problem, each->is_error);
    }
    if (result->omitted) {
        shf_error_set(&problem, SHF_ERR_LIMIT,
                      "it has %" PRIu64 " more problems; mend those above, and check it again",
                      result->omitted);
        shf_error_locate(&problem, shf_shard_url(task->shard), -1, NULL);
        report(self, &problem, true);
    }
    self->hidden_members += result->hidden_members;
    self->other_members += result->other_members;
    self->uncompared += result->uncompared;
    if (!self->first_with_strays && (result->hidden_members || result->other_members)) {
        self->first_with_strays = task->shard;
        shf_shard_ref(task->shard, 1);
    }
    shf_status status = shf_field_table_merge(&self->fields, &result->fields, err);
    summary->checked++;
    summary->samples = self->fields.samples;
    summary->bytes = self->fields.bytes;
    if (result->whole) {
        summary->fewest = shf_min(summary->fewest, result->samples);
        summary->most = shf_max(summary->most, result->samples);
    }
    if (self->checker.progress)
        self->checker.progress(summary, self->checker.user);
    return status;
}

/* A dotted field such as seg.png is probably intended if most samples have it. With only one sample
 * to go by, a number before the dot suggests a split name. */
static void check_field(dataset_check *self, const shf_field_record *record) {
    const shf_field_summary *field = &record->summary;
    uint64_t all = self->fields.samples;
    bool dotted = strchr(field->name, '.') && !shf_ends_with(field->name, ".gz") &&
                  (field->samples <= all / 2 || (all == 1 && shf_is_digit(field->name[0])));
    const shf_sample_location *location =
        dotted || field->samples < all / 2 ? &record->present : &record->absent;
    shf_error problem;
    shf_quote name;
    shf_quoted(&name, field->name);
    if (dotted)
        shf_error_set(
            &problem, SHF_ERR_FIELD,
            "a key ends at its first dot, so this has a field '%s', as only %" PRIu64 " of %" PRIu64
            " samples do; if the dot belongs to the name, pack it with `dots=key`, or `rename` it",
            name.text, field->samples, all);
    else if (field->samples < all)
        shf_error_set(&problem, SHF_ERR_FIELD,
                      "only %" PRIu64 " of %" PRIu64
                      " samples have the field '%s', and this one %s; give alternatives in "
                      "`fields` (jpg;png), `rename` it, or filter",
                      field->samples, all, name.text,
                      location == &record->present ? "does" : "does not");
    else
        return;
    if (location->url)
        shf_error_locate(&problem, location->url, (int64_t)location->offset, location->key);
    report(self, &problem, false);
}

static void report_dataset(dataset_check *self) {
    const shf_field_summary *fields[SHF_FIELDS_COUNTED];
    shf_error problem;
    for (size_t i = 0; i < self->fields.count; i++) {
        check_field(self, &self->fields.records[i]);
        fields[i] = &self->fields.records[i].summary;
    }
    if (self->fields.uncounted)
        warn(self, "", SHF_ERR_FIELD,
             "%" PRIu64 " more fields have names beyond the first %d, and are not listed; "
             "dots in file names are the usual cause",
             self->fields.uncounted, SHF_FIELDS_COUNTED);
    if (self->first_with_strays)
        warn(self, shf_shard_url(self->first_with_strays), SHF_ERR_FORMAT,
             "from this shard on, readers skip members that belong to no sample: %" PRIu64
             " with no extension or a name like __meta__, and %" PRIu64
             " hidden; if they are data, name them like KEY.EXTENSION",
             self->other_members, self->hidden_members);
    if (self->uncompared)
        warn(self, "", SHF_ERR_USAGE,
             "the sample counts and offsets of %" PRIu64 " shards were not compared with "
             "their index; for that, check without `include`, `exclude` and `rename`",
             self->uncompared);
    if (!self->summary.samples && !self->summary.errors) {
        shf_error_set(&problem, SHF_ERR_EMPTY,
                      "the source has no sample; check its name, and any `include` and `exclude`");
        report(self, &problem, true);
    }
    shf_summary all = self->summary;
    all.fewest = shf_min(all.fewest, all.most);
    all.fields = fields;
    all.field_count = self->fields.count;
    if (self->checker.summary)
        self->checker.summary(&all, self->checker.user);
}

static void clear_check(dataset_check *self) {
    shf_shard_free(self->previous);
    shf_shard_free(self->first_with_strays);
    shf_field_table_free(&self->fields);
    shf_decoder_free(self->decoder);
    shf_selector_destroy(&self->selector);
}

shf_status shf_source_check(shf_source *source, const shf_checker *checker, shf_error *err) {
    if (checker->size < sizeof *checker || source->mode)
        return shf_fail(err, SHF_ERR_USAGE,
                        "a check needs .size = sizeof(shf_checker), and a source without `mode`");
    if (source->context->config->sort)
        return shf_fail(err, SHF_ERR_USAGE,
                        "a check reads shards as they are stored; leave out `sort`, or check what "
                        "`shardfeed cat --sort` writes");
    SHF_CLEANUP(clear_check)
    dataset_check self = {.checker = *checker,
                          .summary = {.shards = source->count, .fewest = UINT64_MAX}};
    shf_shard_loop loop = {.source = source,
                           .user = &self,
                           .task_size = sizeof(shf_shard_check),
                           .begin = begin_shard,
                           .work = shf_check_shard,
                           .finish = finish_shard,
                           .clear = shf_shard_check_clear};
    SHF_TRY(shf_selector_init(&self.selector, source->context->config, err));
    SHF_TRY(shf_source_check_transforms(source, err));
    if (shf_source_decodes(source))
        SHF_TRY(shf_decoder_new(&self.decoder, source->context, err));
    if (self.decoder)
        shf_decoder_make_thorough(self.decoder);
    SHF_TRY(shf_for_each_shard(&loop, err));
    report_dataset(&self);
    return SHF_OK;
}
