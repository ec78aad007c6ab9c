/* Brace patterns, as in Bash, counted and indexed without being built. */
#pragma once

#include "util/buf.h"

typedef struct shf_braces shf_braces;

/* A backslash makes the next character plain and is removed, except that a pipe: command keeps
 * those that are the shell's business. The error has a column. */
shf_status shf_braces_parse(shf_braces **out, const char *pattern, uint64_t max_depth,
                            shf_error *err);

/* Frees `*braces`, which may be NULL, and sets it to NULL. */
void shf_braces_free(shf_braces **braces);

/* UINT64_MAX if there are at least that many. */
uint64_t shf_braces_count(const shf_braces *braces);

/* Adds expansion number `index`. The rightmost braces vary fastest. */
void shf_braces_expand(shf_buf *out, const shf_braces *braces, uint64_t index);

/* Adds `text` so that it expands to itself. */
void shf_braces_quote(shf_buf *out, const char *text);
