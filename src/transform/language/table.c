/* The table of operations, built in and added. */
#include "transform/language/call.h"

#include "util/util.h"

#include <shardfeed/text.h>

#include <stdlib.h>

/* Each of these arrays ends with a zeroed operation. */
extern const shf_operation shf_resize_operations[], shf_crop_operations[], shf_affine_operations[],
    shf_color_operations[], shf_blur_operations[], shf_policy_operations[], shf_erase_operations[],
    shf_output_operations[], shf_json_operations[], shf_audio_operations[],
    shf_control_operations[];

static const shf_operation *const built_in[] = {
    shf_resize_operations, shf_crop_operations,   shf_affine_operations, shf_color_operations,
    shf_blur_operations,   shf_policy_operations, shf_erase_operations,  shf_output_operations,
    shf_json_operations,   shf_audio_operations,  shf_control_operations};

/* Rows are only ever added, so any thread may walk them. */
typedef struct added_row {
    shf_operation operation;
    const struct added_row *older;
} added_row;

static _Atomic(const added_row *) newest;

const shf_operation *shf_operation_at(size_t index) {
    for (const added_row *row = newest; row; row = row->older)
        if (index-- == 0)
            return &row->operation;
    for (size_t group = 0; group < SHF_COUNT_OF(built_in); group++)
        for (const shf_operation *each = built_in[group]; each->signature; each++)
            if (index-- == 0)
                return each;
    return NULL;
}

static size_t name_length(const shf_operation *operation) {
    return strcspn(operation->signature, " (");
}

const shf_operation *shf_operation_find(const char *name) {
    const shf_operation *each;
    for (size_t i = 0; (each = shf_operation_at(i)); i++)
        if (name_length(each) == strlen(name) && shf_starts_with(each->signature, name))
            break;
    return each;
}

void shf_operation_suggest(shf_buf *out, const char *name) {
    SHF_AUTO_STRINGS names = {0};
    SHF_AUTO_BUF snake_case = {0};
    const shf_operation *each;
    for (size_t i = 0; (each = shf_operation_at(i)); i++)
        shf_strings_add(&names, each->signature, name_length(each), NULL);
    for (const char *at = name; *at; at++) { /* torchvision's own spelling is a likely mistake */
        bool is_capital = *at >= 'A' && *at <= 'Z';
        shf_buf_add_text(&snake_case, is_capital && at > name ? "_" : "");
        shf_buf_add_char(&snake_case, (char)(is_capital ? *at - 'A' + 'a' : *at));
    }
    const char *nearest =
        shf_text_nearest(shf_buf_text(&snake_case), (const char *const *)names.items, names.count);
    if (nearest)
        shf_buf_printf(out, "did you mean `%s`?", nearest);
    else
        shf_buf_add_text(out, "`shardfeed help transforms` lists them");
}

static shf_status check_signature(const char *text, shf_error *err) {
    shf_mistake mistake = {.err = err};
    shf_node *signature = shf_signature_parse(text, &mistake);
    size_t count = 0;
    for (const shf_node *each = signature ? signature->first : NULL; each; each = each->next)
        if (++count > SHF_MAX_PARAMETERS || (!each->keyword && !each->is_word))
            shf_mistake_set(&mistake, 0, "it takes up to %d parameters, as NAME or NAME=DEFAULT",
                            SHF_MAX_PARAMETERS);
    shf_node_free(signature);
    if (mistake.status == SHF_ERR_USAGE)
        shf_error_prepend(err, "an operation's signature is wrong: ");
    return mistake.status;
}

shf_status shf_operation_register(const shf_operation *operation, shf_error *err) {
    shf_error own;
    if (operation->size < sizeof *operation || !operation->signature || !operation->takes)
        return shf_fail(err, SHF_ERR_USAGE,
                        "an operation needs .size = sizeof(shf_operation), .signature and .takes");
    SHF_TRY(check_signature(operation->signature, err ? err : &own));
    added_row *row = malloc(sizeof *row);
    if (!row)
        return shf_error_nomem(err);
    *row = (added_row){*operation, newest};
    while (!atomic_compare_exchange_weak(&newest, &row->older, row))
        continue;
    return SHF_OK;
}
