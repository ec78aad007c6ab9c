/* Works out how many of the machine's cores this process may count on. */
#pragma once

#include <stdint.h>

typedef struct shf_cores {
    uint64_t own;    /* that this process may run on */
    uint64_t shared; /* that the node's ranks have between them */
} shf_cores;

/* The number of cores in this process's affinity mask. */
uint64_t shf_affinity_cores(void);

/* Lowers `cores.shared` to what the cpuset and the CPU quotas of this process's cgroups allow.
 * `membership` is a file like /proc/self/cgroup, and `root` a folder like /sys/fs/cgroup. */
shf_cores shf_cores_in_cgroups(shf_cores cores, const char *membership, const char *root);

/* The cores of this process on this machine. */
shf_cores shf_cores_detect(void);

/* One reader's part. A launcher that binds each rank to cores of its own has divided them already,
 * so `own` is divided only among the rank's workers. */
uint64_t shf_cores_share(shf_cores cores, uint64_t local_ranks, uint64_t workers);
