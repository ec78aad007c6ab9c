/* Draws the progress bar, with the rate and the time left. */
#include "cli/cli.h"

#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum { BAR_WIDTH = 24 };

static double start_time, last_draw_time;
static bool showing;

double cli_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int format_bar(char *line, size_t size, uint64_t done, uint64_t total, const char *unit) {
    if (!total)
        return snprintf(line, size, "%" PRIu64 " %s", done, unit);
    int filled = done < total ? (int)((double)done / (double)total * BAR_WIDTH) : BAR_WIDTH;
    return snprintf(line, size, "[%.*s%*s] %" PRIu64 "/%" PRIu64 " %s", filled,
                    "########################", BAR_WIDTH - filled, "", done, total, unit);
}

void cli_progress(uint64_t done, uint64_t total, const char *unit, uint64_t bytes) {
    double now = cli_now();
    struct winsize screen = {0};
    char line[160];
    start_time = start_time > 0 ? start_time : now;
    if (now - last_draw_time < 0.1)
        return;
    last_draw_time = now;
    if (!isatty(STDERR_FILENO))
        return;
    size_t length = (size_t)format_bar(line, sizeof line, done, total, unit);
    if (now > start_time && done)
        length += (size_t)snprintf(line + length, sizeof line - length, "  %s/s",
                                   cli_bytes((double)bytes / (now - start_time)).text);
    if (now > start_time && done && done < total) {
        uint64_t left =
            (uint64_t)((now - start_time) * (double)(total - done) / (double)done + 0.5);
        snprintf(line + length, sizeof line - length, "  %" PRIu64 ":%02u left", left / 60,
                 (unsigned)(left % 60));
    }
    ioctl(STDERR_FILENO, TIOCGWINSZ, &screen);
    fprintf(stderr, "\r%.*s\033[K", screen.ws_col ? screen.ws_col - 1 : 79, line);
    showing = true;
}

void cli_progress_clear(void) {
    if (showing)
        fputs("\r\033[K", stderr);
    showing = false;
}
