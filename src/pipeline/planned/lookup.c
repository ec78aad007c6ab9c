/* Reads single samples by their numbers, on the caller's thread. */
#include "index/indexed_reader.h"
#include "plan/sample_counts.h"

#include <shardfeed/plan.h>

#include <inttypes.h>
#include <stdlib.h>

struct shf_lookup {
    shf_context *context;
    shf_sample_counts counts;
    shf_shard_table *table;
    shf_indexed_reader *reader;
};

shf_status shf_lookup_new(shf_lookup **out, shf_source *source, shf_error *err) {
    *out = NULL;
    if (source->context->config->where[0] || source->context->dataset_conditions.count)
        return shf_fail(err, SHF_ERR_USAGE,
                        "`where` would leave numbers without a sample; make a view with `shardfeed "
                        "select`, and read that");
    shf_lookup *self = *out = calloc(1, sizeof *self);
    if (!self)
        return shf_error_nomem(err);
    self->context = source->context;
    shf_status status = shf_sample_counts_init(&self->counts, source, err);
    if (!status)
        status = shf_shard_table_new(&self->table, source, self->counts.samples, err);
    if (!status &&
        !(self->reader = shf_indexed_reader_new(self->table, &self->context->cancel, false)))
        status = shf_error_nomem(err);
    if (status) {
        shf_lookup_free(self);
        *out = NULL;
    }
    return status;
}

void shf_lookup_free(shf_lookup *lookup) {
    if (!lookup || shf_context_is_from_parent(lookup->context))
        return;
    shf_indexed_reader_free(lookup->reader);
    shf_shard_table_free(lookup->table);
    shf_sample_counts_free(&lookup->counts);
    free(lookup);
}

uint64_t shf_lookup_sample_count(const shf_lookup *lookup) {
    return lookup->counts.samples;
}

shf_status shf_lookup_read(shf_sample **out, shf_lookup *lookup, uint64_t number, shf_error *err) {
    *out = NULL;
    if (number >= lookup->counts.samples)
        return shf_fail(err, SHF_ERR_USAGE,
                        "there is no sample %" PRIu64 ": the source has %" PRIu64, number,
                        lookup->counts.samples);
    uint64_t shard = shf_sample_counts_find(&lookup->counts, number, 0);
    shf_sample_request request = {.ordinal = number - lookup->counts.starts[shard]};
    shf_sample_request *requests[] = {&request};
    SHF_TRY(shf_context_check(lookup->context, err));
    SHF_TRY(shf_shard_table_acquire(&request.indexed, lookup->table, shard, err));
    shf_read_stats stats = {0};
    shf_indexed_reader_read(lookup->reader, requests, 1, &stats);
    shf_read_stats_report(&stats, lookup->context);
    shf_shard_table_flush_warnings(lookup->table);
    shf_loss loss = request.error ? request.error->loss : SHF_LOSS_NONE;
    if (request.error && loss == SHF_LOSS_NONE)
        shf_warn_about(lookup->context, &request.error->error);
    shf_status status = SHF_OK;
    if (request.out_of_memory)
        status = shf_error_nomem(err);
    else if (loss != SHF_LOSS_NONE)
        status = shf_error_copy(err, &request.error->error);
    else if (!request.sample)
        status = shf_fail(err, SHF_ERR_FIELD,
                          "`include` and `exclude` leave nothing of sample %" PRIu64
                          ", or `rename` joins it to the one before",
                          number);
    if (!status) {
        *out = request.sample;
        request.sample = NULL;
        shf_sample_type.count(lookup->context, *out);
    }
    request.indexed->failed = loss == SHF_LOSS_SHARD;
    shf_sample_request_clear(&request);
    shf_indexed_shard_release(request.indexed);
    if (loss == SHF_LOSS_SHARD)
        shf_shard_table_retry_failed(lookup->table);
    return status;
}
