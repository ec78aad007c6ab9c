/* Decodes WebP through libwebp, and finds an animation's first frame through libwebpdemux. Pillow
 * gives no pixels for a damaged WebP, so `image-damaged=keep` does not either. */
#include "codec/image/formats/formats.h"

#include <webp/decode.h>
#ifdef HAVE_WEBPDEMUX
#include <webp/demux.h>
#endif

/* A compressed picture, and where it lies in the image. */
typedef struct frame {
    const uint8_t *data;
    size_t size, left, top;
} frame;

static shf_status status_of(VP8StatusCode code, shf_error *err) {
    if (code == VP8_STATUS_OK)
        return SHF_OK;
    if (code == VP8_STATUS_OUT_OF_MEMORY)
        return shf_error_nomem(err);
    if (code == VP8_STATUS_NOT_ENOUGH_DATA)
        return shf_image_cut_short(err, "WebP");
    return shf_fail(err, SHF_ERR_FORMAT, "its WebP data is damaged" SHF_IMAGE_REMEDY);
}

#ifdef HAVE_WEBPDEMUX
/* libwebpdemux checks that each frame lies within the canvas. */
static shf_status find_first_frame(frame *out, const uint8_t *data, size_t size, shf_error *err) {
    WebPDemuxState state = WEBP_DEMUX_PARSE_ERROR;
    WebPDemuxer *demuxer = WebPDemuxPartial(&(WebPData){data, size}, &state);
    WebPIterator first;
    bool found = demuxer && state == WEBP_DEMUX_DONE && WebPDemuxGetFrame(demuxer, 1, &first);
    if (found) {
        *out = (frame){first.fragment.bytes, first.fragment.size, (size_t)first.x_offset,
                       (size_t)first.y_offset};
        WebPDemuxReleaseIterator(&first);
    }
    WebPDemuxDelete(demuxer);
    if (found)
        return SHF_OK;
    bool is_cut = shf_little_endian(data + 4, 4) > size - 8;
    return status_of(is_cut ? VP8_STATUS_NOT_ENOUGH_DATA : VP8_STATUS_BITSTREAM_ERROR, err);
}
#else
static shf_status find_first_frame(frame *out, const uint8_t *data, size_t size, shf_error *err) {
    (void)out;
    (void)data;
    (void)size;
    return shf_image_needs_library("an animated WebP", "libwebp-dev", "libwebp-base", err);
}
#endif

/* The first chunk of each kind counts. */
static unsigned find_orientation(const uint8_t *data, size_t size) {
    shf_metadata found = {0};
    for (uint64_t at = 12, length; at + 8 <= size; at += 8 + length + length % 2) {
        length = shf_little_endian(data + at + 4, 4);
        if (length > size - at - 8)
            break;
        if (!found.exif && memcmp(data + at, "EXIF", 4) == 0) {
            found.exif = data + at + 8;
            found.exif_size = length;
        } else if (!found.xmp && memcmp(data + at, "XMP ", 4) == 0) {
            found.xmp = data + at + 8;
            found.xmp_size = length;
        }
    }
    return shf_metadata_orientation(found);
}

shf_status shf_webp_decode(shf_image *image, const uint8_t *data, size_t size, shf_error *err) {
    WebPDecoderConfig setup;
    if (!WebPInitDecoderConfig(&setup))
        return status_of(VP8_STATUS_INVALID_PARAM, err);
    SHF_TRY(status_of(WebPGetFeatures(data, size, &setup.input), err));
    frame first = {.data = data, .size = size};
    if (setup.input.has_animation)
        SHF_TRY(find_first_frame(&first, data, size, err));
    bool alpha = image->settings->as_stored && setup.input.has_alpha;
    image->info =
        (shf_image_info){.width = (uint32_t)setup.input.width,
                         .height = (uint32_t)setup.input.height,
                         .channels = alpha ? 4 : 3,
                         .depth = 1,
                         .orientation = image->settings->exif ? find_orientation(data, size) : 0};
    SHF_TRY(shf_image_alloc_whole(image, err));
    size_t stride = shf_image_row_size(image), total = stride * image->info.height;
    size_t corner = first.top * stride + first.left * image->info.channels;
    if (setup.input.has_animation)
        memset(image->pixels, 0, total); /* the canvas starts as transparent black */
    setup.output.colorspace = alpha ? MODE_RGBA : MODE_RGB;
    setup.output.is_external_memory = 1;
    setup.output.u.RGBA = (WebPRGBABuffer){image->pixels + corner, (int)stride, total - corner};
    errno = 0;
    VP8StatusCode code = WebPDecode(first.data, first.size, &setup);
    /* libwebp reports some damage to the alpha as a lack of memory, which would end the stream. */
    if (code == VP8_STATUS_OUT_OF_MEMORY && errno != ENOMEM)
        code = VP8_STATUS_BITSTREAM_ERROR;
    return status_of(code, err);
}
