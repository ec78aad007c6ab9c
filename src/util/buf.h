/* Growing byte buffers, arrays and lists of strings. Zeroed, each is empty and ready. */
#pragma once

#include "util/error.h"

#include <string.h>

/* If the buffer cannot grow, `failed` is set and stays set, so a caller can append several pieces
 * and check once. A zero byte always follows the contents. A buffer never exceeds 1 GiB; callers
 * enforce their own, lower limits. */
typedef struct shf_buf {
    char *data;
    size_t size, capacity;
    bool failed;
} shf_buf;

bool shf_buf_grow(shf_buf *buf, size_t more);

/* Appends `size` bytes for the caller to fill, and returns their address, or NULL. */
static inline char *shf_buf_extend(shf_buf *buf, size_t size) {
    if ((buf->capacity - buf->size <= size && !shf_buf_grow(buf, size)) || !buf->data)
        return NULL;
    char *added = buf->data + buf->size;
    buf->size += size;
    added[size] = '\0';
    return added;
}

static inline void shf_buf_add(shf_buf *buf, const void *data, size_t size) {
    char *added = shf_buf_extend(buf, size);
    if (added && size)
        memcpy(added, data, size);
}

static inline void shf_buf_add_char(shf_buf *buf, char c) {
    shf_buf_add(buf, &c, 1);
}

static inline void shf_buf_add_text(shf_buf *buf, const char *text) {
    shf_buf_add(buf, text, strlen(text));
}

static inline void shf_buf_cut(shf_buf *buf, size_t size) {
    buf->size = size;
    if (buf->data)
        buf->data[size] = '\0';
}

static inline void shf_buf_set(shf_buf *buf, const char *text) {
    shf_buf_cut(buf, 0);
    shf_buf_add_text(buf, text);
}

static inline const char *shf_buf_text(const shf_buf *buf) {
    return buf->data ? buf->data : "";
}

void shf_buf_printf(shf_buf *buf, const char *format, ...) SHF_PRINTF(2, 3);

/* Appends "/", unless the buffer is empty or ends with one, and then `name`. */
void shf_buf_add_path(shf_buf *buf, const char *name);

/* Returns SHF_ERR_NOMEM if any append has failed. */
shf_status shf_buf_check(const shf_buf *buf, shf_error *err);
void shf_buf_free(shf_buf *buf);

/* The type of a local buffer that is freed when its block is left. */
#define SHF_AUTO_BUF SHF_CLEANUP(shf_buf_free) shf_buf

/* Grows an array to at least `count` items. `array_at` is the address of the array's pointer. */
bool shf_array_reserve(void *array_at, size_t *capacity, size_t count, size_t item_size);

typedef struct shf_strings {
    char **items; /* NULL, or NULL-terminated */
    size_t count, capacity;
} shf_strings;

shf_status shf_strings_add(shf_strings *list, const char *text, size_t length, shf_error *err);

/* Adds a copy of the buffer's text, or fails if the buffer did. */
static inline shf_status shf_strings_add_buf(shf_strings *list, const shf_buf *buf,
                                             shf_error *err) {
    SHF_TRY(shf_buf_check(buf, err));
    return shf_strings_add(list, shf_buf_text(buf), buf->size, err);
}

bool shf_strings_has(const shf_strings *list, const char *text);

/* Sorts in strcmp()'s order. */
void shf_strings_sort(shf_strings *list);
void shf_strings_free(shf_strings *list);
#define SHF_AUTO_STRINGS SHF_CLEANUP(shf_strings_free) shf_strings
