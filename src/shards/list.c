/* The simple source: a fixed list of URLs. */
#include "shards/patterns/urls.h"
#include "shards/source.h"

#include <inttypes.h>

typedef struct list_source {
    shf_source base;
    shf_urls urls;
} list_source;

static shf_status list_shard(const shf_source *self, shf_shard *shard, shf_error *err) {
    shf_buf url = {0};
    shf_urls_get(&url, &((const list_source *)self)->urls, shard->ordinal);
    shf_status status = shf_buf_check(&url, err);
    if (!status)
        status = shf_strings_add(&shard->urls, shf_buf_text(&url), url.size, err);
    shf_buf_free(&url);
    return status;
}

static uint64_t list_pick(const shf_source *self, shf_round round, uint64_t position) {
    const shf_config *config = self->context->config;
    /* An endless stream's epochs must not all begin with the same shards. */
    if (config->shuffle == SHF_SHUFFLE_NONE && !round.pass &&
        (!round.epoch || !shf_config_endless(config)))
        return position;
    return shf_round_permute(self->context, round, position, self->count);
}

static void list_clear(shf_source *self) {
    shf_urls_free(&((list_source *)self)->urls);
}

static bool list_info(const shf_source *self, uint64_t ordinal, shf_shard_info *out,
                      shf_buf *offsets) {
    return shf_urls_shard_info(&((const list_source *)self)->urls, ordinal, out, offsets);
}

static list_source *list_new(shf_context *context) {
    static const shf_source_ops ops = {list_shard, list_pick, NULL, NULL, list_clear, list_info};
    return shf_source_create(sizeof(list_source), &ops, context);
}

/* Hands over a list whose filling gave `status`. */
static shf_status finish(shf_source **out, list_source *list, shf_status status) {
    if (status) {
        shf_source_free((shf_source *)list);
        return status;
    }
    shf_context *context = list->base.context;
    list->base.counted = list->urls.count && list->urls.counted == list->urls.count;
    uint64_t count = list->urls.count, max_urls = context->config->max_urls;
    if (count > max_urls)
        shf_warn(context, SHF_ERR_LIMIT,
                 "`max-urls` keeps only the first %" PRIu64 " of %" PRIu64 " shards", max_urls,
                 count);
    list->base.count = list->base.picks = count > max_urls ? max_urls : count;
    *out = &list->base;
    return SHF_OK;
}

shf_status shf_list_open(shf_source **out, shf_context *context, const shf_strings *patterns,
                         shf_error *err) {
    list_source *list = list_new(context);
    shf_status status = list ? SHF_OK : shf_error_nomem(err);
    for (size_t i = 0; i < patterns->count && !status; i++)
        status = shf_urls_add(&list->urls, context, patterns->items[i], err);
    return finish(out, list, status);
}

shf_status shf_list_open_manifest(shf_source **out, shf_context *context, const char *url,
                                  shf_buf *text, shf_error *err) {
    list_source *list = list_new(context);
    return finish(out, list,
                  list ? shf_urls_add_manifest(&list->urls, context, url, text, err)
                       : shf_error_nomem(err));
}
