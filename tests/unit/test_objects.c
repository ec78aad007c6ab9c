/* Whole objects, and schemes of the user's own. */
#include "support.h"

#include "io/stream.h"

#include <glob.h>
#include <sys/stat.h>

/* The scheme "mem" stores one object, and has only the functions of release 0.1. */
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
    shf_scheme scheme = {.size = sizeof scheme,
                         .name = "mem",
                         .user = &stored,
                         .open = mem_open,
                         .read = mem_read,
                         .create = mem_create,
                         .write = mem_write,
                         .commit = mem_commit,
                         .close = mem_close};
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

/* The scheme "dir" serves the working directory, and has all the optional functions. */
static const char *dir_version;
static bool dir_is_down;
static _Atomic size_t dir_bytes_read;

static const char *path_of(const char *url) {
    return strstr(url, "://") + 3;
}

static shf_status dir_open(void **handle, uint64_t *size, const char *url, void *user,
                           shf_error *error) {
    struct stat info;
    (void)user;
    if (stat(path_of(url), &info) != 0)
        return shf_error_set(error, SHF_ERR_NOT_FOUND, "there is no such object");
    *size = (uint64_t)info.st_size;
    *handle = fopen(path_of(url), "rb");
    return *handle ? SHF_OK : SHF_ERR_IO;
}

static shf_status dir_read(void *handle, uint64_t offset, void *out, size_t size, size_t *got,
                           shf_error *error) {
    (void)error;
    ssize_t result = pread(fileno(handle), out, size, (off_t)offset);
    if (result < 0)
        return SHF_ERR_IO;
    *got = (size_t)result;
    dir_bytes_read += *got;
    return SHF_OK;
}

static shf_status dir_create(void **handle, const char *url, const char *const *attributes,
                             void *user, shf_error *error) {
    (void)attributes, (void)user, (void)error;
    *handle = fopen(path_of(url), "wb");
    return *handle ? SHF_OK : SHF_ERR_IO;
}

static shf_status dir_write(void *handle, const void *data, size_t size, shf_error *error) {
    (void)error;
    return fwrite(data, 1, size, handle) == size ? SHF_OK : SHF_ERR_IO;
}

static shf_status dir_commit(void *handle, shf_error *error) {
    (void)error;
    return fflush(handle) == 0 ? SHF_OK : SHF_ERR_IO;
}

static void dir_close(void *handle) {
    fclose(handle);
}

/* Offers the objects in reverse order, which the library must not keep. */
static shf_status dir_list(shf_listing *listing, const char *prefix, void *user, shf_error *error) {
    char text[256];
    glob_t found = {0};
    shf_status status = SHF_OK;
    (void)user;
    if (dir_is_down)
        return shf_error_set(error, SHF_ERR_IO, "the store is down");
    snprintf(text, sizeof text, "%s*", path_of(prefix));
    glob(text, 0, NULL, &found);
    for (size_t i = found.gl_pathc; i > 0 && !status; i--) {
        snprintf(text, sizeof text, "dir://%s", found.gl_pathv[i - 1]);
        status = shf_listing_add(listing, text, error);
    }
    globfree(&found);
    return status;
}

static const char *dir_get_version(void *handle) {
    (void)handle;
    return dir_version;
}

/* Offsets are newer than their shards. They are told apart by size, as a tar has whole blocks. */
static int64_t dir_modified(void *handle) {
    struct stat info;
    return fstat(fileno(handle), &info) == 0 && info.st_size % 512 ? 2000 : 1000;
}

static shf_status dir_exists(bool *out, const char *url, void *user, shf_error *error) {
    (void)user, (void)error;
    *out = exists(path_of(url));
    return SHF_OK;
}

static const shf_scheme dir_scheme = {.size = sizeof dir_scheme,
                                      .name = "dir",
                                      .open = dir_open,
                                      .read = dir_read,
                                      .create = dir_create,
                                      .write = dir_write,
                                      .commit = dir_commit,
                                      .close = dir_close,
                                      .list = dir_list,
                                      .version = dir_get_version,
                                      .modified = dir_modified,
                                      .exists = dir_exists};

static const char *keys_of(const char *source, const char *settings) {
    shf_loader *loader = loader_of(source, settings);
    const char *keys = drain_epoch(loader);
    shf_loader_free(loader);
    return keys;
}

static void expect_open_error(const char *source, shf_status status, const char *words) {
    shf_options *options = options_of("");
    shf_loader *loader;
    FAILS(shf_loader_open(&loader, source, options, &fault), status, words);
    shf_options_free(options);
}

/* Writes dir://d-0.tar, ... and their manifest, dir://d.json. The keys are 0, 1, ... */
static void write_indexed(unsigned shards, unsigned samples_each) {
    char key[16];
    shf_writer *writer;
    shf_options *options = options_of("manifest=dir://d.json");
    OK(shf_options_set_number(options, "max-count", samples_each, &fault));
    OK(shf_writer_open(&writer, "dir://d-%d.tar", options, &fault));
    for (unsigned i = 0; i < shards * samples_each; i++) {
        shf_sample *sample;
        snprintf(key, sizeof key, "%u", i);
        OK(shf_sample_new(&sample, key, &fault));
        OK(shf_sample_set(sample, "cls", key, strlen(key), &fault));
        OK(shf_writer_write(writer, sample, &fault));
        shf_sample_free(sample);
    }
    OK(shf_writer_flush(writer, &fault));
    shf_writer_free(writer);
    shf_options_free(options);
}

TEST(a_scheme_that_lists_has_wildcards_and_the_cache_keeps_its_listing) {
    OK(shf_scheme_register(&dir_scheme, &fault));
    write_shards("a", 3, 2);
    write_shards("b", 1, 1);
    assert_string_equal(keys_of("dir://a-*.tar", "interleave=1 cache-dir=cache"),
                        "a0 a1 a2 a3 a4 a5 ");
    assert_string_equal(keys_of("dir://?-[02].tar", "interleave=1"), "a0 a1 a4 a5 b0 ");
    expect_open_error("dir://c*.tar", SHF_ERR_NOT_FOUND, "no object matches");

    dir_is_down = true;
    dir_bytes_read = 0;
    expect_open_error("dir://a-*.tar", SHF_ERR_IO, "dir://a-*.tar: the store is down");
    const char *keys = keys_of("dir://a-*.tar", "interleave=1 cache-dir=cache");
    dir_is_down = false;
    assert_string_equal(keys, "a0 a1 a2 a3 a4 a5 ");
    assert_non_null(strstr(shf_buf_text(&warnings), "using the cache's copy"));
    assert_int_equal(dir_bytes_read, 0);
}

TEST(a_scheme_with_the_struct_of_release_0_1_has_no_wildcards) {
    shf_scheme *old = malloc(offsetof(shf_scheme, list));
    shf_scheme whole = dir_scheme;
    whole.size = offsetof(shf_scheme, list);
    assert_non_null(old);
    memcpy(old, &whole, whole.size);
    OK(shf_scheme_register(old, &fault));
    free(old);
    OK(shf_scheme_register(&whole, &fault));
    write_shards("a", 2, 1);
    assert_int_equal(rename("a-1.tar", "a-*.tar"), 0);
    assert_string_equal(keys_of("dir://a-*.tar", ""), "a1 ");
    whole.size--;
    FAILS(shf_scheme_register(&whole, &fault), SHF_ERR_USAGE, ".size");
}

TEST(a_scheme_is_read_by_plan_in_the_order_of_local_files) {
    OK(shf_scheme_register(&dir_scheme, &fault));
    write_indexed(3, 100);
    const char *local = keys_of("d.json", "shuffle=global");
    assert_int_equal(count_words(local, ""), 300);
    assert_string_equal(keys_of("dir://d.json", "shuffle=global"), local);
    assert_string_equal(keys_of("dir://d.json", "shuffle=global cache-dir=cache"), local);
    dir_bytes_read = 0;
    assert_string_equal(keys_of("dir://d.json", "shuffle=global cache-dir=cache"), local);
    assert_in_range(dir_bytes_read, 1, 4096); /* only the manifest */
    assert_string_equal(shf_buf_text(&warnings), "");
}

/* Reads 100 bytes through the cache, as reading by plan does. */
static shf_status read_span(shf_context *context, const char *url, uint64_t from, char *out) {
    shf_io io = shf_io_of(context);
    shf_stream *stream;
    size_t got;
    io.cached = true;
    io.span_from = from;
    io.span_to = from + 100;
    OK(shf_stream_open(&stream, &io, url, &fault));
    OK(shf_stream_seek(stream, from, &fault));
    shf_status status = shf_stream_read(stream, &(struct iovec){out, 100}, 1, &got, &fault);
    shf_stream_close(stream);
    return status;
}

TEST(the_cache_does_not_mix_two_versions_of_a_schemes_object) {
    static char bytes[1 << 18];
    char span[100];
    OK(shf_scheme_register(&dir_scheme, &fault));
    shf_context *context = context_of("cache-dir=cache");
    write_file("a", memset(bytes, '1', sizeof bytes), sizeof bytes);
    dir_version = "first";
    OK(read_span(context, "dir://a", 0, span));
    OK(read_span(context, "dir://a", 100000, span));
    assert_int_equal(span[0], '1');

    write_file("a", memset(bytes, '2', sizeof bytes), sizeof bytes);
    dir_version = "second";
    FAILS(read_span(context, "dir://a", 200000, span), SHF_ERR_IO, "has changed");
    OK(read_span(context, "dir://a", 0, span));
    assert_int_equal(span[0], '2');
    shf_context_free(context);
}

TEST(a_schemes_times_show_that_offsets_are_current) {
    shf_scheme scheme = dir_scheme;
    size_t bytes[2];
    OK(shf_scheme_register(&scheme, &fault));
    write_indexed(1, 2000);
    for (int i = 0; i < 2; i++) {
        dir_bytes_read = 0;
        keys_of("dir://d.json", "shuffle=global threads=1 rank=0 world-size=100");
        bytes[i] = dir_bytes_read;
        scheme.modified = NULL;
        OK(shf_scheme_register(&scheme, &fault));
    }
    assert_true(bytes[0] < bytes[1]);
}

TEST(a_schemes_object_is_replaced_only_with_overwrite) {
    OK(shf_scheme_register(&dir_scheme, &fault));
    write_file("a", "old", 3);
    shf_context *careful = context_of(""), *replacing = context_of("overwrite=true");
    shf_upload *upload;
    FAILS(shf_upload_open(&upload, careful, "dir://a", NULL, &fault), SHF_ERR_IO, "`overwrite`");
    OK(shf_upload_open(&upload, replacing, "dir://a", NULL, &fault));
    shf_upload_free(upload);
    shf_context_free(careful);
    shf_context_free(replacing);
}

TEST(a_registered_scheme_replaces_a_built_in_one) {
    shf_scheme scheme = dir_scheme;
    scheme.name = "hf"; /* which no later test of this program uses */
    OK(shf_scheme_register(&scheme, &fault));
    write_shards("a", 1, 1);
    assert_string_equal(keys_of("hf://a-0.tar", ""), "a0 ");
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
        CASE(a_scheme_that_lists_has_wildcards_and_the_cache_keeps_its_listing),
        CASE(a_scheme_with_the_struct_of_release_0_1_has_no_wildcards),
        CASE(a_scheme_is_read_by_plan_in_the_order_of_local_files),
        CASE(the_cache_does_not_mix_two_versions_of_a_schemes_object),
        CASE(a_schemes_times_show_that_offsets_are_current),
        CASE(a_schemes_object_is_replaced_only_with_overwrite),
        CASE(a_registered_scheme_replaces_a_built_in_one),
        CASE(an_object_can_be_read_at_any_offset_and_a_pipe_only_forward),
    };
    return cmocka_run_group_tests_name("objects", tests, NULL, NULL);
}
