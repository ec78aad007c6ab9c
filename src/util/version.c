/* Reports the version that configure.ac declares. */
#include <shardfeed/common.h>

const char *shf_version(void) {
    return PACKAGE_VERSION;
}
