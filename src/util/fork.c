/* Counts the forks that led to this process. */
#include "util/fork.h"

#include <pthread.h>

unsigned shf_forks;

static void count_fork(void) {
    shf_forks++;
}

static void register_fork_handler(void) {
    pthread_atfork(NULL, NULL, count_fork);
}

unsigned shf_fork_generation(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_fork_handler);
    return shf_forks;
}
