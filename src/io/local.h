/* Operations on local paths that readers and writers of directories share. */
#ifndef SHF_IO_LOCAL_H
#define SHF_IO_LOCAL_H

#include "base/buf.h"

/* Adds `path`, with the working directory before it if it is relative. */
shf_status shf_path_absolute(shf_buf *out, const char *path, shf_error *err);

/* rename(), except that it fails with EEXIST rather than replace a file. Returns 0 or an errno. */
int shf_rename_new(const char *from, const char *to);

#endif
