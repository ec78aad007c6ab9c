/* Counts a shared directory's shards in each state, and finds who holds the claimed ones. */
#include "shards/watch/queue.h"

#include "io/url.h"
#include "shards/patterns/glob.h"
#include "shards/watch/claim.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { STATES = SHF_QUEUE_BAD + 1, OWNERS_IN_WARNING = 4 };

struct shf_queue {
    shf_queue_total totals[STATES];
    char oldest_names[STATES][256];
    shf_queue_claim *claims;
    size_t count, capacity;
    shf_strings texts; /* that the claims point to */
};

typedef struct listing {
    shf_queue *queue;
    const char *folder;
    const shf_strings *patterns;
    uint64_t now;
} listing;

void shf_queue_name_parse(shf_queue_name *out, const char *name) {
    size_t length = shf_claim_parse(name, &out->pid);
    if (!length)
        out->state = SHF_QUEUE_WAITING;
    else if (out->pid)
        out->state = SHF_QUEUE_CLAIMED;
    else
        out->state = shf_ends_with(name, "._bad_") ? SHF_QUEUE_BAD : SHF_QUEUE_DONE;
    snprintf(out->own, sizeof out->own, "%.*s", (int)(length ? length : strlen(name)), name);
    memcpy(out->plain, out->own, sizeof out->plain);
    shf_claim_untag(out->plain);
}

bool shf_queue_name_matches(const shf_queue_name *name, const shf_strings *patterns) {
    return shf_name_matches(patterns, name->own) || shf_name_matches(patterns, name->plain);
}

const char *shf_queue_state_name(shf_queue_state state) {
    static const char *const names[STATES] = {"waiting", "claimed", "done", "bad"};
    return (size_t)state < STATES ? names[state] : NULL;
}

static double seconds_since(const listing *self, struct timespec time) {
    return (double)(self->now - shf_min(self->now, shf_nanoseconds(time))) / (double)SHF_SECOND;
}

static shf_status add_claim(listing *self, const shf_queue_name *name, const char *path,
                            const struct stat *info, shf_error *err) {
    shf_queue *queue = self->queue;
    char owner[SHF_OWNER_SIZE];
    shf_claim_owner(owner, path);
    if (!shf_array_reserve(&queue->claims, &queue->capacity, queue->count + 1,
                           sizeof *queue->claims))
        return shf_error_nomem(err);
    size_t first_text = queue->texts.count;
    SHF_TRY(shf_strings_add(&queue->texts, name->own, strlen(name->own), err));
    SHF_TRY(shf_strings_add(&queue->texts, owner, strlen(owner), err));
    queue->claims[queue->count++] = (shf_queue_claim){.name = queue->texts.items[first_text],
                                                      .owner = queue->texts.items[first_text + 1],
                                                      .pid = name->pid,
                                                      .alive = !shf_claim_is_dead(path),
                                                      .bytes = (uint64_t)info->st_size,
                                                      .age = seconds_since(self, info->st_ctim)};
    return SHF_OK;
}

static shf_status add_file(const char *file_name, void *user, shf_error *err) {
    listing *self = user;
    SHF_AUTO_BUF path = {0};
    shf_queue_name name;
    struct stat info;
    shf_queue_name_parse(&name, file_name);
    if (!shf_queue_name_matches(&name, self->patterns))
        return SHF_OK;
    shf_buf_set(&path, self->folder);
    shf_buf_add_path(&path, file_name);
    SHF_TRY(shf_buf_check(&path, err));
    if (stat(path.data, &info) != 0 || !S_ISREG(info.st_mode))
        return SHF_OK;
    shf_queue_total *total = &self->queue->totals[name.state];
    double age = seconds_since(self, info.st_mtim);
    if (!total->shards || age > total->oldest_age) {
        total->oldest_age = age;
        memcpy(self->queue->oldest_names[name.state], name.own, sizeof name.own);
    }
    total->shards++;
    total->bytes += (uint64_t)info.st_size;
    return name.state == SHF_QUEUE_CLAIMED ? add_claim(self, &name, path.data, &info, err) : SHF_OK;
}

static int compare_owners(const shf_queue_claim *first, const shf_queue_claim *second) {
    int order = strverscmp(first->owner, second->owner);
    return order ? order : shf_compare((uint64_t)first->pid, (uint64_t)second->pid);
}

static int compare_claims(const void *a, const void *b) {
    const shf_queue_claim *first = a, *second = b;
    int order = compare_owners(first, second);
    return order ? order : strcmp(first->name, second->name);
}

static shf_status list_queue(shf_queue **out, const char *folder, const shf_strings *patterns,
                             shf_error *err) {
    shf_queue *queue = calloc(1, sizeof *queue);
    if (!queue)
        return shf_error_nomem(err);
    for (size_t state = 0; state < STATES; state++)
        queue->totals[state].oldest_name = queue->oldest_names[state];
    listing self = {queue, folder, patterns, shf_wall_time()};
    shf_status status = shf_directory_visit(folder, add_file, &self, err);
    if (queue->count)
        qsort(queue->claims, queue->count, sizeof *queue->claims, compare_claims);
    if (status)
        shf_queue_free(queue);
    else
        *out = queue;
    return status;
}

shf_status shf_queue_list(shf_queue **out, shf_context *context, const char *path, shf_error *err) {
    SHF_AUTO_STRINGS patterns = {0};
    SHF_AUTO_BUF folder = {0};
    shf_error own;
    err = err ? err : &own;
    *out = NULL;
    SHF_TRY(shf_context_check(context, err));
    if (!shf_url_is_local(path))
        return shf_fail_at(err, path, SHF_ERR_USAGE, "a queue is a local directory; name one");
    SHF_TRY(shf_url_to_path(&folder, path, err));
    SHF_TRY(shf_name_patterns(&patterns, context->config, err));
    return list_queue(out, shf_buf_text(&folder), &patterns, err);
}

void shf_queue_free(shf_queue *queue) {
    if (!queue)
        return;
    shf_strings_free(&queue->texts);
    free(queue->claims);
    free(queue);
}

const shf_queue_total *shf_queue_total_of(const shf_queue *queue, shf_queue_state state) {
    return (size_t)state < STATES ? &queue->totals[state] : NULL;
}

const shf_queue_claim *shf_queue_claim_at(const shf_queue *queue, size_t index) {
    return index < queue->count ? &queue->claims[index] : NULL;
}

static void add_owners(shf_error *warning, const shf_queue *queue) {
    const shf_queue_claim *claims = queue->claims;
    size_t first = 0;
    for (size_t owners = 0; first < queue->count && owners < OWNERS_IN_WARNING; owners++) {
        size_t end = first + 1;
        shf_quote owner, name;
        while (end < queue->count && compare_owners(&claims[first], &claims[end]) == 0)
            end++;
        shf_error_append(warning, "%s process %" PRId64 "%s%.48s%s holds '%.48s'",
                         first ? "," : ":", claims[first].pid, *claims[first].owner ? " " : "",
                         shf_quoted(&owner, claims[first].owner),
                         claims[first].alive ? "" : " (dead)",
                         shf_quoted(&name, claims[first].name));
        if (end - first > 1)
            shf_error_append(warning, " and %zu more", end - first - 1);
        first = end;
    }
    if (first < queue->count)
        shf_error_append(warning, ", and `shardfeed status` shows the rest");
}

void shf_queue_warn_of_wait(shf_context *context, const char *path, const shf_strings *patterns,
                            uint64_t waited, const char *awaited, const char *advice) {
    shf_queue *queue = NULL;
    shf_error warning, ignored;
    shf_error_set(&warning, SHF_ERR_EMPTY, "waited %.1f s for %s",
                  (double)waited / (double)SHF_SECOND, awaited);
    if (list_queue(&queue, path, patterns, &ignored) == SHF_OK && queue) {
        shf_error_append(&warning, "; there are %" PRIu64 " waiting and %zu claimed",
                         queue->totals[SHF_QUEUE_WAITING].shards, queue->count);
        add_owners(&warning, queue);
    }
    shf_error_append(&warning, "; %s", advice);
    shf_error_locate(&warning, path, -1, NULL);
    shf_warn_about(context, &warning);
    shf_queue_free(queue);
}
