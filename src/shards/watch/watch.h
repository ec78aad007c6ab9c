/* The source that claims shards from a directory as they arrive. */
#ifndef SHF_SHARDS_WATCH_WATCH_H
#define SHF_SHARDS_WATCH_WATCH_H

#include "shards/source.h"

/* Whether a file stops short, as one does that is still being written. */
typedef bool (*shf_unfinished_fn)(shf_context *context, const char *path);

shf_status shf_watch_open(shf_source **out, shf_context *context, const char *path,
                          shf_unfinished_fn unfinished, shf_error *err);

#endif
