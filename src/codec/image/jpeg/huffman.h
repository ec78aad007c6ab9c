/* Lookup tables for a JPEG's Huffman codes.
 *
 * A *symbol* says how many zero coefficients come next, and the size of the value after them. That
 * many bits follow the symbol's code. If the first of them is 1, they are the value; else the value
 * is 2^size - 1 less. So once the code and that first bit are known, the value is the number that
 * all of the symbol's bits make, plus a constant. A table therefore serves every symbol whose code
 * is shorter than its index, however long the value. */
#pragma once

#include "codec/image/jpeg/header.h"

enum {
    SHF_DC_INDEX_BITS = 9,
    SHF_AC_INDEX_BITS = 10,
    SHF_MAX_CODE_BITS = 16,

    /* As a step's `advance`: the rest of the block is zeros. */
    SHF_END_OF_BLOCK = 128,
    /* Likewise: the table does not have the code. It takes any position to between 64 and 127, as
     * a run that overflows its block does. */
    SHF_LONG_CODE = 64
};

/* What the next bits stand for: one or two symbols. One symbol is both the first and the last. */
typedef struct shf_huffman_step {
    /* The bits that both take, and how far the position in the block moves to the last's value. */
    uint8_t bits, advance;
    uint8_t first_bits, first_advance; /* the same for the first alone */
    int8_t first_value;
    uint8_t unused_bits;  /* 64 - `bits`, or 0 for a long code */
    uint16_t last_offset; /* the last's value is the number that `bits` bits make, plus this */
} shf_huffman_step;

/* The codes themselves. Those of one length are consecutive numbers. */
typedef struct shf_huffman_codes {
    size_t definition_size; /* 0 until a table has been built */
    uint8_t definition[SHF_MAX_CODE_BITS + 256];
    uint32_t end[SHF_MAX_CODE_BITS + 1];          /* by length: one more than the last code */
    int32_t symbol_offset[SHF_MAX_CODE_BITS + 1]; /* from a code to its place in `definition` */
} shf_huffman_codes;

/* Zeroed, both are ready to be built. */
typedef struct shf_dc_table {
    shf_huffman_step steps[1 << SHF_DC_INDEX_BITS];
    shf_huffman_codes codes;
} shf_dc_table;

typedef struct shf_ac_table {
    shf_huffman_step steps[1 << SHF_AC_INDEX_BITS];
    shf_huffman_codes codes;
} shf_ac_table;

/* Both keep a table that was built from the same definition. They return false if the codes do not
 * fit their lengths, or a symbol is not one of a baseline JPEG's. */
bool shf_dc_table_build(shf_dc_table *table, shf_huffman_definition definition);
bool shf_ac_table_build(shf_ac_table *table, shf_huffman_definition definition);

/* The step for the one symbol at the high end of `window`, found without the table. Its `bits` are
 * 0 if no code matches. */
shf_huffman_step shf_huffman_find(const shf_huffman_codes *codes, uint64_t window);
