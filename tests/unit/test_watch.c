/* When a watched directory's shard counts as finished. test_watch.py has the rest. */
#include "support.h"

static bool is_claimed(const char *name) {
    char path[64];
    snprintf(path, sizeof path, "%s._%ld_", name, (long)getpid());
    return exists(path);
}

TEST(a_shard_stays_until_its_last_sample_is_freed) {
    write_shards("s", 1, 5);
    shf_loader *loader = loader_of(".", "mode=unlink poll=none shuffle=window");
    shf_sample *first;
    OK(shf_loader_next_sample(&first, loader, &fault));
    assert_true(is_claimed("s-0.tar"));
    assert_int_equal(count_words(drain_epoch(loader), "s"), 4);
    shf_loader_free(loader);
    assert_true(is_claimed("s-0.tar"));
    assert_string_equal(shf_sample_url(first), "./s-0.tar");
    shf_sample_free(first);
    assert_false(is_claimed("s-0.tar") || exists("s-0.tar"));
}

TEST(an_abandoned_sample_sends_its_shard_back) {
    write_shards("s", 1, 1);
    shf_loader *loader = loader_of(".", "mode=unlink poll=none");
    shf_sample *sample;
    OK(shf_loader_next_sample(&sample, loader, &fault));
    shf_loader_free(loader);
    shf_sample_abandon(sample);
    assert_true(exists("s-0.tar"));
}

TEST(an_abandoned_batch_sends_its_shard_back) {
    write_shards("s", 1, 5);
    shf_loader *loader = loader_of(".", "mode=keep poll=none batch-size=5");
    shf_batch *batch;
    OK(shf_loader_next(&batch, loader, &fault));
    shf_batch_abandon(batch);
    assert_string_equal(drain_epoch(loader), "s0 s1 s2 s3 s4 ");
    assert_true(exists("s-0.tar._done_"));
    shf_loader_free(loader);
}

/* Reads to the end, gives one sample, and keeps the last. */
static shf_status hoard(void **item, shf_iter *upstream, void *user, shf_error *error) {
    shf_sample **kept = user, *sample;
    while (!shf_iter_next_sample(&sample, upstream, error)) {
        shf_sample_free(*item);
        *item = *kept;
        *kept = sample;
    }
    return SHF_OK;
}

static void free_buffered(void *user) {
    shf_sample_free(*(shf_sample **)user);
}

TEST(samples_left_in_a_users_stage_send_their_shard_back) {
    write_shards("s", 1, 5);
    shf_context *context = context_of("mode=unlink poll=none");
    shf_iter *iter = samples_in(context, ".");
    shf_sample *kept = NULL, *sample;
    OK(shf_iter_add(&iter,
                    &(shf_stage){sizeof(shf_stage), SHF_KIND_SAMPLES, hoard, .free = free_buffered},
                    &kept, &fault));
    OK(shf_iter_next_sample(&sample, iter, &fault));
    shf_sample_free(sample);
    shf_iter_free(iter);
    shf_context_free(context);
    assert_true(exists("s-0.tar"));
}

TEST(a_shard_that_the_caller_reads_itself_is_finished_only_on_request) {
    write_shards("s", 1, 1);
    shf_context *context = context_of("mode=unlink poll=none");
    shf_iter *iter = shards_in(context, ".");
    shf_shard *shard;
    for (int finish = 0; finish < 2; finish++) {
        OK(shf_iter_next_shard(&shard, iter, &fault));
        assert_true(exists(shf_shard_location(shard)) && !exists(shf_shard_url(shard)));
        if (finish)
            shf_shard_finish(shard);
        shf_shard_free(shard);
        assert_int_equal(exists("s-0.tar"), !finish);
    }
    assert_string_equal(drain(iter), "");
    shf_context_free(context);
}

TEST(a_name_that_is_used_again_loses_neither_shard) {
    write_shards("s", 1, 2);
    shf_loader *loader = loader_of(".", "mode=unlink poll=none");
    shf_sample *sample;
    OK(shf_loader_next_sample(&sample, loader, &fault));
    shf_sample_free(sample);
    write_shards("s", 1, 3);
    shf_loader_free(loader);
    assert_true(exists("s-0.tar") && exists("s-0~1.tar"));
    loader = loader_of(".", "mode=unlink poll=none");
    assert_int_equal(count_words(drain_epoch(loader), "s"), 5);
    shf_loader_free(loader);
}

static shf_status refuse_some(shf_sample *sample, void *user, shf_error *error) {
    (void)user;
    if (number_of(sample) == 4)
        return shf_error_set(error, SHF_ERR_FORMAT, "does not decode");
    return number_of(sample) % 2 ? SHF_SKIP : SHF_OK;
}

TEST(a_filtered_sample_is_finished_but_a_failed_one_sets_its_shard_aside) {
    write_shards("s", 2, 4);
    shf_loader *loader = loader_of(".", "mode=unlink poll=none on-error=skip");
    OK(shf_loader_set_map(loader, refuse_some, NULL, &fault));
    assert_int_equal(count_words(drain_epoch(loader), "s"), 3);
    assert_false(exists("s-0.tar") || is_claimed("s-0.tar"));
    assert_true(exists("s-1.tar._bad_"));
    shf_loader_free(loader);
}

TEST(buffers_do_not_wait_for_more_shards_while_they_hold_samples) {
    write_shards("s", 2, 8);
    shf_loader *loader = loader_of(".", "mode=unlink shuffle=window epoch-size=3 on-error=skip");
    OK(shf_loader_set_map(loader, refuse_some, NULL, &fault));
    for (int epoch = 0; epoch < 2; epoch++) {
        assert_int_equal(count_words(drain_epoch(loader), "s"), 3);
        OK(shf_loader_next_epoch(loader, &fault));
    }
    shf_loader_free(loader);
}

static shf_status pass_on(void **item, shf_iter *upstream, void *user, shf_error *error) {
    (void)user;
    return shf_iter_next_sample((shf_sample **)item, upstream, error);
}

TEST(buffers_do_not_wait_for_more_shards_behind_a_users_stage) {
    write_shards("s", 2, 10);
    shf_context *context = context_of("mode=unlink");
    shf_iter *iter = samples_in(context, ".");
    OK(shf_iter_add(&iter, &(shf_stage){sizeof(shf_stage), SHF_KIND_SAMPLES, .next = pass_on}, NULL,
                    &fault));
    OK(shf_iter_shuffle(&iter, 1 << 20, 0, &fault));
    OK(shf_iter_limit(&iter, 20, &fault));
    const char *keys = drain(iter);
    assert_int_equal(count_words(keys, "s"), 20);
    assert_null(strstr(keys, "s1 s2 s3 s4 s5 s6"));
    shf_context_free(context);
}

int test_watch(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_shard_stays_until_its_last_sample_is_freed),
        CASE(an_abandoned_sample_sends_its_shard_back),
        CASE(an_abandoned_batch_sends_its_shard_back),
        CASE(samples_left_in_a_users_stage_send_their_shard_back),
        CASE(a_shard_that_the_caller_reads_itself_is_finished_only_on_request),
        CASE(a_name_that_is_used_again_loses_neither_shard),
        CASE(a_filtered_sample_is_finished_but_a_failed_one_sets_its_shard_aside),
        CASE(buffers_do_not_wait_for_more_shards_while_they_hold_samples),
        CASE(buffers_do_not_wait_for_more_shards_behind_a_users_stage),
    };
    return cmocka_run_group_tests_name("watch", tests, NULL, NULL);
}
