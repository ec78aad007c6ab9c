/* Fails each allocation in turn. The result must be the right one, or "out of memory"; the
 * sanitizers look for leaks. The linker sends the library's allocations here, and Jansson is told
 * to. */
#include "support.h"

#include "io/cloud/cloud.h"
#include "util/random.h"

#include <jansson.h>
#include <png.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <zlib.h>

static atomic_long countdown; /* 0 lets all through */

static bool is_refused(void) {
    return countdown > 0 && --countdown == 0;
}

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses)
#define WRAP(type, name, parameters, arguments)                                                    \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters {                                                                \
        return is_refused() ? NULL : __real_##name arguments;                                      \
    }

WRAP(void *, malloc, (size_t size), (size))
WRAP(void *, calloc, (size_t count, size_t size), (count, size))
WRAP(void *, realloc, (void *old, size_t size), (old, size))
WRAP(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size))
WRAP(char *, strdup, (const char *text), (text))
WRAP(char *, strndup, (const char *text, size_t size), (text, size))
/* Jansson's parser takes a failed allocation for bad syntax, which is not ours to mend. */
json_t *__real_json_loads(const char *text, size_t flags, json_error_t *error);
json_t *__wrap_json_loads(const char *text, size_t flags, json_error_t *error);
json_t *__wrap_json_loads(const char *text, size_t flags, json_error_t *error) {
    long left = atomic_exchange(&countdown, 0);
    json_t *root = __real_json_loads(text, flags, error);
    countdown = left;
    return root;
}
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)

/* What a run has seen, in a form that takes no allocation. */
static uint64_t digest;

static void see(const void *data, size_t size) {
    digest = shf_random_at(digest, shf_hash(data, size));
}

static shf_status see_batch(shf_batch *batch) {
    static const char *const names[] = {"png", "png.crop", "cls", "txt", "id.gz"};
    shf_status status = SHF_OK;
    for (size_t i = 0; i < SHF_COUNT_OF(names) && !status; i++) {
        const shf_column *column;
        if (!(status = shf_batch_column(&column, batch, names[i], &fault)))
            see(column->values->data,
                shf_tensor_element_count(column->values) * shf_dtype_size(column->values->dtype));
    }
    shf_batch_free(batch);
    return status;
}

static shf_status attach_key(shf_sample *sample, void *user, shf_error *err) {
    (void)user;
    return shf_sample_attach(sample, (void *)shf_sample_key(sample), NULL, err);
}

static shf_status drop_threes(shf_sample *sample, void *user, shf_error *err) {
    (void)user;
    (void)err;
    return strchr(shf_sample_attachment(sample), '3') ? SHF_SKIP : SHF_OK;
}

static shf_status train_with(shf_source *source, const shf_async_map *map) {
    shf_loader *loader;
    shf_batch *batch;
    char *saved = NULL;
    shf_status status = shf_loader_new(&loader, source, &fault);
    if (!status && map)
        status = shf_loader_set_async_map(loader, map, &fault);
    for (int step = 0; !status && !(status = shf_loader_next(&batch, loader, &fault)); step++)
        if (!(status = see_batch(batch)) && step == 1 &&
            !(status = shf_loader_save(&saved, loader, &fault)))
            status = shf_loader_restore(loader, saved, &fault);
    free(saved);
    shf_loader_free(loader);
    return status == SHF_END ? SHF_OK : status;
}

static shf_status train(shf_source *source) {
    return train_with(source, NULL);
}

static shf_status train_with_async_map(shf_source *source) {
    return train_with(source,
                      &(shf_async_map){sizeof(shf_async_map), 3, attach_key, drop_threes, NULL});
}

static shf_status see_file(const char *path, shf_status status) {
    char text[4096];
    FILE *file = status ? NULL : fopen(path, "rb");
    for (size_t got; file && (got = fread(text, 1, sizeof text, file));)
        see(text, got);
    if (file)
        fclose(file);
    unlink(path);
    return status;
}

static shf_status write_index(shf_source *source) {
    return see_file("again.json", shf_index_write(source, "again.json", NULL, NULL, &fault));
}

static shf_status select_some(shf_source *source) {
    shf_selection selection = {.size = sizeof selection, .fraction = "0,1"};
    shf_status status = shf_key_set_new(&selection.keys, &fault);
    if (!status)
        status = shf_key_set_read(selection.keys, shf_source_context(source), "keys", &fault);
    if (!status)
        status = shf_view_write(source, "v.json", &selection, &fault);
    shf_key_set_free(selection.keys);
    return status;
}

/* Without the record of its progress, each run reads the shards. */
static shf_status select_afresh(shf_source *source) {
    unlink("v.view/progress/000000.npy");
    return see_file("v.json", select_some(source));
}

static shf_status read_keys(shf_loader *loader) {
    shf_status status;
    for (shf_sample *sample; !(status = shf_loader_next_sample(&sample, loader, &fault));
         shf_sample_free(sample)) {
        see(shf_sample_key(sample), strlen(shf_sample_key(sample)));
        see((size_t[]){shf_sample_field_count(sample)}, sizeof(size_t));
    }
    return status == SHF_END ? SHF_OK : status;
}

static char *state_to_restore;

static shf_status restore_and_read(shf_source *source) {
    shf_loader *loader;
    char *state = NULL;
    shf_status status = shf_loader_new(&loader, source, &fault);
    if (!status && state_to_restore)
        status = shf_loader_restore(loader, state_to_restore, &fault);
    if (!status)
        status = shf_loader_save(&state, loader, &fault);
    if (!status)
        status = read_keys(loader);
    free(state);
    shf_loader_free(loader);
    return status;
}

static void see_summary(const shf_summary *all, void *user) {
    (void)user;
    see((uint64_t[]){all->samples, all->bytes, all->errors, all->warnings, all->field_count}, 40);
}

static shf_status check(shf_source *source) {
    return shf_source_check(
        source, &(shf_checker){.size = sizeof(shf_checker), .summary = see_summary}, &fault);
}

static shf_status preview(shf_source *source) {
    shf_loader *loader;
    shf_status status = shf_loader_new(&loader, source, &fault);
    if (!status)
        status = shf_loader_preview(loader, "a.html", 3, &fault);
    shf_loader_free(loader);
    return see_file("a.html", status);
}

static shf_status pack_into(const char *pattern, shf_context *context) {
    shf_folder *folder = NULL;
    shf_writer *writer = NULL;
    shf_iter *samples = NULL;
    shf_options *options;
    shf_status status = shf_options_new(
        &options, (const char *[]){"manifest=auto", "max-count=5", "overwrite", NULL}, &fault);
    if (!status && !(status = shf_writer_open(&writer, pattern, options, &fault)) &&
        !(status = shf_folder_open(&folder, context, "in", &fault)))
        status = shf_folder_samples(&samples, folder, &fault);
    for (shf_sample *sample; !status && !(status = shf_iter_next_sample(&sample, samples, &fault));
         shf_sample_free(sample))
        status = shf_writer_write(writer, sample, &fault);
    if (status == SHF_END)
        status = shf_writer_flush(writer, &fault);
    shf_iter_free(samples);
    shf_folder_free(folder);
    shf_writer_free(writer);
    shf_options_free(options);
    return status;
}

static shf_status pack(shf_source *source) {
    return see_file("p.json",
                    see_file("p-1.tar", pack_into("p-%d.tar", shf_source_context(source))));
}

static shf_status see_leaf(const char *path, const shf_value *leaf, void *user, shf_error *err) {
    (void)user;
    (void)err;
    see(path, strlen(path));
    if (leaf->tensor)
        see(leaf->tensor->data,
            shf_tensor_element_count(leaf->tensor) * shf_dtype_size(leaf->tensor->dtype));
    else
        see(leaf->data ? (const void *)leaf->data : &leaf->integer, leaf->data ? leaf->size : 8);
    return SHF_OK;
}

static shf_status transform(shf_source *source) {
    shf_loader *loader;
    shf_sample *sample;
    shf_status status = shf_loader_new(&loader, source, &fault);
    while (!status && !(status = shf_loader_next_sample(&sample, loader, &fault))) {
        for (size_t i = 0; i < shf_sample_field_count(sample) && !status; i++)
            if (shf_sample_value(sample, i))
                status = shf_value_walk(shf_sample_value(sample, i), see_leaf, NULL, &fault);
        shf_sample_free(sample);
    }
    shf_loader_free(loader);
    return status == SHF_END ? SHF_OK : status;
}

static void write_dataset(void) {
    static const char spec[] =
        "exhausted: repeat\ndatasets: [{shards: s.json, weight: 2}, {shards: z.json, weight: 1}]";
    uint8_t pixels[3 * 30 * 30];
    char path[32];
    mkdir("in", 0777);
    for (unsigned i = 0; i < 12; i++) {
        png_image image = {
            .version = PNG_IMAGE_VERSION, .width = 30, .height = 30, .format = PNG_FORMAT_RGB};
        for (size_t j = 0; j < sizeof pixels; j++)
            pixels[j] = (uint8_t)(j * i);
        snprintf(path, sizeof path, "in/%u.png", i);
        assert_true(png_image_write_to_file(&image, path, 0, pixels, 0, NULL));
        snprintf(path, sizeof path, "in/%u.cls", i);
        write_file(path, "7", 1);
        snprintf(path, sizeof path, "in/%u.txt", i);
        write_file(path, "some words", i % 9);
        snprintf(path, sizeof path, "in/%u.id.gz", i);
        gzFile gzipped = gzopen(path, "wb");
        assert_true(gzprintf(gzipped, "%u", i) > 0 && gzclose(gzipped) == Z_OK);
    }
    shf_context *context = context_of("");
    OK(pack_into("s-%d.tar", context));
    OK(pack_into("z-%d.tgz", context));
    shf_context_free(context);
    write_file("mix.yaml", spec, strlen(spec));
}

static shf_status attempt(shf_status (*work)(shf_source *), const char *name,
                          const shf_options *options) {
    shf_context *context;
    shf_source *source = NULL;
    digest = 0;
    shf_status status = shf_context_new(&context, options, &fault);
    if (!status && !(status = shf_source_open(&source, context, name, &fault)))
        status = work(source);
    shf_source_free(source);
    shf_context_free(context);
    return status;
}

static void starve(shf_status (*work)(shf_source *), const char *name, const char *settings) {
    shf_options *options = options_of(settings);
    shf_options_on_warning(options, NULL, NULL);
    for (int run = 0; run < 2; run++) /* the first leaves files that later ones find */
        OK(attempt(work, name, options));
    uint64_t expected = digest;
    long failures = 0;
    for (long turn = 1, left = 0; !left; turn++) {
        countdown = turn;
        shf_status status = attempt(work, name, options);
        left = atomic_exchange(&countdown, 0);
        if (status ? status != SHF_ERR_NOMEM : digest != expected)
            fail_msg("%s, %s, allocation %ld: %s", name, settings, turn,
                     status ? fault.message : "a wrong result");
        failures += status != SHF_OK;
    }
    assert_true(failures > 20);
    shf_options_free(options);
}

#define TRAINING "image=train:28 report-crop batch-size=4 shuffle=window shuffle-buffer=5K "

TEST(streaming_survives_the_failure_of_any_allocation) {
    write_dataset();
    starve(train, "s-{0..2}.tar::z-*.tgz", TRAINING "threads=1 on-error=skip");
    starve(train, "mix.yaml", TRAINING "threads=1 plan=none epoch-size=14");
    starve(train, "s-*.tar", TRAINING "threads=2");
    starve(train_with_async_map, "s-*.tar", TRAINING "threads=1 pad-value=cls=1");
}

TEST(a_plan_survives_the_failure_of_any_allocation) {
    write_dataset();
    starve(train, "s.json",
           TRAINING "threads=1 lanes=4 on-error=skip rank=4 world-size=5 epoch-size=43");
    starve(train, "mix.yaml", TRAINING "threads=2");
}

TEST(transforms_survive_the_failure_of_any_allocation) {
    static const char json[] =
        "{\"a\": [[1, 2]], \"\\u00e9\": \"b\", \"c\": 123456789012345678901}";
    static const char spec[] =
        "datasets:\n- shards: t-0.tar\n  masks: m.png\n  transform:\n"
        "  - jpg;png | copies(2) | random_resized_crop(9) | report_box | random_choice([pad(1), "
        "rotate(9)]) | gaussian_blur | resize(7) | random_erasing(1)\n"
        "  - m.png | to_dtype(int64)\n  - json\n  - n = json | get(b, a) | array\n"
        "  - t = json | get(\xC3\xA9) | text\n";
    write_dataset();
    assert_int_equal(link("in/0.png", "in/0.m.png"), 0);
    write_file("in/0.json", json, strlen(json));
    write_file("t.yaml", spec, strlen(spec));
    shf_context *context = context_of("");
    OK(pack_into("t-%d.tar", context));
    shf_context_free(context);
    starve(transform, "t.yaml", "threads=1 include=^0 report-crop");
}

TEST(audio_survives_the_failure_of_any_allocation) {
    static const char header[] = "RIFF\xFF\xFF\xFF\xFFWAVEfmt \x10\0\0\0\1\0\1\0\x40\x1F\0\0"
                                 "\x40\x1F\0\0\1\0\x08\0data\xFF\xFF\xFF\xFF";
    static const char spec[] =
        "datasets:\n- shards: a-0.tar\n  transform:\n"
        "  - wav | copies(2) | audio(16000, 2, seconds=0.01, start=random, report=true)\n";
    char wav[400];
    for (size_t i = 0; i < sizeof wav; i++)
        wav[i] = (char)(i * i);
    memcpy(wav, header, sizeof header);
    mkdir("in", 0777);
    write_file("in/0.wav", wav, sizeof wav);
    write_file("a.yaml", spec, strlen(spec));
    shf_context *context = context_of("");
    OK(pack_into("a-%d.tar", context));
    shf_context_free(context);
    starve(transform, "a.yaml", "threads=1");
}

TEST(the_tools_survive_the_failure_of_any_allocation) {
    write_dataset();
    starve(write_index, "s-*.tar", "threads=1 offsets-dir=idx reindex");
    starve(check, "s.json", "threads=1 decode");
    starve(preview, "s-0.tar", "threads=1 decode sort");
    starve(pack, "s-0.tar", "threads=1 shuffle=global");
}

static shf_status give_credentials(shf_credentials *out, const char *service, const char *profile,
                                   void *user, shf_error *err) {
    (void)profile;
    if (strcmp(service, "s3") == 0)
        return shf_credentials_set_keys(out, "id", user, NULL, time(NULL) + 3600, err);
    return shf_credentials_set_token(out, user, 0, err);
}

/* Builds the request that follows a refusal, and sends nothing. */
static shf_status see_request(shf_io *io, const char *url) {
    SHF_AUTO_LOCATION location = {0};
    SHF_AUTO_REQUEST request = {0};
    shf_request_params params = {.denial = &(shf_reply){.code = 403, .region = "there"}};
    SHF_TRY(shf_location_find(&location, io, url, &fault));
    SHF_TRY(location.scheme->build_request(&request, &location, io, &params, &fault));
    const shf_credentials *found = &request.credentials;
    if (location.scheme != &shf_http_scheme)
        assert_string_equal(found->id.size ? found->secret.data : found->token.data, "given");
    see(request.url.data, request.url.size);
    for (size_t i = 0; i < request.headers.count; i++)
        see(request.headers.items[i], strlen(request.headers.items[i]));
    return SHF_OK;
}

static shf_status build_requests(shf_source *source) {
    static const char *const urls[] = {"s3://b/a",   "gs://b/a",  "az://b@me/a",
                                       "hf://o/n/a", "msc://p/a", "http://127.0.0.1:1/c/a"};
    shf_io io = shf_io_of(shf_source_context(source));
    SHF_TRY(shf_sas_share(&io, "http://127.0.0.1:1/c/m.json?sv=1&sig=2", &fault));
    for (size_t i = 0; i < SHF_COUNT_OF(urls); i++)
        SHF_TRY(see_request(&io, urls[i]));
    return SHF_OK;
}

TEST(requests_with_a_callbacks_credentials_survive_the_failure_of_any_allocation) {
    static const char msc[] =
        "profiles: {p: {storage_provider: {type: s3, options: {base_path: b}}}}";
    static const char *const unset[] = {
        "AWS_ACCESS_KEY_ID",          "AWS_PROFILE",
        "AWS_DEFAULT_PROFILE",        "GCS_OAUTH_TOKEN",
        "CLOUDSDK_AUTH_ACCESS_TOKEN", "HF_TOKEN",
        "HUGGING_FACE_HUB_TOKEN",     "AZURE_STORAGE_SAS_TOKEN",
        "AZURE_STORAGE_BEARER_TOKEN", "AZURE_STORAGE_CONNECTION_STRING"};
    for (size_t i = 0; i < SHF_COUNT_OF(unset); i++)
        unsetenv(unset[i]);
    write_dataset();
    write_file("msc.yaml", msc, strlen(msc));
    setenv("MSC_CONFIG", "msc.yaml", 1);
    setenv("AWS_CONFIG_FILE", "none", 1);
    setenv("AWS_SHARED_CREDENTIALS_FILE", "none", 1);
    shf_credentials_on_request(give_credentials, "given");
    starve(build_requests, "s-0.tar", "threads=1 find-credentials header=x-amz-a:b");
    shf_credentials_on_request(NULL, NULL);
}

/* Writes documents of 1 to 12 tokens, in two shards with lengths. */
static shf_status write_documents(shf_source *unused) {
    static const char *const settings[] = {"manifest=auto", "max-count=6", "overwrite",
                                           "length=len(npy)", NULL};
    shf_options *options;
    shf_writer *writer = NULL;
    (void)unused;
    shf_status status = shf_options_new(&options, settings, &fault);
    if (!status)
        status = shf_writer_open(&writer, "d-%d.tar", options, &fault);
    for (int length = 1; length <= 12 && !status; length++) {
        char key[16], npy[128];
        shf_sample *sample;
        int header = snprintf(npy, sizeof npy,
                              "\x93NUMPY\1%c%c%c{'descr': '|u1', 'fortran_order': False, "
                              "'shape': (%2d,)}\n",
                              0, 57, 0, length);
        npy[8] = (char)(header - 10);
        memset(npy + header, length, (size_t)length);
        snprintf(key, sizeof key, "%d", length);
        if (!(status = shf_sample_new(&sample, key, &fault)) &&
            !(status = shf_sample_set(sample, "npy", npy, (size_t)header + (size_t)length, &fault)))
            status = shf_writer_write(writer, sample, &fault);
        shf_sample_free(sample);
    }
    if (!status)
        status = shf_writer_flush(writer, &fault);
    shf_writer_free(writer);
    shf_options_free(options);
    return status;
}

static shf_status see_tokens(shf_batch *batch) {
    const shf_column *column;
    shf_status status = shf_batch_column(&column, batch, "npy", &fault);
    if (!status)
        see(column->values->data,
            shf_tensor_element_count(column->values) * shf_dtype_size(column->values->dtype));
    shf_batch_free(batch);
    return status;
}

static shf_status train_on_tokens(shf_source *source) {
    shf_loader *loader;
    shf_batch *batch;
    char *saved = NULL;
    shf_status status = shf_loader_new(&loader, source, &fault);
    for (int step = 0; !status && !(status = shf_loader_next(&batch, loader, &fault)); step++)
        if (!(status = see_tokens(batch)) && step == 2 &&
            !(status = shf_loader_save(&saved, loader, &fault)))
            status = shf_loader_restore(loader, saved, &fault);
    free(saved);
    shf_loader_free(loader);
    return status == SHF_END ? SHF_OK : status;
}

static shf_status read_tokens_by_own_chain(shf_source *source) {
    shf_plan *plan;
    shf_iter *chain = NULL;
    shf_batch *batch;
    shf_status status = shf_plan_new(&plan, source, &fault);
    if (!status && !(status = shf_plan_read(&chain, plan, 0, NULL, NULL, &fault)))
        status = shf_iter_batch(&chain, shf_plan_largest_batch(plan), false, &fault);
    while (!status && !(status = shf_iter_next_batch(&batch, chain, &fault)))
        status = see_tokens(batch);
    shf_iter_free(chain);
    shf_plan_free(plan);
    return status == SHF_END ? SHF_OK : status;
}

#define PACKING "threads=1 sequence-length=8 batch-size=2 separator=99 shuffle=window "
#define BUCKETS "threads=1 buckets=3 batch-budget=24 shuffle=window "

TEST(packing_and_buckets_survive_the_failure_of_any_allocation) {
    OK(write_documents(NULL));
    starve(train_on_tokens, "d.json", PACKING "lanes=2 overlap rank=1 world-size=2");
    starve(train_on_tokens, "d.json", PACKING "packing=best-fit");
    starve(train_on_tokens, "d.json", PACKING "plan=none");
    starve(train_on_tokens, "d.json", PACKING "plan=none packing=best-fit batch-window=2K");
    starve(train_on_tokens, "d.json", BUCKETS "decode rank=2 world-size=3");
    starve(train_on_tokens, "d.json", BUCKETS "decode plan=none batch-window=1K");
    starve(write_index, "d-*.tar", "threads=1 length=len(npy) reindex");
    starve(write_documents, "d-0.tar", "threads=1");
}

TEST(a_chain_of_ones_own_gives_the_rows_and_buckets_of_a_loader) {
    static const char *const settings[] = {PACKING "lanes=2", BUCKETS "lanes=2"};
    OK(write_documents(NULL));
    for (size_t i = 0; i < SHF_COUNT_OF(settings); i++) {
        shf_options *options = options_of(settings[i]);
        OK(attempt(train_on_tokens, "d.json", options));
        uint64_t expected = digest;
        OK(attempt(read_tokens_by_own_chain, "d.json", options));
        assert_true(expected && digest == expected);
        shf_options_free(options);
    }
}

#define JOINS "threads=1 join=a=s-{0..2}.tar join=j-{0..2}.jsonl join-missing=absent "

TEST(views_and_joins_survive_the_failure_of_any_allocation) {
    static const char keys[] = "0\n1\n4\n7\nnone\n", line[] = "{\"id\": 1, \"t\": [\"\\u00e9\"]}\n";
    write_dataset();
    write_file("keys", keys, strlen(keys));
    for (char name[] = "j-0.jsonl"; name[2] < '3'; name[2]++)
        write_file(name, line, strlen(line));
    starve(select_afresh, "s.json", JOINS "where=len(json.t[0])==len(key)");
    starve(select_some, "s.json", JOINS);
    starve(restore_and_read, "v.json", "threads=1 where=size(a.png)>0 fields=a.png,cls");
    starve(restore_and_read, "v.json", "threads=1 plan=none");
}

TEST(a_changed_mix_survives_the_failure_of_any_allocation) {
    static const char before[] = "datasets:\n- {shards: s.json, weight: 1}\n";
    static const char after[] = "datasets:\n- {shards: s.json, weight: 1}\n"
                                "- {shards: s.json, weight: 2}\n";
    static const char *const settings[] = {
        "threads=1 shuffle=window lanes=2 weights-changed limit=3",
        "threads=1 plan=none weights-changed limit=3"};
    write_dataset();
    write_file("before.yaml", before, strlen(before));
    write_file("after.yaml", after, strlen(after));
    for (size_t i = 0; i < SHF_COUNT_OF(settings); i++) {
        shf_options *options = options_of(settings[i]);
        shf_loader *loader;
        OK(shf_loader_open(&loader, "before.yaml", options, &fault));
        OK(read_keys(loader));
        OK(shf_loader_save(&state_to_restore, loader, &fault));
        shf_loader_free(loader);
        shf_options_free(options);
        starve(restore_and_read, "after.yaml", settings[i]);
        free(state_to_restore);
        state_to_restore = NULL;
    }
}

/* Publishes two shards into a replay buffer, and lists that. */
static shf_status produce(shf_source *source) {
    shf_context *context = shf_source_context(source);
    shf_writer *writer = NULL;
    shf_queue *queue = NULL;
    shf_sample *sample = NULL;
    shf_options *options;
    shf_status status = shf_options_new(
        &options,
        (const char *[]){"first-shard=auto", "retain=1", "max-count=1", "max-waiting=9", NULL},
        &fault);
    if (!status && !(status = shf_sample_new(&sample, "k", &fault)) &&
        !(status = shf_sample_set_real(sample, "npy", 1, &fault)))
        status = shf_writer_open(&writer, "q/a-%d.tar", options, &fault);
    for (int i = 0; i < 2 && !status; i++)
        status = shf_writer_write(writer, sample, &fault);
    if (!status && !(status = shf_queue_list(&queue, context, "q", &fault)))
        see(&shf_queue_total_of(queue, SHF_QUEUE_WAITING)->shards, sizeof(uint64_t));
    shf_queue_free(queue);
    shf_sample_free(sample);
    shf_writer_free(writer);
    shf_options_free(options);
    return status;
}

TEST(daemons_tables_and_nested_specs_survive_the_failure_of_any_allocation) {
    static const char spec[] =
        "options: {limit: 6, threads: 1}\nsplits:\n  a:\n"
        "  - {shards: mix.yaml, weight: 1, where: has(cls), exclude: txt, rename: [id=index]}\n"
        "  - {shards: w, mode: resample, weight: 1, fields: cls}\n";
    static const char table[] = "text,ids\n\"a,b\",\"[1, 2]\"\n";
    write_dataset();
    assert_int_equal(mkdir("w", 0777) || mkdir("q", 0777) || link("s-0.tar", "w/a.tar"), 0);
    write_file("t.yaml", spec, strlen(spec));
    /* Without memory to tell where a spec is from, it would count as remote. */
    starve(transform, "t.yaml", "rank=0 world-size=2 trust-remote-specs");
    write_file("q/b.tar._1_", "", 0);
    starve(produce, "s-0.tar", "threads=1");
    write_file("in/t.csv", table, strlen(table));
    starve(pack, "s-0.tar", "threads=1 include=^(t|0) array-field=ids");
}

int test_starving(void) {
    const struct CMUnitTest tests[] = {
        CASE(streaming_survives_the_failure_of_any_allocation),
        CASE(a_plan_survives_the_failure_of_any_allocation),
        CASE(transforms_survive_the_failure_of_any_allocation),
        CASE(packing_and_buckets_survive_the_failure_of_any_allocation),
        CASE(a_chain_of_ones_own_gives_the_rows_and_buckets_of_a_loader),
        CASE(views_and_joins_survive_the_failure_of_any_allocation),
        CASE(a_changed_mix_survives_the_failure_of_any_allocation),
        CASE(audio_survives_the_failure_of_any_allocation),
        CASE(daemons_tables_and_nested_specs_survive_the_failure_of_any_allocation),
        CASE(the_tools_survive_the_failure_of_any_allocation),
        CASE(requests_with_a_callbacks_credentials_survive_the_failure_of_any_allocation),
    };
    json_set_alloc_funcs(__wrap_malloc, free);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
