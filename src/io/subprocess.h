/* Runs a shell command, for a pipe: URL or to fetch credentials. */
#pragma once

#include "io/stream.h"

#include <sys/types.h>

typedef struct shf_subprocess {
    pid_t pid;             /* 0 once reaped */
    int stdout_fd;         /* our end of its standard output, or -1; never blocks */
    int stderr_fd;         /* our end of its standard error, or -1 at its end */
    char stderr_tail[600]; /* the end of its standard error */
} shf_subprocess;

/* If `input` is -1, the command's output goes to `stdout_fd`. Otherwise the command reads the
 * descriptor `input`, and shares our standard output. Call shf_subprocess_stop() even on
 * failure. */
shf_status shf_subprocess_start(shf_subprocess *child, const char *command, int input,
                                shf_error *err);

/* Waits until `stdout_fd` is readable, collecting standard error meanwhile. */
shf_status shf_subprocess_wait(shf_subprocess *child, shf_io *io, shf_error *err);

/* Closes `stdout_fd` and waits for the command. If that failed, the error quotes `stderr_tail`. */
shf_status shf_subprocess_finish(shf_subprocess *child, shf_io *io, shf_error *err);

/* Kills the command's whole process group, without reporting an error. */
void shf_subprocess_stop(shf_subprocess *child);

/* Runs one of the user's own commands, and adds its output. */
shf_status shf_command_output(shf_buf *out, shf_io *io, const char *command, shf_error *err);
