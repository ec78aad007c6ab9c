/* The shell command behind a pipe: URL. */
#ifndef SHF_IO_CHILD_H
#define SHF_IO_CHILD_H

#include "io/stream.h"

#include <sys/types.h>

typedef struct shf_child {
    pid_t pid;      /* 0 once reaped */
    int data;       /* our end of its standard output or input; never blocks */
    int messages;   /* our end of its standard error, or -1 at its end */
    char tail[600]; /* the last that it wrote there */
} shf_child;

/* `data_fd` is STDOUT_FILENO to read from the command, or STDIN_FILENO to write to it. Call
 * shf_child_stop() even if this fails. */
shf_status shf_child_start(shf_child *child, const char *url, int data_fd, shf_error *err);

/* Waits until `data` is ready for `events`, collecting messages meanwhile. */
shf_status shf_child_wait(shf_child *child, shf_io *io, short events, shf_error *err);

/* Closes `data` and waits for the command. If it failed, the error quotes its messages. */
shf_status shf_child_finish(shf_child *child, shf_io *io, shf_error *err);

/* Ends the command and all that it started, quietly. */
void shf_child_stop(shf_child *child);

#endif
