/* Sources, splits and mixes, through the C API. */
#include "support.h"

#include "util/random.h"

#include <math.h>

static const char spec[] = "buckets: $SPEC_DIR\n"
                           "datasets:\n"
                           "- {name: web, shards: ['a{00..39}', 'b{0..9}'], choose: 20}\n"
                           "- {name: books, shards: 'c{0..2}', resample: 7}\n"
                           "- {shards: 'd{0..4}'}\n";

static shf_source *open_spec(const char *settings) {
    shf_context *context = context_of(settings);
    shf_source *source;
    OK(shf_source_open_spec(&source, context, spec, strlen(spec), "/x", &fault));
    shf_context_free(context);
    return source;
}

TEST(a_billion_shards_are_counted_and_indexed_without_being_built) {
    shf_context *context = context_of("shuffle=window");
    shf_source *source;
    shf_shard *shard;
    OK(shf_source_open(&source, context, "first::s{0..999999999}.tar", &fault));
    assert_int_equal(shf_source_shard_count(source), 1000000001);
    OK(shf_source_make_shard(&shard, source, 987654322, &fault));
    assert_string_equal(shf_shard_url(shard), "s987654321.tar");
    shf_shard_free(shard);
    FAILS(shf_source_make_shard(&shard, source, 1000000001, &fault), SHF_ERR_USAGE, "no shard");
    shf_source_free(source);
    FAILS(shf_source_open(&source, context, "a{1,2", &fault), SHF_ERR_USAGE, "unbalanced");
    assert_int_equal(fault.column, 2);
    shf_context_free(context);
}

TEST(a_spec_in_memory_lists_its_datasets_and_epochs) {
    shf_source *source = open_spec("");
    const shf_dataset_info *web = shf_source_dataset(source, 0);
    assert_string_equal(web->name, "web");
    assert_true(web->shards == 50 && web->per_epoch == 20 && shf_source_shard_count(source) == 58);
    assert_string_equal(shf_source_dataset(source, 2)->name, "dataset-3");
    assert_null(shf_source_dataset(source, 3));
    const char *epochs[2];
    for (uint64_t epoch = 0; epoch < 2; epoch++) {
        shf_iter *iter;
        OK(shf_source_epoch(&iter, source, epoch, &fault));
        const char *urls = epochs[epoch] = drain(iter);
        assert_int_equal(count_words(urls, "/x/a") + count_words(urls, "/x/b"), 20);
        assert_int_equal(count_words(urls, "/x/c"), 7);
        assert_int_equal(count_words(urls, "/x/d"), 5);
    }
    assert_string_not_equal(epochs[0], epochs[1]);
    shf_source *other;
    FAILS(
        shf_source_open_spec(&other, shf_source_context(source), spec, strlen(spec), NULL, &fault),
        SHF_ERR_FORMAT, "$SPEC_DIR");
    assert_true(fault.line == 1 && fault.column == 10);
    shf_source_free(source);
}

static void add_words(shf_strings *out, const char *text) {
    for (; *text; text += strcspn(text, " ") + 1)
        OK(shf_strings_add(out, text, strcspn(text, " "), &fault));
}

static shf_source *open_either(bool is_spec, const char *settings) {
    if (is_spec)
        return open_spec(settings);
    shf_context *context = context_of(settings);
    shf_source *source;
    OK(shf_source_open(&source, context, "p{0..22}::q{a..f}", &fault));
    shf_context_free(context);
    return source;
}

TEST(the_readers_shards_partition_the_epoch) {
    for (unsigned seed = 0; seed < 200; seed++) {
        unsigned ranks = 1 + (unsigned)shf_random_below(seed, 0, 12);
        unsigned workers = 1 + (unsigned)shf_random_below(seed, 1, 4);
        shf_strings dealt = {0}, all = {0};
        for (unsigned reader = 0; reader < ranks * workers; reader++) {
            char settings[200];
            snprintf(settings, sizeof settings,
                     "seed=%u shuffle=%s rank=%u world-size=%u worker=%u workers=%u empty-check=no",
                     seed, seed % 3 ? "window" : "none", reader % ranks, ranks, reader / ranks,
                     workers);
            shf_source *source = open_either(seed % 2, settings);
            shf_iter *direct, *staged;
            OK(shf_source_deal(&direct, source, seed % 5, &fault));
            OK(shf_source_epoch(&staged, source, seed % 5, &fault));
            OK(shf_iter_split_by_rank(&staged, &fault));
            OK(shf_iter_split_by_worker(&staged, &fault));
            const char *urls = drain(direct);
            assert_string_equal(urls, drain(staged));
            add_words(&dealt, urls);
            if (!reader) {
                OK(shf_source_epoch(&staged, source, seed % 5, &fault));
                add_words(&all, drain(staged));
            }
            shf_source_free(source);
        }
        shf_strings_sort(&dealt);
        shf_strings_sort(&all);
        assert_int_equal(dealt.count, seed % 2 ? 32 : 29);
        assert_int_equal(dealt.count, all.count);
        for (size_t i = 0; i < all.count; i++)
            assert_string_equal(dealt.items[i], all.items[i]);
        shf_strings_free(&dealt);
        shf_strings_free(&all);
    }
}

TEST(the_guards_stop_a_lone_pipeline_and_an_empty_reader) {
    shf_context *context = context_of("rank=2 world-size=3");
    shf_iter *iter = shards_in(context, "{a,b}");
    shf_shard *shard;
    FAILS(shf_iter_single_node_only(&iter, &fault), SHF_ERR_USAGE, "3 ranks");
    OK(shf_iter_split_by_rank(&iter, &fault));
    OK(shf_iter_non_empty(&iter, &fault));
    FAILS(shf_iter_next_shard(&shard, iter, &fault), SHF_ERR_EMPTY, "fewer ranks");
    shf_iter_free(iter);
    shf_context_free(context);
}

static const char *resampled(const char *settings, uint64_t epoch) {
    shf_context *context = context_of(settings);
    shf_iter *iter = shards_in(context, "{a..d}");
    shf_context_free(context);
    OK(shf_iter_resample(&iter, 4000, epoch, &fault));
    return drain(iter);
}

TEST(any_iterator_of_shards_can_be_resampled) {
    const char *urls = resampled("", 0);
    assert_int_equal(count_words(urls, ""), 4000);
    assert_in_range(count_words(urls, "d"), 900, 1100);
    assert_string_equal(urls, resampled("", 0));
    assert_string_not_equal(urls, resampled("", 1));
    assert_string_not_equal(urls, resampled("rank=1 world-size=2", 0));
    assert_string_equal(resampled("worker-seed=5", 0),
                        resampled("worker-seed=5 rank=1 world-size=2", 0));
}

TEST(resampled_shards_keep_their_datasets_rules) {
    static const char filtered[] = "datasets: [{shards: s-0.tar, where: cls == 1}]";
    shf_context *context = context_of("");
    shf_source *source;
    shf_iter *iter;
    write_shards("s", 1, 3);
    OK(shf_source_open_spec(&source, context, filtered, strlen(filtered), ".", &fault));
    OK(shf_source_epoch(&iter, source, 0, &fault));
    OK(shf_iter_resample(&iter, 2, 0, &fault));
    OK(shf_iter_read(&iter, &fault));
    assert_string_equal(drain(iter), "s1 s1 ");
    shf_source_free(source);
    shf_context_free(context);
}

TEST(resampling_an_endless_iterator_stops_at_the_cap) {
    shf_context *context = context_of("repeat max-urls=3");
    shf_source *source;
    shf_iter *iter;
    OK(shf_source_open(&source, context, "{a..c}", &fault));
    OK(shf_source_deal(&iter, source, 0, &fault));
    OK(shf_iter_resample(&iter, 10, 0, &fault));
    assert_int_equal(count_words(drain(iter), ""), 10);
    assert_non_null(strstr(warnings.data, "first 3"));
    shf_source_free(source);
    shf_context_free(context);
}

TEST(round_robin_follows_its_rule_when_an_input_ends) {
    static const char *const expected[] = {"a1 b1 c1 a2 ", "a1 b1 c1 a2 c2 a3 "};
    shf_context *context = context_of("");
    for (shf_exhausted rule = SHF_EXHAUSTED_STOP; rule <= SHF_EXHAUSTED_CONTINUE; rule++) {
        shf_iter *mix, *inputs[] = {shards_in(context, "a{1..3}"), shards_in(context, "b1"),
                                    shards_in(context, "c{1..2}")};
        OK(shf_iter_round_robin(&mix, inputs, 3, rule, &fault));
        assert_string_equal(drain(mix), expected[rule]);
    }
    shf_context_free(context);
}

TEST(a_mix_never_drifts_from_its_shares) {
    const double weights[] = {0.7, 0.25, 0.05, 0};
    double counts[4] = {0};
    shf_context *context = context_of("seed=3");
    shf_iter *mix,
        *inputs[] = {shards_in(context, "a{0..99999}"), shards_in(context, "b{0..99999}"),
                     shards_in(context, "c{0..99999}"), shards_in(context, "d")};
    FAILS(shf_iter_mix(&mix, inputs, (double[]){1, NAN, 1, 1}, 4, 0, 0, &fault), SHF_ERR_USAGE,
          "weight 1");
    OK(shf_iter_mix(&mix, inputs, weights, 4, SHF_EXHAUSTED_STOP, 0, &fault));
    for (int given = 1; given <= 100000; given++) {
        shf_shard *shard;
        OK(shf_iter_next_shard(&shard, mix, &fault));
        counts[shf_shard_url(shard)[0] - 'a']++;
        shf_shard_free(shard);
        for (size_t i = 0; i < 4; i++)
            assert_true(fabs(counts[i] - given * weights[i]) <= 1 + 4 * weights[i]);
    }
    assert_true(counts[3] == 0);
    shf_iter_free(mix);
    shf_context_free(context);
}

TEST(one_dataset_of_a_spec_is_a_source_whose_shards_keep_their_ordinals) {
    static const char text[] = "datasets: [{shards: 'a{0..2}'}, {shards: 'b{0..1}'}]";
    shf_context *context = context_of("");
    shf_source *all, *second;
    shf_iter *iter;
    shf_shard *shard;
    OK(shf_source_open_spec(&all, context, text, sizeof text - 1, NULL, &fault));
    FAILS(shf_source_open_dataset(&second, all, 2, &fault), SHF_ERR_USAGE, "dataset");
    OK(shf_source_open_dataset(&second, all, 1, &fault));
    shf_source_free(all);
    OK(shf_source_epoch(&iter, second, 0, &fault));
    OK(shf_iter_next_shard(&shard, iter, &fault));
    assert_int_equal(shf_shard_ordinal(shard), shf_shard_url(shard)[1] == '0' ? 3 : 4);
    assert_int_equal(count_words(drain(iter), "b"), 1);
    shf_shard_free(shard);
    shf_source_free(second);
    shf_context_free(context);
}

TEST(a_specs_options_need_a_context_of_its_own) {
    static const char text[] = "options: {threads: 3, limit: 1}\ndatasets: [{shards: s-0.tar}]";
    shf_context *context = context_of("limit=2");
    shf_source *source, *second;
    write_shards("s", 1, 3);
    write_file("s.yaml", text, strlen(text));
    OK(shf_source_open(&source, context, "s.yaml", &fault));
    assert_int_equal(shf_context_threads(context), 3);
    assert_string_equal(shf_context_spec_option(context, 0), "threads=3");
    assert_null(shf_context_spec_option(context, 1));
    FAILS(shf_source_open(&second, context, "s.yaml", &fault), SHF_ERR_USAGE, "context of its own");
    shf_source_free(source);
    shf_context_free(context);
    shf_loader *loader = loader_of("s.yaml", "");
    assert_string_equal(drain_epoch(loader), "s0 ");
    shf_loader_free(loader);
}

int test_sources(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_billion_shards_are_counted_and_indexed_without_being_built),
        CASE(a_spec_in_memory_lists_its_datasets_and_epochs),
        CASE(the_readers_shards_partition_the_epoch),
        CASE(the_guards_stop_a_lone_pipeline_and_an_empty_reader),
        CASE(any_iterator_of_shards_can_be_resampled),
        CASE(resampled_shards_keep_their_datasets_rules),
        CASE(resampling_an_endless_iterator_stops_at_the_cap),
        CASE(round_robin_follows_its_rule_when_an_input_ends),
        CASE(a_mix_never_drifts_from_its_shares),
        CASE(one_dataset_of_a_spec_is_a_source_whose_shards_keep_their_ordinals),
        CASE(a_specs_options_need_a_context_of_its_own),
    };
    return cmocka_run_group_tests_name("sources", tests, NULL, NULL);
}
