/* Walks a JPEG's segments up to its scan. */
#include "codec/image/jpeg/header.h"

enum {
    BASELINE_FRAME = 0xC0,
    EXTENDED_FRAME = 0xC1,
    HUFFMAN_TABLES = 0xC4,
    START_OF_SCAN = 0xDA,
    QUANTIZATION_TABLES = 0xDB,
    RESTART_INTERVAL = 0xDD,
    APP0 = 0xE0,
    APP1 = 0xE1,
    APP14 = 0xEE,
    APP15 = 0xEF,
    COMMENT = 0xFE
};

/* libjpeg refuses larger images, and upsamples the colour of narrower ones in another way. */
enum { MAX_SIDE = 65500, MIN_WIDTH = 5 };

static bool read_frame(shf_jpeg_header *header, const uint8_t *data, size_t size) {
    if (header->component_count || size < 6 || data[0] != 8)
        return false;
    header->height = (uint32_t)shf_big_endian(data + 1, 2);
    header->width = (uint32_t)shf_big_endian(data + 3, 2);
    header->component_count = data[5];
    if ((data[5] != 1 && data[5] != 3) || size != 6 + 3 * (size_t)data[5])
        return false;
    for (size_t i = 0; i < header->component_count; i++) {
        const uint8_t *entry = data + 6 + 3 * i;
        uint8_t sampling = entry[1];
        bool is_usual = sampling == 0x11 || (i == 0 && (sampling == 0x21 || sampling == 0x22));
        /* Other ids than 1, 2 and 3, or 0, 1 and 2, may stand for RGB. */
        if (!is_usual || entry[2] >= SHF_JPEG_TABLES || entry[0] != data[6] + i || data[6] > 1)
            return false;
        header->components[i] =
            (shf_jpeg_component){.id = entry[0], .quantization_table = entry[2]};
    }
    header->sampling_across = data[7] >> 4;
    header->sampling_down = data[7] & 15;
    return header->width >= MIN_WIDTH && header->width <= MAX_SIDE && header->height >= 1 &&
           header->height <= MAX_SIDE;
}

/* Each table starts with a byte for its precision, which is 0 for 8 bits, and its number. */
static bool read_quantization_tables(shf_jpeg_header *header, const uint8_t *data, size_t size) {
    enum { TABLE_SIZE = 1 + SHF_JPEG_BLOCK };
    for (; size; data += TABLE_SIZE, size -= TABLE_SIZE) {
        if (size < TABLE_SIZE || data[0] >= SHF_JPEG_TABLES)
            return false;
        header->quantization[data[0]] = data + 1;
    }
    return true;
}

/* Each table starts with a byte for its class, which is 0 for DC and 1 for AC, and its number. */
static bool read_huffman_tables(shf_jpeg_header *header, const uint8_t *data, size_t size) {
    enum { COUNTS = 16, MAX_SYMBOLS = 256 };
    while (size) {
        unsigned class = data[0] >> 4, number = data[0] & 15;
        if (size < 1 + COUNTS || class > 1 || number >= SHF_JPEG_TABLES)
            return false;
        size_t length = COUNTS;
        for (size_t i = 1; i <= COUNTS; i++)
            length += data[i];
        if (length > COUNTS + MAX_SYMBOLS || length >= size)
            return false;
        (class ? header->ac : header->dc)[number] = (shf_huffman_definition){data + 1, length};
        data += 1 + length;
        size -= 1 + length;
    }
    return true;
}

/* The scan must have all components, in the frame's order, and all of their coefficients. */
static bool read_scan_header(shf_jpeg_header *header, const uint8_t *data, size_t size) {
    size_t count = header->component_count;
    if (!count || size != 4 + 2 * count || data[0] != count ||
        memcmp(data + 1 + 2 * count, "\0\x3F\0", 3) != 0)
        return false;
    for (size_t i = 0; i < count; i++) {
        shf_jpeg_component *component = &header->components[i];
        const uint8_t *entry = data + 1 + 2 * i;
        component->dc_table = entry[1] >> 4;
        component->ac_table = entry[1] & 15;
        if (entry[0] != component->id || component->dc_table >= SHF_JPEG_TABLES ||
            component->ac_table >= SHF_JPEG_TABLES || !header->dc[component->dc_table].data ||
            !header->ac[component->ac_table].data ||
            !header->quantization[component->quantization_table])
            return false;
    }
    return true;
}

static bool has_identifier(const uint8_t *data, size_t size, const char *identifier,
                           size_t identifier_size) {
    return size >= identifier_size && memcmp(data, identifier, identifier_size) == 0;
}

shf_metadata shf_jpeg_segment_metadata(const uint8_t *data, size_t size) {
    static const char exif[] = "Exif\0", xmp[] = "http://ns.adobe.com/xap/1.0/";
    if (has_identifier(data, size, exif, sizeof exif))
        return (shf_metadata){.exif = data + sizeof exif, .exif_size = size - sizeof exif};
    if (has_identifier(data, size, xmp, sizeof xmp))
        return (shf_metadata){.xmp = data, .xmp_size = size};
    return (shf_metadata){0};
}

/* EXIF in several segments would have to be joined. Of several XMP segments, the last counts. */
static bool read_metadata(shf_metadata *metadata, const uint8_t *data, size_t size) {
    shf_metadata found = shf_jpeg_segment_metadata(data, size);
    if (found.exif && metadata->exif)
        return false;
    if (found.exif) {
        metadata->exif = found.exif;
        metadata->exif_size = found.exif_size;
    } else if (found.xmp) {
        metadata->xmp = found.xmp;
        metadata->xmp_size = found.xmp_size;
    }
    return true;
}

/* Adobe's segment says in its twelfth byte whether three components are YCbCr. */
static bool says_rgb(const uint8_t *data, size_t size) {
    return size >= 12 && has_identifier(data, size, "Adobe", 5) && data[11] != 1;
}

static bool read_segment(shf_jpeg_header *header, uint8_t marker, const uint8_t *data,
                         size_t size) {
    switch (marker) {
    case BASELINE_FRAME:
    case EXTENDED_FRAME:
        return read_frame(header, data, size);
    case QUANTIZATION_TABLES:
        return read_quantization_tables(header, data, size);
    case HUFFMAN_TABLES:
        return read_huffman_tables(header, data, size);
    case RESTART_INTERVAL:
        header->restart_interval = size == 2 ? (uint32_t)shf_big_endian(data, 2) : 0;
        return size == 2;
    case START_OF_SCAN:
        return read_scan_header(header, data, size);
    case APP1:
        return read_metadata(&header->metadata, data, size);
    case APP14:
        return !says_rgb(data, size);
    default:
        return (marker >= APP0 && marker <= APP15) || marker == COMMENT;
    }
}

/* A segment is 0xFF, its marker, a length that counts its own two bytes, and its contents. */
bool shf_jpeg_read_header(shf_jpeg_header *out, const uint8_t *data, size_t size) {
    *out = (shf_jpeg_header){0};
    for (size_t at = 2; at + 4 <= size && data[at] == 0xFF;) {
        uint8_t marker = data[at + 1];
        size_t length = shf_big_endian(data + at + 2, 2);
        if (length < 2 || at + 2 + length > size ||
            !read_segment(out, marker, data + at + 4, length - 2))
            return false;
        at += 2 + length;
        if (marker == START_OF_SCAN) {
            out->scan = data + at;
            out->scan_size = size - at;
            return true;
        }
    }
    return false;
}

shf_image_info shf_jpeg_info(const shf_jpeg_header *header, const shf_image_settings *settings) {
    /* Colour that is halved in one direction only is not restored by the scaled DCT. */
    bool is_even = header->sampling_across == header->sampling_down && header->sampling_down <= 2;
    return (shf_image_info){.width = header->width,
                            .height = header->height,
                            .channels = settings->as_stored && header->component_count == 1 ? 1 : 3,
                            .depth = 1,
                            .shrink_penalty = is_even ? 1 : 4};
}
