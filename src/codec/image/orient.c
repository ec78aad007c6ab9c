/* Reads EXIF's orientation tag, and turns pixels upright. */
#include "codec/image/image.h"

enum { ORIENTATION_TAG = 0x112, ENTRY = 12 };

unsigned shf_exif_orientation(const uint8_t *exif, size_t size) {
    if (size > 6 && memcmp(exif, "Exif\0", 6) == 0) {
        exif += 6;
        size -= 6;
    }
    if (size < 8)
        return 1;
    uint64_t (*number)(const void *, size_t) = exif[0] == 'M' ? shf_big_endian : shf_little_endian;
    uint64_t at = number(exif + 4, 4) + 2; /* the first entry, which follows the count */
    uint64_t count = at <= size ? number(exif + at - 2, 2) : 0;
    for (; count && at + ENTRY <= size; count--, at += ENTRY) {
        uint64_t value = number(exif + at + 8, 2);
        if (number(exif + at, 2) == ORIENTATION_TAG && value >= 1 && value <= 8)
            return (unsigned)value;
    }
    return 1;
}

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
