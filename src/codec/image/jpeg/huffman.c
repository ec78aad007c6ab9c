/* Builds the lookup tables. */
#include "codec/image/jpeg/huffman.h"

enum {
    END_OF_BLOCK_SYMBOL = 0x00,
    SIXTEEN_ZEROS_SYMBOL = 0xF0,
    MAX_DC_SIZE = 11,
    MAX_AC_SIZE = 10
};

static const shf_huffman_step long_code = {.advance = SHF_LONG_CODE,
                                           .first_advance = SHF_LONG_CODE};

static bool is_dc_symbol(uint8_t symbol) {
    return symbol <= MAX_DC_SIZE;
}

static bool is_ac_symbol(uint8_t symbol) {
    unsigned size = symbol & 15;
    return size ? size <= MAX_AC_SIZE
                : symbol == END_OF_BLOCK_SYMBOL || symbol == SIXTEEN_ZEROS_SYMBOL;
}

static bool is_built_from(const shf_huffman_codes *codes, shf_huffman_definition definition) {
    return codes->definition_size == definition.size &&
           memcmp(codes->definition, definition.data, definition.size) == 0;
}

/* No code may consist of ones alone. */
static bool assign_codes(shf_huffman_codes *codes, shf_huffman_definition definition,
                         bool (*is_valid)(uint8_t symbol)) {
    codes->definition_size = 0;
    uint32_t code = 0, place = SHF_MAX_CODE_BITS;
    for (unsigned length = 1; length <= SHF_MAX_CODE_BITS; length++, code *= 2) {
        codes->symbol_offset[length] = (int32_t)place - (int32_t)code;
        code += definition.data[length - 1];
        place += definition.data[length - 1];
        codes->end[length] = code;
        if (code >= 1U << length)
            return false;
    }
    for (size_t i = SHF_MAX_CODE_BITS; i < definition.size; i++)
        if (!is_valid(definition.data[i]))
            return false;
    memcpy(codes->definition, definition.data, definition.size);
    codes->definition_size = definition.size;
    return true;
}

static uint8_t symbol_of(const shf_huffman_codes *codes, uint32_t code, unsigned length) {
    return codes->definition[(int32_t)code + codes->symbol_offset[length]];
}

/* `is_positive` is the bit after the code. */
static shf_huffman_step step_of(uint32_t code, unsigned length, uint8_t symbol, bool is_positive) {
    unsigned size = symbol & 15, zeros = symbol >> 4;
    uint8_t bits = (uint8_t)(length + size);
    uint8_t advance = symbol == END_OF_BLOCK_SYMBOL ? SHF_END_OF_BLOCK : (uint8_t)(zeros + 1);
    uint32_t subtracted = (code << size) + (is_positive ? 0 : (1U << size) - 1);
    return (shf_huffman_step){.bits = bits,
                              .advance = advance,
                              .first_bits = bits,
                              .first_advance = advance,
                              .unused_bits = (uint8_t)(64 - bits),
                              .last_offset = (uint16_t)(0 - subtracted)};
}

shf_huffman_step shf_huffman_find(const shf_huffman_codes *codes, uint64_t window) {
    for (unsigned length = 1; length <= SHF_MAX_CODE_BITS; length++) {
        uint32_t code = (uint32_t)(window >> (64 - length));
        if (code < codes->end[length])
            return step_of(code, length, symbol_of(codes, code, length), window << length >> 63);
    }
    return (shf_huffman_step){0};
}

static shf_huffman_step *fill(shf_huffman_step *steps, size_t count, shf_huffman_step step) {
    for (size_t i = 0; i < count; i++)
        steps[i] = step;
    return steps + count;
}

/* Fills a table of 2^index_bits steps with one symbol each, and returns the end of those. The rest
 * is left for the longer codes. */
static shf_huffman_step *fill_with_symbols(shf_huffman_step *steps, unsigned index_bits,
                                           const shf_huffman_codes *codes) {
    uint32_t code = 0;
    for (unsigned length = 1; length < index_bits; length++, code *= 2)
        for (; code < codes->end[length]; code++) {
            size_t half = (size_t)1 << (index_bits - length - 1);
            uint8_t symbol = symbol_of(codes, code, length);
            steps = fill(steps, half, step_of(code, length, symbol, false));
            steps = fill(steps, half, step_of(code, length, symbol, true));
        }
    return steps;
}

static void build_single_steps(shf_huffman_step *steps, unsigned index_bits,
                               const shf_huffman_codes *codes) {
    shf_huffman_step *end = steps + ((size_t)1 << index_bits);
    shf_huffman_step *filled = fill_with_symbols(steps, index_bits, codes);
    fill(filled, (size_t)(end - filled), long_code);
}

/* `steps` are the 2^left entries that start with the whole of one symbol, whose bits make the
 * number `first`. `seconds` are those of a table with `left` bits, and `count` of them have a
 * symbol. */
static void add_second_symbols(shf_huffman_step *steps, uint32_t first,
                               const shf_huffman_step *seconds, size_t count) {
    shf_huffman_step pair = steps[0];
    int16_t value = (int16_t)(first + pair.last_offset);
    if (value < INT8_MIN || value > INT8_MAX)
        return;
    pair.first_value = (int8_t)value;
    for (size_t i = 0; i < count; i++) {
        pair.bits = (uint8_t)(pair.first_bits + seconds[i].bits);
        pair.unused_bits = (uint8_t)(64 - pair.bits);
        pair.advance = (uint8_t)(pair.first_advance + seconds[i].advance);
        pair.last_offset = (uint16_t)(seconds[i].last_offset - (first << seconds[i].bits));
        steps[i] = pair;
    }
}

/* A second symbol needs at least a code of one bit, and the bit after it. */
static void pair_symbols(shf_ac_table *table) {
    enum { MIN_LEFT = 2 };
    shf_huffman_step seconds[1 << SHF_AC_INDEX_BITS]; /* the table of n bits starts at 2^n */
    size_t counts[SHF_AC_INDEX_BITS];
    for (unsigned left = MIN_LEFT; left < SHF_AC_INDEX_BITS; left++) {
        shf_huffman_step *start = seconds + ((size_t)1 << left);
        counts[left] = (size_t)(fill_with_symbols(start, left, &table->codes) - start);
    }
    for (uint32_t index = 0; index < SHF_COUNT_OF(table->steps);) {
        shf_huffman_step *steps = table->steps + index;
        if (!steps->bits)
            break;
        unsigned left = SHF_AC_INDEX_BITS - (unsigned)shf_min(steps->bits, SHF_AC_INDEX_BITS);
        if (left >= MIN_LEFT && steps->advance != SHF_END_OF_BLOCK)
            add_second_symbols(steps, index >> left, seconds + ((size_t)1 << left), counts[left]);
        index += 1U << left;
    }
}

bool shf_dc_table_build(shf_dc_table *table, shf_huffman_definition definition) {
    if (is_built_from(&table->codes, definition))
        return true;
    if (!assign_codes(&table->codes, definition, is_dc_symbol))
        return false;
    build_single_steps(table->steps, SHF_DC_INDEX_BITS, &table->codes);
    return true;
}

bool shf_ac_table_build(shf_ac_table *table, shf_huffman_definition definition) {
    if (is_built_from(&table->codes, definition))
        return true;
    if (!assign_codes(&table->codes, definition, is_ac_symbol))
        return false;
    build_single_steps(table->steps, SHF_AC_INDEX_BITS, &table->codes);
    pair_symbols(table);
    return true;
}
