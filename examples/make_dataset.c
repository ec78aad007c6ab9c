/* Writes a small dataset. It is sorted by class, as real ones often are, so it needs shuffling.
 *
 * Usage: make_dataset 'DIR/train-%02d.tar' SAMPLES [FIRST_NUMBER] */
#include "points.h"

#include <stdlib.h>

int main(int argc, char **argv) {
    if (argc < 3) {
        fputs("usage: make_dataset 'DIR/train-%02d.tar' SAMPLES [FIRST_NUMBER]\n", stderr);
        return 2;
    }
    unsigned count = (unsigned)strtoul(argv[2], NULL, 10);
    unsigned first = argc > 3 ? (unsigned)strtoul(argv[3], NULL, 10) : 0;
    shf_options *options;
    shf_writer *writer = NULL;
    shf_error err;
    shf_status status =
        make_options(&options, (const char *[]){"max-count=1000", "overwrite", NULL}, &err);
    if (!status)
        status = shf_writer_open(&writer, argv[1], options, &err);
    for (unsigned i = 0; i < count && !status; i++)
        status = write_point(writer, "point", first + i, (unsigned)((uint64_t)i * CLASSES / count),
                             &err);
    if (!status)
        status = shf_writer_flush(writer, &err);
    if (!status)
        printf("wrote %u samples into %u shards\n", count, (unsigned)shf_writer_shards(writer));
    shf_writer_free(writer);
    shf_options_free(options);
    return conclude(status, &err);
}
