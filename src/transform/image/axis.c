/* Works out which source pixels make each pixel of an axis, and their weights. The filters are
 * Pillow's: when an image shrinks, they widen in proportion, which is antialiasing. */
#include "transform/image/axis.h"

#include "util/util.h"

#include <math.h>
#include <pthread.h>

_Static_assert(SHF_INTERPOLATION_BILINEAR == 1 && SHF_INTERPOLATION_BICUBIC == 2 &&
                   SHF_INTERPOLATION_LANCZOS == 3,
               "a filter's number is its radius");

/* An axis and a filter, in the pixels of the source as it was decoded. */
typedef struct sampling {
    double start, step, support, slope;
    int64_t low, high;
    shf_interpolation filter;
} sampling;

static sampling sampling_of(const shf_axis *axis, unsigned shrink,
                            shf_interpolation interpolation) {
    double step = shf_axis_step(axis), start = (double)axis->low + (double)axis->offset * step;
    /* Where nothing is scaled, every filter copies, and the narrowest does so fastest. */
    shf_interpolation filter =
        shf_axis_is_scaled(axis) ? interpolation : SHF_INTERPOLATION_BILINEAR;
    double width = fmax(step / shrink, 1),
           radius = filter == SHF_INTERPOLATION_NEAREST ? 1 : filter;
    return (sampling){.start = start / shrink,
                      .step = step / shrink,
                      .support = radius * width,
                      .slope = 1 / width,
                      .low = axis->low / shrink,
                      .high = (axis->high + shrink - 1) / shrink,
                      .filter = filter};
}

static double centre_of(const sampling *self, size_t pixel) {
    return self->start + ((double)pixel + 0.5) * self->step;
}

static shf_span span_of(const sampling *self, size_t pixel) {
    double centre = centre_of(self, pixel);
    int64_t from = (int64_t)(centre - self->support + 0.5),
            to = (int64_t)(centre + self->support + 0.5);
    return (shf_span){from > self->low ? from : self->low, to < self->high ? to : self->high};
}

shf_span shf_axis_span(const shf_axis *axis, unsigned shrink, shf_interpolation interpolation) {
    sampling self = sampling_of(axis, shrink, interpolation);
    return (shf_span){span_of(&self, 0).from, span_of(&self, (size_t)axis->size - 1).to};
}

enum { LANCZOS_STEPS = 1024 }; /* for each unit of distance */
static float lanczos_table[3 * LANCZOS_STEPS + 2];

static void fill_lanczos_table(void) {
    lanczos_table[0] = 1;
    for (size_t i = 1; i < (size_t)3 * LANCZOS_STEPS; i++) {
        double angle = M_PI * (double)i / LANCZOS_STEPS;
        lanczos_table[i] = (float)(3 * sin(angle) * sin(angle / 3) / (angle * angle));
    }
}

static SHF_ALWAYS_INLINE double filter_at(shf_interpolation filter, double distance) {
    if (distance >= (double)filter)
        return 0;
    if (filter == SHF_INTERPOLATION_BILINEAR)
        return 1 - distance;
    if (filter == SHF_INTERPOLATION_BICUBIC)
        return distance < 1 ? (1.5 * distance - 2.5) * distance * distance + 1
                            : ((-0.5 * distance + 2.5) * distance - 4) * distance + 2;
    double position = distance * LANCZOS_STEPS;
    const float *near = &lanczos_table[(int)position];
    return near[0] + (near[1] - near[0]) * (position - (int)position);
}

/* Rounding the running sum, and not each weight, makes the weights add up exactly. `sums` has room
 * for each tap. */
static SHF_ALWAYS_INLINE void set_weights(shf_taps *taps, const sampling *self,
                                          shf_interpolation filter, size_t pixel, size_t slot,
                                          double *sums) {
    shf_span span = span_of(self, pixel);
    size_t count = (size_t)(span.to - span.from);
    double centre = centre_of(self, pixel), total = 0;
    for (size_t tap = 0; tap < count; tap++) {
        total += filter_at(filter,
                           fabs((double)(span.from + (int64_t)tap) + 0.5 - centre) * self->slope);
        sums[tap] = total;
    }
    double scale = SHF_WHOLE_WEIGHT / total;
    int assigned = 0;
    for (size_t tap = 0; tap < count; tap++) {
        /* The sum may be a little below zero, and the cast rounds down only above it. */
        int upto = (int)(sums[tap] * scale + 0.5 + SHF_WHOLE_WEIGHT) - SHF_WHOLE_WEIGHT;
        taps->weights[shf_weight_at(taps, slot, tap)] = (int16_t)(upto - assigned);
        assigned = upto;
    }
    taps->starts[slot] = (uint32_t)span.from - taps->first;
    taps->counts[slot] = (uint32_t)count;
}

static size_t slot_of(const shf_axis *axis, size_t pixel) {
    return axis->mirrored ? (size_t)axis->size - 1 - pixel : pixel;
}

/* A pixel's centre may fall exactly between two. Adding up the steps from the edge, with the
 * rounding errors of that, breaks such ties as Pillow does. */
static void set_nearest(shf_taps *taps, const shf_axis *axis) {
    enum { MAX_ADDED_UP = 1 << 16 };
    int64_t pixel = axis->offset < MAX_ADDED_UP ? 0 : axis->offset;
    double step = shf_axis_step(axis), centre = ((double)pixel + 0.5) * step;
    for (; pixel < axis->offset + axis->size; pixel++) {
        uint64_t source = shf_min((uint64_t)axis->low + (uint64_t)centre, taps->end - 1);
        if (pixel >= axis->offset)
            taps->starts[slot_of(axis, (size_t)(pixel - axis->offset))] =
                (uint32_t)shf_max(source, taps->first) - taps->first;
        centre += step;
    }
}

bool shf_taps_make(shf_taps *taps, const shf_axis *axis, unsigned shrink,
                   shf_interpolation interpolation) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const sampling self = sampling_of(axis, shrink, interpolation);
    size_t size = (size_t)axis->size, padded = shf_round_up(size, 8), width = 0;
    for (size_t i = 0; i < size && interpolation != SHF_INTERPOLATION_NEAREST; i++) {
        shf_span span = span_of(&self, i);
        width = shf_max(width, (uint64_t)(span.to - span.from));
    }
    taps->size = (uint32_t)size;
    taps->width = (uint32_t)shf_round_up(width, 2);
    taps->first = (uint32_t)span_of(&self, 0).from;
    taps->end = (uint32_t)span_of(&self, size - 1).to;
    size_t weight_bytes = padded * taps->width * sizeof(int16_t);
    double *sums = shf_scratch_reserve(
        &taps->memory, width * sizeof(double) + padded * 2 * sizeof(uint32_t) + weight_bytes);
    if (!sums)
        return false;
    taps->starts = memset(sums + width, 0, padded * 2 * sizeof(uint32_t) + weight_bytes);
    taps->counts = taps->starts + padded;
    taps->weights = (int16_t *)(taps->counts + padded);
    if (interpolation == SHF_INTERPOLATION_NEAREST) {
        set_nearest(taps, axis);
        return true;
    }
    if (self.filter == SHF_INTERPOLATION_LANCZOS)
        pthread_once(&once, fill_lanczos_table);
    for (size_t i = 0; i < size; i++)
        if (self.filter == SHF_INTERPOLATION_BILINEAR)
            set_weights(taps, &self, SHF_INTERPOLATION_BILINEAR, i, slot_of(axis, i), sums);
        else
            set_weights(taps, &self, self.filter, i, slot_of(axis, i), sums);
    return true;
}
