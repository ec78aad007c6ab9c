/* Yields a folder's samples. One stage lists them, empty and in order; a map then loads them on the
 * threads. */
#include "io/local.h"
#include "io/url.h"
#include "tools/folder/csv.h"
#include "tools/folder/folder.h"
#include "write/tar_writer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct lister {
    shf_iter base;
    shf_folder *folder;
    uint64_t yielded;
} lister;

/* The map reads ahead by cost, so an empty sample gets the cost of a typical file. */
enum { TYPICAL_FILE_SIZE = 8 << 10 };

static shf_status lister_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    lister *self = (lister *)base;
    const shf_folder *folder = self->folder;
    uint64_t number = self->yielded;
    (void)wait;
    if (number == folder->count)
        return SHF_END;
    if (base->context->config->shuffle != SHF_SHUFFLE_NONE)
        number = shf_permute(shf_random_key(base->context->seed, SHF_FOR_PACKING, 0), number,
                             folder->count);
    const shf_loose_sample *entry = &folder->samples[number];
    SHF_AUTO_BUF key = {0};
    shf_buf_set(&key, shf_folder_text(folder, folder->files[entry->file].key));
    if (entry->line)
        shf_buf_printf(&key, "/%09" PRIu64, entry->line);
    shf_sample *sample;
    SHF_TRY(shf_buf_check(&key, err));
    SHF_TRY(shf_sample_new(&sample, key.data, err));
    sample->ordinal = number;
    sample->cost += entry->line ? entry->count : TYPICAL_FILE_SIZE;
    *item = sample;
    self->yielded++;
    return SHF_OK;
}

static shf_mark *lister_mark(shf_iter *base) {
    (void)base;
    return shf_mark_unsupported("a folder of loose files has no state; pack it first");
}

static shf_status too_large(shf_error *err) {
    return shf_fail(err, SHF_ERR_LIMIT,
                    "it is above `max-member-size`; raise that, for readers too");
}

static shf_status load_file(shf_sample *sample, const shf_folder *folder,
                            const shf_loose_file *file, shf_error *err) {
    const char *field = shf_folder_text(folder, file->field);
    struct stat info;
    shf_quote other;
    if (sample->count && file->original_key_hash != file[-1].original_key_hash)
        return shf_fail(
            err, SHF_ERR_FORMAT,
            "dots become _ in keys, so it would join the sample of '%s'; rename one of them",
            shf_quoted(&other, shf_folder_text(folder, file[-1].path)));
    if (shf_sample_find(sample, field))
        return shf_fail(err, SHF_ERR_FORMAT,
                        "it would be the same field of the same sample as '%s'; rename one of them",
                        shf_quoted(&other, shf_folder_text(folder, file[-1].path)));
    int fd = open(shf_folder_text(folder, file->path), O_RDONLY | O_CLOEXEC), code = 0;
    void *data = NULL;
    shf_status status = SHF_OK;
    if (fd < 0 || fstat(fd, &info) != 0)
        code = errno;
    else if ((uint64_t)info.st_size > folder->context->config->max_member_size)
        status = too_large(err);
    else if (!(status = shf_sample_make_room(&data, sample, field, (size_t)info.st_size, err)))
        code = shf_read_at(fd, data, (size_t)info.st_size, 0);
    if (fd >= 0)
        close(fd);
    return code ? shf_error_os(err, code, "cannot read") : status;
}

/* A zero byte follows the line. */
static shf_status parse_line(shf_sample *sample, const shf_folder *folder, shf_loose_sample *entry,
                             const char *line, shf_error *err) {
    const shf_csv_header *header = folder->files[entry->file].header;
    const char *text_field = folder->context->config->text_field;
    SHF_AUTO_BUF json = {0};
    if (!header && !folder->array_count)
        return shf_jsonl_parse_line(sample, &entry->replaced_surrogate, line, entry->count,
                                    text_field, err);
    if (header)
        SHF_TRY(shf_csv_to_json(&json, header, line, entry->count, err));
    else
        shf_buf_add(&json, line, entry->count);
    SHF_TRY(shf_buf_check(&json, err));
    for (size_t i = 0; i < folder->array_count; i++)
        SHF_TRY(shf_array_field_take(sample, &folder->arrays[i], &json, err));
    return shf_jsonl_parse_line(sample, &entry->replaced_surrogate, json.data, json.size,
                                text_field, err);
}

static shf_status load_line(shf_sample *sample, const shf_folder *folder, shf_loose_sample *entry,
                            shf_error *err) {
    const shf_loose_file *file = &folder->files[entry->file];
    if (entry->count > folder->context->config->max_member_size)
        return too_large(err);
    char *line = calloc(1, entry->count + 1);
    if (!line)
        return shf_error_nomem(err);
    SHF_AUTO_BUF path = {0};
    int fd = file->spool_fd;
    if (fd < 0 && !shf_url_to_path(&path, shf_folder_text(folder, file->path), NULL))
        fd = open(path.data, O_RDONLY | O_CLOEXEC);
    if (path.failed) {
        free(line);
        return shf_error_nomem(err);
    }
    int code = fd < 0 ? errno : shf_read_at(fd, line, entry->count, entry->offset);
    shf_status status = code ? shf_error_os(err, code, "cannot read")
                             : parse_line(sample, folder, entry, line, err);
    if (fd != file->spool_fd && fd >= 0)
        close(fd);
    free(line);
    return status;
}

static shf_status add_class(shf_sample *sample, uint64_t label, shf_error *err) {
    char text[24];
    if (shf_sample_find(sample, "cls"))
        return shf_fail(
            err, SHF_ERR_FORMAT,
            "its sample has a .cls file of its own; `exclude` that, or leave out `class-folders`");
    return shf_sample_set(sample, "cls", text,
                          (size_t)snprintf(text, sizeof text, "%" PRIu64, label), err);
}

static shf_status load_sample(shf_sample *sample, void *user, shf_error *err) {
    const shf_folder *folder = user;
    shf_loose_sample *entry = &folder->samples[sample->ordinal];
    const shf_loose_file *file = &folder->files[entry->file],
                         *last = entry->line ? file : file + entry->count - 1;
    shf_status status =
        entry->line ? load_line(sample, folder, entry, err) : load_file(sample, folder, file, err);
    while (!status && file < last)
        status = load_file(sample, folder, ++file, err);
    if (!status && folder->has_classes)
        status = add_class(sample, file->label, err);
    if (!status)
        status = shf_tar_writer_check(sample, folder->context->config, err);
    if (status == SHF_ERR_USAGE) /* the mistake is in the data, so `on-error` applies */
        status = err->status = SHF_ERR_FORMAT;
    if (status && entry->line)
        shf_error_locate_line(err, shf_folder_text(folder, file->path), entry->line, 1);
    else if (status)
        shf_error_locate(err, shf_folder_text(folder, file->path), -1, NULL);
    return status;
}

static void warn_of_line(const shf_folder *folder, const shf_loose_sample *entry,
                         shf_error *warning) {
    shf_error_locate_line(warning, shf_folder_text(folder, folder->files[entry->file].path),
                          entry->line, 1);
    shf_warn_about(folder->context, warning);
}

/* A filter that keeps every sample. Filters run on the caller's thread, as warnings must. */
static bool warn_of_text(const shf_sample *sample, void *user) {
    shf_folder *folder = user;
    const shf_loose_sample *entry = &folder->samples[sample->ordinal];
    const char *text_field = folder->context->config->text_field;
    shf_error warning;
    shf_quote name;
    bool expects_text =
        !folder->array_count || shf_options_get(folder->context->options, "text-field");
    if (entry->line && *text_field && expects_text && !folder->warned_of_no_text &&
        !shf_sample_find(sample, "txt")) {
        folder->warned_of_no_text = true;
        shf_error_set(&warning, SHF_ERR_FIELD,
                      "this line, and perhaps others, has no string '%s', and so gets no `txt`; "
                      "name the right member in `text-field`, or make that empty",
                      shf_quoted(&name, text_field));
        warn_of_line(folder, entry, &warning);
    }
    if (entry->replaced_surrogate && !folder->warned_of_surrogate) {
        folder->warned_of_surrogate = true;
        shf_error_set(&warning, SHF_ERR_FORMAT,
                      "this line's text, and perhaps others, has half a surrogate pair, which "
                      "UTF-8 cannot encode; it becomes U+FFFD in `txt`");
        warn_of_line(folder, entry, &warning);
    }
    return true;
}

shf_status shf_folder_samples(shf_iter **out, shf_folder *folder, shf_error *err) {
    static const shf_iter_ops ops = {
        .next = lister_next, .mark = lister_mark, .restore = shf_iter_cannot_restore};
    lister *self = shf_iter_create(sizeof *self, &ops, &shf_sample_type, folder->context);
    *out = (shf_iter *)self;
    if (!self)
        return shf_error_nomem(err);
    self->folder = folder;
    shf_status status = shf_iter_map(out, load_sample, folder, err);
    if (!status)
        status = shf_iter_filter(out, warn_of_text, folder, err);
    if (status) {
        shf_iter_free(*out);
        *out = NULL;
    }
    return status;
}
