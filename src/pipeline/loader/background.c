/* Runs a loader's background thread, or where there can be none, looks ahead on the caller's. */
#include "pipeline/loader/background.h"

#include "core/deferred.h"
#include "index/shard_table.h"
#include "util/util.h"

#include <stdlib.h>

/* The thread polls, so that neither a busy caller nor a reading thread has to wake it. Its pauses
 * grow with the time for which it has waited. */
#define MIN_PAUSE (2 * SHF_MILLISECOND)
#define MAX_PAUSE (100 * SHF_MILLISECOND)
enum { WAIT_OVER_PAUSE = 32 };

/* With this many warnings queued, the thread leaves the rest to the caller. */
enum { MAX_MESSAGES = 256 };

struct shf_background {
    atomic_uint refcount;
    unsigned fork_generation;
    pthread_mutex_t lock; /* recursive; guards the rest, and the loader's chain */
    pthread_cond_t wake;
    shf_loader *loader;
    pthread_t thread;
    bool has_thread, stopping;
    bool is_idle;          /* the thread has nothing to do until the next call */
    uint64_t calls;        /* for a batch */
    shf_deferred deferred; /* by the loader's chain */

    shf_chain next;             /* of the next epoch, unless `next.last` is NULL */
    shf_deferred next_deferred; /* by that chain, until its first batch is asked for */
    bool next_failed;
    bool next_taken;          /* it is now the loader's chain, and has not been asked yet */
    unsigned warnings_before; /* the plan's one-time warnings from before it was built */
};

bool shf_background_is_usable(const shf_background *self) {
    return self && !shf_is_from_parent(self->fork_generation);
}

shf_status shf_background_new(shf_background **out, shf_loader *loader, shf_error *err) {
    *out = NULL;
    if (!shf_config_batches(loader->context->config) || !shf_context_works_ahead(loader->context))
        return SHF_OK;
    shf_background *self = *out = calloc(1, sizeof *self);
    if (!self)
        return shf_error_nomem(err);
    atomic_init(&self->refcount, 1);
    self->fork_generation = shf_fork_generation();
    self->loader = loader;
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&self->lock, &attributes);
    pthread_mutexattr_destroy(&attributes);
    pthread_cond_init(&self->wake, NULL);
    return SHF_OK;
}

shf_background *shf_background_ref(shf_background *self) {
    if (self)
        self->refcount++;
    return self;
}

void shf_background_free(shf_background *self) {
    if (!shf_background_is_usable(self) || --self->refcount)
        return;
    pthread_cond_destroy(&self->wake);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

shf_background *shf_background_lock(shf_background *self) {
    if (!shf_background_is_usable(self))
        return NULL;
    pthread_mutex_lock(&self->lock);
    return self;
}

void shf_background_unlock(shf_background *self) {
    if (shf_background_is_usable(self))
        pthread_mutex_unlock(&self->lock);
}

/* A filter, an early map and an error callback run on the caller's thread, and files in a watched
 * directory are claimed and released only during the caller's calls. */
static bool only_caller_may_pull(const shf_loader *loader) {
    return loader->callbacks.filter || loader->callbacks.early_map.finish ||
           loader->context->config->error_callback || loader->chain.stream->from_watched_dir;
}

/* Adding the user's stages calls the user, and a named pipe's data would be lost if the next epoch
 * never began. */
static bool may_start_next_epoch(const shf_background *self) {
    const shf_loader *loader = self->loader;
    return !self->next_failed && !loader->callbacks.add_stages && !loader->context->has_read_pipe;
}

/* Returns whether more of those samples may come later. */
static bool start_next_epoch(shf_background *self, uint64_t samples) {
    shf_loader *loader = self->loader;
    shf_defer_to(&self->next_deferred);
    if (!self->next.last) {
        if (loader->plan)
            self->warnings_before = loader->plan->shard_table->warnings_given;
        self->next_failed = shf_chain_build(&self->next, loader, loader->epoch + 1, NULL) != SHF_OK;
        if (self->next_failed)
            return false;
        shf_iter_connect(self->next.last, (shf_consumer){.frees_in_order = true});
    }
    shf_ahead ahead = {.samples = samples, .holds_map = true};
    shf_status status = shf_iter_look_ahead(self->next.stream, &ahead);
    self->next_failed = shf_failed(status);
    return status == SHF_AGAIN;
}

/* Returns whether there may be more to do before the caller comes back. */
static bool work(shf_background *self) {
    const shf_loader *loader = self->loader;
    uint64_t batch = loader->batch_size;
    if (!loader->started || !loader->chain.stream->decodes_ahead || only_caller_may_pull(loader) ||
        shf_failed(loader->chain.last->final_status) ||
        self->deferred.messages + self->next_deferred.messages >= MAX_MESSAGES)
        return false;
    shf_ahead ahead = {.samples = shf_samples_ahead(batch)};
    shf_defer_to(&self->deferred);
    shf_status status = shf_iter_look_ahead(loader->chain.stream, &ahead);
    bool has_more = status == SHF_AGAIN;
    uint64_t in_whole_batches = ahead.left - ahead.left % batch;
    if (status == SHF_END && in_whole_batches < ahead.samples && may_start_next_epoch(self))
        has_more = start_next_epoch(self, ahead.samples - in_whole_batches);
    shf_defer_to(NULL);
    return has_more;
}

static void pause_for(shf_background *self, uint64_t nanoseconds) {
    uint64_t until = shf_wall_time() + nanoseconds;
    struct timespec deadline = {(time_t)(until / SHF_SECOND), (long)(until % SHF_SECOND)};
    pthread_cond_timedwait(&self->wake, &self->lock, &deadline);
}

/* The caller counts as away once a whole pause has passed without a call. */
static void *run(void *argument) {
    shf_background *self = argument;
    uint64_t waited = 0;
    pthread_mutex_lock(&self->lock);
    while (!self->stopping) {
        uint64_t calls = self->calls;
        uint64_t pause = shf_min(shf_max(waited / WAIT_OVER_PAUSE, MIN_PAUSE), MAX_PAUSE);
        pause_for(self, pause);
        waited = calls == self->calls ? waited + pause : 0;
        self->is_idle = waited && !self->stopping && !work(self);
        while (self->is_idle && !self->stopping) {
            pthread_cond_wait(&self->wake, &self->lock);
            waited = 0;
        }
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

/* The plan's one-time warnings that only the next epoch has met are due again. */
static void drop_next_epoch(shf_background *self) {
    if ((self->next.last || self->next_taken) && self->loader->plan && self->next_deferred.messages)
        self->loader->plan->shard_table->warnings_given = self->warnings_before;
    shf_chain_free(&self->next);
    self->next_failed = self->next_taken = false;
    shf_deferred_discard(&self->next_deferred);
}

void shf_background_stop(shf_background *self) {
    if (!self)
        return;
    pthread_mutex_lock(&self->lock);
    self->stopping = true;
    pthread_cond_signal(&self->wake);
    pthread_mutex_unlock(&self->lock);
    if (self->has_thread)
        pthread_join(self->thread, NULL);
    shf_deferred_deliver(&self->deferred, self->loader->context);
    drop_next_epoch(self);
}

void shf_background_before_batch(shf_background *self) {
    if (!shf_background_is_usable(self) || !self->has_thread)
        return;
    self->calls++;
    if (self->is_idle)
        pthread_cond_signal(&self->wake);
    self->is_idle = false;
    shf_deferred_deliver(&self->deferred, self->loader->context);
    if (self->next_taken)
        shf_deferred_deliver(&self->next_deferred, self->loader->context);
    self->next_taken = false;
}

/* Without the thread, the caller waits for the reads that it would wait for two calls later. */
void shf_background_after_batch(shf_background *self) {
    if (!self || !self->loader->chain.stream->decodes_ahead)
        return;
    const shf_loader *loader = self->loader;
    bool uses_thread = !only_caller_may_pull(loader);
    if (uses_thread && !self->has_thread)
        self->has_thread = shf_thread_start(&self->thread, run, self) == 0;
    if (uses_thread && self->has_thread)
        return;
    shf_ahead ahead = {.samples = shf_samples_ahead(loader->batch_size),
                       .wait = SHF_WAIT_FOR_STORAGE};
    loader->context->depth++;
    (void)shf_iter_look_ahead(loader->chain.stream, &ahead);
    loader->context->depth--;
}

/* A chain that has failed is built again, since the fault may have passed. So is one whose errors
 * may now add up to more than `max-errors`, so that it stops at the right one. */
bool shf_background_take_chain(shf_chain *out, shf_background *self, uint64_t epoch) {
    if (!shf_background_is_usable(self) || !self->next.last || self->next.epoch != epoch ||
        self->next_failed)
        return false;
    const shf_context *context = self->loader->context;
    uint64_t errors = context->errors + self->deferred.errors + self->next_deferred.errors;
    if (errors > context->config->max_errors || shf_cancel_fired(&context->cancel))
        return false;
    *out = self->next;
    return true;
}

void shf_background_before_new_chain(shf_background *self, const shf_chain *successor) {
    if (!self)
        return;
    shf_deferred_deliver(&self->deferred, self->loader->context);
    if (successor->last == self->next.last) {
        self->next = (shf_chain){0};
        self->next_taken = true;
    } else {
        drop_next_epoch(self);
    }
}
