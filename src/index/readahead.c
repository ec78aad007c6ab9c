/* Tells the kernel which spans of a shard are about to be read. */
#include "index/readahead.h"

#include "index/offsets.h"
#include "util/util.h"

#include <fcntl.h>
#include <sys/resource.h>

/* The kernel heeds only so much of each call. A reader looks a little past a sample's end. */
enum { STEP = 128 << 10, BEYOND = 1536, SAMPLE_MOST = 4 << 20 };

uint64_t shf_disk_reads(void) {
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    return (uint64_t)usage.ru_inblock;
}

static bool find_span(uint64_t *span, shf_io *io, const shf_pick *pick) {
    const shf_volume *volume = pick->volume;
    shf_error ignored;
    if (pick->ordinal >= volume->usable)
        return false;
    if (!volume->offsets)
        return !shf_offsets_read(span, io, volume->offsets_url.data, volume->facts.samples,
                                 pick->ordinal, 2, NULL, &ignored);
    memcpy(span, volume->offsets + pick->ordinal, 2 * sizeof *span);
    return true;
}

void shf_forewarn(shf_io *io, shf_pick *const *picks, size_t count) {
    shf_volume *volume = picks[0]->volume;
    shf_stream *own = NULL;
    shf_error ignored;
    uint64_t span[2];
    if (shf_volume_prepare(volume, io, &ignored) || volume->sequential || !volume->usable)
        return;
    const char *url = shf_shard_url(volume->shard);
    if (!volume->file &&
        (!shf_stream_is_local(io, url) || shf_stream_open(&own, io, url, &ignored)))
        return;
    int fd = shf_file_descriptor(own ? own : volume->file);
    for (size_t i = 0; i < count && find_span(span, io, picks[i]); i++) {
        uint64_t size = shf_min(span[1] - span[0], SAMPLE_MOST) + BEYOND;
        for (uint64_t done = 0; done < size; done += STEP)
            posix_fadvise(fd, (off_t)(span[0] + done), (off_t)shf_min(size - done, STEP),
                          POSIX_FADV_WILLNEED);
    }
    shf_stream_close(own);
}
