/* Lays samples out as a contact sheet: one PNG, or an HTML page that needs no other file. */
#include "data/sample.h"
#include "io/sink/sink.h"
#include "io/url.h"
#include "pipeline/loader/loader.h"
#include "tools/preview/thumbnail.h"
#include "transform/decoder.h"
#include "transform/image/write.h"
#include "transform/numbers.h"
#include "transform/transform.h"

#include <shardfeed/text.h>
#include <shardfeed/tools.h>

#include <inttypes.h>
#include <math.h>
#include <openssl/evp.h>
#include <stdlib.h>

enum { MAX_SIDE = 256, GAP = 4, BACKGROUND = 32, MAX_SAMPLES = 1024, MAX_CAPTION = 400 };

static const char page_start[] =
    "<!doctype html>\n<meta charset=\"utf-8\">\n<title>shardfeed preview</title>\n<style>\n"
    "body { background: #202020; color: #eee; font: 13px sans-serif; display: flex; flex-wrap: "
    "wrap; gap: 12px }\n"
    "figure { margin: 0; width: min-content; min-width: 160px; overflow-wrap: anywhere }\n"
    "img { display: block; margin-bottom: 4px } i { color: #999; font-style: normal }\n</style>\n";

typedef struct sheet {
    bool is_page;
    shf_image_encoding encoding; /* of the images that do not know their own */
    shf_buf file;
    shf_thumbnail *thumbnails; /* of all samples so far */
    size_t count, capacity;
} sheet;

static void add_escaped(shf_buf *page, const char *text) {
    char shown[MAX_CAPTION];
    size_t length = shf_text_escape(shown, sizeof shown, text, SHF_ESCAPE_TERMINAL);
    for (const char *at = shown; *at; at++)
        if (strchr("<>&\"'", *at))
            shf_buf_printf(page, "&#%d;", *at);
        else
            shf_buf_add_char(page, *at);
    shf_buf_add_text(page, length < sizeof shown ? "" : "...");
}

static shf_status add_inline_png(shf_buf *page, const shf_thumbnail *thumbnail, shf_error *err) {
    SHF_AUTO_BUF png = {0};
    SHF_TRY(shf_thumbnail_encode(&png, thumbnail, err));
    shf_buf_add_text(page, "<img alt=\"\" src=\"data:image/png;base64,");
    char *space = shf_buf_extend(page, (png.size + 2) / 3 * 4);
    if (space)
        EVP_EncodeBlock((unsigned char *)space, (unsigned char *)png.data, (int)png.size);
    shf_buf_add_text(page, "\">");
    return SHF_OK;
}

/* Adds the images in a value. A codec of the user's may mark any tensor as an image, so the shape
 * and dtype are checked too. */
static shf_status add_images(const char *path, const shf_value *leaf, void *user, shf_error *err) {
    sheet *self = user;
    const shf_tensor *image = leaf->tensor;
    (void)path;
    if (!image || !shf_tensor_impl_of(image)->is_image)
        return SHF_OK;
    const shf_image_encoding *own = &shf_tensor_impl_of(image)->encoding;
    const shf_image_encoding *encoding = own->is_known ? own : &self->encoding;
    if (!shf_tensor_element_count(image) || !shf_dtype_is_real(image->dtype) ||
        (image->ndim != 3 && (image->ndim != 2 || encoding->is_planar)))
        return SHF_OK;
    if (!shf_array_reserve(&self->thumbnails, &self->capacity, self->count + 1,
                           sizeof(shf_thumbnail)))
        return shf_error_nomem(err);
    shf_thumbnail *thumbnail = &self->thumbnails[self->count++];
    *thumbnail = (shf_thumbnail){0};
    SHF_TRY(shf_thumbnail_make(thumbnail, image, encoding, MAX_SIDE, err));
    return self->is_page ? add_inline_png(&self->file, thumbnail, err) : SHF_OK;
}

static void add_caption(shf_buf *page, const shf_field *field, const shf_value *value) {
    shf_buf_add_text(page, "<br><i>");
    add_escaped(page, field->name);
    shf_buf_add_text(page, "</i> ");
    if (value && value->tensor) {
        shf_shape shape = shf_shape_of(value->tensor);
        shf_shape_describe(page, &shape);
    } else if (value && value->kind == SHF_VALUE_INTEGER) {
        shf_buf_printf(page, "%" PRId64, value->integer);
    } else if (value && value->kind == SHF_VALUE_REAL) {
        shf_buf_printf(page, "%g", value->real);
    } else if (value && shf_value_is_container(value) && !shf_ends_with(field->name, "json")) {
        shf_buf_printf(page, "%zu items", value->count);
    } else if ((value && value->kind == SHF_VALUE_TEXT) || shf_ends_with(field->name, "json")) {
        add_escaped(page, value && value->data ? value->data : field->data);
    } else {
        shf_buf_printf(page, "%zu bytes", field->size);
    }
}

static shf_status add_sample(sheet *self, const shf_sample *sample, shf_error *err) {
    shf_buf_add_text(&self->file, self->is_page ? "<figure>" : "");
    for (size_t i = 0; i < sample->count; i++)
        if (shf_sample_value(sample, i))
            SHF_TRY(shf_value_walk(shf_sample_value(sample, i), add_images, self, err));
    if (!self->is_page)
        return SHF_OK;
    shf_buf_add_text(&self->file, "<figcaption><b>");
    add_escaped(&self->file, sample->key);
    shf_buf_add_text(&self->file, sample->padding ? "</b> (padding)" : "</b>");
    for (size_t i = 0; i < sample->count; i++)
        add_caption(&self->file, &sample->fields[i].view, shf_sample_value(sample, i));
    shf_buf_add_text(&self->file, "</figcaption></figure>\n");
    return SHF_OK;
}

static shf_status make_grid(sheet *self, shf_error *err) {
    size_t columns = (size_t)ceil(sqrt((double)self->count)), width = 0, height = 0;
    if (!self->count)
        return shf_fail(err, SHF_ERR_EMPTY,
                        "these samples have no image; to see their text, end the name with .html");
    for (size_t i = 0; i < self->count; i++) {
        width = shf_max(width, self->thumbnails[i].width + GAP);
        height = shf_max(height, self->thumbnails[i].height + GAP);
    }
    shf_thumbnail whole = {{0},
                           (uint32_t)(columns * width + GAP),
                           (uint32_t)((self->count + columns - 1) / columns * height + GAP)};
    size_t stride = 3 * (size_t)whole.width;
    uint8_t *pixels = shf_scratch_reserve(&whole.pixels, stride * whole.height);
    if (!pixels)
        return shf_error_nomem(err);
    memset(pixels, BACKGROUND, stride * whole.height);
    for (size_t i = 0; i < self->count; i++) {
        const shf_thumbnail *each = &self->thumbnails[i];
        size_t left = i % columns * width + (width + GAP - each->width) / 2,
               top = i / columns * height + (height + GAP - each->height) / 2;
        for (size_t y = 0, size = 3 * (size_t)each->width; y < each->height; y++)
            memcpy(pixels + (top + y) * stride + 3 * left, (uint8_t *)each->pixels.data + y * size,
                   size);
    }
    shf_status status = shf_thumbnail_encode(&self->file, &whole, err);
    free(pixels);
    return status;
}

static shf_status read_samples(sheet *self, shf_loader *loader, size_t count, shf_error *err) {
    shf_status status = SHF_OK;
    size_t left = count;
    shf_buf_add_text(&self->file, self->is_page ? page_start : "");
    shf_batch *batch;
    while (left && !status && !(status = shf_loader_next(&batch, loader, err))) {
        for (size_t i = 0; i < shf_batch_sample_count(batch) && left && !status; i++, left--)
            status = add_sample(self, shf_batch_sample(batch, i), err);
        shf_batch_free(batch);
    }
    if (shf_failed(status))
        return status;
    if (left == count)
        return shf_fail(err, SHF_ERR_EMPTY,
                        "there is no sample to show; check the source and the options");
    return self->is_page ? shf_buf_check(&self->file, err) : make_grid(self, err);
}

shf_status shf_loader_preview(shf_loader *loader, const char *url, size_t count, shf_error *err) {
    shf_io io = shf_io_of(shf_loader_context(loader));
    sheet self = {.is_page = shf_url_has_suffix(url, ".html") || shf_url_has_suffix(url, ".htm")};
    shf_image_format format;
    shf_error own;
    err = err ? err : &own;
    if (!self.is_page && !shf_url_has_suffix(url, ".png"))
        return shf_fail(err, SHF_ERR_USAGE,
                        "a preview's name says its form; end it with .png or .html");
    if (!count || count > MAX_SAMPLES || !shf_source_decodes(loader->source))
        return shf_fail(err, SHF_ERR_USAGE,
                        "a preview shows from 1 to %d samples, which must be decoded", MAX_SAMPLES);
    SHF_TRY(shf_preset_format(&format, io.config, err));
    self.encoding = shf_image_encoding_of(&format);
    shf_status status = read_samples(&self, loader, count, err);
    if (!status)
        status = shf_store_whole(&io, url, self.file.data, self.file.size, err);
    for (size_t i = 0; i < self.count; i++)
        free(self.thumbnails[i].pixels.data);
    free(self.thumbnails);
    shf_buf_free(&self.file);
    return status;
}
