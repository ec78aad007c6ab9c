/* Reads a scan's MCUs into blocks of coefficients. An MCU is one, two or four blocks of luma, and
 * a block of each colour if there are colours. */
#pragma once

#include "codec/image/jpeg/huffman.h"
#include "codec/image/jpeg/idct.h"
#include "codec/image/jpeg/scan.h"

enum {
    SHF_MAX_MCU_BLOCKS = 6,
    SHF_MCUS_AT_ONCE = 8 /* the most that one call reads */
};

/* How to read one block. */
typedef struct shf_block_slot {
    const shf_dc_table *dc;
    const shf_ac_table *ac;
    uint16_t *last_dc; /* its component's, in the reader */
    int16_t *block;    /* where it goes */
} shf_block_slot;

typedef struct shf_bit_reader {
    const uint8_t *next;
    uint64_t window; /* the next bits, from the high end */
    unsigned count;  /* how many of those come from before `next` */
} shf_bit_reader;

typedef struct shf_entropy_reader {
    /* The caller sets these, and zeroes the rest. */
    shf_jpeg_scan scan;
    size_t interval; /* in MCUs; all of them if there are no restart markers */
    shf_block_slot slots[SHF_MCUS_AT_ONCE * SHF_MAX_MCU_BLOCKS]; /* in the order of the scan */
    size_t mcu_blocks;

    size_t mcu; /* the number of the next */
    size_t left_in_interval;
    const uint8_t *data_end; /* of that interval */
    shf_bit_reader bits;
    uint16_t last_dc[SHF_JPEG_MAX_COMPONENTS]; /* each component's last DC coefficient */
    const char *damage;                        /* why a read has failed */
} shf_entropy_reader;

/* Both return false if the data is damaged. */

/* `mcu` must not be behind the reader. Whole intervals are not read at all. It changes the slots'
 * DC coefficients. */
bool shf_entropy_skip_to(shf_entropy_reader *reader, size_t mcu);

/* Reads `count` MCUs into the first slots. It sets only the AC coefficients that are not zero. */
bool shf_entropy_read(shf_entropy_reader *reader, size_t count, bool keeps_ac);
