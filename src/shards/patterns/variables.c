/* Substitutes variables, by the rules of URL patterns or of spec files. */
#include "shards/patterns/variables.h"

#include "shards/patterns/braces.h"
#include "util/error.h"
#include "util/text/environment.h"
#include "util/util.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { RESCANS = 10, MAX_GROWTH = 16 << 20 };

typedef struct rules {
    bool in_spec;
    const char *spec_dir;
    size_t limit;    /* of the result's size */
    unsigned budget; /* of substitutions, since empty values would never reach the limit */
} rules;

static shf_status substitute(shf_buf *out, const char *text, rules *how, unsigned depth,
                             shf_error *err);

static shf_status add_value(shf_buf *out, const char *name, rules *how, unsigned depth,
                            shf_error *err) {
    if (how->in_spec && strcmp(name, "SPEC_DIR") == 0) {
        if (!how->spec_dir)
            return shf_fail(err, SHF_ERR_USAGE,
                            "$SPEC_DIR has no meaning here, because this spec is not in a folder");
        shf_braces_quote(out, how->spec_dir);
        return SHF_OK;
    }
    char prefixed[SHF_MAX_VARIABLE + 5];
    snprintf(prefixed, sizeof prefixed, "WDS_%s", name);
    const char *first = how->in_spec ? name : prefixed, *second = how->in_spec ? prefixed : name;
    const char *value = getenv(first);
    value = value ? value : getenv(second);
    if (!value)
        return shf_fail(err, SHF_ERR_USAGE,
                        "neither %s nor %s is set in the environment; export one of them", first,
                        second);
    if (depth >= RESCANS || !how->budget-- || out->size > how->limit)
        return shf_fail(err, SHF_ERR_USAGE,
                        "${%s} is still expanding after %d rounds or %d MiB; does a variable refer "
                        "to itself?",
                        name, RESCANS, MAX_GROWTH >> 20);
    if (!how->in_spec)
        return substitute(out, value, how, depth + 1, err);
    shf_buf_add_text(out, value);
    return SHF_OK;
}

static shf_status substitute(shf_buf *out, const char *text, rules *how, unsigned depth,
                             shf_error *err) {
    shf_status status = SHF_OK;
    while (*text && !status) {
        char name[SHF_MAX_VARIABLE + 1];
        size_t length = shf_variable_at(name, text, how->in_spec);
        if (length) {
            status = add_value(out, name, how, depth, err);
        } else {
            length = text[0] == '\\' && text[1] ? 2 : 1;
            shf_buf_add(out, text, length);
            length += how->in_spec && shf_starts_with(text, "$$");
        }
        text += length;
    }
    return status ? status : shf_buf_check(out, err);
}

shf_status shf_variables_in_pattern(shf_buf *out, const char *text, shf_error *err) {
    rules how = {false, NULL, strlen(text) + MAX_GROWTH, 1 << 20};
    return substitute(out, text, &how, 0, err);
}

shf_status shf_variables_in_spec(shf_buf *out, const char *text, const char *spec_dir,
                                 shf_error *err) {
    rules how = {true, spec_dir, strlen(text) + MAX_GROWTH, 1 << 20};
    return substitute(out, text, &how, 0, err);
}

void shf_expand_home(shf_buf *out, const char *text) {
    size_t length = text[0] == '~' ? strcspn(text, "/") : 0;
    const char *home = length == 1 ? getenv("HOME") : NULL;
    char user[SHF_MAX_VARIABLE + 1], room[4096];
    struct passwd entry, *found = NULL;
    if (length == 1 && !home) {
        getpwuid_r(getuid(), &entry, room, sizeof room, &found);
    } else if (length > 1 && length <= SHF_MAX_VARIABLE) {
        snprintf(user, sizeof user, "%.*s", (int)length - 1, text + 1);
        getpwnam_r(user, &entry, room, sizeof room, &found);
    }
    home = found ? found->pw_dir : home;
    if (home)
        shf_braces_quote(out, home);
    shf_buf_add_text(out, home ? text + length : text);
}
