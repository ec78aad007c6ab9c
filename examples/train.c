/* Trains a linear classifier on make_dataset's shards, and tests it on held-out ones.
 *
 * Usage: train TRAINING_SOURCE TEST_SOURCE */
#include "points.h"

#include <math.h>
#include <stdlib.h>

enum { EPOCHS = 5 };

typedef struct model {
    float weights[CLASSES][FEATURES];
} model;

typedef struct score {
    double loss, right, samples;
} score;

/* A map runs ahead on the loader's threads. This one only checks what the step relies on. */
static shf_status check_sample(shf_sample *sample, void *user, shf_error *err) {
    (void)user;
    if (shf_sample_find(sample, "vec")->size != FEATURES * sizeof(float) ||
        strtoul(shf_sample_find(sample, "cls")->data, NULL, 10) >= CLASSES)
        return shf_error_set(err, SHF_ERR_FORMAT, "this sample is not from make_dataset");
    return SHF_OK;
}

/* Scores one sample, and adds its gradient, times `rate`, to `change`. */
static void learn(const model *now, model *change, float rate, const shf_sample *sample,
                  score *total) {
    const float *point = shf_sample_find(sample, "vec")->data;
    size_t label = strtoul(shf_sample_find(sample, "cls")->data, NULL, 10), best = 0;
    float odds[CLASSES], sum = 0;
    for (size_t c = 0; c < CLASSES; c++) {
        float logit = 0;
        for (size_t i = 0; i < FEATURES; i++)
            logit += now->weights[c][i] * point[i];
        sum += odds[c] = expf(logit);
        best = odds[c] > odds[best] ? c : best;
    }
    for (size_t c = 0; c < CLASSES; c++)
        for (size_t i = 0; i < FEATURES; i++)
            change->weights[c][i] += rate * ((float)(c == label) - odds[c] / sum) * point[i];
    total->loss -= logf(odds[label] / sum);
    total->right += best == label;
    total->samples++;
}

static shf_status run_epoch(shf_loader *loader, model *net, float rate, score *total,
                            shf_error *err) {
    shf_batch *batch;
    shf_status status;
    *total = (score){0};
    while (!(status = shf_loader_next(&batch, loader, err))) {
        model next = *net;
        for (size_t i = 0; i < shf_batch_count(batch); i++)
            learn(net, &next, rate, shf_batch_sample(batch, i), total);
        *net = next;
        shf_batch_free(batch);
    }
    return status == SHF_END ? shf_loader_next_epoch(loader, err) : status;
}

static shf_status open_loader(shf_loader **out, const char *source, const char *shuffle,
                              shf_error *err) {
    shf_options *options;
    shf_status status = make_options(
        &options, (const char *[]){"batch-size=64", "fields=vec,cls", shuffle, NULL}, err);
    if (!status)
        status = shf_loader_open(out, source, options, err);
    shf_options_free(options);
    return status ? status : shf_loader_set_map(*out, check_sample, NULL, err);
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: train TRAINING_SOURCE TEST_SOURCE\n", stderr);
        return 2;
    }
    shf_loader *training = NULL, *test = NULL;
    shf_error err;
    model net = {0};
    shf_status status = open_loader(&training, argv[1], "shuffle=window", &err);
    if (!status)
        status = open_loader(&test, argv[2], "shuffle=none", &err);
    for (int epoch = 0; epoch < EPOCHS && !status; epoch++) {
        score seen, held_out;
        status = run_epoch(training, &net, 0.0002F, &seen, &err);
        if (!status)
            status = run_epoch(test, &net, 0, &held_out, &err);
        if (!status)
            printf("epoch %d: %.0f samples, loss %.3f, held-out accuracy %.1f%%\n", epoch,
                   seen.samples, seen.loss / seen.samples, 100 * held_out.right / held_out.samples);
    }
    shf_loader_free(training);
    shf_loader_free(test);
    return conclude(status, &err);
}
