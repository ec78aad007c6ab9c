/* Environment variables, and references to them in text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { SHF_MAX_VARIABLE = 200 };

/* The value of the first of a NULL-terminated list of variables that is not empty, or NULL. */
const char *shf_first_variable(const char *const *names);

/* If `text` starts with ${NAME}, or with $NAME and `allow_bare` is set, copies NAME into `name` and
 * returns the length of the reference. Otherwise returns 0. */
size_t shf_variable_at(char name[SHF_MAX_VARIABLE + 1], const char *text, bool allow_bare);
