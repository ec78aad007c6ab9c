/* Counts the fields of samples, and remembers where each was first present and first absent. */
#pragma once

#include "data/sample.h"

#include <shardfeed/tools.h>

/* Dots that split names by accident can make a new field of every sample. */
enum { SHF_FIELDS_COUNTED = 256 };

typedef struct shf_sample_location {
    char *url, *key; /* NULL if there is none */
    uint64_t offset;
} shf_sample_location;

typedef struct shf_field_record {
    shf_field_summary summary;
    uint64_t last_seen; /* the table's `samples` when the field was last present */
    shf_sample_location present, absent;
} shf_field_record;

/* A zeroed table is empty and ready. */
typedef struct shf_field_table {
    shf_field_record *records;
    size_t count, capacity;
    uint64_t samples, bytes;
    uint64_t uncounted; /* fields that were not counted because the table was full */
    shf_sample_location first;
} shf_field_table;

shf_status shf_field_table_add(shf_field_table *table, const shf_sample *sample, shf_error *err);

/* Adds the counts of `later`, whose samples come after the table's. */
shf_status shf_field_table_merge(shf_field_table *table, shf_field_table *later, shf_error *err);
void shf_field_table_free(shf_field_table *table);
