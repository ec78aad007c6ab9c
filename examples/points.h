/* The examples' toy data: noisy points around one centre for each class. A sample has the fields
 * "vec" (FEATURES floats) and "cls" (the class, as text). */
#ifndef POINTS_H
#define POINTS_H

#include <shardfeed/shardfeed.h>

#include <stdio.h>

enum { FEATURES = 32, CLASSES = 10 };

/* A number in [-1, 1) that depends only on `n`. */
static inline float noise(uint64_t n) {
    for (int round = 0; round < 3; round++)
        n = (n ^ n >> 29) * 0x9FB21C651E98DF25U + 1;
    return (float)(n >> 40) / (float)(1 << 23) - 1;
}

static inline shf_status write_point(shf_writer *writer, const char *name, unsigned number,
                                     unsigned label, shf_error *err) {
    float point[FEATURES];
    for (unsigned i = 0; i < FEATURES; i++)
        point[i] = noise((uint64_t)label * FEATURES + i) +
                   2.5F * noise(((uint64_t)number + CLASSES) * FEATURES + i);
    char key[128], text[16];
    snprintf(key, sizeof key, "%s-%07u", name, number);
    int length = snprintf(text, sizeof text, "%u", label);

    shf_sample *sample;
    shf_status status = shf_sample_new(&sample, key, err);
    if (!status)
        status = shf_sample_set(sample, "vec", point, sizeof point, err);
    if (!status)
        status = shf_sample_set(sample, "cls", text, (size_t)length, err);
    if (!status)
        status = shf_writer_write(writer, sample, err);
    shf_sample_free(sample);
    return status;
}

static inline void print_warning(const shf_error *warning, void *user) {
    (void)user;
    fprintf(stderr, "warning: %s\n", warning->message);
}

/* Makes options that print their warnings. */
static inline shf_status make_options(shf_options **out, const char *const *settings,
                                      shf_error *err) {
    shf_status status = shf_options_new(out, settings, err);
    if (!status)
        shf_options_on_warning(*out, print_warning, NULL);
    return status;
}

/* Prints the error, if there is one, and gives an exit status. */
static inline int conclude(shf_status status, const shf_error *err) {
    if (shf_failed(status))
        fprintf(stderr, "error: %s\n", err->message);
    return shf_failed(status);
}

#endif
