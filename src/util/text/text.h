/* Handles UTF-8 and numbers in the same way, whatever the process's locale. */
#pragma once

#include "util/buf.h"

#include <shardfeed/text.h>

#include <locale.h>

/* A shared UTF-8 locale with C's number formats, or (locale_t)0 if the system has none. */
locale_t shf_utf8_locale(void);

/* Appends one code point. */
void shf_buf_add_utf8(shf_buf *buf, uint32_t code);

/* Appends `length` bytes in lower case. Bytes that are not UTF-8 are kept. */
void shf_buf_add_lower(shf_buf *buf, const char *text, size_t length);

/* strtod() with a decimal point, whatever the locale. */
double shf_parse_double(const char *text, char **end);

/* How many bytes at the start are valid UTF-8. */
size_t shf_utf8_span(const char *text, size_t size);
