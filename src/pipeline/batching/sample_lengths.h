/* Measures undecoded samples for buckets, each with the expression that applies to its shard. */
#pragma once

#include "plan/batching/buckets.h"
#include "shards/source.h"
#include "transform/expression/measure.h"

typedef struct shf_sample_lengths {
    shf_source *source; /* a reference */
    shf_buckets buckets;
    struct shf_known_expression *expressions; /* a list */
} shf_sample_lengths;

/* Call shf_sample_lengths_clear() even if this fails. */
shf_status shf_sample_lengths_init(shf_sample_lengths *lengths, shf_source *source, shf_error *err);
void shf_sample_lengths_clear(shf_sample_lengths *lengths);

/* As shf_measure(), with `length`, or else with the expression in the sample's manifest. */
shf_status shf_sample_lengths_measure(double *out, shf_sample_lengths *lengths,
                                      const shf_sample *sample, shf_error *err);

/* Gives the sample the shape, if any, of the bucket that its `length` belongs to. */
void shf_sample_lengths_set_shape(const shf_sample_lengths *lengths, shf_sample *sample);
