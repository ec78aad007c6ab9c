/* Finds a PNG's EXIF and XMP, in chunks before or after the pixels. libpng shows the later ones
 * only once the pixels are decoded, and the crop is chosen before that. */
#include "codec/image/png/png.h"

#include <zlib.h>

/* The limit on inflated text is Pillow's. */
enum { MAX_INFLATED = 1 << 20 };

/* The contents of a chunk, after any keyword. */
typedef struct contents {
    const uint8_t *data;
    size_t size;
    bool is_compressed;
} contents;

/* The last chunk of each kind. `hex_exif` is ImageMagick's form. */
typedef struct found_chunks {
    contents exif, hex_exif, xmp;
} found_chunks;

static void skip_bytes(contents *rest, size_t count) {
    count = shf_min(count, rest->size);
    rest->data += count;
    rest->size -= count;
}

/* Skips to just after the next `delimiter`, or to the end. */
static void skip_past(contents *rest, int delimiter) {
    const uint8_t *found = memchr(rest->data, delimiter, rest->size);
    skip_bytes(rest, found ? (size_t)(found - rest->data) + 1 : rest->size);
}

static bool has_keyword(contents chunk, const char *keyword) {
    return chunk.size > strlen(keyword) && memcmp(chunk.data, keyword, strlen(keyword) + 1) == 0;
}

/* After the keyword, zTXt has a method. iTXt has a flag, a method, a language and a translation. */
static contents text_of(const uint8_t *type, contents chunk) {
    skip_past(&chunk, '\0');
    if (type[0] == 'z') {
        chunk.is_compressed = true;
        skip_bytes(&chunk, 1);
    } else if (type[0] == 'i') {
        chunk.is_compressed = chunk.size && chunk.data[0];
        skip_bytes(&chunk, 2);
        skip_past(&chunk, '\0');
        skip_past(&chunk, '\0');
    }
    return chunk;
}

static void note_chunk(found_chunks *found, const uint8_t *type, contents chunk) {
    bool is_text = !memcmp(type, "tEXt", 4) || !memcmp(type, "zTXt", 4) || !memcmp(type, "iTXt", 4);
    if (memcmp(type, "eXIf", 4) == 0)
        found->exif = chunk;
    else if (is_text && has_keyword(chunk, "exif"))
        found->exif = text_of(type, chunk);
    else if (is_text && has_keyword(chunk, "Raw profile type exif"))
        found->hex_exif = text_of(type, chunk);
    else if (is_text && has_keyword(chunk, "XML:com.adobe.xmp"))
        found->xmp = text_of(type, chunk);
}

static found_chunks find_chunks(const uint8_t *data, size_t size) {
    found_chunks found = {0};
    for (uint64_t at = SHF_PNG_SIGNATURE; at + SHF_CHUNK_HEADER <= size;) {
        uint64_t length = shf_big_endian(data + at, 4);
        const uint8_t *type = data + at + 4;
        if (length > size - at - SHF_CHUNK_HEADER || memcmp(type, "IEND", 4) == 0)
            break;
        note_chunk(&found, type, (contents){data + at + SHF_CHUNK_HEADER, length, false});
        at += length + SHF_CHUNK_OVERHEAD;
    }
    return found;
}

/* Moves compressed text into `storage`. Text that is damaged or too long ends early. */
static shf_status inflate_text(contents *text, shf_buf *storage, shf_error *err) {
    if (!text->is_compressed)
        return SHF_OK;
    uint8_t *plain = (uint8_t *)shf_buf_extend(storage, MAX_INFLATED);
    uLongf size = MAX_INFLATED;
    if (!plain || uncompress(plain, &size, text->data, text->size) == Z_MEM_ERROR)
        return shf_error_nomem(err);
    *text = (contents){plain, size, false};
    return SHF_OK;
}

/* An empty line, a name and a length come before the lines of hexadecimal digits. */
static shf_status decode_hex(contents *text, shf_buf *storage, shf_error *err) {
    static const char digits[] = "0123456789abcdef";
    for (int line = 0; line < 3; line++)
        skip_past(text, '\n');
    unsigned byte = 0, count = 0;
    for (size_t i = 0; i < text->size; i++) {
        uint8_t letter = text->data[i];
        const char *digit =
            memchr(digits, letter >= 'A' ? letter | 0x20 : letter, sizeof digits - 1);
        if (!digit)
            continue;
        byte = byte << 4 | (unsigned)(digit - digits);
        if (++count % 2 == 0)
            shf_buf_add_char(storage, (char)byte);
    }
    *text = (contents){(const uint8_t *)storage->data, storage->size, false};
    return shf_buf_check(storage, err);
}

shf_status shf_png_orientation(unsigned *out, const uint8_t *data, size_t size, shf_error *err) {
    SHF_AUTO_BUF inflated_exif = {0};
    SHF_AUTO_BUF binary_exif = {0};
    SHF_AUTO_BUF inflated_xmp = {0};
    found_chunks found = find_chunks(data, size);
    contents exif = found.exif.data ? found.exif : found.hex_exif;
    SHF_TRY(inflate_text(&exif, &inflated_exif, err));
    if (!found.exif.data && found.hex_exif.data)
        SHF_TRY(decode_hex(&exif, &binary_exif, err));
    SHF_TRY(inflate_text(&found.xmp, &inflated_xmp, err));
    *out = shf_metadata_orientation(
        (shf_metadata){exif.data, found.xmp.data, exif.size, found.xmp.size});
    return SHF_OK;
}
