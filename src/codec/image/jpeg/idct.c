/* The zigzag order, and the inverse DCT to one sample, which needs no vectors. */
#include "codec/image/jpeg/idct.h"

const uint8_t shf_place_of_zigzag[256] = {
    0,   32,  128, 64,  160, 4,   34,  132, 96,  129, 1,   161, 68,  162, 2,   36,
    130, 98,  133, 33,  192, 65,  224, 5,   163, 66,  164, 6,   38,  134, 100, 131,
    35,  196, 97,  193, 225, 69,  226, 3,   165, 70,  166, 102, 135, 37,  194, 99,
    197, 227, 67,  228, 7,   167, 39,  198, 101, 195, 229, 71,  230, 103, 199, 231};

/* One sample is the DC coefficient over 8. Beyond -512 to 511, libjpeg wraps it around. */
bool shf_idct_to_means(const shf_idct_row *row) {
    bool is_in_range = true;
    for (size_t i = 0; i < row->count; i++) {
        int32_t mean = (*shf_block_at(row->groups, i) * row->quantization->values[0] + 4) >> 3;
        row->out[i] = shf_clamp_level(mean + 128);
        is_in_range &= mean >= -512 && mean < 512;
    }
    return is_in_range;
}
