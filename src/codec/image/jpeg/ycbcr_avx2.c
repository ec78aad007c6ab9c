/* Compiles the conversion to RGB for AVX2. */
#include "codec/image/jpeg/ycbcr.h"

#if defined(__x86_64__)
#include "util/avx2.h"

#include "codec/image/jpeg/ycbcr_vectors.h"
#endif
