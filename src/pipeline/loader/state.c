/* Writes and checks saved states. docs/resume.md describes them. */
#include "pipeline/loader/state.h"

#include "pipeline/streamed/interleave.h"
#include "plan/plan.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define VERSION_KEY "shardfeed_state"
enum { STATE_VERSION = 1, MAX_SETTINGS = 32 };

/* An option that decides the order, as a state records it. */
typedef struct setting {
    const char *name;
    char value[24];
} setting;

typedef struct settings {
    setting items[MAX_SETTINGS];
    size_t count;
} settings;

static void add_word(settings *list, const char *name, const char *word) {
    list->items[list->count].name = name;
    snprintf(list->items[list->count++].value, sizeof list->items->value, "%s", word);
}

static void add_number(settings *list, const char *name, uint64_t number) {
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, number);
    add_word(list, name, number == SHF_UNSET ? "unset" : text);
}

/* Text is kept as a hash, behind a '#', so that a state stays small. */
static void add_texts(settings *list, const char *name, const char *const *texts, size_t count) {
    uint64_t hash = 0;
    char text[24];
    for (size_t i = 0; i < count; i++)
        hash = shf_random_at(hash, shf_hash(texts[i], strlen(texts[i])));
    snprintf(text, sizeof text, "#%08" PRIx64, hash >> 32);
    add_word(list, name, count ? text : "unset");
}

static void add_topology(settings *list, const shf_context *context) {
    add_number(list, "world-size", context->topology.world_size);
    add_number(list, "workers", context->topology.workers);
    add_number(list, "rank", context->topology.rank);
    add_number(list, "worker", context->topology.worker);
}

static void add_streamed(settings *list, const shf_context *context) {
    static const char *const uneven[] = {"pad", "exact", "drop", "pad"};
    const shf_config *config = context->config;
    add_topology(list, context);
    add_number(list, "worker-seed", config->worker_seed);
    add_number(list, "interleave", shf_interleave_of(config));
    add_number(list, "resample", config->resample);
    if (config->shuffle != SHF_SHUFFLE_NONE)
        add_number(list, "shuffle-buffer", context->shuffle_buffer);
    if (config->epoch_size != SHF_UNSET) {
        add_word(list, "uneven", uneven[config->uneven]);
        add_number(list, "batch-size", config->batch_size);
    }
    add_texts(list, "fields", &config->fields, config->fields[0] != '\0');
    add_texts(list, "include", (const char *const *)config->include->items, config->include->count);
    add_texts(list, "exclude", (const char *const *)config->exclude->items, config->exclude->count);
    add_texts(list, "rename", (const char *const *)config->rename->items, config->rename->count);
    if (config->where[0])
        add_texts(list, "where", &config->where, 1);
}

static void add_batching(settings *list, const shf_config *config, bool planned) {
    bool has_buckets = shf_config_has_buckets(config);
    if (config->sequence_length) {
        add_number(list, "sequence-length", config->sequence_length);
        add_word(list, "packing", config->packing == SHF_PACKING_CONCAT ? "concat" : "best-fit");
        add_word(list, "overlap", config->overlap ? "true" : "false");
        add_word(list, "separator", config->separator->count ? "set" : "unset");
    }
    if (has_buckets) {
        add_texts(list, "buckets", &config->buckets, 1);
        add_number(list, "batch-budget", config->batch_budget);
    }
    if (has_buckets && !planned) {
        add_texts(list, "length", &config->length, config->length[0] != '\0');
        if (config->epoch_size == SHF_UNSET)
            add_number(list, "batch-size", config->batch_size);
    }
    if (!planned && (has_buckets || config->packing != SHF_PACKING_CONCAT))
        add_number(list, "batch-window", config->batch_window);
}

/* A state has these options only if they were set. */
static shf_status compare_batching(const json_t *saved, const shf_config *config, shf_error *err) {
    static const char *const names[] = {"sequence-length", "buckets"};
    const bool is_set[] = {config->sequence_length > 0, shf_config_has_buckets(config)};
    for (size_t i = 0; i < SHF_COUNT_OF(names); i++)
        if (is_set[i] != (json_object_get(saved, names[i]) != NULL))
            return shf_fail(err, SHF_ERR_USAGE,
                            "the state was saved %s `%s`; that decides the order, so change it "
                            "back, or start afresh",
                            is_set[i] ? "without" : "with", names[i]);
    return SHF_OK;
}

/* A user's stage that held items is run forward over this reader's own samples, when restored. */
static bool replays_user_stage(const json_t *mark) {
    for (; mark; mark = json_object_get(mark, "from"))
        if (!shf_state_expect(mark, "stage", NULL) &&
            json_integer_value(json_object_get(mark, "count")))
            return true;
    return false;
}

/* A watched directory has no order to keep, so only what measures out an epoch matters. */
static settings watched_settings(const shf_context *context) {
    const shf_config *config = context->config;
    settings list = {0};
    add_word(&list, "mode", "watched");
    add_number(&list, "epoch-size", config->epoch_size);
    if (config->epoch_size != SHF_UNSET) {
        add_number(&list, "world-size", context->topology.world_size);
        add_number(&list, "workers", context->topology.workers);
        add_number(&list, "batch-size", config->batch_size);
        if (config->sequence_length)
            add_number(&list, "sequence-length", config->sequence_length);
        if (shf_config_has_buckets(config))
            add_word(&list, "buckets", "set");
    }
    return list;
}

static settings settings_of(const shf_context *context, bool planned, const json_t *mark) {
    static const char *const shuffles[] = {"none", "window", "global"};
    const shf_config *config = context->config;
    if (config->mode != SHF_MODE_NONE)
        return watched_settings(context);
    settings list = {0};
    add_word(&list, "shuffle", shuffles[config->shuffle]);
    add_number(&list, "epoch-size", config->epoch_size);
    add_word(&list, "repeat", config->repeat && config->epoch_size == SHF_UNSET ? "true" : "false");
    if (!planned) {
        add_streamed(&list, context);
    } else if (config->shuffle == SHF_SHUFFLE_WINDOW) {
        add_number(&list, "lanes", config->lanes);
        add_number(&list, "shuffle-buffer", shf_plan_buffer(config));
    }
    add_batching(&list, config, planned);
    if (planned && replays_user_stage(mark)) {
        add_topology(&list, context);
        add_number(&list, "batch-size", config->batch_size);
    }
    return list;
}

shf_status shf_state_build(json_t **out, shf_iter *chain, shf_mark *earlier, shf_error *err) {
    shf_context *context = chain->context;
    json_t *mark_json;
    if (shf_context_is_from_parent(context))
        return shf_context_check(context, err);
    shf_iter_before_save(chain);
    shf_mark *mark = earlier ? shf_mark_ref(earlier) : shf_iter_mark(chain);
    shf_status status = shf_mark_to_json(&mark_json, mark, err);
    shf_mark_free(mark);
    SHF_TRY(status);
    settings list = settings_of(context, chain->planned, mark_json);
    *out =
        json_pack("{s:i,s:b,s:o,s:{},s:o}", VERSION_KEY, STATE_VERSION, "planned", chain->planned,
                  "seed", shf_json_number(context->seed), "options", "place", mark_json);
    if (!*out)
        return shf_error_nomem(err);
    json_t *options = json_object_get(*out, "options");
    for (size_t i = 0; i < list.count; i++)
        SHF_TRY(shf_state_put(options, list.items[i].name, json_string(list.items[i].value), err));
    return SHF_OK;
}

shf_status shf_state_to_text(char **out, const json_t *state, shf_error *err) {
    size_t size = json_dumpb(state, NULL, 0, JSON_COMPACT);
    char *text = size ? calloc(size + 2, 1) : NULL;
    if (!text || json_dumpb(state, text, size, JSON_COMPACT) != size) {
        free(text);
        return shf_error_nomem(err);
    }
    text[size] = '\n';
    *out = text;
    return SHF_OK;
}

static shf_status compare_options(const json_t *saved, const settings *now, bool planned,
                                  shf_error *err) {
    /* A state has `where` only if that was set, as those of release 0.1 never have. */
    bool has_where = false;
    for (size_t i = 0; i < now->count; i++)
        has_where |= strcmp(now->items[i].name, "where") == 0;
    if (has_where != (json_object_get(saved, "where") != NULL))
        return shf_fail(
            err, SHF_ERR_USAGE,
            "the state was saved %s `where`; that decides the order, so change it back, "
            "or start afresh",
            has_where ? "without" : "with");
    for (const setting *each = now->items; each < now->items + now->count; each++) {
        const char *was = json_string_value(json_object_get(saved, each->name));
        shf_quote quote;
        if (!was)
            return shf_state_damaged(each->name, err);
        if (strcmp(was, each->value) == 0)
            continue;
        if (was[0] == '#' || each->value[0] == '#')
            shf_error_set(err, SHF_ERR_USAGE, "the state was saved with another `%s`", each->name);
        else
            shf_error_set(err, SHF_ERR_USAGE,
                          "the state was saved with `%s` %s, and this run has %s", each->name,
                          shf_quoted(&quote, was), each->value);
        if (!planned && (shf_starts_with(each->name, "wor") || strcmp(each->name, "rank") == 0))
            shf_error_append(
                err, "; without an index each reader needs its own state and the same topology, "
                     "and with one (`shardfeed index`) any rank's state suits any topology");
        else
            shf_error_append(err, "; that decides the order, so change it back, or start afresh");
        return SHF_ERR_USAGE;
    }
    return SHF_OK;
}

static shf_status parse(json_t **out, const char *text, shf_error *err) {
    json_error_t json_error;
    uint64_t version;
    *out = json_loads(shf_skip_bom(text), 0, &json_error);
    if (!*out && json_error_code(&json_error) == json_error_out_of_memory)
        return shf_error_nomem(err);
    if (!*out)
        return shf_fail(err, SHF_ERR_FORMAT,
                        "this is not a saved state, or it is cut short: it stops being JSON at "
                        "line %d, column %d; use an earlier one",
                        json_error.line, json_error.column);
    if (shf_state_number(&version, *out, VERSION_KEY, UINT64_MAX, err))
        return shf_fail(err, SHF_ERR_FORMAT,
                        "this is not a saved state: it has no \"" VERSION_KEY "\"; check the name");
    if (version != STATE_VERSION)
        return shf_fail(err, SHF_ERR_UNSUPPORTED,
                        "the state has version %" PRIu64
                        ", and this release reads version %d; upgrade shardfeed",
                        version, STATE_VERSION);
    return SHF_OK;
}

shf_status shf_state_open(json_t **out, uint64_t *seed, shf_context *context, const char *text,
                          bool planned, shf_error *err) {
    SHF_TRY(parse(out, text, err));
    SHF_TRY(shf_state_number(seed, *out, "seed", SHF_UNSET - 1, err));
    bool was_watched = json_object_get(json_object_get(*out, "options"), "mode") != NULL;
    if (was_watched != (context->config->mode != SHF_MODE_NONE))
        return shf_fail(
            err, SHF_ERR_USAGE,
            "the state was saved %s `mode`; use the source that it was saved from, or start afresh",
            was_watched ? "from a watched directory, and this run has no"
                        : "from fixed shards, and this run has a");
    if (was_watched)
        *seed = context->seed; /* each rank may have its own, and none decides the order */
    if (json_is_true(json_object_get(*out, "planned")) != planned)
        return shf_fail(
            err, SHF_ERR_USAGE,
            planned ? "the state was saved while streaming, and this run reads by plan; use the "
                      "source that it was saved from, or `plan=none`"
                    : "the state was saved while reading by plan, and this run streams; use the "
                      "manifest that it was saved from, without `plan=none` or `resample`");
    if (*seed != context->seed && context->config->seed != SHF_UNSET)
        return shf_fail(err, SHF_ERR_USAGE,
                        "the state was saved with `seed` %" PRIu64 ", and this run has %" PRIu64
                        "; that decides the order, so change it back, or start afresh",
                        *seed, context->seed);
    if (!was_watched || context->config->epoch_size != SHF_UNSET)
        SHF_TRY(compare_batching(json_object_get(*out, "options"), context->config, err));
    settings now = settings_of(context, planned, json_object_get(*out, "place"));
    return compare_options(json_object_get(*out, "options"), &now, planned, err);
}

/* A stage of the user's may ask its upstream for items while it is restored. */
shf_status shf_state_apply(shf_iter *chain, const json_t *state, shf_error *err) {
    chain->started = true;
    chain->context->depth++;
    shf_status status = shf_iter_restore_state(chain, json_object_get(state, "place"), err);
    chain->context->depth--;
    if (status)
        shf_iter_set_final_status(chain, status, err);
    return status;
}

shf_status shf_iter_save(char **out, shf_iter *iter, shf_error *err) {
    json_auto_t *state = NULL;
    shf_error own;
    *out = NULL;
    SHF_TRY(shf_state_build(&state, iter, NULL, err ? err : &own));
    return shf_state_to_text(out, state, err);
}

shf_status shf_iter_restore(shf_iter *iter, const char *text, shf_error *err) {
    json_auto_t *state = NULL;
    uint64_t seed = 0;
    shf_error own;
    err = err ? err : &own;
    SHF_TRY(shf_context_check(iter->context, err));
    if (iter->started)
        return shf_fail(err, SHF_ERR_USAGE, "only a new chain can be restored; make it again");
    SHF_TRY(shf_state_open(&state, &seed, iter->context, text, iter->planned, err));
    if (seed != iter->context->seed)
        return shf_fail(err, SHF_ERR_USAGE,
                        "this chain has drawn a seed of its own; make it with `seed` %" PRIu64
                        ", which the state was saved with",
                        seed);
    return shf_state_apply(iter, state, err);
}
