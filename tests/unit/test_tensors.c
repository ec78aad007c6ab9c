/* Tensors, batch memory, codecs of one's own, and the two forms of the resize. */
#include "support.h"

#include "transform/image/resize.h"
#include "util/random.h"
#include "util/vectors.h"

#include <archive.h>
#include <archive_entry.h>
#include <dlpack/dlpack.h>
#include <stdatomic.h>

static shf_axis random_axis(uint64_t key, int64_t side) {
    int64_t scaled = key % 5 ? 1 + (int64_t)shf_random_below(key, 0, 50) : side;
    int64_t offset = scaled == side ? 0 : (int64_t)shf_random_below(key, 1, (uint64_t)scaled) / 2;
    return (shf_axis){0, side, scaled, offset, scaled - offset, key % 3 == 0};
}

TEST(the_vector_resize_gives_the_portable_ones_bits) {
    static const shf_dtype dtypes[] = {SHF_DTYPE_UINT8, SHF_DTYPE_FLOAT32, SHF_DTYPE_FLOAT16,
                                       SHF_DTYPE_BFLOAT16};
    shf_scratch source = {0}, results[2] = {{0}, {0}};
    shf_resize_memory memory = {0};
    for (uint64_t key = 0; key < 400; key++) {
        int64_t width = 1 + (int64_t)shf_random_below(key, 1, key % 4 ? 90 : 400),
                height = 1 + (int64_t)shf_random_below(key, 2, key % 4 ? 90 : 400);
        uint8_t *pixels = shf_scratch_reserve(&source, (size_t)(3 * width * height));
        for (size_t i = 0; i < (size_t)(3 * width * height); i++)
            pixels[i] = key % 7 ? (uint8_t)shf_random_at(key, i) : 255;
        shf_image_format format = {dtypes[shf_random_below(key, 3, 4)],
                                   key & 1,
                                   key % 9 == 0,
                                   {0.1F, 0.2F, 0.3F},
                                   {-1, 2, 0.7F}};
        shf_resize_args args = {.source = pixels,
                                .stride = 3 * (size_t)width,
                                .shrink = 1,
                                .across = random_axis(shf_random_at(key, 4), width),
                                .down = random_axis(shf_random_at(key, 5), height),
                                .interpolation = (shf_interpolation)shf_random_below(key, 6, 4)};
        size_t across = (size_t)args.across.size, down = (size_t)args.down.size;
        size_t bytes = across * down * (format.is_grey ? 1 : 3) * shf_dtype_size(format.dtype);
        for (size_t i = 0; i < 2; i++) {
            args.writer = (shf_image_writer){shf_scratch_reserve(&results[i], bytes),
                                             across,
                                             down,
                                             3,
                                             3,
                                             &format,
                                             i && shf_has_vectors()};
            assert_true(shf_resize(&args, &memory));
        }
        assert_memory_equal(results[0].data, results[1].data, bytes);
        if (key % 7 == 0 && format.dtype == SHF_DTYPE_UINT8)
            assert_int_equal(((uint8_t *)results[0].data)[bytes - 1], 255);
    }
    void *all[] = {source.data,
                   memory.rows.data,
                   results[0].data,
                   results[1].data,
                   memory.across.memory.data,
                   memory.down.memory.data,
                   memory.wide.memory.data};
    for (size_t i = 0; i < SHF_COUNT_OF(all); i++)
        free(all[i]);
}

enum { ROW = 4096 };

/* Sample i has "npy", ROW bytes that are all i, and "txt", which is i letters. */
static void write_arrays(unsigned count) {
    static const char header[] =
        "\x93NUMPY\1\0\x3C\0{'descr': '|u1', 'fortran_order': False, 'shape': (4096,), }";
    char data[sizeof header - 1 + ROW], key[16];
    shf_writer *writer;
    OK(shf_writer_open(&writer, "a.tar", NULL, &fault));
    for (unsigned i = 0; i < count; i++) {
        shf_sample *sample;
        snprintf(key, sizeof key, "%u", i);
        memset(data, (int)i, sizeof data);
        memcpy(data, header, sizeof header - 1);
        OK(shf_sample_new(&sample, key, &fault));
        OK(shf_sample_set(sample, "npy", data, sizeof data, &fault));
        OK(shf_sample_set(sample, "txt", "abcd", i % 5, &fault));
        OK(shf_writer_write(writer, sample, &fault));
        shf_sample_free(sample);
    }
    OK(shf_writer_flush(writer, &fault));
    shf_writer_free(writer);
}

static atomic_int allocated, released;

static void *allocate(size_t size, void *user) {
    (void)user;
    allocated++;
    return aligned_alloc(64, size);
}

static void release(void *data, size_t size, void *user) {
    (void)size;
    (void)user;
    released++;
    free(data);
}

static bool is_not_nine(const shf_sample *sample, void *user) {
    (void)user;
    return strcmp(shf_sample_key(sample), "9") != 0;
}

TEST(samples_are_decoded_into_their_batch_whose_memory_is_reused_unless_held) {
    write_arrays(241);
    shf_loader *loader = loader_of("a.tar", "decode batch-size=4 threads=1");
    shf_allocator own = {sizeof own, {SHF_DEVICE_CUDA_HOST, 0}, NULL, allocate, release};
    OK(shf_context_set_allocator(shf_loader_context(loader), &own, &fault));
    OK(shf_loader_set_late_filter(loader, is_not_nine, NULL, &fault));
    DLManagedTensor *kept = NULL;
    unsigned copied = 0;
    for (shf_batch *batch; !shf_loader_next(&batch, loader, &fault); shf_batch_free(batch)) {
        const shf_column *column;
        OK(shf_batch_column(&column, batch, "npy", &fault));
        const uint8_t *rows = column->values->data;
        copied +=
            shf_sample_value(shf_batch_sample(batch, 3), 0)->tensor->data != rows + 3 * (size_t)ROW;
        for (size_t i = 0; i < 4; i++)
            assert_int_equal(rows[i * ROW + ROW - 1],
                             shf_sample_ordinal(shf_batch_sample(batch, i)));
        if (shf_loader_batch_count(loader) == 2)
            OK(shf_tensor_to_dlpack(&kept, column->values, &fault));
    }
    shf_loader_free(loader);
    assert_int_equal(copied, 1);
    assert_in_range(allocated, 2, 8);
    assert_int_equal(released, allocated - 1);
    const DLTensor *view = kept ? &kept->dl_tensor : NULL;
    assert_true(view && view->device.device_type == kDLCUDAHost && view->dtype.bits == 8 &&
                view->shape[0] == 4 && view->strides[0] == ROW &&
                ((uint8_t *)view->data)[ROW] == 5);
    if (kept)
        kept->deleter(kept);
    assert_int_equal(released, allocated);
}

TEST(text_comes_as_one_buffer_with_offsets) {
    write_arrays(4);
    shf_loader *loader = loader_of("a.tar", "decode batch-size=4");
    const shf_column *column;
    shf_batch *batch;
    OK(shf_loader_next(&batch, loader, &fault));
    OK(shf_batch_column(&column, batch, "text;txt", &fault));
    assert_int_equal(column->kind, SHF_VALUE_TEXT);
    assert_memory_equal(column->values->data, "aababc", 6);
    assert_memory_equal(column->offsets->data, ((int64_t[]){0, 0, 1, 3, 6}), 40);
    FAILS(shf_batch_column(&column, batch, "jpg", &fault), SHF_ERR_FIELD, "no sample");
    shf_batch_free(batch);
    shf_loader_free(loader);
}

static shf_status count_bytes(shf_value **out, const shf_field *field, void *user, shf_error *err) {
    (void)user;
    if (!field->size)
        return shf_error_set(err, SHF_ERR_FORMAT, "it is empty");
    return shf_value_new(out, &(shf_value){.kind = SHF_VALUE_REAL, .real = (double)field->size},
                         err);
}

TEST(a_codec_of_ones_own_decodes_and_its_errors_follow_on_error) {
    write_arrays(4);
    OK(shf_codec_register("size", count_bytes, NULL, &fault));
    shf_loader *loader = loader_of("a.tar", "decode batch-size=4 on-error=warn rename=txt=size");
    const shf_column *column;
    shf_batch *batch;
    OK(shf_loader_next(&batch, loader, &fault));
    OK(shf_batch_column(&column, batch, "size", &fault));
    assert_memory_equal(column->values->data, ((double[]){1, 2, 3}), 24);
    assert_non_null(strstr(warnings.data, "cannot decode the field 'size': it is empty"));
    shf_batch_free(batch);
    shf_loader_free(loader);
}

TEST(values_follow_their_fields_through_changes_and_copies) {
    shf_sample *sample, *copy;
    shf_value *value;
    char name[] = "a";
    OK(shf_sample_new(&sample, "k", &fault));
    for (int64_t i = 0; i < 12; i++, name[0]++) {
        OK(shf_value_new(&value, &(shf_value){.kind = SHF_VALUE_INTEGER, .integer = i}, &fault));
        OK(shf_sample_set_value(sample, name, value, &fault));
    }
    assert_true(shf_sample_remove(sample, "b"));
    OK(shf_sample_set(sample, "a", "x", 1, &fault));
    OK(shf_sample_copy(&copy, sample, &fault));
    shf_sample_free(sample);
    assert_null(shf_sample_value(copy, 0));
    assert_int_equal(shf_sample_value(copy, 10)->integer, 11);
    shf_sample_free(copy);
}

static bool is_odd(const shf_sample *sample, void *user) {
    (void)user;
    return number_of(sample) % 2;
}

static shf_status double_class(shf_sample *sample, void *user, shf_error *err) {
    shf_value *dict = NULL, *key = NULL, *item = NULL;
    int64_t twice = 2 * shf_sample_value(sample, 0)->integer;
    (void)user;
    if (shf_value_new(&dict, &(shf_value){.kind = SHF_VALUE_DICT}, err) ||
        shf_value_new(&key, &(shf_value){.kind = SHF_VALUE_TEXT, .data = "twice", .size = 5},
                      err) ||
        shf_value_new(&item, &(shf_value){.kind = SHF_VALUE_INTEGER, .integer = twice}, err) ||
        shf_value_add(dict, key, item, err))
        return err->status;
    return shf_sample_set_value(sample, "cls", dict, err);
}

TEST(a_chain_made_by_hand_decodes_maps_and_collates_containers) {
    write_shards("s", 1, 6);
    shf_context *context = context_of("threads=2 fields=cls");
    shf_iter *iter = samples_in(context, "s-0.tar");
    const shf_column *column;
    shf_batch *batch;
    OK(shf_iter_filter(&iter, is_odd, NULL, &fault));
    OK(shf_iter_decode(&iter, 0, &fault));
    OK(shf_iter_map(&iter, double_class, NULL, &fault));
    OK(shf_iter_batch(&iter, 3, false, &fault));
    assert_ptr_equal(shf_iter_context(iter), context);
    OK(shf_iter_next_batch(&batch, iter, &fault));
    const shf_value *last = shf_sample_value(shf_batch_sample(batch, 2), 0);
    assert_int_equal(shf_value_find(last, "twice")->integer, 10);
    assert_null(shf_value_find(last, "twic"));
    OK(shf_batch_column(&column, batch, "cls", &fault));
    assert_string_equal(column->keys[0]->data, "twice");
    assert_memory_equal(column->parts[0]->values->data, ((int64_t[]){2, 6, 10}), 24);
    shf_batch_free(batch);
    shf_iter_free(iter);
    shf_context_free(context);
}

/* Gives sample n a tensor of n % 2 + 1 elements. */
static shf_status add_ragged(shf_sample *sample, void *dtype, shf_error *err) {
    shf_tensor *tensor;
    shf_value *value;
    int64_t length = number_of(sample) % 2 + 1;
    shf_status status = shf_tensor_new(&tensor, *(shf_dtype *)dtype, 1, &length, err);
    if (status)
        return status;
    memset(tensor->data, 0, (size_t)length * shf_dtype_size(tensor->dtype));
    status = shf_value_new(&value, &(shf_value){.kind = SHF_VALUE_TENSOR, .tensor = tensor}, err);
    shf_tensor_free(tensor);
    return status ? status : shf_sample_set_value(sample, "ragged", value, err);
}

/* Collates a batch of such samples, and returns its second element in `bits`. */
static shf_status pad(uint64_t *bits, shf_dtype dtype, const char *value, unsigned batch_size) {
    char settings[96];
    snprintf(settings, sizeof settings, "threads=1 batch-size=%u pad-value=%s", batch_size, value);
    shf_loader *loader = loader_of("s-0.tar", settings);
    const shf_column *column;
    shf_batch *batch;
    OK(shf_loader_set_map(loader, add_ragged, &dtype, &fault));
    OK(shf_loader_next(&batch, loader, &fault));
    shf_status status = shf_batch_column(&column, batch, "ragged", &fault);
    size_t size = shf_dtype_size(dtype);
    if (!status && batch_size > 1)
        *bits = shf_little_endian((const char *)column->values->data + size, shf_min(size, 8));
    shf_batch_free(batch);
    shf_loader_free(loader);
    return status;
}

TEST(a_pad_value_is_stored_exactly_or_refused_once_it_is_needed) {
    static const struct {
        shf_dtype dtype;
        const char *fits;
        uint64_t bits;
        const char *too_low, *too_high_or_inexact;
    } cases[] = {
        {SHF_DTYPE_BOOL, "1", 1, "-1", "2"},
        {SHF_DTYPE_UINT8, "255", 255, "-1", "256"},
        {SHF_DTYPE_UINT16, "65535", 65535, "-100", "65536"},
        {SHF_DTYPE_UINT32, "-0", 0, "-1", "4294967296"},
        {SHF_DTYPE_UINT64, "18446744073709551615", UINT64_MAX, "-1", "-100"},
        {SHF_DTYPE_INT8, "-128", 0x80, "-129", "128"},
        {SHF_DTYPE_INT16, "32767", 0x7FFF, "-32769", "32768"},
        {SHF_DTYPE_INT32, "-100", 0xFFFFFF9C, "-2147483649", "2147483648"},
        {SHF_DTYPE_INT64, "-9223372036854775808", 0x8000000000000000, "-9223372036854775809",
         "9223372036854775808"},
        {SHF_DTYPE_FLOAT16, "65504", 0x7BFF, "-65536", "2049"},
        {SHF_DTYPE_BFLOAT16, "-100", 0xC2C8, "-10000", "257"},
        {SHF_DTYPE_FLOAT32, "-100", 0xC2C80000, "-16777217", "16777217"},
        {SHF_DTYPE_FLOAT64, "1", 0x3FF0000000000000, "-9007199254740993", "9007199254740993"},
        {SHF_DTYPE_COMPLEX64, "-100", 0xC2C80000, "-16777217", "16777217"},
        {SHF_DTYPE_COMPLEX128, "-2", 0xC000000000000000, "-9007199254740993", "9007199254740993"},
        {SHF_DTYPE_FLOAT8_E4M3FN, "448", 0x7E, "-480", "100"},
        {SHF_DTYPE_FLOAT8_E5M2, "-57344", 0xFB, "-65536", "9"},
    };
    write_shards("s", 1, 2);
    for (size_t i = 0; i < SHF_COUNT_OF(cases); i++) {
        shf_dtype dtype = cases[i].dtype;
        uint64_t bits = 7;
        OK(pad(&bits, dtype, cases[i].fits, 2));
        assert_int_equal(bits, cases[i].bits);
        FAILS(pad(&bits, dtype, cases[i].too_low, 2), SHF_ERR_USAGE,
              "'ragged' with the `pad-value`");
        FAILS(pad(&bits, dtype, cases[i].too_high_or_inexact, 2), SHF_ERR_USAGE,
              shf_dtype_name(dtype));
        OK(pad(&bits, dtype, cases[i].too_low, 1));
    }
    shf_options *options = options_of("batch-size=2 pad-value=18446744073709551616");
    shf_loader *loader;
    FAILS(shf_loader_open(&loader, "s-0.tar", options, &fault), SHF_ERR_USAGE,
          "`pad-value` cannot be");
    shf_options_free(options);
}

static shf_status give_a_byte(void *out, size_t size, size_t *got, void *file, shf_error *err) {
    (void)err;
    *got = fread(out, 1, size > 0, file);
    return SHF_OK;
}

TEST(a_model_is_the_same_from_a_stream_and_from_its_folder) {
    static const char pickle[] = "\x80\2}X\4\0\0\0stepK\7s.";
    struct archive *zip = archive_write_new();
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, "any/data.pkl");
    archive_entry_set_filetype(entry, AE_IFREG);
    archive_entry_set_size(entry, sizeof pickle - 1);
    assert_false(archive_write_set_format_zip(zip) ||
                 archive_write_open_filename(zip, "model.pt") || archive_write_header(zip, entry));
    archive_write_data(zip, pickle, sizeof pickle - 1);
    archive_entry_free(entry);
    assert_false(archive_write_free(zip));

    shf_context *context = context_of("");
    shf_model *models[2];
    FILE *file = fopen("model.pt", "rb");
    OK(shf_model_read(&models[0], context, give_a_byte, file, 0, &fault));
    OK(shf_model_open(&models[1], context, ".", NULL, 0, &fault));
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(shf_value_find(shf_model_value(models[i]), "step")->integer, 7);
        assert_string_equal(shf_model_url(models[i]), i ? "./model.pt" : "");
        shf_model_free(models[i]);
    }
    fclose(file);
    shf_context_free(context);
}

int test_tensors(void) {
    const struct CMUnitTest tests[] = {
        CASE(the_vector_resize_gives_the_portable_ones_bits),
        CASE(samples_are_decoded_into_their_batch_whose_memory_is_reused_unless_held),
        CASE(text_comes_as_one_buffer_with_offsets),
        CASE(a_codec_of_ones_own_decodes_and_its_errors_follow_on_error),
        CASE(values_follow_their_fields_through_changes_and_copies),
        CASE(a_chain_made_by_hand_decodes_maps_and_collates_containers),
        CASE(a_pad_value_is_stored_exactly_or_refused_once_it_is_needed),
        CASE(a_model_is_the_same_from_a_stream_and_from_its_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
