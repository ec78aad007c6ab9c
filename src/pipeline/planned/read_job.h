/* Samples that one job reads together, and what runs those jobs. */
#ifndef SHF_PIPELINE_PLANNED_READ_JOB_H
#define SHF_PIPELINE_PLANNED_READ_JOB_H

#include "index/indexed_reader.h"
#include "tar/read_stats.h"

/* What a reader's parcels share. */
typedef struct shf_depot {
    shf_context *context;
    shf_shelf *shelf;
    shf_cancel stop;
    bool may_share; /* as for a picker */
    bool scattered; /* a parcel's samples lie far apart */

    /* A remote parcel spends its time waiting, so those have threads of their own. */
    shf_workers couriers;

    pthread_mutex_t lock;
    shf_picker *idle[2]; /* for local parcels, and for remote ones */
} shf_depot;

/* Call shf_depot_destroy() even if this fails. */
shf_status shf_depot_init(shf_depot *depot, shf_shelf *shelf, shf_error *err);
void shf_depot_destroy(shf_depot *depot);

typedef struct shf_parcel {
    shf_job job;
    shf_depot *depot;
    shf_picker *picker; /* lent, if the parcel goes on where another stopped; else NULL */
    bool remote;

    /* The job's, from its start until `done`, which the workers' lock guards. */
    shf_pick *picks; /* in the order in which they are wanted */
    size_t count, capacity;
    shf_tally tally;
    bool done;

    /* The reader's. */
    struct shf_parcel *next; /* among those that have not started */
    uint64_t lane, until, bulk;
    size_t taken;
    bool started, received;
} shf_parcel;

void shf_parcel_start(shf_parcel *parcel);

/* Whether its job is done; and then its counts are reported. */
bool shf_parcel_receive(shf_parcel *parcel, bool waits);

/* If it may be waiting for data, fire `stop` first. It gives back the volumes from `taken` on. */
void shf_parcel_free(shf_parcel *parcel);

/* Reads picks of any volumes, which it sorts. */
void shf_pick_all(shf_picker *picker, shf_pick **picks, size_t count, shf_tally *tally);

#endif
