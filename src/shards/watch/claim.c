/* Takes, releases and recovers claims on the files of a watched directory. */
#include "shards/watch/claim.h"

#include "io/local.h"
#include "util/util.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

/* An extended attribute with the owner's process id. It shows that the owner uses locks, so a free
 * lock proves its death even if some process here has the same id. Without it, the id decides. */
#define OWNER_ATTRIBUTE "user.shardfeed.claim"

/* Another, with the owner's rank and host, for people to read. */
#define DESCRIPTION_ATTRIBUTE "user.shardfeed.owner"

static void describe_owner(char *out, shf_topology at) {
    char host[65] = "", rank[32] = "";
    gethostname(host, sizeof host - 1);
    if (at.world_size > 1)
        snprintf(rank, sizeof rank, "rank %" PRIu32 " ", at.rank);
    snprintf(out, SHF_OWNER_SIZE, "%son %s", rank, host);
}

static void remove_attributes(int fd) {
    fremovexattr(fd, OWNER_ATTRIBUTE);
    fremovexattr(fd, DESCRIPTION_ATTRIBUTE);
}

shf_claim_state *shf_claim_state_new(uint64_t mode, shf_topology at) {
    shf_claim_state *claims = calloc(1, sizeof *claims);
    if (claims) {
        atomic_init(&claims->refcount, 1);
        claims->mode = mode;
        claims->has_proc = access("/proc/self/fd", F_OK) == 0;
        describe_owner(claims->owner, at);
        claims->fork_generation = shf_fork_generation();
    }
    return claims;
}

void shf_claim_state_free(shf_claim_state *claims) {
    if (claims && atomic_fetch_sub(&claims->refcount, 1) == 1)
        free(claims);
}

shf_writers shf_find_writers(int fd) {
    /* A writer that opens the file during the lease causes a signal; this one is ignored. */
    fcntl(fd, F_SETSIG, SIGURG);
    if (fcntl(fd, F_SETLEASE, F_RDLCK) != 0)
        return errno == EAGAIN ? SHF_HAS_WRITER : SHF_WRITERS_UNKNOWN;
    fcntl(fd, F_SETLEASE, F_UNLCK);
    return SHF_NO_WRITER;
}

size_t shf_claim_parse(const char *name, long *pid) {
    const char *dot = strrchr(name, '.');
    *pid = 0;
    if (!dot || dot[1] != '_')
        return 0;
    size_t digits = strspn(dot + 2, "0123456789");
    if (digits && digits <= 10 && strcmp(dot + 2 + digits, "_") == 0)
        *pid = strtol(dot + 2, NULL, 10);
    bool known = *pid || strcmp(dot, "._done_") == 0 || strcmp(dot, "._bad_") == 0;
    return known ? (size_t)(dot - name) : 0;
}

/* Renames `from` to the first `length` bytes of itself plus `suffix`, into `target`. If a producer
 * has used that name again, it becomes x~1.tar, x~2.tar, ..., so that neither is lost. Returns 0 or
 * an errno. */
static int rename_unique(shf_buf *target, const char *from, size_t length, const char *suffix) {
    const char *name = strrchr(from, '/') + 1;
    int stem = (int)(name - from) + (int)strcspn(name, "."), code = EEXIST;
    for (unsigned copy = 0; code == EEXIST; copy++) {
        shf_buf_cut(target, 0);
        shf_buf_add(target, from, (size_t)stem);
        if (copy)
            shf_buf_printf(target, "~%u", copy);
        shf_buf_printf(target, "%.*s%s", (int)length - stem, from + stem, suffix);
        code = target->failed ? ENOMEM : shf_rename_new(from, target->data);
    }
    return code;
}

/* Renames a claimed file to the shard's own name plus `suffix`. */
static int rename_claimed(const char *claimed, const char *suffix) {
    long pid;
    SHF_AUTO_BUF target = {0};
    return rename_unique(&target, claimed, shf_claim_parse(claimed, &pid), suffix);
}

void shf_claim_untag(char *name) {
    char *stem_end = name + strcspn(name, ".");
    for (char *at = stem_end; at > name;) {
        if (*--at == '~' && at + 1 < stem_end) {
            memmove(at, stem_end, strlen(stem_end) + 1);
            stem_end = at;
        } else if (!shf_is_digit(*at)) {
            break;
        }
    }
}

/* A forked child shares the lock, and closing alone would not end it. */
static void unlock_and_close(int fd) {
    flock(fd, LOCK_UN);
    close(fd);
}

static void release_claim(shf_shard *shard, unsigned events) {
    shf_claim_state *claims = shard->claims;
    if (shf_is_from_parent(claims->fork_generation))
        return;
    bool finished = (events & (SHF_SHARD_READ | SHF_SHARD_ABANDONED)) == SHF_SHARD_READ &&
                    claims->mode != SHF_MODE_RESAMPLE;
    int code;
    remove_attributes(shard->claim_fd);
    if ((events & SHF_SHARD_DAMAGED) || (finished && (events & SHF_SHARD_LOSSY)))
        code = rename_claimed(shard->location, "._bad_");
    else if (!finished)
        code = rename_claimed(shard->location, "");
    else if (claims->mode == SHF_MODE_KEEP)
        code = rename_claimed(shard->location, "._done_");
    else
        code = unlink(shard->location) == 0 ? 0 : errno;
    if (code && code != ENOENT)
        atomic_store(&claims->failure, code);
    unlock_and_close(shard->claim_fd);
    shf_claim_state_free(claims);
}

/* The lock is shared: that shows life just as well, NFS grants it on a file that is open only for
 * reading, and links to one file can be claimed together. The rename decides between readers. */
static shf_status lock_and_rename(shf_claim_state *claims, const char *path, shf_buf *claimed,
                                  int fd, shf_error *err) {
    bool locked = flock(fd, LOCK_SH | LOCK_NB) == 0;
    if (!locked && errno == EWOULDBLOCK)
        return SHF_AGAIN;
    claims->unlocked |= !locked;
    if (!shf_is_same_file(fd, path))
        return SHF_SKIP;
    char suffix[32];
    int length = snprintf(suffix, sizeof suffix, "._%ld_", (long)getpid());
    int code = rename_unique(claimed, path, strlen(path), suffix);
    if (code == ENOENT)
        return SHF_SKIP;
    if (code) {
        shf_error_os(err, code, "cannot claim it by renaming");
        shf_error_append(err, "; watching needs a directory that you can write to, so either allow "
                              "that or drop `mode`");
        return err->status;
    }
    if (!shf_is_same_file(fd, claimed->data)) {
        rename_claimed(claimed->data, ""); /* a producer used the name again just now */
        return SHF_AGAIN;
    }
    if (locked)
        fsetxattr(fd, OWNER_ATTRIBUTE, suffix + strlen("._"), (size_t)length - strlen(".__"), 0);
    fsetxattr(fd, DESCRIPTION_ATTRIBUTE, claims->owner, strlen(claims->owner), 0);
    return SHF_OK;
}

/* Takes over `location` and `fd`. The shard is read through the descriptor, so that it does not
 * matter if a producer retires the file, or its owner renames it. */
static void attach(shf_shard *shard, shf_claim_state *claims, char *location, int fd) {
    atomic_fetch_add(&claims->refcount, 1);
    shard->claimed = true;
    shard->location = location;
    shard->claims = claims;
    shard->claim_fd = fd;
    if (claims->has_proc)
        snprintf(shard->descriptor_path, sizeof shard->descriptor_path, "/proc/self/fd/%d", fd);
    /* Nothing can be lost by putting it back, and samples in a buffer must not keep the last shard
     * from the reader that waits to fill that buffer. */
    shard->release_early = claims->mode == SHF_MODE_RESAMPLE;
}

shf_status shf_claim(shf_shard *shard, shf_claim_state *claims, const char *path, int fd,
                     shf_error *err) {
    shf_buf claimed = {0};
    shf_status status = lock_and_rename(claims, path, &claimed, fd, err);
    if (status) {
        unlock_and_close(fd);
        shf_buf_free(&claimed);
        return status;
    }
    attach(shard, claims, claimed.data, fd);
    shard->release = release_claim;
    return SHF_OK;
}

static void release_share(shf_shard *shard, unsigned events) {
    (void)events;
    close(shard->claim_fd);
    shf_claim_state_free(shard->claims);
}

shf_status shf_claim_share(shf_shard *shard, shf_claim_state *claims, const char *path,
                           shf_error *err) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return errno == ENOENT || errno == ESTALE ? SHF_SKIP
                                                  : shf_error_os(err, errno, "cannot open");
    char *location = strdup(path);
    if (!location) {
        close(fd);
        return shf_error_nomem(err);
    }
    attach(shard, claims, location, fd);
    shard->release = release_share;
    return SHF_OK;
}

/* Whether `pid` is running here, and began before the claim was made at `claimed_at`. */
static bool could_be_owner(long pid, time_t claimed_at) {
    if (pid > INT_MAX || (kill((pid_t)pid, 0) != 0 && errno == ESRCH))
        return false;
    char path[48], text[1024] = "";
    snprintf(path, sizeof path, "/proc/%ld/stat", pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? 0 : read(fd, text, sizeof text - 1);
    if (fd >= 0)
        close(fd);
    const char *at = got > 0 ? strrchr(text, ')') : NULL; /* field 2 ends here */
    if (at && shf_starts_with(at, ") Z"))
        return false;
    for (int field = 2; at && field < 22; field++)
        at = strchr(at + 1, ' ');
    struct timespec up;
    if (!at || clock_gettime(CLOCK_BOOTTIME, &up) != 0)
        return true;
    time_t began = time(NULL) - up.tv_sec + strtol(at, NULL, 10) / sysconf(_SC_CLK_TCK);
    return began <= claimed_at + 3;
}

/* Opens and locks a claimed file that nobody has locked with flock() or fcntl(); or returns -1. */
static int open_unlocked(const char *path) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    int result = fd < 0 ? -1 : flock(fd, LOCK_EX | LOCK_NB);
    if (fd >= 0 && result != 0 && errno == EBADF) {
        close(fd);
        fd = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK);
        result = fd < 0 ? -1 : flock(fd, LOCK_EX | LOCK_NB);
    } else if (result == 0) {
        struct flock range = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
        result = fcntl(fd, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
    }
    if (fd >= 0 && result != 0)
        unlock_and_close(fd);
    return result == 0 ? fd : -1;
}

/* `fd` is from open_unlocked(). */
static bool has_dead_owner(int fd, const char *path) {
    long pid;
    shf_claim_parse(path, &pid);
    char owner[24] = "";
    struct stat info;
    bool locks = fgetxattr(fd, OWNER_ATTRIBUTE, owner, sizeof owner - 1) > 0 &&
                 strtol(owner, NULL, 10) == pid;
    return fstat(fd, &info) == 0 && shf_is_same_file(fd, path) &&
           (locks || !could_be_owner(pid, info.st_ctime));
}

bool shf_claim_is_dead(const char *path) {
    int fd = open_unlocked(path);
    if (fd < 0)
        return false;
    bool dead = has_dead_owner(fd, path);
    unlock_and_close(fd);
    return dead;
}

void shf_claim_owner(char *out, const char *path) {
    ssize_t length = getxattr(path, DESCRIPTION_ATTRIBUTE, out, SHF_OWNER_SIZE - 1);
    out[length > 0 ? length : 0] = '\0';
}

bool shf_claim_recover(const char *path) {
    int fd = open_unlocked(path);
    if (fd < 0)
        return false;
    bool recovered = has_dead_owner(fd, path) && rename_claimed(path, "") == 0;
    if (recovered)
        remove_attributes(fd);
    unlock_and_close(fd);
    return recovered;
}
