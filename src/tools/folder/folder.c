/* Groups loose files into samples, and numbers their classes. */
#include "tools/folder/folder.h"

#include "io/stream.h"
#include "tools/folder/csv.h"
#include "util/text/text.h"
#include "util/util.h"

#include <stdlib.h>
#include <unistd.h>

static size_t add_text(shf_folder *self, const char *text, size_t length) {
    size_t at = self->names.size;
    shf_buf_add(&self->names, text, length);
    shf_buf_add_char(&self->names, '\0');
    return at;
}

static const char *last_component(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Adds the key name[0, end). Dots after `base`, its last path component, become _. */
static size_t add_key(shf_folder *self, const char *name, const char *base, const char *end) {
    size_t key = add_text(self, name, (size_t)(end - name));
    if (!self->names.failed)
        for (char *at = self->names.data + key + (base - name); (at = strchr(at, '.'));)
            *at = '_';
    return key;
}

shf_status shf_folder_add_file(shf_folder *folder, const char *path, const char *name,
                               shf_error *err) {
    uint64_t dots = folder->context->config->dots;
    const char *base = last_component(name);
    shf_table_kind kind;
    size_t length = strlen(base), suffix = shf_table_suffix(&kind, base, length);
    if (!shf_folder_splits(folder, kind)) {
        kind = kind == SHF_TABLE_JSON ? kind : SHF_NO_TABLE;
        suffix = 0;
    }
    const char *last = suffix ? base + length - suffix : strrchr(base, '.');
    bool dots_in_key = dots == SHF_DOTS_KEY || (dots == SHF_DOTS_AUTO && folder->has_classes);
    const char *dot = dots_in_key ? last : strchr(base, '.');
    shf_loose_file file = {
        .path = add_text(folder, path, strlen(path)), .kind = kind, .spool_fd = -1};
    file.label = folder->has_classes ? add_text(folder, name, strcspn(name, "/")) : 0;
    file.key = add_key(folder, name, base, dot);
    file.lines_key = kind != SHF_NO_TABLE ? add_key(folder, name, base, last) : 0;
    file.original_key_hash = shf_hash(name, (size_t)(dot - name));
    file.field = folder->names.size;
    shf_buf_add_lower(&folder->names, dot + 1, strlen(dot + 1));
    shf_buf_add_char(&folder->names, '\0');
    if (folder->names.failed || !shf_array_reserve(&folder->files, &folder->file_capacity,
                                                   folder->file_count + 1, sizeof file))
        return shf_fail(err, SHF_ERR_NOMEM,
                        "there is no memory for the files' names, which may take 1 GiB; pack the "
                        "folder in parts");
    folder->files[folder->file_count++] = file;
    return SHF_OK;
}

shf_status shf_folder_add_sample(shf_folder *folder, shf_loose_sample sample, shf_error *err) {
    if (!shf_array_reserve(&folder->samples, &folder->capacity, folder->count + 1, sizeof sample))
        return shf_error_nomem(err);
    folder->samples[folder->count++] = sample;
    return SHF_OK;
}

static int compare_files(const void *a, const void *b, void *user) {
    const shf_loose_file *first = a, *second = b;
    const char *names = user;
    int order = strcmp(names + first->key, names + second->key);
    order = order ? order : first->is_lines - second->is_lines;
    order = order ? order : strcmp(names + first->field, names + second->field);
    return order ? order : strcmp(names + first->path, names + second->path);
}

static shf_status read_classes(shf_folder *self, shf_error *err) {
    shf_io io = shf_io_of(self->context);
    SHF_AUTO_BUF text = {0};
    SHF_TRY(shf_read_url(&text, &io, io.config->classes, 256 * SHF_MIB, err));
    char *rest = (char *)shf_skip_bom(shf_buf_text(&text));
    for (char *line; text.size && (line = strtok_r(rest, "\r\n", &rest));)
        SHF_TRY(shf_strings_add(&self->classes, line, strlen(line), err));
    return SHF_OK;
}

/* Sorting by name gives torchvision's numbers. A folder without files is a class too, so that two
 * splits with the same folders agree. */
static shf_status list_classes(shf_folder *self, shf_error *err) {
    shf_strings *classes = &self->classes;
    shf_strings_sort(classes);
    shf_quote quote;
    if (classes->count)
        shf_warn(self->context, SHF_ERR_EMPTY,
                 "%zu of the class folders, such as '%s', have no file to pack, but each keeps "
                 "its number; to number only some, list them in `classes`",
                 classes->count, shf_quoted(&quote, classes->items[0]));
    for (size_t i = 0; i < self->file_count; i++) {
        const char *name = shf_folder_text(self, self->files[i].label);
        if (!classes->count || strcmp(classes->items[classes->count - 1], name) != 0)
            SHF_TRY(shf_strings_add(classes, name, strlen(name), err));
    }
    shf_strings_sort(classes);
    /* `rename` can give an empty folder's name to another's files. */
    for (size_t i = classes->count; i-- > 1;)
        if (strcmp(classes->items[i - 1], classes->items[i]) == 0) {
            free(classes->items[i]);
            memmove((void *)&classes->items[i], (void *)&classes->items[i + 1],
                    (classes->count-- - i) * sizeof(char *));
        }
    return SHF_OK;
}

static shf_status number_classes(shf_folder *self, shf_error *err) {
    SHF_TRY(self->context->config->classes[0] ? read_classes(self, err) : list_classes(self, err));
    size_t count = self->classes.count, number = 0;
    shf_quote quote;
    for (size_t i = 0; i < self->file_count; i++) {
        const char *name = shf_folder_text(self, self->files[i].label);
        size_t tries = 0;
        for (; tries < count && strcmp(self->classes.items[number], name) != 0; tries++)
            number = (number + 1) % count;
        if (tries == count)
            return shf_fail(
                err, SHF_ERR_FORMAT,
                "the folder '%s' is not in the list of `classes`; add it there, or `exclude` it",
                shf_quoted(&quote, name));
        self->files[i].label = number;
    }
    return SHF_OK;
}

static void sort_files(shf_folder *self) {
    if (self->file_count)
        qsort_r(self->files, self->file_count, sizeof(shf_loose_file), compare_files,
                self->names.data);
}

/* The index after the last file that has the same key as file `first`. */
static size_t group_end(const shf_folder *self, size_t first) {
    const shf_loose_file *files = self->files;
    const char *key = shf_folder_text(self, files[first].key);
    size_t end = first + 1;
    while (end < self->file_count && files[end].is_lines == files[first].is_lines &&
           strcmp(shf_folder_text(self, files[end].key), key) == 0)
        end++;
    return end;
}

/* Dumps of JSON Lines are often named .json, which only their content shows. */
static void find_json_lines(shf_folder *self, size_t first, size_t end) {
    bool may_split = shf_folder_splits(self, SHF_TABLE_CSV);
    for (size_t i = first; i < end; i++)
        may_split &= self->files[i].kind != SHF_NO_TABLE;
    for (shf_loose_file *file = &self->files[first]; file < &self->files[end]; file++)
        if (file->kind == SHF_TABLE_JSON)
            file->kind = may_split && shf_has_json_lines(shf_folder_text(self, file->path))
                             ? SHF_TABLE_JSONL
                             : SHF_NO_TABLE;
}

/* A table that shares its key with another kind of file is just a field of that sample. */
static void choose_files_to_split(shf_folder *self) {
    size_t kept_whole = 0, example = 0;
    bool any_split = false;
    shf_quote name;
    for (size_t first = 0, end; first < self->file_count; first = end) {
        size_t tables = 0;
        end = group_end(self, first);
        find_json_lines(self, first, end);
        for (size_t i = first; i < end; i++)
            if (self->files[i].kind != SHF_NO_TABLE)
                tables++;
        for (shf_loose_file *file = &self->files[first]; file < &self->files[end]; file++) {
            file->is_lines = tables == end - first;
            if (file->is_lines)
                file->key = file->lines_key;
            else if (file->kind == SHF_TABLE_JSONL && kept_whole++ == 0)
                example = file->path;
        }
        any_split |= self->files[first].is_lines;
    }
    if (any_split)
        sort_files(self);
    if (kept_whole)
        shf_warn(
            self->context, SHF_ERR_FORMAT,
            "%zu of the files, such as '%s', are named like JSON Lines but share their key with "
            "another file, so each is one field; for a sample a line, `exclude` the others",
            kept_whole, shf_quoted(&name, shf_folder_text(self, example)));
}

static shf_status group(shf_folder *self, shf_error *err) {
    shf_quote a, b;
    choose_files_to_split(self);
    for (size_t first = 0, end; first < self->file_count; first = end) {
        end = group_end(self, first);
        shf_loose_sample sample = {.file = (uint32_t)first, .count = end - first};
        if (!self->files[first].is_lines)
            SHF_TRY(shf_folder_add_sample(self, sample, err));
        else if (sample.count == 1)
            SHF_TRY(shf_folder_add_lines(self, first, err));
        else
            return shf_fail(
                err, SHF_ERR_FORMAT,
                "the lines of '%s' and '%s' would get the same keys; `exclude` or rename one",
                shf_quoted(&a, shf_folder_text(self, self->files[first].path)),
                shf_quoted(&b, shf_folder_text(self, self->files[first + 1].path)));
    }
    return SHF_OK;
}

static shf_status find_samples(shf_folder *self, const char *const *inputs, size_t count,
                               shf_error *err) {
    SHF_TRY(shf_array_fields_parse(self, err));
    SHF_TRY(shf_folder_add_inputs(self, inputs, count, err));
    sort_files(self);
    if (self->has_classes)
        SHF_TRY(number_classes(self, err));
    SHF_TRY(group(self, err));
    if (!self->count)
        return shf_fail(
            err, SHF_ERR_EMPTY,
            "there is nothing to pack here; check the path, and any `include` and `exclude`");
    return SHF_OK;
}

shf_status shf_folder_open_list(shf_folder **out, shf_context *context, const char *const *inputs,
                                size_t count, shf_error *err) {
    shf_folder *self = *out = calloc(1, sizeof *self);
    shf_error own;
    if (!self)
        return shf_error_nomem(err);
    err = err ? err : &own;
    self->context = shf_context_ref(context);
    self->has_classes = context->config->class_folders || context->config->classes[0];
    shf_status status = find_samples(self, inputs, count, err);
    if (status) {
        if (count == 1)
            shf_error_locate(err, inputs[0], -1, NULL);
        shf_folder_free(self);
        *out = NULL;
    }
    return status;
}

shf_status shf_folder_open(shf_folder **out, shf_context *context, const char *path,
                           shf_error *err) {
    return shf_folder_open_list(out, context, &path, 1, err);
}

void shf_folder_free(shf_folder *folder) {
    if (!folder)
        return;
    for (size_t i = 0; i < folder->file_count; i++) {
        if (folder->files[i].spool_fd >= 0)
            close(folder->files[i].spool_fd);
        shf_csv_header_free(folder->files[i].header);
    }
    for (size_t i = 0; i < folder->array_count; i++) {
        free(folder->arrays[i].member);
        free(folder->arrays[i].field);
    }
    free(folder->arrays);
    shf_buf_free(&folder->names);
    shf_strings_free(&folder->classes);
    free(folder->files);
    free(folder->samples);
    shf_context_free(folder->context);
    free(folder);
}

uint64_t shf_folder_sample_count(const shf_folder *folder) {
    return folder->count;
}

const char *shf_folder_class(const shf_folder *folder, size_t number) {
    return number < folder->classes.count ? folder->classes.items[number] : NULL;
}

const char *shf_folder_file(const shf_folder *folder, size_t index) {
    return index < folder->file_count ? shf_folder_text(folder, folder->files[index].path) : NULL;
}
