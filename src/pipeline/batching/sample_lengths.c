/* Compiles each expression once. The datasets of a mix may each have their own. */
#include "pipeline/batching/sample_lengths.h"

#include <stdlib.h>

typedef struct shf_known_expression {
    struct shf_known_expression *next;
    const char *text; /* the options' or a manifest's */
    shf_expression *compiled;
} known_expression;

shf_status shf_sample_lengths_init(shf_sample_lengths *lengths, shf_source *source,
                                   shf_error *err) {
    const shf_config *config = source->context->config;
    lengths->source = shf_source_ref(source);
    lengths->expressions = NULL;
    SHF_TRY(shf_buckets_parse(&lengths->buckets, config, err));
    return shf_length_check(config->length, config, err);
}

void shf_sample_lengths_clear(shf_sample_lengths *lengths) {
    for (known_expression *next, *each = lengths->expressions; each; each = next) {
        next = each->next;
        shf_expression_free(each->compiled);
        free(each);
    }
    shf_source_free(lengths->source);
}

static const char *expression_for(const shf_source *source, const shf_sample *sample) {
    const char *text = source->context->config->length;
    shf_shard_info info;
    if (!*text && sample->shard && source->ops->info &&
        source->ops->info(source, sample->shard->ordinal, &info, NULL) && info.lengths.name)
        return info.lengths.expression;
    return text;
}

shf_status shf_sample_lengths_measure(double *out, shf_sample_lengths *lengths,
                                      const shf_sample *sample, shf_error *err) {
    const char *text = expression_for(lengths->source, sample);
    known_expression *known = lengths->expressions;
    if (!*text)
        return shf_fail(err, SHF_ERR_USAGE,
                        "`buckets` needs lengths; set `length`, as in 'seconds(flac)', or read a "
                        "manifest from `shardfeed index --length`");
    while (known && strcmp(known->text, text) != 0)
        known = known->next;
    if (!known) {
        shf_expression *compiled;
        SHF_TRY(shf_length_compile(&compiled, text, lengths->source->context->config, err));
        if (!(known = malloc(sizeof *known))) {
            shf_expression_free(compiled);
            return shf_error_nomem(err);
        }
        *known = (known_expression){lengths->expressions, text, compiled};
        lengths->expressions = known;
    }
    return shf_measure(out, known->compiled, sample, err);
}

void shf_sample_lengths_set_shape(const shf_sample_lengths *lengths, shf_sample *sample) {
    const shf_buckets *buckets = &lengths->buckets;
    const shf_bucket *bucket = &buckets->items[shf_buckets_find(buckets, sample->length)];
    sample->bucket_height = bucket->height;
    sample->bucket_width = bucket->width;
}
