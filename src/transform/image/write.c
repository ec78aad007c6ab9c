/* The portable form of writing a row. */
#include "transform/image/write.h"

#include "util/floats.h"

shf_image_encoding shf_image_encoding_of(const shf_image_format *format) {
    shf_image_encoding encoding = {.is_known = true, .is_planar = format->is_planar};
    memcpy(encoding.scale, format->scale, sizeof format->scale);
    memcpy(encoding.bias, format->bias, sizeof format->bias);
    return encoding;
}

static void write_level(const shf_image_writer *writer, size_t at, size_t channel, uint8_t level) {
    const shf_image_format *format = writer->format;
    float value = (float)level * format->scale[channel] + format->bias[channel];
    if (format->dtype == SHF_DTYPE_FLOAT32)
        ((float *)writer->data)[at] = value;
    else if (format->dtype == SHF_DTYPE_FLOAT16)
        ((uint16_t *)writer->data)[at] = shf_float_to_float16(value);
    else
        ((uint16_t *)writer->data)[at] = shf_float_to_bfloat16(value);
}

void shf_write_row(const shf_image_writer *writer, size_t y, const uint8_t *row) {
    const shf_image_format *format = writer->format;
    size_t row_size = writer->width * writer->pixel_size, x = 0;
    if (!format || (format->dtype == SHF_DTYPE_UINT8 && !format->is_planar && !format->is_grey)) {
        memcpy((uint8_t *)writer->data + y * row_size, row, row_size);
        return;
    }
#if defined(__x86_64__)
    if (writer->with_vectors && writer->pixel_size == 3 && writer->channels == 3)
        x = shf_write_row_avx2(writer, y, row);
#endif
    size_t channels = format->is_grey ? 1 : writer->channels,
           plane = writer->width * writer->height;
    size_t depth = writer->pixel_size / writer->channels;
    for (; x < writer->width; x++)
        for (size_t c = 0, pixel = y * writer->width + x; c < channels; c++) {
            const uint8_t *level = row + x * writer->pixel_size + c * depth;
            size_t at = format->is_planar ? c * plane + pixel : pixel * channels + c;
            if (format->dtype != SHF_DTYPE_UINT8)
                write_level(writer, at, c, *level);
            else if (depth == 1)
                ((uint8_t *)writer->data)[at] = *level;
            else
                memcpy((uint8_t *)writer->data + at * depth, level, depth);
        }
}
