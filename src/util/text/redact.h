/* Keeps secrets out of messages. */
#pragma once

#include <stddef.h>

/* Copies a URL, a `pipe:` command or a line of output, leaving out the queries and user names of
 * URLs. In a command it also leaves out header values and arguments named like a credential. */
void shf_redact(char *out, size_t capacity, const char *text);
