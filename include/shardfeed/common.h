/* What every public header needs: linkage macros and the library's version. */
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

/* The version of the library that is running, as "MAJOR.MINOR.PATCH". */
SHF_API const char *shf_version(void);

#endif
