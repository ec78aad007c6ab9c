/* Options, errors, text and random numbers. */
#include "support.h"

#include "util/error.h"
#include "util/random.h"
#include "util/text/json_reader.h"
#include "util/text/redact.h"

TEST(values_are_read_as_people_write_them) {
    static const struct {
        const char *name, *text;
        uint64_t value;
    } rows[] = {
        {"shuffle-buffer", "512M", 512 << 20},
        {"shuffle_buffer", "10G", (uint64_t)10 << 30},
        {"shuffle-buffer", "1e9", 1000000000},
        {"shuffle-buffer", "1.5 GiB", (uint64_t)3 << 29},
        {"shuffle-buffer", "64kB", 64000},
        {"epoch-size", "1.28M", 1280000},
        {"epoch-size", "none", UINT64_MAX},
        {"seed", "18446744073709551614", UINT64_MAX - 1},
        {"seed", "010", 10},
        {"poll", "0.25", 250000000},
        {"timeout", "2m", 120000000000},
        {"timeout", "1e12", (uint64_t)1 << 62},
        {"repeat", "Yes", 1},
        {"on-error", "skip", 2},
    };
    shf_options *options = options_of("");
    for (size_t i = 0; i < SHF_COUNT_OF(rows); i++) {
        OK(shf_options_set(options, rows[i].name, rows[i].text, &fault));
        assert_int_equal(shf_options_get_number(options, rows[i].name), rows[i].value);
    }
    shf_options_free(options);
}

TEST(a_bad_value_is_refused_and_changes_nothing) {
    static const char *const bad[] = {"", "-1", "1.5", "12x", "0x10", "nan", "1e99", "5 5", "1KiB"};
    shf_options *options = options_of("batch-size=7");
    for (size_t i = 0; i < SHF_COUNT_OF(bad); i++) {
        FAILS(shf_options_set(options, "batch-size", bad[i], &fault), SHF_ERR_USAGE,
              "`batch-size`");
        assert_int_equal(shf_options_get_number(options, "batch-size"), 7);
    }
    FAILS(shf_options_set(options, "threads", "0", &fault), SHF_ERR_USAGE, "at least 1");
    FAILS(shf_options_set(options, "shuffle", "true", &fault), SHF_ERR_USAGE, "none|window|global");
    FAILS(shf_options_set(options, "batchsize", "1", &fault), SHF_ERR_USAGE, "mean `batch-size`");
    OK(shf_options_set(options, "batch-size", NULL, &fault));
    assert_null(shf_options_get(options, "batch-size"));
    shf_options_free(options);
}

TEST(every_default_is_a_valid_value) {
    shf_options *options = options_of("");
    const shf_option_info *info;
    for (size_t i = 0; (info = shf_option_at(i)); i++)
        OK(shf_options_set(options, info->name, info->default_value, &fault));
    shf_options_free(options);
}

TEST(a_permutation_hits_every_index_once) {
    for (uint64_t count = 1; count < 1100; count += 1 + count / 8) {
        bool seen[1100] = {false};
        for (uint64_t i = 0; i < count; i++) {
            uint64_t place = shf_permute(count * 77, i, count);
            assert_true(place < count && !seen[place]);
            seen[place] = true;
        }
    }
}

TEST(small_permutations_are_equally_likely) {
    unsigned counts[256] = {0}, kinds = 0;
    for (uint64_t seed = 0; seed < 24000; seed++) {
        uint64_t code = 0;
        for (uint64_t i = 0; i < 4; i++)
            code = code * 4 + shf_permute(shf_random_key(seed, SHF_FOR_SHARD_ORDER, 0), i, 4);
        counts[code]++;
    }
    for (size_t i = 0; i < 256; i++)
        if (counts[i]) {
            assert_in_range(counts[i], 880, 1120);
            kinds++;
        }
    assert_int_equal(kinds, 24);
}

TEST(secrets_are_left_out_of_urls_and_commands) {
    static const char *const rows[][2] = {
        {"https://h/a.tar?sig=SECRET", "https://h/a.tar?***"},
        {"https://me:SE@CRET@h/a@b.tar", "https://***@h/a@b.tar"},
        {"c#/what?.tar", "c#/what?.tar"},
        {"pipe:curl -sfL 'https://h/a?x=SECRET' | cat", "pipe:curl -sfL 'https://h/a?***' | cat"},
        {"pipe:curl -H \"Authorization: Bearer SECRET\" h", "pipe:curl -H *** h"},
        {"pipe:curl -sH 'X: SECRET' -ume:SECRET h", "pipe:curl -sH *** -u*** h"},
        {"pipe:HF_TOKEN='A SECRET' get --password SECRET x",
         "pipe:HF_TOKEN=*** get --password *** x"},
        {"pipe:ssh h 'wget --header=X:SECRET u'", "pipe:ssh h 'wget --header=*** u'"},
        {"pipe:cat keys/token.tar", "pipe:cat keys/token.tar"},
    };
    for (size_t i = 0; i < SHF_COUNT_OF(rows); i++) {
        char out[256];
        shf_redact(out, sizeof out, rows[i][0]);
        assert_string_equal(out, rows[i][1]);
    }
}

TEST(escaping_never_cuts_inside_a_character) {
    const char *text = "a\xC3\xA9\x1B\xFF\"\xE2\x80\xAE";
    char out[64];
    shf_text_escape(out, sizeof out, text, SHF_ESCAPE_TERMINAL);
    assert_string_equal(out, "a\xC3\xA9\\x1b\\xff\"\\xe2\\x80\\xae");
    shf_text_escape(out, sizeof out, text, SHF_ESCAPE_JSON);
    assert_string_equal(out, "a\xC3\xA9\\u001b\\udcff\\\"\\u202e");
    assert_int_equal(shf_text_escape(out, 3, text, SHF_ESCAPE_LINE), strlen(text));
    assert_string_equal(out, "a");
}

TEST(long_names_do_not_push_the_remedy_out_of_a_message) {
    char name[5000];
    memset(name, '\x01', sizeof name);
    memcpy(name + sizeof name - 9, "-end.jpg", 9);
    shf_error_set(&fault, SHF_ERR_FORMAT, "the remedy");
    shf_error_locate(&fault, name, 512, name);
    assert_true(shf_ends_with(fault.message, "-end.jpg': the remedy"));
    assert_null(strchr(fault.message, '\x01'));
    assert_int_equal(fault.offset, 512);
}

TEST(json_members_are_pulled_in_order_with_their_names_unescaped) {
    const char *text = "{\"a\": [1, {\"n\": 2}], \"\\u006e\": 1.2e1, \"z\": null}";
    shf_json_reader reader;
    shf_json_reader_init(&reader, text, strlen(text), SHF_JSON_STRICT, NULL);
    shf_json_reader_enter(&reader, '{', "it");
    assert_true(shf_json_reader_member(&reader) && shf_json_reader_key_is(&reader, "a"));
    shf_json_reader_skip(&reader);
    assert_true(shf_json_reader_member(&reader) && shf_json_reader_key_is(&reader, "n"));
    assert_int_equal(shf_json_reader_count(&reader, 12, "n"), 12);
    assert_true(shf_json_reader_member(&reader) && shf_json_reader_null(&reader));
    assert_false(shf_json_reader_member(&reader));
    assert_int_equal(shf_json_reader_end(&reader), SHF_OK);
}

/* The offset of the error in `text`, or -1. */
static ptrdiff_t json_error_offset(const char *text, shf_json_dialect dialect) {
    shf_json_reader reader;
    shf_json_reader_init(&reader, text, strlen(text), dialect, NULL);
    shf_json_reader_skip(&reader);
    return shf_json_reader_end(&reader) ? reader.at - text : -1;
}

TEST(each_json_dialect_stops_at_its_first_error) {
    static const struct {
        const char *text;
        ptrdiff_t strict, lenient;
    } cases[] = {{"[NaN, -Infinity, -0.5e+3]", -1, -1},
                 {"[1,]", 3, -1},
                 {"{\"a\": 1, }", 9, -1},
                 {"[01]", 2, -1},
                 {"\"a\tb\"", 2, -1},
                 {"\"\\q\"", 1, -1},
                 {"\"\xff\"", 1, -1},
                 {"{\"\\u0000\": 1}", -1, 2},
                 {"[1 2]", 3, 3},
                 {"{\"a\" 1}", 5, 5},
                 {"[\"a", 3, 3},
                 {"{} x", 3, 3},
                 {"", 0, 0}};
    for (size_t i = 0; i < SHF_COUNT_OF(cases); i++) {
        assert_int_equal(json_error_offset(cases[i].text, SHF_JSON_STRICT), cases[i].strict);
        assert_int_equal(json_error_offset(cases[i].text, SHF_JSON_LENIENT), cases[i].lenient);
    }
    char deep[1000] = {0};
    memset(deep, '[', sizeof deep - 1);
    assert_int_equal(json_error_offset(deep, SHF_JSON_STRICT), 513);
    assert_int_equal(json_error_offset(deep, SHF_JSON_LENIENT), 64);
}

TEST(half_a_surrogate_pair_is_replaced_in_data_and_is_a_byte_in_a_name) {
    const char *text = "\"\\ud83d\\ude00\\udce9\"";
    for (shf_json_dialect dialect = SHF_JSON_STRICT; dialect <= SHF_JSON_LENIENT; dialect++) {
        bool strict = dialect == SHF_JSON_STRICT;
        shf_json_reader reader;
        shf_buf out = {0};
        shf_json_reader_init(&reader, text, strlen(text), dialect, NULL);
        shf_json_reader_text(&reader, &out, "it");
        assert_int_equal(shf_json_reader_end(&reader), SHF_OK);
        assert_string_equal(out.data,
                            strict ? "\xF0\x9F\x98\x80\xEF\xBF\xBD" : "\xF0\x9F\x98\x80\xE9");
        assert_int_equal(reader.replaced_surrogate, strict);
        shf_buf_free(&out);
    }
}

TEST(fields_can_be_set_replaced_and_removed) {
    shf_sample *sample, *copy;
    char name[16];
    OK(shf_sample_new(&sample, "k", &fault));
    for (int i = 0; i < 30; i++) {
        snprintf(name, sizeof name, "f%d", i);
        OK(shf_sample_set(sample, name, name, strlen(name), &fault));
    }
    const shf_field *own = shf_sample_find(sample, "f12");
    OK(shf_sample_set(sample, own->name, own->data, 2, &fault));
    assert_true(shf_sample_remove(sample, "f0"));
    assert_false(shf_sample_remove(sample, "f0"));
    OK(shf_sample_copy(&copy, sample, &fault));
    shf_sample_free(sample);
    assert_int_equal(shf_sample_field_count(copy), 29);
    assert_string_equal(shf_sample_field(copy, 11)->name, "f12");
    assert_string_equal(shf_sample_field(copy, 11)->data, "f1");
    assert_null(shf_sample_field(copy, 29));
    shf_sample_free(copy);
}

int test_base(void) {
    const struct CMUnitTest tests[] = {
        CASE(values_are_read_as_people_write_them),
        CASE(a_bad_value_is_refused_and_changes_nothing),
        CASE(every_default_is_a_valid_value),
        CASE(a_permutation_hits_every_index_once),
        CASE(small_permutations_are_equally_likely),
        CASE(secrets_are_left_out_of_urls_and_commands),
        CASE(escaping_never_cuts_inside_a_character),
        CASE(long_names_do_not_push_the_remedy_out_of_a_message),
        CASE(json_members_are_pulled_in_order_with_their_names_unescaped),
        CASE(each_json_dialect_stops_at_its_first_error),
        CASE(half_a_surrogate_pair_is_replaced_in_data_and_is_a_byte_in_a_name),
        CASE(fields_can_be_set_replaced_and_removed),
    };
    return cmocka_run_group_tests_name("base", tests, NULL, NULL);
}
