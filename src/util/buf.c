/* Grows buffers, arrays and lists of strings. */
#include "util/buf.h"

#include "util/util.h"

#include <stdio.h>
#include <stdlib.h>

#define BUF_MAX ((size_t)1 << 30)

bool shf_buf_grow(shf_buf *buf, size_t more) {
    if (more >= BUF_MAX - buf->size ||
        !shf_array_reserve(&buf->data, &buf->capacity, shf_max(buf->size + more + 1, 64), 1)) {
        buf->failed = true;
        return false;
    }
    return true;
}

void shf_buf_printf(shf_buf *buf, const char *format, ...) {
    va_list args;
    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *added = length < 0 ? NULL : shf_buf_extend(buf, (size_t)length);
    if (!added) {
        buf->failed = true;
        return;
    }
    va_start(args, format);
    vsnprintf(added, (size_t)length + 1, format, args);
    va_end(args);
}

void shf_buf_add_path(shf_buf *buf, const char *name) {
    if (buf->size && buf->data[buf->size - 1] != '/')
        shf_buf_add_char(buf, '/');
    shf_buf_add_text(buf, name);
}

shf_status shf_buf_check(const shf_buf *buf, shf_error *err) {
    return buf->failed ? shf_error_nomem(err) : SHF_OK;
}

void shf_buf_free(shf_buf *buf) {
    free(buf->data);
    *buf = (shf_buf){0};
}

bool shf_array_reserve(void *array_at, size_t *capacity, size_t count, size_t item_size) {
    if (count <= *capacity)
        return true;
    size_t larger = shf_max(count, *capacity + *capacity / 2 + 4);
    if (larger > SIZE_MAX / item_size)
        return false;
    void *array;
    memcpy(&array, array_at, sizeof array);
    array = realloc(array, larger * item_size);
    if (!array)
        return false;
    memcpy(array_at, &array, sizeof array);
    *capacity = larger;
    return true;
}

shf_status shf_strings_add(shf_strings *list, const char *text, size_t length, shf_error *err) {
    if (!shf_array_reserve(&list->items, &list->capacity, list->count + 2, sizeof(char *)))
        return shf_error_nomem(err);
    list->items[list->count] = strndup(text, length);
    if (!list->items[list->count])
        return shf_error_nomem(err);
    list->items[++list->count] = NULL;
    return SHF_OK;
}

static int compare_strings(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

bool shf_strings_has(const shf_strings *list, const char *text) {
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], text) == 0)
            return true;
    return false;
}

void shf_strings_sort(shf_strings *list) {
    if (list->count)
        qsort(list->items, list->count, sizeof(char *), compare_strings);
}

void shf_strings_free(shf_strings *list) {
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (shf_strings){0};
}
