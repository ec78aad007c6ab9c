/* What every public header needs: linkage macros and the library's version.
 *
 * A struct that only the library makes may gain members at its end, and so may one that begins with
 * `size`. No other struct changes. */
#ifndef SHARDFEED_COMMON_H
#define SHARDFEED_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define SHF_LINKAGE extern "C"
#else
#define SHF_LINKAGE extern
#endif

#if defined(__GNUC__)
#define SHF_API SHF_LINKAGE __attribute__((visibility("default")))
#define SHF_PRINTF(format_at, args_at) __attribute__((format(printf, format_at, args_at)))
#else
#define SHF_API SHF_LINKAGE
#define SHF_PRINTF(format_at, args_at)
#endif

/* In place of a size or a count. */
#define SHF_UNKNOWN UINT64_MAX

/* The version of these headers. */
#define SHF_VERSION_MAJOR 0
#define SHF_VERSION_MINOR 2
#define SHF_VERSION_PATCH 0

/* The version of the library that is running, as "MAJOR.MINOR.PATCH". */
SHF_API const char *shf_version(void);

#endif
