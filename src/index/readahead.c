/* Tells the kernel which spans of a shard are about to be read. */
#include "index/readahead.h"

#include "index/offsets.h"
#include "util/util.h"

#include <fcntl.h>
#include <sys/resource.h>

/* The kernel limits each call, so advice goes in STEPs. A reader looks BEYOND a sample's end. */
enum { STEP = 128 << 10, BEYOND = 1536, MAX_SAMPLE = 4 << 20 };

uint64_t shf_disk_reads(void) {
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    return (uint64_t)usage.ru_inblock;
}

static bool find_span(uint64_t *span, shf_io *io, const shf_sample_request *request) {
    const shf_indexed_shard *indexed = request->indexed;
    shf_error ignored;
    uint64_t entry = indexed->info.is_view ? shf_pick_entry(&indexed->picks, request->ordinal)
                                           : request->ordinal;
    if (entry >= indexed->readable)
        return false;
    if (!indexed->offsets)
        return !shf_offsets_read(span, io, indexed->offsets_url.data, indexed->info.samples, entry,
                                 2, NULL, &ignored);
    memcpy(span, indexed->offsets + entry, 2 * sizeof *span);
    return true;
}

void shf_readahead(shf_io *io, shf_sample_request *const *requests, size_t count) {
    shf_indexed_shard *indexed = requests[0]->indexed;
    shf_stream *own = NULL;
    shf_error ignored;
    uint64_t span[2];
    if (shf_indexed_shard_prepare(indexed, io, &ignored) || indexed->sequential ||
        !indexed->readable)
        return;
    const char *url = shf_shard_url(indexed->shard);
    if (!indexed->file &&
        (!shf_stream_is_local(io, url) || shf_stream_open(&own, io, url, &ignored)))
        return;
    int fd = shf_file_descriptor(own ? own : indexed->file);
    for (size_t i = 0; i < count && find_span(span, io, requests[i]); i++) {
        uint64_t size = shf_min(span[1] - span[0], MAX_SAMPLE) + BEYOND;
        for (uint64_t done = 0; done < size; done += STEP)
            posix_fadvise(fd, (off_t)(span[0] + done), (off_t)shf_min(size - done, STEP),
                          POSIX_FADV_WILLNEED);
    }
    shf_stream_close(own);
}
