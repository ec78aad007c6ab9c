/* Helpers for local paths and files. */
#pragma once

#include "io/stream.h"

/* Adds `path`, with the working directory before it if it is relative. */
shf_status shf_path_absolute(shf_buf *out, const char *path, shf_error *err);

/* The same for a local URL. */
shf_status shf_url_absolute_path(shf_buf *out, const char *url, shf_error *err);

/* Adds the folder that a URL is in; nothing for a pipe. A local folder is made absolute, so that it
 * is not joined to a bucket and survives chdir(). */
shf_status shf_url_folder(shf_buf *out, const char *url, shf_error *err);

/* Adds a local URL as an absolute path, resolving symbolic links in its folder if that exists. Adds
 * any other URL unchanged. */
void shf_url_canonical(shf_buf *out, const char *url);

/* Creates an unlinked file in TMPDIR. */
shf_status shf_temporary_file(int *fd, shf_error *err);

/* Returns 0, an errno, or ENODATA if the file ends first. */
int shf_read_at(int fd, void *out, size_t size, uint64_t offset);

/* Like `mkdir -p`, for `path` up to its last slash. A failure shows when the folder is used. */
void shf_make_folders(char *path);

/* Whether the file is on a file system that other hosts may write to, or on an unknown one. */
bool shf_may_be_on_network(int fd);

bool shf_is_same_file(int fd, const char *path);

/* These two return 0 or an errno. The first fails with EEXIST rather than replace a file. */
int shf_rename_new(const char *from, const char *to);
int shf_write_at(int fd, const void *data, size_t size, uint64_t offset);

/* shf_read_url() for a path, which GOPEN_REWRITE does not touch. */
shf_status shf_read_local(shf_buf *out, shf_io *io, const char *path, size_t limit, shf_error *err);

/* A file's path: an environment variable's value, followed by `below` unless that is NULL. */
typedef struct shf_config_path {
    const char *variable, *below;
} shf_config_path;

/* Reads the file of the first choice whose variable is set. A missing file reads as empty. */
shf_status shf_read_config_file(shf_buf *out, shf_io *io, const shf_config_path *choices,
                                shf_error *err);
