/* Reads the archives of torch.save() and TorchScript. */
#pragma once

#include "codec/array/zip_records.h"
#include "codec/torch/pickle.h"

/* The state for turning a pickle's graph into values. */
typedef struct shf_rebuilder {
    shf_zip_records *zip; /* sorted by name, with the root folder taken off */
    bool big_endian;
    uint64_t budget; /* bytes, since a pickle can use one object any number of times */
    unsigned depth;
    const char *folder; /* of the storages */
} shf_rebuilder;

shf_zip_record *shf_torch_record(const shf_zip_records *zip, const char *name);
shf_status shf_torch_rebuild(shf_value **out, shf_rebuilder *self, const shf_node *node,
                             shf_error *err);

/* For `wants` in shf_zip_records. */
bool shf_torch_wants_all(const char *name);
bool shf_torch_wants_shapes(const char *name);

/* Returns an error unless the first bytes could be those of a torch archive. */
shf_status shf_torch_sniff(const void *data, size_t size, shf_error *err);

shf_status shf_torch_load(shf_value **out, shf_zip_records *zip, shf_error *err);
