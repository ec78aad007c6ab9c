/* Reads a recording's frame count and rate from its headers. It needs no audio library, so that a
 * dataset can be filtered and indexed by any build. */
#include "codec/audio_length.h"

#include "util/util.h"

/* A rate of 0 means that the length is unknown. */
typedef struct length {
    uint64_t frames, rate;
} length;

static bool has_text(const uint8_t *data, size_t size, size_t at, const char *text) {
    return at + strlen(text) <= size && memcmp(data + at, text, strlen(text)) == 0;
}

/* A writer to a pipe cannot fill in the size of "data", so that is limited to what is there. */
static length of_wav(const uint8_t *data, size_t size) {
    uint64_t bytes_per_second = 0;
    for (size_t at = 12; at + 8 <= size;) {
        uint64_t chunk = shf_min(shf_little_endian(data + at + 4, 4), size - at - 8);
        if (has_text(data, size, at, "fmt ") && chunk >= 16)
            bytes_per_second = shf_little_endian(data + at + 16, 4);
        if (has_text(data, size, at, "data"))
            return (length){chunk, bytes_per_second};
        at += 8 + chunk + chunk % 2;
    }
    return (length){0};
}

/* STREAMINFO has 20 bits of rate, 8 of layout and 36 of frames, which are 0 if unknown. */
static length of_flac(const uint8_t *data, size_t size) {
    uint64_t bits = size >= 26 ? shf_big_endian(data + 18, 8) : 0;
    uint64_t frames = bits & (((uint64_t)1 << 36) - 1);
    return (length){frames, frames ? bits >> 44 : 0};
}

/* The stream's last page has the number of frames so far. */
static length of_ogg(const uint8_t *data, size_t size) {
    enum { PAGE_HEADER = 27, FRAMES_AT = 6, SERIAL_AT = 14, OPUS_RATE = 48000 };
    size_t packet = size >= PAGE_HEADER ? PAGE_HEADER + (size_t)data[PAGE_HEADER - 1] : size;
    uint64_t rate = 0, skipped = 0;
    if (packet + 16 > size)
        return (length){0};
    if (has_text(data, size, packet, "\x01vorbis"))
        rate = shf_little_endian(data + packet + 12, 4);
    if (has_text(data, size, packet, "OpusHead")) {
        rate = OPUS_RATE;
        skipped = shf_little_endian(data + packet + 10, 2);
    }
    for (size_t at = size - PAGE_HEADER; at; at--) {
        if (!has_text(data, size, at, "OggS") ||
            memcmp(data + at + SERIAL_AT, data + SERIAL_AT, 4) != 0)
            continue;
        uint64_t frames = shf_little_endian(data + at + FRAMES_AT, 8);
        if (frames != UINT64_MAX)
            return (length){frames - shf_min(skipped, frames), rate};
    }
    return (length){0};
}

typedef struct mp3_frame {
    size_t size; /* 0 if this is no frame of layer III */
    uint64_t frames, rate;
    size_t tag_at; /* where a Xing tag would be */
} mp3_frame;

static mp3_frame mp3_frame_at(const uint8_t *data, size_t size) {
    static const uint16_t kilobits[2][16] = {
        {0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160},
        {0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320}};
    static const uint16_t rates[4][4] = {
        {11025, 12000, 8000}, {0}, {22050, 24000, 16000}, {44100, 48000, 32000}};
    static const uint8_t tag_at[2][2] = {{21, 13}, {36, 21}};
    if (size < 4 || data[0] != 0xFF || (data[1] & 0xE6) != 0xE2)
        return (mp3_frame){0};
    unsigned version = data[1] >> 3 & 3;
    bool is_mpeg1 = version == 3, is_mono = data[3] >> 6 == 3;
    uint64_t bits_per_second = 1000 * (uint64_t)kilobits[is_mpeg1][data[2] >> 4];
    mp3_frame frame = {.frames = is_mpeg1 ? 1152 : 576,
                       .rate = rates[version][data[2] >> 2 & 3],
                       .tag_at = tag_at[is_mpeg1][is_mono]};
    if (frame.rate && bits_per_second)
        frame.size = frame.frames / 8 * bits_per_second / frame.rate + (data[2] >> 1 & 1);
    return frame;
}

/* An encoder's tag in the first frame counts the frames, and the silence added at both ends.
 * Without a tag, every frame's header is visited. */
static length of_mp3(const uint8_t *data, size_t size) {
    enum { ALL_PARTS = 15, ENCODER_AT = 120, SILENCE_AT = ENCODER_AT + 21 };
    mp3_frame first = mp3_frame_at(data, size);
    size_t tag = first.tag_at;
    bool has_tag = has_text(data, size, tag, "Xing") || has_text(data, size, tag, "Info");
    if (!first.size)
        return (length){0};
    if (has_tag && tag + 12 <= size && (data[tag + 7] & 1)) {
        uint64_t frames = first.frames * shf_big_endian(data + tag + 8, 4), silence = 0;
        if (data[tag + 7] == ALL_PARTS && tag + SILENCE_AT + 3 <= size && data[tag + ENCODER_AT])
            silence = shf_big_endian(data + tag + SILENCE_AT, 3);
        return (length){frames - shf_min((silence >> 12) + (silence & 0xFFF), frames), first.rate};
    }
    length total = {0, first.rate};
    size_t at = 0;
    for (mp3_frame each = first; each.size && each.size <= size - at;
         each = mp3_frame_at(data + at, size - at)) {
        total.frames += each.frames;
        at += each.size;
    }
    return total;
}

static size_t id3_size(const uint8_t *data, size_t size) {
    size_t total = 0;
    if (size < 10 || !has_text(data, size, 0, "ID3"))
        return 0;
    for (size_t i = 6; i < 10; i++)
        total = total << 7 | (data[i] & 0x7F);
    return shf_min(total + 10, size);
}

shf_status shf_audio_length(double *seconds, const uint8_t *data, size_t size, shf_error *err) {
    size_t skipped = id3_size(data, size);
    data += skipped;
    size -= skipped;
    length found;
    if (has_text(data, size, 8, "WAVE") && !has_text(data, size, 0, "RIFX"))
        found = of_wav(data, size);
    else if (has_text(data, size, 0, "fLaC"))
        found = of_flac(data, size);
    else if (has_text(data, size, 0, "OggS"))
        found = of_ogg(data, size);
    else
        found = of_mp3(data, size);
    if (!found.rate)
        return shf_fail(err, SHF_ERR_FORMAT,
                        "it is not a WAV, FLAC, Ogg Vorbis, Opus or MP3 whose header gives a "
                        "length; encode it again, or set `on-error` to pass over it");
    *seconds = (double)found.frames / (double)found.rate;
    return SHF_OK;
}
