/* Parses `buckets`, and finds a length's bucket. */
#include "plan/batching/buckets.h"

#include "index/lengths.h"
#include "util/text/text.h"
#include "util/util.h"

#include <math.h>
#include <stdlib.h>

#define SEPARATORS " \t\r\n,()[]"

enum { MAX_SIDE = 1 << 16 };

static shf_status refuse(const shf_config *config, const char *why, shf_error *err) {
    shf_quote quote;
    return shf_fail(err, SHF_ERR_USAGE, "`buckets` cannot be '%s': %s",
                    shf_quoted(&quote, config->buckets), why);
}

static bool parse_side(uint32_t *out, const char **text) {
    char *end;
    if (!shf_is_digit(**text))
        return false;
    unsigned long side = strtoul(*text, &end, 10);
    *text = end;
    *out = (uint32_t)side;
    return side >= 1 && side <= MAX_SIDE;
}

/* A shape's `limit` is its own aspect ratio, until all have been sorted. */
static bool parse_item(shf_bucket *out, const char **text, shf_bucket_kind kind) {
    if (kind == SHF_BUCKETS_SHAPES) {
        if (!parse_side(&out->height, text) || **text != 'x')
            return false;
        ++*text;
        if (!parse_side(&out->width, text))
            return false;
        out->limit = (double)out->width / out->height;
        out->padded = (double)out->width * out->height;
        return true;
    }
    char *end;
    out->limit = out->padded = shf_parse_double(*text, &end);
    bool is_number = end > *text;
    *text = end;
    return is_number && out->limit > 0 && out->limit <= SHF_MAX_LENGTH;
}

static int by_limit(const void *a, const void *b) {
    double first = ((const shf_bucket *)a)->limit, second = ((const shf_bucket *)b)->limit;
    return (first > second) - (first < second);
}

static shf_status parse_list(shf_buckets *self, const shf_config *config, shf_error *err) {
    const char *text = config->buckets + strspn(config->buckets, SEPARATORS);
    do {
        if (self->count == SHF_MAX_BUCKETS)
            return refuse(config, "there can be at most 256", err);
        if (!parse_item(&self->items[self->count++], &text, self->kind) ||
            (*text && !strchr(SEPARATORS, *text)))
            return refuse(config,
                          "it takes a number of buckets, such as 20; boundaries above 0, such as "
                          "2,5,10.5; or image shapes as HEIGHTxWIDTH, such as 512x512,384x640",
                          err);
        text += strspn(text, SEPARATORS);
    } while (*text);
    qsort(self->items, self->count, sizeof(shf_bucket), by_limit);
    for (size_t i = 1; i < self->count; i++)
        if (self->items[i].limit == self->items[i - 1].limit)
            return refuse(config,
                          self->kind == SHF_BUCKETS_SHAPES
                              ? "two shapes have the same aspect ratio; leave one out"
                              : "a boundary comes twice; leave one out",
                          err);
    return SHF_OK;
}

/* Ratios are compared by their logarithms, so turning an image turns its nearest shape too. */
static shf_status set_shape_limits(shf_buckets *self, shf_error *err) {
    for (size_t i = 0; i < self->count; i++) {
        shf_bucket *bucket = &self->items[i];
        if (bucket->padded > self->budget)
            return shf_fail(err, SHF_ERR_USAGE,
                            "with shapes, `batch-budget` counts pixels, and one image of %ux%u has "
                            "more than %.0f; raise it",
                            bucket->height, bucket->width, self->budget);
        bucket->limit = i + 1 < self->count ? sqrt(bucket->limit * bucket[1].limit) : HUGE_VAL;
    }
    return SHF_OK;
}

shf_status shf_buckets_parse(shf_buckets *out, const shf_config *config, shf_error *err) {
    const char *text = config->buckets;
    *out = (shf_buckets){
        .budget = config->batch_budget == SHF_UNSET ? HUGE_VAL : (double)config->batch_budget};
    if (text[strspn(text, "0123456789")]) {
        out->kind = shf_config_has_shapes(config) ? SHF_BUCKETS_SHAPES : SHF_BUCKETS_LISTED;
        SHF_TRY(parse_list(out, config, err));
    } else {
        out->wanted = strtoul(text, NULL, 10);
        if (!out->wanted || out->wanted > SHF_MAX_BUCKETS)
            return refuse(config,
                          "a number of buckets is from 1 to 256; for one boundary, put a comma "
                          "after it",
                          err);
    }
    if (out->kind == SHF_BUCKETS_SHAPES)
        return set_shape_limits(out, err);
    out->items[out->count++] = (shf_bucket){.limit = HUGE_VAL};
    return SHF_OK;
}

size_t shf_buckets_find(const shf_buckets *buckets, double length) {
    size_t low = 0;
    for (size_t count = buckets->count; count > 1; count -= count / 2)
        low += buckets->items[low + count / 2 - 1].limit < length ? count / 2 : 0;
    return low;
}

uint64_t shf_bucket_batch_size(double budget, double padded, uint64_t most) {
    uint64_t size = most ? most : INT32_MAX;
    if (padded * (double)size > budget)
        size = (uint64_t)(budget / padded);
    return shf_max(size, 1);
}
