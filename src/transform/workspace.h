/* One thread's working memory for transforms, kept from sample to sample. */
#pragma once

#include "transform/image/resize.h"

/* Zeroed, it is ready. */
typedef struct shf_workspace {
    shf_scratch pixels[2]; /* an operation reads one and writes the other */
    shf_scratch input;     /* a tensor's pixels, copied so that vector loads may overrun them */
    shf_scratch operation; /* for shf_operand_scratch() */
    shf_resize_memory resize;
    bool has_blended; /* set whenever an image is resized by a filter other than the nearest */
    struct shf_workspace *next;
} shf_workspace;

/* Gives back the memory that one very large image has left. */
void shf_workspace_trim(shf_workspace *workspace);
void shf_workspace_free(shf_workspace *workspace);
