/* The 512-byte tar header: its layout, its numbers and its checksum. */
#pragma once

#include "util/util.h"

#include <endian.h>

enum { SHF_BLOCK = 512 };

typedef struct shf_tar_header {
    char name[100], mode[8], uid[8], gid[8], size[12], mtime[12], checksum[8], type;
    char target[100], magic[6], version[2], user[32], group[32], major[8], minor[8];
    char prefix[155], unused[12];
} shf_tar_header;

_Static_assert(sizeof(shf_tar_header) == SHF_BLOCK, "a header is one block");

/* Adds up a block's bytes. */
typedef uint32_t (*shf_block_sum_fn)(const char *block);
uint32_t shf_block_sum_portable(const char *block);

/* Returns the fastest implementation that this processor can run. */
shf_block_sum_fn shf_block_sum_best(void);

/* Parses a number in any form: octal with leading spaces, an empty field, or GNU's base 256. */
bool shf_tar_number(uint64_t *out, const char *field, size_t width);
bool shf_tar_checksum_any(const shf_tar_header *header, uint32_t sum);

/* Loads eight bytes as a little-endian number. */
static inline uint64_t shf_load8(const char *text) {
    uint64_t word;
    memcpy(&word, text, 8);
    return le64toh(word);
}

/* Converts eight octal digits at once. Returns false if `word` has any other character. */
static inline bool shf_octal8(uint64_t *out, uint64_t word) {
    word ^= 0x3030303030303030U;
    if (word & 0xF8F8F8F8F8F8F8F8U)
        return false;
    word = (word << 3 | word >> 8) & 0x003F003F003F003FU;
    word = (word << 6 | word >> 16) & 0x00000FFF00000FFFU;
    *out = (word << 12 | word >> 32) & 0xFFFFFF;
    return true;
}

/* Parses the size field, with a fast path for sizes below 16 MiB as common writers spell them. */
static inline bool shf_tar_size(uint64_t *out, const shf_tar_header *header) {
    const char *field = header->size;
    if (memcmp(field, "000", 3) == 0 && !(field[11] & ~' ') &&
        shf_octal8(out, shf_load8(field + 3)))
        return true;
    return shf_tar_number(out, field, sizeof header->size);
}

/* Whether the header's checksum matches `sum`, the total of its bytes. The field itself counts as
 * spaces. The fast path is for six digits, a zero byte and a space. */
static inline bool shf_tar_checksum_ok(const shf_tar_header *header, uint32_t sum) {
    uint64_t field = shf_load8(header->checksum), stored;
    /* Multiplying adds the six digits' values up into the top byte. */
    uint64_t own = 6 * (uint64_t)'0' + ((field & 0x070707070707U) * 0x0101010101010101U >> 56);
    if (field >> 48 == 0x2000 && shf_octal8(&stored, field << 16 | 0x3030) &&
        stored == sum - own + 7 * (uint64_t)' ')
        return true;
    return shf_tar_checksum_any(header, sum);
}

static inline uint64_t shf_tar_padded(uint64_t size) {
    return shf_round_up(size, SHF_BLOCK);
}
