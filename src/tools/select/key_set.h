/* The private side of a key set: a table of 94-bit hashes, which threads may search. Among 10^8
 * keys and 10^11 samples, the chance of any false match is below one in a billion. */
#pragma once

#include "core/cancel.h"
#include "util/buf.h"

#include <shardfeed/view.h>

#define SHF_NO_SLOT UINT32_MAX

/* Builds the table, with no key marked. */
shf_status shf_key_set_prepare(shf_key_set *set, const shf_cancel *cancel, shf_error *err);

/* Sets with the same digest have the same keys in the same slots. */
uint64_t shf_key_set_digest(const shf_key_set *set);

/* The key's slot, or SHF_NO_SLOT. */
uint32_t shf_key_set_find(const shf_key_set *set, const char *key, size_t size);

/* Records that a sample has the slot's key. Other threads may be searching. */
void shf_key_set_mark(shf_key_set *set, uint32_t slot);

/* Counts the keys that are not marked, and warns of them with the first few. */
shf_status shf_key_set_report(uint64_t *unmatched, shf_key_set *set, shf_context *context,
                              shf_error *err);

/* key_file.c: shf_key_set_read() for a stream, which it takes over. */
struct shf_stream;
shf_status shf_key_set_read_stream(shf_key_set *set, struct shf_stream *stream, shf_error *err);
