/* The simple source: a fixed list of URLs. */
#include "shards/source.h"
#include "util/util.h"

#include <inttypes.h>

typedef struct list_source {
    shf_source base;
    shf_urls urls;
} list_source;

static shf_status list_shard(const shf_source *self, shf_shard *shard, shf_error *err) {
    const shf_urls *urls = &((const list_source *)self)->urls;
    SHF_TRY(shf_urls_get(&shard->urls, urls, shard->ordinal, err));
    SHF_TRY(shf_urls_shard_view(&shard->view, urls, shard->ordinal, err));
    return shf_joins_attach(&shard->view, &self->joins, shard->ordinal, self->context->config, err);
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

shf_status shf_list_open(shf_source **out, shf_context *context, shf_urls *urls, shf_error *err) {
    static const shf_source_ops ops = {
        .shard = list_shard, .pick = list_pick, .clear = list_clear, .info = list_info};
    list_source *list = shf_source_create(sizeof *list, &ops, context);
    if (!list)
        return shf_error_nomem(err);
    shf_status status = shf_joins_add_option(&list->base.joins, context, urls->count, err);
    if (status) {
        shf_source_free(&list->base);
        return status;
    }
    uint64_t max_urls = context->config->max_urls;
    if (urls->count > max_urls)
        shf_warn(context, SHF_ERR_LIMIT,
                 "`max-urls` keeps only the first %" PRIu64 " of %" PRIu64 " shards", max_urls,
                 urls->count);
    list->base.counted = urls->count && urls->counted == urls->count;
    list->base.count = list->base.picks = shf_min(urls->count, max_urls);
    list->urls = *urls;
    *urls = (shf_urls){0};
    *out = &list->base;
    return SHF_OK;
}
