/* Keeps the table of fields. */
#include "tools/check/fields.h"

#include "util/util.h"

#include <stdlib.h>

/* Copies `location` unless `out` is set already. */
static shf_status keep_first(shf_sample_location *out, const shf_sample_location *location,
                             shf_error *err) {
    if (out->url || !location->url)
        return SHF_OK;
    *out = (shf_sample_location){strdup(location->url), strdup(location->key), location->offset};
    return out->url && out->key ? SHF_OK : shf_error_nomem(err);
}

/* Samples mostly have the same fields in the same order, so the search starts at `guess`. */
static shf_field_record *find_record(shf_field_table *table, const char *name, size_t guess) {
    for (size_t i = 0; i < table->count; i++) {
        shf_field_record *record =
            &table->records[guess + i < table->count ? guess + i : (guess + i) % table->count];
        if (strcmp(record->summary.name, name) == 0)
            return record;
    }
    return NULL;
}

/* Adds counts to a field's record. A new field was absent from the table's first sample, if any. */
static shf_status add_counts(shf_field_table *table, shf_field_summary more, size_t guess,
                             const shf_sample_location *location, shf_error *err) {
    shf_field_record *record = find_record(table, more.name, guess);
    if (!record && table->count == SHF_FIELDS_COUNTED) {
        table->uncounted += more.samples;
        return SHF_OK;
    }
    if (!record) {
        if (!shf_array_reserve(&table->records, &table->capacity, table->count + 1, sizeof *record))
            return shf_error_nomem(err);
        record = &table->records[table->count];
        *record =
            (shf_field_record){.summary = {.name = strdup(more.name), .smallest = UINT64_MAX}};
        if (!record->summary.name)
            return shf_error_nomem(err);
        table->count++;
        SHF_TRY(keep_first(&record->present, location, err));
        SHF_TRY(keep_first(&record->absent, &table->first, err));
    }
    shf_field_summary *all = &record->summary;
    all->samples += more.samples;
    all->bytes += more.bytes;
    all->smallest = shf_min(all->smallest, more.smallest);
    all->largest = shf_max(all->largest, more.largest);
    record->last_seen = table->samples;
    return SHF_OK;
}

static shf_status record_absences(shf_field_table *table, const shf_sample_location *location,
                                  shf_error *err) {
    SHF_TRY(keep_first(&table->first, location, err));
    for (size_t i = 0; i < table->count; i++)
        if (table->records[i].last_seen != table->samples)
            SHF_TRY(keep_first(&table->records[i].absent, location, err));
    return SHF_OK;
}

shf_status shf_field_table_add(shf_field_table *table, const shf_sample *sample, shf_error *err) {
    shf_sample_location location = {(char *)shf_sample_url(sample), (char *)sample->key,
                                    sample->offset};
    table->samples++;
    table->bytes += sample->bytes;
    for (size_t i = 0; i < sample->count; i++) {
        const shf_field *field = &sample->fields[i].view;
        shf_field_summary one = {field->name, 1, field->size, field->size, field->size};
        SHF_TRY(add_counts(table, one, i, &location, err));
    }
    return record_absences(table, &location, err);
}

shf_status shf_field_table_merge(shf_field_table *table, shf_field_table *later, shf_error *err) {
    table->samples += later->samples;
    table->bytes += later->bytes;
    table->uncounted += later->uncounted;
    for (size_t i = 0; i < later->count; i++) {
        const shf_field_record *theirs = &later->records[i];
        SHF_TRY(add_counts(table, theirs->summary, i, &theirs->present, err));
        shf_field_record *ours = find_record(table, theirs->summary.name, i);
        if (ours)
            SHF_TRY(keep_first(&ours->absent, &theirs->absent, err));
    }
    return record_absences(table, &later->first, err);
}

static void free_location(const shf_sample_location *location) {
    free(location->url);
    free(location->key);
}

void shf_field_table_free(shf_field_table *table) {
    for (size_t i = 0; i < table->count; i++) {
        free((char *)table->records[i].summary.name);
        free_location(&table->records[i].present);
        free_location(&table->records[i].absent);
    }
    free_location(&table->first);
    free(table->records);
}
