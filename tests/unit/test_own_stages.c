/* Users' stages in a loader, and planned chains that are composed by hand. */
#include "support.h"

enum { SAMPLES = 90 };

static void write_dataset(void) {
    shf_context *context = context_of("");
    shf_source *source;
    write_shards("s", 3, SAMPLES / 3);
    OK(shf_source_open(&source, context, "s-{0..2}.tar", &fault));
    OK(shf_index_write(source, "m.json", NULL, NULL, &fault));
    shf_source_free(source);
    shf_context_free(context);
}

static const char *no_state(void *user) {
    (void)user;
    return "";
}

static const char *some_state(void *user) {
    (void)user;
    return "7";
}

static shf_status restore_nothing(const char *state, void *user, shf_error *err) {
    (void)state, (void)user, (void)err;
    return SHF_OK;
}

/* Drops the multiples of 3, and yields copies of the rest with a field added. */
static shf_status drop_and_tag(void **item, shf_iter *upstream, void *user, shf_error *err) {
    shf_sample *sample = NULL, *copy = NULL;
    shf_status status;
    (void)user;
    do {
        shf_sample_free(sample);
        status = shf_iter_next_sample(&sample, upstream, err);
    } while (!status && number_of(sample) % 3 == 0);
    if (!status && !(status = shf_sample_copy(&copy, sample, err)))
        status = shf_sample_set(copy, "tag", "", 0, err);
    shf_sample_free(sample);
    *item = copy;
    return status;
}

static const shf_stage tagger = {sizeof(shf_stage), SHF_KIND_SAMPLES, drop_and_tag,
                                 .save = no_state, .restore = restore_nothing};

static shf_status add_stage(shf_iter **iter, uint64_t epoch, void *stage, shf_error *err) {
    (void)epoch;
    return shf_iter_add(iter, stage, NULL, err);
}

static const char *settings_for(const char *common, unsigned rank, unsigned ranks) {
    static char text[200];
    snprintf(text, sizeof text, "%s rank=%u world-size=%u", common, rank, ranks);
    return text;
}

static shf_loader *loader_with(const shf_stage *stage, const char *settings) {
    shf_loader *loader = loader_of("m.json", settings);
    OK(shf_loader_set_stages(loader, add_stage, (void *)stage, &fault));
    return loader;
}

/* The plan is freed at once, since the chain keeps it alive. */
static shf_status read_by_hand(shf_iter **out, const char *settings, shf_stages_fn add_stages,
                               const shf_stage *stage) {
    shf_context *context = context_of(settings);
    shf_source *source;
    shf_plan *plan;
    OK(shf_source_open(&source, context, "m.json", &fault));
    OK(shf_plan_new(&plan, source, &fault));
    shf_status status = shf_plan_read(out, plan, 0, add_stages, (void *)stage, &fault);
    shf_plan_free(plan);
    shf_source_free(source);
    shf_context_free(context);
    return status;
}

static void count_batch(unsigned *seen, shf_batch *batch) {
    for (size_t i = 0; i < shf_batch_sample_count(batch); i++) {
        const shf_sample *sample = shf_batch_sample(batch, i);
        assert_non_null(shf_sample_find(sample, "tag"));
        seen[number_of(sample)] += !shf_sample_is_padding(sample);
    }
    shf_batch_free(batch);
}

/* Runs one rank from `from` for at most `limit` batches, and returns how many it had. */
static unsigned run_rank(bool by_hand, const char *settings, const char *from, unsigned limit,
                         unsigned *seen, char **saved) {
    shf_loader *loader = by_hand ? NULL : loader_with(&tagger, settings);
    shf_iter *iter = NULL;
    if (by_hand) {
        OK(read_by_hand(&iter, settings, add_stage, &tagger));
        OK(shf_iter_batch(&iter, 2, false, &fault));
    }
    if (from)
        OK(by_hand ? shf_iter_restore(iter, from, &fault)
                   : shf_loader_restore(loader, from, &fault));
    unsigned count = 0;
    for (shf_batch *batch; count < limit; count++) {
        shf_status status = by_hand ? shf_iter_next_batch(&batch, iter, &fault)
                                    : shf_loader_next(&batch, loader, &fault);
        if (status == SHF_END)
            break;
        OK(status);
        count_batch(seen, batch);
    }
    free(*saved);
    OK(by_hand ? shf_iter_save(saved, iter, &fault) : shf_loader_save(saved, loader, &fault));
    shf_iter_free(iter);
    shf_loader_free(loader);
    return count;
}

TEST(a_stage_keeps_equal_batches_and_resume_on_another_topology) {
    static const char *const cases[] = {"batch-size=2", "batch-size=2 shuffle=global threads=1",
                                        "batch-size=2 shuffle=window lanes=4 threads=3"};
    write_dataset();
    for (size_t i = 0; i < 2 * SHF_COUNT_OF(cases); i++) {
        unsigned seen[SAMPLES] = {0};
        char *saved = NULL, *last = NULL;
        for (unsigned rank = 0; rank < 2; rank++)
            assert_int_equal(
                run_rank(i % 2, settings_for(cases[i / 2], rank, 2), NULL, 6, seen, &saved), 6);
        for (unsigned rank = 0; rank < 3; rank++)
            assert_int_equal(
                run_rank(i % 2, settings_for(cases[i / 2], rank, 3), saved, 99, seen, &last), 11);
        for (unsigned number = 0; number < SAMPLES; number++)
            assert_int_equal(seen[number], number % 3 != 0);
        free(saved);
        free(last);
    }
}

TEST(a_streamed_loader_takes_the_same_stage_and_resumes) {
    const char *settings = "plan=none shuffle=window batch-size=2 epoch-size=60";
    unsigned seen[SAMPLES] = {0};
    char *saved = NULL, *last = NULL;
    write_dataset();
    assert_int_equal(run_rank(false, settings, NULL, 7, seen, &saved), 7);
    assert_int_equal(run_rank(false, settings, saved, 99, seen, &last), 23);
    for (unsigned number = 0; number < SAMPLES; number++)
        assert_int_equal(seen[number], number % 3 != 0);
    free(saved);
    free(last);
}

TEST(a_chain_by_hand_gives_what_a_loader_does) {
    const char *settings = "shuffle=window lanes=4 rank=1 world-size=2";
    shf_iter *iter;
    write_dataset();
    OK(read_by_hand(&iter, settings, NULL, NULL));
    shf_loader *loader = loader_of("m.json", settings);
    assert_string_equal(drain(iter), drain_epoch(loader));
    shf_loader_free(loader);
}

static shf_plan *plan_of_mix(const char *settings) {
    shf_context *context = context_of(settings);
    shf_source *source;
    shf_plan *plan;
    OK(shf_source_open(&source, context, "mix.yaml", &fault));
    OK(shf_plan_new(&plan, source, &fault));
    shf_source_free(source);
    shf_context_free(context);
    return plan;
}

static shf_iter *epoch_of(shf_plan *plan, uint64_t epoch) {
    shf_iter *iter;
    OK(shf_plan_read(&iter, plan, epoch, NULL, NULL, &fault));
    return iter;
}

TEST(a_restored_chain_gives_its_plan_the_order_version_and_leaves_other_chains_alone) {
    static const char spec[] =
        "datasets: [{shards: m.json, weight: 2}, {shards: m.json, weight: 1}]";
    write_dataset();
    write_file("mix.yaml", spec, strlen(spec));
    shf_plan *old = plan_of_mix("shuffle=window lanes=4 order-version=1");
    shf_plan *newest = plan_of_mix("shuffle=window lanes=4 order-version=2");
    shf_plan *plan = plan_of_mix("shuffle=window lanes=4");
    shf_iter *saver = epoch_of(old, 0), *restored = epoch_of(plan, 0), *other = epoch_of(plan, 0);
    shf_iter *refuser = epoch_of(newest, 0);
    char *saved;
    for (unsigned i = 0; i < 7; i++) {
        shf_sample *sample;
        OK(shf_iter_next_sample(&sample, saver, &fault));
        shf_sample_free(sample);
    }
    OK(shf_iter_save(&saved, saver, &fault));
    OK(shf_iter_restore(restored, saved, &fault));
    FAILS(shf_iter_restore(refuser, saved, &fault), SHF_ERR_USAGE, "`order-version` 1");
    assert_string_equal(drain(restored), drain(saver));
    assert_string_equal(drain(other), drain(epoch_of(newest, 0)));
    assert_string_equal(drain(epoch_of(plan, 1)), drain(epoch_of(old, 1)));
    assert_string_not_equal(drain(epoch_of(plan, 1)), drain(epoch_of(newest, 1)));
    shf_iter_free(refuser);
    shf_plan_free(old);
    shf_plan_free(newest);
    shf_plan_free(plan);
    free(saved);
}

TEST(a_bookmark_gives_the_state_of_its_moment_until_the_epoch_changes) {
    write_dataset();
    for (int planned = 0; planned < 2; planned++) {
        shf_loader *loader =
            loader_of("m.json", planned ? "shuffle=window" : "shuffle=window plan=none");
        shf_bookmark *bookmark = NULL;
        shf_sample *sample;
        char *saved;
        OK(shf_loader_next_sample(&sample, loader, &fault));
        shf_sample_free(sample);
        OK(shf_loader_bookmark(&bookmark, loader, &fault));
        const char *rest = drain_epoch(loader);
        OK(shf_loader_save_at(&saved, loader, bookmark, &fault));
        OK(shf_loader_restore(loader, saved, &fault));
        free(saved);
        assert_string_equal(drain_epoch(loader), rest);
        FAILS(shf_loader_save_at(&saved, loader, bookmark, &fault), SHF_ERR_USAGE,
              "take a new one");
        shf_loader_free(loader);
        shf_bookmark_free(bookmark);
    }
}

/* Yields each pair of samples in reverse. */
static shf_sample *kept_back;

static shf_status swap_pairs(void **item, shf_iter *upstream, void *user, shf_error *err) {
    (void)user;
    if (kept_back) {
        *item = kept_back;
        kept_back = NULL;
        return SHF_OK;
    }
    shf_status status = shf_iter_next_sample(&kept_back, upstream, err);
    return status ? status : shf_iter_next_sample((shf_sample **)item, upstream, err);
}

static const char *save_unless_holding(void *user) {
    return kept_back ? NULL : no_state(user);
}

static void free_kept_back(void *user) {
    (void)user;
    shf_sample_free(kept_back);
    kept_back = NULL;
}

static const shf_stage swapper = {sizeof(shf_stage), SHF_KIND_SAMPLES,    swap_pairs,
                                  free_kept_back,    save_unless_holding, restore_nothing};

static shf_status invent(void **item, shf_iter *upstream, void *user, shf_error *err) {
    (void)upstream, (void)user;
    return shf_sample_new((shf_sample **)item, "new", err);
}

static shf_status end_at_s5(void **item, shf_iter *upstream, void *user, shf_error *err) {
    (void)user;
    shf_status status = shf_iter_next_sample((shf_sample **)item, upstream, err);
    if (status || number_of(*item) != 5)
        return status;
    shf_sample_free(*item);
    return SHF_END;
}

TEST(a_stage_that_ends_a_planned_epoch_early_is_an_error_and_not_padding) {
    shf_stage quitter = tagger;
    quitter.next = end_at_s5;
    write_dataset();
    shf_loader *loader = loader_with(&quitter, "batch-size=4 uneven=pad");
    shf_batch *batch;
    OK(shf_loader_next(&batch, loader, &fault));
    shf_batch_free(batch);
    FAILS(shf_loader_next(&batch, loader, &fault), SHF_ERR_USAGE, "use `limit`");
    shf_loader_free(loader);
}

static shf_status add_shuffle(shf_iter **iter, uint64_t epoch, void *user, shf_error *err) {
    (void)user;
    return shf_iter_shuffle(iter, 1000, epoch, err);
}

TEST(what_would_break_a_plan_is_refused) {
    shf_stage inventor = tagger, stateful = tagger, unsaved = tagger;
    inventor.next = invent;
    stateful.save = some_state;
    unsaved.save = NULL;
    unsaved.restore = NULL;
    write_dataset();
    shf_iter *iter;
    FAILS(read_by_hand(&iter, "", add_shuffle, NULL), SHF_ERR_USAGE, "before the padding");

    const shf_stage *disorderly[] = {&swapper, &inventor}, *unrestorable[] = {&stateful, &unsaved};
    for (size_t i = 0; i < 2; i++) {
        shf_loader *loader = loader_with(disorderly[i], "batch-size=4");
        shf_batch *batch;
        char *saved;
        FAILS(shf_loader_next(&batch, loader, &fault), SHF_ERR_USAGE, "pass samples on in order");
        shf_loader_free(loader);
        loader = loader_with(unrestorable[i], "batch-size=4");
        FAILS(shf_loader_save(&saved, loader, &fault), SHF_ERR_UNSUPPORTED, "`save`");
        shf_loader_free(loader);
    }
}

static shf_iter *swapped_after_padding(const char *settings) {
    shf_iter *iter;
    OK(read_by_hand(&iter, settings, NULL, NULL));
    OK(shf_iter_add(&iter, &swapper, NULL, &fault));
    return iter;
}

TEST(a_later_stage_ties_the_state_to_its_reader_only_while_it_holds_items) {
    char *saved[2];
    shf_sample *sample;
    write_dataset();
    shf_iter *iter = swapped_after_padding("");
    for (size_t i = 0; i < 2; i++) {
        OK(shf_iter_next_sample(&sample, iter, &fault));
        shf_sample_free(sample);
        OK(shf_iter_save(&saved[i], iter, &fault));
    }
    shf_iter_free(iter);

    iter = swapped_after_padding("");
    OK(shf_iter_restore(iter, saved[0], &fault));
    assert_true(shf_starts_with(drain(iter), "s0 s3 s2 "));
    iter = swapped_after_padding("rank=0 world-size=2");
    FAILS(shf_iter_restore(iter, saved[0], &fault), SHF_ERR_USAGE, "`world-size` 1");
    shf_iter_free(iter);
    iter = swapped_after_padding("rank=0 world-size=2");
    OK(shf_iter_restore(iter, saved[1], &fault));
    assert_true(shf_starts_with(drain(iter), "s4 s2 s8 s6 "));
    free(saved[0]);
    free(saved[1]);
}

static shf_iter *shuffled_after_padding(const char *settings) {
    shf_iter *iter;
    OK(read_by_hand(&iter, settings, NULL, NULL));
    OK(shf_iter_shuffle(&iter, 4000, 0, &fault));
    return iter;
}

TEST(a_later_shuffle_resumes_on_its_own_reader_alone) {
    char *saved;
    shf_sample *sample;
    write_dataset();
    shf_iter *iter = shuffled_after_padding("rank=1 world-size=2");
    for (size_t i = 0; i < 23; i++) {
        OK(shf_iter_next_sample(&sample, iter, &fault));
        shf_sample_free(sample);
    }
    OK(shf_iter_save(&saved, iter, &fault));
    const char *rest = drain(iter);
    iter = shuffled_after_padding("rank=1 world-size=2");
    OK(shf_iter_restore(iter, saved, &fault));
    assert_string_equal(drain(iter), rest);
    iter = shuffled_after_padding("rank=0 world-size=2");
    FAILS(shf_iter_restore(iter, saved, &fault), SHF_ERR_USAGE, "`rank` 1");
    shf_iter_free(iter);
    free(saved);
}

int test_own_stages(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_stage_keeps_equal_batches_and_resume_on_another_topology),
        CASE(a_streamed_loader_takes_the_same_stage_and_resumes),
        CASE(a_chain_by_hand_gives_what_a_loader_does),
        CASE(a_restored_chain_gives_its_plan_the_order_version_and_leaves_other_chains_alone),
        CASE(a_bookmark_gives_the_state_of_its_moment_until_the_epoch_changes),
        CASE(a_later_shuffle_resumes_on_its_own_reader_alone),
        CASE(a_stage_that_ends_a_planned_epoch_early_is_an_error_and_not_padding),
        CASE(what_would_break_a_plan_is_refused),
        CASE(a_later_stage_ties_the_state_to_its_reader_only_while_it_holds_items),
    };
    return cmocka_run_group_tests_name("own stages", tests, NULL, NULL);
}
