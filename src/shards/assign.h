/* Assigns a source's shards to one reader: a rank, or a DataLoader worker of a rank. */
#pragma once

#include "shards/source.h"

typedef struct shf_assign_rules {
    bool endless; /* pass after pass */
    bool even;    /* readers share the shards that are left over, so that all get as much */
} shf_assign_rules;

static inline shf_assign_rules shf_assign_rules_of(const shf_config *config) {
    return (shf_assign_rules){shf_config_endless(config), config->epoch_size != SHF_UNSET};
}

/* shf_source_deal(), with rules that the options do not decide. */
shf_status shf_assign_shards(shf_iter **out, shf_source *source, uint64_t epoch,
                             shf_assign_rules rules, shf_error *err);

/* How many shards reader number `reader` opens in the first pass. */
uint64_t shf_assigned_shard_count(shf_source *source, shf_assign_rules rules, uint64_t reader,
                                  uint64_t readers);

/* An error if there are several ranks. */
shf_status shf_check_single_node(const shf_context *context, shf_error *err);

/* Follows `empty-check` for `problem`: returns it as the error, or warns and returns SHF_OK. */
shf_status shf_check_empty(shf_context *context, const shf_error *problem, shf_error *err);
