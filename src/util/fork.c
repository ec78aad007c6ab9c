/* Counts the forks that led to this process. */
#include "util/fork.h"

#include <pthread.h>

unsigned shf_forks;

static void note_fork(void) {
    shf_forks++;
}

static void watch_forks(void) {
    pthread_atfork(NULL, NULL, note_fork);
}

unsigned shf_fork_generation(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    return shf_forks;
}
