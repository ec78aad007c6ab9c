/* Numbers a writer's shards after those that exist or have existed. */
#include "write/numbering.h"

#include "io/local.h"
#include "io/url.h"
#include "shards/patterns/glob.h"
#include "util/util.h"
#include "write/queue_output.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

/* For q/a-%06d.tar, that is q/.a-.tar.next */
static shf_status name_counter(shf_buf *out, const shf_output_pattern *pattern, shf_error *err) {
    SHF_CLEANUP(shf_local_pattern_free) shf_local_pattern local = {0};
    SHF_TRY(shf_local_pattern_of(&local, pattern, err));
    shf_buf_printf(out, "%s.%s%s.next", local.folder.data, shf_buf_text(&local.before),
                   shf_buf_text(&local.after));
    return shf_buf_check(out, err);
}

static uint64_t read_counter(int fd) {
    char text[24] = "";
    return pread(fd, text, sizeof text - 1, 0) > 0 ? shf_min(strtoull(text, NULL, 10), INT64_MAX)
                                                   : 0;
}

static shf_status find_local(uint64_t *out, const shf_output_pattern *pattern, shf_error *err) {
    SHF_CLEANUP(shf_own_shards_free) shf_own_shards shards = {0};
    SHF_AUTO_BUF counter = {0};
    SHF_TRY(shf_own_shards_list(&shards, pattern, err));
    SHF_TRY(name_counter(&counter, pattern, err));
    *out = shards.count ? shards.items[shards.count - 1].number + 1 : 0;
    int fd = open(counter.data, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        *out = shf_max(*out, read_counter(fd));
        close(fd);
    }
    return SHF_OK;
}

static shf_status find_remote(uint64_t *out, shf_context *context,
                              const shf_output_pattern *pattern, shf_error *err) {
    SHF_AUTO_BUF wildcard = {0};
    SHF_AUTO_STRINGS urls = {0};
    shf_buf_printf(&wildcard, "%s*%s", shf_buf_text(&pattern->before),
                   shf_buf_text(&pattern->after));
    SHF_TRY(shf_buf_check(&wildcard, err));
    if (pattern->to_pipe || !shf_glob_can_list(wildcard.data))
        return shf_fail(err, SHF_ERR_USAGE,
                        "`first-shard=auto` needs a directory or a bucket to list; give a number");
    shf_status status = shf_glob(&urls, context, wildcard.data, err);
    for (size_t i = 0; i < urls.count; i++) {
        uint64_t number;
        if (shf_output_pattern_find(&number, pattern, urls.items[i]))
            *out = shf_max(*out, shf_add_capped(number, 1));
    }
    return status == SHF_ERR_NOT_FOUND ? SHF_OK : status;
}

shf_status shf_numbering_find_next(uint64_t *out, shf_context *context,
                                   const shf_output_pattern *pattern, shf_error *err) {
    *out = 0;
    return shf_output_pattern_is_local(pattern) ? find_local(out, pattern, err)
                                                : find_remote(out, context, pattern, err);
}

shf_status shf_numbering_take(uint64_t *number, const shf_output_pattern *pattern, shf_error *err) {
    SHF_AUTO_BUF counter = {0};
    if (!shf_output_pattern_is_local(pattern))
        return SHF_OK;
    SHF_TRY(name_counter(&counter, pattern, err));
    shf_make_folders(counter.data);
    int fd = open(counter.data, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0)
        return shf_error_os(err, errno, "cannot keep the next shard's number in this folder");
    while (flock(fd, LOCK_EX) != 0 && errno == EINTR)
        continue; /* without locks, a number that is taken twice fails as an existing shard does */
    *number = shf_max(*number, read_counter(fd));
    char text[24];
    int length = snprintf(text, sizeof text, "%" PRIu64 "\n", *number + 1);
    int code = shf_write_at(fd, text, (size_t)length, 0);
    flock(fd, LOCK_UN); /* a forked child would keep the lock */
    close(fd);
    return code ? shf_error_os(err, code, "cannot record the next shard's number") : SHF_OK;
}
