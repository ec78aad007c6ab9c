/* Reads the header of the JPEGs that the fast path takes: baseline, 8 bits, one scan, and grey or
 * YCbCr in 4:4:4, 4:2:2 or 4:2:0. The format is that of ITU-T T.81. */
#pragma once

#include "codec/image/formats/formats.h"

enum { SHF_JPEG_MAX_COMPONENTS = 3, SHF_JPEG_TABLES = 4, SHF_JPEG_BLOCK = 64 };

/* A Huffman table as it is stored: 16 counts, one for each length of code, and then the symbols. */
typedef struct shf_huffman_definition {
    const uint8_t *data;
    size_t size;
} shf_huffman_definition;

typedef struct shf_jpeg_component {
    uint8_t id, quantization_table, dc_table, ac_table;
} shf_jpeg_component;

/* Its pointers are into the file. */
typedef struct shf_jpeg_header {
    uint32_t width, height;
    unsigned component_count;
    shf_jpeg_component components[SHF_JPEG_MAX_COMPONENTS];
    unsigned sampling_across, sampling_down; /* of the first component; the others have 1 */

    /* 64 bytes each, in zigzag order. */
    const uint8_t *quantization[SHF_JPEG_TABLES];
    shf_huffman_definition dc[SHF_JPEG_TABLES], ac[SHF_JPEG_TABLES];

    uint32_t restart_interval; /* in MCUs; or 0 */
    shf_metadata metadata;
    const uint8_t *scan; /* the entropy-coded data, up to the file's end */
    size_t scan_size;
} shf_jpeg_header;

/* Returns false for any other JPEG, and for anything unusual. */
bool shf_jpeg_read_header(shf_jpeg_header *out, const uint8_t *data, size_t size);

/* If the contents of an APP1 segment are EXIF or XMP, returns them as such. */
shf_metadata shf_jpeg_segment_metadata(const uint8_t *data, size_t size);

/* Fills in what the fast path and the library both say about an image, but for its orientation. */
shf_image_info shf_jpeg_info(const shf_jpeg_header *header, const shf_image_settings *settings);
