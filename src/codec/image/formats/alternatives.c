/* Finds the fields that are images only because `fields` offers them in place of one, as "tif" is
 * in "jpg;tif". */
#include "codec/image/formats/formats.h"
#include "tar/select.h"

/* Sets `out` to a field's name without any ".gz", and returns the extension in it. */
static const char *inner_extension(shf_buf *out, const char *name) {
    shf_buf_set(out, name);
    while (shf_ends_with(shf_buf_text(out), ".gz"))
        shf_buf_cut(out, out->size - strlen(".gz"));
    const char *dot = strrchr(shf_buf_text(out), '.');
    return dot ? dot + 1 : shf_buf_text(out);
}

/* `names` are the alternatives of one entry. */
static shf_status add_entry(shf_strings *out, char *const *names, size_t count, shf_error *err) {
    SHF_AUTO_BUF name = {0};
    bool has_image = false;
    for (size_t i = 0; i < count; i++)
        has_image |= shf_is_image_codec_extension(inner_extension(&name, names[i]));
    for (size_t i = 0; i < count && has_image; i++)
        if (shf_is_image_extension(inner_extension(&name, names[i])))
            SHF_TRY(shf_strings_add_buf(out, &name, err));
    return shf_buf_check(&name, err);
}

shf_status shf_find_image_alternatives(shf_strings *out, const shf_config *config, shf_error *err) {
    if (!strchr(config->fields, ';'))
        return SHF_OK;
    SHF_CLEANUP(shf_selector_destroy) shf_selector selector;
    SHF_TRY(shf_selector_init(&selector, config, err));
    size_t first = 0;
    for (size_t end = 1; end <= selector.names.count; end++) {
        if (end < selector.names.count && selector.positions[end] == selector.positions[first])
            continue;
        SHF_TRY(add_entry(out, selector.names.items + first, end - first, err));
        first = end;
    }
    return SHF_OK;
}
