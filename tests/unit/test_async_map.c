/* Maps whose work the caller does itself, and what samples carry for them. */
#include "support.h"

typedef struct tally {
    unsigned started, finished, released;
} tally;

static void count_release(void *user) {
    ((tally *)user)->released++;
}

static shf_status start(shf_sample *sample, void *user, shf_error *err) {
    ((tally *)user)->started++;
    return shf_sample_attach(sample, user, count_release, err);
}

/* Leaves out sample 1, and fails on sample 6. */
static shf_status judge(shf_sample *sample, void *user, shf_error *err) {
    (void)user;
    if (number_of(sample) == 6)
        return shf_error_set(err, SHF_ERR_CALLBACK, "six");
    return number_of(sample) == 1 ? SHF_SKIP : SHF_OK;
}

static shf_status finish(shf_sample *sample, void *user, shf_error *err) {
    assert_ptr_equal(shf_sample_attachment(sample), user);
    ((tally *)user)->finished++;
    return judge(sample, NULL, err);
}

static shf_loader *mapping_loader(const char *settings, tally *counts, size_t ahead) {
    shf_loader *loader = loader_of("s-{0..1}.tar", settings);
    shf_async_map map = {sizeof map, ahead, start, finish, counts};
    OK(shf_loader_set_async_map(loader, &map, &fault));
    return loader;
}

TEST(samples_are_started_ahead_and_a_state_leaves_them_out) {
    tally counts = {0};
    shf_sample *sample;
    char *saved;
    write_shards("s", 2, 5);
    shf_loader *loader = mapping_loader("on-error=warn", &counts, 4);
    OK(shf_loader_next_sample(&sample, loader, &fault));
    assert_int_equal(counts.started, 5);
    assert_int_equal(counts.finished, 1);
    OK(shf_loader_save(&saved, loader, &fault));
    shf_loader_free(loader);
    assert_int_equal(counts.released, 4);
    shf_sample_free(sample);
    assert_int_equal(counts.released, 5);

    loader = mapping_loader("on-error=warn", &counts, 0);
    OK(shf_loader_restore(loader, saved, &fault));
    assert_string_equal(drain_epoch(loader), "s2 s3 s4 s5 s7 s8 s9 ");
    assert_non_null(strstr(shf_buf_text(&warnings), "'s6': six"));
    shf_loader_free(loader);
    free(saved);
    assert_int_equal(counts.released, counts.started);
}

TEST(an_error_comes_after_the_earlier_samples_from_either_kind_of_map) {
    write_shards("s", 2, 5);
    for (int is_early = 0; is_early < 2; is_early++) {
        tally counts = {0};
        shf_sample *sample;
        shf_loader *loader = mapping_loader("threads=2", &counts, 8);
        if (is_early) {
            OK(shf_loader_set_async_map(loader, NULL, &fault));
            OK(shf_loader_set_early_map(loader, judge, NULL, &fault));
        }
        for (int i = 0; i < 5; i++) {
            OK(shf_loader_next_sample(&sample, loader, &fault));
            shf_sample_free(sample);
        }
        FAILS(shf_loader_next_sample(&sample, loader, &fault), SHF_ERR_CALLBACK, "'s6': six");
        shf_loader_free(loader);
    }
}

TEST(a_map_without_finish_is_refused) {
    write_shards("s", 1, 1);
    shf_loader *loader = loader_of("s-0.tar", "threads=1");
    shf_async_map map = {.size = sizeof map, .start = start};
    FAILS(shf_loader_set_async_map(loader, &map, &fault), SHF_ERR_USAGE, ".finish");
    shf_loader_free(loader);
}

int test_async_map(void) {
    const struct CMUnitTest tests[] = {
        CASE(samples_are_started_ahead_and_a_state_leaves_them_out),
        CASE(an_error_comes_after_the_earlier_samples_from_either_kind_of_map),
        CASE(a_map_without_finish_is_refused),
    };
    return cmocka_run_group_tests_name("async map", tests, NULL, NULL);
}
