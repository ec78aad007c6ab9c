/* The resize's loop over rows, and the portable form of its steps. */
#include "util/vectorize.h"

#include "transform/image/resize.h"

static void blend_rows_portable(int16_t *restrict row, size_t count, const uint8_t *restrict source,
                                size_t stride, const shf_taps *down, size_t y) {
    memset(row, 0, count * sizeof *row);
    for (size_t tap = 0; tap < down->counts[y]; tap++, source += stride) {
        int weight = down->weights[shf_weight_at(down, y, tap)];
        for (size_t i = 0; i < count; i++)
            row[i] = (int16_t)(row[i] + ((source[i] * weight + 128) >> 8));
    }
}

static void filter_row_portable(uint8_t *out, const int16_t *row, const shf_taps *across) {
    for (size_t x = 0; x < across->size; x++) {
        const int16_t *source = row + 3 * (size_t)across->starts[x];
        int sums[3] = {0};
        for (size_t tap = 0; tap < across->counts[x]; tap++)
            for (size_t c = 0; c < 3; c++)
                sums[c] += source[3 * tap + c] * across->weights[shf_weight_at(across, x, tap)];
        for (size_t c = 0; c < 3; c++)
            *out++ = shf_clamp_level((sums[c] + (1 << (SHF_RESULT_SHIFT - 1))) >> SHF_RESULT_SHIFT);
    }
}

/* With a constant `size`, the copy is one move. An RGB pixel is copied as four bytes. */
static SHF_ALWAYS_INLINE void pick_pixels(uint8_t *restrict out, const uint8_t *restrict source,
                                          const uint32_t *restrict starts, size_t count,
                                          size_t size) {
    for (size_t x = 0; x < count; x++)
        memcpy(out + x * size, source + starts[x] * size, size == 3 ? 4 : size);
}

static void pick_row(uint8_t *out, const uint8_t *source, const shf_taps *across,
                     size_t pixel_size) {
    if (pixel_size == 1)
        pick_pixels(out, source, across->starts, across->size, 1);
    else if (pixel_size == 2)
        pick_pixels(out, source, across->starts, across->size, 2);
    else if (pixel_size == 3)
        pick_pixels(out, source, across->starts, across->size, 3);
    else
        pick_pixels(out, source, across->starts, across->size, pixel_size);
}

static void resize_nearest(const shf_resize_args *args, const shf_resize_memory *memory,
                           const uint8_t *corner, uint8_t *row) {
    const shf_taps *across = &memory->across, *down = &memory->down;
    size_t pixel_size = args->writer.pixel_size;
    bool is_plain_crop = !shf_axis_is_scaled(&args->across) && !args->across.mirrored;
    for (size_t y = 0; y < down->size; y++) {
        const uint8_t *source = corner + down->starts[y] * args->stride;
        if (!is_plain_crop && (y == 0 || down->starts[y] != down->starts[y - 1]))
            pick_row(row, source, across, pixel_size);
        shf_write_row(&args->writer, y,
                      is_plain_crop ? source + across->starts[0] * pixel_size : row);
    }
}

/* Returns the widest form of the filter that can be used, and prepares it. */
static shf_vectors prepare_filter(shf_resize_memory *memory) {
#if defined(__x86_64__)
    if (shf_best_vectors() == SHF_VECTORS_AVX512 &&
        !shf_wide_filter_make(&memory->wide, &memory->across))
        return SHF_VECTORS_AVX2;
#else
    (void)memory;
#endif
    return shf_best_vectors();
}

static void filter_row(uint8_t *out, const int16_t *row, const shf_resize_memory *memory,
                       shf_vectors form) {
#if defined(__x86_64__)
    if (form == SHF_VECTORS_AVX512)
        shf_filter_row_avx512(out, row, &memory->wide, &memory->across);
    if (form == SHF_VECTORS_AVX2)
        shf_filter_row_avx2(out, row, &memory->across);
#endif
    if (form == SHF_VECTORS_NONE)
        filter_row_portable(out, row, &memory->across);
}

/* The filter's loads would have to wait for the stores of a row that has just been blended. So
 * there are two blended rows, and the filter stays one behind. */
static void resize_filtered(const shf_resize_args *args, shf_resize_memory *memory,
                            const uint8_t *corner, uint8_t *row, int16_t *const blended[2]) {
    const shf_taps *across = &memory->across, *down = &memory->down;
    size_t count = 3 * (size_t)(across->end - across->first);
    shf_blend_fn *blend_rows = SHF_BEST_FORM(shf_blend_rows, blend_rows_portable);
    shf_vectors form = prepare_filter(memory);
    for (size_t y = 0; y <= down->size; y++) {
        if (y < down->size)
            blend_rows(blended[y % 2], count, corner + down->starts[y] * args->stride, args->stride,
                       down, y);
        if (y > 0) {
            filter_row(row, blended[(y - 1) % 2], memory, form);
            shf_write_row(&args->writer, y - 1, row);
        }
    }
}

bool shf_resize(const shf_resize_args *args, shf_resize_memory *memory) {
    shf_taps *across = &memory->across, *down = &memory->down;
    bool is_scaled = shf_axis_is_scaled(&args->across) || shf_axis_is_scaled(&args->down);
    shf_interpolation interpolation = is_scaled ? args->interpolation : SHF_INTERPOLATION_NEAREST;
    if (!shf_taps_make(across, &args->across, args->shrink, interpolation) ||
        !shf_taps_make(down, &args->down, args->shrink, interpolation))
        return false;
    size_t pixel_size = args->writer.pixel_size;
    size_t row_bytes = shf_round_up(across->size * pixel_size + SHF_SCRATCH_SLACK, 64);
    size_t blended_bytes = shf_round_up(
        (3 * ((size_t)across->end - across->first + across->width) + SHF_SCRATCH_SLACK) *
            sizeof(int16_t),
        64);
    uint8_t *row = shf_scratch_reserve(&memory->rows, row_bytes + 2 * blended_bytes);
    if (!row)
        return false;
    const uint8_t *corner = args->source + (down->first - args->top) * args->stride +
                            (across->first - args->left) * pixel_size;
    if (interpolation == SHF_INTERPOLATION_NEAREST) {
        resize_nearest(args, memory, corner, row);
        return true;
    }
    int16_t *blended = memset(row + row_bytes, 0, 2 * blended_bytes);
    resize_filtered(args, memory, corner, row,
                    (int16_t *[]){blended, blended + blended_bytes / sizeof *blended});
    return true;
}
