/* The shell command behind a pipe: URL. */
#ifndef SHF_IO_SUBPROCESS_H
#define SHF_IO_SUBPROCESS_H

#include "io/stream.h"

#include <sys/types.h>

typedef struct shf_subprocess {
    pid_t pid;             /* 0 once reaped */
    int stdout_fd;         /* our end of its standard output, or -1; never blocks */
    int stderr_fd;         /* our end of its standard error, or -1 at its end */
    char stderr_tail[600]; /* the last that it wrote there */
} shf_subprocess;

/* With an `input` of -1, its output is ours to read. Otherwise it reads that descriptor, and writes
 * where we do. Call shf_subprocess_stop() even if this fails. */
shf_status shf_subprocess_start(shf_subprocess *child, const char *command, int input,
                                shf_error *err);

/* Waits until `stdout_fd` is readable, collecting messages meanwhile. */
shf_status shf_subprocess_wait(shf_subprocess *child, shf_io *io, shf_error *err);

/* Closes `stdout_fd` and waits for the command. If it failed, the error quotes its messages. */
shf_status shf_subprocess_finish(shf_subprocess *child, shf_io *io, shf_error *err);

/* Ends the command and all that it started, quietly. */
void shf_subprocess_stop(shf_subprocess *child);

/* Runs one of the user's own commands, and adds its output. */
shf_status shf_command_output(shf_buf *out, shf_io *io, const char *command, shf_error *err);

#endif
