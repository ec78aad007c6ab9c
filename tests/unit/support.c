/* Fixtures for the C tests, and the program that runs them. */
#include "support.h"

#include <ftw.h>

shf_error fault;
shf_buf warnings;
static shf_strings texts;
static char folder[4096];

void expect_status(shf_status got, shf_status wanted, const char *words, const char *file,
                   int line) {
    if (got == wanted &&
        (!shf_failed(got) || (fault.status == got && strstr(fault.message, words))))
        return;
    print_error("wanted %s '%s', got %s '%s'\n", shf_status_name(wanted), words,
                shf_status_name(got), shf_failed(got) ? fault.message : "");
    _fail(file, line);
}

int enter_folder(void **state) {
    (void)state;
    const char *parent = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/shardfeed-XXXXXX", parent ? parent : "/tmp");
    alarm(300); /* a hang fails the run */
    return !mkdtemp(folder) || chdir(folder) != 0;
}

static int remove_one(const char *path, const struct stat *info, int kind, struct FTW *walk) {
    (void)info, (void)kind, (void)walk;
    return remove(path);
}

int leave_folder(void **state) {
    (void)state;
    shf_buf_free(&warnings);
    shf_strings_free(&texts);
    return chdir("/") != 0 || nftw(folder, remove_one, 8, FTW_DEPTH | FTW_PHYS) != 0;
}

static void note_warning(const shf_error *warning, void *user) {
    (void)user;
    shf_buf_printf(&warnings, "%s\n", warning->message);
}

shf_options *options_of(const char *settings) {
    char copy[512], *rest = NULL;
    const char *words[32] = {"launcher=none", "seed=0"};
    size_t count = 2;
    snprintf(copy, sizeof copy, "%s", settings);
    while ((words[count] = strtok_r(rest ? NULL : copy, " ", &rest)))
        count++;
    shf_options *options;
    OK(shf_options_new(&options, words, &fault));
    shf_options_on_warning(options, note_warning, NULL);
    return options;
}

shf_context *context_of(const char *settings) {
    shf_options *options = options_of(settings);
    shf_context *context;
    OK(shf_context_new(&context, options, &fault));
    shf_options_free(options);
    return context;
}

shf_loader *loader_of(const char *source, const char *settings) {
    shf_options *options = options_of(settings);
    shf_loader *loader;
    OK(shf_loader_open(&loader, source, options, &fault));
    shf_options_free(options);
    return loader;
}

shf_iter *shards_in(shf_context *context, const char *source) {
    shf_source *opened;
    shf_iter *iter;
    OK(shf_source_open(&opened, context, source, &fault));
    OK(shf_source_epoch(&iter, opened, 0, &fault));
    shf_source_free(opened);
    return iter;
}

shf_iter *samples_in(shf_context *context, const char *source) {
    shf_iter *iter = shards_in(context, source);
    OK(shf_iter_read(&iter, &fault));
    return iter;
}

void write_shards(const char *name, unsigned shards, unsigned samples_each) {
    char text[128];
    shf_writer *writer;
    shf_options *options = options_of("");
    snprintf(text, sizeof text, "%s-%%d.tar", name);
    OK(shf_options_set_number(options, "max-count", samples_each, &fault));
    OK(shf_writer_open(&writer, text, options, &fault));
    for (unsigned i = 0; i < shards * samples_each; i++) {
        shf_sample *sample;
        snprintf(text, sizeof text, "%s%u", name, i);
        OK(shf_sample_new(&sample, text, &fault));
        OK(shf_sample_set(sample, "cls", text + strlen(name), strlen(text) - strlen(name), &fault));
        OK(shf_writer_write(writer, sample, &fault));
        shf_sample_free(sample);
    }
    shf_writer_free(writer);
    shf_options_free(options);
}

unsigned number_of(const shf_sample *sample) {
    return (unsigned)strtoul(shf_sample_find(sample, "cls")->data, NULL, 10);
}

void write_file(const char *path, const void *data, size_t size) {
    unlink(path); /* truncating a file makes some file systems flush it */
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(data, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}

void read_file(shf_buf *out, const char *path) {
    char piece[4096];
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    for (size_t got; (got = fread(piece, 1, sizeof piece, file));)
        shf_buf_add(out, piece, got);
    fclose(file);
}

bool exists(const char *path) {
    return access(path, F_OK) == 0;
}

static const char *keep(shf_buf *text) {
    OK(shf_strings_add(&texts, shf_buf_text(text), text->size, &fault));
    shf_buf_free(text);
    return texts.items[texts.count - 1];
}

const char *drain(shf_iter *iter) {
    shf_buf text = {0};
    shf_status status;
    shf_shard *shard;
    shf_sample *sample;
    if (shf_iter_kind(iter) == SHF_KIND_SHARDS)
        for (; !(status = shf_iter_next_shard(&shard, iter, &fault)); shf_shard_free(shard))
            shf_buf_printf(&text, "%s ", shf_shard_url(shard));
    else
        for (; !(status = shf_iter_next_sample(&sample, iter, &fault)); shf_sample_free(sample))
            shf_buf_printf(&text, "%s ", shf_sample_key(sample));
    ENDS(status);
    shf_iter_free(iter);
    return keep(&text);
}

const char *drain_epoch(shf_loader *loader) {
    shf_buf text = {0};
    shf_status status;
    for (shf_batch *batch; !(status = shf_loader_next(&batch, loader, &fault));
         shf_batch_free(batch))
        for (size_t i = 0; i < shf_batch_sample_count(batch); i++) {
            const shf_sample *sample = shf_batch_sample(batch, i);
            shf_buf_printf(&text, "%s%s ", shf_sample_is_padding(sample) ? "+" : "",
                           shf_sample_key(sample));
        }
    ENDS(status);
    return keep(&text);
}

size_t count_words(const char *text, const char *prefix) {
    size_t count = 0;
    while (*text) {
        count += shf_starts_with(text, prefix);
        text += strcspn(text, " ");
        text += *text ? 1 : 0;
    }
    return count;
}

int main(int argc, char **argv) {
    unsetenv("WDS_CACHE");
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    int (*const groups[])(void) = {
        test_base,    test_walker,     test_stages,         test_epochs,    test_sources,
        test_writer,  test_watch,      test_memory,         test_starving,  test_resume,
        test_tensors, test_audio,      test_codecs,         test_async_map, test_encoding,
        test_objects, test_own_stages, test_error_callback, test_ahead};
    int failures = 0;
    for (size_t i = 0; i < SHF_COUNT_OF(groups); i++)
        failures += groups[i]();
    return failures != 0;
}
