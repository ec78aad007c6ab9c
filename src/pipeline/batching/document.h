/* A document: a sample, and the arrays of it that are packed. */
#pragma once

#include "data/sample.h"
#include "shards/source.h"

#include <shardfeed/decode.h>

enum { SHF_MAX_PACKED_ARRAYS = 32 };

/* A field that is a vector, or such a member of a field, as in an `npz`. It borrows from the
 * sample.
 */
typedef struct shf_array {
    const char *field, *member; /* `member` may be NULL */
    const char *data;           /* may be unaligned */
    size_t stride;              /* in bytes */
    uint64_t length;
    size_t ndim;
    shf_dtype dtype;
} shf_array;

typedef struct shf_array_name {
    char text[256];
} shf_array_name;

/* Returns FIELD, or FIELD.MEMBER. */
const char *shf_array_name_of(shf_array_name *space, const shf_array *array);

typedef struct shf_document {
    shf_sample *sample;
    uint64_t length; /* of each array */
    size_t tokens;   /* the index of the array that has them */
    size_t count;
    shf_array arrays[];
} shf_document;

/* Makes documents of a source's samples. */
typedef struct shf_document_reader {
    shf_context *context;
    uint64_t epoch;
    shf_buf token_field;  /* what `token-field` or `length` names; may be empty */
    bool decodes;         /* no stage before it does */
    shf_decoder *decoder; /* made when a sample first needs it */
} shf_document_reader;

/* Call shf_document_reader_clear() even if this fails. */
shf_status shf_document_reader_init(shf_document_reader *reader, const shf_source *source,
                                    uint64_t epoch, bool decodes, shf_error *err);
void shf_document_reader_clear(shf_document_reader *reader);

/* Takes over `sample` on success. An error is located at the sample. */
shf_status shf_document_new(shf_document **out, shf_document_reader *reader, shf_sample *sample,
                            shf_error *err);

/* Frees its sample too, which free() does not. Accepts NULL. */
void shf_document_free(shf_document *document);
