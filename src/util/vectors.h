/* Chooses between vector code and portable code, which give the same results. */
#pragma once

#include <stdbool.h>

typedef enum shf_vectors {
    SHF_VECTORS_NONE,
    SHF_VECTORS_AVX2,
    SHF_VECTORS_AVX512 /* with VBMI and VNNI. Older processors slow down for it */
} shf_vectors;

/* The widest that the processor has, unless SHARDFEED_VECTORS is `none` or `avx2`. */
shf_vectors shf_best_vectors(void);

/* Whether to run AVX2 code. */
static inline bool shf_has_vectors(void) {
    return shf_best_vectors() >= SHF_VECTORS_AVX2;
}

/* Of the functions NAME_avx512 and NAME_avx2, the one to call; or else `otherwise`. */
#if defined(__x86_64__)
#define SHF_BEST_FORM(name, otherwise)                                                             \
    (shf_best_vectors() == SHF_VECTORS_AVX512 ? name##_avx512                                      \
     : shf_has_vectors()                      ? name##_avx2                                        \
                                              : (otherwise))
#else
#define SHF_BEST_FORM(name, otherwise) (otherwise)
#endif
