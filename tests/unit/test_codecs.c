/* Everything that a user's codec can do, streamed and by plan, on one thread and on several. */
#include "support.h"

#include <stdatomic.h>

enum { SAMPLES = 48, BATCH = 4, LENGTH = 512 };

static const char *const sources[] = {"c-{0..2}.tar", "c.json"};
static const unsigned thread_counts[] = {1, 4};

/* Sample i has "cls" and the field `name`, both with the text of i. */
static void write_dataset(const char *name) {
    shf_options *options = options_of("max-count=16 manifest=auto overwrite");
    shf_writer *writer;
    OK(shf_writer_open(&writer, "c-%d.tar", options, &fault));
    for (unsigned i = 0; i < SAMPLES; i++) {
        shf_sample *sample;
        char text[16];
        snprintf(text, sizeof text, "%u", i);
        OK(shf_sample_new(&sample, text, &fault));
        OK(shf_sample_set(sample, "cls", text, strlen(text), &fault));
        OK(shf_sample_set(sample, name, text, strlen(text), &fault));
        OK(shf_writer_write(writer, sample, &fault));
        shf_sample_free(sample);
    }
    OK(shf_writer_flush(writer, &fault));
    shf_writer_free(writer);
    shf_options_free(options);
}

static shf_loader *open_loader(const char *source, unsigned threads, const char *more) {
    char settings[256];
    snprintf(settings, sizeof settings, "decode batch-size=%d threads=%u %s", BATCH, threads, more);
    return loader_of(source, settings);
}

/* The codec for "probe" fields. Their value is LENGTH copies of the field's number times the
 * parameter. It adds NAME.key, the random key, and "negated", a second large tensor. */

typedef struct probe_settings {
    int64_t factor;
    uint64_t batch_size;
} probe_settings;

typedef struct probe_state {
    atomic_bool in_use;
    unsigned calls;
} probe_state;

static struct probe_counts {
    atomic_uint configured, settings_cleared, states_cleared, calls;
} counts;

static shf_status configure_probe(void *out, const shf_options *options, void *user,
                                  shf_error *err) {
    probe_settings *settings = out;
    const char *text = shf_codec_parameter(options, "probe.factor");
    ((struct probe_counts *)user)->configured++;
    settings->factor = text ? strtoll(text, NULL, 10) : 1;
    settings->batch_size = shf_options_get_number(options, "batch-size");
    return settings->factor ? SHF_OK : shf_error_set(err, SHF_ERR_USAGE, "the factor is zero");
}

static void clear_probe_settings(void *settings) {
    (void)settings;
    counts.settings_cleared++;
}

static void clear_probe_state(void *state) {
    counts.states_cleared++;
    counts.calls += ((probe_state *)state)->calls;
}

static shf_status make_filled(shf_value **out, shf_codec_job *job, int64_t number, shf_error *err) {
    shf_status status =
        shf_codec_job_new_tensor(out, job, SHF_DTYPE_INT64, 1, (int64_t[]){LENGTH}, 0, err);
    for (size_t i = 0; i < LENGTH && !status; i++)
        ((int64_t *)(*out)->tensor->data)[i] = number;
    return status;
}

static shf_status decode_probe(shf_value **out, const shf_field *field, shf_codec_job *job,
                               shf_error *err) {
    const probe_settings *settings = shf_codec_job_settings(job);
    probe_state *state = shf_codec_job_state(job);
    if (atomic_exchange(&state->in_use, true))
        return shf_error_set(err, SHF_ERR_CALLBACK, "two threads share a state");
    if (shf_codec_job_user(job) != &counts ||
        shf_options_get_number(shf_codec_job_options(job), "batch-size") != settings->batch_size)
        return shf_error_set(err, SHF_ERR_CALLBACK, "the job is another codec's or loader's");
    state->calls++;
    int64_t number = settings->factor * strtoll(field->data, NULL, 10);
    shf_value key = {.kind = SHF_VALUE_INTEGER, .integer = (int64_t)shf_codec_job_seed(job)};
    shf_value *extra;
    shf_status status = shf_value_new(&extra, &key, err);
    if (!status && !(status = shf_codec_job_add_field(job, ".key", extra, err)))
        status = make_filled(&extra, job, -number, err);
    if (!status && !(status = shf_codec_job_add_field(job, "negated", extra, err)))
        status = make_filled(out, job, number, err);
    state->in_use = false;
    return status;
}

/* The codec for "NAME.twice" fields: the inner field NAME has the text twice over. */
static shf_status decode_twice(shf_value **out, const shf_field *field, shf_codec_job *job,
                               shf_error *err) {
    char name[64], *text = shf_codec_job_state(job);
    snprintf(name, sizeof name, "%.*s", (int)(strlen(field->name) - strlen(".twice")), field->name);
    snprintf(text, 64, "%s%s", (const char *)field->data, (const char *)field->data);
    shf_status status = shf_codec_job_decode(out, job, &(shf_field){name, text, strlen(text)}, err);
    if (shf_codec_job_state(job) != text)
        return shf_error_set(err, SHF_ERR_CALLBACK, "the inner codec has changed the job");
    memset(text, 0, 64); /* no value may point into the inner field */
    return status;
}

/* The codec for "flat" fields marks a tensor of one axis as an image. */
static shf_status decode_flat(shf_value **out, const shf_field *field, shf_codec_job *job,
                              shf_error *err) {
    int64_t length = (int64_t)field->size;
    shf_status status =
        shf_codec_job_new_tensor(out, job, SHF_DTYPE_UINT8, 1, &length, SHF_TENSOR_IMAGE, err);
    if (!status)
        memcpy((*out)->tensor->data, field->data, field->size);
    return status;
}

static const shf_codec codecs[] = {
    {.size = sizeof(shf_codec),
     .extensions = (const char *const[]){"probe", "probe2", NULL},
     .decode = decode_probe,
     .user = &counts,
     .parameters = (const char *const[]){"probe.factor", NULL},
     .settings_size = sizeof(probe_settings),
     .configure = configure_probe,
     .clear_settings = clear_probe_settings,
     .state_size = sizeof(probe_state),
     .clear_state = clear_probe_state},
    {.size = sizeof(shf_codec),
     .extensions = (const char *const[]){"twice", NULL},
     .decode = decode_twice,
     .state_size = 64},
    {.size = sizeof(shf_codec),
     .extensions = (const char *const[]){"flat", NULL},
     .decode = decode_flat},
};

static int add_codecs(void **state) {
    (void)state;
    for (size_t i = 0; i < SHF_COUNT_OF(codecs); i++)
        if (shf_codec_register_full(&codecs[i], NULL))
            return 1;
    return 0;
}

/* Checks that the samples' tensors in the field `index` are the rows of the column `name`. */
static void expect_rows(shf_batch *batch, const char *name, size_t index, int64_t factor) {
    const shf_column *column;
    OK(shf_batch_column(&column, batch, name, &fault));
    for (size_t i = 0; i < BATCH; i++) {
        const shf_sample *sample = shf_batch_sample(batch, i);
        const int64_t *row = (const int64_t *)column->values->data + i * LENGTH;
        assert_ptr_equal(shf_sample_value(sample, index)->tensor->data, row);
        assert_int_equal(row[LENGTH - 1], factor * number_of(sample));
    }
}

TEST(a_codec_has_parameters_and_thread_states_and_writes_several_fields_into_the_batch) {
    write_dataset("probe2");
    for (size_t i = 0; i < 4; i++) {
        unsigned threads = thread_counts[i % 2];
        counts = (struct probe_counts){0};
        shf_loader *loader = open_loader(sources[i / 2], threads,
                                         "codec-option=probe.factor=2 codec-option=probe.factor=3");
        assert_int_equal(counts.configured, 1);
        for (size_t step = 0; step < SAMPLES / BATCH; step++) {
            shf_batch *batch;
            OK(shf_loader_next(&batch, loader, &fault));
            expect_rows(batch, "probe2", 1, 3);
            expect_rows(batch, "negated", 3, -3);
            shf_batch_free(batch);
        }
        shf_loader_free(loader);
        assert_int_equal(counts.settings_cleared, counts.configured);
        assert_in_range(counts.states_cleared, 1,
                        threads == 1 ? 1 : counts.configured * (threads + 1));
        assert_in_range(counts.calls, SAMPLES, counts.configured * SAMPLES);
    }
}

TEST(a_mistake_in_a_parameter_stops_the_loader_from_opening) {
    static const char *const cases[][2] = {
        {"decode codec-option=probe.factor=0", "the factor is zero"},
        {"decode codec-option=probe.factors=2", "`codec-option` cannot be 'probe.factors=2'"},
        {"decode codec-option=probe.factor", "it takes NAME=VALUE"},
    };
    write_dataset("probe");
    counts = (struct probe_counts){0};
    for (size_t i = 0; i < 2 * SHF_COUNT_OF(cases); i++) {
        shf_options *options = options_of(cases[i / 2][0]);
        shf_loader *loader;
        FAILS(shf_loader_open(&loader, sources[i % 2], options, &fault), SHF_ERR_USAGE,
              cases[i / 2][1]);
        shf_options_free(options);
    }
    assert_int_equal(counts.settings_cleared, counts.configured);
}

/* Reads `batches` batches, and stores the random key of sample i in keys[i]. */
static void read_keys(int64_t *keys, shf_loader *loader, size_t batches) {
    while (batches--) {
        shf_batch *batch;
        const shf_column *column;
        OK(shf_loader_next(&batch, loader, &fault));
        OK(shf_batch_column(&column, batch, "probe.key", &fault));
        for (size_t i = 0; i < BATCH; i++)
            keys[number_of(shf_batch_sample(batch, i))] = ((int64_t *)column->values->data)[i];
        shf_batch_free(batch);
    }
}

static void read_all_keys(int64_t *keys, const char *source, const char *settings) {
    shf_loader *loader = open_loader(source, 1, settings);
    read_keys(keys, loader, SAMPLES / BATCH);
    shf_loader_free(loader);
}

TEST(random_keys_depend_on_the_sample_epoch_and_seed_but_not_on_threads_or_a_restore) {
    write_dataset("probe");
    for (size_t i = 0; i < 4; i++) {
        const char *source = sources[i / 2];
        int64_t unbroken[SAMPLES], resumed[SAMPLES] = {0}, others[2][SAMPLES];
        read_all_keys(unbroken, source, "shuffle=window");
        read_all_keys(others[0], source, "shuffle=window epoch=1");
        read_all_keys(others[1], source, "shuffle=window seed=1");
        for (size_t n = 0; n < SAMPLES; n++)
            assert_true(unbroken[n] != others[0][n] && unbroken[n] != others[1][n] &&
                        unbroken[n] != unbroken[(n + 1) % SAMPLES]);

        char *saved;
        shf_loader *loader = open_loader(source, thread_counts[i % 2], "shuffle=window");
        read_keys(resumed, loader, 5);
        OK(shf_loader_save(&saved, loader, &fault));
        shf_loader_free(loader);
        loader = open_loader(source, thread_counts[1 - i % 2], "shuffle=window");
        OK(shf_loader_restore(loader, saved, &fault));
        read_keys(resumed, loader, SAMPLES / BATCH - 5);
        assert_memory_equal(resumed, unbroken, sizeof unbroken);
        shf_loader_free(loader);
        free(saved);
    }
}

TEST(an_inner_field_is_decoded_into_the_batch_and_added_fields_take_the_outer_name) {
    write_dataset("probe.twice");
    for (size_t i = 0; i < 4; i++) {
        shf_loader *loader = open_loader(sources[i / 2], thread_counts[i % 2], "");
        shf_batch *batch;
        OK(shf_loader_next(&batch, loader, &fault));
        expect_rows(batch, "probe.twice", 1, 11); /* "3" becomes "33" */
        assert_non_null(shf_sample_find(shf_batch_sample(batch, 0), "probe.twice.key"));
        shf_batch_free(batch);
        shf_loader_free(loader);
    }
}

/* Decodes a sample whose one field has the text "7". */
static shf_status decode_seven(shf_sample **out, const char *name) {
    shf_context *context = context_of("");
    shf_decoder *decoder;
    OK(shf_sample_new(out, "k", &fault));
    OK(shf_sample_set(*out, name, "7", 1, &fault));
    OK(shf_decoder_new(&decoder, context, &fault));
    shf_status status = shf_decoder_apply(decoder, *out, 0, &fault);
    shf_decoder_free(decoder);
    shf_context_free(context);
    return status;
}

TEST(text_borrows_only_the_samples_own_bytes_and_fields_nest_four_deep) {
    shf_sample *samples[4];
    OK(decode_seven(&samples[0], "txt"));
    assert_ptr_equal(shf_sample_value(samples[0], 0)->data, shf_sample_field(samples[0], 0)->data);
    OK(decode_seven(&samples[1], "txt.twice.twice.twice.twice"));
    assert_string_equal(shf_sample_value(samples[1], 0)->data, "7777777777777777");
    FAILS(decode_seven(&samples[2], "txt.twice.twice.twice.twice.twice"), SHF_ERR_LIMIT,
          "more than 4 times");
    OK(decode_seven(&samples[3], "bin.twice"));
    assert_null(shf_sample_value(samples[3], 0));
    for (size_t i = 0; i < SHF_COUNT_OF(samples); i++)
        shf_sample_free(samples[i]);
}

static const shf_tensor *flat_image_of(const shf_sample *sample) {
    size_t index = 0;
    while (strcmp(shf_sample_field(sample, index)->name, "flat") != 0)
        index++;
    return shf_sample_value(sample, index)->tensor;
}

TEST(a_tensor_marked_as_an_image_is_not_padded_and_is_drawn_only_if_it_can_be) {
    write_dataset("flat");
    shf_loader *loader = loader_of("c.json", "decode batch-size=16");
    const shf_column *column;
    shf_batch *batch;
    OK(shf_loader_next(&batch, loader, &fault));
    FAILS(shf_batch_column(&column, batch, "flat", &fault), SHF_ERR_FIELD, "one size");
    OK(shf_batch_ragged_column(&column, batch, "flat", &fault));
    assert_null(column->values);
    for (size_t i = 0; i < 16; i++)
        assert_ptr_equal(column->images[i], flat_image_of(shf_batch_sample(batch, i)));
    assert_null(column->images[16]);
    FAILS(shf_loader_preview(loader, "a.png", 4, &fault), SHF_ERR_EMPTY, "no image");
    shf_batch_free(batch);
    shf_loader_free(loader);
}

static shf_status decode_constant(shf_value **out, const shf_field *field, void *user,
                                  shf_error *err) {
    (void)field;
    return shf_value_new(out, user, err);
}

TEST(the_newest_codec_for_an_extension_wins_even_if_the_loader_is_already_open) {
    static shf_value constants[] = {{.kind = SHF_VALUE_INTEGER, .integer = 1},
                                    {.kind = SHF_VALUE_INTEGER, .integer = 2}};
    write_dataset("late");
    OK(shf_codec_register("late", decode_constant, &constants[0], &fault));
    shf_loader *loader = open_loader("c.json", 4, "");
    OK(shf_codec_register("late", decode_constant, &constants[1], &fault));
    const shf_column *column;
    shf_batch *batch;
    OK(shf_loader_next(&batch, loader, &fault));
    OK(shf_batch_column(&column, batch, "late", &fault));
    assert_memory_equal(column->values->data, ((int64_t[]){2, 2, 2, 2}), 32);
    shf_batch_free(batch);
    shf_loader_free(loader);
}

/* Reads any field as one row of two pixels, with the header in `user`. */
static shf_status read_two_pixels(shf_image_request *request, void *user, shf_error *err) {
    void *pixels;
    shf_status status = shf_image_request_pixels(&pixels, request, user, err);
    if (!status)
        memcpy(pixels, (uint8_t[]){1, 2, 3, 4, 5, 6}, 6);
    return status;
}

static bool is_two(const char *extension, void *user) {
    (void)user;
    return strcmp(extension, "two") == 0;
}

static shf_status read_first(shf_batch **out, const char *settings) {
    shf_loader *loader = open_loader("c.json", 1, settings);
    shf_status status = shf_loader_next(out, loader, &fault);
    shf_loader_free(loader);
    return status;
}

TEST(an_image_reader_adds_a_format_whose_pixels_follow_the_image_options) {
    static shf_image_header header = {2, 1, .channels = 3, .depth = 1, .orientation = 3};
    static const shf_image_reader reader = {sizeof reader, read_two_pixels, is_two, &header};
    const shf_column *column;
    shf_batch *batch;
    write_dataset("two");
    FAILS(shf_image_reader_set(&(shf_image_reader){0}, &fault), SHF_ERR_USAGE, ".size");
    OK(shf_image_reader_set(&reader, &fault));
    OK(read_first(&batch, "fields=jpg;two exif image-layout=chw"));
    OK(shf_batch_column(&column, batch, "two", &fault));
    assert_memory_equal(column->values->data, ((uint8_t[]){4, 1, 5, 2, 6, 3}), 6);
    shf_batch_free(batch);
    FAILS(read_first(&batch, "fields=jpg;two max-pixels=1"), SHF_ERR_LIMIT, "`max-pixels`");
    header.channels = 1;
    FAILS(read_first(&batch, "fields=jpg;two"), SHF_ERR_USAGE, "that the request allows");
    OK(shf_image_reader_set(NULL, &fault));
    FAILS(read_first(&batch, "rename=two=jpg"), SHF_ERR_FORMAT, "it is not a JPEG");
}

TEST(an_incomplete_codec_is_refused) {
    shf_codec codec = codecs[1];
    codec.size = 0;
    FAILS(shf_codec_register_full(&codec, &fault), SHF_ERR_USAGE, "sizeof(shf_codec)");
    codec.size = sizeof codec;
    codec.extensions = NULL;
    FAILS(shf_codec_register_full(&codec, &fault), SHF_ERR_USAGE, "an extension");
    FAILS(shf_codec_register("a.b", decode_constant, NULL, &fault), SHF_ERR_USAGE, "no dot");
    FAILS(shf_codec_register("ab", NULL, NULL, &fault), SHF_ERR_USAGE, "a function");
}

int test_codecs(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_codec_has_parameters_and_thread_states_and_writes_several_fields_into_the_batch),
        CASE(a_mistake_in_a_parameter_stops_the_loader_from_opening),
        CASE(random_keys_depend_on_the_sample_epoch_and_seed_but_not_on_threads_or_a_restore),
        CASE(an_inner_field_is_decoded_into_the_batch_and_added_fields_take_the_outer_name),
        CASE(text_borrows_only_the_samples_own_bytes_and_fields_nest_four_deep),
        CASE(a_tensor_marked_as_an_image_is_not_padded_and_is_drawn_only_if_it_can_be),
        CASE(the_newest_codec_for_an_extension_wins_even_if_the_loader_is_already_open),
        CASE(an_image_reader_adds_a_format_whose_pixels_follow_the_image_options),
        CASE(an_incomplete_codec_is_refused),
    };
    return cmocka_run_group_tests(tests, add_codecs, NULL);
}
