/* Compiles the conversion to RGB for AVX-512. */
#include "codec/image/jpeg/ycbcr.h"

#if defined(__x86_64__)
#include "util/avx512.h"

#include "codec/image/jpeg/ycbcr_vectors.h"
#endif
