/* Decodes a GIF's first frame through giflib. As in Pillow, RGB ignores transparency. */
#include "codec/image/formats/formats.h"

#ifdef HAVE_GIF_LIB_H

#include <gif_lib.h>

typedef struct reader {
    GifFileType *gif;
    const uint8_t *data;
    size_t left;
    bool ran_out;
    uint8_t background; /* the index for what the frame does not cover */
} reader;

/* After the last pixel, giflib reads on to a block of length 0. A file may lack that. */
static int read_bytes(GifFileType *gif, GifByteType *out, int wanted) {
    reader *self = gif->UserData;
    size_t size = (size_t)wanted;
    if (size <= self->left) {
        memcpy(out, self->data, size);
        self->data += size;
        self->left -= size;
        return wanted;
    }
    bool ends_blocks = size == 1 && !self->ran_out;
    self->ran_out = true;
    if (ends_blocks)
        *out = 0;
    return ends_blocks ? 1 : 0;
}

static shf_status gif_error(const reader *self, int code, shf_error *err) {
    if (code == D_GIF_ERR_NOT_ENOUGH_MEM)
        return shf_error_nomem(err);
    if (self->ran_out)
        return shf_image_cut_short(err, "GIF");
    const char *reason = GifErrorString(code);
    return shf_fail(err, SHF_ERR_FORMAT, "its GIF data cannot be read: %s" SHF_IMAGE_REMEDY,
                    reason ? reason : "it has no frame");
}

/* A block's first byte is its length. A control block has flags, a delay, and a transparent index.
 */
static bool read_extension(reader *self) {
    int code;
    GifByteType *block;
    if (!DGifGetExtension(self->gif, &code, &block))
        return false;
    if (code == GRAPHICS_EXT_FUNC_CODE && block && block[0] >= 4 && (block[1] & 1))
        self->background = block[4];
    while (block)
        if (!DGifGetExtensionNext(self->gif, &block))
            return false;
    return true;
}

/* Stray bytes between records are skipped. */
static bool find_first_frame(reader *self) {
    for (;;) {
        GifRecordType type = UNDEFINED_RECORD_TYPE;
        DGifGetRecordType(self->gif, &type);
        if (self->ran_out || type == TERMINATE_RECORD_TYPE)
            return false;
        self->gif->Error = 0;
        if (type == IMAGE_DESC_RECORD_TYPE)
            return DGifGetImageDesc(self->gif);
        if (type == EXTENSION_RECORD_TYPE && !read_extension(self))
            return false;
    }
}

/* With no colours, or only the greys in order, every index is a grey. */
static shf_palette palette_of(const ColorMapObject *map) {
    shf_palette palette = {0};
    bool is_grey = true;
    for (int i = 0; map && i < map->ColorCount && i < 256; i++) {
        GifColorType color = map->Colors[i];
        memcpy(palette.colors[i], (uint8_t[]){color.Red, color.Green, color.Blue}, 3);
        is_grey &= color.Red == i && color.Green == i && color.Blue == i;
    }
    for (int i = 0; is_grey && i < 256; i++)
        memset(palette.colors[i], i, 3);
    return palette;
}

/* Writes a byte for each pixel. An interlaced frame has its rows in four passes. */
static bool read_indexes(GifFileType *gif, const shf_image *image) {
    static const struct { int first, step; } passes[] = {{0, 1}, {0, 8}, {4, 8}, {2, 4}, {1, 2}};
    const GifImageDesc *frame = &gif->Image;
    size_t begin = frame->Interlace ? 1 : 0, end = frame->Interlace ? SHF_COUNT_OF(passes) : 1;
    for (size_t pass = begin; pass < end && frame->Width; pass++)
        for (int y = passes[pass].first; y < frame->Height; y += passes[pass].step) {
            uint8_t *row = image->pixels + (size_t)(frame->Top + y) * image->info.width;
            if (!DGifGetLine(gif, row + frame->Left, frame->Width))
                return false;
        }
    return true;
}

static shf_status read_image(reader *self, shf_image *image, shf_error *err) {
    GifFileType *gif = self->gif;
    if (!find_first_frame(self))
        return gif_error(self, gif->Error, err);
    /* A frame that reaches beyond the screen enlarges it. */
    const GifImageDesc *frame = &gif->Image;
    int right = frame->Left + frame->Width, bottom = frame->Top + frame->Height;
    image->info =
        (shf_image_info){.width = (uint32_t)(right > gif->SWidth ? right : gif->SWidth),
                         .height = (uint32_t)(bottom > gif->SHeight ? bottom : gif->SHeight),
                         .channels = image->settings->as_stored ? 1 : 3,
                         .depth = 1};
    SHF_TRY(shf_image_alloc_whole(image, err));
    memset(image->pixels, self->background, (size_t)image->info.width * image->info.height);
    shf_status status = read_indexes(gif, image) ? SHF_OK : gif_error(self, gif->Error, err);
    shf_palette palette = palette_of(frame->ColorMap ? frame->ColorMap : gif->SColorMap);
    shf_image_apply_palette(image, &palette);
    return shf_image_keep_if_damaged(image, status);
}

shf_status shf_gif_decode(shf_image *image, const uint8_t *data, size_t size, shf_error *err) {
    reader self = {.data = data, .left = size};
    int code = 0;
    self.gif = DGifOpen(&self, read_bytes, &code);
    /* If the screen's description is all there, it can fail only for lack of memory. */
    if (!self.gif)
        return gif_error(&self, self.ran_out ? code : D_GIF_ERR_NOT_ENOUGH_MEM, err);
    shf_status status = read_image(&self, image, err);
    DGifCloseFile(self.gif, &code);
    return status;
}

#else

shf_status shf_gif_decode(shf_image *image, const uint8_t *data, size_t size, shf_error *err) {
    (void)image;
    (void)data;
    (void)size;
    return shf_image_needs_library("a GIF", "libgif-dev", "giflib", err);
}

#endif
