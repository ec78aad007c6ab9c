/* The header of an npy file: a Python dict with the array's type, its order and its shape. */
#pragma once

#include "codec/codec.h"

typedef struct shf_npy_header {
    size_t data_at;     /* where the elements start */
    uint64_t data_size; /* UINT64_MAX if it is absurd */
    bool is_tensor;     /* otherwise the rest is unset: text, dates, records, or too many axes */
    shf_shape shape;
    bool is_swapped, has_fortran_order;
} shf_npy_header;

/* Returns SHF_ERR_UNSUPPORTED for Python objects, which are pickled, and for an unknown type. */
shf_status shf_npy_header_parse(shf_npy_header *out, const char *data, size_t size, shf_error *err);
