/* Compiles the inverse DCT for AVX-512. */
#include "codec/image/jpeg/idct.h"

#if defined(__x86_64__)
#include "util/avx512.h"

#include "codec/image/jpeg/idct_vectors.h"
#endif
