/* Takes the lengths in the pass that finds the offsets. Only side-cars need a second pass. */
#include "tools/index/shard_lengths.h"

#include "index/view/view_reader.h"
#include "transform/expression/measure.h"

typedef struct measurer {
    shf_shard_lengths *out;
    shf_expression *expression;
    shf_selector selector;
    const shf_io *io;
} measurer;

static shf_status extend_to(shf_shard_lengths *self, uint64_t count, shf_error *err) {
    if (!shf_array_reserve(&self->lengths, &self->capacity, count + 1, sizeof(double)))
        return shf_error_nomem(err);
    while (self->count < count)
        self->lengths[self->count++] = 0;
    return SHF_OK;
}

/* Notes the error in `err`, and returns it if there is no use in reading on. */
static shf_status note_failure(const measurer *self, shf_error *err) {
    const shf_config *config = self->io->config;
    if (!self->out->failures++)
        self->out->first_failure = *err;
    bool is_fatal = config->on_error == SHF_ON_ERROR_FAIL && !config->error_callback;
    return is_fatal || !shf_error_is_skippable(err) ? err->status : SHF_OK;
}

static shf_status measure_entry(uint64_t entry, const shf_sample *sample, void *user,
                                shf_error *err) {
    const measurer *self = user;
    if (!sample)
        return note_failure(self, err);
    SHF_TRY(extend_to(self->out, entry + 1, err));
    double length;
    if (shf_measure(&length, self->expression, sample, err))
        return note_failure(self, err);
    self->out->lengths[entry] = length;
    return SHF_OK;
}

static shf_status measure_joined(measurer *self, shf_io *io, shf_shard *shard, shf_error *err) {
    shf_grouper grouper;
    shf_view_reader reader = {0};
    shf_status status = SHF_OK;
    shf_grouper_init(&grouper, shard, io, &self->selector, true);
    while (!status) {
        shf_sample *sample;
        status = shf_view_reader_next(&reader, &grouper, &sample, err);
        if (!status) {
            status = measure_entry(sample->ordinal, sample, self, err);
            shf_sample_free(sample);
        } else if (shf_failed(status) && grouper.loss != SHF_LOSS_SHARD) {
            /* The scan has had the warnings. */
            status = grouper.loss == SHF_LOSS_SAMPLE ? note_failure(self, err) : SHF_OK;
        }
    }
    shf_view_reader_close(&reader);
    shf_grouper_close(&grouper);
    return status == SHF_END ? SHF_OK : status;
}

static shf_status run(measurer *self, shf_shard_scan *scan, shf_io *io, shf_shard *shard,
                      shf_error *err) {
    self->selector.keeps_only_more = true;
    SHF_TRY(shf_selector_defer(&self->selector, shf_expression_fields(self->expression), err));
    if (shf_view_sidecar_count(shard->view)) {
        SHF_TRY(shf_scan_shard(scan, io, shard, NULL, false, err));
        SHF_TRY(measure_joined(self, io, shard, err));
    } else {
        SHF_TRY(shf_scan_samples(scan, io, shard, &self->selector, measure_entry, self, err));
    }
    return extend_to(self->out, scan->samples, err);
}

shf_status shf_scan_and_measure(shf_shard_scan *scan, shf_shard_lengths *out, shf_io *io,
                                shf_shard *shard, const char *expression, shf_error *err) {
    measurer self = {.out = out, .io = io};
    shf_block_cache cache = {.pool = io->context->pool};
    SHF_TRY(shf_length_compile(&self.expression, expression, io->config, err));
    io->cache = &cache;
    shf_status status = run(&self, scan, io, shard, err);
    io->cache = NULL;
    shf_block_cache_flush(&cache);
    shf_selector_destroy(&self.selector);
    shf_expression_free(self.expression);
    return status;
}
