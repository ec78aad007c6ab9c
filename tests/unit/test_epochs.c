/* Epochs, and equal numbers of batches. */
#include "support.h"

#include "util/random.h"

TEST(each_epoch_has_its_own_order_and_can_be_started_directly) {
    write_shards("s", 6, 10);
    shf_loader *loader = loader_of("s-{0..5}.tar", "shuffle=window batch-size=7");
    const char *first = drain_epoch(loader);
    assert_string_equal(drain_epoch(loader), "");
    OK(shf_loader_next_epoch(loader, &fault));
    const char *second = drain_epoch(loader);
    assert_string_not_equal(first, second);
    assert_int_equal(strlen(first), strlen(second));
    OK(shf_loader_set_epoch(loader, 0, &fault));
    assert_string_equal(drain_epoch(loader), first);
    shf_loader_free(loader);

    loader = loader_of("s-{0..5}.tar", "shuffle=window epoch=1");
    assert_string_equal(drain_epoch(loader), second);
    shf_loader_free(loader);
}

TEST(with_an_epoch_size_the_next_epoch_carries_on) {
    write_shards("s", 5, 10);
    shf_loader *whole = loader_of("s-{0..4}.tar", "shuffle=window repeat limit=120");
    shf_loader *loader = loader_of("s-{0..4}.tar", "shuffle=window epoch-size=30 batch-size=8");
    shf_buf joined = {0};
    for (uint64_t epoch = 0; epoch < 4; epoch++) {
        assert_int_equal(shf_loader_epoch(loader), epoch);
        shf_buf_add_text(&joined, drain_epoch(loader));
        OK(shf_loader_next_epoch(loader, &fault));
    }
    assert_string_equal(joined.data, drain_epoch(whole));
    shf_buf_free(&joined);
    shf_loader_free(whole);

    shf_loader *fresh = loader_of("s-{0..4}.tar", "shuffle=window epoch-size=30 epoch=9");
    OK(shf_loader_set_epoch(loader, 9, &fault));
    assert_string_equal(drain_epoch(loader), drain_epoch(fresh));
    shf_loader_free(fresh);
    shf_loader_free(loader);
}

TEST(padding_is_a_marked_copy_and_costs_no_sample) {
    write_shards("s", 2, 10);
    shf_loader *loader = loader_of("s-{0..1}.tar", "epoch-size=5 rank=1 world-size=2");
    assert_string_equal(drain_epoch(loader), "s10 s11 +s12 ");
    OK(shf_loader_next_epoch(loader, &fault));
    assert_string_equal(drain_epoch(loader), "s12 s13 +s14 ");
    assert_int_equal(shf_context_counter(shf_loader_context(loader), SHF_COUNT_PADDING), 2);
    shf_loader_free(loader);
}

static bool keep_some(const shf_sample *sample, void *user) {
    (void)user;
    return number_of(sample) % 4 == 0;
}

typedef struct job {
    uint64_t shards, ranks, workers, batch, size, uneven, extra;
} job;

typedef struct haul {
    uint64_t batches, samples, padding;
} haul;

static void run_reader(haul *total, job plan, uint64_t rank, uint64_t worker) {
    static const char *const uneven[] = {"auto", "drop", "exact"};
    static const char *const extra[] = {"", "shuffle=window shuffle-buffer=2K", "resample=2"};
    char source[64], settings[256];
    snprintf(source, sizeof source, "missing.tar::s-{0..%d}.tar", (int)plan.shards - 1);
    snprintf(settings, sizeof settings,
             "rank=%d world-size=%d worker=%d workers=%d batch-size=%d epoch-size=%d uneven=%s "
             "on-error=skip threads=1 %s",
             (int)rank, (int)plan.ranks, (int)worker, (int)plan.workers, (int)plan.batch,
             (int)plan.size, uneven[plan.uneven], extra[plan.extra]);
    shf_loader *loader = loader_of(source, settings);
    OK(shf_loader_set_filter(loader, keep_some, NULL, &fault));
    const char *keys = drain_epoch(loader);
    total->batches += shf_context_counter(shf_loader_context(loader), SHF_COUNT_BATCHES);
    total->samples += count_words(keys, "s");
    total->padding += count_words(keys, "+");
    shf_loader_free(loader);
}

TEST(ranks_get_equal_batches_despite_filters_bad_shards_and_few_shards) {
    write_shards("s", 9, 3);
    for (uint64_t seed = 0; seed < 150; seed++) {
#define PICK(bound) shf_random_below(seed, __LINE__, bound)
        job plan = {.shards = 1 + PICK(9),
                    .ranks = 1 + PICK(7),
                    .workers = 1 + PICK(3),
                    .batch = 1 + PICK(6),
                    .size = 42 + PICK(80),
                    .uneven = PICK(3),
                    .extra = PICK(3)};
        uint64_t real = 0, global = plan.batch * plan.ranks;
        for (uint64_t rank = 0; rank < plan.ranks; rank++) {
            haul got = {0};
            for (uint64_t worker = 0; worker < plan.workers; worker++)
                run_reader(&got, plan, rank, worker);
            real += got.samples;
            assert_true(got.padding <= (plan.uneven == 0));
            if (plan.uneven < 2)
                assert_int_equal(got.batches,
                                 (plan.size + (plan.uneven ? 0 : global - 1)) / global);
        }
        assert_int_equal(real, plan.uneven == 1 ? plan.size / global * global : plan.size);
    }
}

TEST(a_dropped_last_batch_is_counted) {
    write_shards("s", 1, 10);
    shf_loader *loader = loader_of("s-0.tar", "batch-size=4 uneven=drop");
    shf_sample *sample;
    FAILS(shf_loader_next_sample(&sample, loader, &fault), SHF_ERR_USAGE, "shf_loader_next()");
    assert_int_equal(count_words(drain_epoch(loader), "s"), 8);
    assert_int_equal(shf_context_counter(shf_loader_context(loader), SHF_COUNT_DROPPED), 2);
    shf_loader_free(loader);
}

int test_epochs(void) {
    const struct CMUnitTest tests[] = {
        CASE(each_epoch_has_its_own_order_and_can_be_started_directly),
        CASE(with_an_epoch_size_the_next_epoch_carries_on),
        CASE(padding_is_a_marked_copy_and_costs_no_sample),
        CASE(ranks_get_equal_batches_despite_filters_bad_shards_and_few_shards),
        CASE(a_dropped_last_batch_is_counted),
    };
    return cmocka_run_group_tests_name("epochs", tests, NULL, NULL);
}
