/* A resumed run equals an unbroken one: seeded cases over datasets, options and stopping points. */
#include "support.h"

#include "util/random.h"

static uint64_t case_key, draws;

static unsigned pick(unsigned bound) {
    return (unsigned)shf_random_below(case_key, draws++, bound);
}

#define ONE_OF(...)                                                                                \
    ((const char *[]){__VA_ARGS__})[pick(sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *))]

/* Uneven shards NAME-0.tar, ..., and the same as NAME-0.tgz, ... Returns the number of samples. */
static unsigned write_uneven(const char *name, unsigned shards) {
    unsigned total = 0;
    char path[32], key[32], filler[700] = {0};
    for (unsigned shard = 0; shard < shards; shard++) {
        unsigned count = 1 + pick(pick(3) ? 40 : 3);
        for (int packed = 0; packed < 2; packed++) {
            shf_writer *writer;
            shf_options *options = options_of("overwrite");
            snprintf(path, sizeof path, "%s-%%d.%s", name, packed ? "tgz" : "tar");
            OK(shf_options_set_number(options, "first-shard", shard, &fault));
            OK(shf_writer_open(&writer, path, options, &fault));
            for (unsigned i = total; i < total + count; i++) {
                shf_sample *sample;
                snprintf(key, sizeof key, "%s%u", name, i);
                OK(shf_sample_new(&sample, key, &fault));
                OK(shf_sample_set(sample, "cls", key + 1, strlen(key) - 1, &fault));
                OK(shf_sample_set(sample, "bin", filler, i * 97UL % sizeof filler, &fault));
                OK(shf_writer_write(writer, sample, &fault));
                shf_sample_free(sample);
            }
            OK(shf_writer_flush(writer, &fault));
            shf_writer_free(writer);
            shf_options_free(options);
        }
        total += count;
    }
    return total;
}

static void write_index(const char *source, const char *manifest) {
    shf_context *context = context_of("");
    shf_source *opened;
    OK(shf_source_open(&opened, context, source, &fault));
    OK(shf_index_write(opened, manifest, NULL, NULL, &fault));
    shf_source_free(opened);
    shf_context_free(context);
}

static void write_spec(const char *path, const char *a, const char *b, const char *rule) {
    shf_buf text = {0};
    if (rule)
        shf_buf_printf(
            &text,
            "exhausted: %s\ndatasets: [{shards: '%s', weight: 2}, {shards: '%s', weight: 1}]", rule,
            a, b);
    else
        shf_buf_printf(&text, "datasets: [{shards: '%s'}, {shards: '%s'}]", a, b);
    write_file(path, text.data, text.size);
    shf_buf_free(&text);
}

static unsigned write_sources(void) {
    static const char picky[] =
        "datasets: [{shards: 'a-*.tar', choose: 4}, {shards: 'b-*.tgz', resample: 5}]";
    unsigned total = write_uneven("a", 7);
    write_uneven("b", 2);
    write_index("a-*.tar", "a.json");
    write_index("a-*.tgz", "z.json");
    write_index("b-*.tar", "b.json");
    write_file("picky.yaml", picky, strlen(picky));
    write_spec("stop.yaml", "a-*.tar", "b-*.tgz", "stop");
    write_spec("repeat.yaml", "a-*.tar", "b-*.tar", "repeat");
    write_spec("continue.yaml", "a-*.tgz", "b-*.tar", "continue");
    write_spec("plain.yml", "a.json", "b.json", NULL);
    write_spec("stop.yml", "a.json", "b.json", "stop");
    write_spec("repeat.yml", "a.json", "b.json", "repeat");
    write_spec("continue.yml", "a.json", "b.json", "continue");
    return total;
}

static bool keep_most(const shf_sample *sample, void *user) {
    (void)user;
    return number_of(sample) % 5 != 1;
}

static shf_status skip_or_fail_some(shf_sample *sample, void *user, shf_error *err) {
    (void)user;
    unsigned number = number_of(sample);
    return number % 7 == 3    ? SHF_SKIP
           : number % 11 == 4 ? shf_error_set(err, SHF_ERR_FORMAT, "bad")
                              : SHF_OK;
}

typedef struct resume_case {
    const char *source;
    shf_buf settings;
    bool filters, maps;
} resume_case;

/* Threads and read-ahead differ from one loader to the next. */
static shf_loader *open_loader(const resume_case *self) {
    char settings[512];
    snprintf(settings, sizeof settings, "%s on-error=skip empty-check=false %s",
             self->settings.data, ONE_OF("threads=1", "threads=2", "threads=3 prefetch=3000"));
    shf_loader *loader = loader_of(self->source, settings);
    OK(shf_loader_set_filter(loader, self->filters ? keep_most : NULL, NULL, &fault));
    OK(shf_loader_set_map(loader, self->maps ? skip_or_fail_some : NULL, NULL, &fault));
    return loader;
}

static shf_loader *reopen(shf_loader *old, const resume_case *self) {
    char *state;
    OK(shf_loader_save(&state, old, &fault));
    shf_loader_free(old);
    shf_loader *loader = open_loader(self);
    OK(shf_loader_restore(loader, state, &fault));
    free(state);
    return loader;
}

static void log_batch(shf_buf *log, shf_batch *batch) {
    for (size_t i = 0; i < shf_batch_sample_count(batch); i++) {
        const shf_sample *sample = shf_batch_sample(batch, i);
        shf_buf_printf(log, "%s%s ", shf_sample_is_padding(sample) ? "+" : "",
                       shf_sample_key(sample));
    }
    shf_batch_free(batch);
}

/* Three epochs. At every point between two calls, it stops with a chance of 1 in `rarity`. */
static void run_epochs(shf_buf *log, const resume_case *self, unsigned rarity) {
    shf_loader *loader = open_loader(self);
    for (unsigned ends = 0, ended = 0; ends < 3;) {
        for (unsigned stops = 0;
             rarity && stops < 2 &&
             !pick(ended || stops || !shf_loader_batch_count(loader) ? 2 : rarity);
             stops++)
            loader = reopen(loader, self);
        if (ended) {
            OK(shf_loader_next_epoch(loader, &fault));
            ends++;
            ended = 0;
            continue;
        }
        shf_batch *batch;
        shf_buf_printf(log, "\n%u.%u: ", (unsigned)shf_loader_epoch(loader),
                       (unsigned)shf_loader_batch_count(loader));
        shf_status status = shf_loader_next(&batch, loader, &fault);
        if ((ended = status != SHF_OK))
            ENDS(status);
        else
            log_batch(log, batch);
    }
    shf_loader_free(loader);
}

static void check_resumes(resume_case *self) {
    shf_buf whole = {0}, broken = {0};
    unsigned ranks = 1 + pick(3), workers = 1 + !pick(3);
    shf_buf_printf(&self->settings, " seed=%u epoch=%u world-size=%u rank=%u", pick(99), pick(3),
                   ranks, pick(ranks));
    shf_buf_printf(&self->settings, " workers=%u worker=%u batch-size=%u", workers, pick(workers),
                   pick(4) ? pick(9) : 0);
    shf_buf_printf(&self->settings, " uneven=%s", ONE_OF("auto", "exact", "drop", "pad"));
    self->filters = !pick(3);
    self->maps = !pick(3);
    run_epochs(&whole, self, 0);
    run_epochs(&broken, self, 2 + pick(20));
    if (strcmp(whole.data, broken.data) != 0)
        print_error("%s %s filter %d map %d\n", self->source, self->settings.data, self->filters,
                    self->maps);
    assert_string_equal(broken.data, whole.data);
    shf_buf_free(&whole);
    shf_buf_free(&broken);
    shf_buf_free(&self->settings);
}

static unsigned cases(void) {
    const char *more = getenv("SHARDFEED_TEST_CASES");
    return more ? (unsigned)strtoul(more, NULL, 10) : 120;
}

TEST(a_stream_resumes_exactly_wherever_it_stops) {
    for (unsigned i = 0; i < cases(); i++) {
        case_key = i;
        draws = 0;
        if (i % 40 == 0)
            write_sources();
        resume_case self = {.source = ONE_OF("a-*.tar", "a-*.tar", "a-*.tgz", "picky.yaml",
                                             "stop.yaml", "repeat.yaml", "continue.yaml")};
        shf_buf_printf(&self.settings, "%s",
                       ONE_OF("shuffle=none", "interleave=3", "shuffle=window shuffle-buffer=200K",
                              "shuffle=window shuffle-buffer=20K",
                              "shuffle=window shuffle-buffer=4K interleave=2"));
        shf_buf_printf(&self.settings, " %s",
                       ONE_OF("seed=0", "seed=0", "epoch-size=101", "repeat limit=60", "resample=4",
                              "resample=endless limit=45", "limit=23"));
        check_resumes(&self);
    }
}

static const char *pick_order(const char *source) {
    return ONE_OF("shuffle=none", "shuffle=window", "shuffle=window lanes=6 shuffle-buffer=60K",
                  *source == 'z' ? "shuffle=window lanes=2 shuffle-buffer=2K" : "shuffle=global");
}

#define ANY_PLANNED                                                                                \
    ONE_OF("a.json", "a.json", "z.json", "plain.yml", "stop.yml", "repeat.yml", "continue.yml")

TEST(a_plan_resumes_exactly_wherever_it_stops) {
    for (unsigned i = 0; i < cases(); i++) {
        case_key = ~(uint64_t)i;
        draws = 0;
        if (i % 40 == 0)
            write_sources();
        resume_case self = {.source = ANY_PLANNED};
        shf_buf_printf(&self.settings, "%s", pick_order(self.source));
        shf_buf_printf(&self.settings, " %s",
                       ONE_OF("seed=0", "seed=0", "epoch-size=101", "repeat limit=61", "limit=23"));
        check_resumes(&self);
    }
}

/* One job's loaders, for every rank and worker. */
typedef struct job {
    shf_loader *loaders[24];
    unsigned ranks, workers, turn;
} job;

static job start_job(const char *source, const char *settings, unsigned ranks, unsigned workers,
                     unsigned global, const char *state) {
    job self = {.ranks = ranks, .workers = workers};
    char all[256];
    for (unsigned i = 0; i < ranks * workers; i++) {
        snprintf(all, sizeof all,
                 "%s threads=%u world-size=%u rank=%u workers=%u worker=%u batch-size=%u", settings,
                 1 + pick(2), ranks, i % ranks, workers, i / ranks, global / ranks);
        self.loaders[i] = loader_of(source, all);
        if (state)
            OK(shf_loader_restore(self.loaders[i], state, &fault));
    }
    return self;
}

static int by_value(const void *a, const void *b) {
    return strcmp(a, b);
}

/* Logs the real samples of up to so many global batches, sorted within each. */
static void run_job(shf_buf *log, job *self, unsigned batches) {
    for (; batches; batches--) {
        char keys[64][8];
        size_t count = 0, sizes[12] = {0};
        unsigned worker = self->turn++ % self->workers;
        for (unsigned rank = 0; rank < self->ranks; rank++) {
            shf_batch *batch;
            shf_status status =
                shf_loader_next(&batch, self->loaders[worker * self->ranks + rank], &fault);
            assert_false(shf_failed(status));
            sizes[rank] = status ? 0 : shf_batch_sample_count(batch);
            assert_int_equal(sizes[rank], sizes[0]);
            for (size_t i = 0; i < sizes[rank]; i++)
                if (!shf_sample_is_padding(shf_batch_sample(batch, i)))
                    snprintf(keys[count++], sizeof *keys, "%s",
                             shf_sample_key(shf_batch_sample(batch, i)));
            shf_batch_free(batch);
        }
        if (!count)
            return;
        qsort(keys, count, sizeof *keys, by_value);
        for (size_t i = 0; i < count; i++)
            shf_buf_printf(log, "%s ", keys[i]);
        shf_buf_add_text(log, "| ");
    }
}

/* Checks that all ranks have one small state, and returns it. */
static char *stop_job(job *self) {
    char *first = NULL, *state;
    for (unsigned i = 0; i < self->ranks * self->workers; i++) {
        OK(shf_loader_save(&state, self->loaders[i], &fault));
        assert_true(strlen(state) < 1024);
        if (first && i < self->ranks)
            assert_string_equal(state, first);
        free(first ? state : NULL);
        first = first ? first : state;
        shf_loader_free(self->loaders[i]);
    }
    return first;
}

TEST(four_ranks_then_three_then_six_see_the_global_batches_of_one) {
    write_sources();
    for (unsigned i = 0; i < cases() / 2; i++) {
        case_key = 1000 + i;
        draws = 0;
        shf_buf settings = {0}, whole = {0}, broken = {0};
        const char *source = ANY_PLANNED;
        unsigned global = 12 * (1 + pick(2));
        shf_buf_printf(&settings, "seed=%u %s", i, pick_order(source));
        shf_buf_printf(&settings, " epoch=%u %s", pick(3), ONE_OF("uneven=pad", "epoch-size=333"));
        job one = start_job(source, settings.data, 1, 1, global, NULL);
        run_job(&whole, &one, 1000);
        free(stop_job(&one));
        char *saved = NULL;
        for (unsigned segment = 0; segment < 3; segment++) {
            unsigned workers = 1 + pick(2);
            job many = start_job(source, settings.data, (unsigned[]){4, 3, 6}[segment], workers,
                                 global, saved);
            run_job(&broken, &many, segment == 2 ? 1000 : workers * pick(3));
            free(saved);
            saved = stop_job(&many);
        }
        assert_string_equal(broken.data, whole.data);
        free(saved);
        shf_buf_free(&settings);
        shf_buf_free(&whole);
        shf_buf_free(&broken);
    }
}

TEST(no_sample_is_lost_or_repeated_when_the_global_batch_changes) {
    unsigned total = write_sources();
    for (unsigned i = 0; i < cases() / 4; i++) {
        case_key = 2000 + i;
        draws = 0;
        shf_buf log = {0};
        const char *source = ONE_OF("a.json", "z.json"), *settings = pick_order(source);
        char *saved = NULL, key[16];
        for (unsigned segment = 0; segment < 4; segment++) {
            unsigned ranks = 1 + pick(7);
            job many = start_job(source, settings, ranks, 1, ranks * (1 + pick(5)), saved);
            run_job(&log, &many, segment == 3 ? 1000 : pick(4));
            free(saved);
            saved = stop_job(&many);
        }
        for (unsigned number = 0; number < total; number++) {
            snprintf(key, sizeof key, "a%u ", number);
            assert_int_equal(count_words(log.data, key), 1);
        }
        free(saved);
        shf_buf_free(&log);
    }
}

TEST(the_length_the_ids_and_the_lookup_agree_with_the_loader) {
    unsigned total = write_sources();
    shf_context *context = context_of("shuffle=window batch-size=5 world-size=3 rank=2 epoch=4");
    shf_source *source;
    shf_loader *loader;
    shf_plan *plan;
    shf_lookup *lookup;
    shf_length length, seen = {0};
    shf_sample *fetched;
    shf_sample_id ids[5];
    size_t count;
    OK(shf_source_open(&source, context, "a.json", &fault));
    OK(shf_loader_new(&loader, source, &fault));
    OK(shf_plan_new(&plan, source, &fault));
    OK(shf_lookup_new(&lookup, source, &fault));
    assert_int_equal(shf_plan_length(plan), total);
    for (shf_batch *batch; !shf_loader_next(&batch, loader, &fault); shf_batch_free(batch)) {
        OK(shf_plan_batch(ids, &count, plan, 4, seen.batches++, 2, &fault));
        for (size_t i = 0; i < count; i++) {
            const shf_sample *sample = shf_batch_sample(batch, i);
            assert_int_equal(ids[i].number, number_of(sample));
            assert_int_equal(ids[i].shard, shf_shard_ordinal(shf_sample_shard(sample)));
            assert_int_equal(ids[i].ordinal, shf_sample_ordinal(sample));
            OK(shf_lookup_read(&fetched, lookup, ids[i].number, &fault));
            assert_string_equal(shf_sample_key(fetched), shf_sample_key(sample));
            shf_sample_free(fetched);
        }
        seen.samples += shf_batch_sample_count(batch);
        seen.padding += shf_batch_sample_count(batch) - count;
    }
    ENDS(shf_plan_batch(ids, &count, plan, 4, seen.batches, 2, &fault));
    assert_true(shf_loader_length(&length, loader));
    assert_memory_equal(&length, &seen, sizeof seen);
    FAILS(shf_lookup_read(&fetched, lookup, total, &fault), SHF_ERR_USAGE, "there is no sample");
    shf_lookup_free(lookup);
    shf_plan_free(plan);
    shf_loader_free(loader);
    shf_source_free(source);
    shf_context_free(context);
}

static bool keep_none(const shf_sample *sample, void *user) {
    (void)user;
    return !sample;
}

TEST(a_plan_that_keeps_nothing_is_an_error_and_not_a_loop) {
    write_sources();
    const char *const settings[] = {"repeat", "uneven=pad batch-size=4", "repeat exclude=."};
    for (size_t i = 0; i < SHF_COUNT_OF(settings); i++) {
        shf_batch *batch;
        shf_loader *loader = loader_of("a.json", settings[i]);
        OK(shf_loader_set_filter(loader, keep_none, NULL, &fault));
        FAILS(shf_loader_next(&batch, loader, &fault), SHF_ERR_EMPTY, "check");
        shf_loader_free(loader);
    }
}

TEST(a_failed_restore_leaves_the_loader_as_it_was_and_set_epoch_keeps_a_good_one) {
    write_shards("s", 2, 3);
    char *saved;
    shf_sample *sample;
    shf_loader *loader = loader_of("s-*.tar", "");
    OK(shf_loader_next_sample(&sample, loader, &fault));
    shf_sample_free(sample);
    OK(shf_loader_save(&saved, loader, &fault));
    FAILS(shf_loader_restore(loader, "{}", &fault), SHF_ERR_FORMAT, "not a saved state");
    assert_string_equal(drain_epoch(loader), "s1 s2 s3 s4 s5 ");
    OK(shf_loader_restore(loader, saved, &fault));
    OK(shf_loader_set_epoch(loader, 0, &fault));
    assert_string_equal(drain_epoch(loader), "s1 s2 s3 s4 s5 ");
    OK(shf_loader_set_epoch(loader, 0, &fault));
    assert_string_equal(drain_epoch(loader), "s0 s1 s2 s3 s4 s5 ");
    shf_loader_free(loader);
    free(saved);
}

/* Yields each sample twice, so that it buffers a copy between calls. */
static shf_status yield_twice(void **item, shf_iter *upstream, void *user, shf_error *err) {
    shf_sample **held = user;
    *item = *held;
    *held = NULL;
    if (*item)
        return SHF_OK;
    shf_status status = shf_iter_next_sample((shf_sample **)item, upstream, err);
    return status ? status : shf_sample_copy(held, *item, err);
}

static void drop_held(void *user) {
    shf_sample_free(*(shf_sample **)user);
    *(shf_sample **)user = NULL;
}

static const char *save_twice(void *user) {
    return *(shf_sample **)user ? NULL : "";
}

static shf_status restore_twice(const char *text, void *user, shf_error *err) {
    (void)user;
    return *text ? shf_error_set(err, SHF_ERR_FORMAT, "not ours") : SHF_OK;
}

static shf_iter *own_chain(shf_context *context, shf_sample **held, bool saves) {
    shf_stage stage = {sizeof stage, SHF_KIND_SAMPLES,          yield_twice,
                       drop_held,    saves ? save_twice : NULL, saves ? restore_twice : NULL};
    shf_iter *iter = shards_in(context, "s-*.tar");
    OK(shf_iter_resample(&iter, 4, 0, &fault));
    OK(shf_iter_read(&iter, &fault));
    OK(shf_iter_add(&iter, &stage, (void *)held, &fault));
    OK(shf_iter_shuffle(&iter, 1000, 0, &fault));
    return iter;
}

TEST(a_chain_with_a_stage_of_ones_own_resumes_at_every_sample) {
    write_shards("s", 3, 4);
    shf_context *context = context_of("threads=2");
    shf_sample *held = NULL, *sample;
    char *saved;
    const char *rest = drain(own_chain(context, &held, true));
    for (unsigned stop = 0; *rest; stop++, rest = strchr(rest, ' ') + 1) {
        shf_iter *iter = own_chain(context, &held, true);
        for (unsigned i = 0; i < stop; i++, shf_sample_free(sample))
            OK(shf_iter_next_sample(&sample, iter, &fault));
        OK(shf_iter_save(&saved, iter, &fault));
        shf_iter_free(iter);
        OK(shf_iter_restore(iter = own_chain(context, &held, true), saved, &fault));
        assert_string_equal(drain(iter), rest);
        free(saved);
    }
    shf_iter *iter = own_chain(context, &held, false);
    FAILS(shf_iter_save(&saved, iter, &fault), SHF_ERR_UNSUPPORTED, "`save` and `restore`");
    shf_iter_free(iter);
    shf_context_free(context);
}

static shf_status change_nothing(shf_sample *sample, void *user, shf_error *err) {
    (void)sample, (void)user, (void)err;
    return SHF_OK;
}

static shf_iter *filtered_shuffle(shf_context *context, bool maps) {
    shf_iter *iter = shards_in(context, "s-{0..5}.tar");
    OK(shf_iter_read(&iter, &fault));
    OK(shf_iter_filter(&iter, keep_most, NULL, &fault));
    if (maps)
        OK(shf_iter_map(&iter, change_nothing, NULL, &fault));
    OK(shf_iter_shuffle(&iter, 1 << 20, 0, &fault));
    return iter;
}

TEST(a_shuffle_after_a_filter_and_a_map_does_not_reopen_finished_shards) {
    enum { SHARDS = 6, SAMPLES_EACH = 3 };
    shf_context *context = context_of("threads=2 interleave=2");
    write_shards("s", SHARDS, SAMPLES_EACH);
    char *whole = strdup(drain(filtered_shuffle(context, false))), *saved, path[16];
    const char *rest = whole;
    for (unsigned stop = 0; *rest; stop++, rest = strchr(rest, ' ') + 1) {
        shf_iter *iter = filtered_shuffle(context, true);
        shf_sample *sample;
        for (unsigned i = 0; i < stop; i++, shf_sample_free(sample))
            OK(shf_iter_next_sample(&sample, iter, &fault));
        OK(shf_iter_save(&saved, iter, &fault));
        shf_iter_free(iter);

        bool needed[SHARDS] = {0};
        for (const char *key = rest; *key; key = strchr(key, ' ') + 1)
            needed[strtoul(key + 1, NULL, 10) / SAMPLES_EACH] = true;
        for (unsigned shard = 0; shard < SHARDS; shard++) {
            snprintf(path, sizeof path, "s-%u.tar", shard);
            if (!needed[shard])
                assert_int_equal(remove(path), 0);
        }
        iter = filtered_shuffle(context, true);
        OK(shf_iter_restore(iter, saved, &fault));
        assert_string_equal(drain(iter), rest);
        free(saved);
        for (unsigned shard = 0; shard < SHARDS; shard++) {
            snprintf(path, sizeof path, "s-%u.tar", shard);
            assert_int_equal(remove(path) == 0, needed[shard]);
        }
        write_shards("s", SHARDS, SAMPLES_EACH);
    }
    free(whole);
    shf_context_free(context);
}

int test_resume(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_stream_resumes_exactly_wherever_it_stops),
        CASE(a_plan_resumes_exactly_wherever_it_stops),
        CASE(four_ranks_then_three_then_six_see_the_global_batches_of_one),
        CASE(no_sample_is_lost_or_repeated_when_the_global_batch_changes),
        CASE(the_length_the_ids_and_the_lookup_agree_with_the_loader),
        CASE(a_plan_that_keeps_nothing_is_an_error_and_not_a_loop),
        CASE(a_failed_restore_leaves_the_loader_as_it_was_and_set_epoch_keeps_a_good_one),
        CASE(a_chain_with_a_stage_of_ones_own_resumes_at_every_sample),
        CASE(a_shuffle_after_a_filter_and_a_map_does_not_reopen_finished_shards),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
