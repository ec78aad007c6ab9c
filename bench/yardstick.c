/* Times the floor under each workload, on one thread: read(2) alone, or ISA-L's inflate alone.
 * For comparison, it also times libarchive's tar reader; and, as the floor under a global shuffle,
 * pread(2) of all the files in a random order of pieces.
 *
 * Usage: yardstick read|inflate|libarchive|scatter BUFFER_BYTES FILE...    Prints seconds. */
#include <archive.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifdef HAVE_ISAL
#include <isa-l/igzip_lib.h>

static bool inflate_file(int fd, uint8_t *out, size_t size) {
    static struct inflate_state state;
    static uint8_t in[128 << 10];
    isal_inflate_init(&state);
    state.crc_flag = ISAL_GZIP;
    while (state.block_state != ISAL_BLOCK_FINISH) {
        ssize_t got = read(fd, in, sizeof in);
        if (got <= 0)
            return false;
        state.next_in = in;
        state.avail_in = (uint32_t)got;
        do {
            state.next_out = out;
            state.avail_out = (uint32_t)size;
            if (isal_inflate(&state) < 0)
                return false;
        } while (state.block_state != ISAL_BLOCK_FINISH && (state.avail_in || !state.avail_out));
    }
    return true;
}
#endif

static bool read_file(int fd, uint8_t *out, size_t size) {
    ssize_t got;
    while ((got = read(fd, out, size)) > 0)
        continue;
    return got == 0;
}

static bool walk_file(int fd, uint8_t *out, size_t size) {
    struct archive *archive = archive_read_new();
    struct archive_entry *entry;
    archive_read_support_format_tar(archive);
    int result = archive_read_open_fd(archive, fd, size);
    while (result == ARCHIVE_OK &&
           (result = archive_read_next_header(archive, &entry)) == ARCHIVE_OK)
        while (archive_read_data(archive, out, size) > 0)
            continue;
    archive_read_free(archive);
    return result == ARCHIVE_EOF;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

typedef struct piece {
    int fd;
    off_t offset;
} piece;

static int scatter(char **paths, size_t size) {
    enum { MAX_PIECES = 1 << 20 };
    static piece pieces[MAX_PIECES];
    size_t count = 0;
    for (; *paths; paths++) {
        int fd = open(*paths, O_RDONLY);
        off_t end = lseek(fd, 0, SEEK_END);
        for (off_t at = 0; at < end && count < MAX_PIECES; at += (off_t)size, count++) {
            size_t other = (size_t)random() % (count + 1);
            pieces[count] = pieces[other];
            pieces[other] = (piece){fd, at};
        }
    }
    uint8_t *buffer = malloc(size);
    bool ok = buffer && count && count < MAX_PIECES;
    double start = now();
    for (size_t i = 0; ok && i < count; i++)
        ok = pread(pieces[i].fd, buffer, size, pieces[i].offset) > 0;
    printf("%.6f\n", now() - start);
    free(buffer);
    return !ok;
}

int main(int argc, char **argv) {
    bool (*consume)(int, uint8_t *, size_t) = NULL;
    if (argc > 3 && strcmp(argv[1], "scatter") == 0)
        return scatter(argv + 3, strtoul(argv[2], NULL, 10));
    if (argc > 3 && strcmp(argv[1], "read") == 0)
        consume = read_file;
    if (argc > 3 && strcmp(argv[1], "libarchive") == 0)
        consume = walk_file;
#ifdef HAVE_ISAL
    if (argc > 3 && strcmp(argv[1], "inflate") == 0)
        consume = inflate_file;
#endif
    if (!consume) {
        fputs("usage: yardstick read|inflate|libarchive|scatter BUFFER_BYTES FILE...\n", stderr);
        return 2;
    }
    size_t size = strtoul(argv[2], NULL, 10);
    uint8_t *buffer = aligned_alloc(4096, size);
    bool ok = buffer != NULL;
    double start = now();
    for (int i = 3; ok && i < argc; i++) {
        int fd = open(argv[i], O_RDONLY);
        ok = fd >= 0 && consume(fd, buffer, size);
        if (!ok)
            fprintf(stderr, "yardstick: cannot read %s\n", argv[i]);
        if (fd >= 0)
            close(fd);
    }
    printf("%.6f\n", now() - start);
    free(buffer);
    return !ok;
}
