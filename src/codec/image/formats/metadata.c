/* Finds an image's orientation in its EXIF or its XMP, by the rules that Pillow follows. */
#include "codec/image/formats/formats.h"

enum { UPRIGHT = 1, NO_TAG = 0, ORIENTATION_TAG = 0x112, HEADER_SIZE = 8, ENTRY_SIZE = 12 };

/* TIFF's types, by their numbers. Pillow takes a BYTE for data, like text, and not for a number. */
typedef enum type_kind { UNKNOWN, DATA, INTEGER, FRACTION, REAL } type_kind;
static const struct {
    type_kind kind;
    unsigned size;
} types[] = {
    [1] = {DATA, 1},     [2] = {DATA, 1},      [3] = {INTEGER, 2}, [4] = {INTEGER, 4},
    [5] = {FRACTION, 8}, [6] = {INTEGER, 1},   [7] = {DATA, 1},    [8] = {INTEGER, 2},
    [9] = {INTEGER, 4},  [10] = {FRACTION, 8}, [11] = {REAL, 4},   [12] = {REAL, 8},
    [13] = {INTEGER, 4}, [16] = {INTEGER, 8},
};

typedef struct exif_data {
    const uint8_t *data;
    size_t size;
    uint64_t (*number)(const void *data, size_t size); /* in the data's byte order */
} exif_data;

static double real_of_bits(uint64_t bits, unsigned size) {
    union {
        uint32_t bits;
        float value;
    } narrow = {.bits = (uint32_t)bits};
    union {
        uint64_t bits;
        double value;
    } wide = {.bits = bits};
    return size == sizeof(float) ? narrow.value : wide.value;
}

/* Returns 0 if the value is no number. */
static double number_at(const exif_data *exif, const uint8_t *at, uint64_t type) {
    switch (types[type].kind) {
    case INTEGER:
        return (double)exif->number(at, types[type].size);
    case REAL:
        return real_of_bits(exif->number(at, types[type].size), types[type].size);
    case FRACTION: {
        int32_t denominator = (int32_t)exif->number(at + 4, 4);
        return denominator ? (double)(int32_t)exif->number(at, 4) / denominator : 0;
    }
    default:
        return 0;
    }
}

/* An entry has a tag, a type, a count, and four bytes for the values or else for their offset. */
static unsigned orientation_of_entry(const exif_data *exif, const uint8_t *entry) {
    uint64_t type = exif->number(entry + 2, 2), count = exif->number(entry + 4, 4);
    if (type >= SHF_COUNT_OF(types) || types[type].kind == UNKNOWN || !count)
        return NO_TAG;
    const uint8_t *values = entry + 8;
    uint64_t size = count * types[type].size, offset = exif->number(values, 4);
    if (size > 4 && offset + size > exif->size)
        return NO_TAG;
    double value = number_at(exif, size > 4 ? exif->data + offset : values, type);
    return value >= 1 && value <= 8 && value == (unsigned)value ? (unsigned)value : UPRIGHT;
}

/* Of several tags in the first directory, the last counts. */
static unsigned exif_orientation(const uint8_t *data, size_t size) {
    static const char prefix[6] = "Exif\0";
    while (size >= sizeof prefix && memcmp(data, prefix, sizeof prefix) == 0) {
        data += sizeof prefix;
        size -= sizeof prefix;
    }
    if (size < HEADER_SIZE)
        return NO_TAG;
    exif_data exif = {data, size, data[0] == 'M' ? shf_big_endian : shf_little_endian};
    uint64_t at = exif.number(data + 4, 4) + 2; /* the first entry, which follows the count */
    uint64_t count = at <= size ? exif.number(data + at - 2, 2) : 0;
    unsigned orientation = NO_TAG;
    for (; count && at + ENTRY_SIZE <= size; count--, at += ENTRY_SIZE) {
        bool is_orientation = exif.number(data + at, 2) == ORIENTATION_TAG;
        unsigned found = is_orientation ? orientation_of_entry(&exif, data + at) : NO_TAG;
        if (found != NO_TAG)
            orientation = found;
    }
    return orientation;
}

/* The property is an attribute, tiff:Orientation="6", or an element, <tiff:Orientation>6. */
static unsigned xmp_orientation(const char *text, size_t size) {
    static const char name[] = "tiff:Orientation";
    const char *end = text + size;
    while ((text = memmem(text, (size_t)(end - text), name, strlen(name)))) {
        text += strlen(name);
        char next[4] = {0};
        memcpy(next, text, shf_min(sizeof next - 1, (size_t)(end - text)));
        const char *digit = shf_starts_with(next, "=\"") ? next + 2 : next + 1;
        if ((next[0] == '>' || digit == next + 2) && shf_is_digit(*digit))
            return *digit >= '1' && *digit <= '8' ? (unsigned)(*digit - '0') : UPRIGHT;
    }
    return UPRIGHT;
}

unsigned shf_metadata_orientation(shf_metadata metadata) {
    unsigned orientation = exif_orientation(metadata.exif, metadata.exif_size);
    if (orientation != NO_TAG)
        return orientation;
    return metadata.xmp ? xmp_orientation((const char *)metadata.xmp, metadata.xmp_size) : UPRIGHT;
}
