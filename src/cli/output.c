/* Writes names so that they stay text, and notices when standard output fails. */
#include "cli/cli.h"

#include <errno.h>
#include <stdarg.h>
#include <unistd.h>

static bool out_of_memory;

void cli_on_warning(const shf_error *warning, void *user) {
    (void)user;
    cli_progress_clear();
    fprintf(stderr, "shardfeed: %s%s\n", warning->status ? "warning: " : "", warning->message);
}

void cli_warn(const char *format, ...) {
    va_list args;
    va_start(args, format);
    cli_progress_clear();
    fputs("shardfeed: warning: ", stderr);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
}

static void put_escaped(const char *text, shf_escape style) {
    char small[1024], *large = NULL;
    size_t length = shf_text_escape(small, sizeof small, text, style);
    if (length >= sizeof small) {
        large = malloc(length + 1);
        if (!large) {
            out_of_memory = true;
            return;
        }
        shf_text_escape(large, length + 1, text, style);
    }
    fwrite_unlocked(large ? large : small, 1, length, stdout);
    free(large);
}

void cli_put_name(const char *name) {
    static int terminal = -1;
    if (terminal < 0)
        terminal = isatty(STDOUT_FILENO);
    put_escaped(name, terminal ? SHF_ESCAPE_TERMINAL : SHF_ESCAPE_LINE);
}

void cli_put_json_string(const char *text) {
    putchar_unlocked('"');
    put_escaped(text, SHF_ESCAPE_JSON);
    putchar_unlocked('"');
}

shf_status cli_check_output(bool flush, shf_error *err) {
    if (out_of_memory)
        return shf_error_set(err, SHF_ERR_NOMEM, "out of memory");
    if (flush)
        fflush(stdout);
    if (!ferror_unlocked(stdout))
        return SHF_OK;
    int code = errno;
    shf_error_set(err, SHF_ERR_IO, "cannot write to standard output: %s", strerror(code));
    err->os_error = code;
    return SHF_ERR_IO;
}

cli_text cli_bytes(double bytes) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    size_t unit = 0;
    cli_text out;
    for (; bytes >= 999.95 && unit < 6; unit++)
        bytes /= 1000;
    snprintf(out.text, sizeof out.text, "%.*f %s", unit > 0, bytes, units[unit]);
    return out;
}

cli_text cli_count(uint64_t count, const char *noun) {
    cli_text out;
    snprintf(out.text, sizeof out.text, "%" PRIu64 " %s%s", count, noun, count == 1 ? "" : "s");
    return out;
}

cli_text cli_number(uint64_t value, const char *unknown) {
    cli_text out;
    if (value == SHF_UNKNOWN)
        snprintf(out.text, sizeof out.text, "%s", unknown);
    else
        snprintf(out.text, sizeof out.text, "%" PRIu64, value);
    return out;
}
