/* The environment, as the library's own threads see it.
 *
 * getenv() can crash while another thread calls setenv(), and a training program may set a variable
 * at any time. So the library's threads read a copy, which the program's threads keep current. */
#pragma once

#include <stdbool.h>

/* On a thread of the program, brings the copy up to date; on any other, does nothing. Returns false
 * when out of memory, and the older copy then stays. */
bool shf_environment_share(void);

/* From now on, the calling thread reads the copy. Another thread must have shared it before. */
void shf_environment_use_copy(void);

/* getenv(), for any thread. */
char *shf_getenv(const char *name);

/* Returns `environ` for any thread, which is valid until shf_environment_unlock(). */
char **shf_environment_lock(void);
void shf_environment_unlock(void);
