/* Walks an MP3's packets, to find its length and any gap or cut.
 *
 * The standard calls a packet a frame, but here a frame is one sample of each channel. An encoder
 * that can seek makes the first packet a *Xing header*, which has no sound and counts the others.
 */
#include "codec/audio/container.h"

enum { HEADER = 4, MAX_PACKET = 2881 };

typedef struct packet {
    size_t size; /* 0 if no packet starts here. The data may end before the packet does. */
    uint32_t frames;
    uint32_t stream;  /* the version, layer and rate, which all of a file's packets share */
    size_t xing_mark; /* where "Xing" would be, from the packet's start */
} packet;

static packet packet_at(const shf_audio_container *self, size_t at) {
    enum { MPEG_2_5, NO_VERSION, MPEG_2, MPEG_1 };
    enum { LAYER_3 = 1, LAYER_2 = 2, MONO = 3 };
    static const uint16_t kilobits[][16] = {
        {0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160},      /* MPEG-2 and 2.5 */
        {0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320},  /* MPEG-1, layer 3 */
        {0, 32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384}, /* MPEG-1, layer 2 */
    };
    static const uint16_t rates[4][4] = {[MPEG_2_5] = {11025, 12000, 8000},
                                         [MPEG_2] = {22050, 24000, 16000},
                                         [MPEG_1] = {44100, 48000, 32000}};
    if (at + HEADER > self->size)
        return (packet){0};
    uint32_t bits = (uint32_t)shf_big_endian(self->data + at, HEADER);
    uint32_t version = bits >> 19 & 3, layer = bits >> 17 & 3;
    uint32_t rate = rates[version][bits >> 10 & 3];
    if (bits >> 21 != 0x7FF || !rate || (layer != LAYER_3 && layer != LAYER_2))
        return (packet){0};
    uint32_t bit_rate = 1000U * kilobits[version == MPEG_1 ? layer : 0][bits >> 12 & 15];
    uint32_t frames = version != MPEG_1 && layer == LAYER_3 ? 576 : 1152, padding = bits >> 9 & 1;
    static const uint8_t side_information[2][2] = {{17, 9}, {32, 17}};
    return (packet){.size = bit_rate ? frames / 8 * bit_rate / rate + padding : 0,
                    .frames = frames,
                    .stream = bits & 0x1E0C00,
                    .xing_mark =
                        HEADER + side_information[version == MPEG_1][(bits >> 6 & 3) == MONO]};
}

/* Other data can look like one packet, but hardly like three in a row. */
static bool starts_stream(const shf_audio_container *self, size_t at) {
    uint32_t stream = packet_at(self, at).stream;
    for (int i = 0; i < 3; i++) {
        packet each = packet_at(self, at);
        if (!each.size || each.stream != stream)
            return false;
        at += each.size;
    }
    return true;
}

/* Returns the data's size if there are no more packets. */
static size_t find_stream(const shf_audio_container *self, size_t at) {
    while (at < self->size && !starts_stream(self, at))
        at++;
    return at;
}

/* Counts the whole packets. Tags may lie between them, and anything at all after them. */
static uint64_t count_packets(shf_audio_container *self) {
    uint32_t stream = packet_at(self, 0).stream;
    uint64_t count = 0;
    size_t at = 0;
    for (;; count++) {
        size_t next = at + shf_id3_size(self->data + at, self->size - at);
        packet each = packet_at(self, next);
        if (!each.size || each.stream != stream) {
            if (find_stream(self, next) < self->size)
                self->damage = SHF_AUDIO_DAMAGED;
            break;
        }
        if (each.size > self->size - next) {
            self->damage = SHF_AUDIO_CUT_SHORT;
            break;
        }
        at = next + each.size;
    }
    self->size = at;
    return count;
}

bool shf_mp3_walk(shf_audio_container *self, bool had_tag) {
    enum { XING_SIZE = 12, XING_FLAGS = 7, HAS_COUNT = 1, XING_COUNT = 8 };
    size_t start = 0;
    if (!packet_at(self, 0).size) /* a tag may be followed by padding */
        start = had_tag ? find_stream(self, 0) : self->size;
    self->data += start;
    self->size -= start;
    packet first = packet_at(self, 0);
    if (!first.size)
        return false;
    uint64_t count = count_packets(self);
    const uint8_t *xing = self->data + shf_min(first.xing_mark, self->size);
    bool has_xing = first.xing_mark + XING_SIZE <= self->size &&
                    (memcmp(xing, "Xing", 4) == 0 || memcmp(xing, "Info", 4) == 0);
    uint64_t stated =
        has_xing && (xing[XING_FLAGS] & HAS_COUNT) ? shf_big_endian(xing + XING_COUNT, 4) : 0;
    if (!stated) {
        self->frames = (count - shf_min(count, has_xing)) * first.frames;
        self->apparent_size = self->size + (count + 1) * MAX_PACKET;
    } else if (count > stated + 2 && !self->damage) { /* encoders differ in what they count */
        self->damage = "is longer than its header says";
    } else if (count < stated && !self->damage) {
        self->damage = SHF_AUDIO_CUT_SHORT;
    }
    return true;
}
