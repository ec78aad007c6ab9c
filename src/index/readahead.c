/* Tells the kernel which spans of a shard are about to be read. */
#include "index/readahead.h"

#include "index/offsets.h"
#include "util/util.h"

#include <fcntl.h>
#include <sys/resource.h>

/* The kernel heeds only so much of each call. A reader looks a little past a sample's end. */
enum { STEP = 128 << 10, BEYOND = 1536, MAX_SAMPLE = 4 << 20 };

uint64_t shf_disk_reads(void) {
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    return (uint64_t)usage.ru_inblock;
}

static bool find_span(uint64_t *span, shf_io *io, const shf_sample_request *request) {
    const shf_shard_entry *entry = request->entry;
    shf_error ignored;
    if (request->ordinal >= entry->usable)
        return false;
    if (!entry->offsets)
        return !shf_offsets_read(span, io, entry->offsets_url.data, entry->info.samples,
                                 request->ordinal, 2, NULL, &ignored);
    memcpy(span, entry->offsets + request->ordinal, 2 * sizeof *span);
    return true;
}

void shf_readahead(shf_io *io, shf_sample_request *const *requests, size_t count) {
    shf_shard_entry *entry = requests[0]->entry;
    shf_stream *own = NULL;
    shf_error ignored;
    uint64_t span[2];
    if (shf_shard_entry_prepare(entry, io, &ignored) || entry->sequential || !entry->usable)
        return;
    const char *url = shf_shard_url(entry->shard);
    if (!entry->file && (!shf_stream_is_local(io, url) || shf_stream_open(&own, io, url, &ignored)))
        return;
    int fd = shf_file_descriptor(own ? own : entry->file);
    for (size_t i = 0; i < count && find_span(span, io, requests[i]); i++) {
        uint64_t size = shf_min(span[1] - span[0], MAX_SAMPLE) + BEYOND;
        for (uint64_t done = 0; done < size; done += STEP)
            posix_fadvise(fd, (off_t)(span[0] + done), (off_t)shf_min(size - done, STEP),
                          POSIX_FADV_WILLNEED);
    }
    shf_stream_close(own);
}
