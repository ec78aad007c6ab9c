/* Reads the rank and the worker from options and from launchers' environment variables. */
#include "core/topology.h"

#include "util/text/shared_environment.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdlib.h>

/* The names of an index and of the count that it must be below. */
typedef struct name_pair {
    const char *index, *count;
} name_pair;

/* A Slurm batch script has SLURM_PROCID and SLURM_NTASKS even when no srun started it. Only a step
 * has SLURM_STEP_NUM_TASKS, so such a lone process reads everything. */
static const name_pair launchers[] = {
    {"RANK", "WORLD_SIZE"},
    {"HOROVOD_RANK", "HOROVOD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
    {NULL, NULL},
};
static const name_pair worker_variables[] = {{"WORKER", "NUM_WORKERS"}, {NULL, NULL}};

static bool is_set(const char *name) {
    const char *value = shf_getenv(name);
    return value && *value;
}

static shf_status read_variable(uint64_t *out, const char *name, shf_error *err) {
    const char *text = shf_getenv(name);
    char *end = NULL;
    shf_quote quote;
    *out = text && shf_is_digit(*text) ? strtoull(text, &end, 10) : UINT64_MAX;
    if (*out > INT32_MAX || *end)
        return shf_fail(err, SHF_ERR_USAGE,
                        "the environment variable %s is '%s', not a whole number; correct it, or "
                        "give `rank` and `world-size`",
                        name, shf_quoted(&quote, text ? text : ""));
    return SHF_OK;
}

/* `names` has the options' names at first. A value that is read from one of `variables` takes that
 * variable's name, for messages. */
static shf_status resolve(uint32_t *index_out, uint32_t *count_out, uint64_t index, uint64_t count,
                          name_pair names, const name_pair *variables, shf_error *err) {
    while (variables && variables->index && !(is_set(variables->index) && is_set(variables->count)))
        variables++;
    if (count == 1 && index == SHF_UNSET)
        index = 0;
    bool found = variables && variables->index;
    if (found && index == SHF_UNSET) {
        names.index = variables->index;
        SHF_TRY(read_variable(&index, names.index, err));
    }
    if (found && count == SHF_UNSET) {
        names.count = variables->count;
        SHF_TRY(read_variable(&count, names.count, err));
    }

    if (count == SHF_UNSET && (index == SHF_UNSET || index == 0)) {
        index = 0;
        count = 1;
    }
    if (index == SHF_UNSET || count == SHF_UNSET)
        return shf_fail(err, SHF_ERR_USAGE, "`%s` is given without `%s`; give both, or neither",
                        index == SHF_UNSET ? names.count : names.index,
                        index == SHF_UNSET ? names.index : names.count);
    if (index >= count)
        return shf_fail(err, SHF_ERR_USAGE,
                        "`%s` is %" PRIu64 " but `%s` is %" PRIu64
                        "; the first counts from 0 and must be below the second",
                        names.index, index, names.count, count);
    *index_out = (uint32_t)index;
    *count_out = (uint32_t)count;
    return SHF_OK;
}

shf_status shf_topology_detect(shf_topology *out, const shf_config *config, shf_error *err) {
    bool detect = config->launcher == SHF_LAUNCHER_AUTO;
    SHF_TRY(resolve(&out->rank, &out->world_size, config->rank, config->world_size,
                    (name_pair){"rank", "world-size"}, detect ? launchers : NULL, err));
    return resolve(&out->worker, &out->workers, config->worker, config->workers,
                   (name_pair){"worker", "workers"}, detect ? worker_variables : NULL, err);
}

bool shf_topology_is_suspect(shf_topology topology, const shf_config *config) {
    uint64_t ranks;
    return config->launcher == SHF_LAUNCHER_AUTO && config->world_size == SHF_UNSET &&
           topology.world_size == 1 && !read_variable(&ranks, "WORLD_SIZE", NULL) && ranks > 1;
}

/* Slurm lists the tasks of each node, as in "8(x2),4" for 8, 8 and 4. Returns 0 if unknown. */
static uint64_t slurm_local_ranks(void) {
    char *text = shf_getenv("SLURM_STEP_TASKS_PER_NODE");
    uint64_t node;
    if (read_variable(&node, "SLURM_NODEID", NULL))
        node = 0;
    while (text && shf_is_digit(*text)) {
        uint64_t tasks = strtoull(text, &text, 10);
        uint64_t nodes = shf_starts_with(text, "(x") ? strtoull(text + 2, &text, 10) : 1;
        if (node < nodes)
            return tasks;
        node -= nodes;
        text += strspn(text, "),");
    }
    return 0;
}

uint64_t shf_local_ranks(const shf_config *config) {
    static const char *const names[] = {"LOCAL_WORLD_SIZE", "HOROVOD_LOCAL_SIZE",
                                        "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"};
    if (config->launcher != SHF_LAUNCHER_AUTO)
        return 1;
    uint64_t ranks;
    for (size_t i = 0; i < SHF_COUNT_OF(names); i++)
        if (!read_variable(&ranks, names[i], NULL) && ranks)
            return ranks;
    return shf_max(slurm_local_ranks(), 1);
}
