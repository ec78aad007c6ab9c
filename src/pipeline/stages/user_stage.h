/* What the library needs to know of users' own stages. */
#pragma once

#include "core/iter.h"

#include <shardfeed/stages.h>

/* Calls `add_stages`, which may be NULL, and checks that the chain still yields samples. */
shf_status shf_add_user_stages(shf_iter **iter, shf_stages_fn add_stages, uint64_t epoch,
                               void *user, shf_error *err);

/* An error unless every user's stage in the chain says that it has no state of its own. */
shf_status shf_check_user_stages_stateless(const shf_iter *iter, shf_error *err);
