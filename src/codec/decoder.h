/* The inside of a decoder. */
#ifndef SHF_CODEC_DECODER_H
#define SHF_CODEC_DECODER_H

#include "codec/codec.h"
#include "codec/image/image.h"

struct shf_decoder {
    shf_context *context;
    uint64_t seed; /* its own, since a restore changes the context's while threads still decode */
    shf_image_rules rules;
    pthread_mutex_t lock;
    shf_image_scratch *idle;
};

#endif
