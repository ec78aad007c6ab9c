/* Undoes the filter of a PNG's row. A filter stores each byte as its difference from a prediction,
 * which is made from the same channel of the pixels to the left, above, and above to the left. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum shf_png_filter {
    SHF_FILTER_NONE,
    SHF_FILTER_SUB,
    SHF_FILTER_UP,
    SHF_FILTER_AVERAGE,
    SHF_FILTER_PAETH
} shf_png_filter;

/* The four bytes before `out` and `above` are zeros. Four after each row may be read or written. */
typedef struct shf_png_row {
    uint8_t *out;
    const uint8_t *above, *filtered;
    size_t size, pixel_size;
    shf_png_filter filter;
} shf_png_row;

void shf_png_unfilter(const shf_png_row *row);

/* For the three filters that use the pixel to the left. */
void shf_png_unfilter_avx2(const shf_png_row *row);
