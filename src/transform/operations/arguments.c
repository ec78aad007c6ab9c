/* Reads the kinds of argument that several built-in operations take. */
#include "transform/numbers.h"
#include "transform/operations/operations.h"

#include <math.h>

size_t shf_call_size(shf_box *out, shf_call *call, const char *name) {
    double sides[2];
    size_t count = shf_call_numbers(sides, 2, call, name, 1, SHF_MAX_SIDE);
    if (sides[0] != floor(sides[0]) || sides[1] != floor(sides[1]))
        shf_call_fail(call, name, "it takes whole numbers of pixels");
    *out = (shf_box){.height = (int64_t)sides[0], .width = (int64_t)sides[1]};
    return count;
}

shf_dtype shf_call_dtype(shf_call *call, const char *name) {
    const char *text = shf_call_text(call, name);
    text += shf_starts_with(text, "torch.") ? strlen("torch.") : 0;
    for (shf_dtype dtype = 0; shf_dtype_is_real(dtype); dtype++)
        if (strcmp(shf_dtype_name(dtype), text) == 0)
            return dtype;
    shf_call_fail(call, name, "it takes a dtype, such as uint8, int32, int64, float32 or bfloat16");
    return SHF_DTYPE_UINT8;
}
