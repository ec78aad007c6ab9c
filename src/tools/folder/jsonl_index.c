/* Finds the lines of a JSON Lines file. */
#include "io/compress/decompress.h"
#include "io/local.h"
#include "tools/folder/folder.h"
#include "util/util.h"

#include <strings.h>

static bool has_suffix(const char *name, size_t length, const char *suffix) {
    size_t tail = strlen(suffix);
    return length >= tail && strncasecmp(name + length - tail, suffix, tail) == 0;
}

size_t shf_jsonl_suffix(const char *name, size_t length) {
    static const char *const compressions[] = {".gz", ".gzip", ".zst", ".zstd",
                                               ".xz", ".bz2",  ".lz4"};
    size_t tail = 0;
    for (size_t i = 0; i < SHF_COUNT_OF(compressions); i++)
        if (has_suffix(name, length, compressions[i]))
            tail = strlen(compressions[i]);
    if (has_suffix(name, length - tail, ".jsonl"))
        return tail + strlen(".jsonl");
    if (has_suffix(name, length - tail, ".ndjson"))
        return tail + strlen(".ndjson");
    return tail && has_suffix(name, length - tail, ".json") ? tail + strlen(".json") : 0;
}

typedef struct splitter {
    shf_folder *folder;
    shf_loose_sample line; /* the current line, as far as it has been read */
    bool blank;
} splitter;

static shf_status end_line(splitter *self, shf_error *err) {
    shf_status status = self->blank ? SHF_OK : shf_folder_add_sample(self->folder, self->line, err);
    self->line = (shf_loose_sample){.file = self->line.file,
                                    .offset = self->line.offset + self->line.count,
                                    .line = self->line.line + 1};
    self->blank = true;
    return status;
}

static shf_status split(splitter *self, const char *data, size_t size, shf_error *err) {
    for (size_t length; size; data += length, size -= length) {
        const char *end = memchr(data, '\n', size);
        length = end ? (size_t)(end + 1 - data) : size;
        for (size_t i = 0; self->blank && i < length; i++)
            self->blank = data[i] && strchr(" \t\r\n", data[i]);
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
    shf_input_init(input, stream);
    SHF_TRY(shf_input_peek(input, 16, err));
    const shf_decompressor *decompressor =
        shf_decompressor_detect(shf_input_data(input), shf_input_available(input));
    if (decompressor) {
        SHF_TRY(decompressor->open(&stream, decompressor, input, err));
        shf_input_init(input, stream);
    }
    return SHF_OK;
}

/* Lines are read again later, in any order, so a file that cannot seek is copied to `spool_fd`. */
static shf_status read_lines(splitter *self, const char *path, int *spool_fd, shf_error *err) {
    shf_io io = shf_io_of(self->folder->context);
    SHF_CLEANUP(shf_input_close) shf_input input = {0};
    SHF_TRY(open_input(&input, &io, path, err));
    SHF_TRY(shf_input_peek(&input, 3, err));
    if (shf_input_available(&input) >= 2 && (uint8_t)shf_input_data(&input)[0] >= 0xFE)
        return shf_fail(
            err, SHF_ERR_FORMAT,
            "it is in UTF-16, and JSON Lines are UTF-8; convert it with iconv -f UTF-16 -t UTF-8");
    if (shf_input_available(&input) >= 3 &&
        memcmp(shf_input_data(&input), "\xEF\xBB\xBF", 3) == 0) {
        self->line.offset = 3;
        shf_input_consume(&input, 3);
    }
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
    splitter self = {folder, {.file = (uint32_t)file, .line = 1}, true};
    if (read_lines(&self, path, &folder->files[file].spool_fd, err) == SHF_OK)
        return SHF_OK;
    shf_error_locate(err, path, -1, NULL);
    return shf_apply_error_policy(folder->context, SHF_LOSS_SHARD, err);
}
