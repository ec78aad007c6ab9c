/* The options that choose and rename members: `fields`, `include`, `exclude` and `rename`. */
#pragma once

#include "core/options/config.h"
#include "data/sample.h"

/* Immutable once it is set up, so threads can share it. */
typedef struct shf_selector {
    struct shf_path_rule *rules;
    size_t rule_count;
    bool renames;
    shf_strings names;  /* every alternative of every field, in order */
    size_t *positions;  /* for each name, its field's position in a sample */
    size_t field_count; /* 0 keeps all fields */

    /* See shf_selector_defer(). */
    bool defers;
    shf_strings more_names;
    bool keeps_all;       /* in place of `more_names` */
    bool keeps_only_more; /* for a user who needs no other field */

    /* For a spec's dataset: the indexes, in the context's `dataset_conditions`, of those that it
     * has. */
    const size_t *conditions;
    size_t condition_count;
} shf_selector;

/* Call shf_selector_destroy() even if this fails. */
shf_status shf_selector_init(shf_selector *selector, const shf_config *config, shf_error *err);

/* The same for several sets of rules, each of which sees what the one before has left. */
shf_status shf_selector_init_layers(shf_selector *selector, shf_options *const *layers,
                                    size_t count, const char *fields, shf_error *err);
void shf_selector_destroy(shf_selector *selector);

/* One thread's working space. Zeroed, it is ready. */
typedef struct shf_select_scratch {
    void *match;      /* PCRE2's match data */
    shf_buf names[2]; /* each `rename` rule reads from one, and writes to the other */
} shf_select_scratch;

void shf_select_scratch_free(shf_select_scratch *scratch);

/* Applies `rename`, which may point `*name` into the scratch, then `include` and `exclude`. Returns
 * SHF_SKIP for a member that they leave out. */
shf_status shf_selector_apply(const shf_selector *selector, shf_select_scratch *scratch,
                              const char **name, size_t *length, shf_error *err);

/* Whether `fields` is absent, or names this field. */
bool shf_selector_wants(const shf_selector *selector, const char *field);

/* Has readers keep `more_names` too, and leave it to the user to call shf_selector_narrow(). */
shf_status shf_selector_defer(shf_selector *selector, const shf_strings *more_names,
                              shf_error *err);

/* Whether a reader keeps the field PREFIX.FIELD, or FIELD if `prefix` is "". */
bool shf_selector_keeps(const shf_selector *selector, const char *prefix, const char *field);

/* Applies `fields` to a sample that has not been decoded. A missing field is SHF_ERR_FIELD. */
shf_status shf_selector_narrow(const shf_selector *selector, shf_sample *sample, shf_error *err);

/* Appends the alternatives of one of `fields`, as in "jpg;png". */
void shf_selector_describe_field(shf_buf *out, const shf_selector *selector, size_t position);
