/* Copies a scan's data without its stuffed bytes and markers. */
#include "codec/image/jpeg/scan.h"

enum { FIRST_RESTART = 0xD0, RESTART_NUMBERS = 8, END_OF_IMAGE = 0xD9 };

/* Copies up to and including the next 0xFF, and returns how many bytes that is; or 0 if there is
 * none. */
static size_t copy_through_ff(uint8_t *to, const uint8_t *from, size_t size) {
    const uint8_t *end = memccpy(to, from, 0xFF, size);
    return end ? (size_t)(end - to) : 0;
}

shf_status shf_jpeg_scan_prepare(shf_jpeg_scan *out, const shf_jpeg_header *header,
                                 size_t intervals, shf_scratch *memory, shf_error *err) {
    const uint8_t *from = header->scan, *end = from + header->scan_size;
    if (intervals > header->scan_size)
        return SHF_SKIP;
    size_t *starts = shf_scratch_reserve(memory, (intervals + 1) * sizeof(size_t) +
                                                     header->scan_size + SHF_SCAN_PADDING);
    if (!starts)
        return shf_error_nomem(err);
    uint8_t *data = (uint8_t *)(starts + intervals + 1);
    *out = (shf_jpeg_scan){data, starts};
    size_t size = starts[0] = 0;
    for (size_t done = 0; done < intervals;) {
        size_t copied = copy_through_ff(data + size, from, (size_t)(end - from));
        if (!copied || from + copied == end)
            return SHF_SKIP;
        uint8_t marker = from[copied];
        from += copied + 1;
        size += copied;
        if (!marker)
            continue;
        if (marker !=
            (done + 1 < intervals ? FIRST_RESTART + done % RESTART_NUMBERS : END_OF_IMAGE))
            return SHF_SKIP;
        starts[++done] = --size;
    }
    memset(data + size, 0, SHF_SCAN_PADDING);
    return SHF_OK;
}
