/* Pairs shards with their side-cars, by their places in the two lists. */
#include "shards/joins.h"

#include "util/text/text.h"

#include <inttypes.h>
#include <stdlib.h>

shf_status shf_joins_add(shf_join **out, shf_joins *joins, const char **text, shf_error *err) {
    const char *end = *text;
    while (shf_is_letter(*end) || shf_is_digit(*end) || *end == '_')
        end++;
    if (!shf_array_reserve(&joins->items, &joins->capacity, joins->count + 1, sizeof(shf_join)))
        return shf_error_nomem(err);
    shf_buf name = {0};
    if (*end == '=') {
        shf_buf_add_lower(&name, *text, (size_t)(end - *text));
        *text = end + 1;
    }
    shf_buf_add(&name, "", 0);
    *out = &joins->items[joins->count++];
    **out = (shf_join){.name = name.data, .urls.lists_sidecars = true};
    return shf_buf_check(&name, err);
}

shf_status shf_join_check_count(const shf_join *join, uint64_t shards, shf_error *err) {
    if (join->urls.count == shards)
        return SHF_OK;
    return shf_fail(err, SHF_ERR_USAGE,
                    "`join` names %" PRIu64 " side-cars for %" PRIu64
                    " shards; it needs one for each shard, in the shards' order. Split a file that "
                    "covers several shards, or name it once for each",
                    join->urls.count, shards);
}

shf_status shf_joins_add_option(shf_joins *joins, shf_context *context, uint64_t shards,
                                shf_error *err) {
    const shf_strings *values = context->config->join;
    for (size_t i = 0; i < values->count; i++) {
        SHF_AUTO_STRINGS patterns = {0};
        const char *text = values->items[i];
        shf_join *join;
        SHF_TRY(shf_joins_add(&join, joins, &text, err));
        SHF_TRY(shf_split_source(&patterns, text, err));
        for (size_t j = 0; j < patterns.count; j++)
            SHF_TRY(shf_urls_add(&join->urls, context, patterns.items[j], err));
        SHF_TRY(shf_located(err, text, shf_join_check_count(join, shards, err)));
    }
    return SHF_OK;
}

shf_status shf_joins_attach(shf_shard_view **view, const shf_joins *joins, uint64_t index,
                            const shf_config *config, shf_error *err) {
    const char *key_member = strcmp(config->join_key, "auto") == 0 ? "" : config->join_key;
    for (size_t i = 0; i < joins->count; i++) {
        const shf_join *join = &joins->items[i];
        SHF_AUTO_BUF offsets = {0};
        shf_shard_info info;
        shf_sidecar *added;
        shf_urls_shard_info(&join->urls, index, &info, &offsets);
        SHF_TRY(shf_buf_check(&offsets, err));
        SHF_TRY(shf_shard_view_add_sidecar(&added, view, shf_buf_text(&offsets), join->name,
                                           key_member, err));
        added->is_optional = config->join_missing == SHF_JOIN_MISSING_ABSENT;
        SHF_TRY(shf_urls_get(&added->urls, &join->urls, index, err));
    }
    return SHF_OK;
}

void shf_joins_free(shf_joins *joins) {
    for (size_t i = 0; i < joins->count; i++) {
        free(joins->items[i].name);
        shf_urls_free(&joins->items[i].urls);
    }
    free(joins->items);
}
