/* Whole objects, and schemes of the user's own. */
#include "support.h"

/* The scheme "mem" holds one object. */
static shf_buf stored, pending;

static shf_status mem_open(void **handle, uint64_t *size, const char *url, void *user,
                           shf_error *error) {
    if (!stored.size)
        return shf_error_set(error, SHF_ERR_NOT_FOUND, "nothing is stored");
    if (strstr(url, "sized"))
        *size = stored.size;
    *handle = user;
    return SHF_OK;
}

static shf_status mem_read(void *handle, uint64_t offset, void *out, size_t size, size_t *got,
                           shf_error *error) {
    const shf_buf *from = handle;
    (void)error;
    *got = shf_min(shf_min(size, 700), from->size - offset);
    memcpy(out, from->data + offset, *got);
    return SHF_OK;
}

static shf_status mem_create(void **handle, const char *url, const char *const *attributes,
                             void *user, shf_error *error) {
    (void)url, (void)user, (void)error;
    assert_string_equal(attributes[0], "by=test");
    *handle = &pending;
    return SHF_OK;
}

static shf_status mem_write(void *handle, const void *data, size_t size, shf_error *error) {
    shf_buf_add(handle, data, size);
    return shf_buf_check(handle, error);
}

static shf_status mem_commit(void *handle, shf_error *error) {
    return mem_write(&stored, ((shf_buf *)handle)->data, ((shf_buf *)handle)->size, error);
}

static void mem_close(void *handle) {
    if (handle == &pending)
        shf_buf_free(&pending);
}

TEST(a_registered_scheme_can_be_written_read_and_cached) {
    shf_scheme scheme = {sizeof scheme, "mem",     &stored,    mem_open, mem_read,
                         mem_create,    mem_write, mem_commit, mem_close};
    OK(shf_scheme_register(&scheme, &fault));
    scheme.name = "Not a name";
    FAILS(shf_scheme_register(&scheme, &fault), SHF_ERR_USAGE, "name");

    shf_loader *loader = loader_of("mem://a", "");
    shf_sample *sample;
    FAILS(shf_loader_next_sample(&sample, loader, &fault), SHF_ERR_NOT_FOUND, "mem://a: nothing");
    shf_loader_free(loader);

    shf_options *options = options_of("attribute=by=test");
    shf_writer *writer;
    OK(shf_writer_open(&writer, "mem://a.tar", options, &fault));
    OK(shf_sample_new(&sample, "k", &fault));
    OK(shf_sample_set(sample, "x", "1", 1, &fault));
    OK(shf_writer_write(writer, sample, &fault));
    OK(shf_writer_flush(writer, &fault));
    shf_sample_free(sample);
    shf_writer_free(writer);
    shf_options_free(options);

    for (int round = 0; round < 3; round++) {
        loader = loader_of("mem://{sized,endless}", round ? "cache-dir=cache" : "");
        assert_string_equal(drain_epoch(loader), "k k ");
        shf_loader_free(loader);
        if (round)
            shf_buf_free(&stored);
    }
}

TEST(an_object_can_be_read_at_any_offset_and_a_pipe_only_forward) {
    shf_context *context = context_of("");
    shf_upload *upload;
    OK(shf_upload_open(&upload, context, "a", NULL, &fault));
    OK(shf_upload_write(upload, "0123456789", 10, &fault));
    assert_false(exists("a"));
    OK(shf_upload_commit(upload, &fault));
    FAILS(shf_upload_write(upload, "x", 1, &fault), SHF_ERR_USAGE, "committed");
    shf_upload_free(upload);
    for (int piped = 0; piped < 2; piped++) {
        shf_object *object;
        char text[8];
        size_t got;
        OK(shf_object_open(&object, context, piped ? "pipe:cat a" : "a", &fault));
        assert_int_equal(shf_object_size(object), piped ? SHF_UNKNOWN : 10);
        OK(shf_object_read(object, 6, text, sizeof text, &got, &fault));
        assert_true(got == 4 && memcmp(text, "6789", 4) == 0);
        assert_int_equal(shf_object_read(object, 1, text, 2, &got, &fault),
                         piped ? SHF_ERR_UNSUPPORTED : SHF_OK);
        assert_true(piped || memcmp(text, "12", 2) == 0);
        shf_object_free(object);
    }
    shf_context_free(context);
}

int test_objects(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_registered_scheme_can_be_written_read_and_cached),
        CASE(an_object_can_be_read_at_any_offset_and_a_pipe_only_forward),
    };
    return cmocka_run_group_tests_name("objects", tests, NULL, NULL);
}
