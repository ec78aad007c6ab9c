/* Substitutes variables, by the rules of URL patterns or of spec files. */
#include "shards/patterns/variables.h"

#include "shards/patterns/braces.h"
#include "util/text/environment.h"
#include "util/text/shared_environment.h"
#include "util/util.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_DEPTH = 10, MAX_GROWTH = 16 << 20 };

typedef struct expansion {
    bool in_spec;
    const char *spec_dir;
    size_t limit;    /* of the result's size */
    unsigned budget; /* of substitutions, since empty values would never reach the limit */
} expansion;

static shf_status substitute(shf_buf *out, const char *text, expansion *state, unsigned depth,
                             shf_error *err);

static shf_status add_value(shf_buf *out, const char *name, expansion *state, unsigned depth,
                            shf_error *err) {
    if (state->in_spec && strcmp(name, "SPEC_DIR") == 0) {
        if (!state->spec_dir)
            return shf_fail(err, SHF_ERR_USAGE,
                            "$SPEC_DIR has no meaning here, because this spec is not in a folder");
        shf_braces_quote(out, state->spec_dir);
        return SHF_OK;
    }
    char prefixed[SHF_MAX_VARIABLE + 5];
    snprintf(prefixed, sizeof prefixed, "WDS_%s", name);
    const char *first = state->in_spec ? name : prefixed;
    const char *second = state->in_spec ? prefixed : name;
    const char *value = shf_getenv(first);
    value = value ? value : shf_getenv(second);
    if (!value)
        return shf_fail(err, SHF_ERR_USAGE,
                        "neither %s nor %s is set in the environment; export one of them", first,
                        second);
    if (depth >= MAX_DEPTH || !state->budget-- || out->size > state->limit)
        return shf_fail(err, SHF_ERR_USAGE,
                        "${%s} is still expanding after %d rounds or %d MiB; does a variable refer "
                        "to itself?",
                        name, MAX_DEPTH, MAX_GROWTH >> 20);
    if (!state->in_spec)
        return substitute(out, value, state, depth + 1, err);
    shf_buf_add_text(out, value);
    return SHF_OK;
}

static shf_status substitute(shf_buf *out, const char *text, expansion *state, unsigned depth,
                             shf_error *err) {
    while (*text) {
        char name[SHF_MAX_VARIABLE + 1];
        size_t length = shf_variable_at(name, text, state->in_spec);
        if (length) {
            SHF_TRY(add_value(out, name, state, depth, err));
        } else {
            length = text[0] == '\\' && text[1] ? 2 : 1;
            shf_buf_add(out, text, length);
            if (state->in_spec && shf_starts_with(text, "$$"))
                length++;
        }
        text += length;
    }
    return shf_buf_check(out, err);
}

shf_status shf_variables_in_pattern(shf_buf *out, const char *text, shf_error *err) {
    expansion state = {false, NULL, strlen(text) + MAX_GROWTH, 1 << 20};
    return substitute(out, text, &state, 0, err);
}

shf_status shf_variables_in_spec(shf_buf *out, const char *text, const char *spec_dir,
                                 shf_error *err) {
    expansion state = {true, spec_dir, strlen(text) + MAX_GROWTH, 1 << 20};
    return substitute(out, text, &state, 0, err);
}

void shf_expand_home(shf_buf *out, const char *text) {
    size_t length = text[0] == '~' ? strcspn(text, "/") : 0;
    const char *home = length == 1 ? shf_getenv("HOME") : NULL;
    char user[SHF_MAX_VARIABLE + 1], buffer[4096];
    struct passwd entry, *found = NULL;
    if (length == 1 && !home) {
        getpwuid_r(getuid(), &entry, buffer, sizeof buffer, &found);
    } else if (length > 1 && length <= SHF_MAX_VARIABLE) {
        snprintf(user, sizeof user, "%.*s", (int)length - 1, text + 1);
        getpwnam_r(user, &entry, buffer, sizeof buffer, &found);
    }
    home = found ? found->pw_dir : home;
    if (home)
        shf_braces_quote(out, home);
    shf_buf_add_text(out, home ? text + length : text);
}
