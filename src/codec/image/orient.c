/* Turns pixels upright. */
#include "codec/image/image.h"

void shf_orient(uint8_t *to, const uint8_t *from, size_t width, size_t height, size_t size,
                unsigned orientation) {
    bool transposed = orientation > 4;
    bool from_right = orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7;
    bool from_below = orientation == 3 || orientation == 4 || orientation == 7 || orientation == 8;
    ptrdiff_t across = (ptrdiff_t)(transposed ? height * size : size),
              down = (ptrdiff_t)(transposed ? size : width * size);
    from += (from_right ? (ptrdiff_t)(width - 1) * across : 0) +
            (from_below ? (ptrdiff_t)(height - 1) * down : 0);
    across = from_right ? -across : across;
    down = from_below ? -down : down;
    for (ptrdiff_t y = 0; y < (ptrdiff_t)height; y++)
        for (ptrdiff_t x = 0; x < (ptrdiff_t)width; x++, to += size)
            if (size == 3)
                memcpy(to, from + y * down + x * across, 3);
            else
                memcpy(to, from + y * down + x * across, size);
}
