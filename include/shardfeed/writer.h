/* Writes samples into shards. A shard appears whole, under its final name, or not at all, so
 * readers can watch the directory meanwhile. The same samples always give the same bytes.
 *
 * It follows the "writing" options and the limits. A writer is used by one thread at a time, except
 * for shf_writer_cancel(). */
#ifndef SHARDFEED_WRITER_H
#define SHARDFEED_WRITER_H

#include <shardfeed/options.h>
#include <shardfeed/sample.h>
#include <shardfeed/tensor.h>

typedef struct shf_writer shf_writer;

/* `pattern` is a path or a URL with one number in it, as in "out/train-%06d.tar"; with none,
 * everything goes into one shard, which may be "-" for standard output. Its suffix chooses the
 * compression: .gz, .tgz, .zst, .xz, .bz2 or .lz4. `options` may be NULL. */
SHF_API shf_status shf_writer_open(shf_writer **out, const char *pattern,
                                   const shf_options *options, shf_error *err);

/* Borrows the sample. Fields are written from their bytes, decoded or not; but a value from
 * shf_sample_set_value() is encoded, as docs/decoding.md lists.
 *
 * A sample that would not read back as written, or whose key the shard has already, is
 * SHF_ERR_USAGE, and changes nothing. After any other error the unpublished shard is gone, and so
 * every later call fails. */
SHF_API shf_status shf_writer_write(shf_writer *writer, const shf_sample *sample, shf_error *err);

/* These add or replace a field, encoded for its extension. A number becomes an array with no axes
 * under npy, and else decimal text, as cls, txt and json take it. An array is dense, in C order,
 * and goes under npy. Any pair that would not read back is SHF_ERR_USAGE. */
SHF_API shf_status shf_sample_set_integer(shf_sample *sample, const char *name, int64_t value,
                                          shf_error *err);
SHF_API shf_status shf_sample_set_real(shf_sample *sample, const char *name, double value,
                                       shf_error *err);
SHF_API shf_status shf_sample_set_array(shf_sample *sample, const char *name, shf_dtype dtype,
                                        size_t ndim, const int64_t *shape, const void *data,
                                        shf_error *err);

/* Publishes the current shard, if it has any sample, and then any `manifest`. Call this at the end;
 * writing may also go on. From the first shard that `overwrite` replaces until this call, the old
 * manifest is marked as unfinished, and readers refuse it. */
SHF_API shf_status shf_writer_flush(shf_writer *writer, shf_error *err);

/* Abandons a dataset that cannot be finished: deletes the local files that were published, except
 * those that replaced others, and warns of any that stay. Every later write fails. */
SHF_API void shf_writer_retract(shf_writer *writer);

/* The manifest's URL, or "". */
SHF_API const char *shf_writer_manifest(const shf_writer *writer);

/* Adds a small file to the dataset, named like the manifest but with `suffix` for ".json". `*url`
 * is borrowed. The next flush publishes the file, before the manifest. Returns SHF_ERR_UNSUPPORTED
 * if the shards go to a pipe. An error changes nothing. */
SHF_API shf_status shf_writer_attach(const char **url, shf_writer *writer, const char *suffix,
                                     const void *data, size_t size, shf_error *err);

/* Returns SHF_ERR_USAGE if `url` must not be read during writing: it is a name that the writer may
 * use, or a link to such a name, or a shard of the manifest that will be replaced. */
SHF_API shf_status shf_writer_check_input(const shf_writer *writer, const char *url,
                                          shf_error *err);

/* Discards what has not been published, with a warning. */
SHF_API void shf_writer_free(shf_writer *writer);

/* How many shards have been published, and how many samples those have. */
SHF_API uint64_t shf_writer_shard_count(const shf_writer *writer);
SHF_API uint64_t shf_writer_sample_count(const shf_writer *writer);

/* Ends a wait for `max-waiting`, and fails later calls. Safe from any thread or a signal handler.
 */
SHF_API void shf_writer_cancel(shf_writer *writer);

#endif
