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
    uint64_t at = number(exif + 4, 4) + 2;
    for (uint64_t left = at <= size ? number(exif + at - 2, 2) : 0; left && at + ENTRY <= size;
         left--, at += ENTRY)
        if (number(exif + at, 2) == ORIENTATION_TAG && number(exif + at + 8, 2) - 1 < 8)
            return (unsigned)number(exif + at + 8, 2);
    return 1;
}

void shf_orient(uint8_t *to, const uint8_t *from, size_t width, size_t height, size_t size,
                unsigned orientation) {
    bool transposed = orientation > 4;
    bool from_right = strchr("2367", (int)('0' + orientation)),
         from_below = strchr("3478", (int)('0' + orientation));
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
