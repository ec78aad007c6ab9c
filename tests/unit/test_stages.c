/* The stages, threads and cancellation. */
#include "support.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

static bool is_odd(const shf_sample *sample, void *user) {
    (void)user;
    return number_of(sample) % 2;
}

static bool is_nothing(const shf_sample *sample, void *user) {
    (void)sample, (void)user;
    return false;
}

/* Takes uneven time, leaves out multiples of 7, and fails on those of 31. */
static shf_status fickle(shf_sample *sample, void *user, shf_error *error) {
    unsigned number = number_of(sample);
    (void)user;
    if (number % 13 == 0)
        usleep(300);
    if (number % 31 == 0)
        return shf_error_set(error, SHF_ERR_CALLBACK, "no good");
    return number % 7 ? shf_sample_set(sample, "twice", &number, sizeof number, error) : SHF_SKIP;
}

static shf_status always_fails(shf_sample *sample, void *user, shf_error *error) {
    (void)sample, (void)user, (void)error;
    return SHF_ERR_FORMAT;
}

static uint64_t counter(const shf_loader *loader, shf_counter which) {
    return shf_context_counter(shf_loader_context(loader), which);
}

TEST(samples_and_warnings_are_the_same_on_any_number_of_threads) {
    static const char *const threads[] = {"threads=1", "threads=2", "threads=8",
                                          "threads=3 prefetch=1K", "threads=2 prefetch=0"};
    write_shards("s", 12, 100);
    assert_int_equal(truncate("s-5.tar", 30000), 0);
    shf_buf first = {0};
    for (size_t i = 0; i < SHF_COUNT_OF(threads); i++) {
        char settings[200];
        snprintf(settings, sizeof settings,
                 "%s shuffle=window shuffle-buffer=20K batch-size=9 on-error=warn", threads[i]);
        shf_loader *loader = loader_of("s-{0..12}.tar", settings);
        OK(shf_loader_set_filter(loader, is_odd, NULL, &fault));
        OK(shf_loader_set_map(loader, fickle, NULL, &fault));
        shf_buf_cut(&warnings, 0);
        const char *keys = drain_epoch(loader);
        if (!i)
            shf_buf_add_text(&first, keys);
        assert_string_equal(keys, first.data);
        assert_int_equal(counter(loader, SHF_COUNT_SAMPLES), count_words(keys, ""));
        assert_int_equal(counter(loader, SHF_COUNT_SKIPPED_SHARDS), 2);
        assert_int_equal(counter(loader, SHF_COUNT_SHARDS), 11);
        assert_int_equal(counter(loader, SHF_COUNT_SKIPPED_SAMPLES), 18);
        assert_int_equal(counter(loader, SHF_COUNT_WARNINGS), 20);
        assert_int_equal(counter(loader, SHF_COUNT_SAMPLES) + counter(loader, SHF_COUNT_FILTERED) +
                             18,
                         1100 + 28);
        shf_loader_free(loader);
    }
    shf_buf_free(&first);
}

TEST(a_failing_map_names_its_sample_after_the_earlier_ones) {
    write_shards("s", 2, 40);
    shf_loader *loader = loader_of("s-1.tar", "threads=4");
    shf_sample *sample;
    shf_status status;
    unsigned last = 0;
    OK(shf_loader_set_map(loader, fickle, NULL, &fault));
    for (; !(status = shf_loader_next_sample(&sample, loader, &fault)); shf_sample_free(sample)) {
        last = number_of(sample);
        assert_memory_equal(shf_sample_find(sample, "twice")->data, &last, sizeof last);
    }
    assert_int_equal(last, 61);
    FAILS(status, SHF_ERR_CALLBACK, "s-1.tar: offset 22528: 's62': no good");
    FAILS(shf_loader_next_sample(&sample, loader, &fault), SHF_ERR_CALLBACK, "no good");
    assert_int_equal(shf_loader_next_sample(&sample, loader, NULL), SHF_ERR_CALLBACK);
    FAILS(shf_loader_set_map(loader, NULL, NULL, &fault), SHF_ERR_USAGE, "before");
    shf_loader_free(loader);
}

TEST(an_endless_stream_that_keeps_nothing_is_an_error) {
    static const char *const settings[] = {"repeat",
                                           "resample=endless shuffle=window shuffle-buffer=9K",
                                           "epoch-size=9 rank=4 world-size=5"};
    write_shards("s", 3, 6);
    for (size_t i = 0; i < 2 * SHF_COUNT_OF(settings); i++) {
        char all[100];
        snprintf(all, sizeof all, "on-error=skip %s", settings[i / 2]);
        shf_loader *loader = loader_of("s-{0..2}.tar", all);
        shf_sample *sample;
        OK(shf_loader_set_filter(loader, i % 2 ? is_odd : is_nothing, NULL, &fault));
        OK(shf_loader_set_map(loader, always_fails, NULL, &fault));
        FAILS(shf_loader_next_sample(&sample, loader, &fault), SHF_ERR_EMPTY, "for ever");
        shf_loader_free(loader);
    }
}

TEST(interleaved_shards_take_turns) {
    write_shards("a", 1, 1);
    write_shards("b", 1, 4);
    write_shards("c", 1, 2);
    shf_loader *loader = loader_of("{a,b,c}-0.tar", "interleave=2");
    assert_string_equal(drain_epoch(loader), "a0 b0 b1 c0 b2 c1 b3 ");
    shf_loader_free(loader);
}

static shf_status make_pass(shf_iter **out, uint64_t pass, void *user, shf_error *error) {
    *out = samples_in(user, "s-0.tar");
    return shf_iter_limit(out, pass < 3 ? pass + 1 : 0, error);
}

TEST(repeat_runs_pass_after_pass) {
    write_shards("s", 1, 5);
    shf_context *context = context_of("");
    shf_iter *iter;
    shf_sample *sample;
    OK(shf_iter_repeat(&iter, make_pass, context, 3, &fault));
    assert_string_equal(drain(iter), "s0 s0 s1 s0 s1 s2 ");
    OK(shf_iter_repeat(&iter, make_pass, context, SHF_ENDLESS, &fault));
    for (int i = 0; i < 6; i++) {
        OK(shf_iter_next_sample(&sample, iter, &fault));
        shf_sample_free(sample);
    }
    FAILS(shf_iter_next_sample(&sample, iter, &fault), SHF_ERR_EMPTY, "for ever");
    shf_iter_free(iter);
    shf_context_free(context);
}

static shf_status count_down(void **item, shf_iter *upstream, void *user, shf_error *error) {
    unsigned *left = user;
    char url[32];
    (void)upstream;
    if (!*left)
        return SHF_END;
    snprintf(url, sizeof url, "s-%u.tar", --*left);
    return shf_shard_new((shf_shard **)item, url, *left, error);
}

static shf_status every_other(void **item, shf_iter *upstream, void *user, shf_error *error) {
    shf_sample *sample;
    (void)user;
    shf_status status = shf_iter_next_sample(&sample, upstream, error);
    shf_sample_free(sample);
    return status ? status : shf_iter_next_sample((shf_sample **)item, upstream, error);
}

TEST(users_stages_can_start_and_extend_a_chain) {
    write_shards("s", 3, 4);
    shf_context *context = context_of("");
    shf_iter *iter;
    unsigned *left = malloc(sizeof *left);
    *left = 3;
    shf_stage first = {
        .size = sizeof first, .kind = SHF_KIND_SHARDS, .next = count_down, .free = free};
    OK(shf_iter_new(&iter, context, &first, left, &fault));
    FAILS(shf_iter_batch(&iter, 2, false, &fault), SHF_ERR_USAGE, "yields shards");
    OK(shf_iter_read(&iter, &fault));
    OK(shf_iter_add(&iter, &(shf_stage){sizeof first, SHF_KIND_SAMPLES, .next = every_other}, NULL,
                    &fault));
    assert_string_equal(drain(iter), "s9 s11 s5 s7 s1 s3 ");
    assert_int_equal(shf_context_counter(context, SHF_COUNT_SAMPLES), 6);
    shf_context_free(context);
}

static void *cancel_soon(void *loader) {
    usleep(30000);
    shf_loader_cancel(loader);
    return NULL;
}

static _Atomic(shf_loader *) to_cancel;

static void cancel_on_signal(int number) {
    (void)number;
    shf_loader_cancel(to_cancel);
}

static void *signal_soon(void *unused) {
    usleep(30000);
    raise(SIGUSR1);
    return unused;
}

TEST(any_wait_can_be_cancelled_from_a_thread_or_a_signal) {
    static const char *const waits[][2] = {
        {"pipe:sleep 600", "threads=1"},
        {"pipe:trap '' TERM; sleep 600", "threads=2"},
        {"pipe:exec >&-; sleep 600", "threads=2"},
        {"fifo", "threads=1"},
        {"fifo", "threads=2"},
        {"queue", "mode=unlink poll=600"},
        {"pipe:cat /dev/zero", "threads=2"},
    };
    assert_int_equal(mkfifo("fifo", 0600) | mkdir("queue", 0700), 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = cancel_on_signal}, NULL);
    for (size_t i = 0; i < 2 * SHF_COUNT_OF(waits); i++) {
        shf_loader *loader = loader_of(waits[i / 2][0], waits[i / 2][1]);
        to_cancel = loader;
        shf_batch *batch;
        pthread_t thread;
        pthread_create(&thread, NULL, i % 2 ? cancel_soon : signal_soon, loader);
        FAILS(shf_loader_next(&batch, loader, &fault), SHF_ERR_CANCELLED, "cancelled");
        pthread_join(thread, NULL);
        shf_loader_free(loader);
        assert_true(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD);
    }
}

TEST(a_slow_pipe_does_not_hold_back_finished_samples) {
    write_shards("s", 1, 3);
    for (int i = 0; i < 4; i++) {
        shf_loader *loader =
            loader_of("pipe:head -c 2560 s-0.tar; sleep 600", i % 2 ? "threads=1" : "threads=2");
        shf_sample *sample;
        if (i >= 2)
            OK(shf_loader_set_filter(loader, is_odd, NULL, &fault));
        if (i >= 2)
            OK(shf_loader_set_map(loader, fickle, NULL, &fault));
        OK(shf_loader_next_sample(&sample, loader, &fault));
        assert_int_equal(number_of(sample), i >= 2);
        shf_sample_free(sample);
        shf_loader_free(loader);
    }
}

TEST(shards_that_block_every_thread_do_not_block_the_present_one) {
    write_shards("s", 1, 3000);
    assert_int_equal(mkfifo("fifo", 0600) | mkfifo("other", 0600), 0);
    shf_loader *loader = loader_of("s-0.tar::fifo::other", "threads=2 interleave=1 prefetch=64K "
                                                           "limit=3000");
    assert_int_equal(count_words(drain_epoch(loader), "s"), 3000);
    shf_loader_free(loader);
}

TEST(a_forked_child_gets_an_error_and_not_a_hang) {
    write_shards("s", 4, 500);
    shf_loader *loader = loader_of("s-{0..3}.tar", "threads=2 prefetch=64K");
    shf_sample *sample;
    OK(shf_loader_next_sample(&sample, loader, &fault));
    pid_t child = fork();
    shf_sample_free(sample);
    if (!child) {
        shf_status status = shf_loader_next_sample(&sample, loader, &fault);
        shf_loader_cancel(loader);
        shf_loader_free(loader);
        _exit(status == SHF_ERR_USAGE && strstr(fault.message, "fork") ? 0 : 1);
    }
    int result;
    assert_int_equal(waitpid(child, &result, 0), child);
    assert_int_equal(result, 0);
    assert_int_equal(count_words(drain_epoch(loader), "s"), 1999);
    shf_loader_free(loader);
}

int test_stages(void) {
    const struct CMUnitTest tests[] = {
        CASE(samples_and_warnings_are_the_same_on_any_number_of_threads),
        CASE(a_failing_map_names_its_sample_after_the_earlier_ones),
        CASE(an_endless_stream_that_keeps_nothing_is_an_error),
        CASE(interleaved_shards_take_turns),
        CASE(repeat_runs_pass_after_pass),
        CASE(users_stages_can_start_and_extend_a_chain),
        CASE(any_wait_can_be_cancelled_from_a_thread_or_a_signal),
        CASE(a_slow_pipe_does_not_hold_back_finished_samples),
        CASE(shards_that_block_every_thread_do_not_block_the_present_one),
        CASE(a_forked_child_gets_an_error_and_not_a_hang),
    };
    return cmocka_run_group_tests_name("stages", tests, NULL, NULL);
}
