/* Passes a notice from any thread to the caller's. */
#include "core/context.h"

void shf_notice_post(shf_context *context, const shf_error *warning) {
    pthread_mutex_lock(&context->notice.lock);
    context->notice.warning = *warning;
    context->notice.is_pending = true;
    pthread_mutex_unlock(&context->notice.lock);
}

void shf_notice_deliver(shf_context *context) {
    if (!context->notice.is_pending || shf_is_library_thread())
        return;
    pthread_mutex_lock(&context->notice.lock);
    shf_error warning = context->notice.warning;
    context->notice.is_pending = false;
    pthread_mutex_unlock(&context->notice.lock);
    shf_warn_about(context, &warning);
}

static void deliver(void *context) {
    shf_notice_deliver(context);
}

void shf_notice_deliver_during_waits(shf_context *context, shf_thread_pool *pool) {
    pool->on_long_wait = deliver;
    pool->on_long_wait_user = context;
}
