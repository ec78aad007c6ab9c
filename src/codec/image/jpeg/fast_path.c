/* Decodes the part of a usual JPEG that is needed, a *strip* at a time: one row of MCUs, which
 * stays in the cache from its coefficients to its RGB pixels. */
#include "codec/image/jpeg/jpeg.h"

#include "codec/image/jpeg/entropy.h"
#include "codec/image/jpeg/ycbcr.h"
#include "util/vectors.h"

#include <stdlib.h>

/* The bytes before and after each row of a plane. */
enum { ROW_MARGIN = 64 };

/* The groups that hold one block of each MCU that is read at once. */
enum { GROUPS_PER_BLOCK = SHF_MCUS_AT_ONCE / SHF_GROUP_BLOCKS };

/* A thread's tables, which the next image often has too. */
typedef struct shf_jpeg_memory {
    shf_ac_table ac[SHF_JPEG_TABLES];
    shf_dc_table dc[SHF_JPEG_TABLES];
} shf_jpeg_memory;

/* One component's samples, in the MCUs that are decoded. It holds two strips, since a pixel's
 * colour may come from both. */
typedef struct plane {
    shf_block_group quantization;
    unsigned blocks_across, blocks_down; /* in an MCU */
    unsigned block_size;                 /* in samples, once the image is shrunk */
    shf_block_group *groups;             /* `blocks_down` rows of SHF_MCUS_AT_ONCE MCUs */
    uint8_t *samples;
    size_t stride;
} plane;

/* A range of MCUs along one axis. */
typedef struct mcu_range {
    size_t first, end;
} mcu_range;

typedef struct decoder {
    shf_block_group groups[SHF_MAX_MCU_BLOCKS * GROUPS_PER_BLOCK];
    plane planes[SHF_JPEG_MAX_COMPONENTS];
    shf_image *image;
    shf_jpeg_header header;
    shf_entropy_reader reader;
    size_t width, height; /* of the whole image, once it is shrunk */
    size_t mcus_across;
    bool is_halved_across, is_halved_down; /* the colour, compared with the pixels */
    mcu_range columns, strips;
    shf_idct_fn *idct;
    shf_ycbcr_fn *to_rgb;
} decoder;

static size_t divide_up(size_t number, size_t divisor) {
    return (number + divisor - 1) / divisor;
}

static size_t mcu_width(const plane *self) {
    return (size_t)self->blocks_across * self->block_size;
}

static size_t mcu_height(const plane *self) {
    return (size_t)self->blocks_down * self->block_size;
}

/* `y` counts from the top of the image. A strip's height is a power of two. */
static uint8_t *plane_row(const plane *self, size_t y) {
    return self->samples + (y & (2 * mcu_height(self) - 1)) * self->stride;
}

/* The MCUs of `size` pixels that have the pixels from `start`, and with `margin` their neighbours.
 */
static mcu_range range_of(size_t start, size_t length, bool margin, size_t limit, size_t size) {
    return (mcu_range){(start - (margin && start)) / size,
                       divide_up(shf_min(start + length + margin, limit), size)};
}

/* In a shrunk image, colour that was halved both ways shrinks less, and needs no upsampling. */
static void lay_out(decoder *self) {
    const shf_jpeg_header *header = &self->header;
    shf_region *region = &self->image->region;
    bool has_color = header->component_count > 1;
    plane *luma = &self->planes[0];
    luma->blocks_across = has_color ? header->sampling_across : 1;
    luma->blocks_down = has_color ? header->sampling_down : 1;
    luma->block_size = 8 / region->shrink;
    unsigned color_size = luma->block_size * (region->shrink > 1 ? luma->blocks_down : 1);
    for (size_t i = 1; i < header->component_count; i++)
        self->planes[i] = (plane){.blocks_across = 1, .blocks_down = 1, .block_size = color_size};
    self->reader.mcu_blocks = luma->blocks_across * luma->blocks_down + header->component_count - 1;
    self->is_halved_across = mcu_width(luma) > color_size;
    self->is_halved_down = mcu_height(luma) > color_size;
    self->width = divide_up(header->width, region->shrink);
    self->height = divide_up(header->height, region->shrink);
    self->mcus_across = divide_up(self->width, mcu_width(luma));
    if (self->is_halved_across && region->left % 2) {
        region->left--;
        region->width++;
    }
    self->columns =
        range_of(region->left, region->width, self->is_halved_across, self->width, mcu_width(luma));
    self->strips =
        range_of(region->top, region->height, self->is_halved_down, self->height, mcu_height(luma));
}

static shf_status alloc_planes(decoder *self, shf_error *err) {
    size_t offsets[SHF_JPEG_MAX_COMPONENTS], size = 0;
    for (size_t i = 0; i < self->header.component_count; i++) {
        plane *each = &self->planes[i];
        size_t width = (self->columns.end - self->columns.first) * mcu_width(each);
        each->stride = shf_round_up(width, ROW_MARGIN) + (size_t)2 * ROW_MARGIN;
        offsets[i] = size + ROW_MARGIN;
        size += 2 * mcu_height(each) * each->stride;
    }
    uint8_t *memory = shf_scratch_reserve(&self->image->scratch->rows, size);
    if (!memory)
        return shf_error_nomem(err);
    for (size_t i = 0; i < self->header.component_count; i++)
        self->planes[i].samples = memory + offsets[i];
    return SHF_OK;
}

static shf_block_group *row_of_groups(const plane *self, size_t y) {
    return self->groups + y * self->blocks_across * GROUPS_PER_BLOCK;
}

/* Gives a component its tables, and its blocks their slots. */
static bool add_component(decoder *self, unsigned index, shf_jpeg_memory *memory) {
    const shf_jpeg_header *header = &self->header;
    shf_jpeg_component component = header->components[index];
    shf_entropy_reader *reader = &self->reader;
    shf_dc_table *dc = &memory->dc[component.dc_table];
    shf_ac_table *ac = &memory->ac[component.ac_table];
    plane *own = &self->planes[index];
    for (size_t i = 0; i < SHF_JPEG_BLOCK; i++)
        own->quantization.values[shf_place_of_zigzag[i]] =
            header->quantization[component.quantization_table][i];
    size_t first = index ? reader->mcu_blocks - header->component_count + index : 0;
    own->groups = self->groups + first * GROUPS_PER_BLOCK;
    for (size_t mcu = 0; mcu < SHF_MCUS_AT_ONCE; mcu++) {
        shf_block_slot *slot = reader->slots + mcu * reader->mcu_blocks + first;
        for (size_t y = 0; y < own->blocks_down; y++)
            for (size_t x = mcu * own->blocks_across; x < (mcu + 1) * own->blocks_across; x++)
                *slot++ = (shf_block_slot){dc, ac, &reader->last_dc[index],
                                           shf_block_at(row_of_groups(own, y), x)};
    }
    return shf_dc_table_build(dc, header->dc[component.dc_table]) &&
           shf_ac_table_build(ac, header->ac[component.ac_table]);
}

static shf_status prepare(decoder *self, shf_error *err) {
    shf_image_scratch *scratch = self->image->scratch;
    const shf_jpeg_header *header = &self->header;
    lay_out(self);
    /* Of so small an image, libjpeg upsamples the colour in another way. */
    if (self->is_halved_across && (self->planes[0].block_size == 1 || self->width <= 4))
        return SHF_SKIP;
    if (!scratch->jpeg && !(scratch->jpeg = calloc(1, sizeof(shf_jpeg_memory))))
        return shf_error_nomem(err);
    for (unsigned i = 0; i < header->component_count; i++)
        if (!add_component(self, i, scratch->jpeg))
            return SHF_SKIP;
    size_t mcus = self->mcus_across * divide_up(self->height, mcu_height(&self->planes[0]));
    self->reader.interval = header->restart_interval ? header->restart_interval : mcus;
    SHF_TRY(shf_jpeg_scan_prepare(&self->reader.scan, header,
                                  divide_up(mcus, self->reader.interval), &scratch->input, err));
    SHF_TRY(alloc_planes(self, err));
    return shf_image_alloc_pixels(self->image, err);
}

/* Transforms the blocks of `count` MCUs, of which the first is `column` MCUs into the plane. */
static bool transform_blocks(const decoder *self, const plane *own, size_t strip, size_t column,
                             size_t count) {
    shf_idct_fn *idct = own->block_size == 1 ? shf_idct_to_means : self->idct;
    bool is_in_range = true;
    for (size_t y = 0; y < own->blocks_down; y++) {
        uint8_t *row = plane_row(own, strip * mcu_height(own) + y * own->block_size);
        is_in_range &= idct(&(shf_idct_row){.groups = row_of_groups(own, y),
                                            .quantization = &own->quantization,
                                            .count = count * own->blocks_across,
                                            .size = own->block_size,
                                            .out = row + column * mcu_width(own),
                                            .stride = own->stride});
    }
    return is_in_range;
}

static bool decode_strip(decoder *self, size_t strip) {
    size_t components = self->header.component_count,
           columns = self->columns.end - self->columns.first;
    bool keeps_ac = self->planes[components - 1].block_size > 1;
    bool is_usual =
        shf_entropy_skip_to(&self->reader, strip * self->mcus_across + self->columns.first);
    for (size_t column = 0; column < columns && is_usual; column += SHF_MCUS_AT_ONCE) {
        size_t count = shf_min(SHF_MCUS_AT_ONCE, columns - column);
        memset(self->groups, 0,
               sizeof(shf_block_group) * GROUPS_PER_BLOCK * self->reader.mcu_blocks);
        is_usual = shf_entropy_read(&self->reader, count, keeps_ac);
        for (size_t i = 0; i < components && is_usual; i++)
            is_usual = transform_blocks(self, &self->planes[i], strip, column, count);
    }
    return is_usual;
}

/* Beyond the image's left and right edges, the upsampling sees the edges' colours again. */
static void repeat_edges(const decoder *self, const plane *color, size_t strip) {
    size_t first = self->columns.first * mcu_width(color);
    size_t count = shf_min(divide_up(self->width, 2), self->columns.end * mcu_width(color)) - first;
    for (size_t y = 0; y < mcu_height(color); y++) {
        uint8_t *row = plane_row(color, strip * mcu_height(color) + y);
        row[-1] = row[0];
        row[count] = row[count - 1];
    }
}

static void write_grey_row(uint8_t *out, const uint8_t *luma, size_t width, unsigned channels) {
    if (channels == 1)
        memcpy(out, luma, width);
    else
        shf_grey_to_rgb(out, luma, width);
}

static void write_row(const decoder *self, size_t y) {
    const shf_image *image = self->image;
    uint8_t *out = image->pixels + (y - image->region.top) * shf_image_row_size(image);
    size_t left = image->region.left - self->columns.first * mcu_width(&self->planes[0]);
    shf_ycbcr_row row = {.luma = plane_row(&self->planes[0], y) + left,
                         .is_halved_across = self->is_halved_across,
                         .is_halved_down = self->is_halved_down,
                         .width = image->region.width};
    if (self->header.component_count == 1) {
        write_grey_row(out, row.luma, row.width, image->info.channels);
        return;
    }
    size_t near = self->is_halved_down ? y / 2 : y, far = near;
    if (self->is_halved_down)
        far = y % 2 ? shf_min(y + 1, self->height - 1) / 2 : (y - (y > 0)) / 2;
    left = self->is_halved_across ? left / 2 : left;
    for (size_t color = 0; color < 2; color++) {
        row.near[color] = plane_row(&self->planes[1 + color], near) + left;
        row.far[color] = plane_row(&self->planes[1 + color], far) + left;
    }
    self->to_rgb(out, &row);
}

static bool decode_strips(decoder *self) {
    size_t y = self->image->region.top, bottom = y + self->image->region.height;
    for (size_t strip = self->strips.first; strip < self->strips.end; strip++) {
        if (!decode_strip(self, strip))
            return false;
        for (size_t i = 1; i < self->header.component_count && self->is_halved_across; i++)
            repeat_edges(self, &self->planes[i], strip);
        /* A strip's last row has to wait for the colour of the next strip's first. */
        size_t ready = (strip + 1) * mcu_height(&self->planes[0]) - self->is_halved_down;
        for (; y < bottom && (y < ready || strip + 1 == self->strips.end); y++)
            write_row(self, y);
    }
    return true;
}

shf_status shf_jpeg_fast_path(const char **damage, shf_image *image, const uint8_t *data,
                              size_t size, shf_error *err) {
    decoder self = {.image = image,
                    .idct = SHF_BEST_FORM(shf_idct, NULL),
                    .to_rgb = SHF_BEST_FORM(shf_ycbcr_to_rgb, NULL)};
    /* Without AVX2, the library is faster, since it has SSE2 and NEON code. */
    if (!self.idct || !self.to_rgb || !shf_jpeg_read_header(&self.header, data, size))
        return SHF_SKIP;
    image->info = shf_jpeg_info(&self.header, image->settings);
    if (image->settings->exif)
        image->info.orientation = shf_metadata_orientation(self.header.metadata);
    SHF_TRY(shf_image_select_region(image, err));
    SHF_TRY(prepare(&self, err));
    if (decode_strips(&self))
        return SHF_OK;
    *damage = self.reader.damage;
    return SHF_SKIP;
}
