/* Compiles the inverse DCT for AVX2. */
#include "codec/image/jpeg/idct.h"

#if defined(__x86_64__)
#include "util/avx2.h"

#include "codec/image/jpeg/idct_vectors.h"
#endif
