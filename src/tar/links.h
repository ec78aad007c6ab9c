/* Finds the data of a link by reading the shard again. A shard with no link pays nothing. */
#ifndef SHF_TAR_LINKS_H
#define SHF_TAR_LINKS_H

#include "tar/formats/archive.h"

typedef struct shf_links shf_links;

/* `io` and `url` are borrowed. NULL when out of memory. */
shf_links *shf_links_new(shf_io *io, const char *url);
void shf_links_free(shf_links *links);

/* Finds the earlier file that `link` stands for, and gives its size. Links must be asked for in the
 * shard's order. The file system is never consulted. */
shf_status shf_links_find(shf_links *links, const shf_member *link, uint64_t *size, shf_error *err);

/* Reads the file that was found last. */
shf_status shf_links_read(shf_links *links, void *out, shf_error *err);

#endif
