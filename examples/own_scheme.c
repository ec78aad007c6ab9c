/* A URL scheme of its own: "store://NAME" is the file NAME in the folder ROOT. A real scheme would
 * call its store's client library instead. This prints the key of each sample.
 *
 * Usage: own_scheme ROOT 'store://train-*.tar' */
#include "example.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PREFIX "store://"

typedef struct object {
    int fd;
    char version[64];
} object;

static void store_close(void *handle) {
    object *self = handle;
    if (self->fd >= 0)
        close(self->fd);
    free(self);
}

static shf_status store_open(void **handle, uint64_t *size, const char *url, void *root,
                             shf_error *err) {
    char path[4096];
    struct stat info;
    object *self = malloc(sizeof *self);
    if (!self)
        return shf_error_set(err, SHF_ERR_NOMEM, "out of memory");
    snprintf(path, sizeof path, "%s/%s", (const char *)root, url + strlen(PREFIX));
    self->fd = open(path, O_RDONLY | O_CLOEXEC);
    if (self->fd < 0 || fstat(self->fd, &info) != 0) {
        /* The status matters: missing offsets, for example, are built instead. */
        shf_status status = errno == ENOENT ? SHF_ERR_NOT_FOUND : SHF_ERR_IO;
        store_close(self);
        return shf_error_set(err, status, "the store cannot open this object; check its name");
    }
    snprintf(self->version, sizeof self->version, "%lld.%ld", (long long)info.st_mtim.tv_sec,
             info.st_mtim.tv_nsec);
    *size = (uint64_t)info.st_size;
    *handle = self;
    return SHF_OK;
}

static shf_status store_read(void *handle, uint64_t offset, void *out, size_t size, size_t *got,
                             shf_error *err) {
    ssize_t result = pread(((object *)handle)->fd, out, size, (off_t)offset);
    if (result < 0)
        return shf_error_set(err, SHF_ERR_IO, "the store cannot read this object");
    *got = (size_t)result;
    return SHF_OK;
}

static const char *store_version(void *handle) {
    return ((object *)handle)->version;
}

/* This store is flat and small, so it ignores the prefix and offers every object. */
static shf_status store_list(shf_listing *listing, const char *prefix, void *root, shf_error *err) {
    (void)prefix;
    DIR *folder = opendir(root);
    if (!folder)
        return shf_error_set(err, SHF_ERR_IO, "the store cannot be listed; check ROOT");
    shf_status status = SHF_OK;
    for (struct dirent *entry; !status && (entry = readdir(folder));) {
        char url[sizeof PREFIX + sizeof entry->d_name];
        snprintf(url, sizeof url, PREFIX "%s", entry->d_name);
        status = shf_listing_add(listing, url, err);
    }
    closedir(folder);
    return status;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: own_scheme ROOT SOURCE\n", stderr);
        return 2;
    }
    const shf_scheme scheme = {.size = sizeof scheme,
                               .name = "store",
                               .user = argv[1],
                               .open = store_open,
                               .read = store_read,
                               .close = store_close,
                               .list = store_list,
                               .version = store_version};
    shf_options *options = NULL;
    shf_loader *loader = NULL;
    shf_sample *sample;
    shf_error err;
    shf_status status = shf_scheme_register(&scheme, &err);
    if (!status)
        status = make_options(&options, NULL, &err);
    if (!status)
        status = shf_loader_open(&loader, argv[2], options, &err);
    while (!status && !(status = shf_loader_next_sample(&sample, loader, &err))) {
        puts(shf_sample_key(sample));
        shf_sample_free(sample);
    }
    shf_loader_free(loader);
    shf_options_free(options);
    return conclude(status, &err);
}
