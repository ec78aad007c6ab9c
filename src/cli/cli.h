/* What the commands share. They use the library's public API only. */
#pragma once

#include <shardfeed/shardfeed.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Returns from the calling function, unless `call` gives SHF_OK. */
#define CLI_TRY(call)                                                                              \
    do {                                                                                           \
        shf_status tried_ = (call);                                                                \
        if (tried_ != SHF_OK)                                                                      \
            return tried_;                                                                         \
    } while (0)

enum { CLI_DONE = 0, CLI_BAD_DATA = 1, CLI_BAD_USAGE = 2 };

/* A flag that belongs to a command, not to the library. */
typedef struct cli_flag {
    const char *name;
    const char *value; /* its form, or NULL for a switch */
    const char *help;
    char letter; /* its short form, or 0 */
} cli_flag;

/* For the commands that read through a loader. */
#define CLI_STATE_FLAGS                                                                            \
    {"load-state", "FILE", "Go on from this state. --limit then counts from there.", 0}, {         \
        "save-state", "FILE", "On stopping, for any reason, save the state here.", 0               \
    }

enum { MAX_CLI_FLAGS = 8 };

typedef struct cli_args {
    const struct cli_command *command;
    shf_options *options;
    const char **sources;
    size_t source_count;
    const char *flags[MAX_CLI_FLAGS]; /* the value of each of the command's flags, or NULL */
    bool help;
    bool all_ranks; /* the command reports on ranks, and --rank is absent */
} cli_args;

typedef struct cli_command {
    const char *name, *summary, *details, *examples;
    cli_flag flags[MAX_CLI_FLAGS];
    shf_status (*run)(cli_args *args, shf_error *err);
    bool all_ranks;           /* --world-size counts without --rank */
    bool read_only;           /* never claims a watched directory's shards, so `mode` is ignored */
    bool describes_spec;      /* it shows a spec's watched directories, although it is read-only */
    bool explains_source;     /* its SOURCE is not the usual kind, and `details` says what it is */
    const char *if_no_output; /* the error if the command needs --output and has none */
    const char *groups; /* the groups and options that apply, between spaces; -NAME omits one */
} cli_command;

extern const cli_command cli_shards, cli_ls, cli_bench, cli_index, cli_plan, cli_inspect, cli_pack,
    cli_cat, cli_check, cli_preview, cli_select, cli_status;
extern const cli_command *const cli_commands[]; /* NULL-terminated */

/* args.c */
shf_status cli_parse(cli_args *args, int count, char **words, shf_error *err);

/* The value of one of the command's own flags ("" for a switch), or NULL if it was not given. */
const char *cli_flag_value(const cli_args *args, const char *name);

/* help.c */
void cli_help(FILE *to);
void cli_help_transforms(void);
void cli_help_command(const cli_command *command);
/* `groups` is as in cli_command, or NULL for all options. */
void cli_help_options(const char *groups);
bool cli_has_group(const char *groups, const char *group);
bool cli_uses_option(const char *groups, const shf_option_info *option);

#define CLI_STORAGE " faults remote cache limits "
#define CLI_READING CLI_STORAGE "topology order length sequences fields views decoding directory "

/* manual.c */
void cli_put_manual(void);
void cli_put_completion(void);
extern const char cli_source_help[];

/* session.c */

/* Each of these creates the command's context, which a signal cancels. What they return is
 * borrowed, and valid until cli_close_session(). A spec's options are added to `args`. */
shf_status cli_open_context(shf_context **out, const cli_args *args, shf_error *err);
shf_status cli_open_source(shf_source **out, const cli_args *args, shf_error *err);
shf_status cli_open_loader(shf_loader **out, const cli_args *args, shf_error *err);

/* Whether the source that was opened claims files. */
bool cli_is_watching(void);

/* Saves the loader's state if --save-state asks for that, and frees what was opened. `status` is
 * the command's outcome so far; returns the final outcome. */
shf_status cli_close_session(const cli_args *args, shf_status status, shf_error *err);
void cli_catch_signals(void);

/* Makes a signal cancel `writer` too. NULL undoes that. */
void cli_cancel_writer_on_signal(shf_writer *writer);

/* The signal that asked us to stop, or 0. */
int cli_signal(void);

/* output.c */
void cli_on_warning(const shf_error *warning, void *user);
void cli_warn(const char *format, ...) SHF_PRINTF(1, 2);

/* Writes a name to standard output, in the style that suits it: a terminal, a line or JSON. */
void cli_put_name(const char *name);
void cli_put_json_string(const char *text);

/* Returns an error if writing to standard output has failed. */
shf_status cli_check_output(bool flush, shf_error *err);

/* Such as "1.5 GB". */
typedef struct cli_text {
    char text[32];
} cli_text;
cli_text cli_bytes(double bytes);

/* Such as "1 shard" and "2 shards". */
cli_text cli_count(uint64_t count, const char *noun);

/* The number, or `unknown` for SHF_UNKNOWN. */
cli_text cli_number(uint64_t value, const char *unknown);

/* datasets.c */
shf_status cli_put_datasets(shf_source *source, bool json, shf_error *err);

/* progress.c */
double cli_now(void);

/* Draws a bar on standard error, if that is a terminal. A `total` of 0 is unknown. */
void cli_progress(uint64_t done, uint64_t total, const char *unit, uint64_t bytes);

/* Erases the bar, so that something else can be written. */
void cli_progress_clear(void);

/* values.c */

/* A tensor's dtype, or else the value's kind. */
const char *cli_type_name(const shf_value *value);
void cli_put_shape(const shf_tensor *tensor);
shf_status cli_put_json_leaf(const char *path, const shf_value *leaf, shf_error *err);

/* writing.c */

/* Opens a writer for --output, which a signal cancels too. */
shf_status cli_open_writer(shf_writer **out, const cli_args *args, shf_error *err);

/* Writes a sample, and moves the progress bar. A `total` of 0 is unknown. */
shf_status cli_write(shf_writer *writer, const shf_sample *sample, uint64_t total, shf_error *err);

/* Publishes the last shard if `status` is SHF_END, and otherwise removes all that was written.
 * Frees the writer. */
shf_status cli_close_writer(shf_writer *writer, shf_status status, shf_error *err);
