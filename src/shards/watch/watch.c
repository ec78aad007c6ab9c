/* Learns of a directory's files from scans and from inotify, and claims them one at a time.
 *
 * One scan feeds many claims. inotify adds arrivals at once; later scans find what it cannot see:
 * files from other hosts, and claims whose owners have died. */
#include "io/local.h"
#include "io/url.h"
#include "shards/patterns/glob.h"
#include "shards/source.h"
#include "shards/watch/claim.h"
#include "shards/watch/fair_share.h"
#include "shards/watch/pending_files.h"
#include "shards/watch/queue.h"
#include "tar/formats/archive.h"
#include "util/util.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define RETRY_AFTER (100 * SHF_MILLISECOND)
#define AUTO_SETTLE (5 * SHF_SECOND)

/* A new file appears just before its writer has it open. */
#define TIME_TO_OPEN (20 * SHF_MILLISECOND)

enum {
    SCAN_SHARE = 20, /* scans take at most this part of the time, however large the directory */
    MAX_CLAIMS = 1024
};

typedef struct watch_source {
    shf_source base;
    shf_buf shown, path; /* the directory as it was named, and absolute */
    shf_strings patterns;
    shf_watch_setup setup;
} watch_source;

typedef struct watcher {
    shf_iter base;
    watch_source *source;
    shf_claim_state *claims;
    shf_pending_files pending;
    shf_fair_share fair_share;
    uint64_t readers;
    uint64_t warn_after; /* see `wait-warning` */

    /* Several readers in resample mode share the claimed shards when none waits. Each scan picks
     * one of the live claims at random. */
    bool shares_claims;
    shf_buf live_claim;
    uint64_t live_claims;

    shf_buf path;
    int events; /* inotify's descriptor, or -1 */
    uint64_t scanned_at, scan_cost, claimed, max_claims;
    uint64_t shard_count;      /* at the last listing, our claims included */
    uint64_t pass, pass_began; /* in resample mode, a pass is `shard_count` claims */
    bool stale;                /* a scan may find something that is not in `pending` */
    bool needs_retry;          /* some file will be ready without any further event */
    bool refills_pending;      /* the scan under way does that, besides recovering claims */
    bool warned_of_locks, warned_of_pattern;
    shf_strings unreadable;
} watcher;

/* The path of a file in the directory, valid until the next call; "" when out of memory. */
static const char *path_of(watcher *self, const char *name) {
    shf_buf_set(&self->path, self->source->path.data);
    shf_buf_add_path(&self->path, name);
    return self->path.failed ? "" : self->path.data;
}

static bool is_shard(watcher *self, const char *name) {
    shf_queue_name parsed;
    shf_queue_name_parse(&parsed, name);
    if (parsed.state != SHF_QUEUE_WAITING)
        return false;
    if (shf_queue_name_matches(&parsed, &self->source->patterns))
        return true;
    shf_context *context = self->base.context;
    shf_quote quote;
    if (!self->warned_of_pattern && shf_name_is_archive(name) &&
        !shf_options_get(context->options, "pattern")) {
        self->warned_of_pattern = true;
        shf_warn(context, SHF_ERR_EMPTY, "'%s' leaves out archives such as '%s'; set `pattern`",
                 context->config->pattern, shf_quoted(&quote, name));
    }
    return false;
}

/* A file that we may not read follows `on-error` once, and is then left where it is. */
static shf_status skip_unreadable(watcher *self, const char *name, shf_error *err) {
    if (shf_strings_has(&self->unreadable, name))
        return SHF_SKIP;
    shf_error_os(err, EACCES, "cannot open");
    shf_error_locate(err, path_of(self, name), -1, NULL);
    SHF_TRY(shf_apply_error_policy(self->base.context, SHF_LOSS_SHARD, err));
    SHF_TRY(shf_strings_add(&self->unreadable, name, strlen(name), err));
    return SHF_SKIP;
}

static shf_status add_candidate(watcher *self, const char *name, bool complete, shf_error *err) {
    struct stat info = {0};
    if (!self->pending.random && stat(path_of(self, name), &info) != 0)
        return shf_buf_check(&self->path, err);
    return shf_pending_files_add(&self->pending, name, shf_nanoseconds(info.st_mtim), complete)
               ? SHF_OK
               : shf_error_nomem(err);
}

static shf_status visit(const char *name, void *user, shf_error *err) {
    watcher *self = user;
    long pid;
    char own[256] = "";
    size_t length = shf_claim_parse(name, &pid);
    if (!pid) {
        bool wanted = self->refills_pending && is_shard(self, name);
        return wanted ? add_candidate(self, name, false, err) : SHF_OK;
    }
    memcpy(own, name, shf_min(length, sizeof own - 1));
    if (!is_shard(self, own))
        return SHF_OK;
    if (shf_claim_recover(path_of(self, name))) {
        shf_quote quote;
        shf_warn(self->base.context, SHF_OK,
                 "put '%s' back in the queue, since its reader has died; samples from it may be "
                 "delivered again",
                 shf_quoted(&quote, name));
        self->stale = true;
    } else if (self->shares_claims && shf_random_below(self->pending.key, self->pending.draws++,
                                                       ++self->live_claims) == 0) {
        shf_buf_set(&self->live_claim, name);
    }
    SHF_TRY(shf_buf_check(&self->live_claim, err));
    return shf_buf_check(&self->path, err);
}

static uint64_t claims_held(const watcher *self) {
    return self->claims->refcount - 1;
}

/* In resample mode the list is used up before it is made again, so each shard gets its turn. */
static shf_status scan(watcher *self, shf_error *err) {
    uint64_t start = shf_now();
    self->refills_pending = self->claims->mode != SHF_MODE_RESAMPLE || !self->pending.count;
    if (self->refills_pending) {
        shf_pending_files_clear(&self->pending);
        self->stale = self->needs_retry = false;
    }
    self->live_claims = 0;
    shf_status status = shf_directory_visit(self->source->path.data, visit, self, err);
    if (self->refills_pending)
        self->shard_count = self->pending.count + shf_max(claims_held(self), self->live_claims);
    self->scanned_at = shf_now();
    self->scan_cost = self->scanned_at - start;
    return status;
}

static uint64_t next_scan_at(const watcher *self) {
    uint64_t poll = self->base.context->config->poll;
    poll = poll == SHF_UNSET ? SHF_SECOND : poll;
    if (self->needs_retry && !self->pending.count)
        poll = shf_min(poll, RETRY_AFTER);
    return self->scanned_at + shf_max(poll, SCAN_SHARE * self->scan_cost);
}

static shf_status take_events(watcher *self, shf_error *err) {
    _Alignas(struct inotify_event) char buffer[16384];
    ssize_t got;
    while (self->events >= 0 && (got = read(self->events, buffer, sizeof buffer)) > 0)
        for (char *at = buffer; at < buffer + got;) {
            const struct inotify_event *event = (const void *)at;
            at += sizeof *event + event->len;
            if (event->len && !self->shares_claims && !is_shard(self, event->name))
                continue;
            if (!event->len || self->claims->mode == SHF_MODE_RESAMPLE)
                self->stale = true; /* an event without a name reports an overflow */
            else
                SHF_TRY(add_candidate(self, event->name, event->mask & IN_MOVED_TO, err));
        }
    return SHF_OK;
}

/* Whether the archive stops short, as it does while it is being written. */
static bool is_unfinished(shf_context *context, const char *path) {
    shf_io io = shf_io_of(context);
    shf_archive *archive;
    shf_error error;
    shf_status status = shf_archive_open(&archive, &io, path, &error);
    while (!status)
        status = archive->ops->next(archive, &error);
    bool unfilled = archive && archive->suspect;
    shf_archive_close(archive);
    return status == SHF_ERR_TRUNCATED || unfilled;
}

/* A file that stops short has the time `settle` to grow. Then it is read, and found damaged. */
static bool is_being_written(watcher *self, const shf_candidate *candidate, const char *path,
                             int fd, const struct stat *info) {
    shf_context *context = self->base.context;
    shf_writers writers = shf_find_writers(fd);
    if (writers == SHF_HAS_WRITER)
        return true;
    uint64_t now = shf_wall_time(), modified = shf_nanoseconds(info->st_mtim);
    uint64_t age = shf_max(now, modified) - shf_min(now, modified); /* clocks may differ */
    uint64_t settle = context->config->settle;
    if (settle == SHF_UNSET && writers == SHF_NO_WRITER && !shf_may_be_on_network(fd)) {
        if (info->st_size || age >= TIME_TO_OPEN)
            return false;
        (void)shf_cancel_sleep(&context->cancel, TIME_TO_OPEN - age, NULL);
        return shf_find_writers(fd) == SHF_HAS_WRITER;
    }
    settle = settle == SHF_UNSET ? AUTO_SETTLE : settle;
    return !candidate->complete && age < settle && is_unfinished(context, path);
}

static shf_shard *make_shard(const watcher *self, const char *name) {
    const shf_context *context = self->base.context;
    SHF_AUTO_BUF url = {0};
    shf_shard *shard = NULL;
    shf_url_from_path(&url, self->source->shown.data);
    shf_buf_add_path(&url, name);
    uint64_t ordinal =
        self->claimed * shf_reader_count(context->topology) + shf_reader_index(context->topology);
    const shf_watch_setup *setup = &self->source->setup;
    if (!url.failed)
        shf_shard_new(&shard, url.data, self->source->base.first_ordinal + ordinal, NULL);
    if (shard && setup->spec && setup->label(setup->dataset, shard, NULL)) {
        shf_shard_free(shard);
        return NULL;
    }
    return shard;
}

/* Claims the file if it is a complete shard. Returns as shf_claim() does. */
static shf_status try_candidate(watcher *self, const shf_candidate *candidate, void **item,
                                shf_error *err) {
    const char *path = path_of(self, candidate->name);
    shf_shard *shard = make_shard(self, candidate->name);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct stat info;
    shf_status status = SHF_OK;
    if (!shard || !*path)
        status = shf_error_nomem(err);
    else if (fd < 0 && errno == EACCES)
        status = skip_unreadable(self, candidate->name, err);
    else if (fd < 0 && errno != ENOENT && errno != ESTALE)
        status = errno == EWOULDBLOCK ? SHF_AGAIN : shf_error_os(err, errno, "cannot open");
    else if (fd < 0 || fstat(fd, &info) != 0 || !S_ISREG(info.st_mode))
        status = SHF_SKIP;
    else if (is_being_written(self, candidate, path, fd, &info))
        status = SHF_AGAIN;
    else /* a check that was cancelled says nothing about the file */
        status = shf_cancel_check(&self->base.context->cancel, err);
    if (!status)
        status = shf_claim(shard, self->claims, path, fd, err);
    else if (fd >= 0)
        close(fd);
    if (shf_failed(status))
        shf_error_locate(err, shard ? shf_shard_url(shard) : "", -1, NULL);
    if (status)
        shf_shard_free(shard);
    else
        *item = shard;
    return status;
}

/* Returns as shf_claim_share() does. */
static shf_status share_live_claim(watcher *self, void **item, shf_error *err) {
    shf_queue_name name;
    shf_queue_name_parse(&name, self->live_claim.data);
    const char *path = path_of(self, self->live_claim.data);
    shf_shard *shard = make_shard(self, name.own);
    shf_status status =
        shard && *path ? shf_claim_share(shard, self->claims, path, err) : shf_error_nomem(err);
    self->live_claims = 0;
    if (status)
        shf_shard_free(shard);
    else
        *item = shard;
    return shf_located(err, path, status);
}

static void record_claim(watcher *self, shf_shard *shard) {
    bool resampling = self->claims->mode == SHF_MODE_RESAMPLE;
    if (resampling) {
        /* Passes keep a shuffle buffer from filling up with copies of a small directory. */
        if (self->claimed - self->pass_began >= self->shard_count) {
            self->pass++;
            self->pass_began = self->claimed;
        }
        shard->pass = self->pass;
        shard->max_empty_shards = SHF_DRAWS_PER_SHARD * self->shard_count;
    }
    self->claimed++;
    shf_fair_share_spend(&self->fair_share);
    self->stale |= self->events < 0 || resampling;
    if (self->claims->unlocked && !self->warned_of_locks)
        shf_warn(
            self->base.context, SHF_ERR_UNSUPPORTED,
            "this file system has no locks, so the shards of a reader that is killed will stay "
            "claimed; mount it with flock, or rename them back by hand");
    self->warned_of_locks = self->claims->unlocked;
}

static shf_status claim_candidate(watcher *self, void **item, shf_error *err) {
    shf_candidate candidate = shf_pending_files_take(&self->pending);
    shf_status status = try_candidate(self, &candidate, item, err);
    free(candidate.name);
    return status;
}

/* Claims a shard without waiting, or returns SHF_AGAIN. */
static shf_status claim_next(watcher *self, void **item, shf_error *err) {
    SHF_TRY(take_events(self, err));
    bool scan_is_due = shf_now() >= next_scan_at(self);
    for (;;) {
        if (scan_is_due || (self->stale && !self->pending.count))
            SHF_TRY(scan(self, err));
        scan_is_due = false;
        if (!self->pending.count && !self->live_claims)
            return SHF_AGAIN;
        shf_status status = self->pending.count ? claim_candidate(self, item, err)
                                                : share_live_claim(self, item, err);
        if (!status)
            record_claim(self, *item);
        if (!status || shf_failed(status))
            return status;
        self->needs_retry |= status == SHF_AGAIN;
    }
}

/* Returns when to call again. */
static uint64_t warn_if_long(watcher *self, uint64_t began) {
    uint64_t waited = shf_now() - began;
    if (waited >= self->warn_after) {
        shf_queue_warn_of_wait(
            self->base.context, self->source->path.data, &self->source->patterns, waited, "a shard",
            "check that the producers run, and that there is a shard for each reader");
        self->warn_after = 2 * waited;
    }
    return shf_add_capped(began, self->warn_after);
}

/* The stream ends only after a fresh scan has found nothing. */
static shf_status wait_for_shard(watcher *self, void **item, shf_error *err) {
    const shf_config *config = self->base.context->config;
    uint64_t began = shf_now(), deadline = shf_add_capped(began, config->timeout);
    for (;;) {
        bool timed_out = shf_now() >= deadline;
        bool is_last_scan = timed_out || (config->poll == SHF_UNSET && !self->needs_retry);
        self->stale |= is_last_scan;
        shf_status status = claim_next(self, item, err);
        if (status != SHF_AGAIN)
            return status;
        if (self->shares_claims) /* a shard may have changed its name since the scan */
            SHF_TRY(take_events(self, err));
        if (self->stale)
            continue;
        if (timed_out || (is_last_scan && !self->needs_retry))
            return SHF_END;
        if (config->poll == SHF_UNSET && !self->needs_retry)
            continue;
        uint64_t wake = shf_min(warn_if_long(self, began), shf_min(deadline, next_scan_at(self)));
        uint64_t now = shf_now(), until = shf_max(now, wake);
        SHF_TRY(shf_cancel_poll(&self->base.context->cancel,
                                &(struct pollfd){self->events, POLLIN, 0}, 1, until - now, err));
    }
}

static shf_status watcher_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    watcher *self = (watcher *)base;
    int failure = atomic_load(&self->claims->failure);
    if (failure)
        return shf_located(
            err, self->source->shown.data,
            shf_error_os(err, failure, "cannot delete or rename a shard that was read"));
    if (wait == SHF_WAIT_ALWAYS)
        return wait_for_shard(self, item, err);
    /* Each claim keeps a descriptor open, so a buffer must drain before it takes them all. */
    uint64_t held = claims_held(self);
    if (held >= self->max_claims)
        return SHF_AGAIN;
    if (self->readers > 1 && held)
        SHF_TRY(shf_fair_share_check(&self->fair_share, self->source->path.data,
                                     &self->source->patterns, self->readers, held, err));
    return claim_next(self, item, err);
}

static shf_status describe_nothing(shf_mark *mark, json_t *state, shf_error *err) {
    (void)mark;
    (void)state;
    (void)err;
    return SHF_OK;
}

/* The directory is its own state: unfinished shards go back in the queue. */
static shf_mark *watcher_mark(shf_iter *base) {
    static const shf_mark_kind kind = {"watch", describe_nothing, NULL};
    (void)base;
    return shf_mark_first(sizeof(shf_mark), &kind);
}

static shf_status watcher_restore(shf_iter *base, const json_t *state, shf_error *err) {
    (void)base;
    return shf_state_expect(state, "watch", err);
}

static void watcher_clear(shf_iter *base) {
    watcher *self = (watcher *)base;
    if (self->events >= 0)
        close(self->events);
    shf_pending_files_clear(&self->pending);
    shf_buf_free(&self->path);
    shf_buf_free(&self->live_claim);
    shf_strings_free(&self->unreadable);
    shf_claim_state_free(self->claims);
    shf_source_free(&self->source->base);
}

static shf_status start_watching(shf_iter **out, shf_source *source, uint64_t epoch,
                                 shf_error *err) {
    static const shf_iter_ops ops = {.next = watcher_next,
                                     .clear = watcher_clear,
                                     .mark = watcher_mark,
                                     .restore = watcher_restore};
    const shf_config *config = source->context->config;
    (void)epoch;
    shf_claim_state *claims =
        shf_claim_state_new(((watch_source *)source)->setup.mode, source->context->topology);
    watcher *self =
        claims ? shf_iter_create(sizeof *self, &ops, &shf_shard_type, source->context) : NULL;
    if (!self) {
        shf_claim_state_free(claims);
        return shf_error_nomem(err);
    }
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    self->base.from_watched_dir = self->base.only_watched = self->stale = true;
    self->readers = shf_reader_count(source->context->topology);
    self->shares_claims = self->readers > 1 && claims->mode == SHF_MODE_RESAMPLE;
    self->warn_after = config->wait_warning;
    self->source = (watch_source *)shf_source_ref(source);
    self->claims = claims;
    self->max_claims = shf_min(files.rlim_cur / 4, MAX_CLAIMS);
    self->pending.random = config->select == SHF_SELECT_RANDOM;
    self->pending.key = shf_fresh_seed(); /* readers with one seed would all go for the same file */
    self->events = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (self->events >= 0 && inotify_add_watch(self->events, self->source->path.data,
                                               IN_MOVED_TO | IN_CLOSE_WRITE | IN_CREATE) < 0) {
        close(self->events);
        self->events = -1;
    }
    *out = &self->base;
    return SHF_OK;
}

static void watch_clear(shf_source *base) {
    watch_source *self = (watch_source *)base;
    shf_buf_free(&self->shown);
    shf_buf_free(&self->path);
    shf_strings_free(&self->patterns);
    shf_source_free(self->setup.spec);
}

shf_status shf_watch_open(shf_source **out, shf_context *context, const char *path,
                          shf_watch_setup setup, shf_error *err) {
    static const shf_source_ops ops = {.watch = start_watching, .clear = watch_clear};
    if (context->config->resample)
        return shf_fail(err, SHF_ERR_USAGE,
                        "`resample` does not apply to a watched directory; use `mode=resample`");
    watch_source *self = shf_source_create(sizeof *self, &ops, context);
    if (!self)
        return shf_error_nomem(err);
    self->setup = setup;
    self->base.mode = setup.mode;
    if (setup.spec)
        self->base.first_ordinal = shf_source_ref(setup.spec)->count;
    shf_buf_add_text(&self->shown, path);
    shf_status status = shf_buf_check(&self->shown, err);
    if (!status)
        status = shf_path_absolute(&self->path, path, err);
    if (!status)
        status = shf_name_patterns(&self->patterns, context->config, err);
    if (status)
        shf_source_free(&self->base);
    else
        *out = &self->base;
    return status;
}
