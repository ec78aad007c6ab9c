/* Checks that an expression's result can be a length. */
#include "transform/expression/measure.h"

#include "index/lengths.h"
#include "util/util.h"

#include <math.h>

static shf_status has_no_length(double *out, const shf_sample *sample, shf_error *err) {
    shf_quote name;
    *out = NAN;
    shf_error_set(
        err, SHF_ERR_FIELD,
        "`length` looks at a field or a member that this sample lacks; check it against %s",
        sample->count ? "the sample's fields:" : "what `shardfeed inspect` shows");
    for (size_t i = 0; i < shf_min(sample->count, 8); i++)
        shf_error_append(err, "%s '%.40s'", i ? "," : "",
                         shf_quoted(&name, sample->fields[i].view.name));
    return SHF_ERR_FIELD;
}

shf_status shf_measure(double *out, shf_expression *expression, const shf_sample *sample,
                       shf_error *err) {
    shf_result result;
    shf_status status = SHF_OK;
    SHF_TRY(shf_expression_evaluate(&result, expression, sample, err));
    if (result.kind == SHF_RESULT_NULL)
        status = has_no_length(out, sample, err);
    else if (result.kind != SHF_RESULT_NUMBER)
        status = shf_fail(err, SHF_ERR_FORMAT,
                          "`length` gives %s, and must give a number, as `len(npy)` and "
                          "`seconds(flac)` do",
                          shf_result_kind_name(result.kind));
    else if (!(result.number >= 0 && result.number <= SHF_MAX_LENGTH))
        status = shf_fail(err, SHF_ERR_FORMAT,
                          "`length` gives %g, and a length is from 0 to 2^48; check the expression",
                          (double)result.number);
    if (status)
        shf_error_locate_sample(err, sample);
    else
        *out = (double)result.number;
    return status;
}

shf_status shf_length_check(const char *text, const shf_config *config, shf_error *err) {
    shf_expression *expression = NULL;
    shf_status status = *text ? shf_length_compile(&expression, text, config, err) : SHF_OK;
    shf_expression_free(expression);
    return status;
}
