/* Finds the lines of a JSON Lines file, and the rows of a CSV file. */
#include "io/line_reader.h"
#include "io/local.h"
#include "tools/folder/csv.h"
#include "tools/folder/folder.h"
#include "util/util.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define MAX_FIRST_ROW (16 * SHF_MIB)

static bool has_suffix(const char *name, size_t length, const char *suffix) {
    size_t tail = strlen(suffix);
    return length >= tail && strncasecmp(name + length - tail, suffix, tail) == 0;
}

size_t shf_table_suffix(shf_table_kind *kind, const char *name, size_t length) {
    static const char *const compressions[] = {".gz", ".gzip", ".zst", ".zstd",
                                               ".xz", ".bz2",  ".lz4"};
    static const struct {
        const char *suffix;
        shf_table_kind kind;
    } tables[] = {{".jsonl", SHF_TABLE_JSONL},   {".ndjson", SHF_TABLE_JSONL},
                  {".json", SHF_TABLE_JSON},     {".csv", SHF_TABLE_CSV},
                  {".tsv", SHF_TABLE_CSV},       {".parquet", SHF_TABLE_COLUMNAR},
                  {".arrow", SHF_TABLE_COLUMNAR}};
    size_t tail = 0;
    for (size_t i = 0; i < SHF_COUNT_OF(compressions); i++)
        if (has_suffix(name, length, compressions[i]))
            tail = strlen(compressions[i]);
    for (size_t i = 0; i < SHF_COUNT_OF(tables); i++)
        if (has_suffix(name, length - tail, tables[i].suffix)) {
            *kind = tail && tables[i].kind == SHF_TABLE_JSON ? SHF_TABLE_JSONL : tables[i].kind;
            return tail + strlen(tables[i].suffix);
        }
    *kind = SHF_NO_TABLE;
    return 0;
}

size_t shf_jsonl_suffix(const char *name, size_t length) {
    shf_table_kind kind;
    size_t suffix = shf_table_suffix(&kind, name, length);
    return kind == SHF_TABLE_JSONL ? suffix : 0;
}

/* In one JSON value, no "{" can follow a "}" without a comma. */
bool shf_has_json_lines(const char *path) {
    FILE *file = fopen(path, "re");
    int c = 0, first = 0, last = 0;
    while (file && (c = getc_unlocked(file)) != EOF && (c != '\n' || !first)) {
        if (c <= ' ' || (!first && c >= 0x80)) /* white space, or a byte-order mark */
            continue;
        first = first ? first : c;
        last = c;
        if (first != '{')
            break;
    }
    while (file && c != EOF && c <= ' ')
        c = getc_unlocked(file);
    if (file)
        fclose(file);
    return first == '{' && last == '}' && c == '{';
}

typedef struct splitter {
    shf_folder *folder;
    shf_loose_file *file;
    shf_loose_sample line; /* the current line, as far as it has been read */
    bool blank;
    shf_csv_scanner csv;
    shf_buf first_row; /* of a CSV, until that is whole */
} splitter;

static bool awaits_header(const splitter *self) {
    return self->file->kind == SHF_TABLE_CSV && !self->file->header;
}

static shf_status take_header(splitter *self, shf_error *err) {
    SHF_TRY(shf_buf_check(&self->first_row, err));
    return shf_csv_header_new(&self->file->header, self->csv.delimiter, self->first_row.data,
                              self->first_row.size, err);
}

static shf_status end_line(splitter *self, shf_error *err) {
    shf_status status = SHF_OK;
    if (!self->blank)
        status = awaits_header(self) ? take_header(self, err)
                                     : shf_folder_add_sample(self->folder, self->line, err);
    uint64_t ended = self->file->kind == SHF_TABLE_CSV ? self->csv.line_ends : self->line.line;
    self->line = (shf_loose_sample){
        .file = self->line.file, .offset = self->line.offset + self->line.count, .line = ended + 1};
    self->blank = true;
    shf_buf_cut(&self->first_row, 0);
    return status;
}

/* The length of the current line's rest, or 0 if that goes on beyond `size` bytes. */
static size_t find_end(splitter *self, const char *data, size_t size) {
    if (self->file->kind == SHF_TABLE_CSV)
        return shf_csv_scan(&self->csv, data, size);
    const char *end = memchr(data, '\n', size);
    return end ? (size_t)(end + 1 - data) : 0;
}

/* A spreadsheet saves an empty row as its delimiters alone. */
static shf_status split(splitter *self, const char *data, size_t size, shf_error *err) {
    for (size_t length; size; data += length, size -= length) {
        size_t end = find_end(self, data, size);
        length = end ? end : size;
        if (awaits_header(self))
            shf_buf_add(&self->first_row, data, length);
        if (self->first_row.size > MAX_FIRST_ROW)
            return shf_fail(err, SHF_ERR_LIMIT,
                            "the first row, which names the columns, has over 16 MiB; close its "
                            "quotes, or to pack whole files, set `tables=files`");
        for (size_t i = 0; self->blank && i < length; i++)
            self->blank = data[i] && (strchr(" \t\r\n", data[i]) || data[i] == self->csv.delimiter);
        self->line.count += length;
        if (end)
            SHF_TRY(end_line(self, err));
    }
    return SHF_OK;
}

/* Opens a file, and decompresses it if it is compressed. */
static shf_status open_input(shf_input *input, shf_io *io, const char *path, shf_error *err) {
    shf_stream *stream;
    SHF_TRY(shf_stream_open(&stream, io, path, err));
    return shf_input_open_text(input, stream, err);
}

static shf_status begin_csv(splitter *self, shf_input *input, const char *path, shf_error *err) {
    size_t skip;
    SHF_TRY(shf_input_peek(input, 4096, err));
    self->csv.delimiter =
        shf_csv_find_delimiter(&skip, shf_input_data(input), shf_input_available(input),
                               strcasestr(path, ".tsv") ? '\t' : ',');
    self->line.offset += skip;
    shf_input_consume(input, skip);
    return SHF_OK;
}

/* Lines are read again later, in any order, so a file that cannot seek is copied to `spool_fd`. */
static shf_status read_lines(splitter *self, const char *path, int *spool_fd, shf_error *err) {
    shf_io io = shf_io_of(self->folder->context);
    SHF_CLEANUP(shf_input_close) shf_input input = {0};
    SHF_TRY(open_input(&input, &io, path, err));
    SHF_TRY(shf_input_peek(&input, 3, err));
    if (shf_input_available(&input) >= 2 && (uint8_t)shf_input_data(&input)[0] >= 0xFE)
        return shf_fail(err, SHF_ERR_FORMAT,
                        "it is in UTF-16, and JSON Lines and CSV must be UTF-8; convert it with "
                        "iconv -f UTF-16 -t UTF-8");
    if (shf_input_available(&input) >= 3 &&
        memcmp(shf_input_data(&input), "\xEF\xBB\xBF", 3) == 0) {
        self->line.offset = 3;
        shf_input_consume(&input, 3);
    }
    if (self->file->kind == SHF_TABLE_CSV)
        SHF_TRY(begin_csv(self, &input, path, err));
    if (shf_file_descriptor(input.stream) < 0 || !input.stream->seekable)
        SHF_TRY(shf_temporary_file(spool_fd, err));
    for (;;) {
        SHF_TRY(shf_input_peek(&input, 1, err));
        size_t size = shf_input_available(&input);
        if (!size)
            return end_line(self, err);
        uint64_t offset = self->line.offset + self->line.count;
        int code =
            *spool_fd < 0 ? 0 : shf_write_at(*spool_fd, shf_input_data(&input), size, offset);
        if (code)
            return shf_error_os(err, code, "cannot write a temporary file in TMPDIR");
        SHF_TRY(split(self, shf_input_data(&input), size, err));
        shf_input_consume(&input, size);
    }
}

shf_status shf_folder_add_lines(shf_folder *folder, size_t file, shf_error *err) {
    const char *path = shf_folder_text(folder, folder->files[file].path);
    splitter self = {.folder = folder,
                     .file = &folder->files[file],
                     .line = {.file = (uint32_t)file, .line = 1},
                     .blank = true};
    if (self.file->kind == SHF_TABLE_COLUMNAR)
        return shf_fail_at(
            err, path, SHF_ERR_UNSUPPORTED,
            "this is a%s table, whose rows `pack` cannot read; write them with pyarrow "
            "and shardfeed.Writer, as docs/datasets.md shows, or to pack whole files, "
            "set `tables=files`",
            strcasestr(path, ".parquet") ? " Parquet" : "n Arrow");
    shf_status status = read_lines(&self, path, &self.file->spool_fd, err);
    shf_buf_free(&self.first_row);
    if (!status)
        return SHF_OK;
    shf_error_locate(err, path, -1, NULL);
    return shf_apply_error_policy(folder->context, SHF_LOSS_SHARD, err);
}
