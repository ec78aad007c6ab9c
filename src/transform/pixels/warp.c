/* Affine warps: rotation, shearing, scaling and translation. As in Pillow, they are not
 * antialiased. */
#include "transform/pixels/pixels.h"

#include "util/util.h"
#include "util/vectors.h"

#include <math.h>
#include <pthread.h>

shf_affine shf_affine_identity(shf_box size) {
    return (shf_affine){.scale = 1, .centre = {(double)size.width / 2, (double)size.height / 2}};
}

/* An image is sheared across, sheared down, scaled and rotated around the centre, and then moved.
 * The warp undoes that. */
shf_warp shf_affine_warp(const shf_affine *affine, shf_box size) {
    double angle = affine->angle * M_PI / 180, across = tan(affine->shear[0] * M_PI / 180),
           down = affine->shear[1] * M_PI / 180;
    double a = cos(angle - down) / cos(down), c = sin(angle - down) / cos(down);
    double b = -a * across - sin(angle), d = -c * across + cos(angle);
    shf_warp warp = {.m = {d, -b, 0, -c, a, 0}, .width = size.width, .height = size.height};
    for (size_t row = 0; row < 2; row++) {
        double *m = warp.m + 3 * row;
        m[0] /= affine->scale;
        m[1] /= affine->scale;
        m[2] = affine->centre[row] - m[0] * (affine->centre[0] + affine->translate[0]) -
               m[1] * (affine->centre[1] + affine->translate[1]);
    }
    return warp;
}

/* Positions on the image have 24 bits after the point, and weights 10. */
enum { POINT = 24, PHASE_BITS = 8, PHASES = 1 << PHASE_BITS, WEIGHT_BITS = 10 };

/* For each fraction of a pixel, the weights of the four pixels around it. */
typedef int16_t weight_table[PHASES][4];
static weight_table bilinear_weights, bicubic_weights;

/* Pillow's warps use the cubic convolution with a = -1. */
static void fill_weight_tables(void) {
    const double whole = 1 << WEIGHT_BITS;
    for (size_t phase = 0; phase < PHASES; phase++) {
        double d = (double)phase / PHASES, e = 1 - d;
        int16_t *linear = bilinear_weights[phase], *cubic = bicubic_weights[phase];
        linear[2] = (int16_t)lrint(whole * d);
        linear[1] = (int16_t)(whole - linear[2]);
        cubic[0] = (int16_t)lrint(-whole * d * e * e);
        cubic[3] = (int16_t)lrint(-whole * d * d * e);
        cubic[2] = (int16_t)lrint(whole * d * (1 + d * e));
        cubic[1] = (int16_t)(whole - cubic[0] - cubic[2] - cubic[3]);
    }
}

/* One row of the result, as a walk over the image. */
typedef struct walk {
    const shf_pixels *image;
    const uint8_t *fill;
    int16_t (*weights)[4];
    int64_t x, y, x_step, y_step;
} walk;

static SHF_ALWAYS_INLINE bool is_inside(const walk *self) {
    return (uint64_t)self->x < self->image->width << POINT &&
           (uint64_t)self->y < self->image->height << POINT;
}

static SHF_ALWAYS_INLINE void pick_pixels(uint8_t *out, size_t count, walk self, size_t size) {
    const shf_pixels image = *self.image;
    self.image = &image;
    for (; count--; out += size, self.x += self.x_step, self.y += self.y_step) {
        size_t at = (size_t)(self.y >> POINT) * image.width + (size_t)(self.x >> POINT);
        memcpy(out, is_inside(&self) ? image.data + at * size : self.fill, size);
    }
}

/* The first of the four pixels around a position, and their weights. */
typedef struct taps {
    int64_t first;
    const int16_t *weights;
} taps;

static SHF_ALWAYS_INLINE taps taps_at(const walk *self, int64_t position) {
    /* From the centre of the pixel before the first, to the nearest phase. */
    int64_t phases =
        (position + (1 << (POINT - 1)) + (1 << (POINT - PHASE_BITS - 1))) >> (POINT - PHASE_BITS);
    return (taps){(phases >> PHASE_BITS) - 2, self->weights[phases & (PHASES - 1)]};
}

static size_t clamped(int64_t at, size_t size) {
    return at < 0 ? 0 : shf_min((uint64_t)at, size - 1);
}

/* The result is rounded down, as Pillow's is. */
static void blend_pixel(uint8_t *out, const shf_pixels *image, taps across, taps down) {
    int sums[3] = {0};
    for (int64_t j = 0; j < 4; j++)
        for (int64_t i = 0; i < 4; i++) {
            size_t at = clamped(down.first + j, image->height) * image->width +
                        clamped(across.first + i, image->width);
            for (size_t c = 0; c < 3; c++)
                sums[c] += image->data[3 * at + c] * across.weights[i] * down.weights[j];
        }
    for (size_t c = 0; c < 3; c++)
        out[c] = shf_clamp_level(sums[c] >> (2 * WEIGHT_BITS));
}

static void blend_pixels(uint8_t *out, size_t count, walk self) {
    for (; count--; out += 3, self.x += self.x_step, self.y += self.y_step)
        if (is_inside(&self))
            blend_pixel(out, self.image, taps_at(&self, self.x), taps_at(&self, self.y));
        else
            memcpy(out, self.fill, 3);
}

#if defined(__x86_64__)
#include "util/avx2.h"

/* The low half of a vector has the first two pixels of each row, and the high half the other two.
 */
INLINE void blend_pixel_avx2(uint8_t *out, const uint8_t *corner, size_t stride,
                             const int16_t *across, const int16_t *down) {
    const __m256i pairs =
        _mm256_setr_epi8(0, -1, 3, -1, 1, -1, 4, -1, 2, -1, 5, -1, -1, -1, -1, -1, 6, -1, 9, -1, 7,
                         -1, 10, -1, 8, -1, 11, -1, -1, -1, -1, -1);
    __m256i weights =
        _mm256_permutevar8x32_epi32(_mm256_castsi128_si256(_mm_loadl_epi64((const void *)across)),
                                    _mm256_setr_epi32(0, 0, 0, 0, 1, 1, 1, 1));
    __m256i sums = _mm256_setzero_si256();
#pragma GCC unroll 4
    for (size_t j = 0; j < 4; j++) {
        __m256i row =
            _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load(corner + j * stride)), pairs);
        sums = _mm256_add_epi32(
            sums, _mm256_mullo_epi32(_mm256_madd_epi16(row, weights), _mm256_set1_epi32(down[j])));
    }
    __m128i levels = _mm_srai_epi32(
        _mm_add_epi32(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1)),
        2 * WEIGHT_BITS);
    levels = _mm_packs_epi32(levels, levels);
    int pixel = _mm_cvtsi128_si32(_mm_packus_epi16(levels, levels));
    memcpy(out, &pixel, 3);
}

TARGET static void blend_pixels_avx2(uint8_t *out, size_t count, walk self) {
    const shf_pixels image = *self.image;
    self.image = &image;
    for (; count--; out += 3, self.x += self.x_step, self.y += self.y_step) {
        if (!is_inside(&self)) {
            memcpy(out, self.fill, 3);
            continue;
        }
        taps across = taps_at(&self, self.x), down = taps_at(&self, self.y);
        if (across.first >= 0 && down.first >= 0 && (size_t)across.first + 4 <= image.width &&
            (size_t)down.first + 4 <= image.height)
            blend_pixel_avx2(
                out, image.data + 3 * ((size_t)down.first * image.width + (size_t)across.first),
                3 * image.width, across.weights, down.weights);
        else
            blend_pixel(out, &image, across, down);
    }
}
#endif

static void warp_row(uint8_t *out, size_t count, walk self) {
    size_t size = self.image->pixel_size;
    if (!self.weights && size == 1)
        pick_pixels(out, count, self, 1);
    else if (!self.weights && size == 3)
        pick_pixels(out, count, self, 3);
    else if (!self.weights)
        pick_pixels(out, count, self, size);
#if defined(__x86_64__)
    else if (shf_has_vectors())
        blend_pixels_avx2(out, count, self);
#endif
    else
        blend_pixels(out, count, self);
}

static int64_t to_fixed(double position) {
    return llrint(ldexp(position, POINT));
}

/* Whether every position of the walks fits its 64 bits. */
static bool is_in_range(const shf_warp *warp) {
    const double *m = warp->m, width = (double)warp->width + 1, height = (double)warp->height + 1;
    return (fabs(m[0]) + fabs(m[3])) * width + (fabs(m[1]) + fabs(m[4])) * height + fabs(m[2]) +
               fabs(m[5]) <
           0x1p38;
}

shf_status shf_warp_affine(shf_operand *operand, const shf_warp *warp, shf_error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    shf_pixels old, result;
    if (!is_in_range(warp))
        return shf_fail(err, SHF_ERR_FORMAT,
                        "it moves the image too far; use a smaller shear or shift");
    SHF_TRY(shf_operand_replace_pixels(&result, &old, operand, warp->width, warp->height, err));
    pthread_once(&once, fill_weight_tables);
    const double *m = warp->m;
    walk row = {&old, shf_operand_fill(operand, warp->fill), .x_step = to_fixed(m[0]),
                .y_step = to_fixed(m[3])};
    if (warp->interpolation != SHF_INTERPOLATION_NEAREST)
        row.weights =
            warp->interpolation == SHF_INTERPOLATION_BILINEAR ? bilinear_weights : bicubic_weights;
    for (size_t y = 0; y < result.height; y++) {
        row.x = to_fixed(m[0] * 0.5 + m[1] * ((double)y + 0.5) + m[2]);
        row.y = to_fixed(m[3] * 0.5 + m[4] * ((double)y + 0.5) + m[5]);
        warp_row(result.data + y * result.width * result.pixel_size, result.width, row);
    }
    return SHF_OK;
}
