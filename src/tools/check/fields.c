/* Keeps the table of fields. Samples mostly have the same ones in the same order, so that is tried
 * first. */
#include "tools/check/fields.h"

#include "util/util.h"

#include <stdlib.h>

/* Keeps the first place that it is given. False when out of memory. */
static bool locate(shf_sample_location *out, const shf_sample_location *place) {
    if (out->url || !place->url)
        return true;
    *out = (shf_sample_location){strdup(place->url), strdup(place->key), place->offset};
    return out->url && out->key;
}

static shf_field_record *find(shf_field_table *table, const char *name, size_t guess) {
    for (size_t i = 0; i < table->count; i++) {
        shf_field_record *record =
            &table->records[guess + i < table->count ? guess + i : (guess + i) % table->count];
        if (strcmp(record->summary.name, name) == 0)
            return record;
    }
    return NULL;
}

/* Adds counts under a name. A name that is new was absent from the table's first sample. */
static bool count(shf_field_table *table, shf_field_summary more, size_t guess,
                  const shf_sample_location *place) {
    shf_field_record *record = find(table, more.name, guess);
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
        *record = (shf_field_record){.summary = {name, 0, 0, UINT64_MAX, 0}};
        if (!locate(&record->present, place) || !locate(&record->absent, &table->first))
            return false;
    }
    shf_field_summary *all = &record->summary;
    *all = (shf_field_summary){all->name, all->samples + more.samples, all->bytes + more.bytes,
                               shf_min(all->smallest, more.smallest),
                               shf_max(all->largest, more.largest)};
    record->last_seen = table->samples;
    return true;
}

static bool note_absences(shf_field_table *table, const shf_sample_location *place) {
    bool fine = locate(&table->first, place);
    for (size_t i = 0; i < table->count && fine; i++)
        fine = table->records[i].last_seen == table->samples ||
               locate(&table->records[i].absent, place);
    return fine;
}

shf_status shf_field_table_add(shf_field_table *table, const shf_sample *sample, shf_error *err) {
    shf_sample_location place = {(char *)shf_sample_url(sample), (char *)sample->key,
                                 sample->offset};
    bool fine = true;
    table->samples++;
    table->bytes += sample->bytes;
    for (size_t i = 0; i < sample->count && fine; i++) {
        const shf_field *field = &sample->fields[i].view;
        fine =
            count(table, (shf_field_summary){field->name, 1, field->size, field->size, field->size},
                  i, &place);
    }
    return fine && note_absences(table, &place) ? SHF_OK : shf_error_nomem(err);
}

shf_status shf_field_table_merge(shf_field_table *table, shf_field_table *later, shf_error *err) {
    bool fine = true;
    table->samples += later->samples;
    table->bytes += later->bytes;
    table->uncounted += later->uncounted;
    for (size_t i = 0; i < later->count && fine; i++) {
        const shf_field_record *theirs = &later->records[i];
        fine = count(table, theirs->summary, i, &theirs->present);
        shf_field_record *ours = fine ? find(table, theirs->summary.name, i) : NULL;
        fine = fine && (!ours || locate(&ours->absent, &theirs->absent));
    }
    return fine && note_absences(table, &later->first) ? SHF_OK : shf_error_nomem(err);
}

static void forget(const shf_sample_location *place) {
    free(place->url);
    free(place->key);
}

void shf_field_table_free(shf_field_table *table) {
    for (size_t i = 0; i < table->count; i++) {
        free((char *)table->records[i].summary.name);
        forget(&table->records[i].present);
        forget(&table->records[i].absent);
    }
    forget(&table->first);
    free(table->records);
}
