/* The portable form of the conversion to RGB. */
#include "util/vectorize.h"

#include "codec/image/jpeg/ycbcr.h"

enum { PIECE = 64 };

/* Gives PIECE samples of a colour, for the pixels from `x`. */
static void upsample(uint8_t *restrict out, const shf_ycbcr_row *row, size_t color, size_t x) {
    const uint8_t *near = row->near[color] + x / 2 - 1, *far = row->far[color] + x / 2 - 1;
    int16_t even_bias = shf_upsampling_bias(row->is_halved_down, false),
            odd_bias = shf_upsampling_bias(row->is_halved_down, true);
    for (size_t i = 0; i < PIECE / 2; i++) {
        int16_t left = (int16_t)(3 * near[i] + far[i]),
                middle = (int16_t)(3 * near[i + 1] + far[i + 1]),
                right = (int16_t)(3 * near[i + 2] + far[i + 2]);
        out[2 * i] = (uint8_t)((int16_t)(3 * middle + left + even_bias) >> 4);
        out[2 * i + 1] = (uint8_t)((int16_t)(3 * middle + right + odd_bias) >> 4);
    }
}

static void convert(uint8_t *restrict out, const uint8_t *luma, const uint8_t *const colors[2],
                    size_t count) {
    enum { HALF = 1 << 15 };
    uint8_t red[PIECE], green[PIECE], blue[PIECE];
    for (size_t i = 0; i < PIECE; i++) {
        int cb = colors[0][i] - 128, cr = colors[1][i] - 128;
        red[i] = shf_clamp_level(luma[i] + ((SHF_RED_CR * cr + HALF) >> 16));
        green[i] =
            shf_clamp_level(luma[i] + ((SHF_GREEN_CB * cb + SHF_GREEN_CR * cr + HALF) >> 16));
        blue[i] = shf_clamp_level(luma[i] + ((SHF_BLUE_CB * cb + HALF) >> 16));
    }
    for (size_t i = 0; i < count; i++) {
        out[3 * i] = red[i];
        out[3 * i + 1] = green[i];
        out[3 * i + 2] = blue[i];
    }
}

void shf_ycbcr_to_rgb_portable(uint8_t *out, const shf_ycbcr_row *row) {
    for (size_t x = 0; x < row->width; x += PIECE) {
        uint8_t upsampled[2][PIECE];
        const uint8_t *colors[2];
        for (size_t color = 0; color < 2; color++) {
            if (row->is_halved_across)
                upsample(upsampled[color], row, color, x);
            colors[color] = row->is_halved_across ? upsampled[color] : row->near[color] + x;
        }
        convert(out + 3 * x, row->luma + x, colors, shf_min(PIECE, row->width - x));
    }
}
