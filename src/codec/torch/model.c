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

static shf_status load_unseekable(shf_model *self, shf_context *context, shf_read_fn read,
                                  void *user, unsigned flags, shf_error *err) {
    shf_zip_records zip = empty_zip(flags);
    char *data = NULL;
    size_t size = 0, capacity = 0;
    shf_status status = SHF_OK;
    for (size_t got = 1; got && !status; size += got) {
        got = 0;
        shf_error_before_callback(err);
        if (!shf_array_reserve(&data, &capacity, size + SHF_MIB, 1)) {
            status = shf_error_nomem(err);
        } else if ((status = read(data + size, capacity - size, &got, user, err))) {
            shf_error_after_callback(err, status, "the callback that reads");
            status = err->status;
        } else if (size + got >= 2 || !got) {
            status = shf_torch_sniff(data, size + got, err);
        }
    }
    if (!status && !(status = shf_context_check(context, err)))
        status = shf_zip_records_parse(&zip, data, size, err);
    free(data);
    if (!status)
        status = shf_torch_load(&self->value, &zip, err);
    shf_zip_records_free(&zip);
    return status;
}

static shf_status read_stream(void *out, size_t size, size_t *got, void *stream, shf_error *err) {
    return shf_stream_read(stream, &(struct iovec){out, size}, 1, got, err);
}

/* Takes over `stream`. */
static shf_status load_seekable(shf_model *self, shf_stream *stream, unsigned flags,
                                shf_error *err) {
    char start[2];
    size_t got;
    shf_status status = read_stream(start, sizeof start, &got, stream, err);
    if (status || (status = shf_torch_sniff(start, got, err))) {
        shf_stream_close(stream);
        return status;
    }
    shf_zip_records zip = empty_zip(flags);
    stream->position = 0;
    if (!(status = shf_zip_records_read(&zip, stream, err)))
        status = shf_torch_load(&self->value, &zip, err);
    shf_zip_records_free(&zip);
    return status;
}

static shf_status load_url(shf_model *self, shf_context *context, unsigned flags, shf_error *err) {
    shf_io io = shf_io_of(context);
    shf_stream *stream = NULL;
    shf_status status = shf_buf_check(&self->url, err);
    if (!status)
        status = shf_stream_open(&stream, &io, shf_buf_text(&self->url), err);
    if (!status && stream->seekable) {
        status = load_seekable(self, stream, flags, err);
    } else if (!status) {
        status = load_unseekable(self, context, read_stream, stream, flags, err);
        shf_stream_close(stream);
    }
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

/* A user who may read a bucket may not be allowed to list it, which is no error. */
static shf_status list_others(shf_model *self, shf_context *context, const char *folder,
                              shf_error *err) {
    shf_strings found = {0};
    shf_buf pattern = {0};
    shf_status status = SHF_OK;
    shf_buf_printf(&pattern, "%s*", folder);
    if (shf_url_is_local(folder))
        status = shf_directory_visit(folder, add_other, self, err);
    else if (shf_glob_can_list(folder) && !(status = shf_buf_check(&pattern, err)))
        status = shf_glob(&found, context, pattern.data, err);
    for (size_t i = 0; i < found.count && !status; i++)
        status = add_other(strrchr(found.items[i], '/') + 1, self, err);
    shf_strings_sort(&self->other_files);
    shf_strings_free(&found);
    shf_buf_free(&pattern);
    return status == SHF_ERR_PERMISSION ? SHF_OK : status;
}

/* `folder` ends with a slash. Only `name` is also tried without an extension, since a file that has
 * just the folder's name could be anything. */
static shf_status load_folder(shf_model *self, shf_context *context, const char *folder,
                              const char *name, unsigned flags, shf_error *err) {
    static const char *const suffixes[] = {".pt", ".pth", ""};
    char own[PATH_MAX];
    if (!shf_url_is_local(folder) || !realpath(folder, own))
        snprintf(own, sizeof own, "%.*s", (int)strlen(folder) - 1, folder);
    const char *stems[] = {name ? name : "", strrchr(own, '/') ? strrchr(own, '/') + 1 : own,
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
    if (status != SHF_ERR_NOT_FOUND)
        return status ? status : list_others(self, context, folder, err);
    shf_error_set(err, status, "this folder has no %s%s%s.pt or model.pt; name the file", stems[0],
                  *stems[0] ? ", " : "", stems[1]);
    shf_error_locate(err, folder, -1, NULL);
    return status;
}

static shf_status finish(shf_model **out, shf_model *self, shf_status status) {
    if (status)
        shf_model_free(self);
    *out = status ? NULL : self;
    return status;
}

shf_status shf_model_open(shf_model **out, shf_context *context, const char *url, const char *name,
                          unsigned flags, shf_error *err) {
    shf_model *self = calloc(1, sizeof *self);
    shf_buf path = {0}, folder = {0};
    shf_error own;
    err = err ? err : &own;
    shf_status status = self ? shf_context_check(context, err) : shf_error_nomem(err);
    if (shf_url_is_directory(&path, url))
        shf_url_from_path(&folder, shf_buf_text(&path));
    else if (shf_url_is_remote(url) && shf_ends_with(url, "/"))
        shf_buf_set(&folder, url);
    if (!status && folder.size) {
        shf_buf_add_path(&folder, "");
        status = folder.failed ? shf_error_nomem(err)
                               : load_folder(self, context, folder.data, name, flags, err);
    } else if (!status) {
        shf_buf_set(&self->url, url);
        status = load_url(self, context, flags, err);
    }
    shf_buf_free(&path);
    shf_buf_free(&folder);
    return finish(out, self, status);
}

shf_status shf_model_read(shf_model **out, shf_context *context, shf_read_fn read, void *user,
                          unsigned flags, shf_error *err) {
    shf_model *self = calloc(1, sizeof *self);
    shf_error own;
    return finish(out, self,
                  self ? load_unseekable(self, context, read, user, flags, err ? err : &own)
                       : shf_error_nomem(err));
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
