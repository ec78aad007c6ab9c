/* The portable form of undoing a row's filter. */
#include "util/vectorize.h"

#include "codec/image/png/unfilter.h"

#include <stdlib.h>

SHF_VECTORIZED(add_above,
               (uint8_t *restrict out, const uint8_t *restrict above,
                const uint8_t *restrict filtered, size_t size),
               (out, above, filtered, size)) {
    for (size_t i = 0; i < size; i++)
        out[i] = (uint8_t)(filtered[i] + above[i]);
}

/* Whichever of the three is nearest to left + above - corner. */
static int paeth(int left, int above, int corner) {
    int from_left = abs(above - corner), from_above = abs(left - corner),
        from_corner = abs(left + above - 2 * corner);
    if (from_left <= from_above && from_left <= from_corner)
        return left;
    return from_above <= from_corner ? above : corner;
}

static void unfilter_from_left(shf_png_row row) {
    const uint8_t *left = row.out - row.pixel_size, *corner = row.above - row.pixel_size;
    for (size_t i = 0; i < row.size; i++) {
        int prediction = left[i];
        if (row.filter == SHF_FILTER_AVERAGE)
            prediction = (left[i] + row.above[i]) / 2;
        else if (row.filter == SHF_FILTER_PAETH)
            prediction = paeth(left[i], row.above[i], corner[i]);
        row.out[i] = (uint8_t)(row.filtered[i] + prediction);
    }
}

void shf_png_unfilter(const shf_png_row *row) {
    if (row->filter == SHF_FILTER_NONE)
        memcpy(row->out, row->filtered, row->size);
    else if (row->filter == SHF_FILTER_UP)
        add_above(row->out, row->above, row->filtered, row->size);
#if defined(__x86_64__)
    else if (shf_has_vectors())
        shf_png_unfilter_avx2(row);
#endif
    else
        unfilter_from_left(*row);
}
