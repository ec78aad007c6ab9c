/* Starts, watches and reaps shell commands. */
#include "io/subprocess.h"

#include "util/error.h"
#include "util/text/redact.h"
#include "util/text/shared_environment.h"
#include "util/util.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define GRACE (500 * SHF_MILLISECOND)

static void close_if_open(int *fd) {
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* The command gets its own process group, so that a whole pipeline can be stopped, and default
 * signal handling. Such a group cannot read the terminal, so it gets /dev/null instead. */
static int spawn(pid_t *pid, const char *command, int data, int data_fd, int stderr_fd) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    int code = posix_spawn_file_actions_init(&actions);
    if (code)
        return code;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
                                              POSIX_SPAWN_SETSIGDEF);
    code = posix_spawn_file_actions_adddup2(&actions, data, data_fd);
    if (!code)
        code = posix_spawn_file_actions_adddup2(&actions, stderr_fd, STDERR_FILENO);
    if (!code && data_fd != STDIN_FILENO && isatty(STDIN_FILENO))
        code = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    char *arguments[] = {"sh", "-c", (char *)command, NULL};
    if (!code) {
        code =
            posix_spawn(pid, "/bin/sh", &actions, &attributes, arguments, shf_environment_lock());
        shf_environment_unlock();
    }
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return code;
}

shf_status shf_subprocess_start(shf_subprocess *child, const char *command, int input,
                                shf_error *err) {
    int data[2] = {-1, -1}, errors[2] = {-1, -1};
    bool piped = (input >= 0 || pipe2(data, O_CLOEXEC) == 0) && pipe2(errors, O_CLOEXEC) == 0;
    int code = piped ? 0 : errno;
    *child = (shf_subprocess){.stdout_fd = data[0], .stderr_fd = errors[0]};
    if (!code && input < 0) {
        fcntl(child->stdout_fd, F_SETFL, O_NONBLOCK);
        fcntl(child->stdout_fd, F_SETPIPE_SZ, 1 << 20); /* fewer wake-ups, where it is allowed */
    }
    if (!code) {
        fcntl(child->stderr_fd, F_SETFL, O_NONBLOCK);
        code = input < 0 ? spawn(&child->pid, command, data[1], STDOUT_FILENO, errors[1])
                         : spawn(&child->pid, command, input, STDIN_FILENO, errors[1]);
    }
    close_if_open(&data[1]);
    close_if_open(&errors[1]);
    if (code)
        child->pid = 0;
    return code ? shf_error_os(err, code, "cannot start the command") : SHF_OK;
}

/* Returns whether there was anything to collect. */
static bool collect_stderr(shf_subprocess *child) {
    char text[sizeof child->stderr_tail + 4096];
    size_t kept = strlen(child->stderr_tail);
    memcpy(text, child->stderr_tail, kept);
    ssize_t got = child->stderr_fd < 0 ? -1 : read(child->stderr_fd, text + kept, 4096);
    if (got == 0)
        close_if_open(&child->stderr_fd);
    if (got <= 0)
        return false;
    size_t end = kept + (size_t)got, from = end - shf_min(end, sizeof child->stderr_tail - 1);
    for (size_t i = kept; i < end; i++)
        if ((unsigned char)text[i] <= '\r')
            text[i] = ' ';
    /* Never keep half a word: the end of a signed URL would not be recognised as a secret. */
    while (from && from < end && text[from - 1] != ' ')
        from++;
    memcpy(child->stderr_tail, text + from, end - from);
    child->stderr_tail[end - from] = '\0';
    return true;
}

shf_status shf_subprocess_wait(shf_subprocess *child, shf_io *io, shf_error *err) {
    for (;;) {
        struct pollfd fds[] = {{child->stdout_fd, POLLIN, 0}, {child->stderr_fd, POLLIN, 0}};
        shf_status status = shf_io_wait(io, fds, 2, err);
        if (fds[1].revents)
            collect_stderr(child);
        if (status || fds[0].revents)
            return status;
    }
}

/* If the program ignores SIGCHLD, the status is lost, and only the data can show a failure. */
static bool try_reap(shf_subprocess *child, int *wait_status) {
    *wait_status = 0;
    if (waitpid(child->pid, wait_status, WNOHANG) != 0)
        child->pid = 0;
    return child->pid == 0;
}

static shf_status describe_failure(shf_subprocess *child, int wait_status, shf_error *err) {
    for (int reads = 0; reads < 64 && collect_stderr(child); reads++)
        continue;
    if (WIFSIGNALED(wait_status))
        shf_error_set(err, SHF_ERR_IO, "the command was killed by signal %d",
                      WTERMSIG(wait_status));
    else
        shf_error_set(err, SHF_ERR_IO, "the command exited with status %d",
                      WEXITSTATUS(wait_status));
    char as_command[sizeof child->stderr_tail + 8], safe[2 * sizeof as_command];
    size_t length = strlen(child->stderr_tail);
    while (length && child->stderr_tail[length - 1] == ' ')
        length--;
    snprintf(as_command, sizeof as_command, "pipe:%.*s", (int)length, child->stderr_tail);
    shf_redact(safe, sizeof safe, as_command);
    if (length)
        shf_error_append(err, ", saying: %s", safe + strlen("pipe:"));
    else
        shf_error_append(err, "; run it by hand to see why");
    return SHF_ERR_IO;
}

shf_status shf_subprocess_finish(shf_subprocess *child, shf_io *io, shf_error *err) {
    int wait_status = 0;
    close_if_open(&child->stdout_fd);
    for (uint64_t pause = 50000; child->pid && !try_reap(child, &wait_status);
         pause = shf_min(2 * pause, 50 * SHF_MILLISECOND)) {
        struct pollfd errors = {child->stderr_fd, POLLIN, 0};
        if (pause > SHF_MILLISECOND && io->before_wait)
            io->before_wait(io);
        SHF_TRY(shf_cancel_poll(io->cancel, &errors, 1, pause, err));
        collect_stderr(child);
    }
    return wait_status ? describe_failure(child, wait_status, err) : SHF_OK;
}

void shf_subprocess_stop(shf_subprocess *child) {
    if (child->pid) {
        kill(-child->pid, SIGTERM);
        close_if_open(&child->stderr_fd);
        /* The shell is left unreaped until the last signal, so its group's number stays its own. */
        siginfo_t info = {0};
        for (uint64_t start = shf_now(); shf_now() - start < GRACE;) {
            if (waitid(P_PID, (id_t)child->pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0)
                child->pid = 0;
            if (!child->pid || info.si_pid)
                break;
            nanosleep(&(struct timespec){0, 200000}, NULL);
        }
    }
    if (child->pid) {
        kill(-child->pid, SIGKILL);
        while (waitpid(child->pid, NULL, 0) < 0 && errno == EINTR)
            continue;
        child->pid = 0;
    }
    close_if_open(&child->stdout_fd);
    close_if_open(&child->stderr_fd);
}
