/* The shard writer. */
#include "support.h"

#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

static shf_writer *writer_of(const char *pattern, const char *settings) {
    shf_options *options = options_of(settings);
    shf_writer *writer;
    OK(shf_writer_open(&writer, pattern, options, &fault));
    shf_options_free(options);
    return writer;
}

static shf_status put(shf_writer *writer, const char *key, const char *field, size_t size) {
    shf_sample *sample;
    char *data = malloc(size + 1);
    memset(data, 'x', size);
    OK(shf_sample_new(&sample, key, &fault));
    if (field)
        OK(shf_sample_set(sample, field, data, size, &fault));
    shf_status status = shf_writer_write(writer, sample, &fault);
    shf_sample_free(sample);
    free(data);
    return status;
}

static size_t count_files(void) {
    glob_t found = {0};
    glob("*", GLOB_PERIOD, NULL, &found);
    size_t count = found.gl_pathc - 2;
    globfree(&found);
    return count;
}

static const char *keys_in(const char *source) {
    shf_loader *loader = loader_of(source, "");
    const char *keys = drain_epoch(loader);
    shf_loader_free(loader);
    return keys;
}

TEST(names_read_back_byte_for_byte_in_every_compression) {
    static const char *const files[][2] = {{"a.tar", "./d"},          {"a.tgz", "\x1F\x8B"},
                                           {"a.tar.zst", "\x28\xB5"}, {"a.tar.xz", "\xFD"},
                                           {"a.tar.bz2", "BZh"},      {"a.tar.lz4", "\x04\x22"}};
    char long_key[301] = {0};
    memset(long_key, 'k', 300);
    const char *keys[] = {"./d.1/x", "\xE6\x97\xA5", "e\xCC\x81", "bad\xFF",
                          "/a//b",   "\\\n",         long_key};
    for (size_t i = 0; i < SHF_COUNT_OF(files); i++) {
        shf_buf expected = {0}, bytes[2] = {{0}};
        for (int round = 0; round < 2; round++) {
            shf_writer *writer = writer_of(files[i][0], "overwrite");
            for (size_t k = 0; k < SHF_COUNT_OF(keys); k++) {
                OK(put(writer, keys[k], "seg.png", k * 300));
                shf_buf_printf(&expected, round ? "%s " : "%.0s", keys[k]);
            }
            OK(shf_writer_flush(writer, &fault));
            shf_writer_free(writer);
            read_file(&bytes[round], files[i][0]);
        }
        assert_string_equal(keys_in(files[i][0]), expected.data);
        assert_true(shf_starts_with(bytes[0].data, files[i][1]));
        assert_int_equal(bytes[0].size, bytes[1].size);
        assert_memory_equal(bytes[0].data, bytes[1].data, bytes[0].size);
        if (i == 1) /* gzip's time stamp */
            assert_memory_equal(bytes[0].data + 4, "\0\0\0\0", 4);
        shf_buf_free(&expected);
        shf_buf_free(&bytes[0]);
        shf_buf_free(&bytes[1]);
    }
}

TEST(what_would_not_read_back_is_refused_and_writing_goes_on) {
    static const char *const bad[][2] = {
        {"a.b", "jpg"},        {"", "jpg"},      {"d/", "jpg"}, {".a", "jpg"},
        {"__meta__/a", "x"},   {"a", "JPG"},     {"a", "b/c"},  {"a", ""},
        {"__MACOSX/a", "jpg"}, {"a", "__key__"}, {"a", NULL},   {"first", "png"}};
    shf_writer *writer = writer_of("s.tar", "max-member-size=100");
    OK(put(writer, "first", "jpg", 1));
    for (size_t i = 0; i < SHF_COUNT_OF(bad); i++)
        FAILS(put(writer, bad[i][0], bad[i][1], 1), SHF_ERR_USAGE, "");
    FAILS(put(writer, "big", "jpg", 101), SHF_ERR_USAGE, "max-member-size");
    OK(put(writer, "last", "jpg", 1));
    FAILS(put(writer, "first", "png", 1), SHF_ERR_USAGE, "renumber");
    OK(shf_writer_flush(writer, &fault));
    FAILS(put(writer, "late", "jpg", 1), SHF_ERR_USAGE, "number");
    shf_writer_free(writer);
    assert_string_equal(keys_in("s.tar"), "first last ");
}

TEST(shards_roll_over_by_count_and_size_and_appear_only_when_whole) {
    shf_writer *writer = writer_of("50%%s-%03d.tar", "max-count=3 max-size=8K first-shard=9");
    const size_t sizes[] = {1, 1, 1, 3072, 3072, 1, 20000, 1};
    for (size_t i = 0; i < SHF_COUNT_OF(sizes); i++) {
        OK(put(writer, (char[]){(char)('a' + i), '\0'}, "x", sizes[i]));
        assert_int_equal(exists("50%s-009.tar"), i >= 2);
    }
    OK(shf_writer_flush(writer, &fault));
    OK(shf_writer_flush(writer, &fault));
    assert_int_equal(shf_writer_shard_count(writer), 5);
    shf_writer_free(writer);
    struct stat info;
    assert_true(stat("50%s-010.tar", &info) == 0 && info.st_size == 8192);
    assert_string_equal(keys_in("50%s-010.tar"), "d e ");
    assert_string_equal(keys_in("50%s-012.tar"), "g ");
    assert_int_equal(count_files(), 5);
}

TEST(an_existing_shard_is_never_replaced_unasked) {
    shf_writer *writer = writer_of("s-%d.tar", "");
    OK(put(writer, "a", "x", 1));
    write_file("s-0.tar", "mine", 4);
    FAILS(shf_writer_flush(writer, &fault), SHF_ERR_IO, "1 samples were not published");
    FAILS(put(writer, "b", "x", 1), SHF_ERR_IO, "overwrite");
    shf_writer_free(writer);
    writer = writer_of("s-%d.tar", "");
    FAILS(put(writer, "a", "x", 1), SHF_ERR_IO, "s-0.tar: cannot create: File exists");
    shf_writer_free(writer);
    assert_int_equal(count_files(), 1);
    FAILS(shf_writer_open(&writer, "%d-%d.tar", NULL, &fault), SHF_ERR_USAGE, "one number");
}

TEST(an_unfinished_or_failed_shard_leaves_nothing) {
    shf_writer *writer = writer_of("s-%d.tar", "");
    OK(put(writer, "a", "x", 1));
    shf_writer_free(writer);
    assert_non_null(strstr(warnings.data, "discarded 1 samples"));

    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100000, before.rlim_max});
    writer = writer_of("s-%d.tar", "");
    shf_status status = put(writer, "a", "x", 1000000);
    setrlimit(RLIMIT_FSIZE, &before);
    FAILS(status, SHF_ERR_IO, "cannot write");
    FAILS(shf_writer_flush(writer, &fault), SHF_ERR_IO, "cannot write");
    shf_writer_free(writer);
    assert_int_equal(count_files(), 0);
}

static void *claim_then_cancel(void *writer) {
    usleep(50000);
    bool held_back = !exists("s-2.tar");
    rename("s-0.tar", "s-0.tar._1_");
    while (!exists("s-2.tar"))
        usleep(1000);
    usleep(50000);
    shf_writer_cancel(writer);
    return held_back ? writer : NULL;
}

TEST(a_producer_waits_while_too_many_shards_do) {
    shf_writer *writer = writer_of("s-%d.tar", "max-count=1 max-waiting=2");
    pthread_t thread;
    void *held_back;
    OK(put(writer, "a", "x", 1));
    OK(put(writer, "b", "x", 1));
    pthread_create(&thread, NULL, claim_then_cancel, writer);
    OK(put(writer, "c", "x", 1));
    FAILS(put(writer, "d", "x", 1), SHF_ERR_CANCELLED, "cancelled");
    pthread_join(thread, &held_back);
    assert_non_null(held_back);
    assert_false(exists("s-3.tar"));
    shf_writer_free(writer);
}

int test_writer(void) {
    const struct CMUnitTest tests[] = {
        CASE(names_read_back_byte_for_byte_in_every_compression),
        CASE(what_would_not_read_back_is_refused_and_writing_goes_on),
        CASE(shards_roll_over_by_count_and_size_and_appear_only_when_whole),
        CASE(an_existing_shard_is_never_replaced_unasked),
        CASE(an_unfinished_or_failed_shard_leaves_nothing),
        CASE(a_producer_waits_while_too_many_shards_do),
    };
    return cmocka_run_group_tests_name("writer", tests, NULL, NULL);
}
