/* Chooses between vector code and portable code, which give the same results. */
#pragma once

#include <stdbool.h>

/* Whether to run AVX2 code: the processor has it, and SHARDFEED_NO_VECTORS is not set. */
bool shf_has_vectors(void);
