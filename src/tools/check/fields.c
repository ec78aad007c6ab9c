/* Keeps the table of fields. */
#include "tools/check/fields.h"

#include "util/util.h"

#include <stdlib.h>

/* Copies `location` unless `out` is set already. Returns false when out of memory. */
static bool keep_first(shf_sample_location *out, const shf_sample_location *location) {
    if (out->url || !location->url)
        return true;
    *out = (shf_sample_location){strdup(location->url), strdup(location->key), location->offset};
    return out->url && out->key;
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
static bool add_counts(shf_field_table *table, shf_field_summary more, size_t guess,
                       const shf_sample_location *location) {
    shf_field_record *record = find_record(table, more.name, guess);
    if (!record && table->count == SHF_FIELDS_COUNTED) {
        table->uncounted += more.samples;
        return true;
    }
    if (!record) {
        char *name = strdup(more.name);
        if (!name || !shf_array_reserve(&table->records, &table->capacity, table->count + 1,
                                        sizeof *record)) {
            free(name);
            return false;
        }
        record = &table->records[table->count++];
        *record = (shf_field_record){.summary = {.name = name, .smallest = UINT64_MAX}};
        if (!keep_first(&record->present, location) || !keep_first(&record->absent, &table->first))
            return false;
    }
    shf_field_summary *all = &record->summary;
    all->samples += more.samples;
    all->bytes += more.bytes;
    all->smallest = shf_min(all->smallest, more.smallest);
    all->largest = shf_max(all->largest, more.largest);
    record->last_seen = table->samples;
    return true;
}

static bool record_absences(shf_field_table *table, const shf_sample_location *location) {
    bool ok = keep_first(&table->first, location);
    for (size_t i = 0; i < table->count && ok; i++)
        ok = table->records[i].last_seen == table->samples ||
             keep_first(&table->records[i].absent, location);
    return ok;
}

shf_status shf_field_table_add(shf_field_table *table, const shf_sample *sample, shf_error *err) {
    shf_sample_location location = {(char *)shf_sample_url(sample), (char *)sample->key,
                                    sample->offset};
    bool ok = true;
    table->samples++;
    table->bytes += sample->bytes;
    for (size_t i = 0; i < sample->count && ok; i++) {
        const shf_field *field = &sample->fields[i].view;
        ok = add_counts(table,
                        (shf_field_summary){field->name, 1, field->size, field->size, field->size},
                        i, &location);
    }
    return ok && record_absences(table, &location) ? SHF_OK : shf_error_nomem(err);
}

shf_status shf_field_table_merge(shf_field_table *table, shf_field_table *later, shf_error *err) {
    bool ok = true;
    table->samples += later->samples;
    table->bytes += later->bytes;
    table->uncounted += later->uncounted;
    for (size_t i = 0; i < later->count && ok; i++) {
        const shf_field_record *theirs = &later->records[i];
        ok = add_counts(table, theirs->summary, i, &theirs->present);
        shf_field_record *ours = ok ? find_record(table, theirs->summary.name, i) : NULL;
        ok = ok && (!ours || keep_first(&ours->absent, &theirs->absent));
    }
    return ok && record_absences(table, &later->first) ? SHF_OK : shf_error_nomem(err);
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
