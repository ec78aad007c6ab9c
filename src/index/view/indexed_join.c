/* A side-car that is a plain tar is read like its shard: the same entries, by its own offsets. */
#include "index/view/indexed_join.h"

#include "index/view/join.h"

#include <stdlib.h>

/* The side-car's samples at the places of some requests. */
typedef struct offers {
    shf_sample_request *requests;
    shf_sample_request **order;
} offers;

static void lose_sample(shf_sample_request *request, shf_loss loss, const shf_error *error) {
    shf_sample_request_clear(request);
    shf_sample_requests_fail(&request, 1, loss, error);
}

/* Errors need no care here: a sample that is not offered is searched for. */
static bool read_offers(offers *out, shf_indexed_reader *reader, shf_joiner *joiner,
                        shf_sample_request *const *requests, size_t count, shf_read_stats *stats) {
    if (!reader->sidecars)
        reader->sidecars = shf_indexed_reader_new(joiner->indexed->table, reader->io.cancel,
                                                  reader->io.small_buffers);
    out->requests = calloc(count, sizeof *out->requests);
    out->order = (shf_sample_request **)calloc(count, sizeof(shf_sample_request *));
    if (!reader->sidecars || !out->requests || !out->order)
        return false;
    for (size_t i = 0; i < count; i++) {
        out->requests[i] =
            (shf_sample_request){.indexed = joiner->indexed, .ordinal = requests[i]->ordinal};
        out->order[i] = &out->requests[i];
    }
    reader->sidecars->may_share = true;
    uint64_t start = shf_now();
    shf_indexed_reader_read(reader->sidecars, out->order, count, stats);
    stats->walk_time -= shf_now() - start; /* `reader` will count this time again, as walking */
    return true;
}

static void join_sidecar(shf_indexed_reader *reader, shf_joiner *joiner,
                         shf_sample_request *const *requests, size_t count, shf_read_stats *stats) {
    offers offered = {0};
    bool has_offers = joiner->indexed && !joiner->copy &&
                      read_offers(&offered, reader, joiner, requests, count, stats);
    for (size_t i = 0; i < count; i++) {
        const shf_sample *offer = has_offers ? offered.requests[i].sample : NULL;
        shf_sample *sample = requests[i]->sample;
        shf_error error;
        shf_loss loss;
        if (sample && shf_joiner_join(joiner, sample, offer, &reader->io, &loss, &error))
            lose_sample(requests[i], loss, &error);
        if (has_offers)
            shf_sample_request_clear(&offered.requests[i]);
    }
    free(offered.requests);
    free((void *)offered.order);
}

void shf_indexed_join(shf_indexed_reader *reader, shf_sample_request *const *requests, size_t count,
                      shf_read_stats *stats) {
    const shf_indexed_shard *indexed = requests[0]->indexed;
    const shf_selector *selector = shf_indexed_shard_selector(indexed);
    shf_error error;
    for (size_t i = 0; i < indexed->shard->view->sidecar_count; i++)
        join_sidecar(reader, &indexed->joiners[i], requests, count, stats);
    for (size_t i = 0; i < count && !selector->defers; i++)
        if (requests[i]->sample && shf_selector_narrow(selector, requests[i]->sample, &error))
            lose_sample(requests[i], SHF_LOSS_SAMPLE, &error);
}
