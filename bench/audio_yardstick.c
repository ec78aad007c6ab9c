/* Times the floor under the audio workload, on one thread: libsndfile decoding each FLAC from
 * memory, and libsoxr taking it to 16 kHz, into buffers that are reused. The files are mono.
 *
 * Usage: audio_yardstick SHARD...    Prints the CPU seconds for each file. */
#include <stdio.h>

#if defined(HAVE_SNDFILE) && defined(HAVE_SOXR_H)

#include <archive.h>
#include <archive_entry.h>
#include <sndfile.h>
#include <soxr.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { RATE = 16000, MAX_FRAMES = 1 << 22, MAX_FILE = 1 << 23 };

static struct {
    char data[MAX_FILE];
    sf_count_t size, at;
} file;

static sf_count_t file_size(void *user) {
    (void)user;
    return file.size;
}

static sf_count_t file_tell(void *user) {
    (void)user;
    return file.at;
}

static sf_count_t file_seek(sf_count_t distance, int whence, void *user) {
    (void)user;
    if (whence != SEEK_CUR)
        file.at = whence == SEEK_END ? file.size : 0;
    file.at += distance;
    return file.at;
}

static sf_count_t file_read(void *out, sf_count_t wanted, void *user) {
    (void)user;
    sf_count_t count = wanted < file.size - file.at ? wanted : file.size - file.at;
    memcpy(out, file.data + file.at, (size_t)count);
    file.at += count;
    return count;
}

static void decode(void) {
    static float decoded[MAX_FRAMES], resampled[MAX_FRAMES];
    SF_VIRTUAL_IO io = {
        .get_filelen = file_size, .seek = file_seek, .read = file_read, .tell = file_tell};
    SF_INFO info = {0};
    file.at = 0;
    SNDFILE *sound = sf_open_virtual(&io, SFM_READ, &info, NULL);
    if (!sound || info.channels != 1 || sf_readf_float(sound, decoded, MAX_FRAMES) != info.frames)
        abort();
    sf_close(sound);
    if (info.samplerate == RATE)
        return;

    /* libsoxr is faster on blocks that stay in the cache than on a whole file. */
    soxr_runtime_spec_t one_thread = soxr_runtime_spec(1);
    soxr_t resampler = soxr_create(info.samplerate, RATE, 1, NULL, NULL, NULL, &one_thread);
    size_t frames = (size_t)info.frames, written = 0, made;
    for (size_t at = 0; at < frames; at += 16384, written += made)
        if (soxr_process(resampler, decoded + at, frames - at < 16384 ? frames - at : 16384, NULL,
                         resampled + written, MAX_FRAMES - written, &made))
            abort();
    if (soxr_process(resampler, NULL, 0, NULL, resampled + written, MAX_FRAMES - written, &made))
        abort();
    soxr_delete(resampler);
}

int main(int argc, char **argv) {
    clock_t spent = 0;
    long count = 0;
    for (int i = 1; i < argc; i++) {
        struct archive *shard = archive_read_new();
        struct archive_entry *entry;
        archive_read_support_format_tar(shard);
        if (archive_read_open_filename(shard, argv[i], 1 << 20) != ARCHIVE_OK)
            abort();
        while (archive_read_next_header(shard, &entry) == ARCHIVE_OK) {
            if (!strstr(archive_entry_pathname(entry), ".flac"))
                continue;
            file.size = archive_read_data(shard, file.data, sizeof file.data);
            clock_t began = clock();
            decode();
            spent += clock() - began;
            count++;
        }
        archive_read_free(shard);
    }
    printf("%g\n", (double)spent / CLOCKS_PER_SEC / (double)count);
    return 0;
}

#else

int main(void) {
    fputs("This needs libsndfile and libsoxr.\n", stderr);
    return 1;
}

#endif
