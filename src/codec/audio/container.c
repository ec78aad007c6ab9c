/* Tells the audio formats apart, and walks a WAV's chunks and an Ogg file's pages. */
#include "codec/audio/container.h"

static bool has_mark(const shf_audio_container *self, size_t at, const char *mark) {
    return at + strlen(mark) <= self->size && memcmp(self->data + at, mark, strlen(mark)) == 0;
}

static uint64_t wav_length_at(const shf_audio_container *self, size_t at) {
    return has_mark(self, 0, "RIFX") ? shf_big_endian(self->data + at, 4)
                                     : shf_little_endian(self->data + at, 4);
}

/* A program that writes to a pipe cannot go back to the header, so it claims about 2 or 4 GiB. */
static bool is_placeholder(uint64_t length) {
    return (length >= 0x7FFF0000 && length <= 0x80000000) || length >= 0xFFFF0000;
}

static void walk_wav(shf_audio_container *self) {
    enum { FIRST_CHUNK = 12, CHUNK_HEADER = 8, RF64_DATA_LENGTH = 28 };
    size_t at = FIRST_CHUNK;
    while (at + CHUNK_HEADER <= self->size && !has_mark(self, at, "data"))
        at += CHUNK_HEADER + shf_round_up(wav_length_at(self, at + 4), 2);
    if (at + CHUNK_HEADER > self->size) {
        if (has_mark(self, at, "data"))
            self->damage = SHF_AUDIO_CUT_SHORT;
        return;
    }
    size_t start = at + CHUNK_HEADER;
    uint64_t length = wav_length_at(self, at + 4);
    if (has_mark(self, FIRST_CHUNK, "ds64") && start >= RF64_DATA_LENGTH + 8)
        length = shf_little_endian(self->data + RF64_DATA_LENGTH, 8);
    else if (length == 0 && wav_length_at(self, 4) + CHUNK_HEADER <= start)
        self->unset_length_at = at + 4;
    if (length > self->size - start && !is_placeholder(length))
        self->damage = SHF_AUDIO_CUT_SHORT;
}

/* Returns 0 unless a whole page starts at `at`. */
static size_t ogg_page_size(const shf_audio_container *self, size_t at) {
    enum { HEADER = 27 };
    size_t left = self->size - at;
    if (left < HEADER || !has_mark(self, at, "OggS"))
        return 0;
    size_t segments = self->data[at + HEADER - 1], size = HEADER + segments;
    for (size_t i = 0; i < segments && HEADER + i < left; i++)
        size += self->data[at + HEADER + i];
    return size <= left ? size : 0;
}

/* Some recorders never mark the last page, so whole pages count as a whole file. libsndfile finds
 * the length only if the file ends with a page, so the rest is left off. */
static void walk_ogg(shf_audio_container *self) {
    enum { FLAGS = 5, FIRST_PAGE = 2, LAST_PAGE = 4 };
    size_t at = 0;
    bool has_ended = false;
    for (size_t size; (size = ogg_page_size(self, at)); at += size) {
        uint8_t flags = self->data[at + FLAGS];
        if (has_ended && (flags & FIRST_PAGE)) {
            self->damage = "is several files joined together";
            break;
        }
        has_ended = flags & LAST_PAGE;
    }
    if (at < self->size && !has_ended) {
        bool has_later_page = memmem(self->data + at + 1, self->size - at - 1, "OggS", 4);
        self->damage = has_later_page ? SHF_AUDIO_DAMAGED : SHF_AUDIO_CUT_SHORT;
    }
    self->size = at;
}

size_t shf_id3_size(const uint8_t *data, size_t size) {
    enum { HEADER = 10, FLAGS = 5, HAS_FOOTER = 0x10 };
    size_t at = 0;
    while (at + HEADER <= size && memcmp(data + at, "ID3", 3) == 0) {
        size_t length = 0;
        for (size_t i = FLAGS + 1; i < HEADER; i++)
            length = length << 7 | (data[at + i] & 0x7F);
        at += HEADER + length + (data[at + FLAGS] & HAS_FOOTER ? HEADER : 0);
    }
    return shf_min(at, size);
}

bool shf_audio_container_read(shf_audio_container *out, const uint8_t *data, size_t size) {
    size_t tags = shf_id3_size(data, size);
    *out = (shf_audio_container){.data = data + tags, .size = size - tags};
    bool is_riff = has_mark(out, 0, "RIFF") || has_mark(out, 0, "RIFX") || has_mark(out, 0, "RF64");
    if (is_riff && has_mark(out, 8, "WAVE")) {
        out->format = SHF_AUDIO_WAV;
        walk_wav(out);
    } else if (has_mark(out, 0, "fLaC")) {
        out->format = SHF_AUDIO_FLAC;
    } else if (has_mark(out, 0, "OggS")) {
        out->format = SHF_AUDIO_OGG;
        walk_ogg(out);
    } else {
        out->format = SHF_AUDIO_MP3;
        return shf_mp3_walk(out, tags > 0);
    }
    return true;
}
