/* Reads the affinity mask, and the CPU limits of cgroups of version 1 and 2. */
#include "core/cores.h"

#include "util/util.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_TEXT = 4096, MASKS = 8, ASSUMED_CORES = 4 };

#define NO_LIMIT UINT64_MAX

uint64_t shf_affinity_cores(void) {
    cpu_set_t masks[MASKS]; /* one alone is too small for the largest machines */
    if (sched_getaffinity(0, sizeof masks, masks) != 0)
        return ASSUMED_CORES;
    return (uint64_t)CPU_COUNT_S(sizeof masks, masks);
}

/* A file that cannot be read counts as empty. Returns `text`. */
static char *read_text(char text[MAX_TEXT], const char *folder, const char *name) {
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s%s", folder, name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, text, MAX_TEXT - 1);
    text[size > 0 ? size : 0] = '\0';
    if (fd >= 0)
        close(fd);
    return text;
}

/* Counts a list such as "0-3,8". */
static uint64_t count_listed(char *text) {
    uint64_t count = 0;
    while (shf_is_digit(*text)) {
        uint64_t first = strtoull(text, &text, 10);
        uint64_t last = *text == '-' ? strtoull(text + 1, &text, 10) : first;
        count += last - first + 1;
        if (*text == ',')
            text++;
    }
    return count ? count : NO_LIMIT;
}

/* Version 2 has "QUOTA PERIOD" in one file, and version 1 has a file for each. "max" and -1 mean
 * that there is no quota. */
static uint64_t quota_in(const char *folder) {
    char text[MAX_TEXT], *rest;
    if (!*read_text(text, folder, "/cpu.max"))
        read_text(text, folder, "/cpu.cfs_quota_us");
    if (!shf_is_digit(*text))
        return NO_LIMIT;
    uint64_t quota = strtoull(text, &rest, 10), period = strtoull(rest, NULL, 10);
    if (!period)
        period = strtoull(read_text(text, folder, "/cpu.cfs_period_us"), NULL, 10);
    return period ? (quota + period - 1) / period : NO_LIMIT;
}

static uint64_t cpuset_in(const char *folder) {
    char text[MAX_TEXT];
    if (!*read_text(text, folder, "/cpuset.cpus.effective"))
        read_text(text, folder, "/cpuset.effective_cpus");
    return count_listed(text);
}

/* The limits of a cgroup's ancestors hold too. In a container, the mount is itself the container's
 * cgroup, and the folders below it that `path` names do not exist. */
static uint64_t lowest_limit(const char *root, const char *controllers, const char *path) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, path);
    size_t mount_length = strlen(root) + 1 + strlen(controllers);
    uint64_t limit = NO_LIMIT;
    for (;;) {
        limit = shf_min(limit, shf_min(quota_in(folder), cpuset_in(folder)));
        char *slash = strrchr(folder, '/');
        if (!slash || slash < folder + mount_length)
            return limit;
        *slash = '\0';
    }
}

/* A line is "ID:CONTROLLERS:PATH". Version 2 names no controller; version 1 mounts each hierarchy
 * in a folder that is named after its controllers. */
shf_cores shf_cores_in_cgroups(shf_cores cores, const char *membership, const char *root) {
    char text[MAX_TEXT], *lines = read_text(text, membership, "");
    while (lines) {
        char *path = strsep(&lines, "\n");
        strsep(&path, ":");
        const char *controllers = strsep(&path, ":");
        if (path && (!*controllers || strstr(controllers, "cpu")))
            cores.shared = shf_min(cores.shared, lowest_limit(root, controllers, path));
    }
    return cores;
}

shf_cores shf_cores_detect(void) {
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    uint64_t own = shf_affinity_cores();
    shf_cores cores = {.own = own, .shared = shf_max(own, online > 0 ? (uint64_t)online : 0)};
    return shf_cores_in_cgroups(cores, "/proc/self/cgroup", "/sys/fs/cgroup");
}

uint64_t shf_cores_share(shf_cores cores, uint64_t local_ranks, uint64_t workers) {
    return shf_min(cores.own, cores.shared / local_ranks) / workers;
}
