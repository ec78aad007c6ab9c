/* libFuzzer targets for the parsers that we wrote. SHARDFEED_FUZZ names one. tests/fuzz/run.py runs
 * them in a folder that it has filled, with no network and with commands refused. */
#include "codec/torch/torch.h"
#include "io/cloud/cloud.h"
#include "io/compress/decompress.h"
#include "tools/folder/csv.h"
#include "tools/folder/folder.h"
#include "transform/expression/expression.h"
#include "util/util.h"

#include <shardfeed/shardfeed.h>

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define LIMITS                                                                                     \
    "threads=1", "retries=0", "max-member-size=1M", "max-decoded-size=4M", "max-pixels=1M",        \
        "max-shards=1e4"

enum { MAX_ITEMS = 200 };

static shf_context *plain, *shuffling, *changing, *cropping, *keeping;
static shf_error error;

static shf_context *context_of(const char *const *settings) {
    shf_options *options;
    shf_context *context;
    if (shf_options_new(&options, settings, NULL) || shf_context_new(&context, options, NULL))
        abort();
    shf_options_free(options);
    return context;
}

static void store(const char *path, const char *data, size_t size) {
    unlink(path);
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(data, 1, size, file) != size || fclose(file))
        abort();
}

static void read_some(shf_context *context, const char *name, const char *state) {
    shf_source *source;
    shf_loader *loader = NULL;
    shf_batch *batch;
    char *saved = NULL;
    shf_status status = shf_source_open(&source, context, name, &error);
    if (!status && !(status = shf_loader_new(&loader, source, &error)) && state)
        status = shf_loader_restore(loader, state, &error);
    for (int i = 0; i < MAX_ITEMS && !status && !(status = shf_loader_next(&batch, loader, &error));
         i++)
        shf_batch_free(batch);
    if (loader)
        shf_loader_save(&saved, loader, &error);
    free(saved);
    shf_loader_free(loader);
    shf_source_free(source);
}

static void list_some(shf_source *source) {
    shf_iter *iter = NULL;
    shf_shard *shard;
    shf_plan *plan = NULL;
    shf_sample_id id;
    shf_status status = source ? shf_source_epoch(&iter, source, 0, &error) : SHF_END;
    for (int i = 0;
         i < MAX_ITEMS && !status && !(status = shf_iter_next_shard(&shard, iter, &error)); i++)
        shf_shard_free(shard);
    if (source && !shf_plan_new(&plan, source, &error))
        shf_plan_sample(&id, plan, 1, shf_plan_length(plan) - 1, &error);
    shf_plan_free(plan);
    shf_iter_free(iter);
    shf_source_free(source);
}

/* Such text could list the whole file system, or read a device or standard input. */
static bool may_leave_folder(const char *data, size_t size) {
    return memchr(data, '~', size) || memchr(data, '\\', size) || memchr(data, '%', size) ||
           memchr(data, '/', size);
}

static void tar(const char *data, size_t size) {
    store("in.tar", data, size);
    read_some(plain, "in.tar", NULL);
}

static void pattern(const char *data, size_t size) {
    shf_source *source = NULL;
    if (!memchr(data, '/', size) && !memchr(data, '~', size))
        shf_source_open(&source, plain, data, &error);
    list_some(source);
}

/* No spec gets to watch a directory, or to name a file or a command in its options. */
static bool is_about_order(const shf_option_info *option, void *user) {
    (void)user;
    return strcmp(option->group, "order") == 0 || strcmp(option->group, "fields") == 0;
}

/* A spec's options change its context, so each gets its own. */
static void spec(const char *data, size_t size) {
    shf_source *source = NULL;
    shf_options *options;
    shf_context *context;
    if (shf_options_copy(&options, shuffling->options, NULL))
        abort();
    shf_options_filter_spec(options, is_about_order, NULL);
    if (shf_context_new(&context, options, NULL))
        abort();
    if (!may_leave_folder(data, size))
        shf_source_open_spec(&source, context, data, size, NULL, &error);
    shf_context_free(context);
    shf_options_free(options);
    list_some(source);
}

static void manifest(const char *data, size_t size) {
    shf_source *source = NULL;
    store("in.json", data, size);
    if (!memchr(data, '/', size))
        shf_source_open(&source, shuffling, "in.json", &error);
    list_some(source);
}

static void offsets(const char *data, size_t size) {
    store("s-0.tar.idx", data, size);
    read_some(size && data[0] ? shuffling : plain, "s.json", NULL);
}

static void state(const char *data, size_t size) {
    (void)size;
    read_some(shuffling, strstr(data, "\"planned\":true") ? "s.json" : "s-{0..1}.tar", data);
}

static void read_in_batches(const char *const *settings, const char *state) {
    shf_context *context = context_of(settings);
    read_some(context, "s.len.json", state);
    shf_context_free(context);
}

static void lengths(const char *data, size_t size) {
    store("s.len.npy", data, size);
    read_in_batches((const char *[]){LIMITS, "on-error=skip", "buckets=3", "batch-budget=50", NULL},
                    NULL);
    read_in_batches((const char *[]){LIMITS, "sequence-length=7", "overlap", NULL}, NULL);
    read_in_batches((const char *[]){LIMITS, "sequence-length=7", "packing=best-fit", NULL}, NULL);
}

/* The first line is one more option, and the rest is a state or nothing. */
static void batching(const char *data, size_t size) {
    size_t length = strcspn(data, "\n");
    char setting[256];
    bool has_buckets = shf_starts_with(data, "buckets=");
    const char *state = length + 1 < size ? data + length + 1 : NULL;
    snprintf(setting, sizeof setting, "%.*s", (int)length, data);
    if (!has_buckets && strcmp(setting, "packing=best-fit") != 0)
        strcpy(setting, "overlap");
    read_in_batches(
        (const char *[]){LIMITS, "batch-window=2K", setting,
                         has_buckets ? "batch-budget=50" : "sequence-length=7",
                         state && strstr(state, "\"planned\":false") ? "plan=none" : NULL, NULL},
        state);
}

static void change(const char *data, size_t size) {
    (void)size;
    read_some(changing, strstr(data, "\"planned\":true") ? "planned.yaml" : "streamed.yaml", data);
}

/* A context keeps the settings that it has read, so each input needs a new one. */
static void resolve_afresh(const char *url) {
    shf_context *context = context_of((const char *[]){LIMITS, NULL});
    shf_io io = shf_io_of(context);
    shf_location place = {0};
    shf_location_find(&place, &io, url, &error);
    shf_location_free(&place);
    shf_context_free(context);
}

static void msc(const char *data, size_t size) {
    store("msc.yaml", data, size);
    resolve_afresh("msc://p/a.tar");
}

/* The input is an AWS configuration, a connection string, a URL and a page of a Hub listing. A
 * request is built for the URL, and never sent. */
static void cloud(const char *data, size_t size) {
    store("aws", data, size);
    setenv("AWS_CONFIG_FILE", "aws", 1);
    setenv("AZURE_STORAGE_CONNECTION_STRING", data, 1);
    resolve_afresh("s3://b/a.tar");
    shf_context *context = context_of((const char *[]){LIMITS, "anonymous", NULL});
    shf_io io = shf_io_of(context);
    shf_sas_share(&io, data, &error);
    const char *urls[] = {data, "az://c/a.tar"};
    for (size_t i = 0; i < SHF_COUNT_OF(urls); i++) {
        SHF_AUTO_LOCATION place = {0};
        SHF_AUTO_REQUEST request = {0};
        if (!shf_location_find(&place, &io, urls[i], &error) && place.scheme->build_request)
            place.scheme->build_request(&request, &place, &io, &(shf_request_params){0}, &error);
    }
    shf_context_free(context);
    SHF_AUTO_STRINGS matches = {0};
    shf_hub_add_page(&(shf_listing){"*", "", &matches}, &(shf_buf){(char *)data, size, 0, false},
                     &error);
}

static void decode(shf_context *context, const char *name, const char *data, size_t size) {
    shf_decoder *decoder = NULL;
    shf_sample *sample, *copy = NULL;
    if (!shf_sample_new(&sample, "k", NULL) && !shf_sample_set(sample, name, data, size, NULL) &&
        !shf_decoder_new(&decoder, context, NULL) &&
        !shf_decoder_apply(decoder, sample, size, &error))
        shf_sample_copy(&copy, sample, NULL); /* reads every element */
    shf_sample_free(copy);
    shf_sample_free(sample);
    shf_decoder_free(decoder);
}

static void npy(const char *data, size_t size) {
    decode(plain, "npy", data, size);
}

static void ten(const char *data, size_t size) {
    decode(plain, "ten", data, size);
}

static void image(const char *data, size_t size) {
    shf_context *const contexts[] = {plain, cropping, keeping};
    decode(contexts[size % SHF_COUNT_OF(contexts)], "jpg", data, size);
}

static void audio(const char *data, size_t size) {
    static const char *const chains[] = {
        "transform=wav | audio", "transform=wav | audio(rate=11025, channels=1)",
        "transform=wav | audio(16000, 2, seconds=0.01, start=random, pad=true, report=true)"};
    shf_context *context = context_of(
        (const char *[]){LIMITS, "audio-damaged=keep", chains[size % SHF_COUNT_OF(chains)], NULL});
    decode(context, "wav", data, size);
    shf_context_free(context);
}

static shf_status decode_jpeg(shf_sample **out, shf_error *err, shf_context *context,
                              const char *data, size_t size) {
    shf_decoder *decoder;
    if (shf_sample_new(out, "k", NULL) || shf_sample_set(*out, "jpg", data, size, NULL) ||
        shf_decoder_new(&decoder, context, NULL))
        abort();
    shf_status status = shf_decoder_apply(decoder, *out, size, err);
    shf_decoder_free(decoder);
    return status;
}

static bool have_same_pixels(const shf_sample *one, const shf_sample *other) {
    const shf_tensor *a = shf_sample_value(one, 0)->tensor, *b = shf_sample_value(other, 0)->tensor;
    size_t count = shf_tensor_element_count(a) * shf_dtype_size(a->dtype);
    return shf_tensor_element_count(a) == shf_tensor_element_count(b) &&
           memcmp(a->data, b->data, count) == 0;
}

/* The fast path must give the library's pixels, or its error. It may also find damage that the
 * library passes; and a crop may need none of the data in which the library finds damage. */
static void jpeg(const char *data, size_t size) {
    static const char *const settings[] = {"image-color=stored", "exif", "image=train:19",
                                           "image=train:3"};
    static shf_context *contexts[SHF_COUNT_OF(settings)][2];
    size_t choice = size % SHF_COUNT_OF(settings);
    shf_sample *samples[2];
    shf_error errors[2];
    shf_status statuses[2];
    if (!shf_starts_with(data, "\xFF\xD8\xFF"))
        return;
    for (size_t i = 0; i < 2; i++) {
        const char *decoder = i ? "image-decoder=library" : "image-decoder=auto";
        if (!contexts[choice][i])
            contexts[choice][i] = context_of(
                (const char *[]){LIMITS, "max-pixels=40k", settings[choice], decoder, NULL});
        statuses[i] = decode_jpeg(&samples[i], &errors[i], contexts[choice][i], data, size);
    }
    bool agree = shf_starts_with(settings[choice], "image=");
    if (statuses[0] && statuses[1])
        agree = strcmp(errors[0].message, errors[1].message) == 0;
    else if (statuses[0])
        agree = strstr(errors[0].message, "Huffman code") || strstr(errors[0].message, "block");
    else if (!statuses[1])
        agree = have_same_pixels(samples[0], samples[1]);
    if (!agree)
        abort();
    shf_sample_free(samples[0]);
    shf_sample_free(samples[1]);
}

/* Gives each chunk its right CRC, which would otherwise stop every mutation. */
static void png(const char *data, size_t size) {
    uint8_t *mended = memcpy(malloc(size + 1), data, size + 1);
    for (uint64_t at = 8, length; at + 12 <= size; at += 12 + length) {
        length = shf_big_endian(mended + at, 4);
        if (at + 12 + length <= size) {
            uint32_t crc = htobe32(shf_crc32(mended + at + 4, 4 + length));
            memcpy(mended + at + 8 + length, &crc, sizeof crc);
        }
    }
    image((const char *)mended, size);
    free(mended);
}

static void integer(const char *data, size_t size) {
    decode(plain, "cls", data, size);
}

/* The first line is a transform, and the rest is the field "json". "npy" is an image, and "m.npy"
 * its mask. */
static void transform(const char *data, size_t size) {
    static const int64_t shapes[2][3] = {{11, 19, 3}, {11, 19, 1}};
    size_t length = strcspn(data, "\n");
    char *setting;
    shf_sample *sample, *copy = NULL;
    shf_decoder *decoder;
    if (asprintf(&setting, "transform=%.*s", (int)length, data) < 0 ||
        shf_sample_new(&sample, "k", NULL))
        abort();
    shf_context *context =
        context_of((const char *[]){LIMITS, "max-pixels=10k", "masks=m.npy", setting, NULL});
    shf_sample_set(sample, "json", data + length, size - length, NULL);
    for (size_t i = 0; i < 2; i++) {
        shf_tensor *tensor;
        shf_value *value;
        if (shf_tensor_new(&tensor, SHF_DTYPE_UINT8, 3, shapes[i], NULL) ||
            shf_value_new(&value, &(shf_value){.kind = SHF_VALUE_TENSOR, .tensor = tensor}, NULL))
            abort();
        for (size_t at = 0; at < shf_tensor_element_count(tensor); at++)
            ((uint8_t *)tensor->data)[at] = (uint8_t)(at * at);
        shf_tensor_free(tensor);
        shf_sample_set_value(sample, i ? "m.npy" : "npy", value, NULL);
    }
    if (!shf_decoder_new(&decoder, context, &error) &&
        !shf_decoder_apply(decoder, sample, size, &error))
        shf_sample_copy(&copy, sample, NULL); /* reads every element */
    shf_sample_free(copy);
    shf_sample_free(sample);
    shf_decoder_free(decoder);
    shf_context_free(context);
    free(setting);
}

static void line(const char *data, size_t size) {
    shf_sample *sample;
    bool mended;
    if (!shf_sample_new(&sample, "k", NULL))
        shf_jsonl_parse_line(sample, &mended, data, size, "text", &error);
    shf_sample_free(sample);
}

/* Whatever a row becomes must be valid JSON. */
static void csv(const char *data, size_t size) {
    size_t at;
    shf_csv_scanner scanner = {.delimiter = shf_csv_find_delimiter(&at, data, size, ',')};
    shf_csv_header *header = NULL;
    for (size_t length; at < size; at += length) {
        SHF_AUTO_BUF json = {0};
        shf_sample *sample;
        bool mended;
        length = shf_csv_scan(&scanner, data + at, size - at);
        length = length ? length : size - at;
        if (!header) {
            shf_csv_header_new(&header, scanner.delimiter, data + at, length, &error);
        } else if (!shf_csv_to_json(&json, header, data + at, length, &error) &&
                   !shf_sample_new(&sample, "k", NULL)) {
            shf_array_field_take(sample, &(shf_array_field){.member = "a", .field = "npy"}, &json,
                                 &error);
            if (shf_jsonl_parse_line(sample, &mended, json.data, json.size, "text", &error))
                abort();
            shf_sample_free(sample);
        }
    }
    shf_csv_header_free(header);
}

/* The input is the pickle alone, since a zip's checksums would stop every mutation of it. */
static void pt(const char *data, size_t size) {
    shf_zip_record records[] = {
        {strdup("a/data.pkl"), size, shf_storage_new(NULL, size + 1), false},
        {strdup("a/data/k"), 12, shf_storage_new(NULL, 12), false}};
    shf_zip_records bundle = {.max_bytes = 4 << 20, .records = records, .count = 2};
    shf_value *value = NULL, *copy = NULL;
    memcpy(records[0].storage->data, data, size + 1);
    memset(records[1].storage->data, 1, 12);
    if (!shf_torch_load(&value, &bundle, &error))
        shf_value_copy(&copy, value, NULL);
    shf_value_free(copy);
    shf_value_free(value);
    for (size_t i = 0; i < 2; i++) {
        free(records[i].name);
        shf_storage_free(records[i].storage);
    }
}

/* The first line is an expression, and the rest is the content of every field. */
static void expression(const char *data, size_t size) {
    static const char *const names[] = {"json", "json.gz", "txt", "cls",
                                        "npy",  "npz",     "jpg", "wav"};
    size_t length = strcspn(data, "\n"), start = shf_min(length + 1, size);
    char *text = strndup(data, length);
    shf_expression *compiled;
    shf_sample *sample;
    bool holds;
    if (!text || shf_sample_new(&sample, "k", NULL))
        abort();
    for (size_t i = 0; i < SHF_COUNT_OF(names); i++)
        shf_sample_set(sample, names[i], data + start, size - start, NULL);
    if (!shf_expression_compile(&compiled, text, "where", plain->config, &error))
        shf_expression_holds(&holds, compiled, sample, &error);
    shf_expression_free(compiled);
    shf_sample_free(sample);
    free(text);
}

static void keys(const char *data, size_t size) {
    shf_key_set *set;
    store("input.keys", data, size);
    if (!shf_key_set_new(&set, NULL))
        shf_key_set_read(set, plain, "input.keys", &error);
    shf_key_set_free(set);
}

static void sidecar(const char *data, size_t size) {
    static const char joined[] = "datasets: [{shards: s-0.tar, join: input.jsonl}]";
    store("input.jsonl", data, size);
    store("joined.yaml", joined, strlen(joined));
    read_some(plain, "joined.yaml", NULL);
}

static void (*choose(const char *name))(const char *, size_t) {
    static const struct {
        const char *name;
        void (*run)(const char *data, size_t size);
    } targets[] = {
        {"tar", tar},
        {"pattern", pattern},
        {"spec", spec},
        {"manifest", manifest},
        {"offsets", offsets},
        {"state", state},
        {"msc", msc},
        {"cloud", cloud},
        {"npy", npy},
        {"ten", ten},
        {"pt", pt},
        {"image", image},
        {"line", line},
        {"jpeg", jpeg},
        {"png", png},
        {"integer", integer},
        {"transform", transform},
        {"expression", expression},
        {"change", change},
        {"keys", keys},
        {"sidecar", sidecar},
        {"audio", audio},
        {"csv", csv},
        {"lengths", lengths},
        {"batching", batching},
    };
    plain =
        context_of((const char *[]){LIMITS, "on-error=skip", "image-color=stored", "exif", NULL});
    shuffling = context_of(
        (const char *[]){LIMITS, "shuffle=window", "shuffle-buffer=4K", "batch-size=3", NULL});
    changing = context_of((const char *[]){LIMITS, "shuffle=window", "shuffle-buffer=4K",
                                           "batch-size=3", "weights-changed", NULL});
    cropping = context_of((const char *[]){LIMITS, "image=train:19", "exif", NULL});
    keeping = context_of((const char *[]){LIMITS, "image-damaged=keep", "image=eval:8", NULL});
    for (size_t i = 0; name && i < SHF_COUNT_OF(targets); i++)
        if (strcmp(targets[i].name, name) == 0)
            return targets[i].run;
    abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static void (*run)(const char *, size_t);
    run = run ? run : choose(getenv("SHARDFEED_FUZZ"));
    char *text = calloc(size + 1, 1);
    if (text && size)
        memcpy(text, data, size);
    if (text)
        run(text, size);
    free(text);
    return 0;
}
