/* How the writer stores values from shf_sample_set_value(). */
#include "support.h"

#include "codec/codec.h"

static void set_value(shf_sample *sample, const char *name, shf_value model) {
    shf_value *value;
    OK(shf_value_new(&value, &model, &fault));
    OK(shf_sample_set_value(sample, name, value, &fault));
}

static void write_one(const char *path, const shf_sample *sample) {
    shf_writer *writer;
    OK(shf_writer_open(&writer, path, NULL, &fault));
    OK(shf_writer_write(writer, sample, &fault));
    OK(shf_writer_flush(writer, &fault));
    shf_writer_free(writer);
}

static shf_sample *read_one(const char *path) {
    shf_loader *loader = loader_of(path, "decode");
    shf_sample *sample;
    OK(shf_loader_next_sample(&sample, loader, &fault));
    shf_loader_free(loader);
    return sample;
}

TEST(values_that_were_set_are_encoded_and_decoded_fields_keep_their_bytes) {
    shf_sample *sample, *copy;
    OK(shf_sample_new(&sample, "k", &fault));
    OK(shf_sample_set(sample, "id", " 007\n", 5, &fault));
    OK(shf_sample_set(sample, "cls", "1", 1, &fault));
    write_one("a.tar", sample);
    shf_sample_free(sample);

    sample = read_one("a.tar");
    set_value(sample, "cls", (shf_value){.kind = SHF_VALUE_INTEGER, .integer = INT64_MIN});
    set_value(sample, "en.txt", (shf_value){.kind = SHF_VALUE_TEXT, .data = "é", .size = 2});
    set_value(sample, "bin", (shf_value){.kind = SHF_VALUE_BYTES, .data = "\0\xFF", .size = 2});
    OK(shf_sample_copy(&copy, sample, &fault));
    write_one("b.tar", copy);
    shf_sample_free(copy);
    shf_sample_free(sample);

    sample = read_one("b.tar");
    assert_string_equal(shf_sample_find(sample, "id")->data, " 007\n");
    assert_true(shf_sample_value(sample, 1)->integer == INT64_MIN);
    assert_string_equal(shf_sample_value(sample, 2)->data, "é");
    assert_memory_equal(shf_sample_find(sample, "bin")->data, "\0\xFF", 3);
    shf_sample_free(sample);
}

TEST(a_tensor_reads_back_from_npy_with_its_dtype_shape_and_elements) {
    int64_t dims[SHF_MAX_DIMS] = {3, 2};
    for (size_t i = 2; i < SHF_MAX_DIMS; i++)
        dims[i] = 1;
    for (shf_dtype dtype = 0; shf_dtype_name(dtype); dtype++) {
        for (size_t ndim = 0; ndim <= SHF_MAX_DIMS && *shf_dtype_numpy_code(dtype);
             ndim = ndim == 2 ? SHF_MAX_DIMS : ndim + 1) {
            shf_sample *sample;
            shf_tensor *tensor;
            OK(shf_tensor_new(&tensor, dtype, ndim, dims, &fault));
            size_t bytes = shf_tensor_element_count(tensor) * shf_dtype_size(dtype);
            for (size_t i = 0; i < bytes; i++)
                ((uint8_t *)tensor->data)[i] = (uint8_t)(i + 1);
            OK(shf_sample_new(&sample, "k", &fault));
            set_value(sample, "npy", (shf_value){.kind = SHF_VALUE_TENSOR, .tensor = tensor});
            unlink("a.tar");
            write_one("a.tar", sample);
            shf_sample_free(sample);

            sample = read_one("a.tar");
            const shf_tensor *read = shf_sample_value(sample, 0)->tensor;
            shf_shape before = shf_shape_of(tensor), after = shf_shape_of(read);
            assert_true(shf_shape_equals(&before, &after));
            assert_memory_equal(read->data, tensor->data, bytes);
            assert_int_equal((shf_sample_field(sample, 0)->size - bytes) % 64, 0);
            shf_sample_free(sample);
            shf_tensor_free(tensor);
        }
    }
}

static void expect_refusal(shf_writer *writer, const char *name, shf_value model,
                           const char *words) {
    shf_sample *sample;
    OK(shf_sample_new(&sample, "k", &fault));
    set_value(sample, name, model);
    FAILS(shf_writer_write(writer, sample, &fault), SHF_ERR_USAGE, words);
    assert_non_null(strstr(fault.message, name));
    shf_sample_free(sample);
}

TEST(a_value_that_would_not_read_back_is_refused_and_the_writer_goes_on) {
    shf_options *options = options_of("max-member-size=1K");
    shf_writer *writer;
    shf_tensor *small, *large;
    OK(shf_writer_open(&writer, "a.tar", options, &fault));
    OK(shf_tensor_new(&small, SHF_DTYPE_BFLOAT16, 0, NULL, &fault));
    OK(shf_tensor_new(&large, SHF_DTYPE_INT16, 1, (int64_t[]){513}, &fault));
    expect_refusal(writer, "txt", (shf_value){.kind = SHF_VALUE_INTEGER}, "encodes only");
    expect_refusal(writer, "cls", (shf_value){.kind = SHF_VALUE_REAL}, "encodes only");
    expect_refusal(writer, "json", (shf_value){.kind = SHF_VALUE_TEXT}, "encodes only");
    expect_refusal(writer, "pt", (shf_value){.kind = SHF_VALUE_NONE}, "encodes only");
    expect_refusal(writer, "npz", (shf_value){.kind = SHF_VALUE_DICT}, "encodes only");
    expect_refusal(writer, "txt", (shf_value){.kind = SHF_VALUE_TEXT, .data = "\xFF", .size = 1},
                   "not UTF-8");
    expect_refusal(writer, "jpg", (shf_value){.kind = SHF_VALUE_TENSOR, .tensor = large},
                   "encodes only");
    expect_refusal(writer, "npy", (shf_value){.kind = SHF_VALUE_TENSOR, .tensor = small},
                   "no type");
    expect_refusal(writer, "npy", (shf_value){.kind = SHF_VALUE_TENSOR, .tensor = large},
                   "`max-member-size`");

    /* The built-in codecs are the oldest rows, from the text codec on. */
    const shf_codec_row *row = shf_codec_table();
    while (strcmp(row->codec->extensions[0], "txt") != 0)
        row = row->older;
    for (; row; row = row->older)
        for (const char *const *name = row->codec->extensions; *name; name++)
            expect_refusal(writer, *name, (shf_value){.kind = SHF_VALUE_BYTES}, "encodes only");

    shf_sample *sample;
    OK(shf_sample_new(&sample, "k", &fault));
    set_value(sample, "cls", (shf_value){.kind = SHF_VALUE_INTEGER});
    OK(shf_writer_write(writer, sample, &fault));
    OK(shf_writer_flush(writer, &fault));
    shf_sample_free(sample);
    shf_tensor_free(small);
    shf_tensor_free(large);
    shf_writer_free(writer);
    shf_options_free(options);
}

TEST(numbers_and_arrays_are_encoded_for_their_extensions) {
    const float numbers[2][3] = {{1, 2, 3}, {4, 5, 6}};
    const int64_t shape[] = {2, 3};
    shf_sample *sample;
    OK(shf_sample_new(&sample, "k", &fault));
    OK(shf_sample_set_integer(sample, "cls", -7, &fault));
    OK(shf_sample_set_real(sample, "r.npy", 0.1, &fault));
    OK(shf_sample_set_array(sample, "npy", SHF_DTYPE_FLOAT32, 2, shape, numbers, &fault));
    OK(shf_sample_set_real(sample, "json", 0.1, &fault));
    OK(shf_sample_set_real(sample, "txt", 3, &fault));
    FAILS(shf_sample_set_real(sample, "id", 0.5, &fault), SHF_ERR_USAGE, "would not read back");
    FAILS(shf_sample_set_integer(sample, "jpg", 1, &fault), SHF_ERR_USAGE, "would not read back");
    FAILS(shf_sample_set_array(sample, "cls", SHF_DTYPE_FLOAT32, 2, shape, numbers, &fault),
          SHF_ERR_USAGE, "name it npy");
    write_one("a.tar", sample);
    shf_sample_free(sample);

    sample = read_one("a.tar");
    const shf_tensor *real = shf_sample_value(sample, 1)->tensor;
    const shf_tensor *array = shf_sample_value(sample, 2)->tensor;
    assert_true(shf_sample_value(sample, 0)->integer == -7);
    assert_true(real->ndim == 0 && *(const double *)real->data == 0.1);
    assert_memory_equal(array->shape, shape, sizeof shape);
    assert_memory_equal(array->data, numbers, sizeof numbers);
    assert_string_equal(shf_sample_find(sample, "json")->data, "0.1");
    assert_string_equal(shf_sample_find(sample, "txt")->data, "3.0");
    shf_sample_free(sample);
}

int test_encoding(void) {
    const struct CMUnitTest tests[] = {
        CASE(values_that_were_set_are_encoded_and_decoded_fields_keep_their_bytes),
        CASE(a_tensor_reads_back_from_npy_with_its_dtype_shape_and_elements),
        CASE(numbers_and_arrays_are_encoded_for_their_extensions),
        CASE(a_value_that_would_not_read_back_is_refused_and_the_writer_goes_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
