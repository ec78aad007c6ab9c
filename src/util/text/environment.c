/* Looks variables up, and recognises references to them. */
#include "util/text/environment.h"

#include "util/text/shared_environment.h"
#include "util/util.h"

#include <stdio.h>
#include <stdlib.h>

const char *shf_first_variable(const char *const *names) {
    for (; *names; names++) {
        const char *value = shf_getenv(*names);
        if (value && *value)
            return value;
    }
    return NULL;
}

static size_t name_length(const char *text) {
    size_t length = 0;
    while (shf_is_letter(text[length]) || text[length] == '_' ||
           (length && shf_is_digit(text[length])))
        length++;
    return length;
}

size_t shf_variable_at(char name[SHF_MAX_VARIABLE + 1], const char *text, bool allow_bare) {
    if (text[0] != '$')
        return 0;
    bool braced = text[1] == '{';
    const char *start = text + (braced ? 2 : 1);
    size_t length = name_length(start);
    if (!length || length > SHF_MAX_VARIABLE || (braced ? start[length] != '}' : !allow_bare))
        return 0;
    snprintf(name, SHF_MAX_VARIABLE + 1, "%.*s", (int)length, start);
    return length + strlen(braced ? "${}" : "$");
}
