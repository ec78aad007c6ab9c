/* The tar walker, against libarchive and against damage. */
#include "support.h"

#include "core/context.h"
#include "tar/formats/archive.h"
#include "tar/formats/header.h"
#include "util/text/text.h"

#include <archive.h>
#include <archive_entry.h>

typedef struct dice {
    uint64_t key, rolls;
} dice;

static size_t roll(dice *d, size_t bound) {
    return shf_random_below(d->key, d->rolls++, bound);
}

static void random_name(dice *d, shf_buf *name, unsigned number) {
    static const size_t lengths[] = {1, 8, 60, 88, 89, 90, 91, 140, 240, 300};
    shf_buf_cut(name, 0);
    for (size_t i = 0, length = lengths[roll(d, SHF_COUNT_OF(lengths))]; i < length; i++)
        shf_buf_add_text(name, i % 37 == 36 ? "/" : roll(d, 200) ? "n" : "\xE6\x97\xA5");
    shf_buf_printf(name, "%06u.bin", number);
}

static void add_random_entry(dice *d, struct archive *out, const char *name) {
    static const size_t sizes[] = {0, 1, 511, 512, 513, 4095, 4096, 20000, 70001, 300000, 600001};
    static const unsigned types[] = {AE_IFDIR, AE_IFLNK, AE_IFIFO, AE_IFCHR};
    struct archive_entry *entry = archive_entry_new();
    unsigned type = roll(d, 5) ? AE_IFREG : types[roll(d, SHF_COUNT_OF(types))];
    size_t size = type == AE_IFREG ? sizes[roll(d, SHF_COUNT_OF(sizes))] : 0;
    archive_entry_copy_pathname(entry, name);
    archive_entry_set_filetype(entry, type);
    archive_entry_set_size(entry, (la_int64_t)size);
    archive_entry_set_mtime(entry, (time_t)roll(d, 1 << 30), roll(d, 2) ? 0 : 12345);
    if (type == AE_IFLNK)
        archive_entry_copy_symlink(entry, name);
    if (!roll(d, 8))
        archive_entry_xattr_add_entry(entry, "user.note", "a\nb=c\0d", 7);
    if (size > 8192 && !roll(d, 3)) {
        archive_entry_sparse_add_entry(entry, 512, 1024);
        archive_entry_sparse_add_entry(entry, 4096, (la_int64_t)roll(d, 4000) + 1);
    }
    /* A format that cannot hold this entry refuses it, and the archive goes on without it. */
    if (archive_write_header(out, entry) >= ARCHIVE_WARN) {
        uint64_t *data = calloc(size / 8 + 1, 8);
        for (size_t i = 0; i <= size / 8; i++)
            data[i] = shf_random_at(d->key, d->rolls++);
        archive_write_data(out, data, size);
        free(data);
    }
    archive_entry_free(entry);
}

static void write_random_archive(dice *d) {
    static const char *const formats[] = {"v7tar", "ustar", "gnutar", "pax", "paxr"};
    static const char *const filters[] = {"gzip", "zstd", "lz4"};
    struct archive *out = archive_write_new();
    shf_buf name = {0};
    archive_write_set_format_by_name(out, formats[roll(d, SHF_COUNT_OF(formats))]);
    if (!roll(d, 4))
        archive_write_add_filter_by_name(out, filters[roll(d, SHF_COUNT_OF(filters))]);
    archive_write_set_bytes_in_last_block(out, 1);
    unlink("a.tar");
    assert_int_equal(archive_write_open_filename(out, "a.tar"), ARCHIVE_OK);
    for (unsigned i = 0, count = (unsigned)roll(d, 24); i < count; i++) {
        random_name(d, &name, i);
        add_random_entry(d, out, name.data);
    }
    assert_int_equal(archive_write_free(out), ARCHIVE_OK);
    shf_buf_free(&name);
}

static void compare_payload(dice *d, shf_archive *ours, struct archive *theirs) {
    size_t size = ours->member.size;
    char *expected = calloc(size + 1, 1), *copied = malloc(size + 1);
    const char *data = copied;
    void *block = NULL;
    assert_true(archive_read_data(theirs, expected, size) >= 0);
    shf_status status = roll(d, 2) ? ours->ops->lend(ours, &block, &data, &fault) : SHF_SKIP;
    OK(status == SHF_SKIP ? ours->ops->read(ours, copied, &fault) : status);
    assert_int_equal(memcmp(data, expected, size), 0);
    shf_block_free(block);
    free(expected);
    free(copied);
}

/* Returns how many members there were. */
static size_t compare_with_libarchive(dice *d, shf_io *io) {
    struct archive *theirs = archive_read_new();
    struct archive_entry *entry;
    shf_archive *ours;
    size_t count = 0;
    archive_read_support_format_tar(theirs);
    archive_read_support_filter_all(theirs);
    assert_int_equal(archive_read_open_filename(theirs, "a.tar", 65536), ARCHIVE_OK);
    OK(shf_archive_open(&ours, io, roll(d, 4) ? "a.tar" : "pipe:cat a.tar", &fault));
    for (; archive_read_next_header(theirs, &entry) == ARCHIVE_OK; count++) {
        unsigned type = archive_entry_filetype(entry);
        OK(ours->ops->next(ours, &fault));
        assert_string_equal(ours->member.name, archive_entry_pathname(entry));
        assert_int_equal(ours->member.offset, archive_read_header_position(theirs));
        assert_int_equal(ours->member.kind == SHF_MEMBER_SYMLINK, type == AE_IFLNK);
        if (type == AE_IFLNK)
            assert_string_equal(ours->member.target, archive_entry_symlink(entry));
        if (type == AE_IFREG) {
            assert_int_equal(ours->member.kind, SHF_MEMBER_FILE);
            assert_int_equal(ours->member.size, archive_entry_size(entry));
        }
        if (type == AE_IFREG && roll(d, 4))
            compare_payload(d, ours, theirs);
    }
    OK(ours->ops->next(ours, &fault));
    assert_int_equal(ours->member.kind, SHF_MEMBER_BOUNDARY);
    ENDS(ours->ops->next(ours, &fault));
    shf_archive_close(ours);
    archive_read_free(theirs);
    return count;
}

TEST(the_walker_agrees_with_libarchive) {
    shf_context *context = context_of("");
    shf_io io = shf_io_of(context);
    locale_t before = uselocale(shf_utf8_locale());
    size_t members = 0;
    for (uint64_t seed = 0; seed < 200; seed++) {
        dice d = {seed, 0};
        write_random_archive(&d);
        members += compare_with_libarchive(&d, &io);
    }
    assert_true(members > 1500);
    uselocale(before);
    shf_context_free(context);
}

TEST(the_vector_and_portable_checksums_agree) {
    char block[SHF_BLOCK + 1];
    for (uint64_t seed = 0; seed < 500; seed++) {
        uint32_t sum = 0;
        for (size_t i = 1; i <= SHF_BLOCK; i++) {
            block[i] = (char)(seed ? shf_random_at(seed, i) : 0xFF);
            sum += (uint8_t)block[i];
        }
        assert_int_equal(shf_block_sum_portable(block + 1), sum);
        assert_int_equal(shf_block_sum_best()(block + 1), sum);
    }
}

enum { SAMPLES = 3 };
static const size_t field_sizes[] = {5, 512};

static void write_good_shard(shf_buf *out, const char *format, const char *filter) {
    static char payload[512];
    struct archive *archive = archive_write_new();
    struct archive_entry *entry = archive_entry_new();
    archive_write_set_format_by_name(archive, format);
    if (filter)
        assert_int_equal(archive_write_add_filter_by_name(archive, filter), ARCHIVE_OK);
    archive_write_set_bytes_in_last_block(archive, 1);
    assert_int_equal(archive_write_open_filename(archive, "good"), ARCHIVE_OK);
    for (int i = 0; i < 2 * SAMPLES; i++) {
        char name[160];
        snprintf(name, sizeof name, "%0*d.%c", i / 2 == 1 ? 120 : 1, i / 2, 'a' + i % 2);
        memset(payload, 'A' + i, sizeof payload);
        archive_entry_copy_pathname(entry, name);
        archive_entry_set_filetype(entry, AE_IFREG);
        archive_entry_set_mtime(entry, 1, 500);
        archive_entry_set_size(entry, (la_int64_t)field_sizes[i % 2]);
        assert_int_equal(archive_write_header(archive, entry), ARCHIVE_OK);
        archive_write_data(archive, payload, field_sizes[i % 2]);
    }
    archive_entry_free(entry);
    archive_write_free(archive);
    read_file(out, "good");
}

/* Reads "cut", checking that each sample is whole and in its place. */
static shf_status read_cut(shf_context *context, size_t *count) {
    shf_iter *iter = samples_in(context, "cut");
    shf_sample *sample;
    shf_status status;
    for (*count = 0; !(status = shf_iter_next_sample(&sample, iter, &fault)); ++*count) {
        assert_int_equal(shf_sample_field_count(sample), 2);
        for (size_t i = 0; i < 2; i++) {
            const shf_field *field = shf_sample_field(sample, i);
            char letter[] = {(char)('A' + 2 * *count + i), '\0'};
            assert_int_equal(field->size, field_sizes[i]);
            assert_int_equal(strspn(field->data, letter), field->size);
        }
        shf_sample_free(sample);
    }
    shf_iter_free(iter);
    return status;
}

TEST(a_shard_cut_at_any_length_never_ends_silently_or_gives_half_a_sample) {
    static const char *const kinds[][2] = {{"pax", NULL},   {"gnutar", NULL}, {"pax", "gzip"},
                                           {"pax", "zstd"}, {"pax", "bzip2"}, {"pax", "xz"},
                                           {"pax", "lz4"},  {"zip", NULL}};
    shf_context *context = context_of("threads=1");
    for (size_t i = 0; i < SHF_COUNT_OF(kinds); i++) {
        shf_buf good = {0};
        size_t count, most = SAMPLES;
        write_good_shard(&good, kinds[i][0], kinds[i][1]);
        write_file("cut", good.data, good.size);
        ENDS(read_cut(context, &count));
        assert_int_equal(count, SAMPLES);
        for (size_t length = good.size; length--; most = count) {
            assert_int_equal(truncate("cut", (off_t)length), 0);
            FAILS(read_cut(context, &count), SHF_ERR_TRUNCATED, "cut: offset");
            assert_true(count <= most && fault.offset >= 0);
            /* A plain tar gives all but the last sample up to its end marker. */
            if (i < 2 && length + 2 * (size_t)SHF_BLOCK >= good.size)
                assert_int_equal(count, SAMPLES - 1);
        }
        shf_buf_free(&good);
    }
    shf_context_free(context);
}

TEST(any_changed_byte_of_a_header_is_an_error) {
    shf_context *context = context_of("threads=1");
    shf_buf good = {0};
    write_good_shard(&good, "gnutar", NULL);
    for (size_t at = 0, count; at < SHF_BLOCK; at++) {
        char *byte = &good.data[2 * (size_t)SHF_BLOCK + at];
        /* The space that ends the checksum is outside the number, and says nothing. */
        if (at == offsetof(shf_tar_header, checksum) + 7)
            continue;
        *byte ^= 0x44;
        write_file("cut", good.data, good.size);
        *byte ^= 0x44;
        FAILS(read_cut(context, &count), SHF_ERR_FORMAT, "checksum");
        assert_int_equal(fault.offset, 2 * SHF_BLOCK);
        assert_int_equal(count, 0);
    }
    shf_buf_free(&good);
    shf_context_free(context);
}

TEST(a_file_that_shrinks_while_it_is_read_is_an_error) {
    write_shards("s", 1, 2000);
    shf_loader *loader = loader_of("s-0.tar", "threads=1");
    shf_sample *sample;
    shf_status status;
    while (!(status = shf_loader_next_sample(&sample, loader, &fault))) {
        assert_int_equal(truncate("s-0.tar", 1000000), 0);
        shf_sample_free(sample);
    }
    FAILS(status, SHF_ERR_TRUNCATED, "offset 1000000");
    shf_loader_free(loader);
}

int test_walker(void) {
    const struct CMUnitTest tests[] = {
        CASE(the_walker_agrees_with_libarchive),
        CASE(the_vector_and_portable_checksums_agree),
        CASE(a_shard_cut_at_any_length_never_ends_silently_or_gives_half_a_sample),
        CASE(any_changed_byte_of_a_header_is_an_error),
        CASE(a_file_that_shrinks_while_it_is_read_is_an_error),
    };
    return cmocka_run_group_tests_name("walker", tests, NULL, NULL);
}
