/* The stages that work on samples. shf_iter_add() in iter.h gives the rule for `shf_iter **iter`.
 *
 * Everything that decides order runs on the caller's thread. The context's threads only read ahead
 * and run map callbacks, so their number never changes the result. */
#ifndef SHARDFEED_STAGES_H
#define SHARDFEED_STAGES_H

#include <shardfeed/iter.h>

/* Shards -> samples. It follows `interleave`, `prefetch`, and the options for fields, faults and
 * limits. */
SHF_API shf_status shf_iter_read(shf_iter **iter, shf_error *err);

/* Permutes the stream in windows of `bytes`, which is also about all the memory that it holds. The
 * order comes from the context's seed and topology, and from `epoch`. */
SHF_API shf_status shf_iter_shuffle(shf_iter **iter, uint64_t bytes, uint64_t epoch,
                                    shf_error *err);

/* Runs on the caller's thread. */
typedef bool (*shf_filter_fn)(const shf_sample *sample, void *user);
SHF_API shf_status shf_iter_filter(shf_iter **iter, shf_filter_fn keep, void *user, shf_error *err);

/* Changes a lent sample in place. Returns SHF_OK, SHF_SKIP to leave the sample out, or an error,
 * which follows `on-error`. With several threads it runs ahead, on several samples at once. */
typedef shf_status (*shf_map_fn)(shf_sample *sample, void *user, shf_error *err);
SHF_API shf_status shf_iter_map(shf_iter **iter, shf_map_fn map, void *user, shf_error *err);

/* Adds stages to a chain of samples, with shf_iter_add() and the functions above. It must make new
 * stages each time: for each epoch, each restore and, by plan, each search for a sample to pad an
 * empty batch with. Several of those chains may be alive at once. */
typedef shf_status (*shf_stages_fn)(shf_iter **iter, uint64_t epoch, void *user, shf_error *err);

/* Samples -> batches of `size`. A last, short batch is kept unless `drop_last`. */
SHF_API shf_status shf_iter_batch(shf_iter **iter, size_t size, bool drop_last, shf_error *err);

/* Ends after `count` items of any kind. */
SHF_API shf_status shf_iter_limit(shf_iter **iter, uint64_t count, shf_error *err);

/* Makes the iterator for pass 0, 1, ... of shf_iter_repeat(), which takes it over. */
typedef shf_status (*shf_pass_fn)(shf_iter **out, uint64_t pass, void *user, shf_error *err);

#define SHF_ENDLESS UINT64_MAX

/* Runs `passes` iterators, one after another; SHF_ENDLESS for no end. An endless repeat of an empty
 * pass is SHF_ERR_EMPTY. Pass 0 is made at once, and sets the kind and the context. */
SHF_API shf_status shf_iter_repeat(shf_iter **out, shf_pass_fn make, void *user, uint64_t passes,
                                   shf_error *err);

/* What a mix does when one of its inputs runs out. */
typedef enum shf_exhausted {
    SHF_EXHAUSTED_STOP,     /* end */
    SHF_EXHAUSTED_CONTINUE, /* go on with the rest */

    /* For inputs of samples that repeat, through shf_iter_repeat() or the `repeat` option: end once
     * each has been through a whole pass. */
    SHF_EXHAUSTED_REPEAT
} shf_exhausted;

/* Mixes inputs of one kind and one context, in a seeded order. At every point, each input's count
 * is close to its share of the weights: within 1 + `count` times that share. On success the mix
 * owns the inputs. */
SHF_API shf_status shf_iter_mix(shf_iter **out, shf_iter *const *inputs, const double *weights,
                                size_t count, shf_exhausted rule, uint64_t epoch, shf_error *err);

/* Takes one item from each input in turn. */
SHF_API shf_status shf_iter_round_robin(shf_iter **out, shf_iter *const *inputs, size_t count,
                                        shf_exhausted rule, shf_error *err);

#endif
