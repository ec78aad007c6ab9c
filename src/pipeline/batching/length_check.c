/* Measures each planned sample again, so that a wrong length is an error and not a batch beyond the
 * budget. A sample cannot be measured if `fields` has left out what the expression looks at. Its
 * recorded length is then trusted, unless it is 0, as for a sample that indexing could not measure.
 */
#include "index/offsets.h"
#include "pipeline/batching/sample_lengths.h"
#include "pipeline/batching/stages.h"
#include "pipeline/stages/empty_guard.h"

#include <math.h>

typedef struct length_checker {
    shf_iter base;
    shf_sample_lengths lengths;
    shf_filtered_streak left_out;
} length_checker;

static shf_status check(length_checker *self, const shf_sample *sample, shf_error *err) {
    double length = 0;
    shf_status status = shf_sample_lengths_measure(&length, &self->lengths, sample, err);
    if (isnan(length) && sample->length > 0)
        return SHF_OK;
    if (status || length == sample->length)
        return status;
    shf_error_set(err, SHF_ERR_FORMAT, "it has the length %.10g, but the manifest says %.10g",
                  length, sample->length);
    shf_error_locate_sample(err, sample);
    return shf_index_is_stale(err);
}

static shf_status checker_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    length_checker *self = (length_checker *)base;
    for (;;) {
        SHF_TRY(shf_iter_pull(base->upstream, item, wait, err));
        shf_sample *sample = *item;
        if (!check(self, sample, err)) {
            shf_filtered_streak_keep(&self->left_out, sample);
            shf_sample_lengths_set_shape(&self->lengths, sample);
            return SHF_OK;
        }
        bool is_silent = base->searches && shf_error_is_skippable(err);
        shf_status status =
            is_silent ? SHF_OK : shf_apply_error_policy(base->context, SHF_LOSS_SAMPLE, err);
        if (status) {
            shf_sample_abandon(sample);
            return status;
        }
        SHF_TRY(shf_filtered_streak_drop(&self->left_out, sample, err));
    }
}

static void checker_clear(shf_iter *base) {
    shf_sample_lengths_clear(&((length_checker *)base)->lengths);
}

shf_status shf_length_check_stage(shf_iter **iter, shf_source *source, shf_error *err) {
    static const shf_iter_ops ops = {.next = checker_next,
                                     .clear = checker_clear,
                                     .connect = shf_connect_filtering,
                                     .per_sample = true};
    length_checker *self = shf_iter_wrap(iter, sizeof *self, &ops, NULL);
    return self ? shf_sample_lengths_init(&self->lengths, source, err) : shf_error_nomem(err);
}
