/* How far a loader reads and decodes ahead of its caller, and on how many threads. */
#include "support.h"

#include "core/cores.h"
#include "core/topology.h"
#include "io/local.h"

#include <pthread.h>
#include <stdatomic.h>

enum { BATCH = 8, TWO_BATCHES = 2 * BATCH, LARGE = 100000 };

/* With so little `prefetch`, nothing is decoded beyond two batches, so the counts are exact. */
#define AHEAD "decode batch-size=8 threads=3 prefetch=100 "
#define SHUFFLED "shuffle=window shuffle-buffer=11K "

static void write_text(const char *path, const char *text) {
    write_file(path, text, strlen(text));
}

static void write_limit(const char *folder, const char *name, const char *text) {
    char path[256];
    snprintf(path, sizeof path, "%s/", folder);
    shf_make_folders(path);
    snprintf(path, sizeof path, "%s/%s", folder, name);
    write_text(path, text);
}

static uint64_t cores_in(const char *membership) {
    write_text("cgroup", membership);
    return shf_cores_in_cgroups((shf_cores){64, 64}, "cgroup", "fs").shared;
}

TEST(the_lowest_limit_of_a_cgroup_and_its_ancestors_holds) {
    assert_int_equal(cores_in("0::/job/step\n"), 64);
    write_limit("fs/job/step", "cpu.max", "max 100000\n");
    write_limit("fs/job/step", "cpuset.cpus.effective", "0-15,32-47,63\n");
    assert_int_equal(cores_in("0::/job/step\n"), 33);
    write_limit("fs/job", "cpu.max", "1150000 100000\n");
    assert_int_equal(cores_in("0::/job/step\n"), 12);

    static const char version_1[] = "4:memory:/job\n3:cpuset:/\n2:cpu,cpuacct:/docker/abc\n";
    write_limit("fs/cpu,cpuacct", "cpu.cfs_period_us", "50000\n");
    write_limit("fs/cpu,cpuacct", "cpu.cfs_quota_us", "-1\n");
    write_limit("fs/cpuset", "cpuset.effective_cpus", "0-19\n");
    assert_int_equal(cores_in(version_1), 20);
    write_limit("fs/cpu,cpuacct", "cpu.cfs_quota_us", "300000\n");
    assert_int_equal(cores_in(version_1), 6);
    assert_int_equal(cores_in("nonsense"), 64);
}

TEST(ranks_and_workers_divide_the_cores_once) {
    assert_int_equal(shf_cores_share((shf_cores){128, 128}, 1, 1), 128);
    assert_int_equal(shf_cores_share((shf_cores){128, 128}, 8, 2), 8);
    assert_int_equal(shf_cores_share((shf_cores){16, 128}, 8, 1), 16); /* bound by the launcher */
    assert_int_equal(shf_cores_share((shf_cores){128, 24}, 8, 1), 3);  /* under one quota */
}

TEST(launchers_say_how_many_ranks_share_the_node) {
    shf_config config = {.launcher = SHF_LAUNCHER_AUTO};
    static const char *const names[] = {"MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE",
                                        "HOROVOD_LOCAL_SIZE", "LOCAL_WORLD_SIZE"};
    for (size_t i = 0; i < SHF_COUNT_OF(names); i++)
        unsetenv(names[i]);
    setenv("SLURM_STEP_TASKS_PER_NODE", "8(x2),7,6(x3)", 1);
    static const uint64_t by_node[] = {8, 8, 7, 6, 6, 6, 1};
    for (size_t node = 0; node < SHF_COUNT_OF(by_node); node++) {
        setenv("SLURM_NODEID", (char[]){(char)('0' + node), 0}, 1);
        assert_int_equal(shf_local_ranks(&config), by_node[node]);
    }
    for (size_t i = 0; i < SHF_COUNT_OF(names); i++) {
        setenv(names[i], (char[]){(char)('2' + i), 0}, 1);
        assert_int_equal(shf_local_ranks(&config), 2 + i);
    }
    config.launcher = SHF_LAUNCHER_NONE;
    assert_int_equal(shf_local_ranks(&config), 1);
    for (size_t i = 0; i < SHF_COUNT_OF(names); i++)
        unsetenv(names[i]);
    unsetenv("SLURM_STEP_TASKS_PER_NODE");
    unsetenv("SLURM_NODEID");
}

static shf_status count_calls(shf_sample *sample, void *calls, shf_error *err) {
    (void)sample, (void)err;
    ++*(atomic_uint *)calls;
    return SHF_OK;
}

TEST(only_decoding_or_a_map_takes_the_whole_share_of_the_cores) {
    atomic_uint calls = 0;
    write_shards("s", 1, 1);
    uint64_t share = shf_max(shf_cores_share(shf_cores_detect(), 1, 1), 2);
    shf_loader *loader = loader_of("s-0.tar", "");
    assert_in_range(shf_context_threads(shf_loader_context(loader)), 2, 4);
    OK(shf_loader_set_map(loader, count_calls, &calls, &fault));
    assert_int_equal(shf_context_threads(shf_loader_context(loader)), share);
    shf_loader_free(loader);
    loader = loader_of("s-0.tar", "decode workers=1000 worker=0");
    assert_int_equal(shf_context_threads(shf_loader_context(loader)), 2);
    shf_loader_free(loader);
}

static uint64_t counter(const shf_loader *loader, shf_counter which) {
    return shf_context_counter(shf_loader_context(loader), which);
}

static uint64_t decoded_ahead(const shf_loader *loader) {
    return counter(loader, SHF_COUNT_DECODED) - counter(loader, SHF_COUNT_SAMPLES);
}

/* A training step that lasts as long as the loader needs. */
static void step_until_ready(const shf_loader *loader, uint64_t samples) {
    while (decoded_ahead(loader) < samples)
        usleep(500);
    assert_int_equal(decoded_ahead(loader), samples);
}

static bool take_batch(shf_buf *keys, shf_loader *loader) {
    shf_batch *batch;
    shf_status status = shf_loader_next(&batch, loader, &fault);
    if (status == SHF_END)
        return false;
    OK(status);
    for (size_t i = 0; i < shf_batch_sample_count(batch); i++)
        shf_buf_printf(keys, "%s ", shf_sample_key(shf_batch_sample(batch, i)));
    shf_batch_free(batch);
    return true;
}

static void write_dataset(void) {
    write_shards("s", 4, 12);
    write_shards("t", 2, 8);
    shf_context *context = context_of("");
    shf_source *source;
    OK(shf_source_open(&source, context, "s-{0..3}.tar", &fault));
    OK(shf_index_write(source, "s.json", NULL, NULL, &fault));
    shf_source_free(source);
    shf_context_free(context);
    write_text("mix.yaml", "{exhausted: continue, datasets: [{shards: 's-{0..3}.tar', weight: 1},"
                           " {shards: 't-{0..1}.tar', weight: 2}]}");
}

static void check_two_epochs(const char *source, const char *settings) {
    char with_threads[256], without[256];
    snprintf(with_threads, sizeof with_threads, AHEAD "%s", settings);
    snprintf(without, sizeof without, AHEAD "%s threads=1", settings);
    shf_loader *loader = loader_of(source, with_threads), *plain = loader_of(source, without);
    for (uint64_t epoch = 0; epoch < 2; epoch++) {
        SHF_AUTO_BUF keys = {0};
        while (take_batch(&keys, loader))
            step_until_ready(loader, TWO_BATCHES);
        assert_string_equal(shf_buf_text(&keys), drain_epoch(plain));
        if (!strstr(settings, "epoch-size"))
            assert_int_equal(counter(loader, SHF_COUNT_SHARDS), counter(plain, SHF_COUNT_SHARDS));
        OK(shf_loader_next_epoch(loader, &fault));
        OK(shf_loader_next_epoch(plain, &fault));
    }
    shf_loader_free(loader);
    shf_loader_free(plain);
}

TEST(two_batches_are_ready_after_each_step_across_epochs_too) {
    write_dataset();
    check_two_epochs("s-{0..3}.tar", "");
    check_two_epochs("s-{0..3}.tar", SHUFFLED);
    check_two_epochs("s-{0..3}.tar", SHUFFLED "epoch-size=40");
    check_two_epochs("s.json", "");
    check_two_epochs("s.json", "shuffle=global");
    check_two_epochs("mix.yaml", SHUFFLED);
    check_two_epochs("mix.yaml", SHUFFLED "epoch-size=40");
}

static bool keep_on_thread(const shf_sample *sample, void *caller) {
    return pthread_equal(pthread_self(), *(pthread_t *)caller) && number_of(sample) % 3;
}

TEST(a_filter_stays_on_the_callers_thread_and_two_batches_are_still_ready) {
    static const char *const sources[] = {"s-{0..3}.tar", "s.json"};
    pthread_t caller = pthread_self();
    write_dataset();
    for (size_t i = 0; i < SHF_COUNT_OF(sources); i++) {
        SHF_AUTO_BUF keys = {0};
        shf_loader *loader = loader_of(sources[i], AHEAD "uneven=exact");
        OK(shf_loader_set_filter(loader, keep_on_thread, &caller, &fault));
        assert_true(take_batch(&keys, loader));
        while (decoded_ahead(loader) < TWO_BATCHES)
            usleep(500);
        assert_int_equal(
            count_words(shf_buf_text(&keys), "") + count_words(drain_epoch(loader), ""), 32);
        shf_loader_free(loader);
    }
}

static void finish_epoch(shf_loader *loader) {
    drain_epoch(loader);
    step_until_ready(loader, TWO_BATCHES);
}

TEST(the_next_epoch_maps_warns_and_counts_only_once_it_begins) {
    atomic_uint calls = 0;
    write_shards("s", 1, 24);
    write_text("bad.tar", "not a tar");
    shf_loader *loader = loader_of("bad.tar::s-0.tar", AHEAD "on-error=warn");
    OK(shf_loader_set_map(loader, count_calls, &calls, &fault));
    for (unsigned epochs = 1; epochs <= 2; epochs++) {
        finish_epoch(loader);
        OK(shf_loader_next_epoch(loader, &fault));
        assert_int_equal(calls, 24 * epochs);
        assert_int_equal(counter(loader, SHF_COUNT_WARNINGS), epochs);
        assert_int_equal(counter(loader, SHF_COUNT_SKIPPED_SHARDS), epochs);
    }
    shf_loader_free(loader);
    assert_int_equal(count_words(shf_buf_text(&warnings), "(skipped"), 2);
}

TEST(max_errors_counts_the_errors_of_an_epoch_that_was_started_early) {
    shf_batch *batch;
    write_shards("s", 1, 24);
    write_text("bad.tar", "not a tar");
    shf_loader *loader = loader_of("bad.tar::s-0.tar", AHEAD "on-error=skip max-errors=2");
    finish_epoch(loader);
    OK(shf_loader_next_epoch(loader, &fault));
    drain_epoch(loader);
    OK(shf_loader_next_epoch(loader, &fault));
    FAILS(shf_loader_next(&batch, loader, &fault), SHF_ERR_TRUNCATED, "this is error 3");
    shf_loader_free(loader);
}

TEST(an_epoch_that_was_started_early_saves_its_start_and_gives_way_to_another) {
    static const char *const sources[] = {"s-{0..3}.tar", "s.json", "mix.yaml"};
    write_dataset();
    for (size_t i = 0; i < SHF_COUNT_OF(sources); i++) {
        shf_loader *loader = loader_of(sources[i], AHEAD SHUFFLED);
        shf_loader *plain = loader_of(sources[i], AHEAD SHUFFLED "threads=1");
        shf_bookmark *bookmark = NULL;
        char *saved;
        finish_epoch(loader);
        OK(shf_loader_set_epoch(loader, 1, &fault));
        OK(shf_loader_bookmark(&bookmark, loader, &fault));
        OK(shf_loader_save(&saved, loader, &fault));
        OK(shf_loader_restore(plain, saved, &fault));
        assert_string_equal(drain_epoch(loader), drain_epoch(plain));
        step_until_ready(loader, TWO_BATCHES);
        OK(shf_loader_set_epoch(loader, 7, &fault));
        OK(shf_loader_set_epoch(plain, 7, &fault));
        assert_string_equal(drain_epoch(loader), drain_epoch(plain));
        free(saved);
        shf_loader_free(loader);
        shf_loader_free(plain);
        shf_bookmark_free(bookmark);
    }
}

/* The scheme "spy://NAME/N" serves the file s-0.tar, and watches how it is read. */
static struct {
    shf_buf data;
    atomic_uint opened, waiting;
    _Atomic uint64_t bytes_read;
    atomic_bool stalls; /* every shard whose NAME is "slow" */
} spy;

static shf_status spy_open(void **handle, uint64_t *size, const char *url, void *user,
                           shf_error *err) {
    (void)user, (void)err;
    spy.opened++;
    spy.waiting += strstr(url, "slow") != NULL;
    while (spy.stalls && strstr(url, "slow"))
        usleep(500);
    *handle = &spy;
    *size = spy.data.size;
    return SHF_OK;
}

static shf_status spy_read(void *handle, uint64_t offset, void *out, size_t size, size_t *got,
                           shf_error *err) {
    (void)handle, (void)err;
    memcpy(out, spy.data.data + offset, size);
    spy.bytes_read += *got = size;
    return SHF_OK;
}

static void spy_close(void *handle) {
    (void)handle;
}

static void spy_on_shard(void) {
    static const shf_scheme scheme = {.size = sizeof scheme,
                                      .name = "spy",
                                      .open = spy_open,
                                      .read = spy_read,
                                      .close = spy_close};
    static bool registered;
    if (!registered)
        OK(shf_scheme_register(&scheme, &fault));
    registered = true;
    read_file(&spy.data, "s-0.tar");
    spy.opened = spy.waiting = 0;
    spy.bytes_read = 0;
}

TEST(threads_do_not_decide_how_many_shards_are_open) {
    static const char *const settings[] = {"threads=2", "threads=64"};
    write_shards("s", 1, 4);
    for (size_t i = 0; i < SHF_COUNT_OF(settings); i++) {
        SHF_AUTO_BUF keys = {0};
        spy_on_shard();
        shf_loader *loader = loader_of("spy://a/{0..99}", settings[i]);
        assert_true(take_batch(&keys, loader));
        while (spy.opened < 4)
            usleep(500);
        shf_loader_free(loader);
        assert_int_equal(spy.opened, 4);
        shf_buf_free(&spy.data);
    }
}

TEST(shards_that_wait_for_a_server_do_not_hold_up_decoding) {
    SHF_AUTO_BUF keys = {0};
    write_shards("s", 1, 3 * BATCH);
    spy_on_shard();
    spy.stalls = true;
    shf_loader *loader = loader_of("spy://a/0::spy://slow/{0..2}", AHEAD "threads=2");
    assert_true(take_batch(&keys, loader));
    while (spy.waiting < 3)
        usleep(500);
    step_until_ready(loader, TWO_BATCHES);
    spy.stalls = false;
    shf_loader_free(loader);
    shf_buf_free(&spy.data);
}

static void write_large_samples(void) {
    static const char payload[LARGE];
    shf_writer *writer;
    shf_options *options = options_of("max-count=4");
    OK(shf_writer_open(&writer, "s-%d.tar", options, &fault));
    for (unsigned i = 0; i < 4; i++) {
        shf_sample *sample;
        OK(shf_sample_new(&sample, (char[]){(char)('a' + i), 0}, &fault));
        OK(shf_sample_set(sample, "bin", payload, LARGE, &fault));
        OK(shf_writer_write(writer, sample, &fault));
        shf_sample_free(sample);
    }
    shf_writer_free(writer);
    shf_options_free(options);
}

TEST(of_samples_larger_than_prefetch_only_the_next_is_read_ahead) {
    SHF_AUTO_BUF keys = {0};
    write_large_samples();
    spy_on_shard();
    shf_loader *loader = loader_of("spy://a/{0..99}", "threads=64 interleave=8 prefetch=64K");
    for (uint64_t taken = 1; taken <= 10; taken++) {
        assert_true(take_batch(&keys, loader));
        while (spy.opened < 11 || spy.bytes_read < (taken + 1) * LARGE)
            usleep(500);
    }
    shf_loader_free(loader);
    assert_in_range(spy.bytes_read, 11 * LARGE, 12 * LARGE + LARGE / 2); /* with headers */
    shf_buf_free(&spy.data);
}

int test_ahead(void) {
    const struct CMUnitTest tests[] = {
        CASE(the_lowest_limit_of_a_cgroup_and_its_ancestors_holds),
        CASE(ranks_and_workers_divide_the_cores_once),
        CASE(launchers_say_how_many_ranks_share_the_node),
        CASE(only_decoding_or_a_map_takes_the_whole_share_of_the_cores),
        CASE(two_batches_are_ready_after_each_step_across_epochs_too),
        CASE(a_filter_stays_on_the_callers_thread_and_two_batches_are_still_ready),
        CASE(the_next_epoch_maps_warns_and_counts_only_once_it_begins),
        CASE(max_errors_counts_the_errors_of_an_epoch_that_was_started_early),
        CASE(an_epoch_that_was_started_early_saves_its_start_and_gives_way_to_another),
        CASE(threads_do_not_decide_how_many_shards_are_open),
        CASE(shards_that_wait_for_a_server_do_not_hold_up_decoding),
        CASE(of_samples_larger_than_prefetch_only_the_next_is_read_ahead),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
