/* Options, by name. One table serves C, the command line and the reference in docs/options.md. */
#ifndef SHARDFEED_OPTIONS_H
#define SHARDFEED_OPTIONS_H

#include <shardfeed/error.h>

/* Not thread-safe while it is being changed. Whatever takes options copies them. */
typedef struct shf_options shf_options;

/* `settings` is NULL, or a NULL-terminated list such as {"batch-size=64", "repeat", NULL}. */
SHF_API shf_status shf_options_new(shf_options **out, const char *const *settings, shf_error *err);
SHF_API void shf_options_free(shf_options *options);

/* Checks `value` and sets it. "batch_size" is the same name as "batch-size". A list option gains
 * an item with each call; a NULL value restores the default. On failure nothing changes. */
SHF_API shf_status shf_options_set(shf_options *options, const char *name, const char *value,
                                   shf_error *err);
SHF_API shf_status shf_options_set_number(shf_options *options, const char *name, uint64_t value,
                                          shf_error *err);

/* The text that was last set for `name` (lent), or NULL if none was. */
SHF_API const char *shf_options_get(const shf_options *options, const char *name);

/* The value in force for an option that is not text: a number, nanoseconds, the position of a
 * choice, or 0 or 1. A word such as "auto" or "none" in place of a number is UINT64_MAX. */
SHF_API uint64_t shf_options_get_number(const shf_options *options, const char *name);

/* Without a callback, warnings are only counted. */
SHF_API void shf_options_on_warning(shf_options *options, shf_warning_fn callback, void *user);

/* Has `callback` decide in place of `on-error`, or with NULL no longer. What it skips is counted,
 * towards `max-errors` too, and gives no warning. */
SHF_API void shf_options_on_error(shf_options *options, shf_error_fn callback, void *user);

/* Only the library makes these. */
typedef struct shf_option_info {
    const char *name;
    const char *group;
    const char *value;         /* "N", "BYTES", "none|window", ...; NULL for a switch */
    const char *default_value; /* or "" */
    const char *help;
} shf_option_info;

/* Row `index` of the table, or NULL past its end. The rows are static. */
SHF_API const shf_option_info *shf_option_at(size_t index);

/* The row for `name`. If there is none, the error suggests the nearest name. */
SHF_API shf_status shf_option_find(const shf_option_info **out, const char *name, shf_error *err);

/* Has a spec set only the options that `accepts` returns true for. If it refuses `mode`, a spec's
 * watched directories are left out, with a warning. NULL accepts all. */
typedef bool (*shf_option_filter_fn)(const shf_option_info *option, void *user);
SHF_API void shf_options_filter_spec(shf_options *options, shf_option_filter_fn accepts,
                                     void *user);

#endif
