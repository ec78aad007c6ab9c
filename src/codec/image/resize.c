/* The filter's weights, which are Pillow's, and the portable form of the resize. */
#include "codec/image/resize.h"

#include "util/util.h"

#include <math.h>
#include <stdlib.h>

enum { SLACK = 64 };

void *shf_scratch_reserve(shf_scratch *scratch, size_t size) {
    if (size > scratch->size || !scratch->data) {
        free(scratch->data);
        scratch->size = size + size / 8;
        scratch->data = malloc(scratch->size + SLACK);
    }
    return scratch->data;
}

/* The source pixels, from `from` up to `to`, that contribute to one pixel of the result. */
typedef struct source_span {
    double centre;
    int64_t from, to;
} source_span;

static source_span span_of(const shf_axis *axis, double support, size_t pixel) {
    double centre = axis->start + ((double)pixel + 0.5) * axis->step;
    int64_t low = (int64_t)axis->low, high = (int64_t)axis->high;
    int64_t from = (int64_t)(centre - support + 0.5), to = (int64_t)(centre + support + 0.5);
    if ((double)high < axis->high)
        high++;
    return (source_span){centre, from > low ? from : low, to < high ? to : high};
}

static double triangle(const source_span *span, int64_t at, double slope) {
    double weight = 1 - fabs((double)at + 0.5 - span->centre) * slope;
    return weight > 0 ? weight : 0;
}

/* Rounding the running sum, and not each weight, makes the weights add up exactly. */
static void set_weights(shf_taps *taps, size_t pixel, source_span span, double slope) {
    double total = 0, sum = 0;
    int assigned = 0;
    for (int64_t at = span.from; at < span.to; at++)
        total += triangle(&span, at, slope);
    double scale = SHF_WHOLE_WEIGHT / total;
    for (int64_t at = span.from; at < span.to; at++) {
        sum += triangle(&span, at, slope);
        int upto = (int)(sum * scale + 0.5);
        taps->weights[shf_weight_at(taps, pixel, (size_t)(at - span.from))] =
            (int16_t)(upto - assigned);
        assigned = upto;
    }
    taps->starts[pixel] = (uint32_t)span.from - taps->first;
    taps->counts[pixel] = (uint32_t)(span.to - span.from);
}

bool shf_taps_make(shf_taps *taps, shf_axis axis, uint32_t size) {
    double support = axis.step > 1 ? axis.step : 1;
    int64_t width = 0;
    for (size_t i = 0; i < size; i++) {
        source_span span = span_of(&axis, support, i);
        width = span.to - span.from > width ? span.to - span.from : width;
    }
    size_t padded = shf_round_up(size, 8);
    taps->size = size;
    taps->width = (uint32_t)(width + width % 2);
    taps->first = (uint32_t)span_of(&axis, support, 0).from;
    taps->end = (uint32_t)span_of(&axis, support, size - 1).to;
    size_t bytes_per_pixel = 2 * sizeof(uint32_t) + taps->width * sizeof(int16_t);
    taps->starts = shf_scratch_reserve(&taps->memory, padded * bytes_per_pixel);
    if (!taps->starts)
        return false;
    taps->counts = taps->starts + padded;
    taps->weights = memset(taps->counts + padded, 0, padded * taps->width * sizeof(int16_t));
    for (size_t i = 0; i < size; i++)
        set_weights(taps, axis.mirrored ? size - 1 - i : i, span_of(&axis, support, i),
                    1 / support);
    return true;
}

static void blend_rows(int16_t *restrict row, size_t count, const shf_resize_args *args, size_t y) {
    const uint8_t *restrict source = args->source + args->down->starts[y] * args->stride;
    memset(row, 0, count * sizeof *row);
    for (size_t tap = 0; tap < args->down->counts[y]; tap++, source += args->stride) {
        int weight = args->down->weights[shf_weight_at(args->down, y, tap)];
        for (size_t i = 0; i < count; i++)
            row[i] = (int16_t)(row[i] + ((source[i] * weight + 128) >> 8));
    }
}

static void filter_row(const int16_t *row, const shf_resize_args *args, size_t y, size_t x) {
    const shf_taps *taps = args->across;
    const shf_pixel_format *format = args->format;
    for (size_t plane = (size_t)taps->size * args->down->size; x < taps->size; x++) {
        const int16_t *source = row + 3 * (size_t)taps->starts[x];
        int sums[3] = {0};
        for (size_t tap = 0; tap < taps->counts[x]; tap++)
            for (size_t c = 0; c < 3; c++)
                sums[c] += source[3 * tap + c] * taps->weights[shf_weight_at(taps, x, tap)];
        for (size_t c = 0, pixel = y * taps->size + x; c < 3; c++) {
            uint8_t value = (uint8_t)shf_min(
                (uint64_t)(sums[c] + (1 << (SHF_RESULT_SHIFT - 1))) >> SHF_RESULT_SHIFT, 255);
            size_t at = format->is_planar ? c * plane + pixel : 3 * pixel + c;
            if (format->is_float)
                ((float *)args->result)[at] = shf_pixel_normalise(format, c, value);
            else
                ((uint8_t *)args->result)[at] = value;
        }
    }
}

bool shf_resize_has_vectors(void) {
#if defined(__x86_64__)
    return __builtin_cpu_supports("avx2");
#else
    return false;
#endif
}

bool shf_resize(const shf_resize_args *args, bool with_vectors) {
    size_t count = 3 * (size_t)(args->across->end - args->across->first);
    size_t bytes = (count + 3 * (size_t)args->across->width + SLACK) * sizeof(int16_t);
    int16_t *row = shf_scratch_reserve(args->scratch, bytes);
    if (!row)
        return false;
    memset(row, 0, bytes);
    for (size_t y = 0; y < args->down->size; y++) {
#if defined(__x86_64__)
        if (with_vectors) {
            shf_blend_rows_avx2(row, count, args, y);
            filter_row(row, args, y, shf_filter_row_avx2(row, args, y));
            continue;
        }
#else
        (void)with_vectors;
#endif
        blend_rows(row, count, args, y);
        filter_row(row, args, y, 0);
    }
    return true;
}
