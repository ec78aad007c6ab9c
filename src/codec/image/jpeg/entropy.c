/* Huffman decoding, which is most of a JPEG's time.
 *
 * Each lookup needs the number of bits that the one before it took, so that chain sets the speed.
 * The loop keeps all else off the chain: it takes up to two symbols a lookup, looks up before it
 * refills, and has one branch, for the block's end and for everything unusual. */
#include "codec/image/jpeg/entropy.h"

#include "util/vectors.h"

#include <endian.h>

enum { LAST = SHF_JPEG_BLOCK - 1 };

/* Brings the window to at least 56 bits. Two steps take at most 40, which leaves enough for the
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

static SHF_ALWAYS_INLINE const shf_huffman_step *
look_up(const shf_huffman_step *steps, unsigned index_bits, const shf_bit_reader *bits) {
    return &steps[bits->window >> (64 - index_bits)];
}

static SHF_ALWAYS_INLINE uint16_t last_value(const shf_huffman_step *step,
                                             const shf_bit_reader *bits) {
    return (uint16_t)((bits->window >> (64 - step->bits)) + step->last_offset);
}

/* Positions past the block's end go to the place of its DC coefficient, which is set later. */
static SHF_ALWAYS_INLINE void store(shf_block *block, size_t position, const shf_huffman_step *step,
                                    const shf_bit_reader *bits) {
    if (!block)
        return;
    int16_t first = step->first_value, last = (int16_t)last_value(step, bits);
    size_t first_place = shf_place_of_zigzag[position + step->first_advance];
    size_t last_place = shf_place_of_zigzag[position + step->advance];
    block->values[first_place] = first;
    block->values[last_place] = last;
}

static SHF_ALWAYS_INLINE void take(shf_block *block, size_t *position, const shf_huffman_step *step,
                                   shf_bit_reader *bits) {
    unsigned count = step->bits, advance = step->advance;
    store(block, *position, step, bits);
    *position += advance;
    consume(bits, count);
}

/* Takes steps while they stay before the block's last position, and returns the one that does not.
 */
static SHF_ALWAYS_INLINE const shf_huffman_step *take_inner_steps(shf_block *block,
                                                                  size_t *position,
                                                                  const shf_ac_table *table,
                                                                  shf_bit_reader *bits) {
    for (;;) {
        const shf_huffman_step *step = look_up(table->steps, SHF_AC_INDEX_BITS, bits);
        refill(bits);
        if (*position + step->advance >= LAST)
            return step;
        take(block, position, step, bits);
        step = look_up(table->steps, SHF_AC_INDEX_BITS, bits);
        if (*position + step->advance >= LAST)
            return step;
        take(block, position, step, bits);
    }
}

static SHF_ALWAYS_INLINE bool is_past_block(size_t position) {
    return position / SHF_JPEG_BLOCK == 1;
}

/* Reads a block's AC coefficients, into `block` unless that is NULL. Returns NULL, or what is wrong
 * with them. */
static SHF_ALWAYS_INLINE const char *read_ac(shf_block *block, const shf_ac_table *table,
                                             shf_bit_reader *bits) {
    for (size_t position = 0; position < LAST;) {
        const shf_huffman_step *step = take_inner_steps(block, &position, table, bits);
        /* If the first symbol ends the block, the second symbol's bits are the next block's. */
        size_t is_full = position + step->first_advance >= LAST;
        size_t end = position + step->advance - is_full * (step->advance - step->first_advance);
        if (!SHF_UNLIKELY(is_past_block(end))) {
            unsigned count = step->bits - (unsigned)is_full * (step->bits - step->first_bits);
            store(block, position, step, bits);
            consume(bits, count);
            break;
        }
        refill(bits);
        shf_huffman_step single = shf_huffman_find(&table->codes, bits->window);
        if (!single.bits)
            return "it has an invalid Huffman code";
        /* Some encoders end a block with more zeros than it has room for. */
        if (is_past_block(position + single.advance) && last_value(&single, bits))
            return "a block has more than 64 coefficients";
        take(block, &position, &single, bits);
    }
    return NULL;
}

static SHF_ALWAYS_INLINE const char *read_block(shf_block *block, const shf_mcu_block *kind,
                                                uint16_t *dc, shf_bit_reader *bits) {
    const shf_huffman_step *step = look_up(kind->dc->steps, SHF_DC_INDEX_BITS, bits);
    shf_huffman_step found;
    refill(bits);
    if (SHF_UNLIKELY(!step->bits)) {
        found = shf_huffman_find(&kind->dc->codes, bits->window);
        step = &found;
        if (!found.bits)
            return "it has an invalid Huffman code";
    }
    *dc = (uint16_t)(*dc + last_value(step, bits));
    consume(bits, step->bits);
    const char *damage = block && !kind->wants_dc_only ? read_ac(block, kind->ac, bits)
                                                       : read_ac(NULL, kind->ac, bits);
    if (block)
        block->values[0] = (int16_t)*dc;
    return damage;
}

/* Reads `count` MCUs of one interval, whose data ends at `end`. They go into the blocks of the MCUs
 * from `place` on, if `keeps`. */
static SHF_ALWAYS_INLINE const char *read_mcus(shf_entropy_reader *self, size_t count, bool keeps,
                                               size_t place, const uint8_t *end) {
    shf_bit_reader bits = self->bits;
    const shf_mcu_block *kinds_end = self->blocks + self->block_count;
    for (size_t mcu = place; mcu < place + count; mcu++) {
        for (const shf_mcu_block *kind = self->blocks; kind < kinds_end; kind++) {
            shf_block *block = keeps ? kind->first + mcu * kind->stride : NULL;
            const char *damage = read_block(block, kind, &self->dc[kind->component], &bits);
            if (SHF_UNLIKELY(damage))
                return damage;
        }
        if (SHF_UNLIKELY(bits.next - bits.count / 8 > end))
            return "its data ends before its last block";
    }
    self->bits = bits;
    return NULL;
}

/* With BMI2, a shift by a variable count takes one instruction. */
#if defined(__x86_64__)
__attribute__((target("bmi2,movbe"))) static const char *read_mcus_bmi2(shf_entropy_reader *self,
                                                                        size_t count, bool keeps,
                                                                        size_t place,
                                                                        const uint8_t *end) {
    return read_mcus(self, count, keeps, place, end);
}
#endif

static const char *read_in_interval(shf_entropy_reader *self, size_t count, bool keeps,
                                    size_t place) {
    const size_t *start = self->scan.starts + self->mcu / self->interval;
    const uint8_t *end = self->scan.data + start[1];
    if (self->mcu % self->interval == 0) {
        self->bits = (shf_bit_reader){.next = self->scan.data + start[0]};
        refill(&self->bits);
        memset(self->dc, 0, sizeof self->dc);
    }
    self->mcu += count;
#if defined(__x86_64__)
    if (shf_has_vectors())
        return read_mcus_bmi2(self, count, keeps, place, end);
#endif
    return read_mcus(self, count, keeps, place, end);
}

bool shf_entropy_read(shf_entropy_reader *reader, size_t first, size_t count) {
    size_t interval = reader->interval;
    reader->mcu = shf_max(reader->mcu, first - first % interval);
    if (reader->mcu < first)
        reader->damage = read_in_interval(reader, first - reader->mcu, false, 0);
    for (size_t done = 0; done < count && !reader->damage;) {
        size_t some = shf_min(count - done, interval - reader->mcu % interval);
        reader->damage = read_in_interval(reader, some, true, done);
        done += some;
    }
    return !reader->damage;
}
