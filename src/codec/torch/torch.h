/* The archives of torch.save() and TorchScript. */
#ifndef SHF_CODEC_TORCH_TORCH_H
#define SHF_CODEC_TORCH_TORCH_H

#include "codec/array/zip_records.h"
#include "codec/torch/pickle.h"

/* What turns a pickle's graph into values. */
typedef struct shf_rebuilder {
    shf_zip_records *bundle; /* sorted by name, with the root folder taken off */
    bool big_endian;
    uint64_t budget; /* bytes, since a pickle can use one object any number of times */
    unsigned depth;
    const char *folder; /* of the storages */
} shf_rebuilder;

shf_record *shf_torch_record(const shf_zip_records *bundle, const char *name);
shf_status shf_torch_rebuild(shf_value **out, shf_rebuilder *self, const shf_node *node,
                             shf_error *err);

/* For a bundle's `wants`. */
bool shf_torch_wants_all(const char *name);
bool shf_torch_wants_shapes(const char *name);

/* An error unless the first bytes could be those of such an archive. */
shf_status shf_torch_sniff(const void *data, size_t size, shf_error *err);

shf_status shf_torch_load(shf_value **out, shf_zip_records *bundle, shf_error *err);

#endif
