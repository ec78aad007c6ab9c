/* Inline helpers for arithmetic, byte order, ASCII text and clocks. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#define SHF_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define SHF_ALWAYS_INLINE inline __attribute__((always_inline))
#define SHF_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define SHF_KIB ((uint64_t)1 << 10)
#define SHF_MIB ((uint64_t)1 << 20)
#define SHF_MILLISECOND ((uint64_t)1000000)
#define SHF_SECOND ((uint64_t)1000000000)

static inline uint64_t shf_min(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t shf_max(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

/* The nearest of the 256 levels of an image's channel. */
static inline uint8_t shf_clamp_level(int level) {
    if (level < 0)
        return 0;
    return level > 255 ? 255 : (uint8_t)level;
}

/* For qsort() and bsearch(). */
static inline int shf_compare(uint64_t a, uint64_t b) {
    return (a > b) - (a < b);
}

/* Sums and products that stop at UINT64_MAX instead of wrapping. */
static inline uint64_t shf_add_capped(uint64_t a, uint64_t b) {
    return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}

static inline uint64_t shf_mul_capped(uint64_t a, uint64_t b) {
    return b && a > UINT64_MAX / b ? UINT64_MAX : a * b;
}

static inline uint64_t shf_round_up(uint64_t value, uint64_t power_of_two) {
    return (value + power_of_two - 1) & ~(power_of_two - 1);
}

static inline uint64_t shf_little_endian(const void *data, size_t size) {
    uint64_t value = 0;
    while (size--)
        value = value << 8 | ((const uint8_t *)data)[size];
    return value;
}

static inline uint64_t shf_big_endian(const void *data, size_t size) {
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | ((const uint8_t *)data)[i];
    return value;
}

static inline bool shf_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool shf_starts_with_any_case(const char *text, const char *prefix) {
    return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool shf_ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

/* The text after its UTF-8 byte-order mark, if it has one. */
static inline const char *shf_skip_bom(const char *text) {
    return shf_starts_with(text, "\xEF\xBB\xBF") ? text + 3 : text;
}

/* Unlike <ctype.h>, these do not depend on the locale. */
static inline bool shf_is_digit(char c) {
    return c >= '0' && c <= '9';
}

static inline bool shf_is_letter(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static inline uint64_t shf_nanoseconds(struct timespec time) {
    return time.tv_sec < 0 ? 0 : (uint64_t)time.tv_sec * SHF_SECOND + (uint64_t)time.tv_nsec;
}

/* Nanoseconds since 1970, as in files' times. */
static inline uint64_t shf_wall_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return shf_nanoseconds(now);
}

/* Nanoseconds on the monotonic clock. */
static inline uint64_t shf_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return shf_nanoseconds(now);
}
