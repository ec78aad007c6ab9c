/* Who owns a sample's memory, and for how long. */
#include "support.h"

#include "util/random.h"

#include <sys/stat.h>

enum { SAMPLES = 400 };

/* Mostly photographs, with some tiny, huge, and exact multiples of a tar block. */
static size_t size_of(unsigned number) {
    size_t size = 8000 + shf_random_below(1, number, 90000);
    return number % 50 == 49  ? 9 * size
           : number % 11 == 0 ? size / 512 * 512
           : number % 37      ? size
                              : 3;
}

static void fill(char *out, unsigned number) {
    for (size_t i = 0, size = size_of(number); i < size; i++)
        out[i] = (char)(1 + (i + number) % 251);
    out[size_of(number)] = '\0';
}

static void write_photos(char *scratch) {
    shf_writer *writer;
    OK(shf_writer_open(&writer, "p.tar", NULL, &fault));
    for (unsigned i = 0; i < SAMPLES; i++) {
        shf_sample *sample;
        char key[16];
        snprintf(key, sizeof key, "%u", i);
        fill(scratch, i);
        OK(shf_sample_new(&sample, key, &fault));
        OK(shf_sample_set(sample, "cls", key, strlen(key), &fault));
        OK(shf_sample_set(sample, "jpg", scratch, size_of(i), &fault));
        OK(shf_writer_write(writer, sample, &fault));
        shf_sample_free(sample);
    }
    OK(shf_writer_flush(writer, &fault));
    shf_writer_free(writer);
}

TEST(kept_samples_stay_whole_while_others_are_freed_and_after_the_loader) {
    static const char *const settings[] = {"threads=1", "threads=2 prefetch=1M",
                                           "shuffle=window shuffle-buffer=2M"};
    char *scratch = malloc(1 << 20);
    write_photos(scratch);
    for (size_t i = 0; i < SHF_COUNT_OF(settings); i++) {
        shf_loader *loader = loader_of("p.tar", settings[i]);
        shf_sample *samples[SAMPLES];
        for (unsigned n = 0; n < SAMPLES; n++) {
            OK(shf_loader_next_sample(&samples[n], loader, &fault));
            if (n % 100 >= 30)
                shf_sample_free(samples[n]);
        }
        shf_loader_free(loader);
        for (unsigned n = 0; n < SAMPLES; n += n % 100 == 29 ? 71 : 1) {
            const shf_field *field = shf_sample_find(samples[n], "jpg");
            fill(scratch, number_of(samples[n]));
            assert_int_equal(shf_sample_ordinal(samples[n]), number_of(samples[n]));
            assert_int_equal(field->size, size_of(number_of(samples[n])));
            assert_int_equal(memcmp(field->data, scratch, field->size + 1), 0);
            assert_int_equal((uintptr_t)field->data % 16, 0);
            shf_sample_free(samples[n]);
        }
    }
    free(scratch);
}

TEST(unwanted_fields_are_mostly_not_even_read) {
    char *scratch = malloc(1 << 20);
    struct stat info;
    write_photos(scratch);
    shf_loader *loader = loader_of("p.tar", "fields=cls");
    assert_int_equal(count_words(drain_epoch(loader), ""), SAMPLES);
    assert_int_equal(stat("p.tar", &info), 0);
    assert_true(shf_context_counter(shf_loader_context(loader), SHF_COUNT_BYTES_READ) <
                (uint64_t)info.st_size / 5);
    shf_loader_free(loader);
    free(scratch);
}

int test_memory(void) {
    const struct CMUnitTest tests[] = {
        CASE(kept_samples_stay_whole_while_others_are_freed_and_after_the_loader),
        CASE(unwanted_fields_are_mostly_not_even_read),
    };
    return cmocka_run_group_tests_name("memory", tests, NULL, NULL);
}
