/* Reads a scan's MCUs into blocks of coefficients. An MCU is one, two or four blocks of luma, and
 * a block of each colour if there are colours. */
#pragma once

#include "codec/image/jpeg/huffman.h"
#include "codec/image/jpeg/idct.h"
#include "codec/image/jpeg/scan.h"

enum { SHF_MAX_MCU_BLOCKS = 6 };

/* One of an MCU's blocks. */
typedef struct shf_mcu_block {
    const shf_dc_table *dc;
    const shf_ac_table *ac;
    unsigned component;
    bool wants_dc_only;

    /* Where it goes in the first MCU that a call reads, and how much further in each next one. */
    shf_block *first;
    size_t stride;
} shf_mcu_block;

typedef struct shf_bit_reader {
    const uint8_t *next;
    uint64_t window; /* the next bits, from the high end */
    unsigned count;  /* how many of those come from before `next` */
} shf_bit_reader;

typedef struct shf_entropy_reader {
    /* The caller sets these, and zeroes the rest. */
    shf_jpeg_scan scan;
    size_t interval; /* in MCUs; all of them if there are no restart markers */
    shf_mcu_block blocks[SHF_MAX_MCU_BLOCKS];
    unsigned block_count;

    size_t mcu; /* the number of the next */
    shf_bit_reader bits;
    uint16_t dc[SHF_JPEG_MAX_COMPONENTS]; /* each component's last DC coefficient */
    const char *damage;                   /* why a read has failed */
} shf_entropy_reader;

/* Skips to the MCU `first`, which must not be behind the reader, and reads `count` from there. It
 * sets only the coefficients that are not zero. Returns false if the data is damaged. */
bool shf_entropy_read(shf_entropy_reader *reader, size_t first, size_t count);
