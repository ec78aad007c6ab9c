/* Expressions over a sample that has not been decoded. docs/expressions.md has the language.
 *
 * An expression keeps its own working memory, so each thread compiles its own. */
#pragma once

#include "data/sample.h"

typedef enum shf_result_kind {
    SHF_RESULT_NULL, /* a missing field or member, or whatever was computed from one */
    SHF_RESULT_BOOL,
    SHF_RESULT_NUMBER,
    SHF_RESULT_TEXT,
    SHF_RESULT_LIST,
    SHF_RESULT_OBJECT
} shf_result_kind;

typedef struct shf_result {
    shf_result_kind kind;
    long double number; /* 0 or 1 for a bool. This type keeps 64-bit integers exactly */
    const char *text;   /* not zero-terminated; the JSON of a list or an object */
    size_t size;
} shf_result;

typedef struct shf_expression shf_expression;

/* `option` names the expression in messages, and must outlive it. A mistake is SHF_ERR_USAGE, with
 * its column. `config` is borrowed, for its limits. */
shf_status shf_expression_compile(shf_expression **out, const char *text, const char *option,
                                  const shf_config *config, shf_error *err);
void shf_expression_free(shf_expression *expression);

/* The names of the fields that it looks at. No other field need be read. */
const shf_strings *shf_expression_fields(const shf_expression *expression);

/* The result's text is valid while the sample lives, until the next evaluation. An error is located
 * at the sample, and costs only that sample. */
shf_status shf_expression_evaluate(shf_result *out, shf_expression *expression,
                                   const shf_sample *sample, shf_error *err);

/* Evaluates a condition. Null counts as false, and anything else but a bool is an error. */
shf_status shf_expression_holds(bool *out, shf_expression *expression, const shf_sample *sample,
                                shf_error *err);

/* Such as "a number", for messages. */
const char *shf_result_kind_name(shf_result_kind kind);
