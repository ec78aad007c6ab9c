/* Keeps the copy of the environment that the library's threads read. */
#include "util/text/shared_environment.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static _Thread_local bool uses_copy;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char **originals; /* the pointers that `environ` had, to notice a change quickly */
static char **copies;    /* in the same allocation; both end with NULL */

/* A tree of every NAME=VALUE that has been copied. As with the C library's own, none is ever freed,
 * so a value stays valid for the thread that looked it up. */
static void *entries;

static void take_lock(void) {
    pthread_mutex_lock(&lock);
}

void shf_environment_unlock(void) {
    pthread_mutex_unlock(&lock);
}

static void register_fork_handlers(void) {
    pthread_atfork(take_lock, shf_environment_unlock, shf_environment_unlock);
}

char **shf_environment_lock(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_fork_handlers);
    take_lock();
    return uses_copy ? copies : environ;
}

static int compare_entries(const void *one, const void *other) {
    return strcmp(one, other);
}

/* Returns NULL when out of memory. */
static char *lasting_copy(const char *entry) {
    char **found = tfind(entry, &entries, compare_entries);
    if (found)
        return *found;
    char *copy = strdup(entry);
    if (copy && !tsearch(copy, &entries, compare_entries)) {
        free(copy);
        return NULL;
    }
    return copy;
}

static bool is_copied(char *const *current, size_t count) {
    if (!originals || (size_t)(copies - originals) != count + 1)
        return false;
    return !count || memcmp(originals, current, count * sizeof(char *)) == 0;
}

static bool replace_copy(char *const *current, size_t count) {
    char **both = calloc(2 * (count + 1), sizeof(char *));
    if (!both)
        return false;
    for (size_t i = 0; i < count; i++) {
        both[i] = current[i];
        both[count + 1 + i] = lasting_copy(current[i]);
        if (!both[count + 1 + i]) {
            free(both);
            return false;
        }
    }
    free(originals);
    originals = both;
    copies = both + count + 1;
    return true;
}

bool shf_environment_share(void) {
    if (uses_copy)
        return true;
    char **current = shf_environment_lock();
    size_t count = 0;
    while (current && current[count])
        count++;
    bool is_shared = is_copied(current, count) || replace_copy(current, count);
    shf_environment_unlock();
    return is_shared;
}

void shf_environment_use_copy(void) {
    uses_copy = true;
}

char *shf_getenv(const char *name) {
    if (!uses_copy)
        return getenv(name);
    char *value = NULL;
    size_t length = strlen(name);
    for (char **each = shf_environment_lock(); *each && !value; each++)
        if (strncmp(*each, name, length) == 0 && (*each)[length] == '=')
            value = *each + length + 1;
    shf_environment_unlock();
    return value;
}
