/* Hides the parts of URLs and commands that usually contain credentials. */
#include "util/text/redact.h"

#include "util/util.h"

#include <shardfeed/text.h>

#include <strings.h>

#define SPACES " \t\r\n"

typedef struct output {
    char *at, *last;
} output;

static void put(output *out, const char *text, size_t length) {
    length = shf_min(length, (size_t)(out->last - out->at));
    memcpy(out->at, text, length);
    out->at += length;
}

static const char *find_any(const char *from, const char *to, const char *set) {
    while (from < to && !strchr(set, *from))
        from++;
    return from;
}

/* Copies [from, to), hiding the user and the query of a URL in it. */
static void put_url(output *out, const char *from, const char *to) {
    const char *scheme_end = memmem(from, (size_t)(to - from), "://", 3);
    if (!scheme_end) {
        put(out, from, (size_t)(to - from));
        return;
    }
    const char *host = scheme_end + 3;
    put(out, from, (size_t)(host - from));
    const char *user_end = memrchr(host, '@', (size_t)(find_any(host, to, "/?") - host));
    if (user_end) {
        put(out, "***", 3);
        host = user_end;
    }
    const char *query = find_any(host, to, "?");
    put(out, host, (size_t)(query - host));
    if (query < to) {
        put(out, "?***", 4);
        if (to - query > 1 && strchr("\"'", to[-1]))
            put(out, to - 1, 1);
    }
}

/* The end of a shell word, whose quoted parts may contain spaces. */
static const char *word_end(const char *at) {
    char quote = '\0';
    for (; *at && (quote || !strchr(SPACES, *at)); at++) {
        if (*at == '\\' && at[1])
            at++;
        else if (*at == quote)
            quote = '\0';
        else if (!quote && (*at == '"' || *at == '\''))
            quote = *at;
    }
    return at;
}

static bool names_a_secret(const char *from, const char *to) {
    static const char *const hints[] = {"token", "secret", "pass",   "key",    "auth",
                                        "cred",  "cookie", "header", "bearer", "user"};
    if (find_any(from, to, "/.") < to)
        return false;
    for (const char *at = from; at < to; at++)
        for (size_t i = 0; i < SHF_COUNT_OF(hints); i++) {
            size_t length = strlen(hints[i]);
            if (length <= (size_t)(to - at) && strncasecmp(at, hints[i], length) == 0)
                return true;
        }
    return false;
}

/* curl's short flags for a header, a user and a cookie, alone or last in a cluster. */
static bool is_secret_flag(const char *from, const char *to) {
    if (to - from < 2 || from[0] != '-')
        return false;
    return from[1] == '-' ? names_a_secret(from, to) : strchr("HuUb", to[-1]) != NULL;
}

/* The length of the word's prefix that only names the secret after it, as in NAME=, Name: or -H.
 * Returns 0 if the word has no secret. */
static size_t secret_label_length(const char *from, const char *to) {
    const char *mark = find_any(from, to, "=:");
    if (mark + 1 < to && names_a_secret(from, mark) && strncmp(mark, "://", 3) != 0)
        return (size_t)(mark + 1 - from);
    return to - from > 2 && from[0] == '-' && strchr("Hu", from[1]) && mark < to ? 2 : 0;
}

static bool precedes_a_secret(const char *from, const char *to) {
    return is_secret_flag(from, to) || (to[-1] == ':' && names_a_secret(from, to)) ||
           (to - from == 6 && strncasecmp(from, "bearer", 6) == 0);
}

/* An ordinary word ends at a space, even inside quotes, which may enclose a command for another
 * shell. A secret runs to its closing quote. */
static void put_command(output *out, const char *at) {
    bool secret = false;
    while (*at) {
        if (strchr(SPACES, *at)) {
            put(out, at++, 1);
            continue;
        }
        const char *end = at + strcspn(at, SPACES);
        size_t label = secret ? 0 : secret_label_length(at, end);
        if (secret || label) {
            put(out, at, label);
            put(out, "***", 3);
            /* In "Authorization: Bearer X" the secret is one word further on. */
            secret = strncasecmp(at, "bearer ", 7) == 0 || strncasecmp(at, "basic ", 6) == 0;
            end = word_end(at);
        } else {
            put_url(out, at, end);
            secret = precedes_a_secret(at, end);
        }
        at = end;
    }
}

void shf_redact(char *out, size_t capacity, const char *text) {
    output to = {out, out + capacity - 1};
    if (shf_starts_with(text, "pipe:")) {
        put(&to, text, 5);
        put_command(&to, text + 5);
    } else {
        put_url(&to, text, text + strlen(text));
    }
    out[to.at - out] = '\0';
}

void shf_text_redact(char *out, size_t capacity, const char *url) {
    char safe[8192];
    shf_redact(safe, sizeof safe, url);
    shf_text_escape(out, capacity, safe, SHF_ESCAPE_TERMINAL);
}
