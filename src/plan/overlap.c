/* Estimates how many times its own bytes a rank fetches, and names the options that mend that. */
#include "plan/overlap.h"

#include "index/indexed_reader.h"
#include "util/util.h"

#include <inttypes.h>
#include <math.h>

#define TOLERATED_FACTOR 1.5

/* A reader takes each of a window's samples with probability 1 / `sharing`. After each sample that
 * it takes, it reads on through a short gap, or else as far as the next header. */
static double fetched_factor(double sharing, double sample_bytes) {
    double taken = 1 / sharing, left = 1 - taken, factor = 1;
    double longest_gap = floor(SHF_REMOTE_GAP / sample_bytes);
    for (int gap = 1; gap <= longest_gap; gap++)
        factor += gap * taken * pow(left, gap);
    return factor + pow(left, longest_gap + 1) * SHF_NEXT_HEADER / sample_bytes;
}

void shf_plan_warn_of_overlap(shf_plan *plan, const shf_partition *partition) {
    uint64_t ranks = partition->at.world_size, workers = partition->at.workers;
    uint64_t lanes = shf_plan_layout(plan, partition->order_version)->lanes;
    if (plan->warned_of_overlap || plan->shuffle != SHF_SHUFFLE_WINDOW || plan->counts.sequential ||
        !plan->length || ranks <= plan->source->context->config->lanes || ranks > SHF_MAX_LANES)
        return;
    double factor = fetched_factor((double)(ranks * workers) / (double)lanes,
                                   (double)shf_max(plan->mix.mean_bytes, 512));
    /* A dataset that is small for so many ranks costs each of them little, whatever the factor. */
    if (factor < TOLERATED_FACTOR ||
        plan->mix.pass_length / ranks * plan->mix.mean_bytes < 64 << 10)
        return;
    plan->warned_of_overlap = true;
    shf_warn(plan->source->context, SHF_OK,
             "%" PRIu64 " ranks share %" PRIu64 " lanes, so from a store each fetches about %.1f "
             "times the bytes of its samples; for a new run, set `lanes=%" PRIu64
             "` and `shuffle-buffer=%" PRIu64 "M`%s",
             ranks, lanes, factor, ranks, shf_divide_up(ranks * SHF_RUN_BYTES, SHF_MIB),
             workers > 1 ? ", and use `threads` in place of `workers`" : "");
}
