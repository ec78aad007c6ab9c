/* Huffman decoding, which is most of a JPEG's time.
 *
 * Each lookup needs the number of bits that the one before it took, so that chain sets the speed.
 * The loop keeps all else off the chain: it takes up to two symbols a lookup, looks up before it
 * refills, and has one branch, for the block's end and for everything unusual. */
#include "codec/image/jpeg/entropy.h"

#include <endian.h>

enum { LAST = SHF_JPEG_BLOCK - 1 };

#define INVALID_CODE "it has an invalid Huffman code"

/* Brings the window to at least 56 bits. Two steps take at most 39, which leaves enough for the
 * next index. */
static SHF_ALWAYS_INLINE void refill(shf_bit_reader *bits) {
    uint64_t more;
    memcpy(&more, bits->next, sizeof more);
    bits->window |= be64toh(more) >> bits->count;
    bits->next += (63 - bits->count) / 8;
    bits->count |= 56;
}

static SHF_ALWAYS_INLINE void consume(shf_bit_reader *bits, unsigned count) {
    bits->window <<= count;
    bits->count -= count;
}

/* Goes back over `count` bits that have been consumed. */
static SHF_ALWAYS_INLINE void unread(shf_bit_reader *bits, unsigned count) {
    unsigned behind = bits->count + count, bytes = (behind + 7) / 8;
    *bits = (shf_bit_reader){.next = bits->next - bytes};
    refill(bits);
    consume(bits, 8 * bytes - behind);
}

static SHF_ALWAYS_INLINE const shf_huffman_step *
look_up(const shf_huffman_step *steps, unsigned index_bits, const shf_bit_reader *bits) {
    return &steps[bits->window >> (64 - index_bits)];
}

static SHF_ALWAYS_INLINE uint16_t last_value(const shf_huffman_step *step,
                                             const shf_bit_reader *bits) {
    return (uint16_t)((bits->window >> step->unused_bits) + step->last_offset);
}

/* A position is a pointer into shf_place_of_zigzag. Values past the block's end go to the place of
 * its DC coefficient, which is set later. */
static SHF_ALWAYS_INLINE void take(int16_t *block, bool keeps, const uint8_t **position,
                                   const shf_huffman_step *step, shf_bit_reader *bits) {
    const uint8_t *before = *position;
    unsigned count = step->bits;
    *position += step->advance;
    if (keeps) {
        int16_t last = (int16_t)last_value(step, bits);
        size_t last_place = **position;
        block[before[step->first_advance]] = (int16_t)step->first_value;
        block[last_place] = last;
    }
    consume(bits, count);
}

/* Takes steps until one reaches the block's last position or passes it, and returns that step. */
static SHF_ALWAYS_INLINE const shf_huffman_step *take_steps(int16_t *block, bool keeps,
                                                            const uint8_t **position,
                                                            const shf_ac_table *table,
                                                            shf_bit_reader *bits) {
    for (;;) {
        const shf_huffman_step *step = look_up(table->steps, SHF_AC_INDEX_BITS, bits);
        take(block, keeps, position, step, bits);
        if (*position >= shf_place_of_zigzag + LAST)
            return step;
        step = look_up(table->steps, SHF_AC_INDEX_BITS, bits);
        refill(bits);
        take(block, keeps, position, step, bits);
        if (*position >= shf_place_of_zigzag + LAST)
            return step;
    }
}

/* Reads a block's AC coefficients. Returns NULL, or what is wrong with them. */
static SHF_ALWAYS_INLINE const char *read_ac(int16_t *block, bool keeps, const shf_ac_table *table,
                                             shf_bit_reader *bits) {
    const uint8_t *position = shf_place_of_zigzag;
    do {
        const shf_huffman_step *step = take_steps(block, keeps, &position, table, bits);
        size_t end = (size_t)(position - shf_place_of_zigzag);
        if (!SHF_UNLIKELY(end - SHF_END_OF_BLOCK >= LAST) || end == LAST)
            break;
        /* If the first symbol filled the block, the second one's bits are the next block's. */
        position -= step->advance;
        if (position + step->first_advance == shf_place_of_zigzag + LAST) {
            unread(bits, step->bits - step->first_bits);
            break;
        }
        unread(bits, step->bits);
        shf_huffman_step single = shf_huffman_find(&table->codes, bits->window);
        if (!single.bits)
            return INVALID_CODE;
        /* Some encoders end a block with more zeros than it has room for. */
        if (position + single.advance > shf_place_of_zigzag + LAST && last_value(&single, bits))
            return "a block has more than 64 coefficients";
        take(block, keeps, &position, &single, bits);
        refill(bits);
    } while (position < shf_place_of_zigzag + LAST);
    return NULL;
}

static SHF_ALWAYS_INLINE bool read_dc(uint16_t *dc, const shf_dc_table *table,
                                      shf_bit_reader *bits) {
    const shf_huffman_step *step = look_up(table->steps, SHF_DC_INDEX_BITS, bits);
    refill(bits);
    if (!SHF_UNLIKELY(!step->bits)) {
        *dc = (uint16_t)(*dc + last_value(step, bits));
        consume(bits, step->bits);
        return true;
    }
    shf_huffman_step found = shf_huffman_find(&table->codes, bits->window);
    *dc = (uint16_t)(*dc + last_value(&found, bits));
    consume(bits, found.bits);
    refill(bits);
    return found.bits;
}

/* The slots to read next, in one interval, whose data ends at `data_end`. */
typedef struct request {
    const shf_block_slot *first, *end;
    const uint8_t *data_end;
    bool keeps_ac;
} request;

static SHF_ALWAYS_INLINE const char *read_blocks(shf_bit_reader *reader, const request *wanted,
                                                 bool keeps_ac) {
    shf_bit_reader bits = *reader;
    const uint8_t *limit = wanted->data_end + sizeof bits.window;
    for (const shf_block_slot *slot = wanted->first; slot < wanted->end && bits.next <= limit;
         slot++) {
        if (!read_dc(slot->last_dc, slot->dc, &bits))
            return INVALID_CODE;
        const char *damage = read_ac(slot->block, keeps_ac, slot->ac, &bits);
        if (SHF_UNLIKELY(damage))
            return damage;
        *slot->block = (int16_t)*slot->last_dc;
    }
    *reader = bits;
    return bits.next - bits.count / 8 > wanted->data_end ? "its data ends before its last block"
                                                         : NULL;
}

/* With BMI2, a shift by a variable count takes one instruction. The fast path runs only with AVX2,
 * which implies it. */
#if defined(__x86_64__)
__attribute__((target("bmi2,movbe")))
#endif
static const char *
serve(shf_bit_reader *reader, const request *wanted) {
    return wanted->keeps_ac ? read_blocks(reader, wanted, true)
                            : read_blocks(reader, wanted, false);
}

/* Reads up to `count` MCUs, but not past the interval's end, into the slots of the MCUs from
 * `first_slot` on. Returns how many. */
static size_t read_mcus(shf_entropy_reader *self, size_t first_slot, size_t count, bool keeps_ac) {
    if (!self->left_in_interval) {
        const size_t *start = self->scan.starts + self->mcu / self->interval;
        self->left_in_interval = self->interval;
        self->data_end = self->scan.data + start[1];
        self->bits = (shf_bit_reader){.next = self->scan.data + start[0]};
        refill(&self->bits);
        memset(self->last_dc, 0, sizeof self->last_dc);
    }
    count = shf_min(count, self->left_in_interval);
    self->mcu += count;
    self->left_in_interval -= count;
    const shf_block_slot *first = self->slots + first_slot * self->mcu_blocks;
    const request wanted = {first, first + count * self->mcu_blocks, self->data_end, keeps_ac};
    self->damage = serve(&self->bits, &wanted);
    return count;
}

bool shf_entropy_skip_to(shf_entropy_reader *reader, size_t mcu) {
    if (mcu >= reader->mcu + reader->left_in_interval) {
        reader->mcu = mcu - mcu % reader->interval;
        reader->left_in_interval = 0;
    }
    while (reader->mcu < mcu && !reader->damage)
        read_mcus(reader, 0, shf_min(mcu - reader->mcu, SHF_MCUS_AT_ONCE), false);
    return !reader->damage;
}

bool shf_entropy_read(shf_entropy_reader *reader, size_t count, bool keeps_ac) {
    for (size_t done = 0; done < count && !reader->damage;)
        done += read_mcus(reader, done, count - done, keeps_ac);
    return !reader->damage;
}
