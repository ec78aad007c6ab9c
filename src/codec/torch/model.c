/* Opens torch archives by URL, in a folder, or from a stream. */
#include "codec/torch/torch.h"
#include "io/url.h"
#include "shards/patterns/glob.h"
#include "shards/patterns/urls.h"

#include <shardfeed/model.h>

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

struct shf_model {
    shf_value *value;
    shf_buf url;
    shf_strings other_files;
};

static shf_zip_records empty_zip(unsigned flags) {
    return (shf_zip_records){.max_bytes = UINT64_MAX / 2,
                             .wants = flags & SHF_MODEL_SHAPES_ONLY ? shf_torch_wants_shapes
                                                                    : shf_torch_wants_all};
}

static void free_data(char **data) {
    free(*data);
}

static shf_status read_unseekable(shf_zip_records *zip, shf_context *context, shf_read_fn read,
                                  void *user, shf_error *err) {
    SHF_CLEANUP(free_data) char *data = NULL;
    size_t size = 0, capacity = 0, got;
    do {
        if (!shf_array_reserve(&data, &capacity, size + SHF_MIB, 1))
            return shf_error_nomem(err);
        got = 0;
        shf_error_before_callback(err);
        shf_status status = read(data + size, capacity - size, &got, user, err);
        if (status) {
            shf_error_after_callback(err, status, "the callback that reads");
            return err->status;
        }
        size += got;
        if (size >= 2 || !got)
            SHF_TRY(shf_torch_sniff(data, size, err));
    } while (got);
    SHF_TRY(shf_context_check(context, err));
    return shf_zip_records_parse(zip, data, size, err);
}

static shf_status read_stream(void *out, size_t size, size_t *got, void *stream, shf_error *err) {
    return shf_stream_read(stream, &(struct iovec){out, size}, 1, got, err);
}

static shf_status sniff_stream(shf_stream *stream, shf_error *err) {
    char start[2];
    size_t got;
    SHF_TRY(read_stream(start, sizeof start, &got, stream, err));
    stream->position = 0;
    return shf_torch_sniff(start, got, err);
}

static shf_status read_url(shf_zip_records *zip, shf_context *context, const shf_buf *url,
                           shf_error *err) {
    shf_io io = shf_io_of(context);
    shf_stream *stream;
    SHF_TRY(shf_buf_check(url, err));
    SHF_TRY(shf_stream_open(&stream, &io, shf_buf_text(url), err));
    shf_status status = stream->seekable ? sniff_stream(stream, err)
                                         : read_unseekable(zip, context, read_stream, stream, err);
    if (!status && stream->seekable)
        return shf_zip_records_read(zip, stream, err);
    shf_stream_close(stream);
    return status;
}

static shf_status load_url(shf_model *self, shf_context *context, unsigned flags, shf_error *err) {
    SHF_AUTO_ZIP_RECORDS zip = empty_zip(flags);
    shf_status status = read_url(&zip, context, &self->url, err);
    if (!status)
        status = shf_torch_load(&self->value, &zip, err);
    if (status)
        shf_error_locate(err, shf_buf_text(&self->url), -1, NULL);
    return status;
}

static shf_status add_other(const char *name, void *user, shf_error *err) {
    shf_model *self = user;
    return strcmp(name, strrchr(self->url.data, '/') + 1) == 0
               ? SHF_OK
               : shf_strings_add(&self->other_files, name, strlen(name), err);
}

static shf_status list_others(shf_model *self, shf_context *context, const char *folder,
                              shf_error *err) {
    if (shf_url_is_local(folder))
        return shf_directory_visit(folder, add_other, self, err);
    if (!shf_glob_can_list(folder))
        return SHF_OK;
    SHF_AUTO_STRINGS found = {0};
    SHF_AUTO_BUF pattern = {0};
    shf_buf_printf(&pattern, "%s*", folder);
    SHF_TRY(shf_buf_check(&pattern, err));
    SHF_TRY(shf_glob(&found, context, pattern.data, err));
    for (size_t i = 0; i < found.count; i++)
        SHF_TRY(add_other(strrchr(found.items[i], '/') + 1, self, err));
    return SHF_OK;
}

/* `folder` ends with a slash. Only `name` is also tried without an extension, since a file that has
 * just the folder's name could be anything. */
static shf_status load_folder(shf_model *self, shf_context *context, const char *folder,
                              const char *name, unsigned flags, shf_error *err) {
    static const char *const suffixes[] = {".pt", ".pth", ""};
    char path[PATH_MAX];
    if (!shf_url_is_local(folder) || !realpath(folder, path))
        snprintf(path, sizeof path, "%.*s", (int)strlen(folder) - 1, folder);
    const char *stems[] = {name ? name : "", strrchr(path, '/') ? strrchr(path, '/') + 1 : path,
                           "model"};
    shf_status status = SHF_ERR_NOT_FOUND;
    for (size_t i = 0; i < SHF_COUNT_OF(stems); i++) {
        size_t tries = i == 0 ? 3 : 2;
        for (size_t j = 0; j < tries && *stems[i] && status == SHF_ERR_NOT_FOUND; j++) {
            shf_buf_set(&self->url, folder);
            shf_buf_printf(&self->url, "%s%s", stems[i], suffixes[j]);
            status = load_url(self, context, flags, err);
        }
    }
    if (status == SHF_ERR_NOT_FOUND) {
        shf_error_set(err, status, "this folder has no %s%s%s.pt or model.pt; name the file",
                      stems[0], *stems[0] ? ", " : "", stems[1]);
        shf_error_locate(err, folder, -1, NULL);
    }
    SHF_TRY(status);
    status = list_others(self, context, folder, err);
    shf_strings_sort(&self->other_files);
    /* A user who may read a bucket may not be allowed to list it, which is no error. */
    return status == SHF_ERR_PERMISSION ? SHF_OK : status;
}

static shf_status load_url_or_folder(shf_model *self, shf_context *context, const char *url,
                                     const char *name, unsigned flags, shf_error *err) {
    SHF_AUTO_BUF path = {0};
    SHF_AUTO_BUF folder = {0};
    SHF_TRY(shf_context_check(context, err));
    if (shf_url_is_directory(&path, url))
        shf_url_from_path(&folder, shf_buf_text(&path));
    else if (shf_url_is_remote(url) && shf_ends_with(url, "/"))
        shf_buf_set(&folder, url);
    if (!folder.size) {
        shf_buf_set(&self->url, url);
        return load_url(self, context, flags, err);
    }
    shf_buf_add_path(&folder, "");
    SHF_TRY(shf_buf_check(&folder, err));
    return load_folder(self, context, folder.data, name, flags, err);
}

static shf_status free_if_failed(shf_model **model, shf_status status) {
    if (status) {
        shf_model_free(*model);
        *model = NULL;
    }
    return status;
}

shf_status shf_model_open(shf_model **out, shf_context *context, const char *url, const char *name,
                          unsigned flags, shf_error *err) {
    shf_error own;
    *out = calloc(1, sizeof **out);
    if (!*out)
        return shf_error_nomem(err);
    return free_if_failed(out,
                          load_url_or_folder(*out, context, url, name, flags, err ? err : &own));
}

shf_status shf_model_read(shf_model **out, shf_context *context, shf_read_fn read, void *user,
                          unsigned flags, shf_error *err) {
    SHF_AUTO_ZIP_RECORDS zip = empty_zip(flags);
    shf_error own;
    *out = NULL;
    SHF_TRY(read_unseekable(&zip, context, read, user, err ? err : &own));
    *out = calloc(1, sizeof **out);
    if (!*out)
        return shf_error_nomem(err);
    return free_if_failed(out, shf_torch_load(&(*out)->value, &zip, err));
}

void shf_model_free(shf_model *model) {
    if (!model)
        return;
    shf_value_free(model->value);
    shf_buf_free(&model->url);
    shf_strings_free(&model->other_files);
    free(model);
}

const shf_value *shf_model_value(const shf_model *model) {
    return model->value;
}

const char *shf_model_url(const shf_model *model) {
    return shf_buf_text(&model->url);
}

const char *shf_model_other_file(const shf_model *model, size_t index) {
    return index < model->other_files.count ? model->other_files.items[index] : NULL;
}
