/* A side-car whose samples can be found by key, in any order. Its samples and their hash table are
 * copied into the context's temporary file, so that they take no memory and no descriptor. */
#pragma once

#include "index/view/sidecar_reader.h"

typedef struct shf_sidecar_copy shf_sidecar_copy;

/* Reads the whole side-car. */
shf_status shf_sidecar_copy_new(shf_sidecar_copy **out, const shf_sidecar *sidecar,
                                const shf_selector *selector, shf_io *io, shf_error *err);
void shf_sidecar_copy_free(shf_sidecar_copy *copy);

/* What it takes on the disk. */
uint64_t shf_sidecar_copy_bytes(const shf_sidecar_copy *copy);

/* Finds the sample with this key, or sets `*out` to NULL. Among several, one with the
 * same ordinal comes first. Any thread may call it. */
shf_status shf_sidecar_copy_find(shf_sample **out, const shf_sidecar_copy *copy, const char *key,
                                 uint64_t ordinal, shf_error *err);
