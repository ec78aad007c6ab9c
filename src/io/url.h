/* Parses, classifies, encodes and joins URLs and plain paths. */
#pragma once

#include "util/buf.h"

/* The length of the scheme in "name://...", "pipe:..." or "file:...". Returns 0 for a plain path,
 * which may contain any character, even a colon. */
size_t shf_url_scheme_length(const char *url);

/* `scheme` is in lower case; "" stands for a plain path. */
bool shf_url_has_scheme(const char *url, const char *scheme);
bool shf_url_is_http(const char *url);

/* Whether this is a plain path other than "-", or a file: URL. */
bool shf_url_is_local(const char *url);

/* Whether the URL's scheme is neither local nor a pipe. */
bool shf_url_is_remote(const char *url);

/* Whether it is remote, and not of a user's scheme, so that it may be fetched in ranges. */
bool shf_url_is_downloaded(const char *url);

/* Adds the path of a local URL. Only a file: URL is decoded. */
shf_status shf_url_to_path(shf_buf *out, const char *url, shf_error *err);

/* Adds a path in a form that cannot be taken for a URL, a command or standard input. */
void shf_url_from_path(shf_buf *out, const char *path);

#define SHF_WILDCARDS "*?["

/* Whether `text` has only letters, digits and "-._~". */
bool shf_url_is_plain(const char *text);

/* Adds `text`, percent-encoding all but the plain characters and those in `keep`. */
void shf_url_encode(shf_buf *out, const char *text, const char *keep);
void shf_url_decode(shf_buf *out, const char *text, bool plus_is_space);

/* The length of a URL without the query that a web URL may have. */
size_t shf_url_bare_length(const char *url);

/* Whether the URL, without its query, ends with `suffix` in any case. */
bool shf_url_has_suffix(const char *url, const char *suffix);

/* Adds `name` resolved against the folder `base`, which may be "". */
void shf_url_join(shf_buf *out, const char *base, const char *name);

/* The libarchive filter that the end of a shard's name asks for, or ARCHIVE_FILTER_NONE. */
int shf_url_compression(const char *url);

/* Whether a name looks like a shard's. */
bool shf_url_is_archive(const char *url);

/* Whether, by its name, a shard can be read only from its start. */
bool shf_url_is_sequential(const char *url);
