/* Reads what torch.save() and TorchScript write. It runs no code from the file, and no model. */
#ifndef SHARDFEED_MODEL_H
#define SHARDFEED_MODEL_H

#include <shardfeed/value.h>

typedef struct shf_model shf_model;

enum {
    /* Read no tensor's data, and leave each `data` NULL. */
    SHF_MODEL_SHAPES_ONLY = 1
};

/* `url` is a file or a folder; a remote folder ends with a slash. In a folder, the file is the
 * first that exists of `name` (which may be NULL), the folder's own name, and "model", each with
 * .pt or .pth. `name` may also include its extension. */
SHF_API shf_status shf_model_open(shf_model **out, shf_context *context, const char *url,
                                  const char *name, unsigned flags, shf_error *err);

/* Reads up to `size` bytes. Setting `*got` to 0 means the end. */
typedef shf_status (*shf_read_fn)(void *out, size_t size, size_t *got, void *user, shf_error *err);

/* The same from a stream, which is first read whole, since a zip ends with its directory. */
SHF_API shf_status shf_model_read(shf_model **out, shf_context *context, shf_read_fn read,
                                  void *user, unsigned flags, shf_error *err);

SHF_API void shf_model_free(shf_model *model);

/* Returns what was saved, borrowed. A TorchScript module is a dict of its attributes and
 * submodules, and also has its extra files, as bytes, under "extra/NAME". */
SHF_API const shf_value *shf_model_value(const shf_model *model);

/* The file that was read, or "" for a stream. */
SHF_API const char *shf_model_url(const shf_model *model);

/* The names of the folder's other files, sorted; NULL past the last. There are none unless a local
 * folder or one in a bucket was opened. */
SHF_API const char *shf_model_other_file(const shf_model *model, size_t index);

#endif
