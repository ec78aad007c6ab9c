/* The error callback, streamed and by plan, and the mirrors of a user's own shard. */
#include "support.h"

static const char *const sources[] = {"s-{0..2}.tar", "m.json"};

/* The keys and the errors, in the order in which the caller met them. */
static shf_buf events;

/* `user` points to the number of errors that may still be skipped. */
static bool record_error(const shf_error *error, shf_loss loss, void *user) {
    int *patience = user;
    const char *lost = loss == SHF_LOSS_SAMPLE
                           ? error->member
                           : error->url + strlen(error->url) - strlen("s-0.tar");
    shf_buf_printf(&events, "<%s %s> ", shf_status_name(error->status), lost);
    return (*patience)-- > 0;
}

/* Three shards of three samples. The samples s1 and s2 cannot be decoded. */
static void write_damaged_dataset(void) {
    shf_context *context = context_of("");
    shf_source *source;
    shf_buf shard = {0};
    write_shards("s", 3, 3);
    OK(shf_source_open(&source, context, sources[0], &fault));
    OK(shf_index_write(source, sources[1], NULL, NULL, &fault));
    shf_source_free(source);
    shf_context_free(context);

    read_file(&shard, "s-0.tar");
    shard.data[1536] = shard.data[2560] = 'x'; /* the data of the second and third members */
    write_file("s-0.tar", shard.data, shard.size);
    shf_buf_free(&shard);
}

/* Reads one epoch, checks its events, and returns the status that ended it. */
static shf_status read_epoch(const char *source, const char *settings, int patience,
                             const char *expected) {
    shf_options *options = options_of(settings);
    shf_loader *loader;
    shf_sample *sample;
    shf_status status;
    shf_options_on_error(options, record_error, &patience);
    OK(shf_loader_open(&loader, source, options, &fault));
    while (!(status = shf_loader_next_sample(&sample, loader, &fault))) {
        shf_buf_printf(&events, "%s ", shf_sample_key(sample));
        shf_sample_free(sample);
    }
    assert_string_equal(shf_buf_text(&events), expected);
    assert_int_equal(shf_context_counter(shf_loader_context(loader), SHF_COUNT_SKIPPED_SHARDS),
                     status == SHF_END ? count_words(expected, "<not-found") : 0);
    shf_loader_free(loader);
    shf_options_free(options);
    shf_buf_free(&events);
    assert_string_equal(shf_buf_text(&warnings), "");
    return status;
}

TEST(a_callback_that_skips_sees_each_error_once_and_in_order) {
    const char *bad_samples = "s0 <format s1> <format s2> s3 s4 s5 s6 s7 s8 ";
    const char *bad_shard = "s0 s1 s2 <not-found s-1.tar> s6 s7 s8 ";
    write_damaged_dataset();
    for (size_t i = 0; i < 2; i++) {
        ENDS(read_epoch(sources[i], "decode threads=1", 9, bad_samples));
        ENDS(read_epoch(sources[i], "decode threads=3", 9, bad_samples));
    }
    assert_int_equal(unlink("s-1.tar"), 0);
    for (size_t i = 0; i < 2; i++) {
        ENDS(read_epoch(sources[i], "threads=1", 9, bad_shard));
        ENDS(read_epoch(sources[i], "threads=3", 9, bad_shard));
    }
}

TEST(a_callback_that_stops_overrides_on_error) {
    write_damaged_dataset();
    for (size_t i = 0; i < 2; i++)
        FAILS(read_epoch(sources[i], "decode on-error=skip", 1, "s0 <format s1> <format s2> "),
              SHF_ERR_FORMAT, "s2");
    assert_int_equal(unlink("s-1.tar"), 0);
    for (size_t i = 0; i < 2; i++)
        FAILS(read_epoch(sources[i], "on-error=warn", 0, "s0 s1 s2 <not-found s-1.tar> "),
              SHF_ERR_NOT_FOUND, "s-1.tar");
}

TEST(what_a_callback_skips_counts_towards_max_errors) {
    write_damaged_dataset();
    for (size_t i = 0; i < 2; i++) {
        FAILS(read_epoch(sources[i], "decode max-errors=1", 9, "s0 <format s1> <format s2> "),
              SHF_ERR_FORMAT, "`max-errors` is 1");
        ENDS(read_epoch(sources[i], "decode max-errors=2", 9,
                        "s0 <format s1> <format s2> s3 s4 s5 s6 s7 s8 "));
    }
}

static shf_status yield_once(void **item, shf_iter *upstream, void *user, shf_error *err) {
    shf_shard **shard = user;
    (void)upstream, (void)err;
    *item = *shard;
    *shard = NULL;
    return *item ? SHF_OK : SHF_END;
}

TEST(a_mirror_that_works_leaves_no_error) {
    const shf_stage stage = {.size = sizeof stage, .kind = SHF_KIND_SHARDS, .next = yield_once};
    shf_context *context = context_of("");
    shf_shard *shard;
    shf_iter *iter;
    write_shards("s", 1, 2);
    OK(shf_shard_new(&shard, "absent.tar", 0, &fault));
    OK(shf_shard_add_mirror(shard, "s-0.tar", &fault));
    assert_string_equal(shf_shard_mirror(shard, 1), "s-0.tar");
    OK(shf_iter_new(&iter, context, &stage, (void *)&shard, &fault));
    OK(shf_iter_read(&iter, &fault));
    assert_string_equal(drain(iter), "s0 s1 ");
    shf_context_free(context);
}

int test_error_callback(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_callback_that_skips_sees_each_error_once_and_in_order),
        CASE(a_callback_that_stops_overrides_on_error),
        CASE(what_a_callback_skips_counts_towards_max_errors),
        CASE(a_mirror_that_works_leaves_no_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
